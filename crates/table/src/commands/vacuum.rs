//! VACUUM: deletes the files in the table's folder that no retained version needs.

use std::collections::HashSet;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bayou_log::{Action, DeletionVector, Location, is_staged_upload};
use futures::{StreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use serde_json::json;

use super::report;
use crate::job::{Job, Metrics, Parameters};
use crate::{Engine, Error, Result, Table};

const SECONDS_PER_HOUR: f64 = 3600.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Vacuum {
    pub retain_hours: Option<f64>,
    pub dry_run: bool,
    /// Deletes only files that the log names, and so leaves those of failed writes.
    pub lite: bool,
}

/// Returns the table's location or, for a dry run, each file that would be deleted.
pub async fn vacuum(table: &Table, vacuum: Vacuum, engine: Engine<'_>) -> Result<RecordBatch> {
    let Vacuum { retain_hours, dry_run, lite } = vacuum;
    // A feature that we do not know may keep files that look unused to us.
    table.snapshot.check_writable()?;
    let default = table.snapshot.metadata().properties()?.deleted_file_retention;
    let retention = retention(retain_hours, default, engine.options.retention_check)?;
    let mut unused = unused_files(table, table.log.now().saturating_sub(millis(retention))).await?;
    if lite {
        let logged = logged_files(table).await?;
        unused.retain(|file| logged.contains(&file.location));
    }

    let location = table.snapshot.location();
    let paths = if dry_run {
        unused.iter().map(|file| location.literal(&file.location)).collect()
    } else {
        let mut parameters = vec![
            ("retentionCheckEnabled", engine.options.retention_check.into()),
            ("defaultRetentionMillis", millis(default).into()),
        ];
        parameters
            .extend(retain_hours.map(|_| ("specifiedRetentionMillis", millis(retention).into())));
        delete_files(table, &unused, parameters, engine).await?;
        vec![location.to_string()]
    };
    let rows: Vec<_> = paths.iter().map(|path| json!({"path": path})).collect();
    report::rows(report::fields("path", &DataType::Utf8), &rows)
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

fn retention(hours: Option<f64>, default: Duration, check: bool) -> Result<Duration> {
    let Some(hours) = hours else { return Ok(default) };
    let retention = Duration::try_from_secs_f64(hours * SECONDS_PER_HOUR).map_err(|_| {
        let message = format!("VACUUM cannot retain {hours} hours.");
        Error::invalid("DELTA_VACUUM_RETENTION_PERIOD_NEGATIVE", message)
    })?;
    if check && retention < default {
        let message = format!(
            "RETAIN {hours} HOURS is less than the table's {} hours, and could delete files that \
             a running reader or writer needs. Lower delta.deletedFileRetentionDuration or, if \
             nothing else is using the table, \
             SET spark.databricks.delta.retentionDurationCheck.enabled=false.",
            default.as_secs_f64() / SECONDS_PER_HOUR
        );
        return Err(Error::invalid("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", message));
    }
    Ok(retention)
}

/// Files last written by `cutoff` that no version has used since.
pub(super) async fn unused_files(table: &Table, cutoff: i64) -> Result<Vec<ObjectMeta>> {
    let location = table.snapshot.location();
    let listed = location.list().await?;
    // Taken after the listing, so that a file committed meanwhile is known to be in use.
    let snapshot = table.log.snapshot().await?;
    let live = snapshot.files(None).await?.into_iter().map(|add| (add.path, add.deletion_vector));
    let tombstones = snapshot.tombstones().await?.into_iter();
    let recent = tombstones.filter(|remove| remove.deletion_timestamp.unwrap_or(0) > cutoff);
    let needed =
        paths(live.chain(recent.map(|remove| (remove.path, remove.deletion_vector))), location)?;
    // The log may reach a file by another route than the listing's, such as through a symlink.
    let in_listing: HashSet<_> = listed.iter().map(|file| &file.location).collect();
    let elsewhere = needed.iter().filter(|path| !in_listing.contains(path));
    let elsewhere: HashSet<_> = elsewhere.filter_map(Path::filename).collect();

    // A needed file may be a link to another in the folder. On disk, the two then have one tag.
    let linked = listed.iter().filter(|file| needed.contains(&file.location));
    let linked: HashSet<_> =
        linked.filter_map(|file| location.local_path().and(file.e_tag.as_ref())).collect();

    let inner_tables: HashSet<Vec<String>> =
        listed.iter().filter_map(|file| inner_table(table, file)).collect();
    let shape = crate::schema::Shape::of(snapshot.metadata())?;
    let partition_columns = &shape
        .partition
        .iter()
        .map(|&index| shape.physical.field(index).name().clone())
        .collect::<Vec<_>>();
    let is_unused = |file: &ObjectMeta| {
        let parts = parts(table, &file.location);
        file.last_modified.timestamp_millis() <= cutoff
            && !needed.contains(&file.location)
            && !file.e_tag.as_ref().is_some_and(|tag| linked.contains(tag))
            && !file.location.filename().is_some_and(|name| elsewhere.contains(name))
            && (is_staged_upload(&file.location)
                || !parts.iter().any(|part| is_hidden(part, partition_columns)))
            && !(1..parts.len()).any(|depth| inner_tables.contains(&parts[..depth]))
    };
    Ok(listed.iter().filter(|file| is_unused(file)).cloned().collect())
}

/// Every file that a commit still in the log has removed, or added to the change feed.
async fn logged_files(table: &Table) -> Result<HashSet<Path>> {
    let first = table
        .log
        .history(None)
        .await?
        .last()
        .map_or(table.snapshot.version(), |(version, _)| *version);
    let commits = table.log.changes(first, table.snapshot.version()).await?;
    let file = |action| match action {
        Action::Remove(remove) => Some((remove.path, remove.deletion_vector)),
        Action::Cdc(cdc) => Some((cdc.path, None)),
        _ => None,
    };
    paths(
        commits.into_iter().flat_map(|commit| commit.actions).filter_map(file),
        table.snapshot.location(),
    )
}

/// Where logged files and their deletion vectors are stored.
pub(super) fn paths(
    files: impl Iterator<Item = (String, Option<Box<DeletionVector>>)>,
    location: &Location,
) -> Result<HashSet<Path>> {
    let mut paths = HashSet::new();
    for (path, vector) in files {
        paths.insert(location.resolve(&path)?);
        paths.extend(vector.map(|vector| vector.file(location)).transpose()?.flatten());
    }
    Ok(paths)
}

/// The folder of another Delta table inside this one, if `file` is in that table's log.
fn inner_table(table: &Table, file: &ObjectMeta) -> Option<Vec<String>> {
    let mut parts = parts(table, &file.location);
    parts.truncate(parts.iter().position(|part| part == "_delta_log")?);
    Some(parts)
}

fn parts(table: &Table, path: &Path) -> Vec<String> {
    crate::folder::parts(table.snapshot.location(), path)
}

fn is_hidden(name: &str, partition_columns: &[String]) -> bool {
    let is_partition =
        name.split_once('=').is_some_and(|(key, _)| partition_columns.iter().any(|c| c == key));
    name.starts_with(['_', '.']) && name != "_change_data" && !is_partition
}

async fn delete_files(
    table: &Table,
    files: &[ObjectMeta],
    parameters: Parameters,
    engine: Engine<'_>,
) -> Result<()> {
    let size = files.iter().map(|file| file.size as i64).sum();
    let planned = vec![("numFilesToDelete", files.len() as i64), ("sizeOfDataToDelete", size)];
    record(table, "VACUUM START", parameters, planned, engine).await?;

    let location = table.snapshot.location();
    let paths: Vec<Path> = files.iter().map(|file| file.location.clone()).collect();
    let (mut deletions, mut deleted) =
        (location.store().delete_stream(stream::iter(paths).map(Ok).boxed()), 0);
    tracing::trace!(name: "files_deleted", total = files.len());
    while let Some(deletion) = deletions.next().await {
        tracing::trace!(name: "files_deleted", done = 1);
        match deletion {
            Ok(_) => deleted += 1,
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    location.remove_empty_folders().await?;

    let folders: HashSet<_> = files.iter().map(|file| file.location.parent()).collect();
    let metrics =
        vec![("numDeletedFiles", deleted), ("numVacuumedDirectories", folders.len() as i64)];
    record(table, "VACUUM END", vec![("status", "COMPLETED".into())], metrics, engine).await
}

async fn record(
    table: &Table,
    operation: &str,
    parameters: Parameters,
    metrics: Metrics,
    engine: Engine<'_>,
) -> Result<()> {
    Job::begin(&table.latest().await?, engine)?
        .record(operation, parameters, metrics, Vec::new())
        .await
}
