//! Deletes the log files that are older than `delta.logRetentionDuration`.
//!
//! Every version from the cutoff on must stay readable. So only the files before a checkpoint at
//! or before the cutoff go, and only after all of that checkpoint has been read back. Under
//! `checkpointProtection`, the files before the protected version go all at once or not at all.

use std::collections::HashSet;

use bayou_storage::Location;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::checkpoint::Checkpoint;
use crate::files::FileSet;
use crate::listing::{self, CheckpointFiles, Listing};
use crate::replay::Segment;
use crate::{Log, Result, Snapshot, Version, properties};

const DAY_MILLIS: i64 = 86_400_000;

/// What the last clean-up went by, and the oldest commit that it left.
#[derive(Clone)]
pub(crate) struct Cleaned {
    cutoff: i64,
    oldest: ObjectMeta,
}

/// The cutoff moves once a day, so the whole log is listed no more often, unless its start changes.
pub(crate) async fn remove_expired(log: &Log, snapshot: &Snapshot) -> Result<()> {
    let properties = snapshot.metadata().properties()?;
    if !properties.expired_log_cleanup {
        return Ok(());
    }
    // Rounding down to midnight, as Delta does, spares the commits that writers are racing over.
    let cutoff = properties::cutoff(log.now(), properties.log_retention);
    let cutoff = cutoff.saturating_sub(cutoff.rem_euclid(DAY_MILLIS));
    let last = log.cleaned.lock().clone();
    if let Some(Cleaned { oldest, .. }) = last.filter(|last| last.cutoff == cutoff)
        && let Ok(found) = log.location().store().head(&oldest.location).await
        && listing::is_same_file(&oldest, &found)
    {
        return Ok(());
    }
    remove_before(log, snapshot, cutoff).await
}

pub(crate) async fn remove_before(log: &Log, snapshot: &Snapshot, cutoff: i64) -> Result<()> {
    let listing = log.list().await?;
    let keep_from = first_needed(log.location(), &listing, cutoff).await?;
    if keep_from < snapshot.protected_before() {
        return Ok(());
    }

    let expired = listing.files.iter().filter(|(version, _)| *version < keep_from);
    let mut paths: Vec<Path> = expired.map(|(_, path)| path.clone()).collect();
    // Commits go first: a protected one must never be left without the checkpoint that hides it.
    paths.sort_by_key(|path| path.filename().is_some_and(|name| name.contains(".checkpoint.")));
    let compactions =
        listing.compactions.iter().filter(|((first, _), _)| *first == keep_from && first.0 > 0);
    paths.extend(compactions.map(|(_, file)| file.location.clone()));
    let has_expired = !paths.is_empty();

    // A day's grace spares the files of writers that are still at work.
    let abandoned = |file: &ObjectMeta| {
        file.last_modified.timestamp_millis() < cutoff.saturating_sub(DAY_MILLIS)
    };
    let uploads = listing.staged_uploads.iter().filter(|file| abandoned(file));
    paths.extend(uploads.map(|file| file.location.clone()));
    delete(log.location(), paths).await?;
    if has_expired {
        let mut sidecars = listing::sidecar_folder(log.location()).list().await?;
        sidecars.retain(abandoned);
        remove_unused(log, sidecars).await?;
    }
    let oldest = listing.commits.range(keep_from..).next();
    *log.cleaned.lock() = oldest.map(|(_, oldest)| Cleaned { cutoff, oldest: oldest.clone() });
    Ok(())
}

/// Deletes those of `sidecars` that no checkpoint names. Checkpoints may share them.
async fn remove_unused(log: &Log, sidecars: Vec<ObjectMeta>) -> Result<()> {
    let mut unused: HashSet<_> = sidecars.into_iter().map(|file| file.location).collect();
    if unused.is_empty() {
        return Ok(());
    }
    let table = log.location();
    for files in &log.list().await?.checkpoints {
        for path in Checkpoint::without_sidecars(table, files).await?.sidecars(table)? {
            unused.remove(&path);
        }
    }
    delete(table, unused.into_iter().collect()).await
}

async fn delete(table: &Location, paths: Vec<Path>) -> Result<()> {
    let mut deletions = table.store().delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(deletion) = deletions.next().await {
        match deletion {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

async fn first_needed(table: &Location, listing: &Listing, cutoff: i64) -> Result<Version> {
    let expired = listing.commit_times().into_iter().take_while(|(_, time)| *time <= cutoff);
    let last_expired = expired.last().map(|(version, _)| version);
    let oldest = listing.files.first().map(|(version, _)| *version);
    match listing.checkpoints.iter().rfind(|files| Some(files.version) <= last_expired) {
        Some(files) if Some(files.version) > oldest => {
            read_back(table, files).await.map(|()| files.version)
        }
        _ => Ok(Version(0)),
    }
}

async fn read_back(table: &Location, files: &CheckpointFiles) -> Result<()> {
    let checkpoint = Some(Checkpoint::open(table, files).await?.into());
    let files = FileSet::of(table, &Segment { checkpoint, commits: Vec::new() }).await?;
    files.each(|block| block.live_adds().and(block.tombstones()).map(drop)).try_collect().await
}
