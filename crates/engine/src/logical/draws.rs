//! Draws a random value once for each row, though its call was copied.
//!
//! A function binds an argument that it needs twice (`functions::once`). That cannot reach across
//! calls: `avg` is a sum and a count, and a MERGE may store one value in several fields. There the
//! call becomes a column of a projection below.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use crate::function::is_random_call;
use crate::nodes;
use crate::python::is_varying_call;

#[derive(Debug)]
pub struct DrawOnce;

impl AnalyzerRule for DrawOnce {
    fn name(&self) -> &str {
        "draw_once"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let hoist = |node: LogicalPlan| {
            let LogicalPlan::Projection(projection) = &node else {
                return Ok(Transformed::no(node));
            };
            if copied_draws(&projection.expr).is_empty() {
                return Ok(Transformed::no(node));
            }
            let names = NamePreserver::new(&node);
            let names = projection.expr.iter().map(|item| names.save(item));
            let (input, items) =
                drawn_once(projection.input.as_ref().clone(), projection.expr.clone())?;
            let items = names.zip(items).map(|(name, item)| name.restore(item));
            nodes::project(input, items.collect()).map(Transformed::yes)
        };
        Ok(plan.transform_down(hoist)?.data)
    }
}

/// The input with a column for each draw that `exprs` hold twice, and `exprs` over those columns.
pub fn drawn_once(input: LogicalPlan, exprs: Vec<Expr>) -> Result<(LogicalPlan, Vec<Expr>)> {
    let mut added = Vec::new();
    let copied = copied_draws(&exprs).into_iter();
    let copied = copied.map(|call| (call.clone(), nodes::as_column(call.clone(), &mut added)));
    let copied = copied.collect_vec();
    if copied.is_empty() {
        return Ok((input, exprs));
    }
    let column_for = |part: &Expr| copied.iter().find(|it| it.0 == *part).map(|it| it.1.clone());
    let exprs = exprs.into_iter().map(|expr| nodes::replace(expr, column_for)).try_collect()?;
    Ok((nodes::extend(input, added)?, exprs))
}

fn copied_draws(exprs: &[Expr]) -> Vec<&Expr> {
    let mut draws = Vec::new();
    for expr in exprs {
        // The walk fails only if the visitor does.
        let _ = expr.apply(|part| {
            // A call in a lambda is made for each element, so the lambda's function stands for it.
            let has_lambda = matches!(part, Expr::HigherOrderFunction(_));
            let is_draw = is_random_call(part) || is_varying_call(part);
            draws.extend((is_draw || (has_lambda && part.is_volatile())).then_some(part));
            Ok(if has_lambda { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        });
    }
    draws.into_iter().duplicates().collect()
}
