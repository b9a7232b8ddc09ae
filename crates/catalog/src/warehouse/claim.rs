//! Who may fill, move or empty the folder of a managed table.
//!
//! The catalog settles who has a name, but a folder changes in another step than its entry. A
//! [`Claim`] keeps the folder for a CREATE while that writes, by a marker that only one process can
//! put. On a local disk two locks help, since the system lets go of them when a process dies: one
//! on the marker shows that its CREATE is alive, and a [`Turn`] makes the two steps one.

use std::fs::File;

use async_trait::async_trait;
use bayou_storage::{Location, is_staged_upload};
use bytes::Bytes;
use chrono::Utc;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode};

use super::WarehouseCatalog;
use super::contents::{Contents, StoredEntry, StoredTable};
use crate::key::Key;
use crate::limits::CLAIM_PATIENCE;
use crate::{Error, ErrorKind, Reservation, Result};

const MARKER: &str = ".bayou-creating";
pub const OCCUPIED: &str = "LOCATION_ALREADY_EXISTS";

/// While it lives, no other CREATE, DROP or RENAME starts on a local warehouse's folders.
pub struct Turn {
    _lock: Option<File>,
}

impl Turn {
    pub async fn take(warehouse: &WarehouseCatalog) -> Self {
        let Some(path) = warehouse.location.local_path() else { return Self { _lock: None } };
        // A file system without locks is left with the guarantees of an object store.
        let lock = move || File::open(path).ok().filter(|folder| folder.lock().is_ok());
        Self { _lock: tokio::task::spawn_blocking(lock).await.ok().flatten() }
    }
}

pub struct Claim {
    warehouse: WarehouseCatalog,
    folder: Location,
    _lock: Option<File>,
}

impl Claim {
    /// Takes an empty folder for a new managed table. Files that were there before must not become
    /// its rows, nor be deleted with it.
    pub async fn take(warehouse: &WarehouseCatalog, key: &Key, folder: &Location) -> Result<Self> {
        // A turn is a lock on the warehouse's folder, which only a put makes durably.
        if warehouse.location.local_path().is_some_and(|path| !path.exists()) {
            let first = warehouse.location.child(MARKER);
            first.store().put(first.root(), Bytes::new().into()).await?;
            remove(&first).await?;
        }
        let _turn = Turn::take(warehouse).await;
        let marker = folder.child(MARKER);
        match lock(&marker) {
            Holder::Alive => return Err(held(folder, ErrorKind::Conflict)),
            Holder::Us(_lock) => clear_abandoned(warehouse, key, folder).await?,
            Holder::Unknown => {}
        }
        put_marker(folder, &marker).await?;
        let lock = if let Holder::Us(lock) = lock(&marker) { Some(lock) } else { None };
        let (claim, files) = (
            Self { warehouse: warehouse.clone(), folder: folder.clone(), _lock: lock },
            folder.list().await,
        );
        if files.as_ref().is_ok_and(|files| files.iter().all(is_part_of_claim)) {
            return Ok(claim);
        }
        claim.release().await;
        files?;
        let message = format!(
            "{folder} holds files, which a table with LOCATION could take over. Delete the \
             folder, or choose another name."
        );
        Err(Error::invalid(OCCUPIED, message))
    }
}

#[async_trait]
impl Reservation for Claim {
    fn location(&self) -> &Location {
        &self.folder
    }

    async fn release(&self) {
        if let Err(error) = remove(&self.folder.child(MARKER)).await {
            tracing::warn!("{MARKER} is left in {}: {error}", self.folder);
        }
    }

    async fn erase(&self) {
        if let Err(error) = self.warehouse.erase(&self.folder).await {
            tracing::warn!("The files of an unfinished table are left in {}: {error}", self.folder);
        }
    }
}

enum Holder {
    Us(File),
    Alive,
    /// There is no marker, or there are no locks.
    Unknown,
}

fn lock(marker: &Location) -> Holder {
    let Some(Ok(file)) = marker.local_path().map(File::open) else { return Holder::Unknown };
    match file.try_lock() {
        Ok(()) => Holder::Us(file),
        Err(std::fs::TryLockError::WouldBlock) => Holder::Alive,
        Err(std::fs::TryLockError::Error(_)) => Holder::Unknown,
    }
}

/// Frees the folder of a CREATE that was killed. Someone may have written to it by its path
/// since, so its files are moved aside and not deleted.
async fn clear_abandoned(warehouse: &WarehouseCatalog, key: &Key, folder: &Location) -> Result<()> {
    let catalog = warehouse.store.read().await?;
    let is_in_use = catalog.entry(key).is_some() || is_external(&catalog, folder);
    let has_files = !folder.list().await?.iter().all(is_part_of_claim);
    let Some(path) = folder.local_path().filter(|_| has_files && !is_in_use) else {
        return remove(&folder.child(MARKER)).await;
    };
    let aside =
        path.with_file_name(format!(".{}.abandoned-{:08x}", key.name, rand::random::<u32>()));
    tokio::fs::rename(&path, &aside).await?;
    warehouse.logs.forget(folder);
    tracing::warn!("The files of a CREATE that was killed are now in {}.", aside.display());
    Ok(())
}

fn is_external(catalog: &Contents, folder: &Location) -> bool {
    let mut entries = catalog.databases.values().flat_map(|database| database.entries.values());
    entries.any(|entry| {
        matches!(entry, StoredEntry::Table(StoredTable { location: Some(at), .. }) if *at == folder.to_string())
    })
}

/// A failed put may have been stored all the same, so the marker's bytes say whose it is.
async fn put_marker(folder: &Location, marker: &Location) -> Result<()> {
    let (store, ours) = (marker.store(), Bytes::from(rand::random::<u128>().to_string()));
    let put = store.put_opts(marker.root(), ours.clone().into(), PutMode::Create.into());
    let Err(error) = put.await else { return Ok(()) };
    let found = match (store.get(marker.root()).await, error) {
        (Ok(found), _) => found,
        (Err(_), object_store::Error::AlreadyExists { .. }) => {
            return Err(held(folder, ErrorKind::Conflict));
        }
        (Err(_), error) => return Err(error.into()),
    };
    let age = (Utc::now() - found.meta.last_modified).to_std().unwrap_or_default();
    if found.bytes().await? == ours {
        return Ok(());
    }
    // With no lock to show that its holder lives, only a young claim is worth waiting for.
    Err(held(folder, if age < CLAIM_PATIENCE { ErrorKind::Conflict } else { ErrorKind::Invalid }))
}

fn held(folder: &Location, kind: ErrorKind) -> Error {
    let message = format!(
        "{folder} is held by a CREATE that is running or was killed. Wait for it, choose another \
         name or, if it was killed, delete the folder."
    );
    Error::of_kind(kind, OCCUPIED, message)
}

/// A rival's losing attempt at the marker shows for a moment as an upload.
fn is_part_of_claim(file: &ObjectMeta) -> bool {
    file.location.filename() == Some(MARKER) || is_staged_upload(&file.location)
}

pub async fn remove(marker: &Location) -> Result<()> {
    match marker.store().delete(marker.root()).await {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        outcome => Ok(outcome?),
    }
}
