//! Work that must be done even if its command is cancelled.
//!
//! A command is cancelled by dropping its future, and a destructor cannot wait for storage. So it
//! starts a task, and whoever cares waits for that: a statement before it answers, and a process
//! before it exits.

use std::sync::LazyLock;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::Result;

/// Nothing is sent on the channel. It only counts its receivers.
#[derive(Clone, Debug, Default)]
pub struct Cleanups(watch::Sender<()>);

static OF_PROCESS: LazyLock<Cleanups> = LazyLock::new(Cleanups::default);

/// Starts its work when it is dropped. The mutex only makes it `Sync`.
#[must_use]
pub struct Cleanup(Option<Mutex<BoxFuture<'static, ()>>>);

impl Cleanups {
    pub fn on_drop(&self, work: impl Future<Output = ()> + Send + 'static) -> Cleanup {
        Cleanup(Some(Mutex::new(self.counted(work).boxed())))
    }

    /// Runs `work`, which goes on to its end if the caller is cancelled.
    pub async fn uninterrupted<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        Ok(tokio::spawn(self.counted(work)).await?)
    }

    /// Waits until all the work has been done or dismissed.
    pub async fn settled(&self) {
        self.0.closed().await;
    }

    fn counted<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let counts = (self.0.subscribe(), OF_PROCESS.0.subscribe());
        work.inspect(move |_| drop(counts))
    }
}

/// Waits until every command that writes has ended and, if it was cancelled, removed its files.
pub async fn settled() {
    OF_PROCESS.settled().await;
    bayou_storage::uploads_settled().await;
}

impl Cleanup {
    pub fn dismiss(mut self) {
        self.0 = None;
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let (Some(work), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(work.into_inner());
        }
    }
}
