//! What becomes of records that do not fit the schema.
//!
//! Decoding never stops at a bad value. It leaves a null and notes a fault, and the mode decides
//! afterwards whether the batch fails, loses the row or keeps it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::types;
use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use bayou_types::batch::batch_of;
use bayou_types::same_name;
use parking_lot::Mutex;

use super::OptionSet;
use crate::limits::{TEXT_BATCH_BYTES, TEXT_BATCH_ROWS};
use crate::{Error, Result};

/// How much of a bad value or record a message shows.
const EXCERPT_CHARACTERS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    FailFast,
    DropMalformed,
    Permissive,
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub mode: Mode,
    mode_given: bool,
    /// A string column of this name holds the text of each bad record, and no data.
    pub corrupt_column: String,
}

impl Policy {
    pub fn take(options: &mut OptionSet, is_lenient: bool) -> Result<Self> {
        let modes = [
            ("FAILFAST", Mode::FailFast),
            ("DROPMALFORMED", Mode::DropMalformed),
            ("PERMISSIVE", Mode::Permissive),
        ];
        let column = options.text("columnNameOfCorruptRecord");
        // Spark's default is PERMISSIVE, which turns what it cannot read into nulls unasked.
        let default =
            if is_lenient || column.is_some() { Mode::Permissive } else { Mode::FailFast };
        let mode = options.choice("mode", &modes)?;
        let corrupt_column = column.unwrap_or_else(|| "_corrupt_record".into());
        Ok(Self { mode: mode.unwrap_or(default), mode_given: mode.is_some(), corrupt_column })
    }

    /// To declare a column for corrupt records is to ask for them.
    pub fn reading(&self, schema: &Schema) -> Self {
        let asks = !self.mode_given && schema.fields().iter().any(|it| self.is_corrupt_column(it));
        Self { mode: if asks { Mode::Permissive } else { self.mode }, ..self.clone() }
    }

    pub fn is_corrupt_column(&self, field: &Field) -> bool {
        same_name(field.name(), &self.corrupt_column) && *field.data_type() == DataType::Utf8
    }

    /// The `wanted` columns. If the corrupt records are among them, then also the rest of
    /// `schema`, since a bad value in any column makes a record corrupt.
    pub fn columns_to_decode(&self, schema: &Schema, wanted: &Schema) -> Fields {
        let needs_all = wanted.fields().iter().any(|field| self.is_corrupt_column(field));
        let rest = schema
            .fields()
            .iter()
            .filter(|f| needs_all && !wanted.fields().iter().any(|w| w == *f));
        wanted.fields().iter().chain(rest).cloned().collect()
    }
}

/// The records of one batch as they stood in the file, and what is wrong with them.
#[derive(Default)]
pub(super) struct Records {
    /// The first line of each, and its place in `text`.
    sources: Vec<(u64, Range<usize>)>,
    /// A format may add text of its own.
    pub text: String,
    faults: BTreeMap<usize, String>,
}

impl Records {
    #[inline]
    pub fn push(&mut self, line: u64, text: &str) {
        self.sources.push((line, self.text.len()..self.text.len() + text.len()));
        self.text.push_str(text);
    }

    pub fn len(&self) -> usize {
        self.sources.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= TEXT_BATCH_ROWS || self.text.len() >= TEXT_BATCH_BYTES
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|(_, place)| self.text.get(place.clone()).unwrap_or_default())
    }

    /// The line that a row starts on.
    pub fn line(&self, row: usize) -> u64 {
        self.sources.get(row).map_or(0, |(line, _)| *line)
    }

    /// Notes what is wrong with a row, and the way out. A row keeps its first fault.
    pub fn fault(&mut self, row: usize, problem: impl FnOnce() -> String) {
        self.faults.entry(row).or_insert_with(problem);
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Fails at the first fault, if the mode says to.
    pub fn check(&self, file: &str, policy: &Policy) -> Result<()> {
        let first = self.faults.first_key_value().filter(|_| policy.mode == Mode::FailFast);
        let Some((row, problem)) = first else { return Ok(()) };
        let line = self.line(*row);
        let message = format!(
            "{file}, line {line}: {problem}. To carry on past such rows, set the option mode to \
             'DROPMALFORMED' (skips them) or 'PERMISSIVE' (gives NULL)."
        );
        Err(Error::corrupt("MALFORMED_RECORD_IN_PARSING", message))
    }

    /// Applies the mode to the decoded `columns`, which start with those of `schema`.
    pub fn settle(
        self,
        file: &str,
        policy: &Policy,
        schema: &SchemaRef,
        mut columns: Vec<ArrayRef>,
    ) -> Result<RecordBatch> {
        self.check(file, policy)?;
        columns.truncate(schema.fields().len());
        let is_bad = |row: usize| self.faults.contains_key(&row);
        for (field, column) in schema.fields().iter().zip(&mut columns) {
            if policy.is_corrupt_column(field) {
                let texts = self.texts().enumerate().map(|(row, text)| is_bad(row).then_some(text));
                *column = Arc::new(texts.collect::<StringArray>());
            }
        }
        let batch = batch_of(Arc::clone(schema), columns, self.len())?;
        if policy.mode != Mode::DropMalformed {
            return Ok(batch);
        }
        let good: BooleanArray = (0..self.len()).map(|row| Some(!is_bad(row))).collect();
        Ok(filter_record_batch(&batch, &good)?)
    }
}

/// Warns of something in a file. A client has a schema inferred many times over, and hears once.
pub(super) fn warn_once(file: &str, line: u64, advice: &str) {
    const REMEMBERED: usize = 1000;
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let message = format!("{file}, line {line}: {advice}.");
    let mut said = SAID.lock();
    if said.len() == REMEMBERED {
        said.clear();
    }
    if said.insert(message.clone()) {
        tracing::warn!("{message}");
    }
}

/// Says that a value is not of its column's type, and which option would read it.
pub(super) fn mismatch(column: &str, value: &str, data_type: &DataType) -> String {
    let way_out = match data_type {
        DataType::Date32 => "Give its pattern in the option dateFormat, such as 'dd/MM/yyyy'",
        DataType::Timestamp(_, Some(_)) => {
            "Give its pattern in the option timestampFormat, such as 'dd/MM/yyyy HH:mm'"
        }
        DataType::Timestamp(_, None) => {
            "Give its pattern in the option timestampNTZFormat, such as 'dd/MM/yyyy HH:mm'"
        }
        _ => "Declare the column as STRING and convert it in SQL",
    };
    let (value, wanted) = (excerpt(value), types::sql_name(data_type));
    format!("{value} in column `{column}` is not a valid {wanted}. {way_out}")
}

pub(super) fn excerpt(text: &str) -> String {
    let mut characters = text.chars();
    let start: String = characters.by_ref().take(EXCERPT_CHARACTERS).collect();
    format!("'{start}{}'", if characters.next().is_some() { "..." } else { "" })
}
