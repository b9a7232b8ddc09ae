//! The header line: the names that it gives, and the signs that a file is not what it was said
//! to be. Columns are matched by position, as in Spark, so these signs are all that stands
//! between a reordered file and wrong rows.

use bayou_spark::plan::same_name;
use itertools::Itertools;

use super::Csv;
use super::records::Record;
use crate::formats::faults::excerpt;
use crate::formats::lines::Lines;
use crate::{Error, ErrorKind, Result};

fn is(found: &str, name: &str) -> bool {
    same_name(found.trim(), name.trim())
}

impl Csv {
    /// Passes over `skipRows` lines, and reads the first record of a file.
    pub(super) fn first_record(&self, lines: &mut Lines) -> Result<Option<Record>> {
        while lines.number < self.skip_rows.unwrap_or(0) && lines.append_to(&mut String::new())? {}
        let mut record = Record::default();
        Ok(record.read(lines, &self.syntax)?.then_some(record))
    }

    /// The names of the columns, for a file that starts with `first`.
    pub(super) fn names(&self, first: &Record) -> Vec<String> {
        let given = |position| self.cell(first, position).filter(|n| self.header && !n.is_empty());
        let counts = (0..first.width()).filter_map(given).map(str::to_lowercase).counts();
        let name = |position| match given(position) {
            None => format!("_c{position}"),
            Some(name) if counts.get(&name.to_lowercase()) == Some(&1) => name.to_owned(),
            Some(name) => format!("{name}{position}"),
        };
        (0..first.width()).map(name).collect()
    }

    pub(super) fn check_header(&self, header: &Record, names: &[&str], file: &str) -> Result<()> {
        let problem = self.hint_at_layout(header).or_else(|| self.disagreement(header, names));
        let Some(problem) = problem else { return Ok(()) };
        let (line, text) = (header.line, excerpt(&header.source));
        let message = format!("{file}, line {line}: the header is {text}. {problem}.");
        Err(Error::new(ErrorKind::Corrupt, "MALFORMED_CSV_HEADER", message))
    }

    /// How many fields each row must have. A header that starts with all of `names` shows that
    /// the columns after them are only ones that the schema leaves out.
    pub(super) fn width_under(&self, header: &Record, names: &[&str]) -> usize {
        let agrees = self.names(header).iter().zip(names).all(|(found, name)| is(found, name));
        if agrees { header.width().max(names.len()) } else { names.len() }
    }

    fn hint_at_layout(&self, header: &Record) -> Option<String> {
        let is_blank = |at| header.field(at).is_none_or(|name| name.trim().is_empty());
        let is_title = header.width() > 1 && (1..header.width()).all(is_blank);
        let skip = format!("set the option skipRows to '{}'", header.line);
        if header.source.starts_with("sep=") && self.skip_rows.is_none() {
            return Some(format!("To pass over this line, {skip}, and set the option sep"));
        }
        if is_title && self.skip_rows.is_none() {
            return Some(format!("If it is a title, {skip}; if it is the header, to '0'"));
        }
        self.hint_at_separator(header).filter(|_| header.width() == 1 && !self.separator_given)
    }

    /// Names a common separator that the record holds, and that is not the one in use.
    pub(super) fn hint_at_separator(&self, record: &Record) -> Option<String> {
        let is_unused = |mark: &&str| **mark != self.syntax.separator;
        let in_a_field = |mark: &&str| record.source.contains(*mark) && record.width() == 1;
        let mark = [";", "\t", "|", ","].into_iter().filter(is_unused).find(in_a_field)?;
        let (mark, current) = (mark.escape_default(), self.syntax.separator.escape_default());
        Some(format!(
            "Set the option sep to '{mark}' if that separates the fields, else to '{current}'"
        ))
    }

    fn disagreement(&self, header: &Record, names: &[&str]) -> Option<String> {
        let found = self.names(header);
        let mut pairs = found.iter().zip(names).filter(|(found, name)| !is(found, name));
        let (found, name) = match self.enforce_schema {
            Some(true) => None,
            Some(false) => pairs.next(),
            None => pairs.find(|(found, _)| names.iter().any(|name| is(found, name))),
        }?;
        Some(format!(
            "It has `{found}` where the schema has `{name}`, and columns are read by position. \
             Declare them in the file's order, or set the option enforceSchema to 'true' to \
             disregard the header"
        ))
    }
}
