//! OPTIMIZE: packs each partition's small files into large ones, or sorts it along a Z curve.

mod metrics;
mod zorder;

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_log::{Action, Add};
use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlan;
use indexmap::IndexMap;
use serde_json::json;

use self::metrics::Summary;
use crate::job::{Job, predicate};
use crate::scan::{DataFile, Scan};
use crate::sink::SinkExec;
use crate::write::Destination;
use crate::{Clause, Engine, Error, Result, Table, limits};

/// Returns one row: the table's location and what was done.
pub async fn optimize(
    table: &Table,
    condition: Option<&Clause>,
    zorder_by: &[Vec<String>],
    engine: Engine<'_>,
) -> Result<RecordBatch> {
    let started = table.log.now();
    let mut job = Job::begin(table, engine)?;
    let curve = zorder::columns(zorder_by, &job.shape)?;
    let resolved = engine.condition(condition, &job.shape.bindings(table)).await?;
    let candidates = job.candidates(&resolved, Vec::new()).await?;
    let Some(considered) = job.partitions_matching(&candidates.adds, &resolved)? else {
        let message = format!(
            "OPTIMIZE ... WHERE may use only the partition columns [{}].",
            job.metadata.partition_columns.join(", ")
        );
        return Err(Error::invalid("DELTA_NON_PARTITION_COLUMN_REFERENCE", message));
    };

    let target =
        job.metadata.properties()?.target_file_size.unwrap_or(limits::OPTIMIZED_FILE_BYTES);
    let largest = engine.options.optimize_max_file_size.unwrap_or(target);
    let small = engine.options.optimize_min_file_size.unwrap_or(target);
    let mut partitions = IndexMap::<Vec<ScalarValue>, Vec<DataFile>>::new();
    for file in job.data_files(&considered)? {
        partitions.entry(file.partition.clone()).or_default().push(file);
    }
    let pack = |files| if curve.is_empty() { bins(files, small, largest) } else { vec![files] };
    let packed: Vec<_> =
        partitions.into_values().map(pack).filter(|bins| !bins.is_empty()).collect();

    // A bin makes one file, so that a second OPTIMIZE finds nothing to do.
    let file_bytes = if curve.is_empty() { u64::MAX } else { largest };
    let destination =
        Arc::new(Destination { file_bytes, data_change: false, ..job.destination()? });
    let mut plans: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
    for bin in packed.iter().flatten() {
        let scan = Scan::of_files(&job, bin.clone());
        let rows = if curve.is_empty() {
            scan.in_order()?
        } else {
            zorder::sorted(scan, bin, &curve, &job).await?
        };
        plans.push(Arc::new(SinkExec::new(rows, destination.clone())));
    }
    let added = job.run(plans, engine.cores()).await?.added;

    let rewritten = packed.iter().flatten().flatten();
    let removed: Vec<Add> =
        rewritten.filter_map(|file| considered.get(file.id as usize)).cloned().collect();
    let summary = Summary {
        added: &added,
        removed: &removed,
        considered: considered.len(),
        partitions: packed.len(),
        bins: packed.iter().map(Vec::len).sum(),
        zorder: !curve.is_empty(),
    };
    let (metrics, report) = (summary.metrics(), summary.report(&job, started)?);
    let names: Vec<_> = zorder_by.iter().map(|path| path.join(".")).collect();
    let parameters = vec![
        predicate(condition),
        ("zOrderBy", json!(names).to_string()),
        ("clusterBy", "[]".into()),
        ("auto", "false".into()),
    ];
    let removes = removed.iter().map(|add| Action::Remove(add.remove(table.log.now(), false)));
    let actions = removes.chain(added.into_iter().map(Action::Add)).collect();
    job.commit("OPTIMIZE", parameters, metrics, actions).await?;
    Ok(report)
}

/// Groups of two or more small files, of `largest` bytes at most.
fn bins(mut files: Vec<DataFile>, small: u64, largest: u64) -> Vec<Vec<DataFile>> {
    files.retain(|file| file.size < small);
    files.sort_by_key(|file| file.size);
    let (mut bins, mut size) = (Vec::<Vec<DataFile>>::new(), 0u64);
    for file in files {
        size = size.saturating_add(file.size);
        match bins.last_mut() {
            Some(bin) if size <= largest => bin.push(file),
            _ => {
                size = file.size;
                bins.push(vec![file]);
            }
        }
    }
    bins.retain(|bin| bin.len() > 1);
    // Rows that arrived together stay together, which keeps row-group statistics useful.
    bins.iter_mut().for_each(|bin| bin.sort_by_key(|file| file.id));
    bins
}
