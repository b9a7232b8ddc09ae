//! Where the catalog lives: numbered versions of one JSON document in the warehouse folder.
//!
//! A change reads version N and writes N + 1 by put-if-absent, so processes need no lock and no
//! change is lost. A superseded version is emptied, never deleted: its name stays taken, so a slow
//! writer cannot succeed with a stale state, and the names have no gaps, so the newest is found
//! by bisection rather than by listing them all.
//!
//! A reply can be lost after the version is stored. So each has a random id, which outlasts its
//! contents, and a writer believes no failure until it has read whose version it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bayou_storage::{Creation, Location, create_once};
use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::contents::Contents;
use crate::limits::MAX_CATALOG_ATTEMPTS;
use crate::{Error, ErrorKind, Result};

/// No table or database can have this name, since their names have no dot.
const FOLDER: &str = "_bayou.catalog";

/// Raised whenever an older bayou would misread the document, or lose part of it in a rewrite.
/// Format 2 adds `folders`, and is written only when there are some.
const FORMAT: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    id: Option<String>,
    /// `None` once it is superseded.
    catalog: Option<T>,
}

#[derive(Clone, Debug)]
pub(crate) struct CatalogStore {
    folder: Location,
    /// The newest version seen, from which the search starts.
    seen: Arc<AtomicU64>,
}

impl CatalogStore {
    pub fn new(warehouse: &Location) -> Self {
        Self { folder: warehouse.child(FOLDER), seen: Arc::default() }
    }

    /// The same catalog, with the credentials of `warehouse`.
    pub fn reached_from(&self, warehouse: &Location) -> Self {
        Self { seen: Arc::clone(&self.seen), ..Self::new(warehouse) }
    }

    pub async fn read(&self) -> Result<Contents> {
        Ok(self.newest().await?.2)
    }

    /// Applies `edit` to the newest contents, again whenever another process writes first.
    pub async fn change<T>(&self, edit: impl Fn(&mut Contents) -> Result<T>) -> Result<T> {
        for _ in 0..MAX_CATALOG_ATTEMPTS {
            let (version, id, before) = self.newest().await?;
            let mut after = before.clone();
            let outcome = edit(&mut after)?;
            if after == before || self.supersede(version, id, after).await? {
                return Ok(outcome);
            }
        }
        let message = "Other processes kept changing the catalog. Run the statement again.";
        Err(Error::conflict("CONCURRENT_CATALOG_CHANGE", message))
    }

    /// Writes the version after `version`, whose id is `old_id`. Returns false if it was taken.
    async fn supersede(&self, version: u64, old_id: Option<String>, new: Contents) -> Result<bool> {
        let has_folders = new.databases.values().any(|database| !database.folders.is_empty());
        let format = if has_folders { FORMAT } else { 1 };
        let id = format!("{:032x}", rand::random::<u128>());
        let document = Document { format, id: Some(id), catalog: Some(new) };
        if !self.publish(version.saturating_add(1), &document).await? {
            return Ok(false);
        }
        let emptied = self.encode(version, &Document { format, id: old_id, catalog: None })?;
        if version > 0
            && let Err(cause) = self.folder.store().put(&self.path(version), emptied.into()).await
        {
            tracing::warn!("An old version of the catalog was not cleared: {cause}");
        }
        Ok(true)
    }

    async fn publish(&self, version: u64, document: &Document<Contents>) -> Result<bool> {
        let (bytes, path) = (self.encode(version, document)?, self.path(version));
        let is_ours = |stored: &Bytes| {
            serde_json::from_slice(stored)
                .is_ok_and(|it: Document<IgnoredAny>| it.id == document.id)
        };
        let cause = match create_once(self.folder.store(), &path, bytes, is_ours).await? {
            Creation::Unknown(cause) => cause,
            known => return Ok(matches!(known, Creation::Created)),
        };
        let message = format!(
            "The catalog in {} may or may not have taken the change: {}. Look at SHOW TABLES \
             before you run the statement again.",
            self.folder, cause.message
        );
        Err(Error::of_kind(ErrorKind::UnknownOutcome, "CATALOG_CHANGE_OUTCOME_UNKNOWN", message))
    }

    /// Its number, id and contents. Version 0 is the empty catalog, and has no file.
    async fn newest(&self) -> Result<(u64, Option<String>, Contents)> {
        let mut version = self.last_version_from(self.seen.load(Ordering::Relaxed)).await?;
        while version > 0 {
            let newer = match self.fetch(version).await? {
                Some(Document { id, catalog: Some(json), .. }) => {
                    self.seen.store(version, Ordering::Relaxed);
                    let catalog = serde_json::from_str(json.get());
                    return Ok((
                        version,
                        id,
                        catalog.map_err(|cause| self.damaged(version, cause))?,
                    ));
                }
                Some(_) => self.last_version_from(version).await?,
                // The warehouse was deleted, and perhaps begun again.
                None => self.last_version_from(0).await?,
            };
            if newer == version {
                return Err(self.damaged(version, "the file is empty"));
            }
            version = newer;
        }
        Ok((0, None, Contents::default()))
    }

    async fn last_version_from(&self, mut present: u64) -> Result<u64> {
        let mut step = 1_u64;
        while self.exists(present.saturating_add(step)).await? && step < u64::MAX / 4 {
            present += step;
            step *= 2;
        }
        while step > 1 {
            step /= 2;
            if self.exists(present + step).await? {
                present += step;
            }
        }
        Ok(present)
    }

    async fn exists(&self, version: u64) -> Result<bool> {
        match self.folder.store().head(&self.path(version)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    fn encode(&self, version: u64, document: &Document<Contents>) -> Result<Bytes> {
        Ok(serde_json::to_vec(document).map_err(|cause| self.damaged(version, cause))?.into())
    }

    async fn fetch(&self, version: u64) -> Result<Option<Document<Box<RawValue>>>> {
        let bytes = match self.folder.store().get(&self.path(version)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            reply => reply?.bytes().await?,
        };
        // Versions without an id were emptied to nothing.
        if bytes.is_empty() {
            return Ok(Some(Document::default()));
        }
        let document: Document<_> =
            serde_json::from_slice(&bytes).map_err(|cause| self.damaged(version, cause))?;
        if !(1..=FORMAT).contains(&document.format) {
            let (folder, format) = (&self.folder, document.format);
            let message = format!(
                "The catalog in {folder} has format {format}, and this bayou knows formats up to \
                 {FORMAT}. Use a newer bayou."
            );
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.CATALOG_FORMAT", message));
        }
        Ok(Some(document))
    }

    fn path(&self, version: u64) -> Path {
        self.folder.root().clone().join(format!("{version:020}.json"))
    }

    fn damaged(&self, version: u64, cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "Version {version} of the catalog in {} is damaged: {cause}. Restore the whole folder \
             from a backup. Tables can still be read by path.",
            self.folder
        );
        Error::corrupt("CORRUPT_CATALOG", message)
    }
}
