//! Shows a UDF in a filter only the rows that the filter's other conditions keep.
//!
//! Spark does so, and scripts lean on it: `WHERE s IS NOT NULL AND f(s)` must not hand `f` a NULL.
//! A guard would not do, since it hides a call's errors and still makes the call.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit, when};

use super::calls_python;
use crate::nodes::balanced;

pub fn python_last(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let condition = match &mut plan {
        LogicalPlan::Filter(filter) => Some(&mut filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_mut(),
        _ => None,
    };
    let Some(condition) = condition.filter(|condition| calls_python(condition)) else {
        return Ok(Transformed::no(plan));
    };
    let (python, plain): (Vec<_>, _) =
        split_conjunction(condition).into_iter().cloned().partition(calls_python);
    if let Some((python, plain)) = balanced(python, Expr::and).zip(balanced(plain, Expr::and)) {
        *condition = when(plain, python).otherwise(lit(false))?;
    }
    Ok(Transformed::yes(plan))
}
