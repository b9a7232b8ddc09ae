//! When each version was committed.
//!
//! A version's time is that of its commit file. Once a table turns on in-commit timestamps, it is
//! the one written inside the commit, which survives copying the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::DateTime;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use crate::commit::CommitFile;
use crate::committer::PUBLISHED;
use crate::listing::commit_path;
use crate::{Action, CommitInfo, Error, Log, Result, Tail, Version, parallel};

/// What one version changed.
#[derive(Clone, Debug)]
pub struct Commit {
    pub version: Version,
    /// The time that time travel goes by, in milliseconds since the epoch.
    pub timestamp: i64,
    pub info: Option<CommitInfo>,
    pub actions: Vec<Action>,
}

impl Log {
    /// The commits that are still in the log, newest first.
    pub async fn history(&self, limit: Option<usize>) -> Result<Vec<(Version, CommitInfo)>> {
        let snapshot = self.snapshot().await?;
        let since = snapshot.in_commit_timestamps_since();
        let mut times = self.list().await?.commit_times();
        times.retain(|(version, _)| *version <= snapshot.version());
        times.reverse();
        times.truncate(limit.unwrap_or(usize::MAX));

        let versions: Vec<_> = times.iter().map(|(version, _)| *version).collect();
        let at_hand = |version| snapshot.segment().commit(version);
        let mut commits =
            CommitFile::read_each(self.location(), versions.into_iter(), &PUBLISHED, at_hand)
                .fuse();
        let mut history = Vec::new();
        for (version, file_time) in times {
            let Some(commit) = commits.try_next().await? else { break };
            let is_inside = since.is_some_and(|since| version >= since);
            let timestamp = if is_inside { commit.in_commit_timestamp()? } else { file_time };
            history.push((
                version,
                CommitInfo { timestamp, ..commit.head.info.clone().unwrap_or_default() },
            ));
        }
        Ok(history)
    }

    /// The commits from `first` to `last`, both included, oldest first.
    pub async fn changes(&self, first: Version, last: Version) -> Result<Vec<Commit>> {
        let snapshot = self.snapshot().await?;
        let since = snapshot.in_commit_timestamps_since();
        let times = BTreeMap::from_iter(self.list().await?.commit_times());
        if let Some(version) = first.through(last).find(|version| !times.contains_key(version)) {
            let message = format!(
                "The log of {} has no commit {version}. DESCRIBE HISTORY lists the ones it has.",
                self.location()
            );
            return Err(Error::not_found("DELTA_VERSION_NOT_FOUND", message));
        }
        let at_hand = |version| snapshot.segment().commit(version);
        let files =
            CommitFile::read_each(self.location(), first.through(last), &PUBLISHED, at_hand);
        let file_times = times.into_iter().skip_while(|(version, _)| *version < first);
        let files = files.try_collect::<Vec<_>>().await?.into_iter().zip(file_times).collect();
        let decode = move |(file, (version, file_time)): (Arc<CommitFile>, (Version, i64))| {
            let is_inside = since.is_some_and(|since| version >= since);
            Ok(Commit {
                version,
                timestamp: if is_inside { file.in_commit_timestamp()? } else { file_time },
                info: file.head.info.clone(),
                actions: file.actions()?,
            })
        };
        parallel::map(files, decode).try_collect().await
    }

    /// Whether the log has this commit. It takes no listing.
    pub async fn has_commit(&self, version: Version) -> Result<bool> {
        if self.tail().await?.contains_key(&version) {
            return Ok(true);
        }
        match self.location().store().head(&commit_path(self.location(), version)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    /// One commit, if the log has it. It takes no listing, so its time is its own, even if the
    /// commit before it has a later one.
    pub async fn commit(&self, version: Version) -> Result<Option<Commit>> {
        let Some(file) = CommitFile::find(self.location(), version, &self.tail().await?).await?
        else {
            return Ok(None);
        };
        let (info, file_time) =
            (file.head.info.clone(), file.file.last_modified.timestamp_millis());
        let timestamp = file.in_commit_timestamp().unwrap_or(file_time);
        let actions = parallel::run(move || file.actions()).await?;
        Ok(Some(Commit { version, timestamp, info, actions }))
    }

    /// The first version that was committed at `millis` or later.
    pub async fn version_from(&self, millis: i64) -> Result<Option<Version>> {
        let times = self.times().await?;
        let earlier = times.count_until(millis.saturating_sub(1)).await?;
        Ok(times.commits.get(earlier).map(|(version, _)| *version))
    }

    async fn times(&self) -> Result<Times<'_>> {
        let since = self.snapshot().await?.in_commit_timestamps_since();
        let listing = self.list().await?;
        let mut commits = listing.commit_times();
        commits.retain(|(version, _)| *version >= listing.earliest());
        Ok(Times { log: self, commits, since, tail: listing.tail })
    }

    /// The version that was the latest at `millis`. A time after the last commit is refused,
    /// since its answer could still change.
    pub async fn version_at(&self, millis: i64) -> Result<Version> {
        let times = self.times().await?;
        let count = times.count_until(millis).await?;
        let (version, time) = times.get(count.saturating_sub(1)).await?;
        let (class, relation) = if time > millis {
            ("DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "before the earliest")
        } else if count == times.commits.len() && time < millis {
            ("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "after the latest")
        } else {
            return Ok(version);
        };
        let (asked, time, table) = (time_text(millis), time_text(time), self.location());
        let message = format!(
            "{asked} is {relation} version of {table}, which was committed at {time}. Use that \
             time, or VERSION AS OF {version}."
        );
        Err(Error::invalid(class, message))
    }
}

struct Times<'a> {
    log: &'a Log,
    /// With their file times.
    commits: Vec<(Version, i64)>,
    since: Option<Version>,
    tail: Tail,
}

impl Times<'_> {
    async fn get(&self, index: usize) -> Result<(Version, i64)> {
        let table = self.log.location();
        let &(version, file_time) = self.commits.get(index).ok_or_else(|| {
            Error::not_found(
                "DELTA_NO_COMMITS_FOUND",
                format!(
                    "The log of {table} has no commit left to tell the time by. Use VERSION AS OF."
                ),
            )
        })?;
        if self.since.is_none_or(|since| version < since) {
            return Ok((version, file_time));
        }
        Ok((version, CommitFile::read(table, version, &self.tail).await?.in_commit_timestamp()?))
    }

    /// How many commits were made up to `millis`. Times rise before the switch to in-commit
    /// timestamps and after it, but not across it, so only one side is searched.
    async fn count_until(&self, millis: i64) -> Result<usize> {
        let all = self.commits.len();
        let switch =
            self.commits.partition_point(|(v, _)| self.since.is_none_or(|since| *v < since));
        let is_after_switch = switch < all && self.get(switch).await?.1 <= millis;
        let (mut low, mut high) = if is_after_switch { (switch, all) } else { (0, switch) };
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle).await?.1 <= millis { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }
}

fn time_text(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis)
        .map_or_else(|| millis.to_string(), |time| time.to_string())
}
