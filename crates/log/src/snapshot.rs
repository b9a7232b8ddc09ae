//! One version of a table. It never changes, and decodes its files only when asked for them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bayou_storage::Location;
use bayou_types::{ColumnPath, FileFilter};
use object_store::ObjectMeta;
use tokio::sync::OnceCell;

use crate::checksum::{self, Checksum, Totals};
use crate::commit::CommitFile;
use crate::committer::PUBLISHED;
use crate::features::Usage;
use crate::files::{FileSet, Pruner};
use crate::listing::Listing;
use crate::replay::Segment;
use crate::schema::widening;
use crate::{
    Add, AppVersion, DomainMetadata, Error, Metadata, Protocol, Remove, Result, Version,
    checkpoint, clustering, limits, properties, protocol,
};

pub struct Snapshot {
    location: Location,
    version: Version,
    timestamp: i64,
    protocol: Protocol,
    metadata: Arc<Metadata>,
    schema: SchemaRef,
    segment: Segment,
    checksum: Option<Checksum>,
    files: OnceCell<Arc<FileSet>>,
    totals: OnceCell<Totals>,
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
        protocol.check_readable(table)?;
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
            checksum: None,
            files: OnceCell::new(),
            totals: OnceCell::new(),
        };
        if snapshot.metadata.schema_string.contains(widening::TYPE_CHANGES) {
            widening::check_type_changes(snapshot.schema.fields())?;
        }
        snapshot.timestamp = snapshot.read_timestamp(listing).await?;
        snapshot.checksum = snapshot.read_checksum(listing).await?;
        Ok(snapshot)
    }

    async fn read_timestamp(&self, listing: &Listing) -> Result<i64> {
        let Some(file) = listing.commits.get(&self.version) else {
            let parts =
                self.segment.checkpoint.iter().flat_map(|checkpoint| &checkpoint.files.parts);
            return Ok(parts.map(|part| part.last_modified.timestamp_millis()).max().unwrap_or(0));
        };
        match self.in_commit_timestamps_since() {
            None => Ok(file.last_modified.timestamp_millis()),
            Some(_) => self.commit(self.version).await?.in_commit_timestamp(),
        }
    }

    async fn read_checksum(&self, listing: &Listing) -> Result<Option<Checksum>> {
        // A checkpoint of this very version makes its commit dispensable, so only a small one is
        // worth fetching for the sake of its checksum.
        let is_small = |file: &ObjectMeta| file.size <= limits::CHECKSUM_COMMIT_BYTES;
        let is_at_hand = self.segment.commit(self.version).is_some()
            || listing.commits.get(&self.version).is_some_and(is_small);
        if !is_at_hand || !listing.checksums.contains_key(&self.version) {
            return Ok(None);
        }
        let Ok(commit) = self.commit(self.version).await else { return Ok(None) };
        match Checksum::read(&self.location, &commit, listing.checksums.get(&self.version)).await? {
            Some(found) if found.shows_lost_head(&commit, &self.protocol, &self.metadata) => {
                Err(checksum::mismatch(&self.location, self.version))
            }
            found => Ok(found),
        }
    }

    pub(crate) async fn commit(&self, version: Version) -> Result<Arc<CommitFile>> {
        match self.segment.commit(version) {
            Some(commit) => Ok(commit),
            None => CommitFile::read(&self.location, version, &PUBLISHED).await.map(Arc::new),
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

    /// Whether the protocol has a feature, under its final name or that of its preview.
    pub fn supports(&self, feature: &str) -> bool {
        self.protocol.supports(feature)
    }

    /// The configuration of a domain.
    pub fn domain(&self, name: &str) -> Option<&str> {
        let mut logged = self.segment.heads().flat_map(|head| &head.domains);
        let latest = logged.rfind(|domain| domain.domain == name)?;
        (!latest.removed).then_some(&latest.configuration)
    }

    /// The clustering columns as users name them: none after `CLUSTER BY NONE`, and `None` if the
    /// table was never clustered.
    pub fn clustering_columns(&self) -> Result<Option<Vec<ColumnPath>>> {
        let domain = self.domain(clustering::DOMAIN).filter(|_| self.supports("clustering"));
        domain.map(|domain| clustering::columns(domain, &self.metadata)).transpose()
    }

    /// The last version that an application recorded here.
    pub fn app_version(&self, app_id: &str) -> Option<i64> {
        self.app_versions().get(app_id).map(|app| app.version)
    }

    /// Whether an application has written `batch` or a later one, as far as is remembered at `now`.
    pub fn has_batch(&self, app_id: &str, batch: i64, now: i64) -> Result<bool> {
        let retention = self.metadata.properties()?.app_version_retention;
        let cutoff = retention.map(|retention| properties::cutoff(now, retention));
        let is_live = |app: &AppVersion| cutoff.is_none() || app.last_updated > cutoff;
        Ok(self.app_versions().get(app_id).is_some_and(|app| app.version >= batch && is_live(app)))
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
        if self
            .checksum()
            .is_some_and(|c| filter.is_none() || c.num_files <= limits::CHECKSUM_FILES)
        {
            self.totals().await?;
        }
        let pruner = filter.map(|filter| Pruner::new(filter, self)).transpose()?;
        let pruner = pruner.as_ref();
        self.with_files(|files| async move { files.adds(pruner).await }).await
    }

    pub async fn num_files(&self) -> Result<usize> {
        Ok(self.totals().await?.files.try_into().unwrap_or(0))
    }

    /// Counts the live files, and checks them against the version's checksum.
    pub(crate) async fn totals(&self) -> Result<Totals> {
        let count = || self.with_files(|files| async move { files.totals().await });
        let totals = *self.totals.get_or_try_init(count).await?;
        match self.checksum() {
            Some(found) if found.totals() != totals => {
                Err(checksum::mismatch(&self.location, self.version))
            }
            _ => Ok(totals),
        }
    }

    pub(crate) fn checksum(&self) -> Option<&Checksum> {
        self.checksum.as_ref()
    }

    /// The version before which log files may only be deleted all at once.
    pub(crate) fn protected_before(&self) -> Version {
        let version = self.metadata.configuration.get(properties::PROTECTED_BEFORE);
        let version = version.filter(|_| self.supports("checkpointProtection"));
        Version(version.map_or(0, |version| version.parse().unwrap_or(i64::MAX)))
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
        since.filter(|_| self.supports("inCommitTimestamp"))
    }

    pub(crate) fn app_versions(&self) -> BTreeMap<&str, &AppVersion> {
        let mut latest = BTreeMap::new();
        let logged = self.segment.heads().flat_map(|head| &head.app_versions);
        latest.extend(logged.map(|app| (app.app_id.as_str(), app)));
        latest
    }

    /// The live domains, sorted by name.
    pub fn domains(&self) -> impl Iterator<Item = &DomainMetadata> {
        let mut latest = BTreeMap::new();
        let logged = self.segment.heads().flat_map(|head| &head.domains);
        latest.extend(logged.map(|domain| (&domain.domain, domain)));
        latest.into_values().filter(|domain| !domain.removed)
    }
}
