//! Runs a plan once for all its readers, where two runs could give different rows.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::lock::Mutex;
use itertools::izip;

use super::nodes::{self, new_id};
use super::parameters::outer_references;
use super::subqueries::flatten;

/// Whether a plan draws random values, or keeps only some of several equally good rows.
pub fn is_unrepeatable(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|node| {
        Ok(matches!(node, LogicalPlan::Limit(_))
            || node.expressions().iter().any(Expr::is_volatile))
    })
}

/// A plan with the same columns, whose copies all give the rows of one run, held in memory.
pub fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = flatten(plan)?;
    if !outer_references(&plan).is_empty() {
        return Ok(plan);
    }
    let own = plan.schema().columns();
    let unique = nodes::columns(&plan).into_iter().map(|column| column.alias(new_id("shared")));
    let unique = unique.collect();
    let provider = Shared { plan: nodes::project(plan, unique)?, rows: Mutex::new(None) };
    let scan = LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(provider)), None)?
        .build()?;
    let restored = izip!(nodes::columns(&scan), own)
        .map(|(value, own)| value.alias_qualified(own.relation, own.name));
    nodes::project(scan, restored.collect())
}

#[derive(Debug)]
struct Shared {
    plan: LogicalPlan,
    rows: Mutex<Option<MemTable>>,
}

#[async_trait]
impl TableProvider for Shared {
    fn schema(&self) -> SchemaRef {
        let fields = self.plan.schema().fields().iter();
        let nullable = fields.map(|field| field.as_ref().clone().with_nullable(true));
        Arc::new(arrow::datatypes::Schema::new(nullable.collect::<Vec<_>>()))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut rows = self.rows.lock().await;
        let table = match &mut *rows {
            Some(table) => table,
            empty => {
                let batches =
                    collect(state.create_physical_plan(&self.plan).await?, state.task_ctx())
                        .await?;
                let batches = batches.into_iter().map(|batch| batch.with_schema(self.schema()));
                empty.insert(MemTable::try_new(
                    self.schema(),
                    vec![batches.collect::<Result<_, _>>()?],
                )?)
            }
        };
        table.scan(state, projection, filters, limit).await
    }
}
