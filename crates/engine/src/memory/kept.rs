//! Rows that are kept for several readers, in memory while there is room and otherwise on disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bayou_types::batch::{memory_size, renamed};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::Spilled;
use crate::limits::KEPT_SHARE;

pub struct KeptRows {
    schema: SchemaRef,
    runtime: Arc<RuntimeEnv>,
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
    /// So many bytes stay in memory, whatever else is there.
    least: usize,
    /// Has all the rows instead, if there is no room for them.
    spilled: Option<Spilled>,
}

impl KeptRows {
    pub fn new(schema: SchemaRef, runtime: Arc<RuntimeEnv>, least: usize) -> Self {
        let memory = MemoryConsumer::new("Kept rows").register(&runtime.memory_pool);
        Self { schema, runtime, batches: Vec::new(), memory, least, spilled: None }
    }

    pub async fn of(
        mut rows: SendableRecordBatchStream,
        runtime: &Arc<RuntimeEnv>,
    ) -> Result<Self> {
        let mut kept = Self::new(rows.schema(), Arc::clone(runtime), 0);
        while let Some(batch) = rows.try_next().await? {
            kept.push(batch)?;
        }
        Ok(kept)
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let pool = &self.runtime.memory_pool;
        let room = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / KEPT_SHARE,
            _ => usize::MAX,
        };
        self.memory.grow(memory_size(&batch));
        self.batches.push(batch);
        if self.spilled.is_some() || (pool.reserved() > room && self.memory.size() >= self.least) {
            let empty = || Spilled::new(self.schema.clone(), Arc::clone(&self.runtime));
            let spilled = self.spilled.get_or_insert_with(empty);
            self.batches.drain(..).try_for_each(|batch| spilled.push(batch))?;
            self.memory.free();
        }
        Ok(())
    }

    /// The rows in their order, under the names of `schema`.
    pub fn table(&self, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        if let Some(spilled) = &self.spilled {
            return Ok(Arc::new(spilled.table(schema)?));
        }
        let batches = self.batches.iter().map(|it| renamed(it.clone(), &schema)).try_collect()?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }

    /// One of `count` parts, which have each row once between them.
    pub fn part(&self, part: usize, count: usize) -> BoxStream<'static, Result<RecordBatch>> {
        match self.spilled.as_ref().filter(|_| part == 0) {
            Some(spilled) => spilled.read().boxed(),
            None => {
                let batches = self.batches.iter().skip(part).step_by(count.max(1));
                stream::iter(batches.cloned().map(Ok).collect_vec()).boxed()
            }
        }
    }
}
