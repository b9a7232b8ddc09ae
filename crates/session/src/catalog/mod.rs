//! The catalog: which databases, tables and views there are, and where their files lie.
//!
//! Of a Delta table it knows only the place; its log knows the rest. Names are kept in lower
//! case. A managed table's place follows from its name, so a warehouse folder can be moved.

mod store;

use std::collections::BTreeMap;
use std::fmt;

use bayou_storage::Location;
use bayou_types::Name;
use serde::{Deserialize, Serialize};

pub(crate) use self::store::Store;
use crate::formats::FileKind;
use crate::limits::MAX_NAME_BYTES;
use crate::{Error, Result};

pub(crate) const CATALOG_NAME: &str = "spark_catalog";
pub(crate) const DEFAULT_DATABASE: &str = "default";

pub(crate) type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub databases: BTreeMap<String, Database>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Database {
    /// `None` is the usual place in the warehouse.
    pub location: Option<String>,
    pub notes: Notes,
    pub entries: BTreeMap<String, Entry>,
    /// The folders of managed tables that do not follow from their names, since a cloud cannot
    /// move one. A name keeps its folder when it has no table, so no two names ever share one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,
}

/// What `COMMENT` and `TBLPROPERTIES` say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notes {
    pub comment: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Entry {
    Table(TableEntry),
    View(ViewEntry),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableEntry {
    /// `None` for a managed table, whose files go when it is dropped.
    pub location: Option<String>,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Storage {
    Delta,
    Files(Files),
}

/// A table that is only a folder of files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Files {
    pub format: FileKind,
    pub options: Vec<(String, String)>,
    /// In Delta's JSON form, with the partition columns last. `None` is found out on each use.
    pub schema: Option<String>,
    pub partition_columns: Vec<String>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ViewEntry {
    pub text: String,
    /// The database that was current when the view was made.
    pub database: String,
    pub columns: Vec<ViewColumn>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ViewColumn {
    pub name: String,
    /// The column's name in the view's query.
    pub source: String,
    /// As SQL text.
    pub data_type: String,
    pub comment: Option<String>,
}

/// The place of a table or view in the catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub database: String,
    pub name: String,
}

impl Key {
    pub fn full_name(&self) -> Name {
        Name(vec![CATALOG_NAME.to_owned(), self.database.clone(), self.name.clone()])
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

impl Default for Contents {
    fn default() -> Self {
        let notes = Notes { comment: Some("default database".into()), ..Notes::default() };
        let database = Database { notes, ..Database::default() };
        Self { databases: BTreeMap::from([(DEFAULT_DATABASE.to_owned(), database)]) }
    }
}

impl Contents {
    pub fn database(&self, name: &str) -> Result<&Database> {
        self.databases.get(name).ok_or_else(|| no_database(name))
    }

    pub fn entry(&self, key: &Key) -> Option<&Entry> {
        self.databases.get(&key.database)?.entries.get(&key.name)
    }

    /// The entries of the database that `key` is in.
    pub fn entries_mut(&mut self, key: &Key) -> Result<&mut BTreeMap<String, Entry>> {
        let database = self.databases.get_mut(&key.database);
        Ok(&mut database.ok_or_else(|| no_database(&key.database))?.entries)
    }

    pub fn database_location(&self, name: &str, warehouse: &Location) -> Result<Location> {
        Ok(match &self.database(name)?.location {
            Some(location) => warehouse.locate(location)?,
            None if name == DEFAULT_DATABASE => warehouse.clone(),
            None => warehouse.child(&format!("{}.db", checked_name(name)?)),
        })
    }

    pub fn managed_location(&self, key: &Key, warehouse: &Location) -> Result<Location> {
        let given = self.database(&key.database)?.folders.get(checked_name(&key.name)?);
        Ok(self.database_location(&key.database, warehouse)?.child(given.unwrap_or(&key.name)))
    }

    /// Gives the folder of `old` to `new`, and `old` one that no name could have.
    pub fn hand_over_folder(&mut self, old: &Key, new: &Key) -> Result<()> {
        let database = self.databases.get_mut(&old.database);
        let folders = &mut database.ok_or_else(|| no_database(&old.database))?.folders;
        let fresh = format!("{}-{:016x}", old.name, rand::random::<u64>());
        let folder = folders.insert(old.name.clone(), fresh).unwrap_or_else(|| old.name.clone());
        folders.insert(new.name.clone(), folder);
        Ok(())
    }
}

impl Notes {
    /// Spark takes the property `comment` for the comment.
    pub fn new(comment: Option<&String>, properties: &[(String, String)]) -> Self {
        let mut notes = Self { comment: comment.cloned(), ..Self::default() };
        notes.set(properties);
        notes
    }

    pub fn set(&mut self, properties: &[(String, String)]) {
        self.properties.extend(properties.iter().cloned());
        self.comment = self.properties.remove("comment").or(self.comment.take());
    }

    pub fn unset(&mut self, keys: &[String]) {
        self.properties.retain(|key, _| !keys.contains(key));
        self.comment.take_if(|_| keys.iter().any(|key| key == "comment"));
    }
}

pub(crate) fn no_database(name: &str) -> Error {
    let message = format!("There is no database `{name}`. SHOW DATABASES lists them.");
    Error::not_found("SCHEMA_NOT_FOUND", message)
}

/// Names become folders, and these characters cannot lead out of the warehouse.
pub(crate) fn checked_name(name: &str) -> Result<&str> {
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
