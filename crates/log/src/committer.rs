//! Who decides which commit is the next version of a table.

use crate::listing::commit_path;
use crate::{Result, Version};
use async_trait::async_trait;
use bayou_storage::{Creation, Location, create_once};
use bytes::Bytes;
use object_store::ObjectMeta;
use std::collections::BTreeMap;
use std::fmt::Debug;

/// The commits that count but may not be in `_delta_log` yet, each with its file in the table's store.
pub type Tail = BTreeMap<Version, ObjectMeta>;

/// For the commits that a snapshot does not hold: a checkpoint follows only published ones.
pub(crate) static PUBLISHED: Tail = Tail::new();

#[async_trait]
pub trait Committer: Debug + Send + Sync {
    /// Makes `lines` the commit of `version`, unless another writer has that version. After an
    /// error it is not committed, so any doubt must be [`Creation::Unknown`].
    async fn commit(&self, table: &Location, version: Version, lines: Bytes) -> Result<Creation>;

    async fn tail(&self, table: &Location) -> Result<Tail>;

    /// Follows each commit. Returns whether `_delta_log` has every commit up to `version`, which
    /// its checksum and its checkpoint must wait for.
    async fn publish(&self, table: &Location, version: Version) -> Result<bool>;
}

/// Commits by putting the next file of the log if its name is free.
#[derive(Debug)]
pub struct FileSystemCommitter;

#[async_trait]
impl Committer for FileSystemCommitter {
    /// A commit's bytes hold a random `txnId`, and so show whose a stored file is.
    async fn commit(&self, table: &Location, version: Version, lines: Bytes) -> Result<Creation> {
        create_once(table.store(), &commit_path(table, version), lines.clone(), |it| *it == lines)
            .await
    }

    async fn tail(&self, _: &Location) -> Result<Tail> {
        Ok(Tail::new())
    }

    async fn publish(&self, _: &Location, _: Version) -> Result<bool> {
        Ok(true)
    }
}
