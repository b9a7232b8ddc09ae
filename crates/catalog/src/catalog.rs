//! What a catalog can do. One that is only read needs three methods, and refuses the rest by name.

use crate::{Database, Entry, EntryKind, Error, Key, Result};
use async_trait::async_trait;
use bayou_log::Committer;
use bayou_storage::Location;
use std::sync::Arc;

/// From what a name has now to what it is to have, or to `None` to leave it as it is.
pub type Edit<'a> = dyn Fn(Option<Entry>) -> Result<Option<Entry>> + Sync + 'a;

/// Names are in lower case. A database that is not there gives [`crate::no_database`].
#[async_trait]
pub trait Catalog: Send + Sync {
    /// In the order of their names.
    async fn databases(&self) -> Result<Vec<String>>;

    /// In the order of their names.
    async fn list(&self, database: &str) -> Result<Vec<(String, EntryKind)>>;

    /// `None` also if there is no such database.
    async fn load(&self, key: &Key) -> Result<Option<Entry>>;

    async fn database(&self, name: &str) -> Result<Database> {
        match self.databases().await?.iter().any(|known| known == name) {
            true => Ok(Database::default()),
            false => Err(crate::no_database(name)),
        }
    }

    /// Returns false if the name is taken.
    async fn create_database(&self, _name: &str, _database: &Database) -> Result<bool> {
        Err(Error::lacking("Creating a database in this catalog"))
    }

    /// With `cascade`, its tables and views go too. Otherwise it must have none.
    async fn drop_database(&self, _name: &str, _cascade: bool) -> Result<()> {
        Err(Error::lacking("Dropping a database of this catalog"))
    }

    /// A place for the files of a new managed table, or `None` if its name is taken.
    async fn reserve(&self, _key: &Key) -> Result<Option<Arc<dyn Reservation>>> {
        Err(Error::lacking("A managed table in this catalog"))
    }

    /// Creates or changes an entry in one step, and returns whether `edit` gave one. That may be
    /// called again if another writer gets there first.
    async fn update(&self, _key: &Key, _edit: &Edit<'_>) -> Result<bool> {
        Err(Error::lacking("Creating or changing a table in this catalog"))
    }

    /// Within one database.
    async fn rename(&self, _old: &Key, _new: &Key) -> Result<()> {
        Err(Error::lacking("Renaming a table in this catalog"))
    }

    /// Drops an entry that is of this kind, and a managed table's files with it.
    async fn remove(&self, _key: &Key, _kind: EntryKind) -> Result<()> {
        Err(Error::lacking("Dropping a table of this catalog"))
    }
}

/// A new table's files are written first and its name is entered last, so no one sees half a table.
#[async_trait]
pub trait Reservation: Send + Sync {
    fn location(&self) -> &Location;

    fn committer(&self) -> Option<Arc<dyn Committer>> {
        None
    }

    /// The table has been entered.
    async fn release(&self);

    /// It will not be, so what has been written is to go.
    async fn erase(&self);
}
