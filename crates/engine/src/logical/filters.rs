//! DataFusion's filter pushdown, kept from the filters that it would get wrong.
//!
//! It merges the comparisons of one column with constants by their text: it takes `2 = b` and
//! `b = 2` for a contradiction, `-0.0` for less than `0.0`, and NULL for the least of all values.
//! Such forms appear as a filter moves down, so each filter is put in order just before its move.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::function::can_fail;
use crate::limits::MAX_PUSHED_CONDITION;
use crate::nodes;

#[derive(Debug)]
pub struct PushFilters;

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        "push_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if matches!(plan, LogicalPlan::Filter(_)) && filters_a_total(&plan) {
            return Ok(Transformed::no(plan));
        }
        let (movable, bulky) = without_bulky(plan)?;
        let pushed = PushDownFilter::new().rewrite(in_order(movable), config)?.data;
        Ok(Transformed::yes(filtered(pushed, bulky)?))
    }
}

/// Takes out the conditions that would grow too large under the projection below them. Through
/// several projections that each use a column twice, they would double at each.
fn without_bulky(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)> {
    let (mut conditions, mut below) = (Vec::new(), &plan);
    while let LogicalPlan::Filter(filter) = below {
        conditions.splice(..0, split_conjunction(&filter.predicate));
        below = &filter.input;
    }
    let (LogicalPlan::Projection(projection), [_, ..]) = (below, &conditions[..]) else {
        return Ok((plan, Vec::new()));
    };
    let ids = projection.schema.fields().iter().map(|field| field.name().as_str());
    let sizes: HashMap<_, _> = ids.zip(projection.expr.iter().map(nodes::size)).collect();
    let mut grown = 0;
    let (bulky, movable): (Vec<_>, _) = conditions.into_iter().cloned().partition(|condition| {
        let mut growth = 0;
        nodes::visit(condition, |part| {
            let size = part.try_as_col().and_then(|column| sizes.get(column.name()));
            growth += size.map_or(0, |size| size.saturating_sub(1));
        });
        grown += if growth > 0 { growth + nodes::size(condition) } else { 0 };
        // One that can fail must not get ahead of those that shield it.
        (growth > 0 || nodes::contains(condition, can_fail)) && grown > MAX_PUSHED_CONDITION
    });
    if bulky.is_empty() {
        return Ok((plan, bulky));
    }
    Ok((filtered(below.clone(), movable)?, bulky))
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let Some(condition) = conjunction(conditions) else { return Ok(plan) };
    Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter)
}

/// An aggregate without keys gives a row even for no input, so no condition may pass it. The
/// pushdown would let a constant one through.
fn filters_a_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => filters_a_total(&filter.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => false,
    }
}

/// Reaches the filters directly under this one too, since the pushdown merges them with it.
fn in_order(plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Filter(mut filter) = plan else { return plan };
    filter.predicate = column_first(filter.predicate);
    if matches!(*filter.input, LogicalPlan::Filter(_)) {
        filter.input = Arc::new(in_order(Arc::unwrap_or_clone(filter.input)));
    }
    LogicalPlan::Filter(filter)
}

fn column_first(condition: Expr) -> Expr {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return condition };
    match (*left, op, *right) {
        (left, And, right) => column_first(left).and(column_first(right)),
        (column @ Expr::Column(_), Eq | Gt | GtEq | Lt | LtEq, Expr::Literal(value, _)) => {
            comparison(column, op, value)
        }
        (Expr::Literal(value, _), Eq | Gt | GtEq | Lt | LtEq, column @ Expr::Column(_)) => {
            comparison(column, op.swap().unwrap_or(op), value)
        }
        (left, _, right) => binary_expr(left, op, right),
    }
}

/// Adding zero turns `-0.0` into `0.0`.
fn comparison(column: Expr, op: Operator, value: ScalarValue) -> Expr {
    match value {
        _ if value.is_null() => lit(false),
        ScalarValue::Float32(Some(number)) => binary_expr(column, op, lit(number + 0.0)),
        ScalarValue::Float64(Some(number)) => binary_expr(column, op, lit(number + 0.0)),
        _ => binary_expr(column, op, lit(value)),
    }
}
