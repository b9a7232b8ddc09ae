//! MERGE's second phase: the files that may match, and the one join with them.

use std::sync::Arc;

use arrow::compute::{cast, concat};
use bayou_spark::plan::{Merge, MergeAction, MergeClause};
use datafusion::common::runtime::SpawnedTask;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, JoinType, LogicalPlanBuilder, Operator, ident, lit, when,
};

use super::Side;
use super::clauses::Resolved;
use crate::Result;
use crate::job::Job;
use crate::rewrite::{MergeSource, Rewrite, SOURCE_ROW};
use crate::scan::{FILE, KeySet, is_static};
use crate::schema::column_index;

pub async fn join(
    merge: &Merge,
    resolved: Resolved,
    source: &Arc<MergeSource>,
    job: &mut Job<'_>,
) -> Result<(LogicalPlanBuilder, Rewrite)> {
    let Resolved { on, clauses } = resolved;
    let (inserts, sweeps) =
        (!merge.not_matched.is_empty(), !merge.not_matched_by_source.is_empty());
    let candidates = if !sweeps {
        let keys = key_sets(&on, source, job).await?;
        job.candidates(&on, keys).await?
    } else if inserts || !merge.matched.is_empty() {
        job.candidates(&lit(true), Vec::new()).await?
    } else {
        let conditions = clauses.iter().map(|(_, condition, _)| condition.clone());
        job.candidates(&conditions.reduce(Expr::or).unwrap_or(lit(true)), Vec::new()).await?
    };

    let join_type = match (inserts, sweeps) {
        (false, false) => JoinType::Inner,
        (false, true) => JoinType::Left,
        (true, false) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    let mut rows = job.scan(&candidates)?.join_on(source.plan()?, join_type, [on])?;
    let (in_target, in_source) = (ident(FILE).is_not_null(), ident(SOURCE_ROW).is_not_null());
    let matched = in_target.clone().and(in_source.clone());

    let mut rewrite = Rewrite::new(candidates).joined_with(source.clone());
    match merge.matched.as_slice() {
        [] if !sweeps => rows = rows.filter(ident(FILE).is_null())?,
        // However many source rows ask for it, the row is deleted once.
        [MergeClause { condition: None, action: MergeAction::Delete }] => {}
        _ => rewrite = rewrite.refusing_repeats(matched.clone()),
    }
    for (side, condition, effect) in clauses {
        let applies = match side {
            Side::Both => matched.clone(),
            Side::SourceOnly => !in_target.clone(),
            Side::TargetOnly => !in_source.clone(),
        };
        // CASE, unlike AND, keeps a condition from failing on rows that it is not for.
        let condition =
            if condition == lit(true) { applies } else { when(applies, condition).end()? };
        rewrite = rewrite.when(condition, effect);
    }
    Ok((rows, rewrite))
}

/// For each `target column = source expression` in ON, the values that the source has.
async fn key_sets(on: &Expr, source: &MergeSource, job: &Job<'_>) -> Result<Vec<KeySet>> {
    let of_source = |expr: &Expr| {
        is_static(expr)
            && expr.column_refs().iter().all(|column| source.column(&column.name).is_some())
    };
    let mut tasks = Vec::new();
    for term in split_conjunction(on) {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { continue };
        for (target, key) in [(left, right), (right, left)] {
            let Some(index) = key_column(target, job).filter(|_| of_source(key)) else { continue };
            // A key that fails to compute is for the join to report, if the join gets to it.
            let Some(values) = source.values(key.as_ref().clone(), job.cx).await else {
                continue;
            };
            let data_type = job.shape.plain.field(index).data_type().clone();
            tasks.push(SpawnedTask::spawn(async move {
                let values = match values.iter().map(AsRef::as_ref).collect::<Vec<_>>().as_slice() {
                    [] => arrow::array::new_empty_array(&data_type),
                    pieces => cast(&concat(pieces)?, &data_type)?,
                };
                KeySet::new(index, &values)
            }));
        }
    }
    let mut sets = Vec::new();
    for task in tasks {
        sets.extend(task.await??);
    }
    Ok(sets)
}

/// The target column that `expr` is, perhaps widened from one integer type to another.
fn key_column(expr: &Expr, job: &Job<'_>) -> Option<usize> {
    match expr {
        Expr::Column(column) => column_index(column),
        Expr::Cast(Cast { expr, field }) if field.data_type().is_integer() => key_column(expr, job)
            .filter(|&index| job.shape.plain.field(index).data_type().is_integer()),
        _ => None,
    }
}
