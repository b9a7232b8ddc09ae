//! DataFusion, set up to run our plans with Spark's meaning.
//!
//! Subqueries become joins before DataFusion's own rules see them (`subqueries`, `dependent`),
//! since those rules take only some shapes and positions. The other modules here each keep
//! one of DataFusion's rewrites from changing a result or from taking too long.

pub(crate) mod compiled;
pub(crate) mod dependent;
mod distinct_counts;
mod draws;
mod filters;
mod in_turn;
mod long_conditions;
pub(crate) mod nodes;
mod null_safe;
mod optimizer;
pub(crate) mod parameters;
mod physical;
mod planner;
pub(crate) mod python;
mod rewrites;
mod row_order;
mod semi_joins;
pub(crate) mod sequence;
pub(crate) mod shared;
mod simplify;
pub(crate) mod spool;
pub mod stream;
pub(crate) mod subqueries;
pub(crate) mod tap;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use datafusion::prelude::SessionConfig;

pub use self::physical::OpaqueExec;
pub use self::rewrites::{Excluded, Rewrite};
use crate::limits::{SHARED_JOIN_BYTES, SHARED_JOIN_ROWS};

/// A state with no catalog and no function registry: plans carry their own tables and functions.
pub fn engine_state(
    config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
    excluded: &Excluded,
) -> SessionStateBuilder {
    let mut config = config.with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    // `Rewrites` makes its own passes, so that guards are added once and then left alone.
    options.optimizer.max_passes = 1;
    // A window need not sort rows that are in its order already.
    options.optimizer.prefer_existing_sort = true;
    options.optimizer.join_reordering = excluded.allows(Rewrite::SwapJoinSides);
    // Sharing a hash table of this size costs less than dealing out the rows of the other side.
    let shares = usize::from(excluded.allows(Rewrite::BroadcastJoins));
    options.optimizer.hash_join_single_partition_threshold = shares * SHARED_JOIN_BYTES;
    options.optimizer.hash_join_single_partition_threshold_rows = shares * SHARED_JOIN_ROWS;
    // A plan's columns may be less nullable once simplified, which harms nothing.
    options.execution.skip_physical_aggregate_schema_check = true;
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(vec![
            Arc::new(subqueries::SubqueriesToJoins),
            Arc::new(draws::DrawOnce),
            Arc::new(long_conditions::WrapLongConditions),
            Arc::new(TypeCoercion::new()),
        ])
        .with_optimizer_rules(optimizer::rules(excluded))
        .with_query_planner(Arc::new(planner::Planner))
        .with_physical_optimizer_rules(physical::rules(excluded))
}
