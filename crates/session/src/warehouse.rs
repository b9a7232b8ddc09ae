//! What sessions share.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayou_log::Log;
use bayou_spark::Listings;
use bayou_storage::Location;
use bayou_table::Cluster;
use bayou_table::folder::managed_files;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

use crate::Result;
use crate::catalog::Store;
use crate::limits::{MAX_CACHED_LOGS, MAX_MERGED_RUNS};
use crate::lookup::Object;
use crate::memory::Pool;
use crate::spill::SpillFiles;

/// A folder with a catalog and managed tables, and the memory to work on them. Clones share both.
#[derive(Clone)]
pub struct Warehouse {
    pub(crate) location: Location,
    pub(crate) catalog: Store,
    pub(crate) runtime: Arc<RuntimeEnv>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    /// Whether its sessions are other people's than the process's user.
    pub(crate) has_guests: bool,
    pub(crate) listings: Arc<Listings>,
    global_views: Arc<Mutex<BTreeMap<String, Object>>>,
    /// Sessions with other credentials share none.
    logs: Arc<Mutex<LruCache<Location, Log>>>,
    clock: Option<Arc<dyn Fn() -> i64 + Send + Sync>>,
}

impl Warehouse {
    /// Touches no file: the folder is made when something is first stored in it. Sorts, joins and
    /// aggregates share `memory_limit` bytes, by default a share of the machine's, and past it spill.
    pub fn open(folder: &str, memory_limit: Option<usize>) -> Result<Self> {
        Self::at(Location::parse(folder)?, memory_limit)
    }

    /// As [`Warehouse::open`], and in any store.
    pub fn at(location: Location, memory_limit: Option<usize>) -> Result<Self> {
        let disk = DiskManagerBuilder::default()
            .with_mode(DiskManagerMode::Custom(Arc::new(SpillFiles::default())));
        let mut runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk);
        if let Some(bytes) = memory_limit.or_else(crate::memory::default_limit) {
            runtime = runtime.with_memory_pool(Arc::new(Pool::new(bytes)));
            runtime = runtime.with_max_spill_merge_fan_in(MAX_MERGED_RUNS);
        }
        let catalog = Store::new(&location);
        Ok(Self {
            location,
            catalog,
            runtime: runtime.build_arc()?,
            cluster: None,
            has_guests: false,
            listings: Arc::default(),
            global_views: Arc::default(),
            logs: Arc::new(LruCache::new(MAX_CACHED_LOGS).into()),
            clock: None,
        })
    }

    /// Has its sessions run what they can of each statement on `cluster`.
    pub fn on_cluster(self, cluster: Arc<dyn Cluster>) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// For a server that starts each session with `settings`. Its own credentials, from those or
    /// from the environment, are then never sent to an endpoint that a client has chosen.
    pub fn for_guests(self, settings: &[(String, String)]) -> Self {
        Self { location: self.location.lent_by(settings), has_guests: true, ..self }
    }

    /// Replaces the clock of its tables, which gives milliseconds since the epoch.
    pub fn with_clock(self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// The warehouse as a session with these settings reaches it, and every place located from it.
    pub(crate) fn with_settings(&self, settings: &BTreeMap<String, String>) -> Self {
        let location = self.location.with_settings(settings);
        Self { catalog: self.catalog.reached_from(&location), location, ..self.clone() }
    }

    pub(crate) fn locate(&self, path: &str) -> Result<Location> {
        Ok(self.location.locate(path)?)
    }

    /// The temporary views that its sessions share, by name in lower case.
    pub(crate) fn global_views(&self) -> MutexGuard<'_, BTreeMap<String, Object>> {
        self.global_views.lock()
    }

    /// The log at a location. It is kept, so that its next snapshot reads only newer commits.
    pub(crate) fn log(&self, location: &Location) -> Log {
        let open = || match self.clock.clone() {
            Some(clock) => Log::new(location.clone()).with_clock(move || clock()),
            None => Log::new(location.clone()),
        };
        self.logs.lock().get_or_insert_ref(location, open).clone()
    }

    /// Lets go of the log of a table that is no longer at `location`.
    pub(crate) fn forget(&self, location: &Location) {
        let mut logs = self.logs.lock();
        logs.retain(|known, _| known.root() != location.root());
    }

    /// Deletes a managed table's folder, but for what someone else has put in it.
    pub(crate) async fn erase(&self, location: &Location) -> Result<()> {
        self.forget(location);
        let (own, others) = managed_files(location).await?;
        location.delete(own).await?;
        if let Some(other) = others.first() {
            let other = location.literal(other);
            tracing::warn!("{location} stays, since {other} is no file of the table.");
        }
        Ok(location.prune().await?)
    }
}
