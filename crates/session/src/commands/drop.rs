//! DROP TABLE and DROP VIEW.

use bayou_types::Name;

use super::claim::Turn;
use super::dependents::Dependents;
use crate::catalog::{Contents, Entry, Key, TableEntry};
use crate::lookup::{Object, format_and_path};
use crate::scope::Scope;
use crate::{Error, ErrorKind, Result, Warehouse};

pub async fn table(scope: &Scope<'_>, name: &Name, if_exists: bool) -> Result<()> {
    // As in Delta, dropping a table by its path leaves the files: no catalog owns them.
    if format_and_path(name).is_some_and(|(_, path)| path.contains('/'))
        && let Object::Table(source) = scope.object(name).await?
    {
        if !if_exists && source.location.is_absent().await? {
            return Err(scope.key(name)?.not_found());
        }
        return Ok(());
    }
    drop(scope, name, if_exists, false).await
}

pub async fn view(scope: &Scope<'_>, name: &Name, if_exists: bool) -> Result<()> {
    drop(scope, name, if_exists, true).await
}

async fn drop(scope: &Scope<'_>, name: &Name, if_exists: bool, view: bool) -> Result<()> {
    if scope.temporary(name).is_some() {
        scope.change_temporary(name, |views| views.remove(&name.last().to_lowercase()));
        return Ok(());
    }
    let dropped = drop_listed(scope.warehouse.clone(), scope.key(name)?, view);
    match scope.cleanups.uninterrupted(dropped).await? {
        Err(error) if if_exists && error.kind == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

async fn drop_listed(warehouse: Warehouse, key: Key, view: bool) -> Result<()> {
    let _turn = Turn::take(&warehouse).await;
    let catalog = warehouse.catalog.read().await?;
    if !view && let Some(Entry::Table(TableEntry { location: None, .. })) = catalog.entry(&key) {
        let folder = catalog.managed_location(&key, &warehouse.location)?;
        Dependents::among(&warehouse, &catalog, |it| *it != key)?.check_none(&[folder]).await?;
    }
    let remove = |catalog: &mut Contents| {
        let managed = match catalog.entry(&key).ok_or_else(|| key.not_found())? {
            Entry::View(_) if view => None,
            Entry::Table(table) if !view => match table.location {
                None => Some(catalog.managed_location(&key, &warehouse.location)?),
                Some(_) => None,
            },
            _ => {
                let kind = if view { "TABLE" } else { "VIEW" };
                let message = format!("{key} is a {}. Use DROP {kind}.", kind.to_lowercase());
                return Err(Error::invalid("WRONG_COMMAND_FOR_OBJECT_TYPE", message));
            }
        };
        catalog.entries_mut(&key)?.remove(&key.name);
        Ok(managed)
    };
    match warehouse.catalog.change(remove).await? {
        Some(folder) => warehouse.erase(&folder).await,
        None => Ok(()),
    }
}
