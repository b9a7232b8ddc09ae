//! Makes `a <=> b` a key of a hash join, beside any number of `=` keys.
//!
//! DataFusion treats NULLs one way for all keys of a join, and its rules add keys to a join
//! without minding which way that is. So `a <=> b` becomes two keys that are never NULL.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, lit, when,
};

use crate::nodes::balanced;

pub fn null_safe_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
    let mut changed = false;
    let mut conditions = Vec::new();
    for condition in join.filter.iter().flat_map(split_conjunction) {
        let keys = as_keys(condition, &join)?;
        changed |= keys.is_some();
        conditions.push(keys.unwrap_or_else(|| condition.clone()));
    }
    if changed {
        join.filter = balanced(conditions, Expr::and);
    }
    Ok(Transformed::new_transformed(LogicalPlan::Join(join), changed))
}

fn as_keys(condition: &Expr, join: &Join) -> Result<Option<Expr>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, right }) = condition
    else {
        return Ok(None);
    };
    let (left_schema, right_schema) = (join.left.schema(), join.right.schema());
    let Some((left, right)) = find_valid_equijoin_key_pair(left, right, left_schema, right_schema)?
    else {
        return Ok(None);
    };
    let data_type = left.get_type(left_schema)?;
    if data_type.is_null() {
        return Ok(Some(lit(true)));
    }
    let stand_in = lit(ScalarValue::new_default(&data_type)?);
    let filled = |key: &Expr| when(key.clone().is_null(), stand_in.clone()).otherwise(key.clone());
    let same_value = filled(&left)?.eq(filled(&right)?);
    Ok(Some(same_value.and(left.is_null().eq(right.is_null()))))
}
