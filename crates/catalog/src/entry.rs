//! What a catalog holds.

use bayou_log::Committer;
use bayou_storage::Location;
use bayou_table::{Notes, TableDefinition};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Database {
    /// Where its managed tables go. A new database without one gets the catalog's choice.
    pub location: Option<Location>,
    pub notes: Notes,
}

#[derive(Clone)]
pub enum Entry {
    Table(TableEntry),
    View(ViewEntry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Table,
    View,
}

#[derive(Clone)]
pub struct TableEntry {
    /// With the credentials that reach it.
    pub location: Option<Location>,
    /// Whether its files go when it is dropped.
    pub is_managed: bool,
    pub definition: TableDefinition,
    /// Without one, a Delta table commits through its file system.
    pub committer: Option<Arc<dyn Committer>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewEntry {
    pub text: String,
    /// The database that was current when the view was made.
    pub database: String,
    pub columns: Vec<ViewColumn>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewColumn {
    pub name: String,
    /// The column's name in the view's query.
    pub source: String,
    /// As SQL text.
    pub data_type: String,
    pub comment: Option<String>,
}
