//! Keeps a very long `AND` or `OR` from taking quadratic time to plan.
//!
//! Rules split a condition at every `AND`, join the parts in a list as deep as it is long, and
//! then compare each part with all before it. So all but the first parts of a long condition are
//! wrapped in `IS TRUE`, which passes the same rows and which those rules do not open. After the
//! last rule, each chain is made a shallow tree again for physical planning.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::{
    split_binary_owned, split_conjunction, split_conjunction_owned,
};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::AnalyzerRule;

use crate::limits::MAX_PLACED_CONDITIONS;
use crate::nodes::balanced;

#[derive(Debug)]
pub struct WrapLongConditions;

impl AnalyzerRule for WrapLongConditions {
    fn name(&self) -> &str {
        "wrap_long_conditions"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let wrapped = plan.transform_up(|node| match node {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
                node.map_expressions(|expr| Ok(wrap(expr)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(wrapped?.data)
    }
}

fn wrap(condition: Expr) -> Transformed<Expr> {
    if split_conjunction(&condition).len() <= MAX_PLACED_CONDITIONS {
        return Transformed::no(condition);
    }
    let mut parts = split_conjunction_owned(condition);
    let rest = balanced(parts.split_off(MAX_PLACED_CONDITIONS), Expr::and).map(Expr::is_true);
    Transformed::yes(balanced(parts.into_iter().chain(rest), Expr::and).unwrap_or_default())
}

pub fn balance_conditions(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => plan.map_expressions(balance),
        other => Ok(Transformed::no(other)),
    }
}

fn balance(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_down(|node| {
        let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = node
        else {
            return Ok(Transformed::no(node));
        };
        let parts = split_binary_owned(node, op).into_iter().map(|part| Ok(balance(part)?.data));
        let join = if op == Operator::And { Expr::and } else { Expr::or };
        let tree = balanced(parts.collect::<Result<Vec<_>>>()?, join).unwrap_or_default();
        Ok(Transformed::new(tree, true, TreeNodeRecursion::Jump))
    })
}
