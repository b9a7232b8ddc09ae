//! Dropping entries and databases, and the files of managed tables with them.

use bayou_storage::Location;

use super::WarehouseCatalog;
use super::claim::Turn;
use super::contents::{Contents, StoredEntry, StoredTable};
use super::dependents::Dependents;
use crate::entry::EntryKind;
use crate::key::{DEFAULT_DATABASE, Key};
use crate::{Error, Result};

pub async fn entry(warehouse: &WarehouseCatalog, key: &Key, kind: EntryKind) -> Result<()> {
    let view = kind == EntryKind::View;
    let _turn = Turn::take(warehouse).await;
    let catalog = warehouse.store.read().await?;
    if !view
        && let Some(StoredEntry::Table(StoredTable { location: None, .. })) = catalog.entry(key)
    {
        let folder = catalog.managed_location(key, &warehouse.location)?;
        Dependents::among(warehouse, &catalog, |it| it != key)?.check_none(&[folder]).await?;
    }
    let remove = |catalog: &mut Contents| {
        let managed = match catalog.entry(key).ok_or_else(|| key.not_found())? {
            StoredEntry::View(_) if view => None,
            StoredEntry::Table(table) if !view => match table.location {
                None => Some(catalog.managed_location(key, &warehouse.location)?),
                Some(_) => None,
            },
            _ => {
                let kind = if view { "TABLE" } else { "VIEW" };
                let message = format!("{key} is a {}. Use DROP {kind}.", kind.to_lowercase());
                return Err(Error::invalid("WRONG_COMMAND_FOR_OBJECT_TYPE", message));
            }
        };
        catalog.entries_mut(key)?.remove(&key.name);
        Ok(managed)
    };
    match warehouse.store.change(remove).await? {
        Some(folder) => warehouse.erase(&folder).await,
        None => Ok(()),
    }
}

/// Spark deletes all that is under the database's location. We delete only its managed tables.
pub async fn database(warehouse: &WarehouseCatalog, name: &str, cascade: bool) -> Result<()> {
    if name == DEFAULT_DATABASE {
        let message = "The default database cannot be dropped.";
        return Err(Error::unsupported("UNSUPPORTED_FEATURE.DROP_DATABASE", message));
    }
    let remove = |catalog: &mut Contents| {
        let database = catalog.database(name)?;
        if !cascade && !database.entries.is_empty() {
            let message =
                format!("The database `{name}` has tables or views. Add CASCADE to drop them too.");
            return Err(Error::invalid("SCHEMA_NOT_EMPTY", message));
        }
        let own_folder = catalog.database_location(name, &warehouse.location)?;
        let own_folder = database.location.is_none().then_some(own_folder);
        let tables = managed_tables(catalog, name, &warehouse.location)?;
        catalog.databases.remove(name);
        Ok((tables, own_folder))
    };
    let _turn = Turn::take(warehouse).await;
    let catalog = warehouse.store.read().await?;
    let (folders, _) = remove(&mut catalog.clone())?;
    if !folders.is_empty() {
        Dependents::among(warehouse, &catalog, |it| it.database != name)?
            .check_none(&folders)
            .await?;
    }
    let (tables, own_folder) = warehouse.store.change(remove).await?;
    for table in &tables {
        warehouse.erase(table).await?;
    }
    match own_folder {
        Some(folder) => Ok(folder.prune().await?),
        None => Ok(()),
    }
}

fn managed_tables(catalog: &Contents, name: &str, warehouse: &Location) -> Result<Vec<Location>> {
    let entries = catalog.database(name)?.entries.iter();
    let managed =
        entries.filter(|(_, entry)| matches!(entry, StoredEntry::Table(t) if t.location.is_none()));
    let key = |table: &String| Key::in_warehouse(name, table);
    managed.map(|(table, _)| catalog.managed_location(&key(table), warehouse)).collect()
}
