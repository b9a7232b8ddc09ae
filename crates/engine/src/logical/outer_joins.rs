//! Makes an outer join an inner one, where a filter or a join above drops the rows that it pads.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator, lit};

use crate::function::{called, is_total};
use crate::nodes;

pub fn narrow_outer_joins(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (conditions, inputs) = match &mut plan {
        LogicalPlan::Filter(filter) if has_outer_join(&filter.input) => {
            let terms = split_conjunction(&filter.predicate).into_iter().cloned();
            (terms.collect::<Vec<_>>(), vec![&mut filter.input])
        }
        LogicalPlan::Join(join)
            if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi)
                && join.null_equality == NullEquality::NullEqualsNothing
                && (has_outer_join(&join.left) || has_outer_join(&join.right)) =>
        {
            let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
            let keys = keys.cloned().map(Expr::is_not_null);
            (keys.collect(), vec![&mut join.left, &mut join.right])
        }
        _ => return Ok(Transformed::no(plan)),
    };
    let mut is_changed = false;
    for input in inputs {
        for condition in &conditions {
            if let Some(narrower) = narrowed(input, condition)? {
                (*input, is_changed) = (narrower.into(), true);
            }
        }
    }
    Ok(Transformed::new_transformed(plan, is_changed))
}

fn has_outer_join(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Join(join) if join.join_type.is_outer() => true,
        LogicalPlan::Join(_) | LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => {
            plan.inputs().into_iter().any(has_outer_join)
        }
        _ => false,
    }
}

/// The plan with fewer outer joins, given that only its rows that meet `condition` count.
fn narrowed(plan: &LogicalPlan, condition: &Expr) -> Result<Option<LogicalPlan>> {
    if !rejects(condition, plan.schema()) {
        return Ok(None);
    }
    let mut plan = plan.clone();
    let replace = |input: &mut Arc<LogicalPlan>, condition: &Expr| -> Result<bool> {
        Ok(narrowed(input, condition)?.map(|narrower| *input = narrower.into()).is_some())
    };
    let is_changed = match &mut plan {
        LogicalPlan::Filter(filter) => replace(&mut filter.input, condition)?,
        LogicalPlan::Projection(projection) if !projection.expr.iter().any(Expr::is_volatile) => {
            // A computed column stands for a value that is not NULL.
            let below = nodes::replace(condition.clone(), |part| {
                let place = projection.schema.maybe_index_of_column(part.try_as_col()?);
                let item = place.map(|place| nodes::unaliased(&projection.expr[place]));
                Some(item.filter(|it| it.try_as_col().is_some()).cloned().unwrap_or(lit(true)))
            })?;
            replace(&mut projection.input, &below)?
        }
        LogicalPlan::Join(join) if may_move(condition, [&join.left, &join.right]) => {
            use JoinType::{Full, Inner, Left, Right};
            let rejected = [&join.left, &join.right].map(|side| rejects(condition, side.schema()));
            let kind = match (join.join_type, rejected) {
                (Left, [_, true]) | (Right, [true, _]) | (Full, [true, true]) => Inner,
                (Full, [true, _]) => Left,
                (Full, [_, true]) => Right,
                (kind @ (Inner | Left | Right | Full), _) => kind,
                _ => return Ok(None),
            };
            (std::mem::replace(&mut join.join_type, kind) != kind)
                | replace(&mut join.left, condition)?
                | replace(&mut join.right, condition)?
        }
        _ => false,
    };
    Ok(is_changed.then_some(plan))
}

/// Below an inner join, or as its key, a condition meets rows that have no match.
/// It must not fail there.
fn may_move(condition: &Expr, sides: [&LogicalPlan; 2]) -> bool {
    let is_used =
        |side: &LogicalPlan| condition.column_refs().iter().any(|it| side.schema().has_column(it));
    let is_equality = matches!(condition, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }));
    is_total(condition) || (sides.into_iter().all(is_used) && !is_equality)
}

/// Whether the condition cannot be true when all of the `padded` columns are NULL.
fn rejects(condition: &Expr, padded: &DFSchema) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            rejects(left, padded) || rejects(right, padded)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            rejects(left, padded) && rejects(right, padded)
        }
        Expr::IsNotNull(value) | Expr::IsTrue(value) | Expr::IsFalse(value) => {
            is_null(value, padded)
        }
        value => is_null(value, padded),
    }
}

fn is_null(value: &Expr, padded: &DFSchema) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match value {
        Expr::Column(column) => padded.has_column(column),
        Expr::Alias(alias) => is_null(&alias.expr, padded),
        Expr::Cast(cast) => is_null(&cast.expr, padded),
        Expr::Not(operand) => is_null(operand, padded),
        Expr::Like(test) => is_null(&test.expr, padded),
        Expr::InList(test) => !test.list.is_empty() && is_null(&test.expr, padded),
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            is_null(left, padded) || is_null(right, padded)
        }
        _ => called(value).is_some_and(|(udf, arguments)| {
            udf.function.is_strict()
                && !udf.is_guarded
                && arguments.iter().any(|argument| is_null(argument, padded))
        }),
    }
}
