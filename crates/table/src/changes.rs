//! Reads the change data feed.
//!
//! A commit that has change files says everything in them. For any other, its added files are
//! inserts and its removed ones deletes; where it only swaps a file's deletion vector, the change
//! is the difference between the two vectors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field};
use bayou_log::{Action, Add, Commit, Log, Metadata, Remove, Version};
use bayou_storage::Location;
use bayou_types::schema::{CHANGE_TYPE, children, position, timestamp};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::when;

use crate::scan::{DataFile, Scan};
use crate::schema::{Shape, column};
use crate::{Error, Result, TableOptions};

/// One end of a range of commits, which the range includes.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Version(i64),
    /// Milliseconds since the epoch.
    Timestamp(i64),
}

/// The table's columns, then `_change_type`, `_commit_version` and `_commit_timestamp`.
pub async fn changes(
    log: &Log,
    start: Bound,
    end: Option<Bound>,
    allows_future: bool,
    time_zone: Tz,
) -> Result<Arc<dyn TableProvider>> {
    let latest = log.snapshot().await?;
    let is_future = |bound: &Bound| {
        allows_future && matches!(bound, Bound::Timestamp(millis) if *millis > latest.timestamp())
    };
    if is_future(&start) {
        return changes_in(log.location(), latest.metadata(), &[], time_zone);
    }
    let end = end.filter(|end| !is_future(end));
    let (first, last) = versions(log, start, end, latest.version()).await?;
    // As in Delta, a mapped table is shown as it was at the end of the range.
    let shown = if latest.metadata().mapping() == bayou_log::Mapping::None {
        latest
    } else {
        log.snapshot_at(last).await?
    };
    let mut metadata = log.snapshot_at(first).await?.metadata().clone();
    let commits = log.changes(first, last).await?;
    for commit in &commits {
        for action in &commit.actions {
            if let Action::Metadata(changed) = action {
                metadata = changed.clone();
            }
        }
        check_recorded(&metadata, shown.metadata(), commit.version)?;
    }
    changes_in(log.location(), shown.metadata(), &commits, time_zone)
}

/// As [`changes`], for commits that are known to have recorded theirs in a form that `shown` reads.
pub fn changes_in(
    location: &Location,
    shown: &Metadata,
    commits: &[Commit],
    time_zone: Tz,
) -> Result<Arc<dyn TableProvider>> {
    let (table, mut files) = (Shape::of(shown)?, Vec::new());
    let constants = [
        Field::new("_implied_change_type", DataType::Utf8, true),
        Field::new("_commit_version", DataType::Int64, true),
        Field::new("_commit_timestamp", timestamp(), true),
    ];
    for commit in commits {
        for (change_type, add, only) in changed_files(commit)? {
            for mut file in DataFile::of_adds(&[add], location, &table, time_zone)? {
                let time = ScalarValue::TimestampMicrosecond(
                    commit.timestamp.checked_mul(1000),
                    Some("UTC".into()),
                );
                file.partition.extend([change_type.into(), commit.version.0.into(), time]);
                files.push(DataFile { rows: None, only: only.clone(), ..file });
            }
        }
    }

    let shape =
        Arc::new(table.extended(&[Field::new(CHANGE_TYPE, DataType::Utf8, true)], &constants)?);
    let format = Arc::new(TableOptions::new(time_zone).parquet());
    let scan =
        Scan::of_folder(location.clone(), shape.clone(), files, format, time_zone).named_for_plan();
    let (stored, implied) = (table.plain.fields().len(), table.plain.fields().len() + 1);
    let change_type = when(column(implied).is_null(), column(stored)).otherwise(column(implied))?;
    let columns = shape.plain.fields().iter().enumerate().filter(|(index, _)| *index != implied);
    let columns = columns.map(|(index, field)| {
        if index == stored { change_type.clone() } else { column(index) }.alias(field.name())
    });
    Ok(Arc::new(ViewTable::new(scan.into_plan()?.project(columns)?.build()?, None)))
}

async fn versions(
    log: &Log,
    start: Bound,
    end: Option<Bound>,
    latest: Version,
) -> Result<(Version, Version)> {
    let first = match start {
        Bound::Version(version) => Version(version),
        Bound::Timestamp(millis) => log.version_from(millis).await?.ok_or_else(|| {
            let message = "The starting timestamp is after the table's latest commit.";
            Error::invalid("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", message)
        })?,
    };
    let last = match end {
        None => latest,
        Some(Bound::Version(version)) => Version(version).min(latest),
        Some(Bound::Timestamp(millis)) => log.version_at(millis).await?,
    };
    if first > latest {
        let message =
            format!("The changes cannot start at version {first}: the latest is {latest}.");
        return Err(Error::invalid("DELTA_CDC_START_VERSION_AFTER_LATEST", message));
    }
    if first > last {
        let message = format!("The changes cannot start at version {first} and end at {last}.");
        return Err(Error::invalid("DELTA_INVALID_CDC_RANGE", message));
    }
    Ok((first, last))
}

/// Checks that a version recorded its changes, in a schema that `shown` can hold.
fn check_recorded(metadata: &Metadata, shown: &Metadata, version: Version) -> Result<()> {
    if !metadata.properties()?.change_data_feed {
        let message = format!(
            "Version {version} did not record its changes. Start at a version at which \
             delta.enableChangeDataFeed was true."
        );
        return Err(Error::invalid("DELTA_MISSING_CHANGE_DATA", message));
    }
    if !can_read(shown, metadata)? {
        let message = format!(
            "Columns have been renamed, dropped or changed since version {version}. Read the \
             changes before and after that apart."
        );
        return Err(Error::invalid("DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA", message));
    }
    Ok(())
}

/// Whether the columns of `now` hold all that was written under `then`.
pub fn can_read(now: &Metadata, then: &Metadata) -> Result<bool> {
    let (now, then) = (Shape::of(now)?, Shape::of(then)?);
    let partitions = |shape: &Shape| {
        shape
            .partition
            .iter()
            .map(|&index| shape.physical.field(index).name().clone())
            .collect::<Vec<_>>()
    };
    let whole = |schema: &arrow::datatypes::Schema| DataType::Struct(schema.fields().clone());
    Ok(partitions(&then) == partitions(&now)
        && holds(&whole(&now.plain), &whole(&then.plain))
        && holds(&whole(&now.physical), &whole(&then.physical)))
}

fn holds(now: &DataType, then: &DataType) -> bool {
    match (now, then) {
        (DataType::Struct(now), DataType::Struct(then)) => then.iter().all(|old| {
            position(now, old.name())
                .is_some_and(|index| holds(now[index].data_type(), old.data_type()))
        }),
        (DataType::List(_), DataType::List(_)) | (DataType::Map(..), DataType::Map(..)) => {
            children(now)
                .iter()
                .zip(children(then))
                .all(|(now, then)| holds(now.data_type(), then.data_type()))
        }
        _ => now == then || then.is_null() || bayou_log::schema::can_widen(then, now),
    }
}

/// The type of change, unless the file stores it; the file; and the only rows of it that changed.
type Changed = (Option<&'static str>, Add, Option<Box<bayou_log::DeletionVector>>);

/// Whether the commit is a MERGE that changed no row.
fn is_idle_merge(commit: &Commit) -> bool {
    let metric =
        |name: &str| commit.info.as_ref()?.operation_metrics.as_ref()?.get(name)?.as_deref();
    ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"]
        .into_iter()
        .all(|name| metric(name) == Some("0"))
}

fn changed_files(commit: &Commit) -> Result<Vec<Changed>> {
    let (mut recorded, mut adds, mut removes) = (Vec::new(), Vec::new(), Vec::new());
    for action in &commit.actions {
        match action {
            Action::Cdc(cdc) => {
                let (path, partition_values) = (cdc.path.clone(), cdc.partition_values.clone());
                recorded.push((
                    None,
                    Add { path, partition_values, size: cdc.size, ..Add::default() },
                    None,
                ));
            }
            Action::Add(add) if add.data_change => adds.push(add),
            Action::Remove(remove) if remove.data_change => {
                removes.push(as_added(remove, commit.version)?)
            }
            _ => {}
        }
    }
    // Delta's MERGE may rewrite files in which it changes no row, and then writes no change file.
    if !recorded.is_empty() || is_idle_merge(commit) {
        return Ok(recorded);
    }
    let before: HashMap<_, _> = removes.iter().map(|old| (&old.path, old)).collect();
    let kept: HashSet<_> = adds.iter().map(|add| &add.path).collect();
    let mut files: Vec<Changed> = Vec::new();
    for &new in &adds {
        let Some(&old) = before.get(&new.path) else {
            files.push((Some("insert"), new.clone(), None));
            continue;
        };
        files.extend(
            new.deletion_vector.clone().map(|only| (Some("delete"), old.clone(), Some(only))),
        );
        files.extend(
            old.deletion_vector.clone().map(|only| (Some("insert"), new.clone(), Some(only))),
        );
    }
    files.extend(
        removes
            .iter()
            .filter(|old| !kept.contains(&old.path))
            .map(|old| (Some("delete"), old.clone(), None)),
    );
    Ok(files)
}

fn as_added(remove: &Remove, version: Version) -> Result<Add> {
    let Remove {
        path,
        partition_values: Some(partition_values),
        size: Some(size),
        deletion_vector,
        ..
    } = remove.clone()
    else {
        let message = format!(
            "Version {version} removes {} without its size and partition values.",
            remove.path
        );
        return Err(Error::invalid("DELTA_REMOVE_FILE_CDC_MISSING_EXTENDED_METADATA", message));
    };
    Ok(Add { path, partition_values, size, deletion_vector, ..Add::default() })
}
