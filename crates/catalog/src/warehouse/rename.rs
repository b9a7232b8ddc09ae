//! Renaming. A managed table's folder is named for it, so on a
//! local disk it moves. In a cloud, or if other tables need its files, it stays, and the catalog
//! remembers it.

use bayou_storage::Location;
use object_store::{ObjectStoreExt, PutPayload};

use super::WarehouseCatalog;
use super::claim::{OCCUPIED, Turn, remove};
use super::contents::{Contents, StoredEntry, StoredTable};
use super::dependents::{Dependents, IN_USE};
use crate::key::{Key, already_exists};
use crate::{Error, ErrorKind, Result};

/// With the old name after it, marks a folder whose entry has yet to follow it. If the process
/// dies then, the same statement finishes the job.
const MOVING: &str = ".bayou-renaming-";

pub async fn rename(warehouse: &WarehouseCatalog, old: &Key, new: &Key) -> Result<()> {
    let _turn = Turn::take(warehouse).await;
    let catalog = warehouse.store.read().await?;
    let entry = catalog.entry(old).ok_or_else(|| old.not_found())?;
    let edit = |catalog: &mut Contents| {
        let entries = catalog.entries_mut(old)?;
        if entries.contains_key(&new.name) {
            return Err(already_exists(new));
        }
        let entry = entries.remove(&old.name).ok_or_else(|| old.not_found())?;
        entries.insert(new.name.clone(), entry);
        Ok(())
    };
    let is_managed = matches!(entry, StoredEntry::Table(StoredTable { location: None, .. }));
    if !is_managed || catalog.entry(new).is_some() {
        return warehouse.store.change(edit).await;
    }
    let folder = |key| catalog.managed_location(key, &warehouse.location);
    let (source, target) = (folder(old)?, folder(new)?);
    let is_in_use = async {
        let others = Dependents::among(warehouse, &catalog, |it| it != old)?;
        match others.check_none(std::slice::from_ref(&source)).await {
            Err(error) if error.class == IN_USE => Ok(true),
            outcome => outcome.map(|()| false),
        }
    };
    if source.local_path().is_none() || is_in_use.await? {
        let keep_folder = |catalog: &mut Contents| {
            edit(catalog)?;
            catalog.hand_over_folder(old, new)
        };
        return warehouse.store.change(keep_folder).await;
    }
    let marker = |folder: &Location| folder.child(&format!("{MOVING}{}", old.name));
    if !marker(&target).local_path().is_some_and(|path| path.exists()) {
        check_vacant(&target).await?;
        source.store().put(marker(&source).root(), PutPayload::new()).await?;
        move_folder(&source, &target).await?;
    }
    [&source, &target].into_iter().for_each(|folder| warehouse.logs.forget(folder));
    let renamed = warehouse.store.change(edit).await;
    match &renamed {
        Ok(()) => remove(&marker(&target)).await?,
        Err(error) if error.kind == ErrorKind::UnknownOutcome => {}
        Err(_) => {
            move_folder(&target, &source).await?;
            remove(&marker(&source)).await?;
        }
    }
    renamed
}

async fn check_vacant(to: &Location) -> Result<()> {
    if !to.list().await?.is_empty() {
        let message = format!("{to} holds files. Delete the folder, or choose another name.");
        return Err(Error::invalid(OCCUPIED, message));
    }
    Ok(())
}

async fn move_folder(from: &Location, to: &Location) -> Result<()> {
    let Some((from, to)) = from.local_path().zip(to.local_path()) else { return Ok(()) };
    let moved = async {
        tokio::fs::rename(from, &to).await?;
        // The catalog is about to name the new folder durably.
        tokio::fs::File::open(to.parent().unwrap_or(&to)).await?.sync_all().await
    };
    Ok(moved.await?)
}
