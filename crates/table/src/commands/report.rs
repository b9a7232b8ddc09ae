//! The rows that commands answer with.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use serde_json::Value;

use crate::Result;
use crate::job::{Metrics, total_size};
use crate::sink::Outcome;

/// One row of counts, such as `num_affected_rows`.
pub fn counts<const N: usize>(columns: [(&str, i64); N]) -> Result<RecordBatch> {
    let array = |count| Arc::new(Int64Array::from(vec![count])) as ArrayRef;
    Ok(RecordBatch::try_from_iter(columns.map(|(name, count)| (name, array(count))))?)
}

/// Rows given as JSON objects. Absent fields are null, and timestamps are microseconds.
pub fn rows(columns: Vec<Field>, rows: &[Value]) -> Result<RecordBatch> {
    let schema = Arc::new(Schema::new(columns));
    let mut decoder =
        ReaderBuilder::new(schema.clone()).with_coerce_primitive(true).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

pub fn field(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

/// A field of `data_type` for each of the space-separated `names`.
pub fn fields(names: &str, data_type: &DataType) -> Vec<Field> {
    names.split_whitespace().map(|name| field(name, data_type.clone())).collect()
}

pub fn structure(name: &str, fields: Vec<Field>) -> Field {
    field(name, DataType::Struct(fields.into()))
}

/// What a rewrite cost, `millis` after its command began.
pub fn cost_metrics(outcome: &Outcome, millis: i64) -> Metrics {
    vec![
        ("executionTimeMs", millis),
        ("scanTimeMs", outcome.scan_millis),
        ("rewriteTimeMs", millis - outcome.scan_millis),
        ("numFilesPruned", outcome.files_pruned),
        ("numColumnChunksCopied", outcome.chunks_copied),
        ("numColumnChunksEncoded", outcome.chunks_encoded),
    ]
}

/// The metrics that UPDATE and DELETE share.
pub fn rewrite_metrics(outcome: &Outcome, millis: i64) -> Metrics {
    let [added, removed, updated] = outcome.vector_counts();
    let mut metrics = vec![
        ("numAddedFiles", outcome.added.len() as i64),
        ("numAddedBytes", total_size(&outcome.added)),
        ("numAddedChangeFiles", outcome.changes.len() as i64),
        ("numDeletionVectorsAdded", added),
        ("numDeletionVectorsRemoved", removed),
        ("numDeletionVectorsUpdated", updated),
    ];
    metrics.extend(cost_metrics(outcome, millis));
    metrics
}
