//! The folder at `checkpointLocation`. `docs/streaming.md` describes its files.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use bayou_sources::stream::{Saved, Span, StateStore, damaged};
use bayou_storage::{Creation, Location, create_once, is_staged_upload};
use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::binding::Binding;
use crate::claim::Claim;
use crate::limits::KEPT_BATCHES;
use crate::{Error, Result, internal};

const FORMAT: &str = "bayou-stream";
/// Version 2 adds the file `sink`, a digest to the offsets of a Delta table, and a stamp to each
/// file that has been read. Version 3 has its own layout for the state of aggregates. An earlier
/// checkpoint gains all these as it goes on.
const VERSION: u64 = 3;

const OFFSETS: &str = "offsets";
const PREPARED: &str = "prepared";
const COMMITS: &str = "commits";
const SINK: &str = "sink";

#[derive(Serialize, Deserialize)]
struct Metadata {
    /// Spark's has only the id.
    format: Option<String>,
    version: Option<u64>,
    id: String,
}

/// All that decides a batch's rows, but for the tables that it is joined to. Times are milliseconds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    pub batch: i64,
    pub run_id: String,
    pub timestamp: i64,
    pub watermark: Option<i64>,
    pub previous_watermark: Option<i64>,
    pub sources: Vec<Span>,
}

/// What a batch leaves for the next.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    pub next_watermark: Option<i64>,
    /// That of each `withWatermark`, of which the lowest counts.
    pub watermarks: Vec<Option<i64>>,
    /// Those of the folders that are sources, and then those of the steps.
    pub stores: Vec<Saved>,
}

pub struct Checkpoint {
    pub id: String,
    pub location: Location,
    claim: Option<Claim>,
}

impl Checkpoint {
    /// For a query that was given none, and so cannot be resumed.
    pub fn in_memory() -> Self {
        let location = Location::new(Arc::new(InMemory::new()), Path::default(), "memory://stream");
        Self { id: Uuid::new_v4().to_string(), location, claim: None }
    }

    pub async fn open(location: Location) -> Result<Self> {
        let mut this = Self { id: String::new(), location, claim: None };
        // Another program's checkpoint is refused before anything is written in it.
        this.stored_id().await?;
        this.claim = Some(Claim::take(&this.location).await?);
        this.id = match this.stored_id().await? {
            Some(id) => id,
            None => {
                let (format, id) = (Some(FORMAT.to_owned()), Uuid::new_v4().to_string());
                let metadata = Metadata { format, version: Some(VERSION), id };
                this.create("metadata", &metadata).await?;
                metadata.id
            }
        };
        Ok(this)
    }

    pub async fn close(self) {
        if let Some(claim) = self.claim {
            claim.release().await;
        }
    }

    async fn stored_id(&self) -> Result<Option<String>> {
        let location = &self.location;
        let problem = match self.read::<Metadata>("metadata").await? {
            None if self.numbers(OFFSETS).await?.is_empty() => return Ok(None),
            None => return Err(self.damaged("metadata", &"it is missing")),
            Some(Metadata { format: Some(format), version: Some(version), id })
                if format == FORMAT =>
            {
                if (1..=VERSION).contains(&version) {
                    return Ok(Some(id));
                }
                format!(
                    "has format version {version}, and this bayou reads up to {VERSION}. Upgrade bayou"
                )
            }
            Some(_) => "was written by Spark, whose checkpoints bayou cannot resume. Give a new \
                        checkpointLocation, and startingVersion to go on where Spark stopped"
                .to_owned(),
        };
        let message = format!("The checkpoint at {location} {problem}.");
        Err(Error::unsupported("UNSUPPORTED_STREAMING_CHECKPOINT", message))
    }

    pub async fn binding(&self) -> Result<Option<Binding>> {
        self.read(SINK).await
    }

    pub async fn bind(&self, binding: &Binding) -> Result<()> {
        self.put(SINK, json(binding)?.into()).await
    }

    /// The last batch that was planned.
    pub async fn last_planned(&self) -> Result<Option<Planned>> {
        let planned = self.numbers(OFFSETS).await?.into_iter().max();
        match self.numbers(COMMITS).await?.into_iter().max() {
            Some(done) if Some(done) > planned => {
                Err(self.damaged(&format!("{OFFSETS}/{done}"), &"it is missing"))
            }
            _ => match planned {
                Some(batch) => self.required(&format!("{OFFSETS}/{batch}")).await.map(Some),
                None => Ok(None),
            },
        }
    }

    pub async fn done(&self, batch: i64) -> Result<Option<Done>> {
        self.read(&format!("{COMMITS}/{batch}")).await
    }

    /// What `batch` starts from.
    pub async fn done_before(&self, batch: i64) -> Result<Option<Done>> {
        match batch {
            0 => Ok(None),
            _ => self.required(&format!("{COMMITS}/{}", batch - 1)).await.map(Some),
        }
    }

    pub async fn prepared(&self, batch: i64) -> Result<Option<Done>> {
        self.read(&format!("{PREPARED}/{batch}")).await
    }

    pub async fn plan(&self, planned: &Planned) -> Result<()> {
        self.create(&format!("{OFFSETS}/{}", planned.batch), planned).await?;
        // The name is also free if another query has gone so far ahead that it has deleted it.
        match self.numbers(OFFSETS).await?.into_iter().any(|batch| batch > planned.batch) {
            true => Err(self.overtaken()),
            false => Ok(()),
        }
    }

    /// Records the state that goes with the rows which are about to be written.
    pub async fn prepare(&self, batch: i64, done: &Done) -> Result<()> {
        self.put(&format!("{PREPARED}/{batch}"), json(done)?.into()).await
    }

    pub async fn commit(&self, batch: i64, done: &Done) -> Result<()> {
        self.create(&format!("{COMMITS}/{batch}"), done).await
    }

    /// Deletes the records of old batches, and the state that none of `kept` has.
    pub async fn tidy(&self, batch: i64, kept: [&Done; 2]) -> Result<()> {
        let stores = kept.into_iter().flat_map(|done| &done.stores);
        let live: HashSet<_> = stores.flat_map(|store| &store.files).map(String::as_str).collect();
        let mut old = Vec::new();
        for folder in [COMMITS, PREPARED, OFFSETS, StateStore::FOLDER] {
            let is_old = |path: &Path| {
                let name = path.filename().unwrap_or_default();
                let number = name.split('.').next().and_then(|text| text.parse::<i64>().ok());
                let last = if folder == StateStore::FOLDER { batch } else { batch - KEPT_BATCHES };
                is_staged_upload(path)
                    || (number.is_some_and(|n| n <= last) && !live.contains(name))
            };
            let files = self.location.child(folder).list().await?;
            old.extend(files.into_iter().map(|file| file.location).filter(is_old));
        }
        // On a local disk each deletion in flight takes a thread, and each thread keeps memory.
        let at_once = if self.location.local_path().is_some() { 1 } else { usize::MAX };
        for paths in old.chunks(at_once) {
            self.location.delete(paths.to_vec()).await?;
        }
        Ok(())
    }

    async fn numbers(&self, folder: &str) -> Result<Vec<i64>> {
        let files = self.location.child(folder).list().await?;
        Ok(files.iter().filter_map(|file| file.location.filename()?.parse().ok()).collect())
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.location.child(name).contents().await
    }

    async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parse =
            |bytes: Bytes| serde_json::from_slice(&bytes).map_err(|e| self.damaged(name, &e));
        self.get(name).await?.map(parse).transpose()
    }

    async fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.read(name).await?.ok_or_else(|| self.damaged(name, &"it is missing"))
    }

    async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.location.store().put(self.location.child(name).root(), bytes.into()).await?;
        Ok(())
    }

    /// Writes a file unless another query has.
    async fn create(&self, name: &str, record: &(impl Serialize + Sync)) -> Result<()> {
        let (file, bytes) = (self.location.child(name), Bytes::from(json(record)?));
        match create_once(file.store(), file.root(), bytes.clone(), |it| *it == bytes).await? {
            Creation::Created => Ok(()),
            Creation::Taken => Err(self.overtaken()),
            Creation::Unknown(cause) => Err(cause),
        }
    }

    fn overtaken(&self) -> Error {
        let message = format!(
            "Another query has written to the checkpoint at {}. Give each query its own.",
            self.location
        );
        Error::invalid("CONCURRENT_STREAM_LOG_UPDATE", message)
    }

    pub fn damaged(&self, name: &str, cause: &dyn Display) -> Error {
        damaged(&self.location, name, cause)
    }
}

fn json(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(record).map_err(|_| internal("a record cannot be written as JSON"))
}
