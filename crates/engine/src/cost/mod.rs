//! Planning by cost: how many rows each step gives, and from that the order of joins and aggregates.
//!
//! It runs on the finished logical plan, once its scans are open and can say what they hold.
//! Estimates choose only among plans that give the same rows.

mod eager;
mod estimate;
mod graph;
mod order;
mod selectivity;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;

use self::estimate::Estimate;
use self::graph::JoinGraph;
use crate::marks::{Mark, marked};
use crate::{Excluded, Rewrite};

/// The plan with each input of a join marked with its rows, by which the join picks its build side.
pub fn arrange_joins(plan: LogicalPlan, excluded: &Excluded) -> Result<LogicalPlan> {
    Ok(arranged(plan, excluded)?.0)
}

/// There is no estimate if some table does not know its size.
fn arranged(plan: LogicalPlan, excluded: &Excluded) -> Result<(LogicalPlan, Option<Estimate>)> {
    if excluded.allows(Rewrite::ReorderJoins)
        && let Some((graph, relations)) = JoinGraph::of(&plan)?
    {
        let relations = relations.into_iter().map(|relation| arranged(relation, excluded));
        let (relations, estimates): (_, Vec<_>) = relations.collect::<Result<_>>()?;
        return graph.joined(relations, estimates.into_iter().collect());
    }
    let (is_join, mut inputs) = (matches!(plan, LogicalPlan::Join(_)), Vec::new());
    let plan = plan.map_children(|input| {
        let (input, estimate) = arranged(input, excluded)?;
        let rows = estimate.as_ref().filter(|_| is_join).map(|estimate| estimate.rows);
        inputs.push(estimate);
        Ok(Transformed::yes(with_rows(input, rows)))
    })?;
    let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok((plan.data, None));
    };
    let eager = match (&plan.data, inputs.as_slice()) {
        (LogicalPlan::Aggregate(it), [input]) if excluded.allows(Rewrite::EagerAggregates) => {
            eager::with_early(it, input.rows)?
        }
        _ => None,
    };
    let estimate = Estimate::of(&plan.data, inputs);
    Ok((eager.unwrap_or(plan.data), estimate))
}

fn with_rows(plan: LogicalPlan, rows: Option<f64>) -> LogicalPlan {
    // DataFusion multiplies counts by widths, and by each other.
    let rows = rows.map(|rows| Mark::Rows(rows.ceil().min(u32::MAX.into()) as usize));
    rows.into_iter().fold(plan, marked)
}
