//! Keeps DataFusion from taking apart a join's condition where that is unsound.
//!
//! Its projection pushdown computes, under a nested loop join, every part of the condition that
//! uses only one side. That tears a lambda from its function, and runs a branch of a `CASE` on
//! rows that the branch excludes.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::{CaseExpr, LambdaExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

pub fn has_fragile_join(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    plan.exists(|node| {
        let filter = node.downcast_ref::<NestedLoopJoinExec>().and_then(|join| join.filter());
        let Some(filter) = filter else { return Ok(false) };
        filter.expression().exists(|part| Ok(part.is::<CaseExpr>() || part.is::<LambdaExpr>()))
    })
}
