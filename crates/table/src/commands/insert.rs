//! INSERT INTO, INSERT OVERWRITE and REPLACE WHERE.

use std::sync::Arc;

use bayou_log::Add;
use bayou_spark::plan::{self, InsertColumns, InsertMode, Loader, PartitionSpec};
use datafusion::logical_expr::Expr;
use serde_json::json;

use super::delete::{delete_rows, partition_condition, removal_metrics};
use super::optimize::commit_and_compact;
use crate::job::{Job, Metrics, Parameters, total_size};
use crate::scan::Partitions;
use crate::sink::Outcome;
use crate::write::{Check, Conformed, defaults, evolve_for_insert, static_values};
use crate::{CommandContext, Error, InputRows, Result, Table};

#[derive(Clone, Debug)]
pub struct Insertion {
    pub mode: InsertMode,
    pub matching: InsertColumns,
    /// `PARTITION (a = 1, b)`: a column with a constant is left out of the source.
    pub partition: PartitionSpec,
    pub source: InputRows,
}

impl Insertion {
    /// Resolves the statement's rows, and joins its mode with the option `replaceWhere`.
    pub async fn of(insert: &plan::Insert, cx: CommandContext<'_>) -> Result<Self> {
        if cx.options.overwrite_schema && matches!(insert.mode, InsertMode::Overwrite) {
            return Err(Error::refused(
                "overwriteSchema on an insert",
                "Use saveAsTable or REPLACE",
            ));
        }
        let mode = match (&insert.mode, &cx.options.replace_where) {
            (InsertMode::Overwrite, Some(text)) => InsertMode::ReplaceWhere(cx.parse(text)?),
            (InsertMode::ReplaceWhere(_), Some(_)) => {
                let message = "The overwrite has a condition of its own. Leave replaceWhere out.";
                return Err(Error::invalid("DELTA_REPLACE_WHERE_IN_OVERWRITE", message));
            }
            (own, _) => own.clone(),
        };
        let (matching, partition) = (insert.columns.clone(), insert.partition.clone());
        Ok(Self { mode, matching, partition, source: defaults::rows(&insert.source, cx).await? })
    }
}

pub async fn insert(table: &Table, insert: Insertion, cx: CommandContext<'_>) -> Result<()> {
    let mode = if matches!(insert.mode, InsertMode::Append) { "Append" } else { "Overwrite" };
    let parameters = vec![("mode", mode.into()), ("partitionBy", json!([]).to_string().into())];
    write(Job::begin(table, cx)?, insert, &table.qualifier, "WRITE", parameters).await
}

pub(super) async fn write(
    mut job: Job<'_>,
    insert: Insertion,
    qualifier: &[String],
    operation: &str,
    mut parameters: Parameters,
) -> Result<()> {
    let (Insertion { mode, matching, partition, source }, cx) = (insert, job.cx);
    if job.skips_batch()? {
        return Ok(());
    }
    let is_append = matches!(mode, InsertMode::Append);
    if !is_append && !cx.options.rearranges {
        job.check_removable()?;
    }
    let constants = static_values(&partition, &job.shape, cx).await?;
    if let Some(schema) =
        evolve_for_insert(&source, &job.shape.declared, &matching, &constants, job.widens()?)?
    {
        job.evolve(&schema, cx.options.auto_merge, matches!(mode, InsertMode::Overwrite))?;
    }
    let rows = job.conform(&source, &matching, &constants).await?;

    let dynamic = cx.options.dynamic_overwrite && !job.shape.partition.is_empty();
    let (mut outcome, deleted) = match mode {
        InsertMode::Append => (job.write(rows, false).await?, None),
        InsertMode::Overwrite if dynamic => {
            let written = job.write(rows, false).await?;
            let replaced = files_beside(&mut job, &written.added).await?;
            (written, Some(Outcome::of_removing(replaced)))
        }
        InsertMode::Overwrite => {
            parameters.extend(partition_text(&partition).map(|text| ("predicate", text.into())));
            let written = job.write(rows, false).await?;
            (written, Some(delete_rows(&mut job, partition_condition(&constants)).await?))
        }
        InsertMode::ReplaceWhere(clause) => {
            let (rows, condition) = confine(&job, rows, &clause, qualifier).await?;
            parameters.push(("predicate", shown(&clause, cx).into()));
            let deleted = delete_rows(&mut job, condition).await?;
            // Once a commit has change files, they must hold all of its changes.
            (job.write(rows, !deleted.changes.is_empty()).await?, Some(deleted))
        }
    };

    let mut metrics = write_metrics(&outcome);
    metrics.extend(deleted.iter().flat_map(removal_metrics));
    outcome.absorb(deleted.unwrap_or_default());
    if cx.options.rearranges {
        return job.commit_rearranged(operation, parameters, metrics, outcome).await;
    }
    let (operation, parameters) = match (cx.options.loader, &cx.options.app_version) {
        (Some(Loader::Stream), Some((id, batch))) => {
            metrics.retain(|(name, _)| name.starts_with("numOutput"));
            metrics.push(("numAddedFiles", outcome.added.len() as i64));
            metrics.push(("numRemovedFiles", outcome.files_dropped()));
            let mode = if is_append { "Append" } else { "Complete" };
            let named = [("outputMode", mode), ("queryId", id), ("epochId", &batch.to_string())];
            ("STREAMING UPDATE", named.map(|(name, value)| (name, value.into())).into())
        }
        (Some(Loader::CopyInto), _) => ("COPY INTO", Vec::new()),
        _ => (operation, parameters),
    };
    commit_and_compact(job, operation, parameters, metrics, outcome).await
}

/// Resolves the condition of REPLACE WHERE, and requires it of the new rows.
pub(super) async fn confine(
    job: &Job<'_>,
    rows: Conformed,
    clause: &plan::Expr,
    qualifier: &[String],
) -> Result<(Conformed, Expr)> {
    let condition = job.cx.condition(Some(clause), &job.shape.bindings_under(qualifier)).await?;
    if condition.is_volatile() {
        let message = format!("REPLACE WHERE {} must be deterministic.", shown(clause, job.cx));
        return Err(Error::invalid("DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED", message));
    }
    let rule = format!("REPLACE WHERE ({})", shown(clause, job.cx));
    let check = Check::showing("DELTA_REPLACE_WHERE_MISMATCH", &rule, &condition, &job.shape);
    Ok((rows.requiring(condition.clone(), check)?, condition))
}

pub(super) fn write_metrics(written: &Outcome) -> Metrics {
    vec![
        ("numFiles", written.added.len() as i64),
        ("numOutputRows", written.rows_written),
        ("numOutputBytes", total_size(&written.added)),
    ]
}

/// The table's files in the partitions that `added` goes to.
async fn files_beside(job: &mut Job<'_>, added: &[Add]) -> Result<Vec<Add>> {
    if added.is_empty() {
        return Ok(Vec::new());
    }
    let partitions = Partitions::of(added, &job.shape, job.cx.options.time_zone)?;
    job.files(Some(Arc::new(partitions))).await
}

fn partition_text(partition: &[(String, Option<plan::Expr>)]) -> Option<String> {
    let terms = partition.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let terms: Vec<_> =
        terms.map(|(name, value)| format!("({name} <=> {})", value.redacted())).collect();
    (!terms.is_empty()).then(|| terms.join(" AND "))
}

/// The option `replaceWhere` is shown as it was written, unless it holds a key.
fn shown(condition: &plan::Expr, cx: CommandContext<'_>) -> String {
    let redacted = condition.redacted();
    cx.options
        .replace_where
        .clone()
        .filter(|_| redacted == condition.to_string())
        .unwrap_or(redacted)
}
