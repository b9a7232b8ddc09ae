//! Row groups are fetched before their turn, as far as one reader's allowance goes.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::limits::FIRST_AHEAD_BYTES;

/// How many bytes a reader may have on their way. It starts small and grows by each row group that
/// is used, so a query that wants few rows fetches little in vain.
#[derive(Debug)]
pub struct ReadAhead(Mutex<Allowance>);

#[derive(Debug)]
struct Allowance {
    taken: u64,
    allowed: u64,
    most: u64,
}

/// A part of the allowance, until it is dropped.
pub(crate) struct Lease(Arc<ReadAhead>, u64);

impl ReadAhead {
    pub fn new(most: u64) -> Arc<Self> {
        Arc::new(Self(Allowance { taken: 0, allowed: FIRST_AHEAD_BYTES.min(most), most }.into()))
    }

    /// It never waits, since a later file may hold all of the allowance.
    pub(crate) fn lease(self: &Arc<Self>, bytes: u64) -> Option<Lease> {
        let mut own = self.0.lock();
        own.taken = own.taken.checked_add(bytes).filter(|taken| *taken <= own.allowed)?;
        Some(Lease(Arc::clone(self), bytes))
    }

    pub(crate) fn note_used(&self, bytes: u64) {
        let mut own = self.0.lock();
        own.allowed = own.most.min(own.allowed.saturating_add(bytes));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.0.lock().taken -= self.1;
    }
}
