//! The whole log, and not only the end of it that the latest version needs.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::commit::CommitFile;
use crate::listing::Listing;
use crate::replay::Segment;
use crate::{Action, Error, ErrorKind, Log, Remove, Result, Version, checkpoint, files};

impl Log {
    /// The version from which the log can rebuild every one up to `latest`.
    pub async fn replayable_from(&self, latest: Version) -> Result<Version> {
        let listing = self.list().await?;
        let lacking = (0..=latest.0).rev().map(Version).find(|v| !listing.commits.contains_key(v));
        let Some(lacking) = lacking else { return Ok(Version(0)) };
        Ok(start_after(&listing, lacking, latest))
    }

    /// The same, if the commit `unusable` is the newest that cannot be read.
    pub async fn replayable_after(&self, unusable: Version, latest: Version) -> Result<Version> {
        Ok(start_after(&self.list().await?, unusable, latest))
    }

    /// The files that each commit removed, from `latest` back to the one after `first`.
    pub fn removals(
        &self,
        first: Version,
        latest: Version,
    ) -> BoxStream<'_, Result<(Version, Vec<Remove>)>> {
        let versions = (first.next().0..=latest.0).rev().map(Version);
        let removed = |commit: Result<std::sync::Arc<CommitFile>>| {
            let commit = commit?;
            let actions = commit.actions()?;
            Ok((commit.version, actions.iter().filter_map(Action::as_remove).cloned().collect()))
        };
        CommitFile::read_each(self.location(), versions, |_| None).map(removed).boxed()
    }

    /// Reads every commit and checkpoint, and gives what is wrong with them. A reader passes over
    /// much of this damage, for as long as other files can stand in.
    pub async fn faults(&self) -> Result<Vec<Error>> {
        let listing = self.list().await?;
        let mut faults = self.gaps(&listing);
        let mut note = |outcome: Result<()>| match outcome {
            // The store's own failure says nothing about the table.
            Err(error) if error.kind == ErrorKind::Storage => Err(error),
            outcome => {
                faults.extend(outcome.err());
                Ok(())
            }
        };
        let versions: Vec<_> = listing.commits.keys().copied().collect();
        let mut commits = CommitFile::read_each(self.location(), versions.into_iter(), |_| None);
        while let Some(commit) = commits.next().await {
            note(commit.and_then(|commit| commit.actions()).map(drop))?;
        }
        for files in &listing.checkpoints {
            let read = async {
                let checkpoint = checkpoint::Checkpoint::open(self.location(), files).await?;
                let segment = Segment { checkpoint: Some(checkpoint.into()), commits: Vec::new() };
                let files = files::FileSet::of(self.location(), &segment).await?;
                files.tombstones().await?;
                files.each(|block| block.adds(None).map(drop)).try_collect().await
            };
            note(read.await)?;
        }
        note(async { self.snapshot().await?.num_files().await.map(drop) }.await)?;
        faults.dedup_by_key(|fault| fault.message.clone());
        Ok(faults)
    }

    /// Cleaning up takes the oldest commits, so a hole between two that remain is a loss.
    fn gaps(&self, listing: &Listing) -> Vec<Error> {
        let mut versions: Vec<_> = listing.commits.keys().copied().collect();
        versions.extend(listing.latest().map(Version::next));
        let gap = |pair: &[Version]| {
            let &[before, after] = pair else { return None };
            let (first, last) = (before.next(), Version(after.0 - 1));
            let message = format!(
                "The log of {} lacks {}. Restore _delta_log from a backup.",
                self.location(),
                if first == last {
                    format!("version {first}")
                } else {
                    format!("versions {first} to {last}")
                }
            );
            (first <= last).then(|| Error::corrupt(crate::commit::MISSING, message))
        };
        versions.windows(2).filter_map(gap).collect()
    }
}

/// The first checkpoint that makes `commit` needless.
fn start_after(listing: &Listing, commit: Version, latest: Version) -> Version {
    let mut starts = listing.checkpoints.iter().map(|checkpoint| checkpoint.version);
    starts.find(|start| *start >= commit).map_or(latest, |start| start.min(latest))
}
