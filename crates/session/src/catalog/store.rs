//! Where the catalog lives: numbered versions of one JSON document in the warehouse folder.
//!
//! A change reads version N and writes N + 1 by put-if-absent, so processes need no lock and no
//! change is lost. A superseded version is emptied, never deleted: its name stays taken, so a slow
//! writer cannot succeed with a stale state, and the names have no gaps, so the newest is found
//! by bisection rather than by listing them all.

use bayou_log::Location;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};

use super::Contents;
use crate::limits::MAX_CATALOG_ATTEMPTS;
use crate::{Error, ErrorKind, Result};

/// No table or database can have this name, since their names have no dot.
const FOLDER: &str = "_bayou.catalog";

/// Raised whenever an older bayou would misread the document, or lose part of it in a rewrite.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    format: u32,
    catalog: T,
}

#[derive(Debug)]
pub(crate) struct Store {
    folder: Location,
}

impl Store {
    pub fn new(warehouse: &Location) -> Self {
        Self { folder: warehouse.child(FOLDER) }
    }

    pub async fn read(&self) -> Result<Contents> {
        Ok(self.newest().await?.1)
    }

    /// Applies `edit` to the newest contents, again whenever another process writes first.
    pub async fn change<T>(&self, edit: impl Fn(&mut Contents) -> Result<T>) -> Result<T> {
        for _ in 0..MAX_CATALOG_ATTEMPTS {
            let (version, before) = self.newest().await?;
            let mut after = before.clone();
            let outcome = edit(&mut after)?;
            if after == before || self.supersede(version, after).await? {
                return Ok(outcome);
            }
        }
        let message = "Other processes kept changing the catalog. Run the statement again.";
        Err(Error::new(ErrorKind::Conflict, "CONCURRENT_CATALOG_CHANGE", message))
    }

    /// Writes the version after `version`. Returns false if it was taken.
    async fn supersede(&self, version: u64, catalog: Contents) -> Result<bool> {
        let document = serde_json::to_vec(&Document { format: FORMAT, catalog });
        let document = document.map_err(|cause| self.damaged(version, cause))?;
        let (store, next) = (self.folder.store(), self.path(version.saturating_add(1)));
        match store.put_opts(&next, document.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => return Ok(false),
            outcome => outcome?,
        };
        if version > 0
            && let Err(cause) = store.put(&self.path(version), PutPayload::new()).await
        {
            tracing::warn!("An old version of the catalog was not cleared: {cause}");
        }
        Ok(true)
    }

    /// Version 0 is the empty catalog, and has no file.
    async fn newest(&self) -> Result<(u64, Contents)> {
        let mut version = self.last_version_from(0).await?;
        while version > 0 {
            let bytes = self.folder.store().get(&self.path(version)).await?.bytes().await?;
            if !bytes.is_empty() {
                return Ok((version, self.decode(version, &bytes)?));
            }
            let emptied = version;
            version = self.last_version_from(emptied).await?;
            if version == emptied {
                return Err(self.damaged(version, "the file is empty"));
            }
        }
        Ok((0, Contents::default()))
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

    fn decode(&self, version: u64, bytes: &[u8]) -> Result<Contents> {
        let damaged = |cause| self.damaged(version, cause);
        let document: Document<&serde_json::value::RawValue> =
            serde_json::from_slice(bytes).map_err(damaged)?;
        if document.format != FORMAT {
            let (folder, format) = (&self.folder, document.format);
            let message = format!(
                "The catalog in {folder} has format {format}, and this bayou knows format \
                 {FORMAT}. Use a newer bayou."
            );
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.CATALOG_FORMAT", message));
        }
        serde_json::from_str(document.catalog.get()).map_err(damaged)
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
        Error::new(ErrorKind::Corrupt, "CORRUPT_CATALOG", message)
    }
}
