//! Batches that are bounded in bytes as well as in rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use arrow::datatypes::{DataType, Schema};
use bayou_types::batch::{batch_bytes, fitting_rows, memory_size};
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::prelude::SessionConfig;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::rows_of;
use crate::{Error, Result};

/// Whether its rows can be of any size.
pub fn varies_in_width(schema: &Schema) -> bool {
    let is_fixed = |kind: &DataType| kind.is_primitive() || *kind == DataType::Boolean;
    !schema.fields().iter().all(|field| is_fixed(field.data_type()))
}

/// About a full batch of the first rows, and a stream that still has them.
pub async fn peek(
    mut rows: SendableRecordBatchStream,
    batch_rows: usize,
) -> Result<(Vec<RecordBatch>, SendableRecordBatchStream)> {
    let (schema, mut first, mut count, mut bytes) = (rows.schema(), Vec::new(), 0, 0);
    while count * 2 < batch_rows && bytes * 2 < batch_bytes(schema.fields().len()) {
        let Some(batch) = rows.try_next().await? else {
            return Ok((first.clone(), rows_of(schema, stream::iter(first).map(Ok))));
        };
        (count, bytes) = (count + batch.num_rows(), bytes + memory_size(&batch));
        first.push(batch);
    }
    Ok((first.clone(), rows_of(schema, stream::iter(first).map(Ok).chain(rows.err_into()))))
}

/// A context whose batches have room for rows of `schema` that take `width` bytes.
pub fn fitted(context: Arc<TaskContext>, schema: &Schema, width: usize) -> Arc<TaskContext> {
    let config = context.session_config();
    match fitting_rows(config.batch_size(), schema.fields().len(), width) {
        rows if rows == config.batch_size() => context,
        rows => altered(&context, config.clone().with_batch_size(rows), context.runtime_env()),
    }
}

/// For an operator whose memory has been counted already, or is only a batch from each input.
pub fn unlimited(context: &TaskContext) -> Arc<TaskContext> {
    let memory_pool = Arc::new(UnboundedMemoryPool::default());
    let runtime = Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) });
    altered(context, context.session_config().clone(), runtime)
}

fn altered(
    context: &TaskContext,
    config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        config,
        Default::default(),
        Default::default(),
        Default::default(),
        Default::default(),
        runtime,
    ))
}

/// The batch in slices of at most `step` rows.
pub fn slices(batch: RecordBatch, step: usize) -> impl Stream<Item = Result<RecordBatch>> {
    let rows = batch.num_rows();
    let slice = move |start: usize| Ok(batch.slice(start, step.min(rows - start)));
    stream::iter((0..rows).step_by(step.max(1)).map(slice))
}

/// The same rows, with large batches cut up. The pieces are copies, since DataFusion counts all of the
/// buffers that a slice points into.
pub fn split(rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let pieces = |batch: RecordBatch| {
        let (bytes, count) = (memory_size(&batch), batch.num_rows());
        if bytes <= 2 * batch_bytes(batch.num_columns()) {
            return stream::iter([Ok(batch)]).left_stream();
        }
        let copy = |piece: Result<RecordBatch>| {
            let piece = piece?;
            Ok(take_record_batch(
                &piece,
                &UInt32Array::from_iter_values(0..piece.num_rows() as u32),
            )?)
        };
        let step = fitting_rows(count, batch.num_columns(), bytes / count.max(1));
        slices(batch, step).map(copy).right_stream()
    };
    rows_of(rows.schema(), rows.err_into::<Error>().map_ok(pieces).try_flatten())
}

/// The same rows, with small batches put together.
pub fn coalesced(rows: SendableRecordBatchStream, batch_rows: usize) -> SendableRecordBatchStream {
    let (schema, mut held) = (rows.schema(), 0);
    let most = batch_bytes(schema.fields().len());
    let mut coalescer = BatchCoalescer::new(schema.clone(), batch_rows)
        .with_biggest_coalesce_batch_size(Some(batch_rows / 2));
    let mut step = move |batch: Option<RecordBatch>| -> Result<_> {
        let bytes = batch.as_ref().map_or(0, memory_size);
        if batch.is_none() || held + bytes > most {
            coalescer.finish_buffered_batch()?;
            held = 0;
        }
        if let Some(batch) = batch {
            let (before, added) = (coalescer.get_buffered_rows(), batch.num_rows());
            coalescer.push_batch(batch)?;
            held = match coalescer.get_buffered_rows() {
                rows if rows == before + added => held + bytes,
                rows => bytes * rows / added.max(1),
            };
        }
        let done = std::iter::from_fn(|| coalescer.next_completed_batch());
        Ok(stream::iter(done.map(Ok).collect_vec()))
    };
    let batches = rows.map_ok(Some).chain(stream::iter([Ok(None)]));
    rows_of(schema, batches.map(move |batch| step(batch?)).try_flatten())
}
