//! The header line: the names that it gives, and the signs that a file is not what it was said
//! to be. Columns are matched by position, as in Spark, so these signs are all that stands
//! between a reordered file and wrong rows.

use bayou_types::same_name;
use itertools::Itertools;

use super::Csv;
use super::dialect::OTHER_SEPARATORS;
use super::records::Record;
use crate::text::faults::excerpt;
use crate::text::lines::Lines;
use crate::{Error, Result};

/// `Order ID` is `order_id`, as far as telling where a column is.
pub(super) fn is_name(found: &str, name: &str) -> bool {
    let letters = |text: &str| text.replace([' ', '_', '-', '\u{a0}'], "");
    same_name(found.trim(), name.trim()) || same_name(&letters(found), &letters(name))
}

impl Csv {
    /// The names of the columns, for a file that starts with `first`.
    pub(super) fn names(&self, first: &Record) -> Vec<String> {
        let given = |position| {
            let name = self.cell(first, position).filter(|_| self.header)?;
            let name = if self.trim_start.is_none() { name.trim_start() } else { name };
            let name = if self.trim_end.is_none() { name.trim_end() } else { name };
            (!name.is_empty()).then_some(name)
        };
        let counts = (0..first.width()).filter_map(given).map(str::to_lowercase).counts();
        let name = |position| match given(position) {
            None => format!("_c{position}"),
            Some(name) if counts.get(&name.to_lowercase()) == Some(&1) => name.to_owned(),
            Some(name) => format!("{name}{position}"),
        };
        (0..first.width()).map(name).collect()
    }

    /// `rows` are the first few under the header.
    pub(super) fn check_header(
        &self,
        header: &Record,
        rows: &[Record],
        names: &[&str],
        lines: &Lines,
    ) -> Result<()> {
        let file = &lines.file;
        let problem = (self.hint_at_layout(header, rows).filter(|_| !self.shared.is_lenient))
            .or_else(|| self.disagreement(header, names))
            .or_else(|| self.unlike_others(header, names, lines));
        let Some(problem) = problem else { return Ok(()) };
        let (line, text) = (header.line, excerpt(&header.source));
        let message = format!("{file}, line {line}: the header is {text}. {problem}.");
        Err(Error::corrupt("MALFORMED_CSV_HEADER", message))
    }

    /// How many fields each row must have. A header that starts with all of `names` shows that
    /// the columns after them are only ones that the schema leaves out.
    pub(super) fn width_under(&self, header: &Record, names: &[&str]) -> usize {
        let agrees = self.names(header).iter().zip(names).all(|(found, name)| is_name(found, name));
        if agrees { header.width().max(names.len()) } else { names.len() }
    }

    fn hint_at_layout(&self, header: &Record, rows: &[Record]) -> Option<String> {
        let is_blank = |at| header.field(at).is_none_or(|name| name.trim().is_empty());
        let is_title = header.width() > 1 && (1..header.width()).all(is_blank);
        let skip = format!("set the option skipRows to '{}'", header.line);
        if header.source.contains('\0') {
            return Some("No name holds a NUL. Set the option encoding, as to 'UTF-16LE'".into());
        }
        if is_title && self.skip_rows.is_none() {
            return Some(format!("If it is a title, {skip}; if it is the header, to '0'"));
        }
        let has_mark = |row: &Record| row.source.contains(OTHER_SEPARATORS);
        let is_one_name = header.field(0) != Some(&header.source) && !header.has_stray_quote;
        let is_alone = is_one_name || !(rows.is_empty() || rows.iter().any(has_mark));
        let is_doubtful = header.width() == 1 && !self.separator_given && !is_alone;
        self.hint_at_separator(header).filter(|_| is_doubtful)
    }

    /// Names a common separator that the record holds, and that is not the one in use.
    pub(super) fn hint_at_separator(&self, record: &Record) -> Option<String> {
        let is_unused = |mark: &char| !self.syntax.separator.contains(*mark);
        let in_a_field = |mark: &char| record.source.contains(*mark) && record.width() == 1;
        let mark = OTHER_SEPARATORS.into_iter().chain([',']).filter(is_unused).find(in_a_field)?;
        let (mark, current) = (mark.escape_default(), self.syntax.separator.escape_default());
        Some(format!(
            "Set the option sep to '{mark}' if that separates the fields, else to '{current}'"
        ))
    }

    /// The names of a header may differ from the schema's, but not from file to file.
    fn unlike_others(&self, header: &Record, names: &[&str], lines: &Lines) -> Option<String> {
        let own = self.names(header);
        // A write to the table has the schema's names, whatever those of the first files were.
        let is_written = lines.is_part() && own.iter().eq(names);
        if self.enforce_schema.is_some() || is_written {
            return None;
        }
        let (file, others) = self.found.header.get_or_init(|| (lines.file.clone(), own.clone()));
        // A separator at the end of the header names nothing.
        let name = |names: &[String], at: usize| {
            names.get(at).filter(|it| **it != format!("_c{at}")).cloned()
        };
        let difference = |at| match (name(&own, at), name(others, at)) {
            (Some(own), Some(other)) if at >= names.len() || is_name(&own, &other) => None,
            (None, None) => None,
            (own, other) => {
                Some([own, other].map(|it| it.map_or("no name".into(), |it| format!("`{it}`"))))
            }
        };
        let [own, other] = (0..own.len().max(others.len())).find_map(difference)?;
        Some(format!(
            "It has {own} where {file} has {other}, and columns are read by position. Read the \
             files apart, or set the option enforceSchema to 'true' to disregard their headers"
        ))
    }

    fn disagreement(&self, header: &Record, names: &[&str]) -> Option<String> {
        let found = self.names(header);
        let mut pairs =
            found.iter().zip(names).filter(|(found, name)| !same_name(found.trim(), name.trim()));
        // `a_b` beside `ab` is told apart by its exact name.
        let is_elsewhere = |found: &str, here: &str| {
            let is_any = |is: fn(&str, &str) -> bool| names.iter().any(|name| is(found, name));
            is_any(same_name) || (!is_name(found, here) && is_any(is_name))
        };
        let (found, name) = match self.enforce_schema {
            Some(true) => None,
            Some(false) => pairs.next(),
            None => pairs.find(|(found, name)| is_elsewhere(found, name)),
        }?;
        Some(format!(
            "It has `{found}` where the schema has `{name}`, and columns are read by position. \
             Declare them in the file's order, or set the option enforceSchema to 'true' to \
             disregard the header"
        ))
    }
}
