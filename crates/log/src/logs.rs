//! The logs that a process keeps open, so that each one's next snapshot reads only newer commits.

use crate::{Log, limits};
use bayou_storage::Location;
use lru::LruCache;
use parking_lot::Mutex;
use std::sync::Arc;

/// Clones share them. Locations with other credentials share none.
#[derive(Clone)]
pub struct Logs {
    open: Arc<Mutex<LruCache<Location, Log>>>,
    clock: Option<Arc<dyn Fn() -> i64 + Send + Sync>>,
}

impl Default for Logs {
    fn default() -> Self {
        Self { open: Arc::new(LruCache::new(limits::MAX_CACHED_LOGS).into()), clock: None }
    }
}

impl Logs {
    /// Replaces their clock, which gives milliseconds since the epoch.
    pub fn with_clock(self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    pub fn get(&self, location: &Location) -> Log {
        let open = || match self.clock.clone() {
            Some(clock) => Log::new(location.clone()).with_clock(move || clock()),
            None => Log::new(location.clone()),
        };
        self.open.lock().get_or_insert_ref(location, open).clone()
    }

    /// Lets go of the log of a table that is no longer at `location`.
    pub fn forget(&self, location: &Location) {
        self.open.lock().retain(|known, _| known.root() != location.root());
    }
}
