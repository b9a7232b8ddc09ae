//! Deletes the log files that are older than `delta.logRetentionDuration`.
//!
//! Every version from the cutoff on must stay readable. So only the files before a checkpoint at
//! or before the cutoff go, and only after all of that checkpoint has been read back.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use crate::checkpoint::Checkpoint;
use crate::files::FileSet;
use crate::listing::{CheckpointFiles, Listing};
use crate::properties::{self, Properties};
use crate::replay::Segment;
use crate::{Location, Log, Result, Version};

const DAY_MILLIS: i64 = 86_400_000;

pub(crate) async fn remove_expired(log: &Log, properties: &Properties) -> Result<()> {
    if !properties.expired_log_cleanup {
        return Ok(());
    }
    // Rounding down to midnight, as Delta does, spares the commits that writers are racing over.
    let cutoff = properties::cutoff(log.now(), properties.log_retention);
    let cutoff = cutoff.saturating_sub(cutoff.rem_euclid(DAY_MILLIS));
    let listing = log.list().await?;
    let keep_from = first_needed(log.location(), &listing, cutoff).await?;

    let expired = listing.files.into_iter().filter(|(version, _)| *version < keep_from);
    let mut paths: Vec<Path> = expired.map(|(_, path)| path).collect();
    let abandoned = |time: i64| time < cutoff.saturating_sub(DAY_MILLIS);
    let uploads = listing.staged_uploads.into_iter();
    paths.extend(
        uploads.filter(|f| abandoned(f.last_modified.timestamp_millis())).map(|f| f.location),
    );

    let mut deletions = log.location().store().delete_stream(stream::iter(paths).map(Ok).boxed());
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
