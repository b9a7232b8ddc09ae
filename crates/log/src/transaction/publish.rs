//! Puts a commit file if its name is free, and finds out what became of it.
//!
//! A reply can be lost after the file is stored, and a store's own retry then finds the name taken
//! by its first attempt. So no failure is believed until the file has been read: a commit's bytes
//! hold a random `txnId`, and show whose it is.

use std::time::Duration;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::conflict;
use crate::storage::{left_nothing, left_unsynced};
use crate::{Error, ErrorKind, Location, Log, Result, Version, limits, listing};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Committed,
    /// Another writer has this version.
    Taken,
}

pub(super) async fn publish(table: &Location, version: Version, lines: &Bytes) -> Result<Outcome> {
    let (store, path) = (table.store().as_ref(), listing::commit_path(table, version));
    let mut sends = 0;
    let cause = loop {
        sends += 1;
        let error = match store.put_opts(&path, lines.clone().into(), PutMode::Create.into()).await
        {
            Ok(_) => return Ok(Outcome::Committed),
            Err(error) if left_unsynced(&error) => break error,
            // After an unclear reply, a refusal says nothing about the attempt before it.
            Err(error) if sends == 1 && left_nothing(&error) => return Err(error.into()),
            Err(error) => error,
        };
        match read(store, &path).await {
            Ok(stored) if stored == *lines => return Ok(Outcome::Committed),
            Ok(_) => return Ok(Outcome::Taken),
            Err(_) if sends == limits::COMMIT_SENDS => break error,
            Err(_) => tokio::time::sleep(Duration::from_millis(10) * sends * sends).await,
        }
    };
    Err(Error::new(
        ErrorKind::UnknownOutcome,
        "DELTA_COMMIT_OUTCOME_UNKNOWN",
        format!(
            "Version {version} of {table} may or may not be committed: {}. Look at DESCRIBE \
             HISTORY before you run the statement again.",
            Error::from(cause).message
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

async fn read(store: &dyn ObjectStore, path: &Path) -> object_store::Result<Bytes> {
    store.get(path).await?.bytes().await
}
