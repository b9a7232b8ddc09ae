//! OPTIMIZE and REORG: commands that write the same rows again, in better files.
//!
//! Each chooses *bins*, groups of files within one partition (`bins`). A bin's rows are read in
//! order, or sorted along a Z curve (`zorder`), and written out as one.

mod bins;
mod metrics;
mod zorder;

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_log::{Action, Add, Log};
use bayou_spark::plan;
use bayou_spark::types::Typed;
use datafusion::physical_plan::ExecutionPlan;
use serde_json::json;

use self::bins::{Bin, Sizes};
use self::metrics::Summary;
use crate::job::{Job, Metrics, Parameters, predicate};
use crate::scan::Scan;
use crate::sink::{Outcome, SinkExec};
use crate::write::Destination;
use crate::{CommandContext, Error, Result, Table, limits};

pub use self::zorder::ByKey;

#[derive(Clone, Debug, Default)]
pub struct Optimize {
    pub condition: Option<plan::Expr>,
    pub zorder_by: Vec<Vec<String>>,
    /// On a clustered table, also takes the files that were clustered by other columns.
    pub full: bool,
}

/// Returns one row: the table's location and what was done.
pub async fn optimize(
    table: &Table,
    optimize: &Optimize,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let mut job = Job::begin(table, cx)?;
    let clustering = table.snapshot.clustering_columns()?;
    check_options(optimize, clustering.as_deref())?;
    let clustering = clustering.unwrap_or_default();
    let curve =
        zorder::columns(&[optimize.zorder_by.as_slice(), &clustering].concat(), &job.shape)?;
    let files = partition_files(&mut job, table, optimize.condition.as_ref()).await?;

    let names = |paths: &[Vec<String>]| {
        json!(paths.iter().map(|path| path.join(".")).collect::<Vec<_>>()).to_string()
    };
    let (sizes, partitions) = (Sizes::of(&job)?, bins::by_partition(&files, &job)?);
    let bins = match (curve.is_empty(), clustering.is_empty()) {
        (true, _) => {
            partitions.into_iter().flat_map(|files| bins::compaction(files, sizes)).collect()
        }
        (false, true) => partitions,
        (false, false) => {
            bins::clustering(partitions.concat(), &files, &names(&clustering), optimize.full, sizes)
        }
    };
    let mut parameters = vec![
        predicate(optimize.condition.as_ref()),
        ("zOrderBy", names(&optimize.zorder_by).into()),
        ("clusterBy", names(&clustering).into()),
        ("auto", false.into()),
    ];
    parameters.extend((!clustering.is_empty()).then(|| ("isFull", optimize.full.into())));
    let cube = (!clustering.is_empty()).then(|| names(&clustering));
    Rearrangement { files, bins, curve, cube, sizes }.run(job, "OPTIMIZE", parameters).await
}

/// `REORG TABLE .. APPLY (PURGE)`: rewrites the files that still hold deleted rows, dropped
/// columns, or values of a type that has since been widened.
pub async fn purge(
    table: &Table,
    condition: Option<&plan::Expr>,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let mut job = Job::begin(table, cx)?;
    let files = partition_files(&mut job, table, condition).await?;
    let (sizes, mut bins) = (Sizes::of(&job)?, Vec::new());
    for partition in bins::by_partition(&files, &job)? {
        bins.extend(bins::pack(bins::outdated(partition, &job).await?, sizes.largest));
    }
    let parameters = vec![predicate(condition), ("applyPurge", true.into())];
    Rearrangement { files, bins, curve: Vec::new(), cube: None, sizes }
        .run(job, "REORG", parameters)
        .await
}

/// Commits a change of rows, then runs auto compaction if the session or the table asks for it.
/// The change is committed by then, so a failure to compact is only a warning.
pub(super) async fn commit_and_compact(
    job: Job<'_>,
    operation: &str,
    parameters: Parameters,
    metrics: Metrics,
    outcome: Outcome,
) -> Result<()> {
    let (log, cx) = (job.log.clone(), job.cx);
    let compacts =
        cx.options.auto_compact.or(job.metadata.properties()?.auto_compact) == Some(true);
    job.commit(operation, parameters, metrics, outcome.into_actions(log.now())).await?;
    if compacts && let Err(error) = compact_small_files(&log, cx).await {
        tracing::warn!("The write is committed, but its auto compaction failed: {error}");
    }
    Ok(())
}

async fn compact_small_files(log: &Log, cx: CommandContext<'_>) -> Result<()> {
    let mut job = Job::on(log, log.snapshot().await?, cx)?;
    let (files, sizes) = (
        job.files(None).await?,
        Sizes { small: limits::FILE_BYTES / 2, largest: limits::FILE_BYTES },
    );
    let is_crowded = |files: &Bin| {
        files.iter().filter(|file| file.size < sizes.small).count() >= cx.options.auto_compact_files
    };
    let crowded = bins::by_partition(&files, &job)?.into_iter().filter(is_crowded);
    let bins = crowded.flat_map(|files| bins::compaction(files, sizes)).collect();
    let parameters = vec![
        predicate(None),
        ("zOrderBy", "[]".into()),
        ("clusterBy", "[]".into()),
        ("auto", true.into()),
    ];
    Rearrangement { files, bins, curve: Vec::new(), cube: None, sizes }
        .run(job, "OPTIMIZE", parameters)
        .await
        .map(drop)
}

fn check_options(optimize: &Optimize, clustering: Option<&[Vec<String>]>) -> Result<()> {
    let (class, message) = match clustering {
        Some(_) if !optimize.zorder_by.is_empty() => (
            "DELTA_CLUSTERING_WITH_ZORDER_BY",
            "OPTIMIZE orders a clustered table by its own columns. Leave ZORDER BY out.",
        ),
        Some(_) if optimize.condition.is_some() => (
            "DELTA_CLUSTERING_WITH_PARTITION_PREDICATE",
            "A clustered table has no partitions. Leave WHERE out.",
        ),
        None | Some([]) if optimize.full => (
            "DELTA_OPTIMIZE_FULL_NOT_SUPPORTED",
            "OPTIMIZE FULL needs a table with clustering columns.",
        ),
        _ => return Ok(()),
    };
    Err(Error::invalid(class, message))
}

async fn partition_files(
    job: &mut Job<'_>,
    table: &Table,
    condition: Option<&plan::Expr>,
) -> Result<Vec<Add>> {
    let condition = job.cx.condition(condition, &job.shape.bindings(table)).await?;
    if !job.is_on_partitions(&condition) {
        let others = crate::write::inputs(&condition)
            .into_iter()
            .filter(|column| !job.shape.partition.contains(column));
        let others: Vec<_> = others
            .map(|column| format!(", not '{}'", job.shape.plain.field(column).name()))
            .collect();
        let partitions = job.metadata.partition_columns.join(", ");
        let message =
            format!("WHERE may use only the partition columns [{partitions}]{}.", others.concat());
        return Err(Error::invalid("DELTA_NON_PARTITION_COLUMN_REFERENCE", message));
    }
    let candidates = job.candidates(&condition, Vec::new()).await?;
    job.partitions_matching(&candidates.adds, &condition)
}

struct Rearrangement {
    /// The files considered, which the ids in `bins` point into.
    files: Vec<Add>,
    bins: Vec<Bin>,
    curve: Vec<Typed>,
    /// The clustering columns, with which the new files are tagged.
    cube: Option<String>,
    sizes: Sizes,
}

impl Rearrangement {
    async fn run(
        self,
        job: Job<'_>,
        operation: &str,
        parameters: Parameters,
    ) -> Result<RecordBatch> {
        let started = job.log.now() - job.millis();
        let shape = job.shape.with_row_ids(&job.metadata)?;
        // A packed bin makes one file, so that a second OPTIMIZE finds nothing to do.
        let file_bytes = if self.curve.is_empty() { u64::MAX } else { self.sizes.largest };
        let destination = Arc::new(Destination {
            shape: shape.clone(),
            file_bytes,
            data_change: false,
            ..job.destination()?
        });
        let mut plans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
        for bin in &self.bins {
            let scan = Scan::of_files(&job, shape.clone(), bin.clone());
            plans.push(match self.curve.is_empty() {
                true => SinkExec::over(scan.in_order()?, destination.clone())?,
                false => zorder::sorted(scan, bin, &self.curve, destination.clone(), &job).await?,
            });
        }
        let rows = self.bins.iter().flatten().filter_map(|file| file.rows);
        tracing::trace!(name: "rows_written", total = rows.fold(0, u64::saturating_add));
        let mut added = job.run(plans, job.cx.engine.cores()).await?.added;
        if let Some(columns) = &self.cube {
            bins::tag_as_cube(&mut added, columns);
        }

        let removed: Vec<Add> = self
            .bins
            .iter()
            .flatten()
            .filter_map(|file| self.files.get(file.id as usize))
            .cloned()
            .collect();
        job.check_balance(&removed, 0, [&added, &[]]).await?;
        let partitions: std::collections::HashSet<_> =
            self.bins.iter().flatten().map(|file| &file.partition).collect();
        let summary = Summary {
            added: &added,
            removed: &removed,
            considered: self.files.len(),
            partitions: partitions.len(),
            bins: self.bins.len(),
            zorder: !self.curve.is_empty() && self.cube.is_none(),
        };
        let (metrics, report) = (summary.metrics(), summary.report(&job, started)?);
        let removes = removed.iter().map(|add| Action::Remove(add.remove(job.log.now(), false)));
        let actions = removes.chain(added.into_iter().map(Action::Add)).collect();
        job.commit(operation, parameters, metrics, actions).await?;
        Ok(report)
    }
}
