//! DataFusion's projection pushdown, kept from the plans that it would break.
//!
//! It renumbers the columns of an expression that it moves, but not the variables of a lambda. And
//! it computes, under a nested loop join, every part of the condition that uses only one side, which
//! runs a branch of a `CASE` on rows that the branch excludes.

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{CaseExpr, LambdaExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

use crate::Plan;

pub fn push(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if plan.exists(has_lambda)? || has_fragile_join(&plan)? {
        Ok(plan)
    } else {
        ProjectionPushdown::new().optimize(plan, config)
    }
}

fn has_lambda(node: &Plan) -> Result<bool> {
    let mut found = false;
    node.apply_expressions(&mut |expr| {
        found |= expr.exists(|part| Ok(part.is::<LambdaExpr>()))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

fn has_fragile_join(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        let filter = node.downcast_ref::<NestedLoopJoinExec>().and_then(|join| join.filter());
        let Some(filter) = filter else { return Ok(false) };
        filter.expression().exists(|part| Ok(part.is::<CaseExpr>() || part.is::<LambdaExpr>()))
    })
}
