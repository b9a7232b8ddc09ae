//! Runs a plan once for all its readers: for `persist`, and where two runs could differ.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bayou_types::batch::renamed;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use futures::lock::Mutex;
use itertools::{Itertools, izip};

use super::nodes::{self, new_id};
use super::parameters::outer_references;
use super::row_order::has_ordered_call;
use super::sequence::{has_node, state_for, whole_state};
use super::spool::Spool;
use super::subqueries::flatten;
use crate::limits::KEPT_SHARE;
use crate::plan::{Query, Udf};
use crate::{Found, Listing, Settings};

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

/// The rows of a plan's last run, which stand for it until its inputs change. Clones share them.
#[derive(Clone)]
pub struct Cache(Arc<Place>);

struct Place {
    /// A text that changes whenever a table's rows may have.
    state_of: fn(&dyn TableProvider) -> String,
    kept: Mutex<Option<Kept>>,
    first_used: OnceLock<i64>,
    is_released: AtomicBool,
}

/// The caches of a session, for as long as anything else holds them.
#[derive(Default)]
pub struct Caches(Vec<Weak<Place>>);

impl Caches {
    pub fn add(&mut self, state_of: fn(&dyn TableProvider) -> String) -> Cache {
        let cache = Cache::new(state_of);
        self.0.retain(|place| place.strong_count() > 0);
        self.0.push(Arc::downgrade(&cache.0));
        cache
    }

    pub fn release(&mut self) {
        self.0.drain(..).filter_map(|place| place.upgrade()).for_each(|it| Cache(it).release());
    }
}

/// What a name in a cached query stood for. With the query, which is fixed, these make its plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A table's version, a view's place and columns, or the settings.
    State(String),
    Files(Arc<Listing>),
    View(Arc<Query>),
    Function(Arc<Udf>),
}

struct Kept {
    inputs: Vec<Input>,
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
    /// Has all the rows instead, if there is no room for them.
    spool: Option<Spool>,
}

impl Kept {
    async fn of(
        shared: &Shared,
        plan: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
    ) -> Result<Self> {
        let (pool, schema) = (&state.runtime_env().memory_pool, shared.schema());
        let room = match pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / KEPT_SHARE,
            _ => usize::MAX,
        };
        let (inputs, memory) = (shared.inputs.clone(), MemoryConsumer::new("cache").register(pool));
        let mut kept = Self { inputs, batches: Vec::new(), memory, spool: None };
        let (mut rows, mut count) = (execute_stream(plan, state.task_ctx())?, 0);
        while let Some(batch) = rows.try_next().await? {
            let (_, mut columns, length) = batch.into_parts();
            let places = count..count + length as i64;
            count = places.end;
            if shared.is_sorted {
                columns.push(Arc::new(Int64Array::from_iter_values(places)));
            }
            let options = RecordBatchOptions::new().with_row_count(Some(length));
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
            kept.memory.grow(batch.get_array_memory_size());
            kept.batches.push(batch);
            if kept.spool.is_some() || pool.reserved() > room {
                kept.spill(&schema)?;
            }
        }
        Ok(kept)
    }

    fn spill(&mut self, schema: &SchemaRef) -> Result<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::new(Arc::clone(schema))?),
        };
        self.batches.drain(..).try_for_each(|batch| spool.push(batch))?;
        self.memory.free();
        Ok(())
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
    fn new(state_of: fn(&dyn TableProvider) -> String) -> Self {
        let (kept, first_used, is_released) = Default::default();
        Self(Arc::new(Place { state_of, kept, first_used, is_released }))
    }

    /// Frees the rows, unless they are being computed. No later statement uses the cache.
    pub fn release(&self) {
        self.0.is_released.store(true, Ordering::Relaxed);
        self.0.kept.try_lock().and_then(|mut kept| kept.take());
    }

    pub fn is_live(&self) -> bool {
        !self.0.is_released.load(Ordering::Relaxed)
    }

    pub(crate) fn inputs_of(&self, found: &Found) -> Vec<Input> {
        match found {
            _ if let Some(listing) = found.listing() => {
                listing.heed_writes();
                vec![Input::Files(Arc::clone(listing))]
            }
            Found::Table { provider, .. } => {
                vec![Input::State((self.0.state_of)(provider.as_ref()))]
            }
            Found::View { query, columns, .. } => {
                vec![Input::View(Arc::clone(query)), Input::State(format!("{columns:?}"))]
            }
        }
    }

    /// The time for the plan's expressions, which stands still from the first use on.
    pub(crate) fn clock(&self, settings: &Settings) -> i64 {
        *self.0.first_used.get_or_init(|| settings.now_micros)
    }

    async fn rows(&self, of: &Shared, state: &dyn Session) -> Result<Arc<dyn TableProvider>> {
        let is_current = |kept: &Kept| kept.inputs == of.inputs;
        if let Some(kept) = self.0.kept.lock().await.as_ref().filter(|kept| is_current(kept)) {
            return kept.table(of.schema());
        }
        // Planning needs the lock to be free: a view that the plan reads may hold this same cache.
        let plan = state_for(whole_state(state)?, &of.plan)?.create_physical_plan(&of.plan).await?;
        let mut kept = self.0.kept.lock().await;
        let current = match kept.take().filter(is_current) {
            Some(current) => current,
            None => Kept::of(of, plan, state).await?,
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
        Arc::ptr_eq(&self.0, &other.0)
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
    let is_sorted = plan.exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))?;
    let provider = Shared { plan: nodes::project(plan, unique)?, is_sorted, cache, inputs };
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
struct Shared {
    plan: LogicalPlan,
    /// If so, a last column numbers the rows, since cores will share them out.
    is_sorted: bool,
    cache: Cache,
    inputs: Vec<Input>,
}

#[async_trait]
impl TableProvider for Shared {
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
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.cache.rows(self, state).await?.scan(state, projection, filters, limit).await
    }
}
