//! Turns the records of a CSV file into batches.

use std::borrow::Cow;
use std::sync::Arc;

use crate::types::sql_name;
use arrow::array::{ArrayRef, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use bayou_types::same_name;

use super::margins::not_data;
use super::records::Record;
use super::spellings::{has_doubtful_point, may_group_by_points, number_advice};
use super::totals::{Signs, Sums};
use super::{Csv, TotalRow};
use crate::Result;
use crate::text::Unparsed;
use crate::text::faults::{Mode, Records, excerpt, mismatch, unparsed};
use crate::text::lines::Lines;

/// The records of one file, as columns of text.
pub(super) struct Cells {
    /// The user's options, with what this file shows of its own dialect.
    pub csv: Arc<Csv>,
    pub lines: Lines,
    /// The names that the file gives its columns. There are none if it has no record.
    pub names: Vec<String>,
    /// The header as it is spelt, if a row that repeats it is to be refused.
    header: Option<String>,
    record: Record,
    /// The row of data before `record`, which has line 0 if there is none.
    previous: Record,
    /// The first few rows of data.
    sample: Vec<Record>,
    /// Whether `record` has been read and not yet used.
    pending: bool,
    width: usize,
    /// Whether to look out for rows that are not data.
    is_wary: bool,
    has_rows: bool,
}

impl Cells {
    /// Reads up to a file's first row, and checks any header against the `expected` names.
    pub fn open(csv: &Csv, mut lines: Lines, expected: &[&str]) -> Result<Self> {
        let mut csv = csv.clone();
        // Every row of a program's file is data, even one of all nulls.
        let is_part = lines.is_part();
        let is_wary = !is_part && csv.shared.policy.mode == Mode::FailFast;
        csv.syntax.skip_bare_rows = !is_part && csv.shared.policy.mode != Mode::Permissive;
        while lines.number < csv.skip_rows.unwrap_or(0) && lines.append_to(&mut String::new())? {}
        csv.syntax.unifies_breaks = !is_part && lines.has_other_ends();
        csv.syntax.doubts_escapes =
            is_wary && !csv.escape_given && !lines.sample().contains("\\\"");
        csv.adopt_dialect(&mut lines, expected, is_wary)?;

        let mut record = Record::default();
        let has_record = record.read(&mut lines, &csv.syntax)?;
        let names = if has_record { csv.names(&record) } else { Vec::new() };
        let own: Vec<_> = names.iter().map(String::as_str).collect();
        let expected = if expected.is_empty() { &own } else { expected };
        let mut rows = csv.syntax.sample(&mut lines);
        let mut width = expected.len();
        let header =
            (is_wary && csv.header && record.width() > 1).then(|| record.source.to_string());
        if has_record && csv.header {
            csv.check_header(&record, &rows, expected, &lines)?;
            if is_wary {
                csv.check_under_header(&record, &rows, &lines.file)?;
            }
            width = csv.width_under(&record, expected);
            let mut left = csv.header_rows.unwrap_or(1);
            while left > 1 && record.read(&mut lines, &csv.syntax)? {
                left -= 1;
            }
        } else if is_wary && !csv.header_given {
            csv.check_no_header(&record, &rows, &lines.file);
        }
        let pending = has_record && !csv.header;
        rows.retain(|row| row.line > record.line);
        rows.splice(..0, pending.then(|| record.clone()));
        let is_likely = csv.syntax.separator == ";" && !csv.separator_given;
        csv.doubts_points = is_wary
            && csv.locale.is_none()
            && csv.syntax.separator != ","
            && may_group_by_points(&rows, is_likely);
        let (csv, previous) = (Arc::new(csv), Record::default());
        Ok(Self {
            csv,
            lines,
            names,
            header,
            record,
            previous,
            sample: rows,
            pending,
            width,
            is_wary,
            has_rows: false,
        })
    }

    /// Reads the fields at `positions` of a batch of records. The batch is empty at the end.
    pub fn next(&mut self, positions: &[usize]) -> Result<(Records, Vec<StringArray>)> {
        let mut records = Records::default();
        let mut columns: Vec<_> = positions.iter().map(|_| StringBuilder::new()).collect();
        while !records.is_full() && self.advance()? {
            if self.record.unclosed || self.record.width() != self.width {
                records.fault(records.len(), || self.misshapen());
            }
            if self.header.as_deref() == Some(&*self.record.source) {
                records.fault(records.len(), || {
                    "the header stands here again. Give each table a file of its own".into()
                });
            }
            if self.record.has_doubtful_escape {
                records.fault(records.len(), || {
                    format!(
                        "{} has two backslashes in quotes. Set the option escape to '\"' if they \
                         are two, or to '\\' if they stand for one",
                        excerpt(&self.record.source)
                    )
                });
            }
            self.check_size()?;
            for (column, position) in columns.iter_mut().zip(positions) {
                column.append_option(self.csv.cell(&self.record, *position));
            }
            records.push(self.record.line, self.record.source.clone());
        }
        Ok((records, columns.iter_mut().map(StringBuilder::finish).collect()))
    }

    /// Moves `record` to the next row of data. Returns false at the end.
    fn advance(&mut self) -> Result<bool> {
        let (follows_rows, syntax) =
            (std::mem::replace(&mut self.has_rows, true), &self.csv.syntax);
        if !std::mem::take(&mut self.pending) {
            std::mem::swap(&mut self.record, &mut self.previous);
            if !self.record.read(&mut self.lines, syntax)? {
                return Ok(false);
            }
        }
        let minds_total =
            matches!((self.csv.total_row, self.is_wary), (Some(TotalRow::Skip), _) | (None, true));
        let is_blank = |it: char| it.is_whitespace() || syntax.separator.contains(it);
        if !(follows_rows && minds_total && self.lines.has_only(is_blank)) {
            return Ok(true);
        }
        let signs = Signs::of(&self.record, &self.previous, &self.sample, || self.sums())?;
        if self.csv.total_row.is_none() && signs.raise_doubt() {
            let problem = "looks like a total row. Set the option totalRow to 'skip' if it is, or \
                           to 'keep' if it is data";
            return Err(not_data(&self.record, &self.lines.file, problem));
        }
        Ok(self.csv.total_row.is_none() || !signs.confirm())
    }

    /// Reads the file again, up to `record`.
    fn sums(&self) -> Result<Sums> {
        let (mut lines, mut row, mut sums) =
            (self.lines.again()?, Record::default(), Sums::default());
        let first = self.sample.first().map_or(0, |row| row.line);
        while lines.number + 1 < first && lines.append_to(&mut String::new())? {}
        while row.read(&mut lines, &self.csv.syntax)? && row.line < self.record.line {
            sums.add(&row);
        }
        Ok(sums)
    }

    fn check_size(&self) -> Result<()> {
        let (record, most) = (&self.record, self.csv.most_characters);
        let is_long = |at| record.field(at).is_some_and(|text| text.chars().count() > most);
        if record.width() > self.csv.most_columns {
            Err(self.lines.unreadable("it has more fields than the option maxColumns allows"))
        } else if record.source.len() > most && (0..record.width()).any(is_long) {
            Err(self.lines.unreadable("a value is longer than the option maxCharsPerColumn allows"))
        } else {
            Ok(())
        }
    }

    fn misshapen(&self) -> String {
        let (record, text) = (&self.record, excerpt(&self.record.source));
        if record.unclosed {
            return format!(
                "{text} opens a quote that it does not close. Set the option multiLine to 'true' \
                 if values span lines, escape to '\"' if a value ends in a backslash, or quote to \
                 '' if quotes are ordinary characters"
            );
        }
        let way_out = self.csv.hint_at_separator(record).unwrap_or_else(|| {
            "Check the options sep and quote, and set skipRows if a title stands above the table"
                .into()
        });
        format!("{text} has {} fields, not {}. {way_out}", record.width(), self.width)
    }
}

pub(super) struct CsvReader {
    cells: Cells,
    wanted: SchemaRef,
    decoded: Fields,
    /// Where each decoded column is in a record. That of corrupt records is past any end.
    positions: Vec<usize>,
}

impl CsvReader {
    pub fn new(csv: &Csv, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Self> {
        let policy = &csv.shared.policy;
        let stored = schema.fields().iter().filter(|field| !policy.is_corrupt_column(field));
        let names: Vec<_> = stored.map(|field| field.name().as_str()).collect();
        let decoded = policy.columns_to_decode(schema, &wanted);
        let position = |field: &Field| names.iter().position(|name| name == field.name());
        let positions = decoded.iter().map(|f| position(f).unwrap_or(usize::MAX)).collect();
        Ok(Self { cells: Cells::open(csv, lines, &names)?, wanted, decoded, positions })
    }

    pub fn next_batch(&mut self) -> Result<Option<Unparsed>> {
        let (mut records, texts) = self.cells.next(&self.positions)?;
        if records.len() == 0 {
            return Ok(None);
        }
        let (csv, file) = (Arc::clone(&self.cells.csv), self.cells.lines.file.clone());
        let (decoded, wanted) = (self.decoded.clone(), Arc::clone(&self.wanted));
        Ok(Some(Box::new(move || {
            let mut columns = Vec::new();
            for (field, texts) in decoded.iter().zip(&texts) {
                let values = csv.parse(texts, field.data_type())?;
                for row in unparsed(texts, &values) {
                    records.fault(row, || csv.explain(field, texts.value(row)));
                }
                columns.push(values);
            }
            records.settle(&file, &csv.shared.policy, &wanted, columns)
        })))
    }
}

impl Csv {
    /// A field's text, once `emptyValue` and `nullValue` have had their say.
    pub(super) fn cell<'a>(&'a self, record: &'a Record, position: usize) -> Option<&'a str> {
        let text = record.field(position)?;
        let text = if text.is_empty() { &self.empty_value } else { text };
        (text != self.style.null).then_some(text)
    }

    /// The spelling that a cast reads, for the user's own spellings of NaN and the infinities.
    pub(super) fn float_text<'a>(&self, text: &'a str) -> &'a str {
        self.special_floats.iter().find(|(own, _)| own == text).map_or(text, |(_, usual)| usual)
    }

    /// The same for any number, by the option `locale`.
    pub(super) fn number_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let local = self
            .locale
            .filter(|_| !self.shared.times.is_of_function)
            .and_then(|mark| mark.plain(text));
        local.map_or_else(|| self.float_text(text).into(), Cow::Owned)
    }

    pub(super) fn parse(&self, texts: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
        if *data_type == DataType::Utf8 {
            return Ok(Arc::new(texts.clone()));
        }
        if let (Some(mark), DataType::Decimal128(..)) = (self.locale, data_type) {
            let plain = texts.iter().map(|text| mark.for_cast(text?));
            return self.shared.times.parse(&plain.collect(), data_type);
        }
        let has_spellings =
            self.doubts_points || self.locale.is_some() || !self.special_floats.is_empty();
        if has_spellings && data_type.is_numeric() {
            let is_sure = |text: &&str| !(self.doubts_points && has_doubtful_point(text));
            let usual = texts.iter().map(|text| Some(self.number_text(text.filter(is_sure)?)));
            return self.shared.times.parse(&usual.collect(), data_type);
        }
        self.shared.times.parse(texts, data_type)
    }

    fn explain(&self, field: &Field, text: &str) -> String {
        if same_name(text.trim(), field.name()) {
            return format!(
                "{} is its column's name. Set the option header to 'true', and skipRows to the \
                 number of lines above the header",
                excerpt(text)
            );
        }
        if field.data_type().is_numeric()
            && let Some(advice) = number_advice(text, self.doubts_points)
        {
            let (text, name, sql) = (excerpt(text), field.name(), sql_name(field.data_type()));
            return format!("{text} in column `{name}` is not a valid {sql}: it {advice}");
        }
        let problem = mismatch(field.name(), text, field.data_type());
        format!("{problem}, or name it in the option nullValue if it stands for no value")
    }
}
