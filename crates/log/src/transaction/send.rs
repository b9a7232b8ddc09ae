//! Hands a commit to the log's committer, and says what became of it.

use bayou_storage::Creation;
use bytes::Bytes;
use object_store::ObjectStoreExt;

use super::conflict;
use crate::{Error, ErrorKind, Log, Result, Version, listing};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Committed,
    /// Another writer has this version.
    Taken,
}

pub(super) async fn send(log: &Log, version: Version, lines: Bytes) -> Result<Outcome> {
    let table = log.location();
    let cause = match log.committer.commit(table, version, lines).await? {
        Creation::Created => return withdraw_if_orphaned(log, version).await,
        Creation::Taken => return Ok(Outcome::Taken),
        Creation::Unknown(cause) => cause,
    };
    Err(Error::of_kind(
        ErrorKind::UnknownOutcome,
        "DELTA_COMMIT_OUTCOME_UNKNOWN",
        format!(
            "Version {version} of {table} may or may not be committed: {}. Look at DESCRIBE \
             HISTORY before you run the statement again.",
            cause.message
        ),
    ))
}

/// A local table's folder can be moved or deleted between the last look at its log and the put,
/// which then makes the folder again. A commit that is alone in its log belongs to no table.
async fn withdraw_if_orphaned(log: &Log, version: Version) -> Result<Outcome> {
    let table = log.location();
    if version == Version(0) || table.local_path().is_none() {
        return Ok(Outcome::Committed);
    }
    let before = table.store().head(&listing::commit_path(table, Version(version.0 - 1))).await;
    let is_orphan = matches!(before, Err(object_store::Error::NotFound { .. }))
        && log.list().await.is_ok_and(|listing| {
            listing.checkpoints.is_empty()
                && listing.files.first().is_some_and(|(first, _)| *first == version)
        });
    if !is_orphan {
        return Ok(Outcome::Committed);
    }
    if let Err(error) = table.store().delete(&listing::commit_path(table, version)).await {
        tracing::warn!("A stray commit file is left in {table}: {error}");
    }
    Err(conflict::replaced(table))
}
