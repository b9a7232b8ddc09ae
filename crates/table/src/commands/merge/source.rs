//! The source of a MERGE, evaluated once, so that pruning and the join see the same rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use crate::job::Job;
use crate::{Binding, Engine, Result, Rows};

/// Numbers the source's rows. In the join it is null for a target row that nothing matches.
pub const SOURCE_ROW: &str = "source_row";

pub struct Source {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

pub fn bindings(rows: &Rows) -> Vec<Binding> {
    let binding = |(index, (name, typed)): (usize, (&str, crate::Typed))| Binding {
        qualifier: rows.qualifiers.get(index).cloned().unwrap_or_default(),
        name: name.to_owned(),
        column: format!("s{index}"),
        data_type: typed.data_type,
    };
    rows.columns().enumerate().map(binding).collect()
}

impl Source {
    pub async fn evaluate(rows: &Rows, job: &mut Job<'_>) -> Result<Self> {
        job.note_reads(&rows.plan).await?;
        let fields = bindings(rows).into_iter().map(|b| Field::new(b.column, b.data_type, true));
        let fields = fields.chain([Field::new(SOURCE_ROW, DataType::UInt64, false)]);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let state = job.engine.state;
        let memory = MemoryConsumer::new("MERGE source").register(&state.runtime_env().memory_pool);
        let plan = state.create_physical_plan(&rows.plan).await?;
        let mut stream = execute_stream(plan, state.task_ctx())?;
        let (mut batches, mut next) = (Vec::new(), 0);
        while let Some(batch) = stream.try_next().await? {
            let numbers = next..next + batch.num_rows() as u64;
            next = numbers.end;
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(UInt64Array::from_iter_values(numbers)));
            let batch = RecordBatch::try_new(schema.clone(), columns)?;
            memory.try_grow(crate::write::memory_size(&batch))?;
            batches.push(batch);
        }
        Ok(Self { schema, batches, _memory: memory })
    }

    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.schema.index_of(name).is_ok()
    }

    /// The value of `expr` for each row, in pieces.
    pub fn values(&self, expr: Expr, engine: Engine<'_>) -> Result<Vec<ArrayRef>> {
        let expr =
            engine.state.create_physical_expr(expr, &DFSchema::try_from(self.schema.clone())?)?;
        let values =
            |batch: &RecordBatch| Ok(expr.evaluate(batch)?.into_array(batch.num_rows())?);
        self.batches.iter().map(values).collect()
    }

    pub fn plan(&self) -> Result<LogicalPlan> {
        let table = MemTable::try_new(self.schema.clone(), vec![self.batches.clone()])?;
        let unqualified = self.schema.fields().iter().map(|f| ident(f.name()).alias(f.name()));
        let scan = LogicalPlanBuilder::scan("source", provider_as_source(Arc::new(table)), None)?;
        Ok(scan.project(unqualified)?.build()?)
    }
}
