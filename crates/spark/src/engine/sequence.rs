//! Numbers a plan's rows in the same way on every run.
//!
//! Row ids, seeded random values and samples must agree between two actions on one DataFrame, and
//! between two sides of a join. So the plan runs apart from whatever reads it, on one core: no
//! filter from above can move into it, and no race between threads can reorder it.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};

use super::nodes::{self, column, new_id};
use super::parameters::outer_references;
use super::subqueries::flatten;

/// Whether the plan can run apart, which one that uses an outer query's row cannot.
pub fn can_number(plan: &LogicalPlan) -> Result<bool> {
    Ok(outer_references(&flatten(plan.clone())?).is_empty())
}

/// The plan's columns and one more, `id`, that counts its rows from 0. They stay in order.
pub fn numbered(plan: LogicalPlan, id: &str) -> Result<LogicalPlan> {
    let is_sorted = !nodes::ordering(&plan).is_empty();
    let own = plan.schema().fields().iter();
    let ids: Vec<_> =
        own.clone().map(|field| field.name().clone()).chain([id.to_owned()]).collect();
    let types = own.map(|field| field.data_type().clone()).chain([DataType::Int64]);
    let fields = types.map(|data_type| Field::new(new_id("numbered"), data_type, true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let source = provider_as_source(Arc::new(Numbered { plan: flatten(plan)?, schema }));
    let scan = LogicalPlanBuilder::scan("numbered", source, None)?.build()?;
    let restored = nodes::columns(&scan).into_iter().zip(ids).map(|(own, id)| own.alias(id));
    let plan = nodes::project(scan.clone(), restored.collect())?;
    if !is_sorted {
        return Ok(plan);
    }
    LogicalPlanBuilder::from(plan).sort([column(id).sort(true, true)])?.build()
}

#[derive(Debug)]
struct Numbered {
    plan: LogicalPlan,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Numbered {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// All columns are computed, since a narrower plan might join its tables in another order.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(mut state) = state.as_any().downcast_ref::<SessionState>().cloned() else {
            return internal_err!("rows can be numbered only in a session");
        };
        state.config_mut().options_mut().execution.target_partitions = 1;
        let plan = state.create_physical_plan(&self.plan).await?;
        let rows: Arc<dyn PartitionStream> = Arc::new(InTurn { plan, schema: self.schema() });
        let exec =
            StreamingTableExec::try_new(self.schema(), vec![rows], projection, [], false, limit)?;
        Ok(Arc::new(exec))
    }
}

/// A plan's partitions, one after another. A union has several even on one core.
#[derive(Debug)]
struct InTurn {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
}

impl PartitionStream for InTurn {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (plan, schema, mut next) = (Arc::clone(&self.plan), Arc::clone(&self.schema), 0);
        let partitions = stream::iter(0..plan.output_partitioning().partition_count());
        let batches = partitions.map(move |part| plan.execute(part, Arc::clone(&context)));
        let batches = batches.try_flatten().map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            let first = next;
            next += rows as i64;
            columns.push(Arc::new(Int64Array::from_iter_values(first..next)));
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
