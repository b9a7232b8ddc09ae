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

mod actions;
mod conflict;
mod definition;
mod draft;
mod send;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayou_types::FileFilter;
use tokio::sync::Mutex;
use tracing::Instrument;

use self::conflict::{Footprint, Reads};
use self::draft::{Attempt, Draft};
use self::send::Outcome;
use crate::commit_info::Provenance;
use crate::{
    Action, Add, AppVersion, Error, ErrorKind, Log, Metadata, Operation, Protocol, Result,
    Snapshot, Version, limits, properties,
};

/// The tag by which a commit says that the rows it copied kept their ids.
pub const ROW_IDS_PRESERVED: &str = "delta.rowTracking.preserved";

#[derive(Debug)]
pub struct Transaction {
    log: Log,
    snapshot: Option<Arc<Snapshot>>,
    reads: Reads,
    protocol: Protocol,
    /// The new metadata, if it changes.
    metadata: Option<Metadata>,
    /// The domains that change. `None` removes one.
    domains: BTreeMap<String, Option<String>>,
    app_versions: Vec<AppVersion>,
    /// Those that go back, with the rows that they stood for.
    rewound: Vec<AppVersion>,
    /// True from when a commit file is sent until it is known not to be in the log. It is
    /// locked while the file is on its way.
    may_have_landed: Arc<Mutex<bool>>,
    started: Instant,
}

impl Transaction {
    /// Starts from `snapshot`, or from nothing to create the table.
    pub fn new(log: &Log, snapshot: Option<Arc<Snapshot>>) -> Result<Self> {
        snapshot.as_deref().map(Snapshot::check_writable).transpose()?;
        Ok(Self {
            log: log.clone(),
            protocol: snapshot.as_ref().map_or(Protocol::legacy(1, 1), |s| s.protocol().clone()),
            snapshot,
            reads: Reads::default(),
            domains: BTreeMap::new(),
            metadata: None,
            app_versions: Vec::new(),
            rewound: Vec::new(),
            may_have_landed: Arc::default(),
            started: Instant::now(),
        })
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot.as_ref()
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
        let identity = |file: &Add| (file.path.clone(), file.deletion_vector.clone());
        self.reads.files.extend(files.iter().map(identity));
        Ok(files)
    }

    /// To be awaited once the transaction has ended or been dropped, even in mid-commit. If it
    /// gives true, the table may need the files that the transaction was to add.
    pub fn may_have_landed(&self) -> impl Future<Output = bool> + Send + use<> {
        let flag = self.may_have_landed.clone();
        async move { *flag.lock().await }
    }

    /// Records an application's progress. Of two writers that do so for one id, the later fails:
    /// see [`Error::ALREADY_WRITTEN`].
    pub fn set_app_version(&mut self, app_id: impl Into<String>, version: i64) {
        let app = AppVersion { app_id: app_id.into(), version, last_updated: Some(self.log.now()) };
        self.app_versions.retain(|other| other.app_id != app.app_id);
        self.app_versions.push(app);
    }

    /// For a commit that takes the table's rows back `to` an earlier version, or to none at all.
    /// Applications then no longer find the batches that are undone, and so do not skip them.
    pub fn rewind_app_versions(&mut self, to: Option<&Snapshot>) {
        const NO_BATCH: i64 = -1;
        let (now, current) =
            (self.log.now(), self.snapshot.iter().flat_map(|it| it.app_versions()));
        let rewound = current.filter_map(|(id, app)| {
            let version = to.and_then(|old| old.app_version(id)).unwrap_or(NO_BATCH);
            let app_id = id.to_owned();
            (version != app.version).then_some(AppVersion {
                app_id,
                version,
                last_updated: Some(now),
            })
        });
        self.rewound = rewound.collect();
    }

    /// Commits `actions`, durably. After any error but [`ErrorKind::UnknownOutcome`] the table is
    /// as it was.
    pub async fn commit(
        mut self,
        mut operation: Operation,
        actions: Vec<Action>,
    ) -> Result<Version> {
        let actions = self.complete(actions).await?;
        let metadata = self.check(&actions)?;
        let properties = metadata.properties()?;
        if properties.row_tracking && operation.tags.iter().all(|(key, _)| key != ROW_IDS_PRESERVED)
        {
            let copies_no_row = actions.iter().all(|action| action.as_remove().is_none());
            operation.tags.push((ROW_IDS_PRESERVED.into(), copies_no_row.to_string()));
        }
        let footprint =
            Footprint { reads: &self.reads, actions: &actions, batches: &self.app_versions };
        let provenance = Provenance {
            txn_id: uuid::Uuid::new_v4().to_string(),
            read_version: self.snapshot.as_deref().map(Snapshot::version),
            isolation_level: if footprint.only_rearranges() {
                "SnapshotIsolation"
            } else {
                "Serializable"
            },
            is_blind_append: footprint.is_blind_append(),
            millis: self.started.elapsed().as_millis() as u64,
        };
        let (operation, protocol) = (&operation, &self.protocol);
        let draft = Draft { operation, provenance, actions: &actions, metadata, protocol };
        let claimed = self.claim_version(&footprint, &draft).await;
        if let Err(Error { kind: ErrorKind::Conflict, class, .. }) = &claimed {
            let table = self.log.location();
            tracing::info!(name: "conflict", %table, class = &**class, "conflict");
        }
        let (attempt, previous) = claimed?;
        let version = attempt.version;
        self.upkeep(&draft, attempt, previous.as_deref(), &properties).await;
        Ok(version)
    }

    /// Returns the attempt that landed, and the version before it.
    async fn claim_version(
        &self,
        footprint: &Footprint<'_>,
        draft: &Draft<'_>,
    ) -> Result<(Attempt, Option<Arc<Snapshot>>)> {
        let (started, mut pause) = (self.log.now(), Duration::from_millis(1));
        let mut checked = self.snapshot.clone();
        loop {
            checked = self.catch_up(checked, footprint).await?;
            let attempt = draft.attempt(checked.as_deref(), self.log.now())?;
            if self.send(&attempt, &draft.operation.name).await? == Outcome::Committed {
                return Ok((attempt, checked));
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
            tracing::debug!(name: "retry", of = "commit", "another writer took the version");
            tokio::time::sleep(pause.mul_f64(rand::random())).await;
            pause = (pause * 2).min(limits::COMMIT_BACKOFF);
        }
    }

    /// Runs as a task of its own, so that the outcome is found even if the caller is cancelled.
    async fn send(&self, attempt: &Attempt, operation: &str) -> Result<Outcome> {
        let mut may_have_landed = self.may_have_landed.clone().lock_owned().await;
        let (log, version, lines) = (self.log.clone(), attempt.version, attempt.lines.clone());
        let operation = operation.to_owned();
        let sent = async move {
            *may_have_landed = true;
            let outcome = send::send(&log, version, lines).await;
            let (table, version) = (log.location(), version.0);
            match &outcome {
                Ok(Outcome::Committed) => {
                    tracing::info!(name: "commit", %table, version, operation, "committed");
                }
                Err(error) if error.kind == ErrorKind::UnknownOutcome => {
                    tracing::info!(name: "unclear", %table, version, "the commit may have landed");
                }
                _ => *may_have_landed = false,
            }
            outcome
        };
        tokio::spawn(sent.in_current_span()).await?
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
            if !self.log.exists().await? {
                return Ok(None);
            }
            if !footprint.batches.is_empty() {
                footprint.check_unwritten(&*self.log.snapshot().await?)?;
            }
            return Err(conflict::created(table));
        };
        let latest = self.log.snapshot().await.map_err(|error| match error.kind {
            ErrorKind::NotFound => conflict::replaced(table),
            _ => error,
        })?;
        footprint.check_unwritten(&latest)?;
        footprint.check(&checked, &latest).await?;
        Ok(Some(latest))
    }
}

fn misuse(what: &str) -> Error {
    Error::internal(format!("A transaction {what}."))
}
