//! DataFusion, set up to run our plans with Spark's meaning.
//!
//! Subqueries become joins before DataFusion's own rules see them (`subqueries`, `dependent`),
//! since those rules take only some shapes and positions. The optimizer's rules are listed here
//! by name, since each costs planning time and some would change results.

pub(crate) mod dependent;
mod join_filters;
mod long_conditions;
pub(crate) mod nodes;
mod null_safe;
pub(crate) mod parameters;
pub(crate) mod shared;
mod simplify;
pub(crate) mod subqueries;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{self as rules, OptimizerRule};
use datafusion::prelude::SessionConfig;

use crate::functions::GuardRule;

/// A state with no catalog and no function registry: plans carry their own tables and functions.
pub fn engine_state(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionStateBuilder {
    let mut config = config.with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    // These compare floats in ways that lose NaN, which Spark sorts above every number.
    options.optimizer.enable_topk_aggregation = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // A plan's columns may be less nullable once simplified, which harms nothing.
    options.execution.skip_physical_aggregate_schema_check = true;
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(vec![
            Arc::new(subqueries::SubqueriesToJoins),
            Arc::new(long_conditions::WrapLongConditions),
            Arc::new(TypeCoercion::new()),
        ])
        .with_optimizer_rules(optimizer_rules())
        .with_physical_optimizer_rules(join_filters::physical_rules())
}

fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    vec![
        Arc::new(rules::optimize_unions::OptimizeUnions::new()),
        Arc::new(simplify::Simplify),
        Arc::new(rules::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new()),
        Arc::new(null_safe::NullSafeKeys),
        Arc::new(rules::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
        Arc::new(rules::eliminate_filter::EliminateFilter::new()),
        Arc::new(rules::eliminate_cross_join::EliminateCrossJoin::new()),
        Arc::new(rules::eliminate_limit::EliminateLimit::new()),
        Arc::new(rules::propagate_empty_relation::PropagateEmptyRelation::new()),
        Arc::new(rules::eliminate_outer_join::EliminateOuterJoin::new()),
        Arc::new(rules::push_down_limit::PushDownLimit::new()),
        Arc::new(rules::push_down_filter::PushDownFilter::new()),
        Arc::new(rules::common_subexpr_eliminate::CommonSubexprEliminate::new()),
        Arc::new(rules::optimize_projections::OptimizeProjections::new()),
        Arc::new(GuardRule),
    ]
}
