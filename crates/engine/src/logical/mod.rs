//! The logical rewrites that we run. They are listed by name, since each costs planning time and
//! some of DataFusion's would change results.
//!
//! Subqueries become joins before DataFusion's own rules see them (`subqueries`, `dependent`),
//! since those rules take only some shapes and positions.

mod coercion;
pub mod dependent;
mod distinct_counts;
pub(crate) mod draws;
mod filters;
mod guard;
mod long_conditions;
mod null_safe;
mod outer_joins;
pub mod parameters;
mod semi_joins;
pub mod simplify;
pub mod subqueries;
mod used_columns;
pub(crate) mod used_fields;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::{Expr, LogicalPlan, lit, when};
use datafusion::optimizer::{
    AnalyzerRule, ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};

use self::distinct_counts::count_distinct_in_two;
pub use self::guard::guard;
use self::guard::guard_node;
use self::long_conditions::balance_conditions;
use self::null_safe::null_safe_keys;
use self::outer_joins::narrow_outer_joins;
use self::semi_joins::push_semi_joins;
use self::simplify::simplify_node;
use crate::limits::MAX_OPTIMIZER_PASSES;
use crate::paced::pace_node;
use crate::python::python_last;
use crate::rewrites::{Excluded, Rewrite};
pub use guard::may_fail;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(crate) fn analyzers() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![
        Arc::new(subqueries::SubqueriesToJoins),
        Arc::new(draws::DrawOnce),
        Arc::new(long_conditions::WrapLongConditions),
        Arc::new(coercion::CoerceTypes),
    ]
}

pub(crate) fn rules(excluded: &Excluded) -> Vec<Rule> {
    use Rewrite::*;
    use datafusion::optimizer::{
        common_subexpr_eliminate::CommonSubexprEliminate, eliminate_cross_join::EliminateCrossJoin,
        eliminate_filter::EliminateFilter, eliminate_limit::EliminateLimit,
        extract_equijoin_predicate::ExtractEquijoinPredicate, optimize_unions::OptimizeUnions,
        propagate_empty_relation::PropagateEmptyRelation, push_down_limit::PushDownLimit,
    };
    let repeated = excluded.select::<Rule>(vec![
        (Some(MergeUnions), Arc::new(OptimizeUnions::new())),
        (Some(SimplifyExpressions), bottom_up("simplify_node", simplify_node)),
        (Some(NullSafeKeys), bottom_up("null_safe_keys", null_safe_keys)),
        (Some(ExtractJoinKeys), Arc::new(ExtractEquijoinPredicate::new())),
        (Some(EliminateFilters), Arc::new(EliminateFilter::new())),
        (Some(EliminateCrossJoins), Arc::new(EliminateCrossJoin::new())),
        (Some(EliminateLimits), Arc::new(EliminateLimit::new())),
        (Some(PropagateEmptyRelations), Arc::new(PropagateEmptyRelation::new())),
        (Some(EliminateOuterJoins), bottom_up("narrow_outer_joins", narrow_outer_joins)),
        (Some(PushLimits), Arc::new(PushDownLimit::new())),
        (Some(PushFilters), Arc::new(filters::PushFilters)),
        (Some(PushSemiJoins), bottom_up("push_semi_joins", push_semi_joins)),
        (Some(CommonSubexpressions), Arc::new(CommonSubexprEliminate::new())),
        (Some(PruneColumns), Arc::new(used_columns::PruneColumns)),
    ]);
    excluded.select::<Rule>(vec![
        (None, Arc::new(Rewrites(Optimizer::with_rules(repeated)))),
        (Some(SplitDistinctAggregates), bottom_up("count_distinct_in_two", count_distinct_in_two)),
        (None, bottom_up("guard_operands", guard_node)),
        (None, bottom_up("python_last", python_last)),
        (None, bottom_up("pace_wide_parts", pace_node)),
        (None, bottom_up("balance_conditions", balance_conditions)),
        (None, bottom_up("hide_nested_constants", hide_nested_constants)),
    ])
}

/// A constant column has its value for its bounds, and a filter above fails on bounds that it cannot
/// compare, such as an array of structs.
fn hide_nested_constants(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Projection(projection) = &mut plan else { return Ok(Transformed::no(plan)) };
    for expr in &mut projection.expr {
        if let Expr::Alias(Alias { expr: value, .. }) = expr
            && value.as_literal().is_some_and(|constant| constant.data_type().is_nested())
        {
            **value = when(lit(true), *value.clone()).otherwise(*value.clone())?;
        }
    }
    Ok(Transformed::yes(plan))
}

/// Repeats its rules until the plan stops changing.
#[derive(Debug)]
struct Rewrites(Optimizer);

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

type NodeRewrite = fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

/// A rule that rewrites each node after its inputs.
fn bottom_up(name: &'static str, rewrite: NodeRewrite) -> Rule {
    Arc::new(BottomUp { name, rewrite })
}

#[derive(Debug)]
struct BottomUp {
    name: &'static str,
    rewrite: NodeRewrite,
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
