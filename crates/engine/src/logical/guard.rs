//! Keeps `AND` and `OR` from failing on rows that an earlier operand has already decided.
//!
//! Spark evaluates `b <> 0 AND a / b > 1` row by row and stops at the first false operand.
//! DataFusion evaluates whole columns, in any order. So each call that can fail is handed the
//! other operands as a guard, and gives NULL instead of failing where they decide the row. The
//! chain keeps its shape, and the guards are added only after filters and join keys are placed.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

use crate::function::{can_fail, guarded, is_binding, is_guarded, unguard};
use crate::limits::MAX_GUARDS;

/// Applies [`guard`] to every expression of a plan.
pub fn guard_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // A scan's filters only prune; the filter above it decides.
    if matches!(plan, LogicalPlan::TableScan(_)) {
        return Ok(Transformed::no(plan));
    }
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        if !may_fail(&expr) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(walk(expr, &[])?.update_data(|expr| name.restore(expr)))
    })
}

/// Guards every call in `expr` that can fail and has no guard yet.
pub fn guard(expr: Expr) -> Result<Expr> {
    Ok(walk(expr, &[])?.data)
}

/// Whether some row could make the expression fail.
pub fn may_fail(expr: &Expr) -> bool {
    expr.exists(|node| Ok(can_fail(node))).unwrap_or(true)
}

/// Rewrites an expression whose value matters only on rows where all of `guards` are true.
fn walk(expr: Expr, guards: &[Expr]) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            if may_fail(&expr) { chain(expr, op, guards) } else { Ok(Transformed::no(expr)) }
        }
        _ if is_binding(&expr) => expr.map_children(|child| match child {
            Expr::Lambda(_) => child.map_children(|body| walk(body, guards)),
            value => walk(value, guards),
        }),
        // Its arguments are evaluated for other rows than its result.
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Lambda(_) => {
            expr.map_children(|child| walk(child, &[]))
        }
        _ if is_guarded(&expr) => Ok(Transformed::no(expr)),
        _ => expr.map_children(|child| walk(child, guards))?.transform_data(|expr| {
            let all = guards.iter().cloned().reduce(Expr::and);
            Ok(match all.and_then(|all| Some((all, unguard(&expr)?))) {
                Some((all, (function, args))) => {
                    Transformed::yes(guarded(function, args, Some(all)))
                }
                None => Transformed::no(expr),
            })
        }),
    }
}

/// Guards each operand by those before it. The optimizer reorders operands, so the later ones
/// guard it too, unless they can fail themselves and the two would hide each other's errors.
fn chain(expr: Expr, op: Operator, outer: &[Expr]) -> Result<Transformed<Expr>> {
    let operands = split_binary_owned(expr.clone(), op);
    let (mut rewritten, mut changed) = (Vec::new(), false);
    for (index, operand) in operands.iter().enumerate() {
        let mut guards = outer.to_vec();
        if may_fail(operand) {
            let earlier = operands.iter().take(index).rev().take(MAX_GUARDS);
            let later = operands.iter().skip(index + 1).take(MAX_GUARDS).filter(|e| !may_fail(e));
            for other in earlier.chain(later).filter(|other| is_repeatable(other)) {
                let other = lenient(other.clone())?;
                guards.push(if op == Operator::And { other } else { other.is_not_true() });
            }
        }
        let operand = walk(operand.clone(), &guards)?;
        changed |= operand.transformed;
        rewritten.push(operand.data);
    }
    let rebuilt = rewritten.into_iter().reduce(|left, right| binary_expr(left, op, right));
    Ok(rebuilt.filter(|_| changed).map_or(Transformed::no(expr), Transformed::yes))
}

/// Whether a copy of the expression is cheap, gives the same value, and can stand anywhere.
fn is_repeatable(expr: &Expr) -> bool {
    let is_query = |node: &Expr| {
        Ok(matches!(node, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_)))
    };
    !expr.is_volatile() && !expr.contains_outer() && !expr.exists(is_query).unwrap_or(true)
}

/// The expression that gives NULL wherever this one would fail.
fn lenient(expr: Expr) -> Result<Expr> {
    let lenient = expr.transform_down(|node| {
        Ok(match unguard(&node) {
            Some((function, args)) => Transformed::yes(guarded(function, args, None)),
            None => Transformed::no(node),
        })
    });
    Ok(lenient?.data)
}
