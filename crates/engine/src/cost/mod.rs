//! Planning by cost: how many rows each step gives, and from that the order of joins.
//!
//! It runs on the finished logical plan, once its scans are open and can say what they hold.
//! Estimates choose only among plans that give the same rows.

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

/// The plan with each input of a join marked with its rows, by which the join picks its build side.
pub fn arrange_joins(plan: LogicalPlan, may_reorder: bool) -> Result<LogicalPlan> {
    Ok(arranged(plan, may_reorder)?.0)
}

/// There is no estimate if some table does not know its size.
fn arranged(plan: LogicalPlan, may_reorder: bool) -> Result<(LogicalPlan, Option<Estimate>)> {
    if may_reorder && let Some((graph, relations)) = JoinGraph::of(&plan)? {
        let relations = relations.into_iter().map(|relation| arranged(relation, may_reorder));
        let (relations, estimates): (_, Vec<_>) = relations.collect::<Result<_>>()?;
        return graph.joined(relations, estimates.into_iter().collect());
    }
    let (is_join, mut inputs) = (matches!(plan, LogicalPlan::Join(_)), Vec::new());
    let plan = plan.map_children(|input| {
        let (input, estimate) = arranged(input, may_reorder)?;
        let rows = estimate.as_ref().filter(|_| is_join).map(|estimate| estimate.rows);
        inputs.push(estimate);
        Ok(Transformed::yes(with_rows(input, rows)))
    })?;
    let estimate = inputs.into_iter().collect::<Option<_>>();
    let estimate = estimate.and_then(|inputs| Estimate::of(&plan.data, inputs));
    Ok((plan.data, estimate))
}

fn with_rows(plan: LogicalPlan, rows: Option<f64>) -> LogicalPlan {
    // DataFusion multiplies counts by widths, and by each other.
    let rows = rows.map(|rows| Mark::Rows(rows.ceil().min(u32::MAX.into()) as usize));
    rows.into_iter().fold(plan, marked)
}
