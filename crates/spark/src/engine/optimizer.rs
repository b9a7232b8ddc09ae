//! The logical rewrites that we run. They are listed by name, since each costs planning time and
//! some of DataFusion's would change results.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{
    self as rules, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};

use super::filters::PushFilters;
use super::null_safe::NullSafeKeys;
use super::semi_joins::SiftEarly;
use super::simplify::Simplify;
use crate::limits::MAX_OPTIMIZER_PASSES;

/// Repeats its rules until the plan stops changing.
#[derive(Debug)]
pub struct Rewrites(Optimizer);

impl Rewrites {
    pub fn new() -> Self {
        Self(Optimizer::with_rules(vec![
            Arc::new(rules::optimize_unions::OptimizeUnions::new()),
            Arc::new(Simplify),
            Arc::new(rules::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new()),
            Arc::new(NullSafeKeys),
            Arc::new(rules::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
            Arc::new(rules::eliminate_filter::EliminateFilter::new()),
            Arc::new(rules::eliminate_cross_join::EliminateCrossJoin::new()),
            Arc::new(rules::eliminate_limit::EliminateLimit::new()),
            Arc::new(rules::propagate_empty_relation::PropagateEmptyRelation::new()),
            Arc::new(rules::eliminate_outer_join::EliminateOuterJoin::new()),
            Arc::new(rules::push_down_limit::PushDownLimit::new()),
            Arc::new(PushFilters),
            Arc::new(SiftEarly),
            Arc::new(rules::common_subexpr_eliminate::CommonSubexprEliminate::new()),
            Arc::new(rules::optimize_projections::OptimizeProjections::new()),
        ]))
    }
}

impl OptimizerRule for Rewrites {
    fn name(&self) -> &str {
        "rewrites"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let context = OptimizerContext::new_with_config_options(config.options())
            .with_max_passes(MAX_OPTIMIZER_PASSES);
        self.0.optimize(plan, &context, |_, _| {}).map(Transformed::yes)
    }
}
