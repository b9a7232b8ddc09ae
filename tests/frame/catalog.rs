//! A catalog in memory, which decides its tables' commits and publishes them only when it is told.

use async_trait::async_trait;
use bayou_catalog::{
    Catalog, Edit, Entry, EntryKind, Key, Reservation, already_exists, no_database,
};
use bayou_log::{Committer, Tail, Version};
use bayou_storage::{Creation, Location};
use bayou_types::{Error, Result};
use bytes::Bytes;
use object_store::ObjectStoreExt;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Has the one database `db`.
pub struct Lake {
    root: Location,
    entries: Mutex<BTreeMap<String, Entry>>,
    pub switches: Arc<Switches>,
}

#[derive(Debug, Default)]
pub struct Switches {
    pub publishes: AtomicBool,
    /// The next commit is taken, and its writer is not told.
    pub loses_reply: AtomicBool,
    numbers: AtomicU64,
}

impl Lake {
    pub fn at(root: Location) -> Self {
        Self { root, entries: Mutex::default(), switches: Arc::default() }
    }

    fn check(database: &str) -> Result<()> {
        if database == "db" { Ok(()) } else { Err(no_database(database)) }
    }
}

fn kind_of(entry: &Entry) -> EntryKind {
    if matches!(entry, Entry::View(_)) { EntryKind::View } else { EntryKind::Table }
}

#[async_trait]
impl Catalog for Lake {
    async fn databases(&self) -> Result<Vec<String>> {
        Ok(vec!["db".to_owned()])
    }

    async fn list(&self, database: &str) -> Result<Vec<(String, EntryKind)>> {
        Self::check(database)?;
        Ok(self.entries.lock().iter().map(|(name, entry)| (name.clone(), kind_of(entry))).collect())
    }

    async fn load(&self, key: &Key) -> Result<Option<Entry>> {
        Ok(self.entries.lock().get(&key.name).filter(|_| key.database == "db").cloned())
    }

    async fn reserve(&self, _: &Key) -> Result<Option<Arc<dyn Reservation>>> {
        let folder = self.root.child(&self.switches.numbers.fetch_add(1, SeqCst).to_string());
        let commits =
            Arc::new(Commits { switches: self.switches.clone(), state: Mutex::default() });
        Ok(Some(Arc::new(Place(folder, commits))))
    }

    async fn update(&self, key: &Key, edit: &Edit<'_>) -> Result<bool> {
        Self::check(&key.database)?;
        let mut entries = self.entries.lock();
        let new = edit(entries.get(&key.name).cloned())?;
        Ok(new.map(|new| entries.insert(key.name.clone(), new)).is_some())
    }

    async fn rename(&self, old: &Key, new: &Key) -> Result<()> {
        let mut entries = self.entries.lock();
        if entries.contains_key(&new.name) {
            return Err(already_exists(new));
        }
        let entry = entries.remove(&old.name).ok_or_else(|| old.not_found())?;
        entries.insert(new.name.clone(), entry);
        Ok(())
    }

    async fn remove(&self, key: &Key, kind: EntryKind) -> Result<()> {
        let mut entries = self.entries.lock();
        if kind_of(entries.get(&key.name).ok_or_else(|| key.not_found())?) != kind {
            return Err(Error::invalid("WRONG_COMMAND_FOR_OBJECT_TYPE", key.to_string()));
        }
        entries.remove(&key.name);
        Ok(())
    }
}

struct Place(Location, Arc<Commits>);

#[async_trait]
impl Reservation for Place {
    fn location(&self) -> &Location {
        &self.0
    }

    fn committer(&self) -> Option<Arc<dyn Committer>> {
        Some(self.1.clone())
    }

    async fn release(&self) {}

    async fn erase(&self) {}
}

#[derive(Debug)]
struct Commits {
    switches: Arc<Switches>,
    /// The next version, and the commits that are not published.
    state: Mutex<(i64, Tail)>,
}

#[async_trait]
impl Committer for Commits {
    async fn commit(&self, table: &Location, version: Version, lines: Bytes) -> Result<Creation> {
        let number = self.switches.numbers.fetch_add(1, SeqCst);
        let staged =
            table.child(&format!("_delta_log/_staged_commits/{:020}.{number}.json", version.0));
        table.store().put(staged.root(), lines.into()).await?;
        let file = table.store().head(staged.root()).await?;
        let (next, tail) = &mut *self.state.lock();
        if version.0 != *next {
            return Ok(Creation::Taken);
        }
        *next += 1;
        tail.insert(version, file);
        Ok(match self.switches.loses_reply.swap(false, SeqCst) {
            true => Creation::Unknown(Error::storage("STORAGE_ERROR", "the reply is lost")),
            false => Creation::Created,
        })
    }

    async fn tail(&self, _: &Location) -> Result<Tail> {
        Ok(self.state.lock().1.clone())
    }

    async fn publish(&self, table: &Location, _: Version) -> Result<bool> {
        let publishes = self.switches.publishes.load(SeqCst);
        for (version, file) in self.tail(table).await?.into_iter().filter(|_| publishes) {
            let published = table.child(&format!("_delta_log/{:020}.json", version.0));
            table.store().copy(&file.location, published.root()).await?;
            self.state.lock().1.remove(&version);
            table.store().delete(&file.location).await?;
        }
        Ok(publishes)
    }
}
