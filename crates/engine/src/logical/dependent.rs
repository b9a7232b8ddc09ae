//! Joins whose right side uses the left side's columns: correlated subqueries and `LATERAL`.
//!
//! Conditions at the top of the right side simply move into the join. What still depends on the
//! left after that is computed once for every value of the columns it uses (`parameters`), and
//! joined back on them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_types::schema::array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, EmptyRelation, Expr, ExprSchemable, Filter, JoinType, LogicalPlan,
    Operator, Projection, lit, when,
};

use super::parameters::{Parameters, outer_reference, outer_references, substitute_in};
use crate::builtin::Task;
use crate::nodes::{self, column, columns, has_column, new_id, outer_id};
use crate::python;

/// Joins `inner` to `outer`. The result has no columns but theirs, and a mark join's mark.
pub fn join(
    outer: LogicalPlan,
    inner: LogicalPlan,
    kind: JoinType,
    mut conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let (outer_columns, inner_columns) = (columns(&outer), columns(&inner));
    let inner = lift(inner, &outer, &mut conditions)?;
    let (outer, inner) = name_outer_keys(outer, inner)?;
    let parameters = Parameters::new(outer, &inner);
    let (inner, values) = parameters.bind(inner)?;
    let (outer, matching) = parameters.matching(&values);
    conditions.extend(matching);
    let joined = nodes::join(outer, inner, kind, conditions)?;
    let added = match kind {
        JoinType::LeftSemi | JoinType::LeftAnti => Vec::new(),
        JoinType::LeftMark => columns(&joined).pop().into_iter().collect(),
        _ => inner_columns,
    };
    nodes::project(joined, [outer_columns, added].concat())
}

/// An inner join with no condition. Expressions at the top of a dependent `inner` are computed after
/// it, so they run only on the values that some outer row asks for.
pub fn apply(outer: LogicalPlan, inner: LogicalPlan) -> Result<LogicalPlan> {
    match inner {
        LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, .. }) => Ok(outer),
        // The left side of a join is the one held in memory.
        _ if !depends_on(&inner, &outer) => nodes::join(inner, outer, JoinType::Inner, Vec::new()),
        LogicalPlan::Projection(Projection { expr, input, .. })
            if !expr.iter().any(Expr::is_volatile) =>
        {
            let added = expr.into_iter().map(|expr| localize(expr, &outer));
            let output = columns(&outer).into_iter().map(Ok).chain(added).collect::<Result<_>>()?;
            nodes::project(apply(outer, Arc::unwrap_or_clone(input))?, output)
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            apply_aggregate(outer, aggregate)
        }
        _ => join(outer, inner, JoinType::Inner, Vec::new()),
    }
}

/// An outer row that finds no group gets the aggregates of no rows, such as a count of 0.
fn apply_aggregate(outer: LogicalPlan, aggregate: Aggregate) -> Result<LogicalPlan> {
    let mut output = columns(&outer);
    let of_no_rows = of_no_rows(&aggregate)?;
    let (outer, inner) = name_outer_keys(outer, LogicalPlan::Aggregate(aggregate))?;
    let (results, found) = (columns(&inner), new_id("found"));
    let parameters = Parameters::new(outer, &inner);
    let (grouped, values) = parameters.bind_groups(inner)?;
    let grouped = nodes::extend(grouped, vec![lit(true).alias(&found)])?;
    let (outer, matching) = parameters.matching(&values);
    for (result, empty) in results.into_iter().zip(of_no_rows) {
        let name = result.schema_name().to_string();
        output.push(match empty.is_null() {
            true => result,
            false => when(column(&found).is_null(), lit(empty)).otherwise(result)?.alias(name),
        });
    }
    nodes::project(nodes::join(outer, grouped, JoinType::Left, matching)?, output)
}

fn of_no_rows(aggregate: &Aggregate) -> Result<Vec<ScalarValue>> {
    let calls = aggregate.aggr_expr.iter().zip(aggregate.schema.fields());
    let values = calls.map(|(call, field)| match nodes::unaliased(call) {
        Expr::AggregateFunction(AggregateFunction { func, .. }) if !python::is_aggregate(func) => {
            func.default_value(field.data_type())
        }
        _ => ScalarValue::try_from(field.data_type()),
    });
    values.collect()
}

fn depends_on(inner: &LogicalPlan, outer: &LogicalPlan) -> bool {
    outer_references(inner).iter().filter_map(outer_id).any(|id| has_column(outer, id))
}

fn uses(expr: &Expr, outer: &LogicalPlan) -> bool {
    nodes::contains(expr, |node| outer_id(node).is_some_and(|id| has_column(outer, id)))
}

/// The expression for a place where the columns of `outer` are at hand.
fn localize(expr: Expr, outer: &LogicalPlan) -> Result<Expr> {
    nodes::replace(expr, |node| outer_id(node).filter(|id| has_column(outer, id)).map(column))
}

/// Moves the conditions that use `outer` from the top of `inner` into `lifted`.
fn lift(inner: LogicalPlan, outer: &LogicalPlan, lifted: &mut Vec<Expr>) -> Result<LogicalPlan> {
    match inner {
        LogicalPlan::Filter(Filter { predicate, input, .. }) if !predicate.is_volatile() => {
            let input = lift(Arc::unwrap_or_clone(input), outer, lifted)?;
            let mut kept = Vec::new();
            for condition in split_conjunction_owned(predicate) {
                if uses(&condition, outer) {
                    lifted.push(localize(condition, outer)?);
                } else {
                    kept.push(condition);
                }
            }
            nodes::filter(input, kept)
        }
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            let input = Arc::unwrap_or_clone(input);
            let before = lifted.len();
            let plan = nodes::project(lift(input, outer, lifted)?, expr)?;
            let needed = lifted.iter().skip(before).flat_map(nodes::references);
            nodes::expose(plan, &needed.filter(|id| !has_column(outer, id)).collect())
        }
        other => Ok(other),
    }
}

/// In `inner_key = f(outer_column)`, computes `f` on the outer side, so that the condition
/// equates a parameter with an inner value. Such an `f` is most often a widening cast.
fn name_outer_keys(outer: LogicalPlan, inner: LogicalPlan) -> Result<(LogicalPlan, LogicalPlan)> {
    let mut added = Vec::new();
    let mut name = |side: Box<Expr>, is_alone: bool| -> Result<Box<Expr>> {
        let is_outer_only = uses(&side, &outer) && !side.any_column_refs() && !side.is_volatile();
        // Another condition on the outer row may be there to shield it.
        let needs_shield = !is_alone && nodes::contains(&side, crate::function::can_fail);
        if !is_outer_only || needs_shield || outer_id(&side).is_some() {
            return Ok(side);
        }
        let (key, id) = (localize(*side, &outer)?, new_id("key"));
        let reference = outer_reference(&id, key.get_type(outer.schema())?);
        added.push(key.alias(id));
        Ok(Box::new(reference))
    };
    let inner = inner.transform_up(|node| {
        let LogicalPlan::Filter(filter) = node else { return Ok(Transformed::no(node)) };
        let conditions = split_conjunction_owned(filter.predicate);
        let is_alone = conditions.iter().filter(|it| uses(it, &outer)).count() == 1;
        let conditions = conditions.into_iter().map(|c| match c {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ Operator::Eq, right }) => {
                Ok(Expr::BinaryExpr(BinaryExpr::new(
                    name(left, is_alone)?,
                    op,
                    name(right, is_alone)?,
                )))
            }
            other => Ok(other),
        });
        let conditions = conditions.collect::<Result<_>>()?;
        nodes::filter(Arc::unwrap_or_clone(filter.input), conditions).map(Transformed::yes)
    });
    let inner = maps_as_entries(inner?.data, &outer, &mut added)?;
    Ok((nodes::extend(outer, added)?, inner))
}

/// Parameters are grouped and matched, which maps cannot be, so a map travels as its entries.
fn maps_as_entries(
    inner: LogicalPlan,
    outer: &LogicalPlan,
    added: &mut Vec<Expr>,
) -> Result<LogicalPlan> {
    let (mut maps, mut rebuilt) = (Vec::new(), Vec::new());
    for reference in outer_references(&inner) {
        let map = reference.get_type(outer.schema())?;
        if let DataType::Map(entry, _) = &map
            && uses(&reference, outer)
        {
            let (id, list) = (new_id("entries"), array(entry.data_type().clone()));
            let value = localize(reference.clone(), outer)?;
            added.push(Task::Retype.call(value, list.clone()).alias(&id));
            rebuilt.push(Task::Retype.call(outer_reference(&id, list), map));
            maps.push(reference);
        }
    }
    substitute_in(inner, &maps, &rebuilt)
}
