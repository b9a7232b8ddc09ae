//! CSV records that are values in a column, and not lines of a file.

use std::sync::Arc;

use crate::types;
use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Fields};

use super::Csv;
use super::infer::column_type;
use super::records::Record;
use crate::text::faults::{Mode, excerpt};
use crate::text::lines::Lines;
use crate::text::values::settled;
use crate::text::{Leaves, Texts};
use crate::{Error, Result};

impl Csv {
    fn record(&self, text: &str, nothing_more: &mut Lines) -> Result<Record> {
        let mut record = Record::default();
        record.source = text.to_owned();
        record.split(nothing_more, &self.syntax).map(|()| record)
    }

    pub fn check_readable(&self, fields: &Fields) -> Result<()> {
        if self.shared.policy.mode == Mode::DropMalformed {
            let message = "`from_csv` cannot drop rows. Use the mode PERMISSIVE or FAILFAST.";
            return Err(Error::invalid("PARSE_MODE_UNSUPPORTED", message));
        }
        match fields.iter().find(|field| field.data_type().is_nested()) {
            Some(field) => {
                let message = format!("CSV cannot hold `{}`, which is nested.", field.name());
                Err(Error::unsupported("UNSUPPORTED_DATATYPE", message))
            }
            None => Ok(()),
        }
    }

    pub fn structs(&self, texts: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
        let (texts, policy) = (texts.as_string::<i32>(), &self.shared.policy);
        let mut nothing_more = Lines::of("a value", String::new());
        let records =
            texts.iter().map(|text| self.record(text.unwrap_or_default(), &mut nothing_more));
        let records = records.collect::<Result<Vec<_>>>()?;
        let stored = || fields.iter().filter(|field| !policy.is_corrupt_column(field));
        let mut is_bad: Vec<_> = records.iter().map(|it| it.width() != stored().count()).collect();
        let mut values = Vec::new();
        for (position, field) in stored().enumerate() {
            let cells = records.iter().map(|it| self.cell(it, position));
            values.push(self.parse(cells, field.data_type(), |row, _| is_bad[row] = true)?);
        }
        let bad: StringArray =
            texts.iter().zip(is_bad).map(|(text, is)| text.filter(|_| is)).collect();
        if let Some(text) = bad.iter().flatten().next().filter(|_| policy.mode == Mode::FailFast) {
            let message =
                format!("{} does not fit the schema, and the mode is FAILFAST.", excerpt(text));
            return Err(Error::invalid("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", message));
        }
        let (bad, mut values) = (Arc::new(bad) as ArrayRef, values.into_iter());
        let columns = fields.iter().filter_map(|field| {
            if policy.is_corrupt_column(field) { Some(Arc::clone(&bad)) } else { values.next() }
        });
        let (columns, nulls) = (columns.collect(), texts.nulls().cloned());
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, texts.len())?))
    }

    pub fn texts(&self, structs: &ArrayRef) -> Result<ArrayRef> {
        let rows = Texts::new(structs, &Leaves::new(self.shared.times.for_writing()?))?;
        rows.column(self.style.writer(&rows))
    }

    pub fn record_type(&self, text: &str) -> Result<DataType> {
        let record = self.record(text, &mut Lines::of("a value", String::new()))?;
        let field = |position| {
            let found = column_type(self, self.cell(&record, position).into_iter());
            Ok((format!("_c{position}"), settled(found)))
        };
        Ok(types::structure((0..record.width()).map(field).collect::<Result<Vec<_>>>()?))
    }
}
