//! Runs a plan once for all its readers, where two runs could give different rows.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::{ExecutionPlan, SendableRecordBatchStream, execute_stream};
use futures::TryStreamExt;
use futures::lock::Mutex;
use itertools::{Itertools, izip};

use super::nodes::{self, new_id};
use super::parameters::outer_references;
use super::python::{MapNode, calls_python};
use super::row_order::has_ordered_call;
use super::sequence::has_node;
use super::spool::{Spool, renamed};
use super::subqueries::flatten;
use crate::limits::MAX_HELD_BYTES;
use crate::plan::{Query, Udf};
use crate::{Found, Settings};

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

/// Whether `persist` must keep a plan's rows. The first rows of a sort are left to be sorted again,
/// since what is kept has no known order.
pub fn needs_keeping(plan: &LogicalPlan) -> Result<bool> {
    if nodes::ordering(plan).is_empty() {
        return Ok(is_unrepeatable(plan)? || has_node(plan, runs_python)?);
    }
    has_node(plan, is_random)
}

/// Python is slow, and may have effects that a script means to have once.
fn runs_python(node: &LogicalPlan) -> bool {
    let is_map = matches!(node, LogicalPlan::Extension(it) if it.node.as_any().is::<MapNode>());
    is_map || node.expressions().iter().any(calls_python)
}

/// The rows of a plan's last run, which stand for it until its inputs change. Clones share them.
#[derive(Clone)]
pub struct Cache {
    /// A text that changes whenever a table's rows may have.
    state_of: fn(&dyn TableProvider) -> String,
    kept: Arc<Mutex<Option<Kept>>>,
    first_used: Arc<OnceLock<i64>>,
}

/// What a name in a cached query stood for. With the query, which is fixed, these make its plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A table's version or files, a view's place and columns, or the settings.
    State(String),
    View(Arc<Query>),
    Function(Arc<Udf>),
}

struct Kept {
    inputs: Vec<Input>,
    batches: Vec<RecordBatch>,
    /// Has all the rows instead, if they are many or sorted.
    spool: Option<Spool>,
}

impl Kept {
    async fn of(shared: &Shared, mut rows: SendableRecordBatchStream) -> Result<Self> {
        // Batches in memory are shared out among the cores, and a spool is read in its order.
        let is_sorted = shared.plan.exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))?;
        let (mut batches, mut spool, mut bytes) = (Vec::new(), None, 0);
        while let Some(batch) = rows.try_next().await? {
            bytes += batch.get_array_memory_size();
            batches.push(batch);
            if bytes > MAX_HELD_BYTES || spool.is_some() || (is_sorted && batches.len() > 1) {
                let spool = match &mut spool {
                    Some(spool) => spool,
                    none => none.insert(Spool::new(rows.schema())?),
                };
                batches.drain(..).try_for_each(|batch| spool.push(batch))?;
            }
        }
        Ok(Self { inputs: shared.inputs.clone(), batches, spool })
    }

    /// Each statement gives the columns new ids.
    fn table(&self, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
        if let Some(spool) = &self.spool {
            return Ok(Arc::new(spool.table(schema)?));
        }
        let batches = self.batches.iter().map(|it| renamed(it.clone(), &schema)).try_collect()?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }
}

impl Cache {
    pub fn new(state_of: fn(&dyn TableProvider) -> String) -> Self {
        Self { state_of, kept: Arc::default(), first_used: Arc::default() }
    }

    pub(crate) fn inputs_of(&self, found: &Found) -> Vec<Input> {
        match found {
            Found::Table { provider, .. } => vec![Input::State((self.state_of)(provider.as_ref()))],
            Found::View { query, columns, .. } => {
                vec![Input::View(Arc::clone(query)), Input::State(format!("{columns:?}"))]
            }
        }
    }

    /// The time for the plan's expressions, which stands still from the first use on.
    pub(crate) fn clock(&self, settings: &Settings) -> i64 {
        *self.first_used.get_or_init(|| settings.now_micros)
    }

    async fn rows(&self, of: &Shared, state: &dyn Session) -> Result<Arc<dyn TableProvider>> {
        // Planning comes first, since a view that the plan reads may hold this same cache.
        let physical = state.create_physical_plan(&of.plan).await?;
        let mut kept = self.kept.lock().await;
        let current = match kept.take().filter(|kept| kept.inputs == of.inputs) {
            Some(current) => current,
            None => Kept::of(of, execute_stream(physical, state.task_ctx())?).await?,
        };
        kept.insert(current).table(of.schema())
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

/// A plan with the same columns, whose copies all give the rows of one run.
pub fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Within one statement, no input changes.
    share_through(plan, Cache::new(|_| String::new()), Vec::new())
}

pub fn share_through(plan: LogicalPlan, cache: Cache, inputs: Vec<Input>) -> Result<LogicalPlan> {
    let plan = flatten(plan)?;
    if !outer_references(&plan).is_empty() {
        return Ok(plan);
    }
    let own = plan.schema().columns();
    let unique = nodes::columns(&plan).into_iter().map(|column| column.alias(new_id("shared")));
    let unique = unique.collect();
    let provider = Shared { plan: nodes::project(plan, unique)?, cache, inputs };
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
    inputs: Vec<Input>,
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
        self.cache.rows(self, state).await?.scan(state, projection, filters, limit).await
    }
}
