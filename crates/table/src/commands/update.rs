//! UPDATE.

use arrow::array::RecordBatch;
use datafusion::logical_expr::lit;

use super::optimize::compact_if_asked;
use super::report;
use crate::job::{Job, predicate, total_size};
use crate::rewrite::{Effect, Rewrite};
use crate::write::{Assigner, Missing, target_path};
use crate::{Assignment, Clause, Engine, Result, Table};

/// Changes the rows that match `condition`, and returns how many there were.
pub async fn update(
    table: &Table,
    assignments: &[Assignment],
    condition: Option<&Clause>,
    engine: Engine<'_>,
) -> Result<RecordBatch> {
    let mut job = Job::begin(table, engine)?;
    job.check_removable()?;
    let scope = job.shape.bindings(table);
    let resolved = engine.condition(condition, &scope).await?;
    let mut values = Vec::new();
    for Assignment { column, value } in assignments {
        let path = target_path(column, &table.qualifier, job.shape.declared.fields())?;
        values.push((path, engine.dialect.resolve(value, &scope).await?));
    }
    let values = Assigner::new(&job.shape, engine, Missing::Refuse).update(&values)?;

    let candidates = job.candidates(&resolved, Vec::new()).await?;
    let rows = job.scan(&candidates)?.filter(resolved)?;
    let rewrite = Rewrite::new(candidates).when(lit(true), Effect::Update(values));
    let outcome = rewrite.run(rows, &mut job).await?;

    let updated = outcome.rows_by_clause.iter().sum();
    let mut metrics = vec![
        ("numRemovedFiles", outcome.files_dropped()),
        ("numRemovedBytes", total_size(&outcome.removed) - total_size(&outcome.marked)),
        ("numCopiedRows", outcome.rows_copied),
        ("numUpdatedRows", updated),
    ];
    metrics.extend(report::rewrite_metrics(&outcome, job.millis()));
    job.commit(
        "UPDATE",
        vec![predicate(condition)],
        metrics,
        outcome.into_actions(table.log.now()),
    )
    .await?;
    compact_if_asked(&table.log, engine).await;
    report::counts([("num_affected_rows", updated)])
}
