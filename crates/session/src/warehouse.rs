//! What sessions share.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayou_catalog::{CATALOG_NAME, Catalog, WarehouseCatalog, checked_name};
use bayou_engine::Cluster;
use bayou_log::Logs;
use bayou_sources::{Source, Sources};
use bayou_spark::Listings;
use bayou_storage::Location;
use datafusion::execution::runtime_env::RuntimeEnv;
use parking_lot::{Mutex, MutexGuard};

use crate::lookup::Object;
use crate::{Error, Result};

/// A folder with a catalog and managed tables, and the memory to work on them. Clones share both.
#[derive(Clone)]
pub struct Warehouse {
    pub(crate) location: Location,
    pub(crate) catalog: Arc<WarehouseCatalog>,
    /// The others, by name in lower case.
    pub(crate) catalogs: Arc<BTreeMap<String, Arc<dyn Catalog>>>,
    pub(crate) sources: Sources,
    pub(crate) runtime: Arc<RuntimeEnv>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    /// Whether its sessions are other people's than the process's user.
    pub(crate) has_guests: bool,
    pub(crate) listings: Arc<Listings>,
    global_views: Arc<Mutex<BTreeMap<String, Object>>>,
    pub(crate) logs: Logs,
}

impl Warehouse {
    /// Touches no file: the folder is made when something is first stored in it. Sorts, joins and
    /// aggregates share `memory_limit` bytes, by default a share of the machine's, and past it spill.
    pub fn open(folder: &str, memory_limit: Option<usize>) -> Result<Self> {
        Self::at(Location::parse(folder)?, memory_limit)
    }

    /// As [`Warehouse::open`], and in any store.
    pub fn at(location: Location, memory_limit: Option<usize>) -> Result<Self> {
        let logs = Logs::default();
        Ok(Self {
            catalog: Arc::new(WarehouseCatalog::new(location.clone(), logs.clone())),
            catalogs: Arc::default(),
            sources: Sources::default(),
            location,
            runtime: bayou_engine::memory::runtime(memory_limit)?,
            cluster: None,
            has_guests: false,
            listings: Arc::default(),
            global_views: Arc::default(),
            logs,
        })
    }

    /// Lets its sessions reach another catalog's tables, as `name.database.table`.
    pub fn with_catalog(mut self, name: &str, catalog: Arc<dyn Catalog>) -> Result<Self> {
        let name = checked_name(name)?.to_lowercase();
        if self.catalog_named(&name).is_ok() {
            let message = format!("There is a catalog named `{name}` already.");
            return Err(Error::invalid("CATALOG_ALREADY_EXISTS", message));
        }
        Arc::make_mut(&mut self.catalogs).insert(name, catalog);
        Ok(self)
    }

    /// Lets its sessions use another format.
    pub fn with_source(self, source: Arc<dyn Source>) -> Result<Self> {
        Ok(Self { sources: self.sources.with(source)?, ..self })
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
        let logs = self.logs.with_clock(clock);
        Self {
            catalog: Arc::new(WarehouseCatalog::new(self.location.clone(), logs.clone())),
            logs,
            ..self
        }
    }

    /// The warehouse as a session with these settings reaches it, and every place located from it.
    pub(crate) fn with_settings(&self, settings: &BTreeMap<String, String>) -> Self {
        let location = self.location.with_settings(settings);
        Self {
            catalog: Arc::new(self.catalog.reached_from(location.clone())),
            location,
            ..self.clone()
        }
    }

    pub(crate) fn locate(&self, path: &str) -> Result<Location> {
        self.location.locate(path)
    }

    /// The temporary views that its sessions share, by name in lower case.
    pub(crate) fn global_views(&self) -> MutexGuard<'_, BTreeMap<String, Object>> {
        self.global_views.lock()
    }

    pub(crate) fn catalog_named(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        if name == CATALOG_NAME {
            return Ok(self.catalog.clone());
        }
        self.catalogs.get(name).cloned().ok_or_else(|| {
            let message = format!("There is no catalog `{name}`. SHOW CATALOGS lists them.");
            Error::invalid("CATALOG_NOT_FOUND", message)
        })
    }
}
