//! ALTER TABLE and ALTER VIEW .. RENAME TO. A managed table's folder is named for it, so it moves.

use bayou_log::Location;
use bayou_spark::Name;

use super::create::already_exists;
use super::refused;
use crate::catalog::{Contents, Entry, Key, TableEntry, checked_name};
use crate::lookup::Object;
use crate::scope::Scope;
use crate::source::Source;
use crate::view::View;
use crate::{Error, Result};

pub async fn rename(scope: &Scope<'_>, from: &Name, to: &Name) -> Result<()> {
    let new_name = checked_name(to.last())?.to_lowercase();
    if let Some(object) = scope.temporary(from) {
        return rename_temporary(scope, from, to, object);
    }
    let old = scope.key(from)?;
    if to.0.len() > 1 && scope.key(to)?.database != old.database {
        return Err(refused("RENAME TO another database", "Create the table there, as a CLONE"));
    }
    let (new, catalog) = (Key { name: new_name, ..old.clone() }, scope.catalog().await?);
    let entry = catalog.entry(&old).ok_or_else(|| old.not_found())?;
    let edit = |catalog: &mut Contents| {
        let entries = catalog.entries_mut(&old)?;
        if entries.contains_key(&new.name) {
            return Err(already_exists(&new));
        }
        let entry = entries.remove(&old.name).ok_or_else(|| old.not_found())?;
        entries.insert(new.name.clone(), entry);
        Ok(())
    };
    let warehouse = scope.warehouse;
    let is_managed = matches!(entry, Entry::Table(TableEntry { location: None, .. }));
    if !is_managed || catalog.entry(&new).is_some() {
        return warehouse.catalog.change(edit).await;
    }
    let folder = |key| catalog.managed_location(key, &warehouse.location);
    let (source, target) = (folder(&old)?, folder(&new)?);
    move_folder(&source, &target).await?;
    let renamed = warehouse.catalog.change(edit).await;
    if renamed.is_err() {
        move_folder(&target, &source).await?;
    }
    [source, target].iter().for_each(|folder| warehouse.forget(folder));
    renamed
}

fn rename_temporary(scope: &Scope<'_>, from: &Name, to: &Name, mut object: Object) -> Result<()> {
    let (Object::Table(Source { name, .. }) | Object::View(View { name, .. })) = &mut object;
    if from.0.len() > 1 || to.0.len() > 1 {
        return Err(refused("RENAME TO with a database, for a temporary view,", "Create it again"));
    }
    let new = to.last().to_lowercase();
    *name = Name::simple(&new);
    scope.change_temporary(from, |views| {
        if views.contains_key(&new) {
            return Err(already_exists(to.quoted()));
        }
        views.remove(&from.last().to_lowercase());
        views.insert(new, object);
        Ok(())
    })
}

async fn move_folder(from: &Location, to: &Location) -> Result<()> {
    if !to.list().await?.is_empty() {
        let message = format!("{to} holds files. Delete the folder, or choose another name.");
        return Err(Error::invalid("LOCATION_ALREADY_EXISTS", message));
    }
    let Some((from, to)) = from.local_path().zip(to.local_path()) else {
        return Err(refused("RENAME TO for a managed table that is not local", "CLONE it"));
    };
    match tokio::fs::rename(from, to).await {
        // A table of plain files has no folder until it has rows.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        moved => Ok(moved.map_err(bayou_log::Error::from)?),
    }
}
