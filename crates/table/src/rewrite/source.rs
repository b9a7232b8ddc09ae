//! The source of a MERGE, evaluated once, so that pruning and the join see the same rows.
//!
//! A source that fits its share of memory stays there. The join then carries only the number of
//! each source row, and a value is fetched when its row group is rewritten. A larger source goes
//! to disk, and its values travel with the edits through sorts that spill. So do those of a source
//! that a cluster has `stored`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::DFSchema;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SpillFile;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{SpillManager, collect, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};

use super::stored::Stored;
use crate::job::Job;
use crate::planning::{memory_share, physical_plan};
use crate::write::memory_size;
use crate::{Binding, Engine, Result, Rows, Typed, limits};

/// A source row's batch, times 2^32, plus its place there, or its place among stored files. In the
/// join it is null for a target row that nothing matches.
pub const SOURCE_ROW: &str = "source_row";

/// A guess at what the join holds for each source row: its entry, its number and its keys.
const JOIN_BYTES: usize = 64;

#[derive(Debug)]
pub struct Source {
    schema: SchemaRef,
    /// All of the rows, unless they are `spilled` or `stored`.
    batches: Vec<RecordBatch>,
    spilled: Spilled,
    stored: Option<Stored>,
    pub rows: usize,
    memory: MemoryReservation,
}

#[derive(Clone)]
struct Spilled {
    manager: SpillManager,
    files: Vec<Arc<dyn SpillFile>>,
}

/// What a MERGE's plan calls the source's column `index`.
pub fn source_column(index: usize) -> String {
    format!("s{index}")
}

impl Source {
    pub fn bindings(rows: &Rows) -> Vec<Binding> {
        let binding = |(index, (name, typed)): (usize, (&str, Typed))| Binding {
            qualifier: rows.qualifiers.get(index).cloned().unwrap_or_default(),
            name: name.to_owned(),
            column: source_column(index),
            data_type: typed.data_type,
            declared: rows.declared.get(index).cloned().flatten(),
        };
        rows.columns().enumerate().map(binding).collect()
    }

    pub async fn evaluate(rows: &Rows, job: &Job<'_>) -> Result<Self> {
        let fields =
            Self::bindings(rows).into_iter().map(|b| Field::new(b.column, b.data_type, true));
        let mut fields: Vec<_> = fields.collect();
        let stored = match job.engine.is_on_cluster() {
            true => Stored::write(rows, Schema::new(fields.clone()), job).await?,
            false => None,
        };
        fields.push(Field::new(SOURCE_ROW, DataType::UInt64, false));
        let (schema, state) = (Arc::new(Schema::new(fields)), job.engine.state);
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(state.runtime_env().clone(), metrics, schema.clone());
        let memory = MemoryConsumer::new("The source of the MERGE")
            .register(&state.runtime_env().memory_pool);
        let mut source = Self {
            schema,
            batches: Vec::new(),
            spilled: Spilled { manager, files: Vec::new() },
            rows: stored.as_ref().map_or(0, |stored| stored.rows),
            stored,
            memory,
        };
        if source.stored.is_some() {
            return Ok(source);
        }

        let mut stream = execute_stream(physical_plan(state, &rows.plan).await?, state.task_ctx())?;
        let mut first = 0;
        while let Some(batch) = stream.try_next().await? {
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(
                first..first + batch.num_rows() as u64,
            )));
            let batch = RecordBatch::try_new(source.schema.clone(), columns)?;
            (first, source.rows) = (first + (1 << 32), source.rows + batch.num_rows());
            let fits = source.memory.try_grow(memory_size(&batch)).is_ok()
                && source.may_stay(state.runtime_env());
            source.batches.push(batch);
            if !fits {
                source.spill()?;
            }
        }
        if source.is_spilled() {
            source.spill()?;
        }
        Ok(source)
    }

    /// Spilling makes a MERGE several times slower. So a source may pass its share by what the
    /// join's hash table will leave of its own, unless other work holds that memory.
    fn may_stay(&self, runtime: &RuntimeEnv) -> bool {
        let share = memory_share(runtime);
        let with_join = runtime.memory_pool.reserved() + self.rows * JOIN_BYTES;
        self.memory.size() <= share || (!self.is_spilled() && with_join / 2 <= share)
    }

    fn spill(&mut self) -> Result<()> {
        let Spilled { manager, files } = &mut self.spilled;
        files.extend(
            manager.spill_record_batch_and_finish(
                &std::mem::take(&mut self.batches),
                "MERGE source",
            )?,
        );
        self.memory.free();
        Ok(())
    }

    pub fn is_in_memory(&self) -> bool {
        !self.is_spilled() && self.stored.is_none()
    }

    pub fn is_spilled(&self) -> bool {
        !self.spilled.files.is_empty()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored.as_ref().map_or(0, |stored| stored.bytes)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.schema.index_of(name).ok()
    }

    /// The value of `expr` for each row, in pieces, if they are few enough and it fails on none.
    pub async fn values(&self, expr: Expr, engine: Engine<'_>) -> Option<Vec<ArrayRef>> {
        if let Some(stored) = &self.stored {
            (self.rows <= limits::FETCHED_KEYS && engine.options.rehearsal.is_none())
                .then_some(())?;
            let plan =
                LogicalPlanBuilder::from(stored.plan.clone()).project([expr.alias("key")]).ok()?;
            let plan = physical_plan(engine.state, &plan.build().ok()?).await.ok()?;
            let batches = collect(plan, engine.state.task_ctx()).await.ok()?;
            return batches.iter().map(|batch| batch.columns().first().cloned()).collect();
        }
        let expr = engine
            .state
            .create_physical_expr(expr, &DFSchema::try_from(self.schema.clone()).ok()?)
            .ok()?;
        let values =
            |batch: &RecordBatch| expr.evaluate(batch).ok()?.into_array(batch.num_rows()).ok();
        self.is_in_memory().then(|| self.batches.iter().map(values).collect())?
    }

    /// One column's values in these [`SOURCE_ROW`]s, of which there is at least one.
    pub fn take(&self, column: usize, rows: &UInt64Array) -> Result<ArrayRef> {
        let pieces: Vec<_> =
            self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
        let picks: Vec<_> =
            rows.values().iter().map(|&row| ((row >> 32) as usize, row as u32 as usize)).collect();
        Ok(interleave(&pieces, &picks)?)
    }

    pub fn plan(&self) -> Result<LogicalPlan> {
        if let Some(stored) = &self.stored {
            return Ok(stored.plan.clone());
        }
        let table: Arc<dyn TableProvider> = match self.is_in_memory() {
            true => Arc::new(MemTable::try_new(self.schema.clone(), vec![self.batches.clone()])?),
            false => Arc::new(StreamingTable::try_new(
                self.schema.clone(),
                vec![Arc::new(self.spilled.clone())],
            )?),
        };
        let unqualified = self.schema.fields().iter().map(|f| ident(f.name()).alias(f.name()));
        Ok(LogicalPlanBuilder::scan("source", provider_as_source(table), None)?
            .project(unqualified)?
            .build()?)
    }
}

impl std::fmt::Debug for Spilled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} spill files", self.files.len())
    }
}

impl PartitionStream for Spilled {
    fn schema(&self) -> &SchemaRef {
        self.manager.schema()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let manager = self.manager.clone();
        let files = stream::iter(self.files.clone())
            .map(move |file| manager.read_spill_as_stream(file, None));
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), files.try_flatten()))
    }
}
