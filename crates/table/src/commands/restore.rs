//! RESTORE: a new version with the files and the metadata of an old one.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Fields, Schema};
use bayou_log::{Add, Metadata, Snapshot, Transaction, Version};
use bayou_storage::Location;
use bayou_types::schema::{field_metadata, with_field_metadata};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use serde_json::Value;

use super::report;
use crate::job::{Job, total_size};
use crate::sink::Outcome;
use crate::write::HIGH_WATER_MARK;
use crate::{CommandContext, Error, Result, Table, limits};

/// `timestamp` is how the user named `version`, if it was by time.
pub async fn restore(
    table: &Table,
    version: Version,
    timestamp: Option<String>,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let (log, old) = (&table.log, table.log.snapshot_at(version).await?);
    let mut transaction = Transaction::new(log, Some(table.snapshot.clone()))?;
    transaction.require_protocol(old.protocol())?;
    transaction.adopt_metadata(restored_metadata(&old, &table.snapshot)?)?;
    transaction.set_clustering(&old.clustering_columns()?.unwrap_or_default())?;
    transaction.rewind_app_versions(Some(&old));
    let mut job = Job::new(log, transaction, cx)?;

    let wanted = old.files(None).await?;
    let (count, size) = (wanted.len() as i64, total_size(&wanted));
    let outcome = replacing(job.files(None).await?, wanted, log.location())?;
    check_present(&outcome.added, log.location(), version).await?;
    let metrics = [
        ("tableSizeAfterRestore", "table_size_after_restore", size),
        ("numOfFilesAfterRestore", "num_of_files_after_restore", count),
        ("numRemovedFiles", "num_removed_files", outcome.removed.len() as i64),
        ("numRestoredFiles", "num_restored_files", outcome.added.len() as i64),
        ("removedFilesSize", "removed_files_size", total_size(&outcome.removed)),
        ("restoredFilesSize", "restored_files_size", total_size(&outcome.added)),
    ];
    let named = if timestamp.is_some() { Value::Null } else { version.0.into() };
    let parameters = vec![("version", named), ("timestamp", timestamp.into())];
    let logged = metrics.map(|(name, _, value)| (name, value)).to_vec();
    let report = report::counts(metrics.map(|(_, column, value)| (column, value)))?;
    // As in Delta, going back to the latest version commits nothing, and gives no row.
    if version == table.snapshot.version() {
        return Ok(report.slice(0, 0));
    }
    job.record("RESTORE", parameters, logged, outcome.into_actions(log.now())).await?;
    Ok(report)
}

/// What to remove and to add so that a table with the files `current` has the files `wanted`.
pub(super) fn replacing(
    current: Vec<Add>,
    wanted: Vec<Add>,
    location: &Location,
) -> Result<Outcome> {
    let keyed = |files: Vec<Add>| {
        let key = |add: Add| {
            Ok((
                (
                    location.resolve(&add.path)?,
                    add.deletion_vector.as_ref().map(|vector| vector.unique_id()),
                ),
                add,
            ))
        };
        files.into_iter().map(key).collect::<Result<Vec<_>>>()
    };
    let (current, wanted) = (keyed(current)?, keyed(wanted)?);
    let only_in = |these: &[(_, Add)], those: &[(_, Add)]| {
        let those: HashSet<_> = those.iter().map(|(key, _)| key).collect();
        let only = these.iter().filter(|(key, _)| !those.contains(key));
        only.map(|(_, add)| Add { data_change: true, ..add.clone() }).collect()
    };
    Ok(Outcome {
        removed: only_in(&current, &wanted),
        added: only_in(&wanted, &current),
        ..Outcome::default()
    })
}

async fn check_present(files: &[Add], location: &Location, version: Version) -> Result<()> {
    let mut paths = Vec::new();
    for add in files {
        paths.push(location.resolve(&add.path)?);
        paths.extend(
            add.deletion_vector.as_ref().map(|vector| vector.file(location)).transpose()?.flatten(),
        );
    }
    let checks = stream::iter(paths).map(|path| async move {
        match location.store().head(&path).await {
            Err(object_store::Error::NotFound { .. }) => {
                let message = format!(
                    "Version {version} cannot be restored: {} is gone, perhaps by VACUUM.",
                    bayou_storage::shown(&path)
                );
                Err(Error::invalid("DELTA_RESTORE_MISSING_DATA_FILES", message))
            }
            other => Ok(other.map(drop)?),
        }
    });
    checks.buffer_unordered(limits::CONCURRENT_REQUESTS).try_collect().await
}

/// The old metadata, but with today's identity marks, so that no value is handed out twice.
fn restored_metadata(old: &Snapshot, latest: &Snapshot) -> Result<Metadata> {
    let (then, now) = (old.metadata().physical_schema()?, latest.metadata().physical_schema()?);
    let restore = |(field, physical): (&FieldRef, &FieldRef)| {
        let current = now
            .index_of(physical.name())
            .ok()
            .map(|index| field_metadata(latest.schema().field(index)));
        let mut keys = field_metadata(field);
        let same_sequence = |current: &serde_json::Map<_, _>| {
            ["delta.identity.start", "delta.identity.step"]
                .iter()
                .all(|key| current.get(*key) == keys.get(*key))
        };
        match current.filter(same_sequence).and_then(|mut current| current.remove(HIGH_WATER_MARK))
        {
            Some(mark) => {
                keys.insert(HIGH_WATER_MARK.into(), mark);
                with_field_metadata(field, keys).into()
            }
            None => field.clone(),
        }
    };
    let fields: Fields = old.schema().fields().iter().zip(then.fields()).map(restore).collect();
    Ok(old.metadata().with_schema(&Schema::new(fields)))
}
