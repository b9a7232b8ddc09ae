//! Ctrl-C cancels the running statement. A second one, if the first is not heeded, ends the process.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Poll;
use std::time::Duration;

use bayou_types::{Error, Result};
use signal_hook::{flag, low_level};

use crate::events::progress::{self, Committed};

/// How often a statement that waits for something looks up.
const LOOKOUT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Interrupts {
    is_pending: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

impl Interrupts {
    pub fn by(signals: &[c_int]) -> Result<Self> {
        let interrupts = Self::default();
        for &signal in signals {
            flag::register_conditional_default(signal, interrupts.is_pending.clone())?;
            flag::register_usize(signal, interrupts.signal.clone(), signal as usize)?;
            flag::register(signal, interrupts.is_pending.clone())?;
        }
        Ok(interrupts)
    }

    /// Runs `work` unless a signal comes first. The handler sets a flag that is read before each
    /// step of the work, so no commit starts after the signal.
    pub async fn or<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        progress::reset();
        let work = bayou_session::stopping_at(self.signalled(), work);
        let (mut work, mut lookout) = (Box::pin(work), tokio::time::interval(LOOKOUT_PAUSE));
        let watched = std::future::poll_fn(|context| {
            if self.is_pending.load(SeqCst) {
                return Poll::Ready(None);
            }
            while lookout.poll_tick(context).is_ready() {}
            work.as_mut().poll(context).map(Some)
        });
        if let Some(outcome) = watched.await.filter(|it| it.is_ok() || self.pending().is_none()) {
            return outcome;
        }
        drop(work);
        bayou_session::settled().await;
        let message = match progress::committed() {
            Committed::No => "The statement was cancelled, and committed nothing.",
            Committed::Perhaps => {
                "The statement was cancelled while it committed. DESCRIBE HISTORY shows whether it did."
            }
            Committed::Yes => {
                "The statement was cancelled after it had committed. DESCRIBE HISTORY shows what."
            }
        };
        Err(Error::invalid("OPERATION_CANCELED", message))
    }

    /// It wakes nobody, and is for loops that look by themselves.
    fn signalled(&self) -> impl Future<Output = ()> + use<> {
        let is_pending = self.is_pending.clone();
        std::future::poll_fn(
            move |_| if is_pending.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending },
        )
    }

    pub fn forget(&self) {
        self.is_pending.store(false, SeqCst);
    }

    /// The signal that has come, if one has.
    pub fn pending(&self) -> Option<c_int> {
        self.is_pending.load(SeqCst).then(|| self.signal.load(SeqCst) as c_int)
    }
}

/// Ends the process as `signal` would have. A shell script goes on after a command that only exits.
pub fn die_of(signal: c_int) {
    let _ = low_level::emulate_default_handler(signal);
}
