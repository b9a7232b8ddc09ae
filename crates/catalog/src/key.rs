//! The names of tables and views.

use crate::limits::MAX_NAME_BYTES;
use crate::{Error, Result};
use bayou_types::Name;
use std::fmt;

/// The warehouse's catalog, in which names of fewer than three parts are looked up.
pub const CATALOG_NAME: &str = "spark_catalog";
pub const DEFAULT_DATABASE: &str = "default";

/// A full name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub catalog: String,
    pub database: String,
    pub name: String,
}

impl Key {
    pub(crate) fn in_warehouse(database: &str, name: &str) -> Self {
        Self {
            catalog: CATALOG_NAME.to_owned(),
            database: database.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn full_name(&self) -> Name {
        Name(vec![self.catalog.clone(), self.database.clone(), self.name.clone()])
    }

    pub fn not_found(&self) -> Error {
        let message = format!("There is no table or view {self}. SHOW TABLES lists them.");
        Error::not_found("TABLE_OR_VIEW_NOT_FOUND", message)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.full_name().quoted())
    }
}

pub fn no_database(name: &str) -> Error {
    let message = format!("There is no database `{name}`. SHOW DATABASES lists them.");
    Error::not_found("SCHEMA_NOT_FOUND", message)
}

/// Names become folders, and these characters cannot lead out of the warehouse.
pub fn checked_name(name: &str) -> Result<&str> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(name);
    }
    let message = format!(
        "`{name}` cannot name a database, table or view. Use up to {MAX_NAME_BYTES} ASCII \
         letters, digits and underscores."
    );
    Err(Error::invalid("INVALID_SCHEMA_OR_RELATION_NAME", message))
}

pub fn already_exists(name: impl std::fmt::Display) -> Error {
    let message = format!("{name} exists. Drop it, replace it, or add IF NOT EXISTS.");
    Error::invalid("TABLE_OR_VIEW_ALREADY_EXISTS", message)
}
