//! `bayou inspect`: the state of one version of a table. Nothing here writes.

mod layout;
mod operations;
mod reach;
mod verify;

use std::collections::HashMap;
use std::sync::Arc;

use bayou_log::{Add, Snapshot};
use datafusion::catalog::TableProvider;
use datafusion::physical_plan::execute_stream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use serde::Serialize;

use super::vacuum::{paths, unused_files};
use crate::scan::{DataFile, Scan};
use crate::schema::Shape;
use crate::{CommandContext, Result, Table};

pub use self::layout::{Partition, Partitioning, SizeClass};
pub use self::operations::PastOperation;
pub use self::reach::Reach;
pub use self::verify::{Verdict, verify};

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub location: String,
    pub version: i64,
    /// Milliseconds since the epoch.
    pub timestamp_ms: i64,
    pub features: Vec<String>,
    pub size_bytes: u64,
    pub files: u64,
    /// Unknown if a file without statistics cannot be read.
    pub rows: Option<u64>,
    /// Rows that are still stored, and that deletion vectors hide.
    pub deleted_rows: u64,
    /// Data files and deletion vectors that this version needs, and that are gone.
    pub missing_files: u64,
    /// How many fewer files there would be if each partition's small ones were packed.
    pub surplus_files: u64,
    pub file_sizes: Vec<SizeClass>,
    pub partitioning: Option<Partitioning>,
    /// None if the table has a feature that bayou cannot write, which VACUUM then refuses.
    pub vacuum: Option<Waste>,
    pub time_travel: Reach,
    /// Newest first.
    pub operations: Vec<PastOperation>,
}

#[derive(Debug, Serialize)]
pub struct Waste {
    /// What VACUUM would delete now.
    pub files: u64,
    pub bytes: u64,
    /// Removed files that it keeps until they are older than the retention.
    pub retained_bytes: u64,
    pub retention_hours: f64,
}

/// The size of each file in the table's folder.
type Stored = HashMap<Path, u64>;

pub async fn inspect(
    table: &Table,
    operations: usize,
    cx: CommandContext<'_>,
) -> Result<Inspection> {
    let (snapshot, location) = (&table.snapshot, table.snapshot.location());
    let adds = snapshot.files(None).await?;
    let listed = location.list().await?.into_iter();
    let stored: Stored = listed.map(|file| (file.location, file.size)).collect();
    let live = adds.iter().map(|add| (add.path.clone(), add.deletion_vector.clone()));
    let live = paths(live, location)?;
    let missing = reach::missing(&live, &stored, location).await?;

    let retention = snapshot.metadata().properties()?.deleted_file_retention;
    let is_writable = snapshot.check_writable().is_ok();
    let mut unused = Stored::new();
    if is_writable {
        let age = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
        let files = unused_files(table, table.log.now().saturating_sub(age)).await?;
        unused.extend(files.into_iter().map(|file| (file.location, file.size)));
    }
    let removed = snapshot.tombstones().await?.into_iter();
    let removed = paths(removed.map(|remove| (remove.path, remove.deletion_vector)), location)?;
    let retained = removed.difference(&live).filter(|path| !unused.contains_key(path));
    let waste = Waste {
        files: unused.len() as u64,
        bytes: sum(unused.values().copied()),
        retained_bytes: sum(retained.filter_map(|path| stored.get(path).copied())),
        retention_hours: retention.as_secs_f64() / 3600.0,
    };

    let rows = row_counts(snapshot, &adds, cx).await?;
    let vectors = adds.iter().filter_map(|add| add.deletion_vector.as_ref());
    let partitions = layout::partitions(snapshot, &adds, &rows)?;
    Ok(Inspection {
        location: location.to_string(),
        version: snapshot.version().0,
        timestamp_ms: snapshot.timestamp(),
        features: snapshot.features(),
        size_bytes: sum(adds.iter().map(size)),
        files: adds.len() as u64,
        rows: rows.iter().copied().collect::<Option<Vec<_>>>().map(sum),
        deleted_rows: sum(vectors.map(|vector| vector.cardinality.try_into().unwrap_or(0))),
        missing_files: missing,
        surplus_files: sum(partitions.iter().map(Partition::surplus_files)),
        file_sizes: layout::size_classes(&adds),
        partitioning: Partitioning::of(&snapshot.metadata().partition_columns, partitions),
        vacuum: is_writable.then_some(waste),
        time_travel: reach::of(table, missing == 0, &stored, &unused).await?,
        operations: operations::recent(&table.log, operations).await?,
    })
}

/// Each file's live rows: from the log, or else from the file.
async fn row_counts(
    snapshot: &Snapshot,
    adds: &[Add],
    cx: CommandContext<'_>,
) -> Result<Vec<Option<u64>>> {
    let shape = Arc::new(Shape::of(snapshot.metadata())?);
    let mut counts = Vec::new();
    for add in adds {
        let logged = add.live_records().and_then(|rows| u64::try_from(rows).ok());
        let shape = &shape;
        counts.push(async move {
            match logged {
                None => read(snapshot, shape, add, Some(Vec::new()), cx).await.ok(),
                known => known,
            }
        });
    }
    Ok(stream::iter(counts).buffered(cx.engine.cores()).collect().await)
}

/// Decodes some columns of a file, or else all, and counts its live rows.
async fn read(
    snapshot: &Snapshot,
    shape: &Arc<Shape>,
    add: &Add,
    columns: Option<Vec<usize>>,
    cx: CommandContext<'_>,
) -> Result<u64> {
    let (location, zone) = (snapshot.location(), cx.options.time_zone);
    let files = DataFile::of_adds(std::slice::from_ref(add), location, shape, zone)?;
    let format = Arc::new(cx.options.parquet());
    let scan = Scan::of_folder(location.clone(), shape.clone(), files, format, zone);
    let plan = scan.scan(cx.engine.state(), columns.as_ref(), &[], None).await?;
    let batches = execute_stream(plan, cx.engine.task_context())?;
    Ok(batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await?)
}

fn size(add: &Add) -> u64 {
    add.size.try_into().unwrap_or(0)
}

/// The log may claim any sizes.
fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}
