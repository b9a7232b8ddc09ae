//! Eager aggregation: rows that an aggregate will add up are added up below its joins, where that
//! leaves far fewer to join.
//!
//! An early aggregate groups one side by all the columns that anything above still needs. It need not
//! finish any group, so it shuffles nothing, and passes rows on where they turn out not to repeat.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_types::schema;
use datafusion::common::{Column, Result};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Projection,
};
use indexmap::IndexSet;
use itertools::{Itertools, izip};

use super::estimate::Estimate;
use crate::function::is_total;
use crate::limits::MAX_PUSHED_CONDITION;
use crate::marks::{Mark, mark_of, marked};
use crate::nodes::{self, column, is_key_type, new_id};
use crate::places;

/// How many times fewer rows an early aggregate must be likely to leave, or how many times more
/// the joins above it must give.
const GAIN: f64 = 2.5;

/// What is wanted of a plan's rows.
struct Wanted {
    keys: IndexSet<Column>,
    calls: Vec<Expr>,
    /// How many rows reach the aggregate.
    final_rows: f64,
}

/// A plan with the wanted keys, and a column for each call that holds its partial results.
struct Reduced {
    plan: LogicalPlan,
    calls: Vec<Expr>,
    rows: f64,
}

/// The same rows, if an early aggregate is likely to pay.
pub fn with_early(aggregate: &Aggregate, final_rows: f64) -> Result<Option<LogicalPlan>> {
    let calls = aggregate.aggr_expr.iter().map(|it| nodes::unaliased(it).clone()).collect_vec();
    let keys = &aggregate.group_expr;
    if keys.is_empty() || keys.iter().any(Expr::is_volatile) || !calls.iter().all(can_split) {
        return Ok(None);
    }
    let wanted = Wanted { keys: columns_in(keys), calls, final_rows };
    let Some(Reduced { plan, calls, .. }) = below(&aggregate.input, &wanted)? else {
        return Ok(None);
    };
    let calls = calls.into_iter().map(|call| call.alias(new_id("total"))).collect();
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(plan.into(), keys.clone(), calls)?);
    // A sum of sums has a wider type.
    let restored = izip!(nodes::columns(&plan), aggregate.schema.iter()).map(|(value, own)| {
        Ok(value
            .cast_to(own.1.data_type(), plan.schema())?
            .alias_qualified(own.0.cloned(), own.1.name()))
    });
    let restored = restored.collect::<Result<_>>()?;
    Ok(Some(places::projection(restored, plan.into())?))
}

/// Below a join it meets rows that have no match, so it must not fail.
fn can_split(call: &Expr) -> bool {
    let Expr::AggregateFunction(AggregateFunction { func, params }) = call else { return false };
    // Others may have these names.
    [count_udaf(), sum_udaf(), min_udaf(), max_udaf()].contains(func)
        && !params.distinct
        && params.order_by.is_empty()
        && is_total(call)
}

fn columns_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> IndexSet<Column> {
    exprs.into_iter().flat_map(|expr| expr.column_refs().into_iter().sorted()).cloned().collect()
}

/// Aggregates somewhere below a join of the plan's.
fn below(plan: &LogicalPlan, wanted: &Wanted) -> Result<Option<Reduced>> {
    match plan {
        LogicalPlan::Projection(projection) => below_projection(projection, wanted),
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => below_join(join, wanted),
        _ => Ok(None),
    }
}

fn below_projection(projection: &Projection, wanted: &Wanted) -> Result<Option<Reduced>> {
    let item = |it: &Column| projection.expr.get(projection.schema.maybe_index_of_column(it)?);
    let inlined = |call: &Expr| {
        nodes::replace(call.clone(), |part| item(part.try_as_col()?).map(nodes::unaliased).cloned())
    };
    let calls: Vec<_> = wanted.calls.iter().map(inlined).try_collect()?;
    let kept = wanted.keys.iter().filter_map(item).cloned().collect_vec();
    let grows = calls.iter().any(|call| nodes::size(call) > MAX_PUSHED_CONDITION);
    if grows || projection.expr.iter().any(Expr::is_volatile) || !calls.iter().all(is_total) {
        return Ok(None);
    }
    let wanted = Wanted { keys: columns_in(&kept), calls, ..*wanted };
    let Some(reduced) = below(&projection.input, &wanted)? else { return Ok(None) };
    let items = kept.into_iter().chain(columns_in(&reduced.calls).into_iter().map(Expr::Column));
    let plan = places::projection(items.collect(), reduced.plan.into())?;
    Ok(Some(Reduced { plan, ..reduced }))
}

fn below_join(join: &Join, wanted: &Wanted) -> Result<Option<Reduced>> {
    let tests = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    let (arguments, mut inputs) =
        (columns_in(&wanted.calls), [&join.left, &join.right].map(Arc::clone));
    let sized = inputs.iter().enumerate().filter_map(|(place, input)| match mark_of(input)? {
        (side, Mark::Rows(rows)) => Some((place, side.clone(), rows)),
        _ => None,
    });
    let holds_arguments =
        |side: &LogicalPlan| arguments.iter().all(|it| side.schema().has_column(it));
    let chosen = sized.filter(|(_, side, _)| holds_arguments(side)).max_by_key(|(.., rows)| *rows);
    let Some((place, side, rows)) = chosen.filter(|_| !tests.clone().any(Expr::is_volatile)) else {
        return Ok(None);
    };
    let mut keys = &wanted.keys | &columns_in(tests);
    keys.retain(|key| side.schema().has_column(key));
    let wanted = Wanted { keys, calls: wanted.calls.clone(), ..*wanted };
    let Some(reduced) = at_or_below(side, &wanted)? else { return Ok(None) };
    // The join keeps its build side, whose keys may yet filter the scans below.
    inputs[place] = marked(reduced.plan, Mark::Rows(rows)).into();
    let ([left, right], Join { on, filter, join_type, join_constraint, null_equality, .. }) =
        (inputs, join.clone());
    let join =
        Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, false)?;
    Ok(Some(Reduced { plan: LogicalPlan::Join(join), ..reduced }))
}

fn at_or_below(side: LogicalPlan, wanted: &Wanted) -> Result<Option<Reduced>> {
    let Some(estimate) = Estimate::of_tree(&side) else { return Ok(None) };
    let lower = below(&side, wanted)?;
    let keys = wanted.keys.iter().cloned().map(Expr::Column).collect_vec();
    let rows = lower.as_ref().map_or(estimate.rows, |lower| lower.rows.min(estimate.rows));
    let groups = estimate.groups(&keys).min(rows);
    let pays = groups * GAIN <= rows || estimate.rows * GAIN <= wanted.final_rows;
    let is_exact = |key: &Expr| key.get_type(side.schema()).is_ok_and(|it| has_one_form(&it));
    // Without keys, it would give a row even for none.
    if !pays || keys.is_empty() || !keys.iter().all(is_exact) {
        return Ok(lower);
    }
    let (input, calls) = lower.map_or((side, wanted.calls.clone()), |it| (it.plan, it.calls));
    let ids = calls.iter().map(|_| new_id("partial")).collect_vec();
    let totals = izip!(&calls, &ids).map(|(call, id)| match call {
        Expr::AggregateFunction(own) if own.func.name() != "count" => {
            own.func.call(vec![column(id)])
        }
        _ => sum_udaf().call(vec![column(id)]),
    });
    let totals = totals.collect();
    let calls = izip!(calls, ids).map(|(call, id)| call.alias(id)).collect();
    let early = LogicalPlan::Aggregate(Aggregate::try_new(input.into(), keys, calls)?);
    Ok(Some(Reduced { plan: marked(early, Mark::Partial), calls: totals, rows: groups }))
}

/// Whether any value of a group can stand for all. Equal floats can differ, as the two zeros do.
fn has_one_form(data_type: &DataType) -> bool {
    is_key_type(data_type) && !schema::contains(data_type, DataType::is_floating)
}
