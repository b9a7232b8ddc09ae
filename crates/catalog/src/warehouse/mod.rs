//! The catalog that is kept in the warehouse's own folder, beside its managed tables.

pub(crate) mod claim;
pub(crate) mod contents;
pub(crate) mod dependents;
mod drop;
mod rename;
mod store;

use self::claim::Claim;
use self::contents::{Contents, Storage, StoredDatabase, StoredEntry, StoredTable};
use self::store::CatalogStore;
use crate::{Catalog, Database, Edit, Entry, EntryKind, Key, Reservation, Result, TableEntry};
use async_trait::async_trait;
use bayou_log::Logs;
use bayou_storage::Location;
use bayou_table::TableDefinition;
use bayou_table::folder::managed_files;
use std::sync::Arc;
use tokio::sync::OnceCell;

pub use self::claim::OCCUPIED;

/// It is read once, so that a statement sees one state. Changes go by the newest.
#[derive(Clone)]
pub struct WarehouseCatalog {
    location: Location,
    store: CatalogStore,
    logs: Logs,
    seen: Arc<OnceCell<Contents>>,
}

impl WarehouseCatalog {
    pub fn new(location: Location, logs: Logs) -> Self {
        Self { store: CatalogStore::new(&location), location, logs, seen: Arc::default() }
    }

    /// The same catalog for another statement, which reaches it with the credentials of `location`.
    pub fn reached_from(&self, location: Location) -> Self {
        Self {
            store: self.store.reached_from(&location),
            location,
            logs: self.logs.clone(),
            seen: Arc::default(),
        }
    }

    /// Where a managed table of this name is, or would be.
    pub async fn managed_location(&self, key: &Key) -> Result<Location> {
        self.contents().await?.managed_location(key, &self.location)
    }

    /// Deletes a managed table's folder, but for what someone else has put in it.
    pub async fn erase(&self, location: &Location) -> Result<()> {
        self.logs.forget(location);
        let (own, others) = managed_files(location).await?;
        location.delete(own).await?;
        if let Some(other) = others.first() {
            let other = location.literal(other);
            tracing::warn!("{location} stays, since {other} is no file of the table.");
        }
        location.prune().await
    }

    async fn contents(&self) -> Result<&Contents> {
        self.seen.get_or_try_init(|| self.store.read()).await
    }

    fn entry(&self, contents: &Contents, key: &Key) -> Result<Option<Entry>> {
        let StoredTable { location, storage } = match contents.entry(key) {
            None => return Ok(None),
            Some(StoredEntry::View(view)) => return Ok(Some(Entry::View(view.clone()))),
            Some(StoredEntry::Table(table)) => table,
        };
        Ok(Some(Entry::Table(TableEntry {
            location: Some(match location {
                Some(location) => self.location.locate(location)?,
                None => contents.managed_location(key, &self.location)?,
            }),
            is_managed: location.is_none(),
            definition: match storage {
                Storage::Delta => TableDefinition::of_format(TableDefinition::DELTA),
                Storage::Files(definition) => definition.clone(),
            },
            committer: None,
        })))
    }
}

fn stored(entry: Entry) -> StoredEntry {
    match entry {
        Entry::View(view) => StoredEntry::View(view),
        Entry::Table(TableEntry { location, is_managed, definition, .. }) => {
            StoredEntry::Table(StoredTable {
                location: location.filter(|_| !is_managed).map(|location| location.to_string()),
                storage: if definition.is_delta() {
                    Storage::Delta
                } else {
                    Storage::Files(definition)
                },
            })
        }
    }
}

#[async_trait]
impl Catalog for WarehouseCatalog {
    async fn databases(&self) -> Result<Vec<String>> {
        Ok(self.contents().await?.databases.keys().cloned().collect())
    }

    async fn list(&self, database: &str) -> Result<Vec<(String, EntryKind)>> {
        let entries = self.contents().await?.database(database)?.entries.iter();
        Ok(entries.map(|(name, entry)| (name.clone(), entry.kind())).collect())
    }

    async fn load(&self, key: &Key) -> Result<Option<Entry>> {
        self.entry(self.contents().await?, key)
    }

    async fn database(&self, name: &str) -> Result<Database> {
        let contents = self.contents().await?;
        let location = Some(contents.database_location(name, &self.location)?);
        Ok(Database { location, notes: contents.database(name)?.notes.clone() })
    }

    async fn create_database(
        &self,
        name: &str,
        Database { location, notes }: &Database,
    ) -> Result<bool> {
        let (location, notes) = (location.as_ref().map(Location::to_string), notes.clone());
        let database = StoredDatabase { location, notes, ..StoredDatabase::default() };
        let add = |contents: &mut Contents| {
            let is_free = !contents.databases.contains_key(name);
            contents.databases.entry(name.to_owned()).or_insert_with(|| database.clone());
            Ok(is_free)
        };
        self.store.change(add).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        drop::database(self, name, cascade).await
    }

    async fn reserve(&self, key: &Key) -> Result<Option<Arc<dyn Reservation>>> {
        let claimed = Claim::take(self, key, &self.managed_location(key).await?).await;
        // A rival enters its table before it lets go of the folder, so this look is the last word.
        let is_taken = self.store.read().await.map(|contents| contents.entry(key).is_some());
        if matches!(is_taken, Ok(false)) {
            return Ok(Some(Arc::new(claimed?)));
        }
        if let Ok(claim) = claimed {
            claim.release().await;
        }
        is_taken.map(|_| None)
    }

    async fn update(&self, key: &Key, edit: &Edit<'_>) -> Result<bool> {
        let change = |contents: &mut Contents| {
            let Some(new) = edit(self.entry(contents, key)?)? else { return Ok(false) };
            contents.entries_mut(key)?.insert(key.name.clone(), stored(new));
            Ok(true)
        };
        self.store.change(change).await
    }

    async fn rename(&self, old: &Key, new: &Key) -> Result<()> {
        rename::rename(self, old, new).await
    }

    async fn remove(&self, key: &Key, kind: EntryKind) -> Result<()> {
        drop::entry(self, key, kind).await
    }
}
