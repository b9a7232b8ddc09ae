//! The one version of each Delta table that a statement sees.

use crate::Result;
use bayou_log::{Log, Logs, Snapshot, Version};
use bayou_storage::Location;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Versions {
    pub logs: Logs,
    /// By [`Self::place`], so that two names for one table read the same version.
    snapshots: tokio::sync::Mutex<HashMap<String, Arc<Snapshot>>>,
    /// Those of them that a query reads.
    queried: Mutex<HashMap<String, Arc<Snapshot>>>,
    places: Mutex<HashMap<String, String>>,
    committed: Mutex<Option<Version>>,
}

impl Versions {
    pub fn new(logs: Logs) -> Self {
        let (snapshots, queried, places, committed) = Default::default();
        Self { logs, snapshots, queried, places, committed }
    }

    /// The version that was the latest when the statement first asked.
    pub async fn snapshot(&self, log: &Log) -> Result<Arc<Snapshot>> {
        let (mut snapshots, key) = (self.snapshots.lock().await, self.place(log.location()));
        if let Some(snapshot) = snapshots.get(&key) {
            return Ok(Arc::clone(snapshot));
        }
        let snapshot = log.snapshot().await?;
        snapshots.insert(key, Arc::clone(&snapshot));
        Ok(snapshot)
    }

    /// Notes that a query reads that version. Plans cannot tell: they hide cached rows and change
    /// feeds behind other providers.
    pub async fn note_query(&self, table: &Location) {
        let place = self.place(table);
        if let Some(snapshot) = self.snapshots.lock().await.get(&place) {
            self.queried.lock().insert(place, Arc::clone(snapshot));
        }
    }

    /// The version of `table` that the statement's source or subqueries read as its latest.
    pub(crate) fn queried(&self, table: &Location) -> Option<Arc<Snapshot>> {
        self.queried.lock().get(&self.place(table)).cloned()
    }

    /// For after resolving a query that will not be run.
    pub(crate) fn forget_queries(&self) {
        self.queried.lock().clear();
    }

    /// Moves on to the latest version of one table. Fails if its definition has changed.
    pub async fn refresh(&self, log: &Log) -> Result<()> {
        let before = self.snapshots.lock().await.remove(&self.place(log.location()));
        self.forget_queries();
        let now = self.snapshot(log).await?;
        before.map_or(Ok(()), |before| now.check_defined_as(&before))
    }

    /// A folder's canonical path. It is kept, since it changes when the folder comes or goes.
    pub fn place(&self, location: &Location) -> String {
        let mut places = self.places.lock();
        places.entry(location.place()).or_insert_with(|| location.real_place()).clone()
    }

    pub(crate) fn note_commit(&self, version: Version) {
        *self.committed.lock() = Some(version);
    }

    /// The last version that the statement has committed to any table.
    pub fn committed(&self) -> Option<Version> {
        *self.committed.lock()
    }
}
