//! Turns the records of a CSV file into batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use bayou_spark::plan::same_name;

use super::Csv;
use super::records::Record;
use crate::Result;
use crate::formats::faults::{Records, excerpt, mismatch, unparsed};
use crate::formats::lines::Lines;

/// The records of one file, as columns of text.
pub(super) struct Cells {
    csv: Csv,
    pub lines: Lines,
    record: Record,
    /// Whether `record` has been read and not yet used.
    pending: bool,
    width: usize,
    /// The first line that holds only separators.
    empty_row: Option<u64>,
}

impl Cells {
    /// Starts at a file's `first` record, and checks it against `names` if it is a header.
    pub fn new(csv: Csv, lines: Lines, first: Option<Record>, names: &[&str]) -> Result<Self> {
        let mut width = names.len();
        if let Some(header) = first.as_ref().filter(|_| csv.header) {
            csv.check_header(header, names, &lines.file)?;
            width = csv.width_under(header, names);
        }
        let pending = first.is_some() && !csv.header;
        Ok(Self { csv, lines, record: first.unwrap_or_default(), pending, width, empty_row: None })
    }

    /// Reads the fields at `positions` of a batch of records. The batch is empty at the end.
    pub fn next(&mut self, positions: &[usize]) -> Result<(Records, Vec<StringArray>)> {
        let mut records = Records::default();
        let mut columns: Vec<_> = positions.iter().map(|_| StringBuilder::new()).collect();
        while !records.is_full()
            && (std::mem::take(&mut self.pending)
                || self.record.read(&mut self.lines, &self.csv.syntax)?)
        {
            if self.record.unclosed || self.record.width() != self.width {
                records.fault(records.len(), || self.misshapen());
            }
            if self.empty_row.is_none() && self.record.is_empty() {
                self.empty_row = Some(self.record.line);
            }
            for (column, position) in columns.iter_mut().zip(positions) {
                column.append_option(self.csv.cell(&self.record, *position));
            }
            records.push(self.record.line, self.record.source.clone());
        }
        Ok((records, columns.iter_mut().map(StringBuilder::finish).collect()))
    }

    fn misshapen(&self) -> String {
        let (record, text) = (&self.record, excerpt(&self.record.source));
        if record.unclosed {
            return format!(
                "{text} opens a quote that it does not close. Set the option multiLine to 'true' \
                 if values span lines, or escape to '\"' if a value ends in a backslash"
            );
        }
        let way_out = self.csv.hint_at_separator(record).unwrap_or_else(|| {
            "Check the options sep and quote, and set skipRows if a title stands above the table"
                .into()
        });
        format!("{text} has {} fields, not {}. {way_out}", record.width(), self.width)
    }
}

pub(super) struct Reader {
    cells: Cells,
    wanted: SchemaRef,
    decoded: Fields,
    /// Where each decoded column is in a record. That of corrupt records is past any end.
    positions: Vec<usize>,
}

impl Reader {
    pub fn new(csv: Csv, mut lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Self> {
        let policy = &csv.shared.policy;
        let stored = schema.fields().iter().filter(|field| !policy.is_corrupt_column(field));
        let names: Vec<_> = stored.map(|field| field.name().as_str()).collect();
        let decoded = policy.columns_to_decode(schema, &wanted);
        let position = |field: &Field| names.iter().position(|name| name == field.name());
        let positions = decoded.iter().map(|f| position(f).unwrap_or(usize::MAX)).collect();
        let first = csv.first_record(&mut lines)?;
        Ok(Self { cells: Cells::new(csv, lines, first, &names)?, wanted, decoded, positions })
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut records, texts) = self.cells.next(&self.positions)?;
        if records.len() == 0 {
            // Spreadsheets write an empty row so, but Spark writes a row of nulls the same way.
            if let Some(line) = self.cells.empty_row {
                let file = &self.cells.lines.file;
                tracing::warn!(
                    "{file}, line {line}: a row of only separators is read as NULLs. Filter it \
                     out with WHERE if it is not data."
                );
            }
            return Ok(None);
        }
        let csv = &self.cells.csv;
        let mut columns = Vec::new();
        for (field, texts) in self.decoded.iter().zip(&texts) {
            let values = csv.parse(texts, field.data_type())?;
            for row in unparsed(texts, &values) {
                records.fault(row, || csv.explain(field, texts.value(row)));
            }
            columns.push(values);
        }
        records.settle(&self.cells.lines.file, &csv.shared.policy, &self.wanted, columns).map(Some)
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

    pub(super) fn parse(&self, texts: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
        if *data_type == DataType::Utf8 {
            return Ok(Arc::new(texts.clone()));
        }
        if data_type.is_floating() && !self.special_floats.is_empty() {
            let usual = texts.iter().map(|text| text.map(|text| self.float_text(text)));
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
        let problem = mismatch(field.name(), text, field.data_type());
        format!("{problem}, or name it in the option nullValue if it stands for no value")
    }
}
