//! Which results depend on the order in which rows come.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, WindowFrame, WindowFrameUnits};
use datafusion::physical_expr::window::SlidingAggregateWindowExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::windows::{
    PlainAggregateWindowExpr, StandardWindowExpr, WindowUDFExpr,
};
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};

use crate::nodes;

/// Functions that give rows that tie the same value, whatever their frame.
const RANKS: [&str; 2] = ["rank", "dense_rank"];

/// Whether it is an aggregate of a set of rows. A sum of floats differs only in its rounding.
pub fn is_unordered(function: &str) -> bool {
    ["count", "sum", "min", "max", "var", "var_pop"].contains(&function)
}

/// What the operators above a plan depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ignored,
    /// The order of a sort, if there is one below.
    Sorted,
    /// The order in which rows come, sorted or not: that of the partitions, and then within each.
    Arrival,
}

impl Order {
    /// What the inputs of an operator other than a sort or a window must keep.
    pub fn below(self, plan: &Arc<dyn ExecutionPlan>) -> Self {
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let mut unsorted = aggregate.aggr_expr().iter().filter(|it| it.order_bys().is_empty());
            let is_blind = unsorted.all(|call| is_unordered(call.fun().name()));
            return if is_blind { Self::Ignored } else { Self::Sorted };
        }
        let is_join = plan.is::<HashJoinExec>()
            || plan.is::<NestedLoopJoinExec>()
            || plan.is::<CrossJoinExec>();
        let is_limit = plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>();
        match self {
            _ if is_join || plan.required_input_ordering().iter().any(Option::is_some) => {
                Self::Ignored
            }
            Self::Ignored if is_limit => Self::Sorted,
            _ => self,
        }
    }
}

/// Whether the call's results could change if rows that tie in its window changed places.
pub fn minds_ties(call: &Arc<dyn WindowExpr>) -> bool {
    window_function(call).is_none_or(|name| tells_ties_apart(name, call.get_window_frame()))
}

pub fn window_function(call: &Arc<dyn WindowExpr>) -> Option<&str> {
    let any = call.as_any();
    let standard = any.downcast_ref::<StandardWindowExpr>().and_then(|call| {
        Some(call.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?.fun().name())
    });
    let aggregate = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate =
        aggregate.or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
    standard.or(aggregate.map(|call| call.fun().name()))
}

fn tells_ties_apart(function: &str, frame: &WindowFrame) -> bool {
    let has_whole_peers = frame.units != WindowFrameUnits::Rows
        || (frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded());
    !(RANKS.contains(&function) || (has_whole_peers && is_unordered(function)))
}

/// Whether the node has a call that could give another value if its rows came in another order,
/// if only in the last digit.
pub fn has_ordered_call(node: &LogicalPlan) -> bool {
    let (calls, results) = match node {
        LogicalPlan::Aggregate(aggregate) => (&aggregate.aggr_expr, aggregate.schema.fields()),
        LogicalPlan::Window(window) => (&window.window_expr, window.schema.fields()),
        _ => return false,
    };
    let is_ordered = |call: &Expr| match call {
        Expr::AggregateFunction(call) => !is_unordered(call.func.name()),
        Expr::WindowFunction(call) => tells_ties_apart(call.fun.name(), &call.params.window_frame),
        _ => false,
    };
    calls.iter().any(|call| nodes::contains(call, is_ordered))
        || results.iter().rev().take(calls.len()).any(|field| field.data_type().is_floating())
}
