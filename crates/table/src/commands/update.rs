//! UPDATE.

use arrow::array::RecordBatch;
use bayou_spark::plan::Update;
use datafusion::logical_expr::lit;

use super::optimize::commit_and_compact;
use super::{frames, report};
use crate::job::{Job, predicate};
use crate::rewrite::{Effect, Rewrite};
use crate::write::{Assigner, Missing, resolve_assignments};
use crate::{CommandContext, Result, Table};

/// Changes the rows that match `condition`, and returns how many there were.
pub async fn update(table: &Table, update: &Update, cx: CommandContext<'_>) -> Result<RecordBatch> {
    let (assignments, condition) = (&update.assignments, update.condition.as_ref());
    let clauses = frames::clauses_of(&update.condition, assignments);
    let frames = frames::locate((&update.target, table), None, clauses, cx).await?;
    let cx = CommandContext { frames: Some(&frames), ..cx };
    let mut job = Job::begin(table, cx)?;
    if job.skips_batch()? {
        return report::counts([("num_affected_rows", 0)]);
    }
    job.check_removable()?;
    let scope = job.shape.bindings(table);
    let resolved = cx.condition(condition, &scope).await?;
    let values =
        resolve_assignments(assignments, table, job.shape.declared.fields(), &scope, false, cx)
            .await?;
    let values = Assigner::new(&job.shape, cx, Missing::Refuse).update(&values)?;

    let candidates = job.candidates(&resolved, Vec::new()).await?;
    let rows = job.scan(&candidates)?.filter(resolved)?;
    let rewrite = Rewrite::new(candidates).when(lit(true), Effect::Update(values));
    let outcome = rewrite.run(rows, &mut job).await?;

    let updated = outcome.rows_by_clause.iter().sum();
    let mut metrics = vec![
        ("numRemovedFiles", outcome.files_dropped()),
        ("numRemovedBytes", outcome.bytes_dropped()),
        ("numCopiedRows", outcome.rows_copied),
        ("numUpdatedRows", updated),
    ];
    metrics.extend(report::rewrite_metrics(&outcome, job.millis()));
    commit_and_compact(job, "UPDATE", vec![predicate(condition)], metrics, outcome).await?;
    report::counts([("num_affected_rows", updated)])
}
