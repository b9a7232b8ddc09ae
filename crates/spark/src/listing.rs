//! How long a DataFrame keeps the files that a folder had when it was made.
//!
//! As in Spark, what others do to the folder never counts. What this process writes there counts
//! for a table in the catalog and for cached rows. REFRESH of a view counts for all that it reads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// One listing of a folder.
#[derive(Debug)]
pub struct Listing {
    /// The folder's URL.
    pub place: String,
    heeds_writes: AtomicBool,
    is_stale: AtomicBool,
}

impl Listing {
    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::Relaxed)
    }

    pub fn outdate(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
    }

    pub(crate) fn heed_writes(&self) {
        self.heeds_writes.store(true, Ordering::Relaxed);
    }
}

/// Whether rows that were read by one can stand for the other's.
impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.place == other.place && !self.is_stale() && !other.is_stale())
    }
}

/// Those that anything still holds.
#[derive(Default)]
pub struct Listings(Mutex<Vec<Weak<Listing>>>);

impl Listings {
    pub fn add(&self, place: String, heeds_writes: bool) -> Arc<Listing> {
        let (heeds_writes, is_stale) = (heeds_writes.into(), false.into());
        let listing = Arc::new(Listing { place, heeds_writes, is_stale });
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&listing));
        listing
    }

    /// Says that files have been written in the folder at `place`.
    pub fn written(&self, place: &str) {
        let holds = |outer: &str, inner: &str| {
            let rest = inner.strip_prefix(outer.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for listing in self.0.lock().iter().filter_map(Weak::upgrade) {
            let overlaps = holds(place, &listing.place) || holds(&listing.place, place);
            if overlaps && listing.heeds_writes.load(Ordering::Relaxed) {
                listing.outdate();
            }
        }
    }
}
