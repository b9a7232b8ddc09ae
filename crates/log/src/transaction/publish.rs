//! Puts a commit file if its name is free, and finds out what became of it.
//!
//! A reply can be lost after the file is stored, and a store's own retry then finds the name taken
//! by its first attempt. So no failure is believed until the file has been read: a commit's bytes
//! hold a random `txnId`, and show whose it is.

use bayou_storage::{Creation, Location, create_once};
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

pub(super) async fn publish(table: &Location, version: Version, lines: &Bytes) -> Result<Outcome> {
    let path = listing::commit_path(table, version);
    let cause = match create_once(table.store(), &path, lines.clone(), |it| it == lines).await? {
        Creation::Created => return Ok(Outcome::Committed),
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
pub(super) async fn withdraw_if_orphaned(log: &Log, version: Version) -> Result<Outcome> {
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
