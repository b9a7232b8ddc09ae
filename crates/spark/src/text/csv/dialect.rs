//! How one file separates its fields, where the user has not said.
//!
//! The comma is Spark's default, so a file that reads well with commas is never split another way.
//! A guess is only a proposal: it must cut the first records into one width to be taken.

use csv_nose::Sniffer;
use itertools::Itertools;

use super::Csv;
use super::header::is_name;
use super::margins::not_data;
use super::records::{Record, SAMPLE_RECORDS, Syntax};
use crate::Result;
use crate::text::faults::warn_once;
use crate::text::lines::Lines;

pub(super) const OTHER_SEPARATORS: [char; 3] = [';', '\t', '|'];

impl Csv {
    /// Fits the syntax to the file that `lines` is about to read, whose columns are `names` if any
    /// are known. A reader that `is_wary` refuses a file whose separator is in real doubt.
    pub(super) fn adopt_dialect(
        &mut self,
        lines: &mut Lines,
        names: &[&str],
        is_wary: bool,
    ) -> Result<()> {
        let may_state = self.skip_rows.is_none() && !lines.is_part();
        let stated = if may_state { stated_separator(lines)? } else { None };
        let separator = match stated {
            _ if self.separator_given => None,
            // A program's one column is data, whatever marks are in it.
            None if lines.is_part() && !self.header && names.len() <= 1 => None,
            None => self.guess_separator(lines, names, is_wary)?,
            stated => stated,
        };
        if let Some(separator) = separator {
            self.syntax.separator = separator.to_string();
        }
        if self.trim_start.is_some() || self.shared.is_lenient {
            return Ok(());
        }
        let sample = self.syntax.sample(lines);
        let Some(first) = sample.first().filter(|first| is_spaced(first)) else { return Ok(()) };
        if self.header {
            self.syntax.trim_start = true;
        } else {
            let advice = "a space follows each separator, and is read as part of the value. To \
                          drop it, set the option ignoreLeadingWhiteSpace to 'true'";
            warn_once(&lines.file, first.line, advice);
        }
        Ok(())
    }

    fn guess_separator(
        &self,
        lines: &mut Lines,
        names: &[&str],
        is_wary: bool,
    ) -> Result<Option<char>> {
        let by_commas = self.syntax.sample(lines);
        let first = by_commas.first();
        // Most files end here, and are spared the cost of a guess.
        if first.is_some_and(|first| first.width() > 1 && !first.source.contains(OTHER_SEPARATORS))
        {
            return Ok(None);
        }
        let is_data = |line: &&str| !self.syntax.is_blank_or_comment(line);
        let text =
            lines.sample().split(['\n', '\r']).filter(is_data).take(SAMPLE_RECORDS).join("\n");
        let Some(present) = text.chars().find(|it| OTHER_SEPARATORS.contains(it)) else {
            return Ok(None);
        };
        // Each file of a read takes the first one's guess, unless its first line speaks against it.
        let known = self.found.separator.get().copied().filter(|known| *known == present);
        let sniff =
            || Some(Sniffer::new().sniff_bytes(text.as_bytes()).ok()?.dialect.delimiter.into());
        let guess = known.or_else(sniff).filter(|guess| OTHER_SEPARATORS.contains(guess));
        let rival = guess.unwrap_or(present);
        let by_rival = Syntax { separator: rival.to_string(), ..self.syntax.clone() }.sample(lines);

        let fits =
            |width: usize| width > 1 && (self.header || names.is_empty() || width == names.len());
        let commas_fit = self.common_width(&by_commas).is_some_and(|width| match names {
            [name] if width == 1 => {
                !self.header || first.is_some_and(|it| is_name(&it.source, name))
            }
            _ => fits(width),
        });
        let rival_fits = self.common_width(&by_rival).is_some_and(fits);
        if rival_fits && !commas_fit && guess.is_some() {
            self.found.separator.get_or_init(|| rival);
            return Ok(guess);
        }
        let Some((top, rest)) = by_rival.split_first() else { return Ok(None) };
        let is_under_title =
            top.width() == 1 && rest.len() > 1 && self.common_width(rest) > Some(2);
        if !(rival_fits || (is_under_title && names.is_empty())) {
            return Ok(None);
        }
        let doubt = format!(
            "could be split at commas or at '{}'. Set the option sep to say which, and skipRows if \
             a title stands above the table",
            rival.escape_default()
        );
        let rows = text.split_once('\n').filter(|_| self.header).map_or(&*text, |(_, rows)| rows);
        if is_wary && (!commas_fit || has_only_decimal_commas(rows)) {
            return Err(not_data(top, &lines.file, &doubt));
        }
        warn_once(&lines.file, top.line, &format!("the line is split at commas, but it {doubt}"));
        Ok(None)
    }

    /// The first record's width, if the others bear it out. A header is better evidence than a row,
    /// so it needs only most of them.
    fn common_width(&self, records: &[Record]) -> Option<usize> {
        let width = records.first()?.width();
        let agreeing = records.iter().filter(|it| it.width() == width && !it.has_stray_quote);
        let needed = if self.header { records.len() / 2 + 1 } else { records.len() };
        (agreeing.count() >= needed).then_some(width)
    }
}

/// Takes a first line such as `sep=;`, which is how Excel is told the separator.
fn stated_separator(lines: &mut Lines) -> Result<Option<char>> {
    let first = lines.sample().split(['\n', '\r']).next().unwrap_or_default().trim_matches('"');
    let stated = first.strip_prefix("sep=").and_then(|mark| mark.parse::<char>().ok());
    let stated = stated.filter(|mark| !mark.is_alphanumeric());
    if stated.is_some() {
        lines.append_to(&mut String::new())?;
    }
    Ok(stated)
}

fn has_only_decimal_commas(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let mut commas = text.split(',').tuple_windows().peekable();
    commas.peek().is_some()
        && commas.all(|(before, after)| before.ends_with(is_digit) && after.starts_with(is_digit))
}

fn is_spaced(record: &Record) -> bool {
    let mut later = (1..record.width()).filter_map(|position| record.field(position)).peekable();
    later.peek().is_some() && later.all(|text| text.starts_with(' '))
}
