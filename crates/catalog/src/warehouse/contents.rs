//! The warehouse's catalog as it is stored: which databases, tables and views there are.
//!
//! Of a Delta table it knows only the place; its log knows the rest. Names are kept in lower
//! case. A managed table's place follows from its name, so a warehouse folder can be moved.

use std::collections::BTreeMap;

use bayou_storage::Location;
use bayou_table::{Notes, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::entry::{EntryKind, ViewEntry};
use crate::key::{DEFAULT_DATABASE, Key, checked_name, no_database};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub databases: BTreeMap<String, StoredDatabase>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredDatabase {
    /// `None` is the usual place in the warehouse.
    pub location: Option<String>,
    pub notes: Notes,
    pub entries: BTreeMap<String, StoredEntry>,
    /// The folders of managed tables that do not follow from their names, since a cloud cannot
    /// move one. A name keeps its folder when it has no table, so no two names ever share one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredEntry {
    Table(StoredTable),
    View(ViewEntry),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTable {
    /// `None` for a managed table, whose files go when it is dropped.
    pub location: Option<String>,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    Delta,
    /// Any other format.
    Files(TableDefinition),
}

impl Default for Contents {
    fn default() -> Self {
        let notes = Notes { comment: Some("default database".into()), ..Notes::default() };
        let database = StoredDatabase { notes, ..StoredDatabase::default() };
        Self { databases: BTreeMap::from([(DEFAULT_DATABASE.to_owned(), database)]) }
    }
}

impl Contents {
    pub fn database(&self, name: &str) -> Result<&StoredDatabase> {
        self.databases.get(name).ok_or_else(|| no_database(name))
    }

    pub fn entry(&self, key: &Key) -> Option<&StoredEntry> {
        self.databases.get(&key.database)?.entries.get(&key.name)
    }

    /// The entries of the database that `key` is in.
    pub fn entries_mut(&mut self, key: &Key) -> Result<&mut BTreeMap<String, StoredEntry>> {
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

impl StoredEntry {
    pub fn kind(&self) -> EntryKind {
        match self {
            Self::Table(_) => EntryKind::Table,
            Self::View(_) => EntryKind::View,
        }
    }
}
