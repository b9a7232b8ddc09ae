//! Making record batches, and measuring them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};

use crate::Result;

/// The bytes at which a batch is full, unless it has so many columns that each would get too few.
const BATCH_BYTES: usize = 4 << 20;
const COLUMN_BYTES: usize = 16 << 10;

/// Copies of an unusually long value may fill a batch this many times over.
const OUTLIER_BATCHES: usize = 16;

/// A batch that knows its length even when it has no columns.
pub fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// The same columns, under the names of `schema`.
pub fn renamed(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (_, columns, rows) = batch.into_parts();
    batch_of(Arc::clone(schema), columns, rows)
}

/// The bytes of the rows themselves, and not of larger buffers that they are a slice of.
pub fn memory_size(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column_size(column)).sum()
}

pub fn column_size(column: &dyn Array) -> usize {
    size_of_rows(column, 0..column.len())
}

/// Arrow's own count takes in all of a list's items, also those of other rows.
pub fn size_of_rows(column: &dyn Array, rows: Range<usize>) -> usize {
    let ends = rows.len() * size_of::<i32>();
    let items = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match column.data_type() {
        DataType::Utf8 => ends + items(column.as_string::<i32>().offsets()).len(),
        DataType::Binary => ends + items(column.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            ends + size_of_rows(list.values(), items(list.offsets()))
        }
        DataType::Map(..) => {
            ends + size_of_rows(column.as_map().entries(), items(column.as_map().offsets()))
        }
        DataType::Struct(_) => {
            column.as_struct().columns().iter().map(|field| size_of_rows(field, rows.clone())).sum()
        }
        DataType::Boolean => rows.len().div_ceil(8),
        plain if let Some(width) = plain.primitive_width() => width * rows.len(),
        _ => {
            let rows = column.slice(rows.start, rows.len());
            rows.to_data().get_slice_memory_size().unwrap_or_else(|_| rows.get_array_memory_size())
        }
    }
}

pub fn batch_bytes(columns: usize) -> usize {
    BATCH_BYTES.max(columns * COLUMN_BYTES)
}

/// How many rows of `width` bytes make a batch: at least one, and at most `batch_rows`.
pub fn fitting_rows(batch_rows: usize, columns: usize, width: usize) -> usize {
    (batch_bytes(columns) / width.max(1)).min(batch_rows).max(1)
}

pub fn mean_width(batches: &[RecordBatch]) -> usize {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    batches.iter().map(memory_size).sum::<usize>() / rows.max(1)
}

/// The bytes to allow for each row, where any one of them may be copied into all of a batch.
pub fn repeated_width<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> usize {
    columns.into_iter().map(|column| repeated_value_width(column)).sum()
}

fn repeated_value_width(column: &dyn Array) -> usize {
    let longest = match column.data_type() {
        DataType::Utf8 => column.as_string::<i32>().offsets().lengths().max(),
        nested if nested.is_nested() || nested.is_binary() => {
            (0..column.len()).map(|row| size_of_rows(column, row..row + 1)).max()
        }
        _ => None,
    };
    (column_size(column) / column.len().max(1)).max(longest.unwrap_or(0) / OUTLIER_BATCHES)
}
