//! How far back time travel works. The log may remember versions whose files VACUUM has deleted.
//!
//! A version needs the files of the next one, less those that the next one added, and those that
//! it removed. So the walk goes backwards, and ends at a commit that removed a file which is gone.

use std::collections::HashSet;

use bayou_log::Version;
use bayou_storage::Location;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::Serialize;

use super::{Stored, paths};
use crate::{ErrorKind, Result, Table, limits};

#[derive(Debug, Default, Serialize)]
pub struct Reach {
    /// This version and all later ones can be read. None if not even the latest can.
    pub oldest_version: Option<i64>,
    pub oldest_timestamp_ms: Option<i64>,
    /// The same, once VACUUM has deleted what it would now.
    pub oldest_version_after_vacuum: Option<i64>,
    /// The same, if no data file were ever deleted.
    pub oldest_version_in_log: i64,
}

pub(super) async fn of(
    table: &Table,
    is_whole: bool,
    stored: &Stored,
    unused: &Stored,
) -> Result<Reach> {
    let (log, latest) = (&table.log, table.snapshot.version());
    let first = log.replayable_from(latest).await?;
    if !is_whole {
        return Ok(Reach { oldest_version_in_log: first.0, ..Reach::default() });
    }
    let (mut oldest, mut after_vacuum) = (latest, None);
    let mut removals = log.removals(first, &table.snapshot);
    while let Some(removal) = removals.next().await {
        let (version, removed) = match removal {
            Err(error) if error.kind == ErrorKind::Corrupt => {
                // Nothing replays across a damaged commit.
                oldest = log.replayable_after(oldest, latest).await?;
                break;
            }
            removal => removal?,
        };
        let removed = removed.into_iter().map(|remove| (remove.path, remove.deletion_vector));
        let needed = paths(removed, log.location())?;
        if missing(&needed, stored, log.location()).await? > 0 {
            break;
        }
        if needed.iter().any(|path| unused.contains_key(path)) {
            after_vacuum.get_or_insert(version);
        }
        oldest = Version(version.0 - 1);
    }
    Ok(Reach {
        oldest_version: Some(oldest.0),
        oldest_timestamp_ms: log.snapshot_at(oldest).await.ok().map(|old| old.timestamp()),
        oldest_version_after_vacuum: Some(after_vacuum.unwrap_or(oldest).max(oldest).0),
        oldest_version_in_log: first.0,
    })
}

/// How many of `needed` are gone. A shallow clone has files outside the folder that was listed.
pub(super) async fn missing(
    needed: &HashSet<Path>,
    stored: &Stored,
    location: &Location,
) -> Result<u64> {
    let unlisted: Vec<_> =
        needed.iter().filter(|path| !stored.contains_key(path)).cloned().collect();
    let checks = stream::iter(unlisted).map(|path| async move {
        match location.store().head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(1),
            other => other.map(|_| 0),
        }
    });
    let checks = checks.buffer_unordered(limits::CONCURRENT_REQUESTS);
    Ok(checks.try_fold(0, async |sum, one| Ok(sum + one)).await?)
}
