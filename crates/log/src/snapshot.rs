//! One version of a table. It never changes, and decodes its files only when asked for them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use tokio::sync::OnceCell;

use crate::commit::Commit;
use crate::features::Usage;
use crate::files::{FileSet, Pruner};
use crate::listing::Listing;
use crate::replay::Segment;
use crate::{
    Add, AppVersion, DomainMetadata, Error, FileFilter, Location, Metadata, Protocol, Remove,
    Result, Version, checkpoint, properties, protocol,
};

pub struct Snapshot {
    location: Location,
    version: Version,
    timestamp: i64,
    protocol: Protocol,
    metadata: Arc<Metadata>,
    schema: SchemaRef,
    segment: Segment,
    files: OnceCell<Arc<FileSet>>,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} at version {})", self.location, self.version)
    }
}

impl Snapshot {
    pub(crate) async fn new(
        table: &Location,
        listing: &Listing,
        version: Version,
        segment: Segment,
    ) -> Result<Self> {
        let lacks = |action: &str| {
            Error::corrupt(
                "DELTA_STATE_RECOVER_ERROR",
                format!(
                    "The log of {table} has no {action} up to version {version}. Restore \
                     _delta_log from a backup."
                ),
            )
        };
        let protocol = segment.heads().rev().find_map(|head| head.protocol.clone());
        let protocol = protocol.ok_or_else(|| lacks("protocol"))?;
        let metadata = segment.heads().rev().find_map(|head| head.metadata.clone());
        let metadata = metadata.ok_or_else(|| lacks("metadata"))?;
        // The protocol goes first: a type that we lack is better refused by its feature's name.
        let usage = Usage { configuration: &metadata.configuration, schema: &Schema::empty() };
        protocol.check_readable(usage, table)?;
        if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
            return Err(protocol::unreadable(
                table,
                &format!("{} data files", metadata.format.provider),
            ));
        }
        let mut snapshot = Self {
            location: table.clone(),
            version,
            timestamp: 0,
            protocol,
            schema: metadata.schema()?,
            metadata,
            segment,
            files: OnceCell::new(),
        };
        snapshot.timestamp = snapshot.read_timestamp(listing).await?;
        Ok(snapshot)
    }

    async fn read_timestamp(&self, listing: &Listing) -> Result<i64> {
        let Some(file) = listing.commits.get(&self.version) else {
            let parts =
                self.segment.checkpoint.iter().flat_map(|checkpoint| &checkpoint.files.parts);
            return Ok(parts.map(|part| part.last_modified.timestamp_millis()).max().unwrap_or(0));
        };
        match (self.in_commit_timestamps_since(), self.segment.commits.last()) {
            (None, _) => Ok(file.last_modified.timestamp_millis()),
            (Some(_), Some(commit)) => commit.in_commit_timestamp(),
            (Some(_), None) => {
                Commit::read(&self.location, self.version).await?.in_commit_timestamp()
            }
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// When this version was committed, in milliseconds since the epoch.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The declared schema, partition columns included.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The features that the protocol lists or implies, sorted.
    pub fn features(&self) -> Vec<String> {
        self.protocol.features().into_iter().map(str::to_owned).collect()
    }

    /// The last version that an application recorded here.
    pub fn app_version(&self, app_id: &str) -> Option<i64> {
        self.app_versions().get(app_id).map(|app| app.version)
    }

    pub fn check_writable(&self) -> Result<()> {
        let usage = Usage { configuration: &self.metadata.configuration, schema: &self.schema };
        self.protocol.check_writable(usage, &self.location)
    }

    /// Refuses an append-only table, so that a command can fail before it does its work.
    pub fn check_removable(&self) -> Result<()> {
        if !self.metadata.properties()?.append_only {
            return Ok(());
        }
        Err(Error::invalid(
            "DELTA_CANNOT_MODIFY_APPEND_ONLY",
            format!(
                "The table at {} only allows appends. To change or delete rows, set its property \
                 delta.appendOnly to false.",
                self.location
            ),
        ))
    }

    /// The live files that `filter` does not rule out, oldest first.
    pub async fn files(&self, filter: Option<&dyn FileFilter>) -> Result<Vec<Add>> {
        let pruner = filter.map(|filter| Pruner::new(filter, self));
        let pruner = pruner.as_ref();
        let files = self.with_files(|files| async move { files.adds(pruner).await }).await?;
        if files.iter().any(|file| file.deletion_vector.is_some()) {
            return Err(protocol::unreadable(&self.location, "deletionVectors"));
        }
        Ok(files)
    }

    pub async fn num_files(&self) -> Result<usize> {
        self.with_files(|files| async move { files.count().await }).await
    }

    /// The removed files that the log still remembers, expired or not.
    pub async fn tombstones(&self) -> Result<Vec<Remove>> {
        self.with_files(|files| async move { files.tombstones().await }).await
    }

    /// Runs `read` on this version's files. A checkpoint may prove damaged only now, in a column
    /// that opening it did not touch: then `read` runs again on what older files can rebuild.
    pub(crate) async fn with_files<T, F: Future<Output = Result<T>>>(
        &self,
        read: impl Fn(Arc<FileSet>) -> F,
    ) -> Result<T> {
        let build = || FileSet::of(&self.location, &self.segment);
        let mut files = self.files.get_or_try_init(build).await?.clone();
        let (mut segment, mut damaged) = (self.segment.clone(), Vec::new());
        loop {
            let error = match read(files).await {
                Err(error) if error.class == checkpoint::DAMAGED => error,
                other => return other,
            };
            damaged.extend(segment.checkpoint.iter().map(|checkpoint| checkpoint.files.clone()));
            let mut listing = Listing::read(&self.location, Version(0)).await?;
            listing.checkpoints.retain(|files| !damaged.contains(files));
            segment = Segment::load(&self.location, &listing, self.version, &segment)
                .await
                .map_err(|_| error)?;
            files = FileSet::of(&self.location, &segment).await?;
        }
    }

    pub(crate) fn segment(&self) -> &Segment {
        &self.segment
    }

    pub(crate) fn in_commit_timestamps_since(&self) -> Option<Version> {
        let since = properties::in_commit_timestamps_since(&self.metadata.configuration);
        since.filter(|_| self.protocol.features().contains("inCommitTimestamp"))
    }

    pub(crate) fn app_versions(&self) -> BTreeMap<&str, &AppVersion> {
        let mut latest = BTreeMap::new();
        let logged = self.segment.heads().flat_map(|head| &head.app_versions);
        latest.extend(logged.map(|app| (app.app_id.as_str(), app)));
        latest
    }

    pub(crate) fn domains(&self) -> impl Iterator<Item = &DomainMetadata> {
        let mut latest = BTreeMap::new();
        let logged = self.segment.heads().flat_map(|head| &head.domains);
        latest.extend(logged.map(|domain| (&domain.domain, domain)));
        latest.into_values().filter(|domain| !domain.removed)
    }
}
