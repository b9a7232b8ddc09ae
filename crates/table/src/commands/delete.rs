//! DELETE and TRUNCATE.

use arrow::array::RecordBatch;
use bayou_log::Add;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::report;
use crate::job::{Job, Metrics, actions, predicate, total_size};
use crate::rewrite::{Effect, Rewrite};
use crate::schema::column;
use crate::sink::Outcome;
use crate::write::{Constant, static_values};
use crate::{Clause, Engine, Result, Table};

/// Deletes the rows that match `condition`, and returns how many there were.
pub async fn delete(
    table: &Table,
    condition: Option<&Clause>,
    engine: Engine<'_>,
) -> Result<RecordBatch> {
    let mut job = Job::begin(table, engine)?;
    job.check_removable()?;
    let resolved = engine.condition(condition, &job.shape.bindings(table)).await?;
    let deleted = delete_rows(&mut job, resolved).await?;

    let mut metrics = deleted.removal_metrics();
    metrics.extend(job.rewrite_metrics(&deleted.outcome));
    let actions = actions(&deleted.removed, deleted.outcome.added, table.log.now());
    job.commit("DELETE", vec![predicate(condition)], metrics, actions).await?;
    // Delta answers -1 when it drops whole files that have no row count.
    report::counts([("num_affected_rows", deleted.rows.unwrap_or(-1))])
}

/// Deletes every row, or those of the partitions named.
pub async fn truncate(
    table: &Table,
    partition: &[(String, Option<Clause>)],
    engine: Engine<'_>,
) -> Result<()> {
    let mut job = Job::begin(table, engine)?;
    job.check_removable()?;
    let constants = static_values(partition, &job.shape, engine).await?;
    let Deleted { removed, outcome, .. } =
        delete_rows(&mut job, partition_condition(&constants)).await?;
    let metrics =
        vec![("numRemovedFiles", removed.len() as i64), ("executionTimeMs", job.millis())];
    job.commit("TRUNCATE", vec![], metrics, actions(&removed, outcome.added, table.log.now())).await
}

#[derive(Default)]
pub(super) struct Deleted {
    pub removed: Vec<Add>,
    /// The files that hold the surviving rows of those removed.
    pub outcome: Outcome,
    pub rows: Option<i64>,
}

impl Deleted {
    pub fn whole(removed: Vec<Add>) -> Self {
        let rows = removed.iter().try_fold(0, |sum: i64, add| sum.checked_add(add.num_records()?));
        Self { removed, outcome: Outcome::default(), rows }
    }

    pub fn removal_metrics(&self) -> Metrics {
        let mut metrics = vec![
            ("numRemovedFiles", self.removed.len() as i64),
            ("numRemovedBytes", total_size(&self.removed)),
            ("numCopiedRows", self.outcome.rows_copied),
        ];
        metrics.extend(self.rows.map(|rows| ("numDeletedRows", rows)));
        metrics
    }
}

/// Removes the rows that match `condition`. When it needs only partition values, no data is read.
pub(super) async fn delete_rows(job: &mut Job<'_>, condition: Expr) -> Result<Deleted> {
    let candidates = job.candidates(&condition, Vec::new()).await?;
    if let Some(matching) = job.partitions_matching(&candidates.adds, &condition)? {
        return Ok(Deleted::whole(matching));
    }
    let rows = job.scan(&candidates)?.filter(condition)?;
    let rewrite = Rewrite::new(candidates).when(lit(true), Effect::Delete);
    let (removed, outcome) = rewrite.run(rows, job).await?;
    Ok(Deleted { removed, rows: Some(outcome.rows_by_clause.iter().sum()), outcome })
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
