//! Runs a plan once for all its readers: for a cache, and where two runs could differ.

use std::fmt;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bayou_types::batch::batch_of;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use futures::lock::Mutex;
use itertools::{Itertools, izip};

use crate::logical::parameters::outer_references;
use crate::logical::subqueries::flatten;
use crate::memory::KeptRows;
use crate::nodes::{self, new_id};
use crate::row_order::has_ordered_call;
use crate::sequence::has_node;
use crate::{Engine, Plan, Purpose};

/// Whether a plan draws random values, or keeps only some of several equally good rows.
pub fn is_unrepeatable(plan: &LogicalPlan) -> Result<bool> {
    has_node(plan, |node| matches!(node, LogicalPlan::Limit(_)) || is_random(node))
}

/// Whether two runs might not give the very same values, as one that is joined to itself must.
pub fn may_vary(plan: &LogicalPlan) -> Result<bool> {
    Ok(is_unrepeatable(plan)? || has_node(plan, has_ordered_call)?)
}

fn is_random(node: &LogicalPlan) -> bool {
    node.expressions().iter().any(Expr::is_volatile)
}

/// Says what a plan read.
pub trait Inputs: Clone + fmt::Debug + PartialEq + Send + Sync + 'static {}

impl<T: Clone + fmt::Debug + PartialEq + Send + Sync + 'static> Inputs for T {}

/// The rows of a plan's last run, which stand for it while its inputs stay equal.
pub struct Memo<I>(Mutex<Option<Kept<I>>>);

struct Kept<I> {
    inputs: I,
    rows: KeptRows,
}

impl<I: Inputs> Kept<I> {
    async fn of(shared: &Shared<I>, plan: Plan, state: &dyn Session) -> Result<Self> {
        let (schema, is_sorted, mut count) = (shared.schema(), shared.is_sorted, 0);
        let rows = execute_stream(plan, state.task_ctx())?.map(move |batch| {
            let (_, mut columns, length) = batch?.into_parts();
            let places = count..count + length as i64;
            count = places.end;
            if is_sorted {
                columns.push(Arc::new(Int64Array::from_iter_values(places)));
            }
            Ok(batch_of(schema.clone(), columns, length)?)
        });
        let rows = Box::pin(RecordBatchStreamAdapter::new(shared.schema(), rows));
        let rows = KeptRows::of(rows, state.runtime_env()).await?;
        Ok(Self { inputs: shared.inputs.clone(), rows })
    }
}

impl<I> Default for Memo<I> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<I> fmt::Debug for Memo<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

impl<I: Inputs> Memo<I> {
    /// Frees the rows, unless they are being computed.
    pub fn clear(&self) {
        self.0.try_lock().and_then(|mut kept| kept.take());
    }

    async fn rows(&self, of: &Shared<I>, state: &dyn Session) -> Result<Arc<dyn TableProvider>> {
        let is_current = |kept: &Kept<I>| kept.inputs == of.inputs;
        if let Some(kept) = self.0.lock().await.as_ref().filter(|kept| is_current(kept)) {
            // Each statement gives the columns new ids.
            return kept.rows.table(of.schema());
        }
        // Planning needs the lock to be free: a view that the plan reads may hold this same memo.
        let plan = Engine::of(state)?.plan(&of.plan, Purpose::Result).await?;
        let mut kept = self.0.lock().await;
        let current = match kept.take().filter(is_current) {
            Some(current) => current,
            None => Kept::of(of, plan, state).await?,
        };
        kept.insert(current).rows.table(of.schema())
    }
}

/// A plan with the same columns, whose copies all give the rows of one run.
pub fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Within one statement, no input changes.
    share_through(plan, Arc::default(), ())
}

pub fn share_through<I: Inputs>(
    plan: LogicalPlan,
    memo: Arc<Memo<I>>,
    inputs: I,
) -> Result<LogicalPlan> {
    let plan = flatten(plan)?;
    if !outer_references(&plan).is_empty() {
        return Ok(plan);
    }
    let own = plan.schema().columns();
    let unique = nodes::columns(&plan).into_iter().map(|column| column.alias(new_id("shared")));
    let unique = unique.collect();
    let is_sorted = plan.exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))?;
    let provider = Shared { plan: nodes::project(plan, unique)?, is_sorted, memo, inputs };
    let scan = LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(provider)), None)?
        .build()?;
    let mut columns = nodes::columns(&scan).into_iter();
    let restored =
        izip!(own, &mut columns).map(|(own, it)| it.alias_qualified(own.relation, own.name));
    let mut restored = restored.collect_vec();
    let Some(place) = columns.next() else { return nodes::project(scan, restored) };
    let id = new_id("place");
    restored.push(place.alias(&id));
    let placed = nodes::project(scan, restored)?;
    let mut own = nodes::columns(&placed);
    own.pop();
    nodes::project(nodes::sort(placed, vec![nodes::column(&id).sort(true, true)]), own)
}

#[derive(Debug)]
struct Shared<I> {
    plan: LogicalPlan,
    /// If so, a last column numbers the rows, since cores will share them out.
    is_sorted: bool,
    memo: Arc<Memo<I>>,
    inputs: I,
}

#[async_trait]
impl<I: Inputs> TableProvider for Shared<I> {
    fn schema(&self) -> SchemaRef {
        let fields = self.plan.schema().fields().iter();
        let nullable = fields.map(|field| field.as_ref().clone().with_nullable(true));
        let place = self.is_sorted.then(|| Field::new("place", DataType::Int64, true));
        Arc::new(Schema::new(nullable.chain(place).collect_vec()))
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
    ) -> Result<Plan> {
        self.memo.rows(self, state).await?.scan(state, projection, filters, limit).await
    }
}
