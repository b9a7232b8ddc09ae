//! Keeps track of a command's new files, and takes them back if it fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bayou_storage::{Location, is_staged_upload, shown, staged_name};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::RwLock;
use uuid::Uuid;

use crate::folder::contents::DELTA_LOG;
use crate::sink::Outcome;
use crate::{Error, Result, limits};

const PREFIX: &str = "00000000-0000-0000-";

/// The files that a command has stored and not yet committed.
#[derive(Debug)]
pub struct Staged {
    pub location: Location,
    /// The first half of the id in each file's name.
    pub mark: u64,
    paths: Mutex<Vec<Path>>,
    /// Writes by other processes that have not said which files they made.
    unreported: AtomicUsize,
    /// Numbers the files, so that sorted rows are in the order of their files' names.
    begun: AtomicUsize,
    /// Held for reading while a file is being made visible, so that `discard` misses none.
    discarded: RwLock<bool>,
}

impl Staged {
    pub fn new(location: &Location) -> Self {
        Self::marked(location, Uuid::new_v4().as_u64_pair().0)
    }

    pub fn marked(location: &Location, mark: u64) -> Self {
        Self {
            location: location.clone(),
            mark,
            unreported: AtomicUsize::default(),
            paths: Mutex::default(),
            begun: AtomicUsize::default(),
            discarded: RwLock::default(),
        }
    }

    pub fn new_id(&self) -> Uuid {
        Uuid::from_u64_pair(self.mark, Uuid::new_v4().as_u64_pair().1)
    }

    /// How the id in the name of each of these files starts.
    fn prefix(&self) -> String {
        let mut prefix = Uuid::from_u64_pair(self.mark, 0).to_string();
        prefix.truncate(PREFIX.len());
        prefix
    }

    /// A hidden file in the log of a table that has no commit yet. It shows a later writer that the
    /// files are not somebody's data, if this one is killed.
    pub fn announcement(&self) -> Path {
        self.location.child(DELTA_LOG).child(&staged_name(&self.prefix())).root().clone()
    }

    /// The prefix that a file announces, if it is an announcement.
    pub fn announced(path: &Path) -> Option<&str> {
        let prefix = path.filename()?.strip_prefix('.')?.get(..PREFIX.len())?;
        (is_staged_upload(path) && prefix.ends_with('-')).then_some(prefix)
    }

    pub fn next_number(&self) -> usize {
        self.begun.fetch_add(1, Ordering::Relaxed)
    }

    /// Takes on the files that other processes write in `work`.
    pub async fn written_elsewhere(
        &self,
        work: impl Future<Output = Result<Vec<Outcome>>>,
    ) -> Result<Vec<Outcome>> {
        self.unreported.fetch_add(1, Ordering::Relaxed);
        let (outcomes, mut witnesses) = (work.await?, Vec::new());
        for outcome in &outcomes {
            let files = outcome.added.iter().chain(&outcome.changes);
            let files = files.map(|add| self.location.resolve(&add.path).map(Some));
            let vectors = outcome.vectors.iter().map(|(_, vector, _)| vector.file(&self.location));
            let paths = files.chain(vectors).filter_map(Result::transpose);
            let paths = paths.collect::<Result<Vec<_>, _>>()?;
            witnesses.extend(paths.first().cloned());
            self.paths.lock().extend(paths);
        }
        let looks = stream::iter(witnesses).map(|path| self.check_visible(path));
        looks.buffer_unordered(limits::CONCURRENT_REQUESTS).try_collect::<()>().await?;
        self.unreported.fetch_sub(1, Ordering::Relaxed);
        Ok(outcomes)
    }

    /// One URL may lead two processes to different stores, and a commit would then lose the rows.
    async fn check_visible(&self, path: Path) -> Result<()> {
        match self.location.store().head(&path).await {
            Err(object_store::Error::NotFound { .. }) => {
                let message = format!(
                    "An executor wrote {}, but the driver does not find it. Give both the same \
                     storage endpoint. Nothing was committed.",
                    shown(&path)
                );
                Err(Error::storage("CLUSTER.DIFFERENT_STORAGE", message))
            }
            found => Ok(found.map(drop)?),
        }
    }

    /// Stores a small file.
    pub async fn put(self: &Arc<Self>, path: Path, bytes: Bytes) -> Result<()> {
        let mut writer = BufWriter::new(self.location.store().clone(), path.clone());
        writer.put(bytes).await?;
        self.publish(path, writer).await
    }

    pub async fn copy(
        self: &Arc<Self>,
        store: &Arc<dyn ObjectStore>,
        from: &Path,
        to: Path,
    ) -> Result<()> {
        let (mut pieces, mut writer) = (
            store.get(from).await?.into_stream(),
            BufWriter::new(self.location.store().clone(), to.clone()),
        );
        while let Some(bytes) = pieces.try_next().await? {
            writer.put(bytes).await?;
        }
        self.publish(to, writer).await
    }

    /// Passes `outcome` on, after deleting every file if it is a failure.
    pub async fn or_discard<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            self.discard().await;
        }
        outcome
    }

    /// Runs as a task of its own: cancelled halfway, it could leave a file that nobody knows of.
    pub(super) async fn publish(self: &Arc<Self>, path: Path, writer: BufWriter) -> Result<()> {
        tokio::spawn(self.clone().complete(path, writer)).await?
    }

    async fn complete(self: Arc<Self>, path: Path, mut writer: BufWriter) -> Result<()> {
        let discarded = self.discarded.read().await;
        if *discarded {
            return Ok(writer.abort().await?);
        }
        self.paths.lock().push(path);
        Ok(writer.shutdown().await?)
    }

    pub async fn discard(&self) {
        // Held to the end, so that a second caller also waits for the files to be gone.
        let mut discarded = self.discarded.write().await;
        *discarded = true;
        if let Err(error) = self.delete_all().await {
            tracing::warn!("Unused files are left for VACUUM: {error}");
        }
    }

    async fn delete_all(&self) -> Result<()> {
        let mut paths = std::mem::take(&mut *self.paths.lock());
        if self.unreported.load(Ordering::Relaxed) > 0 {
            let mark = self.prefix();
            let found = self.location.list().await?.into_iter().map(|file| file.location);
            paths.extend(found.filter(|path| path.filename().is_some_and(|it| it.contains(&mark))));
        }
        if !paths.is_empty() {
            self.location.delete(paths).await?;
        }
        Ok(())
    }
}
