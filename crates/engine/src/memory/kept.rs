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
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
    /// Has all the rows instead, if there is no room for them.
    spilled: Option<Spilled>,
}

impl KeptRows {
    pub async fn of(
        mut rows: SendableRecordBatchStream,
        runtime: &Arc<RuntimeEnv>,
    ) -> Result<Self> {
        let pool = &runtime.memory_pool;
        let room = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / KEPT_SHARE,
            _ => usize::MAX,
        };
        let memory = MemoryConsumer::new("Kept rows").register(pool);
        let mut kept = Self { batches: Vec::new(), memory, spilled: None };
        while let Some(batch) = rows.try_next().await? {
            kept.memory.grow(memory_size(&batch));
            kept.batches.push(batch);
            if kept.spilled.is_some() || pool.reserved() > room {
                let empty = || Spilled::new(rows.schema(), Arc::clone(runtime));
                let spilled = kept.spilled.get_or_insert_with(empty);
                kept.batches.drain(..).try_for_each(|batch| spilled.push(batch))?;
                kept.memory.free();
            }
        }
        Ok(kept)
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
