//! Evaluates a non-deterministic UDF once for each row, though its call was copied.
//!
//! `coalesce`, `avg` and others are lowered to expressions that hold an argument twice. Such a call
//! becomes a column of a projection below.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use super::scalar::is_varying_call;
use crate::engine::nodes;

#[derive(Debug)]
pub struct CallOnce;

impl AnalyzerRule for CallOnce {
    fn name(&self) -> &str {
        "call_once"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_down(hoist)?.data)
    }
}

fn hoist(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) {
        return Ok(Transformed::no(plan));
    }
    let mut calls = Vec::new();
    plan.apply_expressions(|expr| {
        expr.apply(|part| {
            calls.extend(is_varying_call(part).then(|| part.clone()));
            // A call in a lambda is made for each element.
            let is_lambda = matches!(part, Expr::Lambda(_));
            Ok(if is_lambda { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        })
    })?;
    let mut added = Vec::new();
    let copied = calls.iter().duplicates();
    let copied =
        copied.map(|call| (call, nodes::as_column(call.clone(), &mut added))).collect_vec();
    if copied.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let column_for = |part: &Expr| copied.iter().find(|it| it.0 == part).map(|it| it.1.clone());
    let names = NamePreserver::new(&plan);
    let plan = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(nodes::replace(expr, column_for)?)))
    });
    plan?.data.map_children(|input| nodes::extend(input, added.clone()).map(Transformed::yes))
}
