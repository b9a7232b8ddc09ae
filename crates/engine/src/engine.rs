//! The one way from a logical plan to a physical one.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, execute_stream};
use datafusion::prelude::SessionConfig;

use crate::cluster::Placement;
use crate::limits::{MIN_SCAN_SHARE_BYTES, SHARED_JOIN_BYTES, SHARED_JOIN_ROWS};
use crate::planner::Planner;
use crate::{Cluster, Error, Excluded, Result, Rewrite, logical, memory, physical, sequence};

pub type Plan = Arc<dyn ExecutionPlan>;

/// Clones are cheap, and share their memory pool.
#[derive(Clone)]
pub struct Engine(Arc<SessionState>);

/// An engine's options, before a plan changed any for itself.
struct Original(Arc<ConfigOptions>);

/// What a user may change of how plans run. `None` is the default.
#[derive(Default)]
pub struct Tuning {
    pub cores: Option<usize>,
    pub batch_rows: Option<usize>,
    /// The least that a scan gives one core to read.
    pub min_scan_bytes: Option<u64>,
    pub excluded: Excluded,
}

/// What a plan's rows are for, which decides how they may be spread over cores.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// They go to the user, who may lean on their order.
    Result,
    /// They go into files. Round-robin would spread every range of values over every file.
    Write,
    /// They must come in the same order every time.
    Numbering,
    /// They may come in any order.
    Intermediate,
}

impl Engine {
    pub fn new(runtime: &Arc<RuntimeEnv>, tuning: &Tuning) -> Self {
        let Tuning { cores, batch_rows, min_scan_bytes, excluded } = tuning;
        let config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        let config = cores.iter().copied().fold(config, SessionConfig::with_target_partitions);
        let config = memory::within(config, runtime.memory_pool.memory_limit());
        let mut config = batch_rows.iter().copied().fold(config, SessionConfig::with_batch_size);
        let options = config.options_mut();
        options.optimizer.repartition_file_min_size =
            min_scan_bytes.unwrap_or(MIN_SCAN_SHARE_BYTES) as usize;
        // `Rewrites` makes its own passes, so that guards are added once and then left alone.
        options.optimizer.max_passes = 1;
        // A window need not sort rows that are in its order already.
        options.optimizer.prefer_existing_sort = true;
        options.optimizer.join_reordering = excluded.allows(Rewrite::SwapJoinSides);
        // Sharing a hash table of this size costs less than repartitioning the other side.
        let shares = usize::from(excluded.allows(Rewrite::BroadcastJoins));
        options.optimizer.hash_join_single_partition_threshold = shares * SHARED_JOIN_BYTES;
        options.optimizer.hash_join_single_partition_threshold_rows = shares * SHARED_JOIN_ROWS;
        // A plan's columns may be less nullable once simplified, which harms nothing.
        options.execution.skip_physical_aggregate_schema_check = true;
        let state = SessionStateBuilder::new()
            .with_config(config.with_extension(Arc::new(excluded.clone())))
            .with_runtime_env(Arc::clone(runtime))
            .with_analyzer_rules(logical::analyzers())
            .with_optimizer_rules(logical::rules(excluded))
            .with_query_planner(Arc::new(Planner))
            .with_physical_optimizer_rules(physical::rules(excluded));
        Self(Arc::new(state.build()))
    }

    /// The engine that is planning a scan, for a table that has a plan of its own.
    pub fn of(session: &dyn Session) -> Result<Self> {
        let state = session.as_any().downcast_ref::<SessionState>().cloned();
        state.map(Arc::new).map(Self).ok_or_else(|| Error::internal("no engine is planning"))
    }

    /// One that makes every plan for `cluster` as it now is.
    pub fn on_cluster(&self, cluster: &Arc<dyn Cluster>) -> Self {
        let placement = Arc::new(Placement(cluster.clone()));
        let excluded = Arc::new(Excluded::of(self.0.config()).on_cluster());
        let rules = [physical::rules(&excluded), vec![placement.clone()]].concat();
        let mut config = self.0.config().clone().with_extension(placement).with_extension(excluded);
        let options = config.options_mut();
        // A single partition would mean that rows must keep their order.
        options.execution.target_partitions = cluster.cores().max(2);
        // Its partitions share something that processes cannot.
        options.optimizer.enable_round_robin_repartition = false;
        // Rows that pass between processes may change places among those that tie.
        options.optimizer.prefer_existing_sort = false;
        let builder = SessionStateBuilder::new_from_existing(self.state().clone());
        Self(Arc::new(builder.with_config(config).with_physical_optimizer_rules(rules).build()))
    }

    pub async fn plan(&self, plan: &LogicalPlan, purpose: Purpose) -> Result<Plan> {
        let mut state = self.state().clone();
        let (original, readers) = (self.original(), self.readers());
        state.config_mut().set_extension(original.clone());
        let options = state.config_mut().options_mut();
        match purpose {
            Purpose::Result => sequence::keep_order(plan, options)?,
            Purpose::Write => options.optimizer.enable_round_robin_repartition = false,
            Purpose::Numbering => {
                // Whatever reads the rows must not change how their tables are joined.
                options.clone_from(&original.0);
                sequence::keep_order(plan, options)?;
                sequence::fix_order(plan, options, readers)?;
            }
            Purpose::Intermediate => {}
        }
        Ok(state.create_physical_plan(plan).await?)
    }

    /// Plans a query, and gives its rows as one stream.
    pub async fn run(
        &self,
        plan: &LogicalPlan,
        purpose: Purpose,
    ) -> Result<SendableRecordBatchStream> {
        Ok(execute_stream(self.plan(plan, purpose).await?, self.task_context())?)
    }

    /// An expression that is evaluated outside any plan.
    pub fn compile(&self, expr: Expr, columns: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(self.0.create_physical_expr(logical::guard(expr)?, columns)?)
    }

    pub fn state(&self) -> &SessionState {
        &self.0
    }

    pub fn runtime(&self) -> &Arc<RuntimeEnv> {
        self.0.runtime_env()
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        self.0.task_ctx()
    }

    pub fn cores(&self) -> usize {
        self.0.config().target_partitions().max(1)
    }

    /// How many parts of its files a plan that is to be numbered may read at once.
    pub(crate) fn readers(&self) -> usize {
        self.cluster().map_or(self.original().0.execution.target_partitions, |_| 1)
    }

    fn original(&self) -> Arc<Original> {
        let own = || Arc::new(Original(self.0.config().options().clone()));
        self.0.config().get_extension().unwrap_or_else(own)
    }

    pub fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        Some(self.0.config().get_extension::<Placement>()?.0.clone())
    }
}
