//! Moves `key IN (subquery)` below inner joins, to the table that has the key, as Spark does.
//!
//! Left above them, it drops rows that were joined for nothing. Only a test of plain columns
//! moves, since anything else might fail on a row that the joins would have dropped.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};

pub fn push_semi_joins(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(semi @ Join { join_type: JoinType::LeftSemi, filter: None, .. }) = &plan
    else {
        return Ok(Transformed::no(plan));
    };
    let keys: Option<Vec<_>> = semi.on.iter().map(|(key, _)| key.try_as_col()).collect();
    let moved = keys.map(|keys| below_joins(&semi.left, &keys, semi)).transpose()?;
    Ok(moved.flatten().map_or(Transformed::no(plan), Transformed::yes))
}

/// `rows` with `semi` inside it, if there is a join for that to go below.
fn below_joins(rows: &LogicalPlan, keys: &[&Column], semi: &Join) -> Result<Option<LogicalPlan>> {
    let has_keys = |side: &LogicalPlan| keys.iter().all(|key| side.schema().has_column(key));
    Ok(match rows {
        LogicalPlan::Projection(projection) => {
            let passes =
                |key: &&Column| projection.expr.iter().any(|it| it.try_as_col() == Some(key));
            if !keys.iter().all(passes) {
                return Ok(None);
            }
            below_joins(&projection.input, keys, semi)?.map(|input| {
                let mut projection = projection.clone();
                projection.input = input.into();
                LogicalPlan::Projection(projection)
            })
        }
        LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, .. }) => {
            let mut join = join.clone();
            let Some(side) = [&mut join.left, &mut join.right].into_iter().find(|it| has_keys(it))
            else {
                return Ok(None);
            };
            *side = match below_joins(side, keys, semi)? {
                Some(deeper) => deeper.into(),
                None => Arc::new(sifted(side, semi)),
            };
            Some(LogicalPlan::Join(join))
        }
        _ => None,
    })
}

fn sifted(rows: &Arc<LogicalPlan>, semi: &Join) -> LogicalPlan {
    let (left, schema) = (Arc::clone(rows), Arc::clone(rows.schema()));
    LogicalPlan::Join(Join { left, schema, ..semi.clone() })
}
