//! VACUUM: deletes the files in the table's folder that no retained version needs.

use std::collections::HashSet;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bayou_log::is_staged_upload;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde_json::json;

use super::report;
use crate::job::{Job, Metrics};
use crate::{Engine, Error, Result, Table, limits};

const SECONDS_PER_HOUR: f64 = 3600.0;

/// Returns the table's location or, for a dry run, each file that would be deleted.
pub async fn vacuum(
    table: &Table,
    retain_hours: Option<f64>,
    dry_run: bool,
    engine: Engine<'_>,
) -> Result<RecordBatch> {
    // A feature that we do not know may keep files that look unused to us.
    table.snapshot.check_writable()?;
    let default = table.snapshot.metadata().properties()?.deleted_file_retention;
    let retention = retention(retain_hours, default, engine.options.retention_check)?;
    let unused = unused_files(table, table.log.now().saturating_sub(millis(retention))).await?;

    let location = table.snapshot.location();
    let paths = if dry_run {
        unused
            .iter()
            .map(|file| format!("{location}/{}", parts(table, &file.location).join("/")))
            .collect()
    } else {
        let mut parameters = vec![
            ("retentionCheckEnabled", engine.options.retention_check.to_string()),
            ("defaultRetentionMillis", millis(default).to_string()),
        ];
        parameters.extend(
            retain_hours.map(|_| ("specifiedRetentionMillis", millis(retention).to_string())),
        );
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
async fn unused_files(table: &Table, cutoff: i64) -> Result<Vec<ObjectMeta>> {
    let location = table.snapshot.location();
    let listed = location.list().await?;
    // Taken after the listing, so that a file committed meanwhile is known to be in use.
    let snapshot = table.log.snapshot().await?;
    let live = snapshot.files(None).await?.into_iter().map(|add| add.path);
    let tombstones = snapshot.tombstones().await?.into_iter();
    let recent = tombstones.filter(|remove| remove.deletion_timestamp.unwrap_or(0) > cutoff);
    let needed = live.chain(recent.map(|remove| remove.path)).map(|path| location.resolve(&path));
    let needed = needed.collect::<Result<HashSet<Path>, _>>()?;
    // The log may reach a file by another route, such as an absolute path through a symlink.
    let elsewhere = needed.iter().filter(|path| !path.prefix_matches(location.root()));
    let elsewhere: HashSet<_> = elsewhere.filter_map(Path::filename).collect();

    let inner_tables: HashSet<Vec<String>> =
        listed.iter().filter_map(|file| inner_table(table, file)).collect();
    let partition_columns = &snapshot.metadata().partition_columns;
    let is_unused = |file: &ObjectMeta| {
        let parts = parts(table, &file.location);
        file.last_modified.timestamp_millis() <= cutoff
            && !needed.contains(&file.location)
            && !file.location.filename().is_some_and(|name| elsewhere.contains(name))
            && (is_staged_upload(&file.location) || !parts.iter().any(|part| is_hidden(part, partition_columns)))
            && !(1..parts.len()).any(|depth| inner_tables.contains(&parts[..depth]))
    };
    Ok(listed.iter().filter(|file| is_unused(file)).cloned().collect())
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
    parameters: Vec<(&str, String)>,
    engine: Engine<'_>,
) -> Result<()> {
    let size = files.iter().map(|file| file.size as i64).sum();
    let planned = vec![("numFilesToDelete", files.len() as i64), ("sizeOfDataToDelete", size)];
    record(table, "VACUUM START", parameters, planned, engine).await?;

    let location = table.snapshot.location();
    let paths: Vec<Path> = files.iter().map(|file| file.location.clone()).collect();
    let deletions = stream::iter(paths).map(|path| async move {
        match location.store().delete(&path).await {
            Ok(()) => Ok(1),
            Err(object_store::Error::NotFound { .. }) => Ok(0),
            Err(error) => Err(error),
        }
    });
    let deletions = deletions.buffer_unordered(limits::CONCURRENT_REQUESTS);
    let deleted = deletions.try_fold(0, |sum: i64, one| async move { Ok(sum + one) }).await?;
    location.remove_empty_folders().await?;

    let folders: HashSet<_> = files.iter().map(|file| file.location.parent()).collect();
    let metrics =
        vec![("numDeletedFiles", deleted), ("numVacuumedDirectories", folders.len() as i64)];
    record(table, "VACUUM END", vec![("status", "COMPLETED".into())], metrics, engine).await
}

async fn record(
    table: &Table,
    operation: &str,
    parameters: Vec<(&str, String)>,
    metrics: Metrics,
    engine: Engine<'_>,
) -> Result<()> {
    let latest = Table { snapshot: table.log.snapshot().await?, ..table.clone() };
    Job::begin(&latest, engine)?.record(operation, parameters, metrics, Vec::new()).await
}
