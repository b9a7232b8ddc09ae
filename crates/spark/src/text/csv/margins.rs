//! Rows that people put above a table, and that would pass for data: more header, or units.
//!
//! They are known by standing without a figure above columns of figures. That is a sign and not
//! proof, so no row is dropped. The read stops, and names the option that settles the matter.

use itertools::Itertools;

use super::Csv;
use super::records::Record;
use super::spellings::has_digit;
use crate::text::faults::{excerpt, warn_once};
use crate::{Error, Result};

/// How far down the real header is looked for, under one that leaves columns unnamed.
const TITLE_ROWS: usize = 10;

pub(super) fn not_data(record: &Record, file: &str, problem: &str) -> Error {
    let message = format!("{file}, line {}: {} {problem}.", record.line, excerpt(&record.source));
    Error::corrupt("MALFORMED_RECORD_IN_PARSING", message)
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
        // A row of data may have words in such columns too, but then it fills the others.
        let lacks = |at| row.text(at).is_none() && below.iter().all(|it| it.text(at).is_some());
        let has_only_labels = labels.len() == row.texts().count();
        let is_units = labels.iter().any(|(_, text)| text.starts_with(['(', '[']))
            || (has_only_labels && (0..row.width()).any(lacks))
            || (has_only_labels && labels.len() > 1 && labels.iter().map(|it| it.1).all_unique());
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
        let is_value = |text: &&str| **text != self.style.null;
        let holds_figures = |at: &usize| {
            let values = || below.iter().filter_map(|it| it.text(*at)).filter(is_value);
            values().filter(|text| is_figure(text)).count() * 2 > values().count()
        };
        if row.texts().any(is_figure) {
            return Vec::new();
        }
        let is_word = |text: &&str| is_value(text) && self.float_text(text).parse::<f64>().is_err();
        let label = |at| Some((at, row.text(at).filter(is_word)?));
        (0..row.width()).filter(holds_figures).filter_map(label).collect()
    }
}
