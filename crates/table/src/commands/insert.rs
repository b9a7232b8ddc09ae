//! INSERT INTO, INSERT OVERWRITE and REPLACE WHERE.

use std::sync::Arc;

use bayou_log::Add;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use serde_json::json;

use super::delete::{Deleted, delete_rows, partition_condition};
use crate::job::{Job, Metrics, actions, total_size};
use crate::scan::Partitions;
use crate::sink::Outcome;
pub(super) use crate::write::Matching;
use crate::write::{Check, conform, evolve_for_insert, static_values};
use crate::{Clause, Engine, Error, Result, Rows, Table};

#[derive(Clone, Debug)]
pub struct Insert {
    pub mode: InsertMode,
    pub matching: Matching,
    /// `PARTITION (a = 1, b)`: a column with a constant is left out of the source.
    pub partition: Vec<(String, Option<Clause>)>,
    pub source: Rows,
}

#[derive(Clone, Debug)]
pub enum InsertMode {
    Append,
    Overwrite,
    ReplaceWhere(Clause),
}

pub async fn insert(table: &Table, insert: Insert, engine: Engine<'_>) -> Result<()> {
    let Insert { mode, matching, partition, source } = insert;
    let mut job = Job::begin(table, engine)?;
    if !matches!(mode, InsertMode::Append) {
        job.check_removable()?;
    }
    let constants = static_values(&partition, &job.shape, engine).await?;
    if let Some(schema) = evolve_for_insert(&source, &job.shape.declared, &matching, &constants)? {
        job.evolve(&schema, engine.options.auto_merge)?;
    }
    let plan = conform(&source, &job.shape.declared, &matching, &constants, engine)?;
    job.note_reads(&plan).await?;

    let name = if matches!(mode, InsertMode::Append) { "Append" } else { "Overwrite" };
    let mut parameters = vec![("mode", name.to_owned()), ("partitionBy", json!([]).to_string())];
    let dynamic = engine.options.dynamic_overwrite && !job.shape.partition.is_empty();
    let (written, deleted) = match mode {
        InsertMode::Append => (job.write(plan, Vec::new()).await?, None),
        InsertMode::Overwrite if dynamic => {
            let written = job.write(plan, Vec::new()).await?;
            let replaced = files_beside(&mut job, &written.added).await?;
            (written, Some(Deleted::whole(replaced)))
        }
        InsertMode::Overwrite => {
            let condition = partition_condition(&constants);
            parameters.extend(partition_text(&partition).map(|text| ("predicate", text)));
            let written = job.write(plan, Vec::new()).await?;
            (written, Some(delete_rows(&mut job, condition).await?))
        }
        InsertMode::ReplaceWhere(clause) => {
            let condition = engine.condition(Some(&clause), &job.shape.bindings(table)).await?;
            let (plan, check) = requiring(plan, &condition, &clause)?;
            parameters.push(("predicate", clause.text));
            let written = job.write(plan, vec![check]).await?;
            (written, Some(delete_rows(&mut job, condition).await?))
        }
    };

    let mut metrics = write_metrics(&written);
    metrics.extend(deleted.iter().flat_map(Deleted::removal_metrics));
    let Deleted { removed, outcome, .. } = deleted.unwrap_or_default();
    let added = written.added.into_iter().chain(outcome.added).collect();
    job.commit("WRITE", parameters, metrics, actions(&removed, added, table.log.now())).await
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
    let partitions = Partitions::of(added, &job.shape, job.engine.options.time_zone)?;
    job.files(Some(Arc::new(partitions))).await
}

/// Adds the column by which the writer refuses rows that REPLACE WHERE does not cover.
fn requiring(plan: LogicalPlan, condition: &Expr, clause: &Clause) -> Result<(LogicalPlan, Check)> {
    if condition.is_volatile() {
        let message = format!("REPLACE WHERE {} must be deterministic.", clause.text);
        return Err(Error::invalid("DELTA_NON_DETERMINISTIC_FUNCTION_NOT_SUPPORTED", message));
    }
    let columns = plan.schema().columns().into_iter().map(Expr::Column);
    let passes = condition.clone().alias("passes");
    let plan = LogicalPlanBuilder::from(plan).project(columns.chain([passes]))?.build()?;
    let message = format!(
        "A new row does not satisfy REPLACE WHERE {}. Filter the rows, or widen the condition.",
        clause.text
    );
    Ok((plan, Check { class: "DELTA_REPLACE_WHERE_MISMATCH", message }))
}

fn partition_text(partition: &[(String, Option<Clause>)]) -> Option<String> {
    let terms = partition.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let terms: Vec<_> = terms.map(|(name, value)| format!("({name} <=> {})", value.text)).collect();
    (!terms.is_empty()).then(|| terms.join(" AND "))
}
