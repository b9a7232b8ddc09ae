//! Keeps DataFusion's physical filter pushdown from plans on which it would never finish.
//!
//! It writes every projection that a condition passes into that condition, however large it grows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::limits::MAX_INLINED_TERMS;

pub fn has_bulky_column(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let mut filters = 1;
    plan.apply(|node| {
        filters += usize::from(node.is::<FilterExec>());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(sizes(plan.as_ref(), MAX_INLINED_TERMS / filters).is_none())
}

/// At most how many terms each column has when written out, unless one has more than `most`.
fn sizes(plan: &dyn ExecutionPlan, most: usize) -> Option<Vec<usize>> {
    let below = plan.children().into_iter().map(|child| sizes(child.as_ref(), most));
    let below = below.collect::<Option<Vec<_>>>()?.concat();
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
        return Some(vec![below.into_iter().max().unwrap_or(1); plan.schema().fields().len()]);
    };
    let own = projection.expr().iter().map(|item| size(item.expr.as_ref(), &below));
    own.map(|size| (size <= most).then_some(size)).collect()
}

fn size(expr: &dyn PhysicalExpr, columns: &[usize]) -> usize {
    match expr.downcast_ref::<Column>() {
        Some(column) => columns.get(column.index()).copied().unwrap_or(1),
        None => 1 + expr.children().iter().map(|it| size(it.as_ref(), columns)).sum::<usize>(),
    }
}
