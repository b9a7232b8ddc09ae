//! VACUUM: deletes the table's files that no retained version needs.
//!
//! A file is the table's if its log names it, or if a Delta writer could have left it there.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bayou_log::{Action, DeletionVector, Mapping, Remove, Snapshot};
use bayou_storage::{Location, is_staged_upload};
use futures::{StreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use serde_json::json;

use super::report;
use crate::folder::contents::{Contents, Entry, is_delta_partition, is_partition};
use crate::job::{Job, Metrics, Parameters};
use crate::{CommandContext, Error, Result, Table};

const CHANGE_DATA: &str = "_change_data";
const SECONDS_PER_HOUR: f64 = 3600.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Vacuum {
    pub retain_hours: Option<f64>,
    pub dry_run: bool,
    /// Deletes only files that the log names, and so leaves those of failed writes.
    pub lite: bool,
}

/// Returns the table's location or, for a dry run, each file that would be deleted.
/// Files that are `lent` to other tables stay.
pub async fn vacuum(
    table: &Table,
    vacuum: Vacuum,
    lent: &HashSet<Path>,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let Vacuum { retain_hours, dry_run, lite } = vacuum;
    // A feature that we do not know may keep files that look unused to us.
    table.snapshot.check_writable()?;
    let default = table.snapshot.metadata().properties()?.deleted_file_retention;
    let retention = retention(retain_hours, default, cx.options.retention_check)?;
    let mut unused = unused_files(table, table.log.now().saturating_sub(millis(retention))).await?;
    unused.retain(|file| !lent.contains(&file.location));
    if lite {
        let logged = logged_files(table).await?;
        unused.retain(|file| logged.contains(&file.location));
    }

    let location = table.snapshot.location();
    let paths = if dry_run {
        unused.iter().map(|file| location.literal(&file.location)).collect()
    } else {
        let mut parameters = vec![
            ("retentionCheckEnabled", cx.options.retention_check.into()),
            ("defaultRetentionMillis", millis(default).into()),
        ];
        parameters
            .extend(retain_hours.map(|_| ("specifiedRetentionMillis", millis(retention).into())));
        delete_files(table, &unused, parameters, cx).await?;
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
    let contents = Contents::of(location).await?;
    let listed = || contents.entries.iter().map(|entry| &entry.meta);
    // Taken after the listing, so that a file committed meanwhile is known to be in use.
    let snapshot = table.log.snapshot().await?;
    let live = snapshot.files(None).await?.into_iter().map(|add| (add.path, add.deletion_vector));
    let (recent, expired): (Vec<_>, Vec<_>) = (snapshot.tombstones().await?.into_iter())
        .partition(|remove| remove.deletion_timestamp.unwrap_or(0) > cutoff);
    let file = |remove: Remove| (remove.path, remove.deletion_vector);
    let needed = paths(live.chain(recent.into_iter().map(file)), location)?;
    // The log may reach a file by another route than the listing's, such as through a symlink.
    let in_listing: HashSet<_> = listed().map(|file| &file.location).collect();
    let elsewhere = needed.iter().filter(|path| !in_listing.contains(path));
    let elsewhere: HashSet<_> = elsewhere.filter_map(Path::filename).collect();

    // A needed file may be a link to another in the folder. On disk, the two then have one tag.
    let linked = listed().filter(|file| needed.contains(&file.location));
    let linked: HashSet<_> =
        linked.filter_map(|file| location.local_path().and(file.e_tag.as_ref())).collect();

    let is_unused = |entry: &&Entry| {
        let Entry { meta: file, name, .. } = entry;
        let is_hidden =
            |part: &str| part.starts_with(['_', '.']) && !is_partition(part) && part != CHANGE_DATA;
        file.last_modified.timestamp_millis() <= cutoff
            && !needed.contains(&file.location)
            && !file.e_tag.as_ref().is_some_and(|tag| linked.contains(tag))
            && !elsewhere.contains(name.as_str())
            && (is_staged_upload(&file.location) || !entry.parts().any(is_hidden))
            && !contents.is_in_inner_table(entry)
            && !contents.is_in_checkpoint(entry)
    };
    let (is_alone, is_own_folder) = (!is_delta_partition(location).await?, own_folders(table));
    let mut logged = paths(expired.into_iter().map(file), location)?;
    let is_stray = |entry: &Entry| {
        is_alone
            && entry.is_named_by_delta()
            && entry.folders.iter().all(|name| is_own_folder(name))
            && !contents.is_in_data_set(entry)
    };
    let is_own = |entry: &Entry, logged: &HashSet<Path>| {
        let path = &entry.meta.location;
        is_staged_upload(path) || logged.contains(path) || is_stray(entry)
    };
    let unused: Vec<_> = contents.entries.iter().filter(is_unused).collect();
    // Checkpoints forget a removed file before the commits do.
    if !unused.iter().all(|entry| is_own(entry, &logged)) {
        logged.extend(logged_files(table).await?);
    }
    Ok(unused.into_iter().filter(|it| is_own(it, &logged)).map(|it| it.meta.clone()).collect())
}

/// A test for the names that a Delta writer gives to folders of this table.
fn own_folders(table: &Table) -> impl Fn(&str) -> bool + Send + Sync + use<> {
    let metadata = table.snapshot.metadata();
    let property = |name| metadata.configuration.get(name);
    let is_random = metadata.mapping() != Mapping::None
        || property("delta.randomizeFilePrefixes")
            .is_some_and(|on| on.eq_ignore_ascii_case("true"));
    let length = property("delta.randomPrefixLength").and_then(|n| n.parse().ok()).unwrap_or(2);
    // Other names may be escaped or mapped in a folder's.
    let is_plain = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    let (columns, is_mapped) =
        (metadata.partition_columns.clone(), metadata.mapping() != Mapping::None);
    move |name| {
        let is_partition = name.split_once('=').is_some_and(|(found, _)| {
            columns.iter().any(|it| is_mapped || !is_plain(it) || it.eq_ignore_ascii_case(found))
        });
        let is_prefix = name.len() == length && name.bytes().all(|it| it.is_ascii_alphanumeric());
        is_partition || name == CHANGE_DATA || (is_random && is_prefix)
    }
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

/// The files below any of `folders` that a version of another table needs, as a shallow clone does.
pub async fn borrowed_files(snapshot: &Snapshot, folders: &[Location]) -> Result<HashSet<Path>> {
    let mut files = snapshot.files(None).await?;
    files.retain(|add| add.path.starts_with(['/', '.']) || add.path.contains(':'));
    let files = files.into_iter().map(|add| (add.path, add.deletion_vector));
    // The other table may have reached a folder through a link.
    let places: Vec<_> = folders.iter().map(|folder| (folder, folder.real_place())).collect();
    let mut found = HashMap::new();
    let as_listed = |path: Path| {
        std::iter::successors(path.parent(), Path::parent).find_map(|above| {
            let find = || places.iter().find(|(it, place)| it.at(&above).real_place() == *place);
            let (folder, _) = (*found.entry(above.clone()).or_insert_with(find))?;
            Some(folder.root().parts().chain(path.prefix_match(&above)?).collect::<Path>())
        })
    };
    Ok(paths(files, snapshot.location())?.into_iter().filter_map(as_listed).collect())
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

async fn delete_files(
    table: &Table,
    files: &[ObjectMeta],
    parameters: Parameters,
    cx: CommandContext<'_>,
) -> Result<()> {
    let size = files.iter().map(|file| file.size as i64).sum();
    let planned = vec![("numFilesToDelete", files.len() as i64), ("sizeOfDataToDelete", size)];
    record(table, "VACUUM START", parameters, planned, cx).await?;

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
    location.remove_empty_folders(own_folders(table)).await?;

    let folders: HashSet<_> = files.iter().map(|file| file.location.parent()).collect();
    let metrics =
        vec![("numDeletedFiles", deleted), ("numVacuumedDirectories", folders.len() as i64)];
    record(table, "VACUUM END", vec![("status", "COMPLETED".into())], metrics, cx).await
}

async fn record(
    table: &Table,
    operation: &str,
    parameters: Parameters,
    metrics: Metrics,
    cx: CommandContext<'_>,
) -> Result<()> {
    Job::begin(&table.latest().await?, cx)?.record(operation, parameters, metrics, Vec::new()).await
}
