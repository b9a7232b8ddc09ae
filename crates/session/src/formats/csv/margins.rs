//! Rows that people put round a table, and that would pass for data: more header, units, a total.
//!
//! These are signs and not proof, so none drops a row. Each stops the read, and names the option
//! that settles the matter either way.

use itertools::Itertools;

use super::Csv;
use super::records::{Record, Syntax};
use super::spellings::has_digit;
use crate::formats::faults::{excerpt, warn_once};
use crate::formats::lines::Lines;
use crate::{Error, ErrorKind, Result};

const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "Итого",
    "ИТОГО",
    "合计",
    "合計",
];
const MISSING: [&str; 10] =
    ["-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\N"];
const UNITS: [&str; 16] = [
    "$", "€", "£", "%", "usd", "eur", "gbp", "kg", "km", "cm", "mm", "ms", "°C", "°F", "pcs", "kWh",
];
/// How far down the real header is looked for, under one that leaves columns unnamed.
const TITLE_ROWS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum TotalRow {
    Skip,
    Keep,
}

impl TotalRow {
    pub const NAMES: [(&str, Self); 2] = [("skip", Self::Skip), ("keep", Self::Keep)];
}

fn is_among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether `record` is labelled as a total, has a figure, and is the last that `lines` has.
pub(super) fn is_total_row(record: &Record, lines: &mut Lines, syntax: &Syntax) -> bool {
    let mut texts = record.texts();
    let label = texts.next().and_then(|label| label.split([':', '(']).next());
    let is_blank =
        |character: char| character.is_whitespace() || syntax.separator.contains(character);
    label.is_some_and(|label| is_among(&TOTALS, label.trim_end()))
        && texts.any(has_digit)
        && lines.has_only(is_blank)
}

pub(super) fn total_row_error(record: &Record, file: &str) -> Error {
    let problem = "looks like a total row. Set the option totalRow to 'skip' if it is, or to 'keep' \
                   if it is data";
    not_data(record, file, problem)
}

pub(super) fn not_data(record: &Record, file: &str, problem: &str) -> Error {
    let message = format!("{file}, line {}: {} {problem}.", record.line, excerpt(&record.source));
    Error::new(ErrorKind::Corrupt, "MALFORMED_RECORD_IN_PARSING", message)
}

impl Csv {
    /// Refuses a header that goes on in the first of `rows`, or that stands above the real one.
    pub(super) fn check_under_header(
        &self,
        header: &Record,
        rows: &[Record],
        file: &str,
    ) -> Result<()> {
        if self.header_rows.is_some() {
            return Ok(());
        }
        // A first column without a name is the index that pandas and R write.
        let names_more = |row: &Record| {
            let is_newly_named = |at| header.text(at).is_none() && row.text(at).is_some();
            let repeats = header.texts().duplicates().next().is_some();
            (repeats || (1..row.width()).any(is_newly_named))
                && row.texts().count() >= header.texts().count()
                && row.texts().all_unique()
        };
        let mut rest = rows;
        for _ in 0..TITLE_ROWS {
            let [row, below @ ..] = rest else { break };
            rest = below;
            if names_more(row) && !self.labels(row, below).is_empty() {
                let problem = format!(
                    "looks like the header, or its second row. Set the option skipRows to '{}' to \
                     take the names from it, or headerRows to '1' if it is data",
                    row.line - 1
                );
                return Err(not_data(row, file, &problem));
            }
        }
        let [row, below @ ..] = rows else { return Ok(()) };
        let labels = self.labels(row, below);
        let is_unit = |text: &str| is_among(&UNITS, text) || text.starts_with(['(', '[']);
        let stands_apart = row.width() > 1 && row.text(0).is_none();
        let is_units = labels.iter().any(|(_, text)| is_unit(text))
            || (below.len() > 1
                && (stands_apart || labels.iter().unique_by(|it| it.1).count() > 1));
        let Some((position, label)) = labels.first().filter(|_| is_units) else { return Ok(()) };
        let (label, name) = (excerpt(label), header.text(*position).unwrap_or_default());
        let problem = format!(
            "looks like a row of units or a second header row: it has {label} above the figures \
             of column `{name}`. Set the option headerRows to '2' to pass over it, skipRows to \
             '{}' to take the names from it, or headerRows to '1' if it is data",
            row.line - 1
        );
        Err(not_data(row, file, &problem))
    }

    /// Warns if a file that is read without a header seems to have one among its first `rows`.
    pub(super) fn check_no_header(&self, first: &Record, rows: &[Record], file: &str) {
        let tops = std::iter::once(first).chain(rows).take(TITLE_ROWS).enumerate();
        let mut tops = tops.filter_map(|(above, row)| Some((row, rows.get(above..)?)));
        if let Some((row, _)) = tops.find(|(row, below)| !self.labels(row, below).is_empty()) {
            let advice = format!(
                "{} looks like part of a header, and is read as data. Set the option header to say \
                 whether there is one",
                excerpt(&row.source)
            );
            warn_once(file, row.line, &advice);
        }
    }

    /// The words that `row` has above columns of figures, if it has no figure itself.
    fn labels<'a>(&self, row: &'a Record, below: &[Record]) -> Vec<(usize, &'a str)> {
        let is_figure = |text: &str| has_digit(text) && !text.contains(char::is_alphabetic);
        let is_value = |text: &&str| !is_among(&MISSING, text) && **text != self.style.null;
        let holds_figures = |at: &usize| {
            let mut values = below.iter().filter_map(|it| it.text(*at)).filter(is_value).peekable();
            values.peek().is_some() && values.all(is_figure)
        };
        if row.texts().any(is_figure) {
            return Vec::new();
        }
        let is_word = |text: &&str| is_value(text) && self.float_text(text).parse::<f64>().is_err();
        // A dash also stands for "no unit", so a row with nothing else is no data.
        let is_dashes =
            row.text(0).is_none() && row.texts().all(|text| text == "-" && text != self.style.null);
        let label = |at| Some((at, row.text(at).filter(|text| is_dashes || is_word(text))?));
        (0..row.width()).filter(holds_figures).filter_map(label).collect()
    }
}
