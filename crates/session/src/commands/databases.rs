//! CREATE, DROP, USE and DESCRIBE DATABASE.

use arrow::array::RecordBatch;
use bayou_spark::plan::CreateDatabase;
use bayou_storage::Location;
use bayou_types::Name;
use itertools::Itertools;

use super::dependents::Dependents;
use crate::catalog::{
    CATALOG_NAME, Contents, DEFAULT_DATABASE, Database, Entry, Key, Notes, checked_name,
};
use crate::lookup::database_name;
use crate::rows::text_rows;
use crate::scope::Scope;
use crate::{Error, Result};

pub async fn create(scope: &Scope<'_>, create: &CreateDatabase) -> Result<()> {
    let name = database_name(&create.name)?;
    checked_name(&name)?;
    let location = create.location.as_deref().map(|at| scope.warehouse.locate(at)).transpose()?;
    let database = Database {
        location: location.map(|location| location.to_string()),
        notes: Notes::new(create.comment.as_ref(), &create.properties),
        ..Database::default()
    };
    let add = |catalog: &mut Contents| {
        if catalog.databases.contains_key(&name) && !create.if_not_exists {
            let message =
                format!("The database `{name}` exists. Add IF NOT EXISTS to accept that.");
            return Err(Error::invalid("SCHEMA_ALREADY_EXISTS", message));
        }
        catalog.databases.entry(name.clone()).or_insert_with(|| database.clone());
        Ok(())
    };
    scope.warehouse.catalog.change(add).await
}

/// Spark deletes all that is under the database's location. We delete only its managed tables.
pub async fn drop(scope: &Scope<'_>, name: &Name, if_exists: bool, cascade: bool) -> Result<()> {
    let (name, warehouse) = (database_name(name)?, &scope.warehouse);
    if name == DEFAULT_DATABASE {
        let message = "The default database cannot be dropped.";
        return Err(Error::unsupported("UNSUPPORTED_FEATURE.DROP_DATABASE", message));
    }
    let remove = |catalog: &mut Contents| {
        if if_exists && !catalog.databases.contains_key(&name) {
            return Ok((Vec::new(), None));
        }
        let database = catalog.database(&name)?;
        if !cascade && !database.entries.is_empty() {
            let message =
                format!("The database `{name}` has tables or views. Add CASCADE to drop them too.");
            return Err(Error::invalid("SCHEMA_NOT_EMPTY", message));
        }
        let own_folder = catalog.database_location(&name, &warehouse.location)?;
        let own_folder = database.location.is_none().then_some(own_folder);
        let tables = managed_tables(catalog, &name, &warehouse.location)?;
        catalog.databases.remove(&name);
        Ok((tables, own_folder))
    };
    let _turn = super::claim::Turn::take(warehouse).await;
    let catalog = warehouse.catalog.read().await?;
    let (folders, _) = remove(&mut catalog.clone())?;
    if !folders.is_empty() {
        Dependents::among(warehouse, &catalog, |it| it.database != name)?
            .check_none(&folders)
            .await?;
    }
    let (tables, own_folder) = warehouse.catalog.change(remove).await?;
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
        entries.filter(|(_, entry)| matches!(entry, Entry::Table(t) if t.location.is_none()));
    let key = |table: &String| Key { database: name.to_owned(), name: table.clone() };
    managed.map(|(table, _)| catalog.managed_location(&key(table), warehouse)).collect()
}

pub async fn make_current(scope: &Scope<'_>, name: &Name) -> Result<()> {
    let (name, catalog) = (database_name(name)?, scope.catalog().await?);
    // `USE spark_catalog` chooses the catalog, and there is no other.
    if name != CATALOG_NAME || catalog.databases.contains_key(&name) {
        catalog.database(&name)?;
        scope.session.update(|state| state.database = name);
    }
    Ok(())
}

pub fn check_catalog(name: &str) -> Result<()> {
    if name.eq_ignore_ascii_case(CATALOG_NAME) {
        return Ok(());
    }
    let message = format!("There is no catalog `{name}`. The only one is {CATALOG_NAME}.");
    Err(Error::invalid("CATALOG_NOT_FOUND", message))
}

pub fn current(scope: &Scope) -> Result<RecordBatch> {
    text_rows(["catalog", "namespace"], [[CATALOG_NAME.to_owned(), scope.state.database.clone()]])
}

pub async fn describe(scope: &Scope<'_>, name: &Name, extended: bool) -> Result<RecordBatch> {
    let (name, catalog) = (database_name(name)?, scope.catalog().await?);
    let Notes { comment, properties } = &catalog.database(&name)?.notes;
    let location = catalog.database_location(&name, &scope.warehouse.location)?;
    let mut rows = vec![
        ("Catalog Name", CATALOG_NAME.to_owned()),
        ("Namespace Name", name),
        ("Comment", comment.clone().unwrap_or_default()),
        ("Location", location.to_string()),
    ];
    if extended {
        let pairs = properties.iter().map(|(key, value)| format!("({key},{value})")).join(", ");
        rows.push(("Properties", if pairs.is_empty() { pairs } else { format!("({pairs})") }));
    }
    text_rows(["info_name", "info_value"], rows.into_iter().map(|(name, v)| [name.to_owned(), v]))
}
