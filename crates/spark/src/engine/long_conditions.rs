//! Keeps a very long `AND` from taking quadratic time in the optimizer.
//!
//! Its rules split a condition at every `AND`, join the parts in a list as deep as it is long, and
//! then compare each part with all before it. So all but the first parts of a long condition are
//! wrapped in `IS TRUE`, which passes the same rows and which those rules do not open.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::{split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::nodes::balanced;
use crate::limits::MAX_PLACED_CONDITIONS;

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
