//! DataFusion, set up to run our plans with Spark's meaning.
//!
//! Subqueries become joins before DataFusion's own rules see them (`subqueries`, `dependent`),
//! since those rules take only some shapes and positions. The other modules here each keep
//! one of DataFusion's rewrites from changing a result or from taking too long.

pub(crate) mod compiled;
pub(crate) mod dependent;
mod distinct_counts;
mod filters;
mod in_turn;
mod inlining;
mod join_filters;
mod long_conditions;
pub(crate) mod nodes;
mod null_safe;
mod optimizer;
pub(crate) mod parameters;
mod physical;
mod planner;
pub(crate) mod python;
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

use self::optimizer::bottom_up;
use crate::functions::guard_node;
use crate::limits::{SHARED_JOIN_BYTES, SHARED_JOIN_ROWS};

/// A state with no catalog and no function registry: plans carry their own tables and functions.
pub fn engine_state(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionStateBuilder {
    let mut config = config.with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    // `Rewrites` makes its own passes, so that guards are added once and then left alone.
    options.optimizer.max_passes = 1;
    // These compare floats in ways that lose NaN, which Spark sorts above every number.
    options.optimizer.enable_topk_aggregation = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // Sharing a hash table of this size costs less than dealing out the rows of the other side.
    options.optimizer.hash_join_single_partition_threshold = SHARED_JOIN_BYTES;
    options.optimizer.hash_join_single_partition_threshold_rows = SHARED_JOIN_ROWS;
    // A plan's columns may be less nullable once simplified, which harms nothing.
    options.execution.skip_physical_aggregate_schema_check = true;
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(vec![
            Arc::new(subqueries::SubqueriesToJoins),
            Arc::new(python::CallOnce),
            Arc::new(long_conditions::WrapLongConditions),
            Arc::new(TypeCoercion::new()),
        ])
        .with_optimizer_rules(vec![
            Arc::new(optimizer::Rewrites::new()),
            bottom_up("count_distinct_in_two", distinct_counts::count_distinct_in_two),
            bottom_up("guard_operands", guard_node),
            bottom_up("python_last", python::python_last),
            bottom_up("balance_conditions", long_conditions::balance_conditions),
        ])
        .with_query_planner(Arc::new(planner::Planner))
        .with_physical_optimizer_rules(physical::rules())
}
