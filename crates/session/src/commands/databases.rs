//! CREATE, DROP, USE and DESCRIBE DATABASE.

use arrow::array::RecordBatch;
use bayou_catalog::{CATALOG_NAME, Database, checked_name};
use bayou_spark::plan::CreateDatabase;
use bayou_table::Notes;
use bayou_types::Name;
use itertools::Itertools;

use crate::rows::text_rows;
use crate::scope::Scope;
use crate::{Error, Result};

pub async fn create(scope: &Scope<'_>, create: &CreateDatabase) -> Result<()> {
    let (catalog, name) = scope.database(&create.name)?;
    checked_name(&name)?;
    let database = Database {
        location: create.location.as_deref().map(|at| scope.warehouse.locate(at)).transpose()?,
        notes: Notes::new(create.comment.as_ref(), &create.properties),
    };
    if scope.catalog(&catalog)?.create_database(&name, &database).await? || create.if_not_exists {
        return Ok(());
    }
    let message = format!("The database `{name}` exists. Add IF NOT EXISTS to accept that.");
    Err(Error::invalid("SCHEMA_ALREADY_EXISTS", message))
}

pub async fn drop(scope: &Scope<'_>, name: &Name, if_exists: bool, cascade: bool) -> Result<()> {
    let (catalog, name) = scope.database(name)?;
    match scope.catalog(&catalog)?.drop_database(&name, cascade).await {
        Err(error) if if_exists && error.class == "SCHEMA_NOT_FOUND" => Ok(()),
        outcome => outcome,
    }
}

pub async fn make_current(scope: &Scope<'_>, name: &Name) -> Result<()> {
    let (catalog, name) = scope.database(name)?;
    make_catalog_current(scope, &catalog)?;
    match scope.catalog(&catalog)?.database(&name).await {
        // `USE` also chooses a catalog.
        Err(error) if error.class == "SCHEMA_NOT_FOUND" && scope.catalog(&name).is_ok() => {
            make_catalog_current(scope, &name)
        }
        found => found.map(|_| scope.session.update(|state| state.database = name)),
    }
}

pub fn make_catalog_current(scope: &Scope, name: &str) -> Result<()> {
    let name = name.to_lowercase();
    scope.catalog(&name)?;
    if name == CATALOG_NAME {
        return Ok(());
    }
    let way_out = format!("Name its tables in full, as {name}.database.table");
    Err(Error::refused(&format!("Making `{name}` the current catalog"), &way_out))
}

pub fn current(scope: &Scope) -> Result<RecordBatch> {
    text_rows(["catalog", "namespace"], [[CATALOG_NAME.to_owned(), scope.state.database.clone()]])
}

pub async fn describe(scope: &Scope<'_>, name: &Name, extended: bool) -> Result<RecordBatch> {
    let (catalog, name) = scope.database(name)?;
    let Database { location, notes: Notes { comment, properties } } =
        scope.catalog(&catalog)?.database(&name).await?;
    let mut rows = vec![
        ("Catalog Name", catalog),
        ("Namespace Name", name),
        ("Comment", comment.unwrap_or_default()),
        ("Location", location.map(|it| it.to_string()).unwrap_or_default()),
    ];
    if extended {
        let pairs = properties.iter().map(|(key, value)| format!("({key},{value})")).join(", ");
        rows.push(("Properties", if pairs.is_empty() { pairs } else { format!("({pairs})") }));
    }
    text_rows(["info_name", "info_value"], rows.into_iter().map(|(name, v)| [name.to_owned(), v]))
}
