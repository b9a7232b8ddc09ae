//! DataFusion's simplifier, kept from combining two lists of values and from taking a CASE apart.
//!
//! It turns `a IN (1, 2) AND a IN (3, 4)` into false, which is wrong when `a` is NULL and when the
//! items are columns. It makes such lists out of `a = 1 OR a = 2` too. No pattern of its looks
//! through an alias, so each list wears one while it runs.
//!
//! It writes a boolean CASE with AND and OR, which copies each condition and computes each branch
//! for every row. It leaves `CASE true WHEN ..` alone, so each has that form while it runs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::nodes::balanced;

const SHIELD: &str = "#list";

pub fn simplify_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // A scan's filters were simplified on their way down to it.
    if plan.inputs().is_empty() || matches!(plan, LogicalPlan::Union(_)) {
        return Ok(Transformed::no(plan));
    }
    let context = SimplifyContext::builder().with_schema(Arc::new(merge_schema(&plan.inputs())));
    // The sides of a join's key must stay where they are.
    let may_reorder = !matches!(plan, LogicalPlan::Join(_));
    let simplifier = ExprSimplifier::new(context.build()).with_canonicalize(may_reorder);
    let names = NamePreserver::new(&plan);
    let simplified = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(simplify(expr, &simplifier)?.update_data(|expr| name.restore(expr)))
    });
    Ok(simplified?.update_data(without_constant_keys))
}

/// A side of a join's key may have become a constant. The rule that reorders joins would drop
/// such a key, so it goes back among the other conditions.
fn without_constant_keys(plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Join(mut join) = plan else { return plan };
    let is_constant = |key: &mut (Expr, Expr)| !key.0.any_column_refs() || !key.1.any_column_refs();
    let constant = join.on.extract_if(.., is_constant).map(|(left, right)| left.eq(right));
    join.filter = balanced(constant.chain(join.filter.take()), Expr::and);
    LogicalPlan::Join(join)
}

pub fn simplify(expr: Expr, simplifier: &ExprSimplifier) -> Result<Transformed<Expr>> {
    let shielded = expr.transform_up(|node| Ok(Transformed::yes(shield(node))))?.data;
    let (simplified, _) = simplifier.simplify_with_cycle_count_transformed(shielded)?;
    simplified
        .map_data(|expr| Ok(expr.transform_up(|node| Ok(Transformed::yes(unshield(node))))?.data))
}

/// Two tests of one value become one list, whose parts may merge freely if they are alike.
fn shield(expr: Expr) -> Expr {
    match expr {
        Expr::InList(_) => expr.alias(SHIELD),
        Expr::Case(case @ Case { expr: None, .. }) => {
            Expr::Case(Case { expr: Some(lit(true).into()), ..case })
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let negated = op == Operator::And;
            let value = tested(&left, negated);
            if value.is_none() || value != tested(&right, negated) {
                return Expr::BinaryExpr(BinaryExpr { left, op, right });
            }
            let (left, right) = (Box::new(unshield(*left)), Box::new(unshield(*right)));
            Expr::BinaryExpr(BinaryExpr { left, op, right }).alias(SHIELD)
        }
        other => other,
    }
}

fn unshield(expr: Expr) -> Expr {
    match expr {
        Expr::Alias(alias) if alias.name == SHIELD => *alias.expr,
        Expr::Case(case) if case.expr.as_deref() == Some(&lit(true)) => {
            Expr::Case(Case { expr: None, ..case })
        }
        other => other,
    }
}

/// The value that `expr` tests for being among some others, or if `negated`, for not being.
fn tested(expr: &Expr, negated: bool) -> Option<&Expr> {
    match expr {
        Expr::InList(list) => (list.negated == negated).then_some(&list.expr),
        Expr::Alias(alias) if alias.name == SHIELD => first_tested(&alias.expr, negated),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let wanted = if negated { Operator::NotEq } else { Operator::Eq };
            (*op == wanted).then_some(if left.as_literal().is_some() { right } else { left })
        }
        _ => None,
    }
}

/// All the parts of a shielded list test one value in one way, so the first speaks for them.
fn first_tested(list: &Expr, negated: bool) -> Option<&Expr> {
    match list {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, .. }) => {
            first_tested(left, negated)
        }
        other => tested(other, negated),
    }
}
