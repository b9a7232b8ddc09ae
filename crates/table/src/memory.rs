//! What rows take of the memory limit, and where they go when they do not fit.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::Result;

/// What one thing may hold, whatever else is running.
pub fn memory_share(runtime: &RuntimeEnv) -> usize {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit / 4,
        _ => usize::MAX,
    }
}

/// Spilling is several times slower, so a thing may pass its share while all that is held, with
/// `more` to come, is within half of the limit.
pub fn has_room(runtime: &RuntimeEnv, more: usize) -> bool {
    runtime.memory_pool.reserved().saturating_add(more) / 2 <= memory_share(runtime)
}

/// Rows on disk, which can be read any number of times. The files go with the last clone.
#[derive(Clone)]
pub struct Spilled {
    manager: SpillManager,
    files: Vec<Arc<dyn SpillFile>>,
}

impl Spilled {
    pub fn new(schema: SchemaRef, runtime: Arc<RuntimeEnv>) -> Self {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        Self { manager: SpillManager::new(runtime, metrics, schema), files: Vec::new() }
    }

    /// One with the same columns and no rows.
    pub fn emptied(&self) -> Self {
        Self { manager: self.manager.clone(), files: Vec::new() }
    }

    /// The rows so far, and then these. No batch that is read back is empty.
    pub async fn with(mut self, rows: impl Stream<Item = Result<RecordBatch>>) -> Result<Self> {
        let (mut file, mut rows) =
            (self.manager.create_in_progress_file("Spilling")?, std::pin::pin!(rows));
        while let Some(batch) = rows.try_next().await? {
            if batch.num_rows() > 0 {
                file.append_batch(&batch)?;
            }
        }
        self.files.extend(file.finish()?);
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn read(&self) -> SendableRecordBatchStream {
        let manager = self.manager.clone();
        let files = stream::iter(self.files.clone())
            .map(move |file| manager.read_spill_as_stream_unbuffered(file, None));
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), files.try_flatten()))
    }
}

impl fmt::Debug for Spilled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} spill files", self.files.len())
    }
}

impl PartitionStream for Spilled {
    fn schema(&self) -> &SchemaRef {
        self.manager.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.read()
    }
}
