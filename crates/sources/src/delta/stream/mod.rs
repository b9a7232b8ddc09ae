//! A Delta table as a stream: the files of one version, and then those that each commit adds.

mod checks;
mod options;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use async_trait::async_trait;
use bayou_log::{Action, Add, Commit, Log, Mapping, Metadata, Snapshot, Version};
use bayou_spark::options::OptionSet;
use bayou_table::{Bound, CommandContext, changes_in};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::options::{DeltaOptions, Start};
use crate::limits::{COMMITS_READ_AT_ONCE, SOURCE_CHECK_PAUSE};
use crate::source::{Provider, Scanned};
use crate::stream::{Budget, Span, StreamReader, Trigger};
use crate::table::SourceTable;
use crate::{ErrorKind, Result};

const KIND: &str = "delta";

/// The first piece that has not been read.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    version: Version,
    index: usize,
    /// Whether the pieces are all the files of the version, and not those that its commit adds.
    is_snapshot: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Range {
    table_id: String,
    from: Position,
    to: Position,
    /// Of the last commit that has been read from.
    #[serde(default)]
    digest: Option<u32>,
}

impl Position {
    fn before(version: Version) -> Self {
        Self { version, ..Self::default() }
    }

    /// The last version that has been read from.
    fn behind(self) -> Version {
        Version(self.version.0 - i64::from(self == Self::before(self.version)))
    }

    /// As Delta shows it, by the last piece that has been read.
    pub fn shown(self, table_id: &str) -> serde_json::Value {
        serde_json::json!({
            "sourceVersion": 1,
            "reservoirId": table_id,
            "reservoirVersion": self.version,
            "index": self.index as i64 - 1,
            "isStartingVersion": self.is_snapshot,
        })
    }
}

pub struct DeltaReader {
    log: Log,
    /// As the query was planned.
    metadata: Metadata,
    options: DeltaOptions,
    time_zone: Tz,
    position: Position,
    digest: Option<u32>,
    /// The last version that this run may read.
    last: Version,
    /// When the whole log was last looked at, and its latest version then.
    checked: Instant,
    latest: Version,
    /// The first version's files as one commit, until they have all been read.
    snapshot: Option<Commit>,
}

#[async_trait]
impl StreamReader for DeltaReader {
    fn description(&self) -> String {
        format!("DeltaSource[{}]", self.log.location())
    }

    async fn begin(&mut self, trigger: Trigger, last: Option<(&Span, bool)>) -> Result<()> {
        let range = last.map(|(span, _)| span.get::<Range>(KIND)).transpose()?;
        let last = range.as_ref().zip(last.map(|(_, is_done)| is_done));
        let latest = self.latest().await?;
        self.options.budget = self.options.budget.under(trigger);
        if !matches!(trigger, Trigger::Every(_)) {
            self.last = latest.version();
        }
        self.position = match last {
            Some((span, _)) if span.table_id != self.metadata.id => return Err(self.replaced()),
            Some((span, _)) if span.to.version > latest.version().next() => {
                return Err(self.replaced());
            }
            Some((span, _)) => span.to,
            None => self.start(latest.version()).await?,
        };
        self.digest = last.and_then(|(span, _)| span.digest);
        self.digest = self.check_history().await?;
        let first = last.filter(|(_, is_done)| !is_done).map_or(self.position, |(it, _)| it.from);
        // A column that was renamed or dropped while the stream was stopped leaves no other trace.
        if last.is_some()
            && self.metadata.mapping() != Mapping::None
            && first == Position::before(first.version)
            && let Some(before) = self.snapshot_at(Version(first.version.0 - 1)).await?
        {
            self.check_readable(before.metadata(), first.version)?;
        }
        match self.snapshot_at(first.version.min(latest.version())).await? {
            Some(then) => self.check(then.metadata(), first.version),
            None => Ok(()),
        }
    }

    async fn next(&mut self) -> Result<(Span, bool)> {
        let from = self.position;
        // Asking for one commit is much cheaper than listing the log.
        let is_idle = from.version > self.latest
            && self.checked.elapsed() < SOURCE_CHECK_PAUSE
            && !self.log.has_commit(from.version).await?;
        if !is_idle {
            let last = self.latest().await?.version().min(self.last);
            self.position =
                self.walk(from, Position::before(last.next()), self.options.budget).await?.1;
        }
        if self.position != from {
            let to = std::mem::replace(&mut self.position, from);
            self.check_history().await?;
            (self.position, self.digest) = (to, self.log.commit_digest(to.behind()).await?);
        }
        let range = Range {
            table_id: self.metadata.id.clone(),
            from,
            to: self.position,
            digest: self.digest,
        };
        Ok((Span::new(KIND, &range), range.from != range.to))
    }

    async fn rows(&mut self, span: &Span) -> Result<Provider> {
        let span: Range = span.get(KIND)?;
        let (commits, _) = self.walk(span.from, span.to, Budget::UNLIMITED).await?;
        self.snapshot.take_if(|_| !span.to.is_snapshot);
        self.table(&commits)
    }

    fn offsets(&self, span: &Span, _: i64) -> Result<[serde_json::Value; 2]> {
        let range: Range = span.get(KIND)?;
        Ok([range.from, range.to].map(|at| at.shown(&range.table_id)))
    }
}

impl DeltaReader {
    pub async fn open(
        source: &SourceTable,
        options: OptionSet,
        cx: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        let (options, table) = (DeltaOptions::new(options, cx)?, source.delta(cx).await?);
        let this = Self {
            log: table.log,
            metadata: table.snapshot.metadata().clone(),
            options,
            time_zone: cx.options.time_zone,
            position: Position::default(),
            digest: None,
            last: Version(i64::MAX),
            checked: Instant::now(),
            latest: table.snapshot.version(),
            snapshot: None,
        };
        let (rows, declared) = (this.table(&[])?, table.snapshot.schema().fields().clone());
        Ok((Box::new(this), Scanned { rows, declared }))
    }

    async fn start(&self, latest: Version) -> Result<Position> {
        let version = match self.options.start {
            Start::Snapshot => {
                return Ok(Position { is_snapshot: true, ..Position::before(latest) });
            }
            Start::Latest => latest.next(),
            Start::At(Bound::Version(version)) if version == latest.next().0 => latest.next(),
            Start::At(Bound::Version(version)) => {
                self.log.snapshot_at(Version(version)).await?.version()
            }
            Start::At(Bound::Timestamp(millis)) => match self.log.version_from(millis).await? {
                Some(version) => version,
                None => self.log.version_at(millis).await?,
            },
        };
        Ok(Position::before(version))
    }

    fn table(&self, commits: &[Commit]) -> Result<Provider> {
        let (location, zone) = (self.log.location(), self.time_zone);
        if self.options.is_feed {
            return changes_in(location, &self.metadata, commits, zone);
        }
        let actions = commits.iter().flat_map(|commit| &commit.actions);
        let files: Vec<_> = actions.filter_map(Action::as_add).cloned().collect();
        bayou_table::Table::provider_of(location, &self.metadata, &files, zone)
    }

    /// What lies from one position to the other, as far as the budget goes, and where that ends.
    async fn walk(
        &mut self,
        mut at: Position,
        end: Position,
        mut budget: Budget,
    ) -> Result<(Vec<Commit>, Position)> {
        let mut taken = Vec::new();
        if at.is_snapshot {
            self.load_snapshot(at.version).await?;
            if let Some(all) = &self.snapshot {
                let pieces = all.actions.iter().map(std::slice::from_ref);
                taken.push(self.take(all, pieces, &mut at, end, &mut budget));
            }
        }
        let last = if at.is_snapshot { -1 } else { end.version.0 - i64::from(end.index == 0) };
        let (log, ahead) = (self.log.clone(), budget.files.clamp(1, COMMITS_READ_AT_ONCE));
        let read = move |version| {
            let log = log.clone();
            async move { log.commit(Version(version)).await }
        };
        let mut commits = stream::iter(at.version.0..=last).map(read).buffered(ahead).boxed();
        while !budget.is_spent()
            && let Some(commit) = commits.try_next().await?
        {
            let Some(commit) = commit else {
                if self.options.fails_on_loss {
                    return Err(self.cleaned("DELTA_MISSING_FILES_UNEXPECTED_VERSION", at.version));
                }
                at = Position::before(at.version.next());
                continue;
            };
            for action in &commit.actions {
                if let Action::Metadata(metadata) = action {
                    self.check(metadata, commit.version)?;
                }
            }
            let pieces = self.options.pieces(&commit, self.log.location())?;
            taken.push(self.take(
                &commit,
                pieces.iter().map(Vec::as_slice),
                &mut at,
                end,
                &mut budget,
            ));
        }
        Ok((taken, at))
    }

    /// The commit with only those of its pieces that the batch takes. Moves `at` past them.
    fn take<'a>(
        &self,
        commit: &Commit,
        pieces: impl Iterator<Item = &'a [Action]>,
        at: &mut Position,
        end: Position,
        budget: &mut Budget,
    ) -> Commit {
        let size = |action: &Action| match action {
            Action::Add(file) => file.size.unsigned_abs(),
            Action::Cdc(file) => file.size.unsigned_abs(),
            _ => 0,
        };
        let Commit { version, timestamp, info, .. } = commit;
        let mut taken = Commit {
            version: *version,
            timestamp: *timestamp,
            info: info.clone(),
            actions: Vec::new(),
        };
        for piece in pieces.skip(at.index) {
            if *at == end || !budget.admit(piece.iter().map(size).fold(0, u64::saturating_add)) {
                return taken;
            }
            taken.actions.extend(piece.iter().filter(|it| !self.options.excludes(it)).cloned());
            at.index += 1;
        }
        *at = Position::before(version.next());
        taken
    }

    /// The order must be the same in every run, wherever the log's checkpoints then are.
    async fn load_snapshot(&mut self, version: Version) -> Result<()> {
        if self.snapshot.is_some() {
            return Ok(());
        }
        let Some(snapshot) = self.snapshot_at(version).await? else {
            return Err(self.cleaned("DELTA_LOG_FILE_NOT_FOUND_FOR_STREAMING_SOURCE", version));
        };
        let mut files = snapshot.files(None).await?;
        files.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
        let added = |file| Action::Add(Add { data_change: true, stats: None, ..file });
        let (timestamp, actions) = (snapshot.timestamp(), files.into_iter().map(added).collect());
        self.snapshot = Some(Commit { version, timestamp, info: None, actions });
        Ok(())
    }

    async fn snapshot_at(&self, version: Version) -> Result<Option<Arc<Snapshot>>> {
        match self.log.snapshot_at(version).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }
}
