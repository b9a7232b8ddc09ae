//! When each version was committed.
//!
//! A version's time is that of its commit file. Once a table turns on in-commit timestamps, it is
//! the one written inside the commit, which survives copying the table.

use chrono::DateTime;
use futures::{StreamExt, TryStreamExt};

use crate::commit::Commit;
use crate::{CommitInfo, Error, Log, Result, Version};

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
        let mut commits = Commit::read_each(self.location(), versions.into_iter(), at_hand).fuse();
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

    /// The version that was the latest at `millis`. A time after the last commit is refused,
    /// since its answer could still change.
    pub async fn version_at(&self, millis: i64) -> Result<Version> {
        let since = self.snapshot().await?.in_commit_timestamps_since();
        let listing = self.list().await?;
        let mut commits = listing.commit_times();
        commits.retain(|(version, _)| *version >= listing.earliest());
        let times = Times { log: self, commits, since };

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
        Ok((version, Commit::read(table, version).await?.in_commit_timestamp()?))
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
