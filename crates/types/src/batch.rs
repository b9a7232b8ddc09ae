//! Making record batches, and measuring them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;

use crate::Result;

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
    // Arrow counts all of a list's items, also those of rows outside the slice.
    let of_list = |offsets: &[i32], items: &dyn Array| {
        let [first, end] = [offsets.first(), offsets.last()].map(|at| *at.unwrap_or(&0) as usize);
        size_of_val(offsets) + column_size(&items.slice(first, end - first))
    };
    if let Some(list) = column.as_list_opt::<i32>() {
        of_list(list.offsets(), list.values())
    } else if let Some(map) = column.as_map_opt() {
        of_list(map.offsets(), map.entries())
    } else if let Some(fields) = column.as_struct_opt() {
        fields.columns().iter().map(|field| column_size(field)).sum()
    } else {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
    }
}
