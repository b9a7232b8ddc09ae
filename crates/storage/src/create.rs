//! Puts a file if its name is free, and finds out what became of it.
//!
//! A reply can be lost after the file is stored, and a store's own retry then finds the name taken
//! by its first attempt. So no failure is believed until the file has been read.

use std::time::Duration;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::local::{left_nothing, left_unsynced};
use crate::{Error, Result, limits};

#[derive(Debug)]
pub enum Creation {
    Created,
    /// Another writer has the name.
    Taken,
    /// The store gave no clear answer, for this reason.
    Unknown(Error),
}

/// `is_ours` tells the stored file from a rival's, by something random in it. After an error the
/// file is not there.
pub async fn create_once(
    store: &dyn ObjectStore,
    path: &Path,
    bytes: Bytes,
    is_ours: impl Fn(&Bytes) -> bool,
) -> Result<Creation> {
    let mut sends = 0;
    let cause = loop {
        sends += 1;
        let error = match store.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
            Ok(_) => return Ok(Creation::Created),
            Err(error) if left_unsynced(&error) => break error,
            // After an unclear reply, a refusal says nothing about the attempt before it.
            Err(error) if sends == 1 && left_nothing(&error) => return Err(error.into()),
            Err(error) => error,
        };
        match async { store.get(path).await?.bytes().await }.await {
            Ok(stored) if is_ours(&stored) => return Ok(Creation::Created),
            Ok(_) => return Ok(Creation::Taken),
            Err(_) if sends == limits::CREATE_SENDS => break error,
            Err(_) => tokio::time::sleep(Duration::from_millis(10) * sends * sends).await,
        }
    };
    Ok(Creation::Unknown(cause.into()))
}
