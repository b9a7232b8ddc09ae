//! The handle on one table's log. Its clones share the newest snapshot that any of them has seen.

use std::fmt;
use std::sync::Arc;

use bayou_storage::Location;
use parking_lot::Mutex;

use crate::cleanup::Cleaned;
use crate::commit::CommitFile;
use crate::listing::Listing;
use crate::replay::Segment;
use crate::{
    Committer, Error, ErrorKind, FileSystemCommitter, Result, Snapshot, Tail, Version, checkpoint,
    checksum, limits, properties,
};

#[derive(Clone)]
pub struct Log {
    location: Location,
    pub(crate) committer: Arc<dyn Committer>,
    clock: Arc<dyn Fn() -> i64 + Send + Sync>,
    cached: Arc<Mutex<Option<Arc<Snapshot>>>>,
    pub(crate) cleaned: Arc<Mutex<Option<Cleaned>>>,
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Log({})", self.location)
    }
}

impl Log {
    pub fn new(location: Location) -> Self {
        let clock = Arc::new(|| chrono::Utc::now().timestamp_millis());
        let committer = Arc::new(FileSystemCommitter);
        Self { location, committer, clock, cached: Arc::default(), cleaned: Arc::default() }
    }

    /// Replaces the clock, which gives milliseconds since the epoch.
    pub fn with_clock(self, clock: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    pub fn with_committer(self, committer: Arc<dyn Committer>) -> Self {
        Self { committer, ..self }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Milliseconds since the epoch.
    pub fn now(&self) -> i64 {
        (self.clock)()
    }

    /// Whether there is a table here, be it one that we cannot read.
    pub async fn exists(&self) -> Result<bool> {
        let start = self.cached().map(|snapshot| snapshot.segment().start());
        if let Some(start) = start
            && self.list_from(start).await?.latest().is_some()
        {
            return Ok(true);
        }
        let listing = self.list().await?;
        Ok(listing.latest().is_some() || listing.lone_checksum().is_some())
    }

    /// The latest version. Only the files that are new since the last call are read.
    pub async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let start = match self.cached() {
            Some(snapshot) => snapshot.segment().start(),
            None => checkpoint::read_hint(&self.location).await.unwrap_or_default(),
        };
        let snapshot = match self.latest_from(start).await? {
            Some(snapshot) => snapshot,
            None => {
                let listing = self.list().await?;
                self.check_end(&listing).await?;
                self.load(&listing, self.latest_in(&listing).await?).await?
            }
        };
        *self.cached.lock() = Some(snapshot.clone());
        Ok(snapshot)
    }

    /// The latest version, if the end of the log from the checkpoint at `start` is enough for it.
    async fn latest_from(&self, start: Version) -> Result<Option<Arc<Snapshot>>> {
        if start <= Version(0) {
            return Ok(None);
        }
        let listing = self.list_from(start).await?;
        let Some(latest) = listing.latest().filter(|_| !listing.checkpoints.is_empty()) else {
            return Ok(None);
        };
        self.check_end(&listing).await?;
        match self.load(&listing, latest).await {
            Err(error) if error.kind != ErrorKind::Storage => Ok(None),
            other => other.map(Some),
        }
    }

    /// A listing that races with a writer may show a checksum and miss its commit.
    async fn check_end(&self, listing: &Listing) -> Result<()> {
        match listing.lone_checksum() {
            Some(version) if !self.has_commit(version).await? => {
                let how = "has outlived its commit, so the newest rows are lost";
                Err(checksum::contradicted(&self.location, version, how))
            }
            _ => Ok(()),
        }
    }

    /// A number that changes if another commit takes the place of this one, if the log has it.
    pub async fn commit_digest(&self, version: Version) -> Result<Option<u32>> {
        let commit = match self.cached().and_then(|latest| latest.segment().commit(version)) {
            Some(commit) => commit,
            None => match CommitFile::read(&self.location, version, &self.tail().await?).await {
                Err(_) if !self.has_commit(version).await? => return Ok(None),
                commit => Arc::new(commit?),
            },
        };
        Ok(Some(commit.digest()))
    }

    pub async fn snapshot_at(&self, version: Version) -> Result<Arc<Snapshot>> {
        let listing = self.list().await?;
        let (earliest, latest) = (listing.earliest(), self.latest_in(&listing).await?);
        if !(earliest..=latest).contains(&version) {
            return Err(Error::not_found(
                "DELTA_VERSION_NOT_FOUND",
                format!(
                    "The table at {} has no version {version}. Available versions: [{earliest}, \
                     {latest}]. DESCRIBE HISTORY lists them.",
                    self.location
                ),
            ));
        }
        self.load(&listing, version).await
    }

    /// A version that is likely to be the latest, which then takes no listing of the whole log.
    pub(crate) async fn just_committed(&self, version: Version) -> Result<Arc<Snapshot>> {
        let latest = self.snapshot().await?;
        if latest.version() == version { Ok(latest) } else { self.snapshot_at(version).await }
    }

    async fn load(&self, listing: &Listing, version: Version) -> Result<Arc<Snapshot>> {
        let (cached, nothing) = (self.cached(), Segment::default());
        let known = cached.as_ref().map_or(&nothing, |snapshot| snapshot.segment());
        let segment = Segment::load(&self.location, listing, version, known).await?;
        match &cached {
            Some(snapshot) if segment.is_same(known) => Ok(snapshot.clone()),
            _ => Snapshot::new(&self.location, listing, version, segment).await.map(Arc::new),
        }
    }

    fn cached(&self) -> Option<Arc<Snapshot>> {
        self.cached.lock().clone()
    }

    /// Only a version that was committed lately is sure to be too young for clean-up.
    async fn list_from(&self, start: Version) -> Result<Listing> {
        let (lately, tail) =
            (properties::cutoff(self.now(), limits::FOLLOWED_FOR), self.tail().await?);
        let seen =
            self.cached().filter(|seen| seen.timestamp() > lately && seen.version() >= start);
        let listing = match seen.filter(|_| tail.is_empty()) {
            Some(seen) => Listing::follow(&self.location, start, seen.version()).await?,
            None => Listing::read(&self.location, start).await?,
        };
        Ok(listing.with_tail(tail))
    }

    pub(crate) async fn list(&self) -> Result<Listing> {
        let tail = self.tail().await?;
        Ok(Listing::read(&self.location, Version(0)).await?.with_tail(tail))
    }

    /// To be asked before the log's own files, or a commit that is published meanwhile is missed.
    pub(crate) async fn tail(&self) -> Result<Tail> {
        self.committer.tail(&self.location).await
    }

    async fn latest_in(&self, listing: &Listing) -> Result<Version> {
        let table = &self.location;
        match listing.latest() {
            Some(latest) => Ok(latest),
            None if table.is_absent().await? => Err(Error::not_found(
                "PATH_NOT_FOUND",
                // Scripts look for these words.
                format!("Path does not exist: {table}."),
            )),
            None => Err(Error::not_found(
                "DELTA_TABLE_NOT_FOUND",
                format!(
                    "{table} is not a Delta table: it has no commit in _delta_log. CONVERT TO \
                     DELTA makes one of a folder of Parquet files."
                ),
            )),
        }
    }
}
