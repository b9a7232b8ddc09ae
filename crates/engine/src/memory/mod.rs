//! What rows take of the memory limit, and where they go when they do not fit.

mod kept;
mod pool;
mod spill;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bayou_types::batch::renamed;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};

pub(crate) use self::kept::KeptRows;
pub(crate) use self::pool::within;
use self::pool::{Pool, default_limit};
use self::spill::SpillFiles;
use crate::Result;
use crate::limits::MAX_MERGED_RUNS;

/// The memory that engines share, by default a part of the machine's, and the disk that they spill to.
pub fn runtime(memory_limit: Option<usize>) -> Result<Arc<RuntimeEnv>> {
    let disk = DiskManagerBuilder::default()
        .with_mode(DiskManagerMode::Custom(Arc::new(SpillFiles::default())));
    let mut runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk);
    if let Some(bytes) = memory_limit.or_else(default_limit) {
        runtime = runtime.with_memory_pool(Arc::new(Pool::new(bytes)));
        runtime = runtime.with_max_spill_merge_fan_in(MAX_MERGED_RUNS);
    }
    Ok(runtime.build_arc()?)
}

/// What one thing may hold, whatever else is running.
pub fn memory_share(runtime: &RuntimeEnv) -> usize {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit / 4,
        _ => usize::MAX,
    }
}

/// Resizes the memory of one that has a way to do without it, and says whether that is within the limit.
pub fn can_hold(memory: &MemoryReservation, bytes: usize, runtime: &RuntimeEnv) -> bool {
    memory.resize(bytes);
    runtime.memory_pool.reserved() / 4 <= memory_share(runtime)
}

/// Spilling is several times slower, so a thing may pass its share while all that is held, with
/// `more` to come, is within half of the limit.
pub fn has_room(runtime: &RuntimeEnv, more: usize) -> bool {
    runtime.memory_pool.reserved().saturating_add(more) / 2 <= memory_share(runtime)
}

/// Rows on disk, which can be read any number of times. The files go with the last clone.
#[derive(Clone)]
pub struct Spilled {
    schema: SchemaRef,
    manager: SpillManager,
    files: Vec<Arc<dyn SpillFile>>,
}

impl Spilled {
    pub fn new(schema: SchemaRef, runtime: Arc<RuntimeEnv>) -> Self {
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(runtime, metrics, Arc::clone(&schema));
        Self { schema, manager, files: Vec::new() }
    }

    /// One with the same columns and no rows.
    pub fn emptied(&self) -> Self {
        Self { schema: Arc::clone(&self.schema), manager: self.manager.clone(), files: Vec::new() }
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

    /// Adds rows, whatever their columns are called.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let mut file = self.manager.create_in_progress_file("Spilling")?;
            file.append_batch(&renamed(batch, self.schema())?)?;
            self.files.extend(file.finish()?);
        }
        Ok(())
    }

    /// The rows so far in their order, under the names of `schema`.
    pub fn table(&self, schema: SchemaRef) -> Result<StreamingTable> {
        let rows = Self { schema: Arc::clone(&schema), ..self.clone() };
        Ok(StreamingTable::try_new(schema, vec![Arc::new(rows)])?)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn read(&self) -> SendableRecordBatchStream {
        let (manager, schema) = (self.manager.clone(), Arc::clone(&self.schema));
        let files = stream::iter(self.files.clone())
            .map(move |file| manager.read_spill_as_stream_unbuffered(file, None));
        let batches = files.try_flatten().map(move |batch| Ok(renamed(batch?, &schema)?));
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), batches))
    }
}

impl fmt::Debug for Spilled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} spill files", self.files.len())
    }
}

impl PartitionStream for Spilled {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.read()
    }
}
