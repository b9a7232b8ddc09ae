//! DataFusion's projection pushdown, kept from taking apart a join's condition where that is unsound.
//!
//! It computes, under a nested loop join, every part of the condition that uses only one side.
//! That tears a lambda from its function, and runs a branch of a `CASE` on rows that the branch
//! excludes.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{CaseExpr, LambdaExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

use super::Plan;

pub fn push(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if has_fragile_join(&plan)? {
        Ok(plan)
    } else {
        ProjectionPushdown::new().optimize(plan, config)
    }
}

fn has_fragile_join(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        let filter = node.downcast_ref::<NestedLoopJoinExec>().and_then(|join| join.filter());
        let Some(filter) = filter else { return Ok(false) };
        filter.expression().exists(|part| Ok(part.is::<CaseExpr>() || part.is::<LambdaExpr>()))
    })
}
