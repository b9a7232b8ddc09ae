//! The source of a MERGE, evaluated once, so that pruning and the join see the same rows.
//!
//! A source that fits its share of memory stays there. The join then carries only the number of
//! each source row, and a value is fetched when its row group is rewritten. A larger source goes
//! to disk, and its values travel with the edits through sorts that spill. So do those of a source
//! that a cluster has `stored`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat, interleave};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_engine::Purpose;
use bayou_engine::memory::{Spilled, can_hold, has_room, memory_share};
use bayou_spark::Binding;
use bayou_spark::types::Typed;
use bayou_types::batch::memory_size;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::DFSchema;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use futures::{StreamExt, TryStreamExt, stream};
use hashbrown::DefaultHashBuilder;
use indexmap::IndexSet;
use itertools::Itertools;

use super::stored::Stored;
use crate::job::Job;
use crate::{CommandContext, InputRows, Result, limits};

/// A source row's batch, times 2^32, plus its place there, or its place among stored files. In the
/// join it is null for a target row that nothing matches.
pub const SOURCE_ROW: &str = "source_row";

/// A guess at what the join holds for each source row: its entry, its number and its keys.
const JOIN_BYTES: usize = 64;

#[derive(Debug)]
pub struct MergeSource {
    schema: SchemaRef,
    /// All of the rows, unless they are `spilled` or `stored`.
    batches: Vec<RecordBatch>,
    spilled: Spilled,
    stored: Option<Stored>,
    pub rows: usize,
    memory: MemoryReservation,
}

/// Rows of a source that is in memory.
pub enum Picks {
    /// Long runs, each within a batch, as when a source is in its target's order.
    Runs(Vec<(usize, Range<usize>)>),
    /// The batches that have any of the rows, and each row's batch among those and place in it.
    Scattered { batches: IndexSet<usize, DefaultHashBuilder>, rows: Vec<(usize, usize)> },
}

impl Picks {
    /// Takes values of [`SOURCE_ROW`].
    pub fn of(rows: impl Iterator<Item = u64>) -> Self {
        let mut rows = rows.map(|row| ((row >> 32) as usize, row as u32 as usize)).collect_vec();
        let runs = || rows.chunk_by(|a, b| (a.0, a.1 + 1) == *b);
        if runs().count() <= rows.len() / limits::SOURCE_RUN_ROWS {
            return Self::Runs(
                runs().map(|run| (run[0].0, run[0].1..run[0].1 + run.len())).collect(),
            );
        }
        let mut batches = IndexSet::default();
        rows.iter_mut().for_each(|(batch, _)| *batch = batches.insert_full(*batch).0);
        Self::Scattered { batches, rows }
    }
}

/// What a MERGE's plan calls the source's column `index`.
pub fn source_column(index: usize) -> String {
    format!("s{index}")
}

impl MergeSource {
    pub fn bindings(rows: &InputRows) -> Vec<Binding> {
        let binding = |(index, (name, typed)): (usize, (&str, Typed))| Binding {
            qualifier: rows.qualifiers.get(index).cloned().unwrap_or_default(),
            name: name.to_owned(),
            column: source_column(index),
            data_type: typed.data_type,
            declared: rows.declared.get(index).cloned().flatten(),
        };
        rows.columns().enumerate().map(binding).collect()
    }

    pub async fn evaluate(rows: &InputRows, job: &Job<'_>) -> Result<Self> {
        let fields =
            Self::bindings(rows).into_iter().map(|b| Field::new(b.column, b.data_type, true));
        let mut fields: Vec<_> = fields.collect();
        let stored = match job.cx.engine.cluster().is_some() {
            true => Stored::write(rows, Schema::new(fields.clone()), job).await?,
            false => None,
        };
        fields.push(Field::new(SOURCE_ROW, DataType::UInt64, false));
        let (schema, engine) = (Arc::new(Schema::new(fields)), job.cx.engine);
        let spilled = Spilled::new(schema.clone(), engine.runtime().clone());
        let memory =
            MemoryConsumer::new("The source of the MERGE").register(&engine.runtime().memory_pool);
        let mut source = Self {
            schema,
            batches: Vec::new(),
            spilled,
            rows: stored.as_ref().map_or(0, |stored| stored.rows),
            stored,
            memory,
        };
        if source.stored.is_some() {
            return Ok(source);
        }

        let mut stream = engine.run(&rows.plan, Purpose::Intermediate).await?;
        let mut first = 0;
        while let Some(batch) = stream.try_next().await? {
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(
                first..first + batch.num_rows() as u64,
            )));
            let batch = RecordBatch::try_new(source.schema.clone(), columns)?;
            (first, source.rows) = (first + (1 << 32), source.rows + batch.num_rows());
            let bytes = source.memory.size() + memory_size(&batch);
            let fits = can_hold(&source.memory, bytes, engine.runtime())
                && source.may_stay(engine.runtime());
            source.batches.push(batch);
            if !fits {
                source.spill().await?;
            }
        }
        if source.is_spilled() {
            source.spill().await?;
        }
        Ok(source)
    }

    fn may_stay(&self, runtime: &RuntimeEnv) -> bool {
        self.memory.size() <= memory_share(runtime)
            || (!self.is_spilled() && has_room(runtime, self.rows * JOIN_BYTES))
    }

    async fn spill(&mut self) -> Result<()> {
        let rows = stream::iter(std::mem::take(&mut self.batches)).map(Ok);
        self.spilled = self.spilled.clone().with(rows).await?;
        self.memory.free();
        Ok(())
    }

    pub fn is_in_memory(&self) -> bool {
        !self.is_spilled() && self.stored.is_none()
    }

    fn is_spilled(&self) -> bool {
        !self.spilled.is_empty()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.stored.as_ref().map_or(0, |stored| stored.bytes)
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.schema.index_of(name).ok()
    }

    /// The value of `expr` for each row, in pieces, if they are few enough and it fails on none.
    pub async fn values(&self, expr: Expr, cx: CommandContext<'_>) -> Option<Vec<ArrayRef>> {
        if let Some(stored) = &self.stored {
            (self.rows <= limits::FETCHED_KEYS && cx.options.explained.is_none()).then_some(())?;
            let plan =
                LogicalPlanBuilder::from(stored.plan.clone()).project([expr.alias("key")]).ok()?;
            let rows = cx.engine.run(&plan.build().ok()?, Purpose::Intermediate).await.ok()?;
            let batches: Vec<_> = rows.try_collect().await.ok()?;
            return batches.iter().map(|batch| batch.columns().first().cloned()).collect();
        }
        let expr = cx
            .engine
            .state()
            .create_physical_expr(expr, &DFSchema::try_from(self.schema.clone()).ok()?)
            .ok()?;
        let values =
            |batch: &RecordBatch| expr.evaluate(batch).ok()?.into_array(batch.num_rows()).ok();
        self.is_in_memory().then(|| self.batches.iter().map(values).collect())?
    }

    /// One column's values in some rows, of which there is at least one.
    pub fn take(&self, column: usize, picks: &Picks) -> Result<ArrayRef> {
        let values = |batch: usize| self.batches[batch].column(column);
        Ok(match picks {
            Picks::Runs(runs) => {
                let run =
                    |(batch, rows): &(_, Range<_>)| values(*batch).slice(rows.start, rows.len());
                concat(&runs.iter().map(run).collect_vec().iter().map(AsRef::as_ref).collect_vec())?
            }
            Picks::Scattered { batches, rows } => {
                interleave(&batches.iter().map(|&at| values(at).as_ref()).collect_vec(), rows)?
            }
        })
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
