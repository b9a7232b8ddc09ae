//! Stores new files, and takes them back if their command fails.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, new_null_array};
use bayou_log::{Add, Location, partition, stats};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::RwLock;
use uuid::Uuid;

use super::{Destination, check_not_null};
use crate::schema::Shape;
use crate::{Error, Finished, Result};

/// A partition's values as the log spells them, outermost first.
#[derive(Clone, Debug)]
pub struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    /// The partition of one `row`, given an array for each partition column.
    pub fn of(shape: &Shape, columns: &[ArrayRef], row: usize) -> Result<Self> {
        let value = |(&index, values): (&usize, &ArrayRef)| {
            Ok((shape.physical.field(index).name().clone(), partition::format(values, row)?))
        };
        shape.partition.iter().zip(columns).map(value).collect::<Result<_>>().map(Self)
    }

    /// An empty string is stored as null, so it breaks NOT NULL too.
    pub fn check_not_null(&self, shape: &Shape) -> Result<()> {
        let nulls = shape.partition.iter().zip(&self.0).filter(|(_, (_, value))| value.is_none());
        let mut fields = nulls.map(|(&index, _)| shape.declared.field(index));
        fields.try_for_each(|field| check_not_null(field, &new_null_array(field.data_type(), 1)))
    }
}

/// The files that a command has stored and not yet committed.
#[derive(Debug)]
pub struct Staged {
    location: Location,
    paths: Mutex<Vec<Path>>,
    /// Numbers the files, so that sorted rows are in the order of their files' names.
    begun: AtomicUsize,
    /// Held for reading while a file is being made visible, so that `discard` misses none.
    discarded: RwLock<bool>,
}

impl Staged {
    pub fn new(location: &Location) -> Self {
        Self {
            location: location.clone(),
            paths: Mutex::default(),
            begun: AtomicUsize::default(),
            discarded: RwLock::default(),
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
    async fn publish(self: &Arc<Self>, path: Path, writer: BufWriter) -> Result<()> {
        tokio::spawn(self.clone().complete(path, writer)).await?
    }

    async fn complete(self: Arc<Self>, path: Path, mut writer: BufWriter) -> Result<()> {
        let discarded = self.discarded.read().await;
        if *discarded {
            return Ok(writer.abort().await?);
        }
        self.paths.lock().unwrap_or_else(PoisonError::into_inner).push(path);
        Ok(writer.shutdown().await?)
    }

    pub async fn discard(&self) {
        // Held to the end, so that a second caller also waits for the files to be gone.
        let mut discarded = self.discarded.write().await;
        *discarded = true;
        let paths = std::mem::take(&mut *self.paths.lock().unwrap_or_else(PoisonError::into_inner));
        if !paths.is_empty()
            && let Err(error) = self.location.delete(paths).await
        {
            tracing::warn!("Unused files are left for VACUUM: {error}");
        }
    }
}

/// A file on its way to the store. Nothing is visible until it is finished.
pub struct Upload {
    destination: Arc<Destination>,
    partition: Partition,
    path: Path,
    writer: BufWriter,
    pub size: u64,
}

impl Upload {
    pub fn new(destination: Arc<Destination>, partition: Partition) -> Result<Self> {
        let mut parts = vec![destination.location.root().to_string()];
        parts.extend(destination.is_feed.then(|| "_change_data".to_owned()));
        let folders =
            partition.0.iter().map(|(name, value)| partition::folder(name, value.as_deref()));
        parts.extend(folders.filter(|_| destination.in_folders));
        let kind = if destination.is_feed { "cdc" } else { "part" };
        parts.push(format!(
            "{kind}-{:05}-{}-c000{}",
            destination.staged.begun.fetch_add(1, Ordering::Relaxed),
            Uuid::new_v4(),
            destination.format.extension()
        ));
        let path = Path::parse(parts.join("/")).map_err(|error| {
            Error::invalid(
                "INVALID_PARTITION_VALUE",
                format!("A partition value cannot name a folder: {error}."),
            )
        })?;
        let writer = BufWriter::new(destination.location.store().clone(), path.clone())
            .with_max_concurrency(crate::limits::PARTS_AT_ONCE);
        Ok(Self { destination, partition, path, writer, size: 0 })
    }

    pub async fn put(&mut self, bytes: Bytes) -> Result<()> {
        if !bytes.is_empty() {
            self.size += bytes.len() as u64;
            self.writer.put(bytes).await?;
        }
        Ok(())
    }

    /// Makes the file durable, and returns the action that adds it to a table.
    pub async fn finish(mut self, end: Finished, rows: i64) -> Result<Add> {
        self.put(end.bytes).await?;
        let Self { destination, partition, path, writer, size } = self;
        destination.staged.publish(path.clone(), writer).await?;
        Ok(Add {
            path: destination.location.logged_path(&path),
            partition_values: BTreeMap::from_iter(partition.0),
            size: size as i64,
            modification_time: SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis() as i64,
            data_change: destination.data_change,
            stats: Some(stats::to_json(rows, &end.statistics)),
            ..Add::default()
        })
    }
}
