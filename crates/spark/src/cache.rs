//! The rows that `persist` and CACHE keep, and what makes them stale.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bayou_engine::python::Udf;
use bayou_engine::shared::{Memo, share_through};
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::plan::Query;
use crate::{Found, Listing, Settings};

/// The rows of a plan's last run, which stand for it until its inputs change. Clones share them.
#[derive(Clone)]
pub struct Cache(Arc<Place>);

struct Place {
    /// A text that changes whenever a table's rows may have.
    state_of: fn(&dyn TableProvider) -> String,
    kept: Arc<Memo<Vec<Input>>>,
    first_used: OnceLock<i64>,
    is_released: AtomicBool,
}

/// The caches of a session, for as long as anything else holds them.
#[derive(Default)]
pub struct Caches(Vec<Weak<Place>>);

impl Caches {
    pub fn add(&mut self, state_of: fn(&dyn TableProvider) -> String) -> Cache {
        let cache = Cache::new(state_of);
        self.0.retain(|place| place.strong_count() > 0);
        self.0.push(Arc::downgrade(&cache.0));
        cache
    }

    pub fn release(&mut self) {
        self.0.drain(..).filter_map(|place| place.upgrade()).for_each(|it| Cache(it).release());
    }
}

/// What a name in a cached query stood for. With the query, which is fixed, these make its plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A table's version, a view's place and columns, or the settings.
    State(String),
    Files(Arc<Listing>),
    View(Arc<Query>),
    Function(Arc<Udf>),
}

impl Cache {
    fn new(state_of: fn(&dyn TableProvider) -> String) -> Self {
        let (kept, first_used, is_released) = Default::default();
        Self(Arc::new(Place { state_of, kept, first_used, is_released }))
    }

    /// Frees the rows, unless they are being computed. No later statement uses the cache.
    pub fn release(&self) {
        self.0.is_released.store(true, Ordering::Relaxed);
        self.0.kept.clear();
    }

    pub fn is_live(&self) -> bool {
        !self.0.is_released.load(Ordering::Relaxed)
    }

    pub(crate) fn inputs_of(&self, found: &Found) -> Vec<Input> {
        match found {
            _ if let Some(listing) = found.listing() => {
                listing.heed_writes();
                vec![Input::Files(Arc::clone(listing))]
            }
            Found::Table { provider, .. } => {
                vec![Input::State((self.0.state_of)(provider.as_ref()))]
            }
            Found::View { query, columns, .. } => {
                vec![Input::View(Arc::clone(query)), Input::State(format!("{columns:?}"))]
            }
        }
    }

    /// A plan with the same columns, which reads the kept rows if they came from these `inputs`.
    pub(crate) fn through(&self, plan: LogicalPlan, inputs: Vec<Input>) -> Result<LogicalPlan> {
        share_through(plan, Arc::clone(&self.0.kept), inputs)
    }

    /// The time for the plan's expressions, which stands still from the first use on.
    pub(crate) fn clock(&self, settings: &Settings) -> i64 {
        *self.0.first_used.get_or_init(|| settings.now_micros)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cache")
    }
}

impl PartialEq for Cache {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
