//! Runs a plan once for all its readers, where two runs could give different rows.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::{ExecutionPlan, collect};
use futures::lock::Mutex;
use itertools::{Itertools, izip};

use super::nodes::{self, new_id};
use super::parameters::outer_references;
use super::sequence::has_node;
use super::subqueries::flatten;

/// Whether a plan draws random values, or keeps only some of several equally good rows.
pub fn is_unrepeatable(plan: &LogicalPlan) -> Result<bool> {
    has_node(plan, |node| matches!(node, LogicalPlan::Limit(_)) || is_random(node))
}

fn is_random(node: &LogicalPlan) -> bool {
    node.expressions().iter().any(Expr::is_volatile)
}

/// Whether `persist` must keep a plan's rows. The first rows of a sort are left to be sorted again,
/// since what is kept has no known order.
pub fn needs_keeping(plan: &LogicalPlan) -> Result<bool> {
    if nodes::ordering(plan).is_empty() {
        return is_unrepeatable(plan);
    }
    has_node(plan, is_random)
}

/// The rows of a plan's last run, which stand for it until its inputs change. Clones share them.
#[derive(Clone)]
pub struct Cache {
    /// Describes the stored data that a plan reads.
    inputs: fn(&dyn ExecutionPlan) -> String,
    kept: Arc<Mutex<Option<Kept>>>,
}

struct Kept {
    inputs: String,
    batches: Vec<RecordBatch>,
}

impl Cache {
    pub fn new(inputs: fn(&dyn ExecutionPlan) -> String) -> Self {
        Self { inputs, kept: Arc::default() }
    }

    async fn rows(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Vec<RecordBatch>> {
        let mut kept = self.kept.lock().await;
        let physical = state.create_physical_plan(plan).await?;
        let types = plan.schema().fields().iter().map(|field| field.data_type()).join(",");
        let inputs = types + &(self.inputs)(physical.as_ref());
        let batches = match kept.as_ref().filter(|kept| kept.inputs == inputs) {
            Some(kept) => kept.batches.clone(),
            None => collect(physical, state.task_ctx()).await?,
        };
        *kept = Some(Kept { inputs, batches: batches.clone() });
        Ok(batches)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kept, &other.kept)
    }
}

/// A plan with the same columns, whose copies all give the rows of one run, held in memory.
pub fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Within one statement, no input changes.
    share_through(plan, Cache::new(|_| String::new()))
}

pub fn share_through(plan: LogicalPlan, cache: Cache) -> Result<LogicalPlan> {
    let plan = flatten(plan)?;
    if !outer_references(&plan).is_empty() {
        return Ok(plan);
    }
    let own = plan.schema().columns();
    let unique = nodes::columns(&plan).into_iter().map(|column| column.alias(new_id("shared")));
    let unique = unique.collect();
    let provider = Shared { plan: nodes::project(plan, unique)?, cache };
    let scan = LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(provider)), None)?
        .build()?;
    let restored = izip!(nodes::columns(&scan), own)
        .map(|(value, own)| value.alias_qualified(own.relation, own.name));
    nodes::project(scan, restored.collect())
}

#[derive(Debug)]
struct Shared {
    plan: LogicalPlan,
    cache: Cache,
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
        let schema = self.schema();
        // Each statement gives the columns new ids.
        let renamed = self.cache.rows(&self.plan, state).await?.into_iter().map(|batch| {
            let (_, columns, rows) = batch.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)
        });
        let table = MemTable::try_new(self.schema(), vec![renamed.try_collect()?])?;
        table.scan(state, projection, filters, limit).await
    }
}
