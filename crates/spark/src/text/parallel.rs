//! Work on the pieces of a file on every core, for a caller that may block.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::thread;

use itertools::Itertools;
use parking_lot::Mutex;

use crate::limits::INFERRING_THREADS;
use crate::{Error, Result};

/// Does `work` on several pieces at once, and gives the results to `take` in order. The first
/// failure in that order ends it.
pub(super) fn in_order<P, T: Send>(
    pieces: impl Iterator<Item = Result<P>> + Send,
    work: impl Fn(P) -> Result<T> + Sync,
    take: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let pieces = Mutex::new(Some(pieces.take_while_inclusive(Result::is_ok).enumerate().fuse()));
    let next = || pieces.lock().as_mut()?.next();
    let results = Mutex::new((BTreeMap::new(), 0, take));
    let run = || {
        while let Some((number, piece)) = next() {
            let done = piece.and_then(&work);
            let (waiting, due, take) = &mut *results.lock();
            waiting.insert(number, done);
            while let Some(done) = waiting.remove(due) {
                done.and_then(&mut *take).inspect_err(|_| *pieces.lock() = None)?;
                *due += 1;
            }
        }
        Ok(())
    };
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(INFERRING_THREADS);
    thread::scope(|scope| {
        let others = (1..cores).map(|_| thread::Builder::new().spawn_scoped(scope, run));
        let others: Vec<_> = others.try_collect()?;
        let failed = |_| Err(Error::internal("A thread that read a file has failed."));
        others.into_iter().map(|other| other.join().unwrap_or_else(failed)).fold(run(), Result::and)
    })
}
