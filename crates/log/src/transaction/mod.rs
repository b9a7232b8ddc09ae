//! Optimistic transactions.
//!
//! A transaction notes what it reads from one snapshot. To commit, it looks for versions that have
//! appeared since, and checks that none of them changed what it read. If none did, it could just
//! as well have run after them, so it claims the next version. If another writer claims that one
//! first, it checks again.
//!
//! ```text
//! t1: read v3 ─────────── check v4 ── put v5
//! t2:    read v3 ── put v4
//! ```

mod conflict;
mod publish;

use std::sync::Arc;
use std::time::Duration;

use self::conflict::{Footprint, Reads};
use self::publish::{Outcome, publish};
use crate::commit_info::Provenance;
use crate::{
    Action, Add, AppVersion, Error, ErrorKind, FileFilter, Log, Metadata, Operation, Protocol,
    Result, Snapshot, Version, checkpoint, cleanup, limits, properties, schema,
};

#[derive(Debug)]
pub struct Transaction {
    log: Log,
    snapshot: Option<Arc<Snapshot>>,
    reads: Reads,
    /// The new protocol and metadata, if they change.
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    app_versions: Vec<AppVersion>,
}

impl Transaction {
    /// Starts from `snapshot`, or from nothing to create the table.
    pub fn new(log: &Log, snapshot: Option<Arc<Snapshot>>) -> Result<Self> {
        snapshot.as_deref().map(Snapshot::check_writable).transpose()?;
        Ok(Self {
            log: log.clone(),
            snapshot,
            reads: Reads::default(),
            protocol: None,
            metadata: None,
            app_versions: Vec::new(),
        })
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
    }

    /// The metadata that the table will have, with its names normalised.
    pub fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_ref().or(self.snapshot.as_deref().map(Snapshot::metadata))
    }

    /// The files that `filter` keeps. The commit will fail if another writer removes one of them,
    /// or adds one that the filter would have kept.
    pub async fn files_matching(
        &mut self,
        filter: Option<Arc<dyn FileFilter>>,
    ) -> Result<Vec<Add>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let files = snapshot.files(filter.as_deref()).await?;
        self.reads.filters.push(filter);
        self.reads.paths.extend(files.iter().map(|file| file.path.clone()));
        Ok(files)
    }

    /// Replaces the metadata, and raises the protocol to what it needs.
    pub fn update_metadata(&mut self, metadata: Metadata) -> Result<()> {
        let old = self.snapshot.as_deref();
        let mut metadata = metadata.validated(old.map(Snapshot::metadata))?;
        let committed = old.map(Snapshot::protocol);
        let protocol = Protocol::for_metadata(self.protocol.as_ref().or(committed), &mut metadata)?;
        self.protocol = Some(protocol).filter(|protocol| Some(protocol) != committed);
        self.metadata = Some(metadata);
        Ok(())
    }

    /// Records an application's progress. Of two writers that do so for one id, the later fails.
    pub fn set_app_version(&mut self, app_id: impl Into<String>, version: i64) {
        let app = AppVersion { app_id: app_id.into(), version, last_updated: Some(self.log.now()) };
        self.app_versions.retain(|other| other.app_id != app.app_id);
        self.app_versions.push(app);
    }

    /// Commits `actions`, durably. After any error but [`ErrorKind::UnknownOutcome`] the table is
    /// as it was.
    pub async fn commit(mut self, operation: Operation, actions: Vec<Action>) -> Result<Version> {
        let actions = self.complete(actions)?;
        let properties = self.check(&actions)?.properties()?;
        let footprint = Footprint { reads: &self.reads, actions: &actions };
        let provenance = Provenance {
            timestamp: self.log.now(),
            read_version: self.snapshot.as_deref().map(Snapshot::version),
            isolation_level: if footprint.only_rearranges() {
                "SnapshotIsolation"
            } else {
                "Serializable"
            },
            is_blind_append: footprint.is_blind_append(),
        };
        let mut lines = serde_json::to_vec(&operation.to_json(&provenance))?;
        for action in &actions {
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, action)?;
        }
        lines.push(b'\n');
        let version = self.claim_version(&footprint, lines.into()).await?;

        // The rows are committed, so the user must hear nothing that suggests trying again.
        if version.0 > 0
            && version.0 % properties.checkpoint_interval == 0
            && let Err(error) = self.tidy(version, &properties).await
        {
            tracing::warn!(
                "Version {version} is committed, but its checkpoint or log clean-up failed: {error}"
            );
        }
        Ok(version)
    }

    /// All of the commit's actions, table-wide ones first.
    fn complete(&mut self, given: Vec<Action>) -> Result<Vec<Action>> {
        let mut rest = Vec::with_capacity(given.len());
        for action in given {
            match action {
                Action::Metadata(metadata) => self.update_metadata(metadata)?,
                Action::Protocol(_) => {
                    return Err(misuse("sets the protocol other than through properties"));
                }
                other => rest.push(other),
            }
        }
        let metadata = self.metadata.clone().map(Action::Metadata);
        let protocol = self.protocol.clone().map(Action::Protocol);
        let app_versions = self.app_versions.drain(..).map(Action::AppVersion);
        Ok(metadata.into_iter().chain(protocol).chain(app_versions).chain(rest).collect())
    }

    /// Checks the file actions, and returns the metadata that they are written under.
    fn check(&self, actions: &[Action]) -> Result<&Metadata> {
        let metadata = self.metadata().ok_or_else(|| misuse("creates a table without metadata"))?;
        if actions.iter().any(|action| matches!(action, Action::Add(_))) {
            schema::check_storable(metadata.schema()?.as_ref())?;
        }
        if actions.iter().any(|action| matches!(action, Action::Remove(file) if file.data_change)) {
            self.snapshot.as_deref().map(Snapshot::check_removable).transpose()?;
        }
        Ok(metadata)
    }

    async fn claim_version(
        &self,
        footprint: &Footprint<'_>,
        lines: bytes::Bytes,
    ) -> Result<Version> {
        let (started, mut pause) = (self.log.now(), Duration::from_millis(1));
        let mut checked = self.snapshot.clone();
        loop {
            checked = self.catch_up(checked, footprint).await?;
            let version = checked.as_ref().map_or(Version(0), |snapshot| snapshot.version().next());
            if publish(self.log.location(), version, &lines).await? == Outcome::Committed {
                return Ok(version);
            }
            if started < properties::cutoff(self.log.now(), limits::COMMIT_DEADLINE) {
                return Err(Error::storage(
                    "DELTA_MAX_COMMIT_RETRIES_EXCEEDED",
                    format!(
                        "Other writers to {} took every version for {} seconds, so nothing was \
                         committed. Try again with fewer at once.",
                        self.log.location(),
                        limits::COMMIT_DEADLINE.as_secs()
                    ),
                ));
            }
            tokio::time::sleep(pause.mul_f64(rand::random())).await;
            pause = (pause * 2).min(limits::COMMIT_BACKOFF);
        }
    }

    /// The latest snapshot, once nothing since `checked` has proved to conflict.
    ///
    /// This runs before the first attempt too. A version's name being free does not prove it to
    /// be the next: the table may have been dropped, or that part of its log cleaned up.
    async fn catch_up(
        &self,
        checked: Option<Arc<Snapshot>>,
        footprint: &Footprint<'_>,
    ) -> Result<Option<Arc<Snapshot>>> {
        let table = self.log.location();
        let Some(checked) = checked else {
            return if self.log.exists().await? { Err(conflict::created(table)) } else { Ok(None) };
        };
        let latest = self.log.snapshot().await.map_err(|error| match error.kind {
            ErrorKind::NotFound => conflict::replaced(table),
            _ => error,
        })?;
        footprint.check(&checked, &latest).await?;
        Ok(Some(latest))
    }

    async fn tidy(&self, version: Version, properties: &properties::Properties) -> Result<()> {
        let mut snapshot = self.log.snapshot().await?;
        if snapshot.version() != version {
            snapshot = self.log.snapshot_at(version).await?;
        }
        checkpoint::write(&snapshot, self.log.now()).await?;
        cleanup::remove_expired(&self.log, properties).await
    }
}

fn misuse(what: &str) -> Error {
    Error::invalid("INTERNAL_ERROR", format!("A transaction {what}."))
}
