//! The logical rewrites that we run. They are listed by name, since each costs planning time and
//! some of DataFusion's would change results.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{
    self as rules, ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};

use super::filters::PushFilters;
use super::null_safe::null_safe_keys;
use super::semi_joins::sift_early;
use super::simplify::simplify_node;
use crate::limits::MAX_OPTIMIZER_PASSES;

/// Repeats its rules until the plan stops changing.
#[derive(Debug)]
pub struct Rewrites(Optimizer);

impl Rewrites {
    pub fn new() -> Self {
        Self(Optimizer::with_rules(vec![
            Arc::new(rules::optimize_unions::OptimizeUnions::new()),
            bottom_up("simplify_node", simplify_node),
            Arc::new(rules::replace_distinct_aggregate::ReplaceDistinctWithAggregate::new()),
            bottom_up("null_safe_keys", null_safe_keys),
            Arc::new(rules::extract_equijoin_predicate::ExtractEquijoinPredicate::new()),
            Arc::new(rules::eliminate_filter::EliminateFilter::new()),
            Arc::new(rules::eliminate_cross_join::EliminateCrossJoin::new()),
            Arc::new(rules::eliminate_limit::EliminateLimit::new()),
            Arc::new(rules::propagate_empty_relation::PropagateEmptyRelation::new()),
            Arc::new(rules::eliminate_outer_join::EliminateOuterJoin::new()),
            Arc::new(rules::push_down_limit::PushDownLimit::new()),
            Arc::new(PushFilters),
            bottom_up("sift_early", sift_early),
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

type Rewrite = fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

/// A rule that rewrites each node after its inputs.
pub fn bottom_up(name: &'static str, rewrite: Rewrite) -> Arc<dyn OptimizerRule + Send + Sync> {
    Arc::new(BottomUp { name, rewrite })
}

#[derive(Debug)]
struct BottomUp {
    name: &'static str,
    rewrite: Rewrite,
}

impl OptimizerRule for BottomUp {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.rewrite)(plan)
    }
}
