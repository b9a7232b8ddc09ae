//! Rows as the Arrow streams that Connect's messages hold.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use itertools::Itertools;

use crate::Result;
use crate::error::malformed;
use crate::limits::RESULT_BATCH_BYTES;

pub fn decode(stream: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let reader = StreamReader::try_new(stream, None).map_err(malformed)?;
    Ok((reader.schema(), reader.try_collect().map_err(malformed)?))
}

pub fn encode(schema: &Schema, batches: &[RecordBatch]) -> Result<Bytes> {
    let fields = schema.fields().iter().map(|field| with_distinct_names(field)).collect_vec();
    let mut writer = StreamWriter::try_new(Vec::new(), &Schema::new(fields))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?.into())
}

/// Streams of one batch each that fit in a message, with their numbers of rows.
pub fn encode_in_pieces(batch: &RecordBatch) -> Result<Vec<(usize, Bytes)>> {
    let whole = encode(batch.schema_ref(), std::slice::from_ref(batch))?;
    let rows = batch.num_rows();
    if whole.len() <= 2 * RESULT_BATCH_BYTES || rows <= 1 {
        return Ok(vec![(rows, whole)]);
    }
    let step = rows.div_ceil(whole.len().div_ceil(RESULT_BATCH_BYTES));
    drop(whole);
    let slices = (0..rows).step_by(step).map(|start| batch.slice(start, step.min(rows - start)));
    slices.map(|slice| encode_in_pieces(&slice)).flatten_ok().collect()
}

/// Clients read a struct's fields by name, and expect two named `a` to arrive as `a_0` and `a_1`.
fn with_distinct_names(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(Arc::new(with_distinct_names(item))),
        DataType::Map(entries, sorted) => {
            DataType::Map(Arc::new(with_distinct_names(entries)), *sorted)
        }
        DataType::Struct(fields) if !bayou_types::schema::is_variant(field.data_type()) => {
            let repeated = fields.iter().map(|field| field.name()).duplicates();
            let mut numbers = repeated.map(|name| (name, 0_usize..)).collect_vec();
            let fields = fields.iter().map(|field| {
                let (name, inner) = (field.name(), with_distinct_names(field));
                let numbers = numbers.iter_mut().find(|(repeated, _)| *repeated == name);
                match numbers.and_then(|(_, numbers)| numbers.next()) {
                    Some(number) => inner.with_name(format!("{name}_{number}")),
                    None => inner,
                }
            });
            DataType::Struct(fields.collect())
        }
        other => other.clone(),
    };
    Field::new(field.name(), data_type, field.is_nullable())
}
