//! DELETE and TRUNCATE.

use arrow::array::RecordBatch;
use bayou_spark::plan;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::{frames, report};
use crate::job::{Job, Metrics, predicate};
use crate::rewrite::{Effect, Rewrite};
use crate::schema::column;
use crate::sink::Outcome;
use crate::write::{Constant, static_values};
use crate::{CommandContext, Result, Table};

/// Deletes the rows that match `condition`, and returns how many there were.
pub async fn delete(
    table: &Table,
    delete: &plan::Delete,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let condition = delete.condition.as_ref();
    let frames =
        frames::locate((&delete.target, table), None, condition.into_iter().collect(), cx).await?;
    let cx = CommandContext { frames: Some(&frames), ..cx };
    let mut job = Job::begin(table, cx)?;
    if job.skips_batch()? {
        return report::counts([("num_affected_rows", 0)]);
    }
    job.check_removable()?;
    let resolved = cx.condition(condition, &job.shape.bindings(table)).await?;
    let outcome = delete_rows(&mut job, resolved).await?;

    let (mut metrics, rows) = (removal_metrics(&outcome), outcome.rows_by_clause.first().copied());
    metrics.extend(report::rewrite_metrics(&outcome, job.millis()));
    job.commit(
        "DELETE",
        vec![predicate(condition)],
        metrics,
        outcome.into_actions(table.log.now()),
    )
    .await?;
    // Delta answers -1 when it drops whole files that have no row count.
    report::counts([("num_affected_rows", rows.unwrap_or(-1))])
}

/// Deletes every row, or those of the partitions named.
pub async fn truncate(
    table: &Table,
    partition: &[(String, Option<plan::Expr>)],
    cx: CommandContext<'_>,
) -> Result<()> {
    let mut job = Job::begin(table, cx)?;
    job.check_removable()?;
    let constants = static_values(partition, &job.shape, cx).await?;
    let outcome = delete_rows(&mut job, partition_condition(&constants)).await?;
    let metrics =
        vec![("numRemovedFiles", outcome.removed.len() as i64), ("executionTimeMs", job.millis())];
    job.commit("TRUNCATE", vec![], metrics, outcome.into_actions(table.log.now())).await
}

pub(super) fn removal_metrics(outcome: &Outcome) -> Metrics {
    let mut metrics = vec![
        ("numRemovedFiles", outcome.files_dropped()),
        ("numRemovedBytes", outcome.bytes_dropped()),
        ("numCopiedRows", outcome.rows_copied),
    ];
    metrics.extend(outcome.rows_by_clause.first().map(|&rows| ("numDeletedRows", rows)));
    metrics
}

/// Removes the rows that match `condition`. When it needs only partition values, no data is read.
pub(super) async fn delete_rows(job: &mut Job<'_>, condition: Expr) -> Result<Outcome> {
    let candidates = job.candidates(&condition, Vec::new()).await?;
    if job.is_on_partitions(&condition) {
        return Ok(Outcome::of_removing(job.partitions_matching(&candidates.adds, &condition)?));
    }
    let rows = job.scan(&candidates)?.filter(condition)?;
    Rewrite::new(candidates).when(lit(true), Effect::Delete).run(rows, job).await
}

pub(super) fn partition_condition(constants: &[Constant]) -> Expr {
    let equal = |constant: &Constant| {
        binary_expr(
            column(constant.column),
            Operator::IsNotDistinctFrom,
            lit(constant.value.clone()),
        )
    };
    constants.iter().map(equal).reduce(Expr::and).unwrap_or(lit(true))
}
