//! Spark's `text` format: each line, or each whole file, is a row of one string.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_types::batch::batch_of;

use super::lines::Lines;
use super::{Batches, OptionSet, TextContext, TextFormat, TextKind, TextOptions, Unparsed};
use crate::limits::{TEXT_BATCH_BYTES, TEXT_BATCH_ROWS};
use crate::types::TextBuffer;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Plain {
    shared: TextOptions,
    is_whole: bool,
}

impl Plain {
    pub fn take(context: TextContext, options: &mut OptionSet) -> Result<Self> {
        let is_whole = options.flag("wholetext")?.unwrap_or(false);
        Ok(Self { shared: TextOptions::take(TextKind::Lines, context, options)?, is_whole })
    }
}

impl TextFormat for Plain {
    fn shared(&self) -> &TextOptions {
        &self.shared
    }

    fn infer(&self, _: &mut (dyn Iterator<Item = Result<Lines>> + Send)) -> Result<Schema> {
        Ok(Schema::new(vec![Field::new("value", DataType::Utf8, true)]))
    }

    fn read(&self, mut lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches> {
        check_one_column(schema)?;
        if self.is_whole {
            let text = StringArray::from(vec![lines.whole()?]);
            return Ok(Box::new(unparsed(text, &wanted).map(Ok).into_iter()));
        }
        Ok(Box::new(std::iter::from_fn(move || next_batch(&mut lines, &wanted).transpose())))
    }

    fn header(&self, _: &Schema) -> TextBuffer {
        TextBuffer::default()
    }

    fn write(&self, batch: &RecordBatch) -> Result<TextBuffer> {
        check_one_column(batch.schema_ref())?;
        let lines = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
        let mut out = TextBuffer::default();
        for line in lines.flatten() {
            out.push(line.unwrap_or_default());
            out.push(&self.shared.line_end);
        }
        Ok(out)
    }
}

fn next_batch(lines: &mut Lines, wanted: &SchemaRef) -> Result<Option<Unparsed>> {
    let (mut values, mut line) = (StringBuilder::new(), String::new());
    while values.len() < TEXT_BATCH_ROWS
        && values.values_slice().len() < TEXT_BATCH_BYTES
        && lines.append_to(&mut line)?
    {
        values.append_value(&line);
        line.clear();
    }
    Ok(unparsed(values.finish(), wanted))
}

fn unparsed(values: StringArray, wanted: &SchemaRef) -> Option<Unparsed> {
    let (values, wanted): (ArrayRef, _) = (Arc::new(values), Arc::clone(wanted));
    let (rows, columns) = (values.len(), vec![values; wanted.fields().len()]);
    (rows > 0).then(|| Box::new(move || batch_of(wanted, columns, rows)) as Unparsed)
}

fn check_one_column(schema: &Schema) -> Result<()> {
    let count = schema.fields().len();
    if count == 1 {
        return Ok(());
    }
    let message = format!("A text file holds one column, not {count}. Use csv or json.");
    Err(Error::unsupported("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message))
}
