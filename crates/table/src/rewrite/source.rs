//! The source of a MERGE, evaluated once, so that pruning and the join see the same rows.
//!
//! A source that fits its share of memory stays there. The join then carries only the number of
//! each source row, and a value is fetched when its row group is rewritten. A larger source goes
//! to disk, and its values travel with the edits through sorts that spill.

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
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{SpillManager, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};

use crate::planning::{memory_share, physical_plan};
use crate::write::memory_size;
use crate::{Binding, Engine, Result, Rows, Typed};

/// A source row's batch, times 2^32, plus its place there. In the join it is null for a target
/// row that nothing matches.
pub const SOURCE_ROW: &str = "source_row";

#[derive(Debug)]
pub struct Source {
    schema: SchemaRef,
    /// All of the rows, unless they are `spilled`.
    batches: Vec<RecordBatch>,
    spilled: Spilled,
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

    pub async fn evaluate(rows: &Rows, engine: Engine<'_>) -> Result<Self> {
        let fields =
            Self::bindings(rows).into_iter().map(|b| Field::new(b.column, b.data_type, true));
        let fields = fields.chain([Field::new(SOURCE_ROW, DataType::UInt64, false)]);
        let (schema, state) = (Arc::new(Schema::new(fields.collect::<Vec<_>>())), engine.state);
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let manager = SpillManager::new(state.runtime_env().clone(), metrics, schema.clone());
        let memory = MemoryConsumer::new("The source of the MERGE")
            .register(&state.runtime_env().memory_pool);
        let mut source = Self {
            schema,
            batches: Vec::new(),
            spilled: Spilled { manager, files: Vec::new() },
            rows: 0,
            memory,
        };

        let mut stream = execute_stream(physical_plan(state, &rows.plan).await?, state.task_ctx())?;
        let mut first = 0;
        while let Some(batch) = stream.try_next().await? {
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(
                first..first + batch.num_rows() as u64,
            )));
            let batch = RecordBatch::try_new(source.schema.clone(), columns)?;
            let fits = source.memory.try_grow(memory_size(&batch)).is_ok()
                && source.memory.size() <= memory_share(state);
            (first, source.rows) = (first + (1 << 32), source.rows + batch.num_rows());
            source.batches.push(batch);
            if !fits {
                source.spill()?;
            }
        }
        if !source.is_in_memory() {
            source.spill()?;
        }
        Ok(source)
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
        self.spilled.files.is_empty()
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.schema.index_of(name).ok()
    }

    /// The value of `expr` for each row, in pieces, if the rows are in memory and it fails on none.
    pub fn values(&self, expr: Expr, engine: Engine<'_>) -> Option<Vec<ArrayRef>> {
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
