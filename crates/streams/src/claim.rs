//! Keeps a second query from starting on a checkpoint.
//!
//! A local folder has a file lock, which ends with its process. A cloud has no locks, so the owner
//! keeps rewriting a lease, and a newcomer that finds one watches whether it still changes. That is
//! a courtesy: what keeps rows from being doubled is that each batch's record is written only once.

use std::fs::{self, File, TryLockError};

use bayou_storage::Location;
use object_store::ObjectStoreExt;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::limits::{LEASE_PATIENCE, LEASE_RENEWAL};
use crate::{Error, Result};

pub enum Claim {
    Lock(File),
    /// The task deletes the lease and ends when the sender is dropped.
    Lease(oneshot::Sender<()>, JoinHandle<()>),
}

impl Claim {
    pub async fn take(checkpoint: &Location) -> Result<Self> {
        let Some(folder) = checkpoint.local_path() else { return lease(checkpoint).await };
        fs::create_dir_all(&folder)?;
        let file = File::options().create(true).append(true).open(folder.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Self::Lock(file)),
            Err(TryLockError::WouldBlock) => Err(in_use(checkpoint)),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub async fn release(self) {
        match self {
            // Closing is not enough while a worker that is being started has a copy of the file.
            Self::Lock(file) => drop(file.unlock()),
            Self::Lease(holder, task) => {
                drop(holder);
                let _ = task.await;
            }
        }
    }
}

async fn lease(checkpoint: &Location) -> Result<Claim> {
    let (file, started) = (checkpoint.child("lease"), Instant::now());
    let mut found = file.contents().await?;
    while found.is_some() && started.elapsed() < LEASE_PATIENCE {
        sleep(LEASE_RENEWAL / 4).await;
        let now = file.contents().await?;
        if now.is_some() && now != found {
            return Err(in_use(checkpoint));
        }
        found = now;
    }
    renew(&file).await?;
    let (holder, mut released) = oneshot::channel();
    let task = tokio::spawn(async move {
        // A renewal that fails is made up for by the next.
        while timeout(LEASE_RENEWAL, &mut released).await.is_err() {
            let _ = renew(&file).await;
        }
        file.delete_litter(file.root().clone()).await;
    });
    Ok(Claim::Lease(holder, task))
}

async fn renew(file: &Location) -> Result<()> {
    file.store().put(file.root(), Uuid::new_v4().to_string().into()).await?;
    Ok(())
}

fn in_use(checkpoint: &Location) -> Error {
    let message = format!(
        "Another query is already active on the checkpoint at {checkpoint}. Stop it, or give this \
         one a checkpointLocation of its own."
    );
    Error::invalid("CONCURRENT_QUERY", message)
}
