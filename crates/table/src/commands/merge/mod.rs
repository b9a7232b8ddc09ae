//! MERGE, in three phases:
//!
//! 1. *Resolve* (`clauses`): evolve the schema, and turn each clause into a condition and values.
//! 2. *Match* (`matching`): evaluate the source once, keep the files that may hold its keys, and
//!    join once. Only the target columns that some expression names are read.
//! 3. *Rewrite* (`crate::rewrite`): choose each joined row's clause, and apply it in place.

mod clauses;
mod matching;

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_spark::plan::{Merge, MergeAction, MergeClause};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::optimize::commit_and_compact;
use super::{frames, report};
use crate::job::{Job, Metrics, Parameters, predicate, total_size};
use crate::rewrite::MergeSource;
use crate::sink::Outcome;
use crate::{CommandContext, Result, Table};

/// The rows of a source, once it has been evaluated. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct KeptSource(Arc<OnceCell<Arc<MergeSource>>>);

/// Which rows of the join a clause is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Both,
    SourceOnly,
    TargetOnly,
}

/// Returns one row: the affected, updated, deleted and inserted counts.
///
/// `kept` holds the source's rows for a later run of the same statement.
pub async fn merge(
    table: &Table,
    merge: &Merge,
    kept: &KeptSource,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let references = frames::clauses_of_merge(merge);
    let frames =
        frames::locate((&merge.target, table), Some(&merge.source), references, cx).await?;
    let (rows, cx) =
        (cx.rows(&merge.source).await?, CommandContext { frames: Some(&frames), ..cx });
    // A source that reads the target must be evaluated again whenever the target moves on.
    let kept = if cx.versions.queried(table.log.location()).is_some() {
        &KeptSource::default()
    } else {
        kept
    };
    let mut job = Job::begin(table, cx)?;
    if job.skips_batch()? {
        return Counts::default().report();
    }
    let resolved = clauses::resolve(merge, &rows, table, &mut job).await?;
    let evaluate = async || MergeSource::evaluate(&rows, &job).await.map(Arc::new);
    let source = kept.0.get_or_try_init(evaluate).await?;
    let materialized = job.millis();
    let (rows, rewrite) = matching::join(merge, resolved, source, &mut job).await?;
    let outcome = rewrite.run(rows, &mut job).await?;

    let counts = Counts::new(merge, &outcome);
    let mut metrics = counts.metrics(&outcome);
    metrics.push(("numSourceRows", source.rows as i64));
    metrics.push(("materializeSourceTimeMs", materialized));
    metrics.extend(report::cost_metrics(&outcome, job.millis()));
    commit_and_compact(job, "MERGE", parameters(merge), metrics, outcome).await?;
    counts.report()
}

fn all_clauses(merge: &Merge) -> impl Iterator<Item = (Side, &MergeClause)> {
    let sides = [
        (Side::Both, &merge.matched),
        (Side::SourceOnly, &merge.not_matched),
        (Side::TargetOnly, &merge.not_matched_by_source),
    ];
    sides.into_iter().flat_map(|(side, clauses)| clauses.iter().map(move |clause| (side, clause)))
}

fn parameters(merge: &Merge) -> Parameters {
    let list = |clauses: &[MergeClause]| Value::from_iter(clauses.iter().map(logged));
    vec![
        predicate(Some(&merge.condition)),
        ("matchedPredicates", list(&merge.matched).to_string().into()),
        ("notMatchedPredicates", list(&merge.not_matched).to_string().into()),
        ("notMatchedBySourcePredicates", list(&merge.not_matched_by_source).to_string().into()),
    ]
}

fn logged(clause: &MergeClause) -> Value {
    let action = match clause.action {
        MergeAction::Delete => "delete",
        MergeAction::UpdateAll | MergeAction::Update(_) => "update",
        MergeAction::InsertAll | MergeAction::Insert(_) => "insert",
    };
    match &clause.condition {
        Some(condition) => json!({"predicate": condition.redacted(), "actionType": action}),
        None => json!({"actionType": action}),
    }
}

#[derive(Default)]
struct Counts {
    matched_updated: i64,
    matched_deleted: i64,
    unmatched_updated: i64,
    unmatched_deleted: i64,
    inserted: i64,
}

impl Counts {
    fn new(merge: &Merge, outcome: &Outcome) -> Self {
        let mut counts = Self::default();
        for ((side, clause), rows) in all_clauses(merge).zip(&outcome.rows_by_clause) {
            *match (side, &clause.action) {
                (Side::SourceOnly, _) => &mut counts.inserted,
                (Side::Both, MergeAction::Delete) => &mut counts.matched_deleted,
                (Side::Both, _) => &mut counts.matched_updated,
                (Side::TargetOnly, MergeAction::Delete) => &mut counts.unmatched_deleted,
                (Side::TargetOnly, _) => &mut counts.unmatched_updated,
            } += rows;
        }
        counts
    }

    fn updated(&self) -> i64 {
        self.matched_updated + self.unmatched_updated
    }

    fn deleted(&self) -> i64 {
        self.matched_deleted + self.unmatched_deleted
    }

    fn report(&self) -> Result<RecordBatch> {
        report::counts([
            ("num_affected_rows", self.updated() + self.deleted() + self.inserted),
            ("num_updated_rows", self.updated()),
            ("num_deleted_rows", self.deleted()),
            ("num_inserted_rows", self.inserted),
        ])
    }

    fn metrics(&self, outcome: &Outcome) -> Metrics {
        let [added, removed, updated] = outcome.vector_counts();
        vec![
            ("numTargetRowsCopied", outcome.rows_copied),
            ("numTargetRowsInserted", self.inserted),
            ("numTargetRowsUpdated", self.updated()),
            ("numTargetRowsDeleted", self.deleted()),
            ("numTargetRowsMatchedUpdated", self.matched_updated),
            ("numTargetRowsMatchedDeleted", self.matched_deleted),
            ("numTargetRowsNotMatchedBySourceUpdated", self.unmatched_updated),
            ("numTargetRowsNotMatchedBySourceDeleted", self.unmatched_deleted),
            ("numOutputRows", outcome.rows_written),
            ("numTargetFilesAdded", outcome.added.len() as i64),
            ("numTargetBytesAdded", total_size(&outcome.added)),
            ("numTargetFilesRemoved", outcome.files_dropped()),
            ("numTargetBytesRemoved", outcome.bytes_dropped()),
            ("numTargetChangeFilesAdded", outcome.changes.len() as i64),
            ("numTargetDeletionVectorsAdded", added),
            ("numTargetDeletionVectorsRemoved", removed),
            ("numTargetDeletionVectorsUpdated", updated),
        ]
    }
}
