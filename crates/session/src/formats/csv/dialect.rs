//! How one file separates its fields, where the user has not said.
//!
//! The comma is Spark's default, so a file that reads well with commas is never split another way.
//! A guess is only a proposal: it must cut the first records into one width to be taken.

use csv_nose::Sniffer;

use super::Csv;
use super::header::is_name;
use super::records::{Record, Syntax};
use crate::Result;
use crate::formats::faults::warn_once;
use crate::formats::lines::Lines;

pub(super) const OTHER_SEPARATORS: [char; 3] = [';', '\t', '|'];

impl Csv {
    /// Fits the syntax to the file that `lines` is about to read, whose columns are `names` if any
    /// are known.
    pub(super) fn adopt_dialect(&mut self, lines: &mut Lines, names: &[&str]) -> Result<()> {
        let stated = if self.skip_rows.is_none() { stated_separator(lines)? } else { None };
        if !self.separator_given
            && let Some(separator) = stated.or_else(|| self.guess_separator(lines, names))
        {
            self.syntax.separator = separator.to_string();
        }
        if self.trim_start.is_some() {
            return Ok(());
        }
        let sample = self.syntax.sample(lines);
        let Some(first) = sample.first().filter(|first| is_spaced(first)) else { return Ok(()) };
        if self.header {
            self.syntax.trim_start = true;
        } else if sample.iter().all(is_spaced) {
            let advice = "a space follows each separator, and is read as part of the value. To \
                          drop it, set the option ignoreLeadingWhiteSpace to 'true'";
            warn_once(&lines.file, first.line, advice);
        }
        Ok(())
    }

    fn guess_separator(&self, lines: &mut Lines, names: &[&str]) -> Option<char> {
        let by_commas = self.syntax.sample(lines);
        let first = by_commas.first()?;
        // Most files end here, and are spared the cost of a guess.
        let has_other = |record: &Record| record.source.contains(OTHER_SEPARATORS);
        if !(has_other(first) || (first.width() == 1 && by_commas.last().is_some_and(has_other))) {
            return None;
        }
        let text: String = by_commas.iter().flat_map(|it| [it.source.as_str(), "\n"]).collect();
        let guess = char::from(Sniffer::new().sniff_bytes(text.as_bytes()).ok()?.dialect.delimiter);
        let syntax = Syntax { separator: guess.to_string(), ..self.syntax.clone() };
        let by_guess = OTHER_SEPARATORS.contains(&guess).then(|| syntax.sample(lines))?;

        let is_expected = |width: usize| self.header || names.is_empty() || width == names.len();
        let commas_fit = self.common_width(&by_commas).is_some_and(|width| match names {
            [name] if width == 1 => !self.header || is_name(&first.source, name),
            _ => width > 1 && is_expected(width),
        });
        let guess_fits =
            self.common_width(&by_guess).is_some_and(|width| width > 1 && is_expected(width));
        if guess_fits && !commas_fit {
            return Some(guess);
        }
        let under_first = by_guess.get(1..).filter(|rest| rest.len() > 1 && first.width() == 1);
        let is_under_title = under_first.and_then(|rest| self.common_width(rest)) > Some(2);
        if guess_fits || (is_under_title && names.is_empty()) {
            let guess = guess.escape_default();
            let advice = format!(
                "fields are split at commas, but '{guess}' could be the separator too. Set the \
                 option sep to say which, and skipRows if a title stands above the table"
            );
            warn_once(&lines.file, first.line, &advice);
        }
        None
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

fn is_spaced(record: &Record) -> bool {
    let mut later = (1..record.width()).filter_map(|position| record.field(position)).peekable();
    later.peek().is_some() && later.all(|text| text.starts_with(' '))
}
