//! Puts a commit file if its name is free, and finds out what became of it.
//!
//! A reply can be lost after the file is stored, and a store's own retry then finds the name taken
//! by its first attempt. So no failure is believed until the file has been read: a commit's bytes
//! hold a random `txnId`, and show whose it is.

use std::time::Duration;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::storage::{left_nothing, left_unsynced};
use crate::{Error, ErrorKind, Location, Result, Version, limits, listing};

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

async fn read(store: &dyn ObjectStore, path: &Path) -> object_store::Result<Bytes> {
    store.get(path).await?.bytes().await
}
