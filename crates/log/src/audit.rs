//! The whole log, and not only the end of it that the latest version needs.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::checksum::Checksum;
use crate::commit::{CommitFile, damaged};
use crate::committer::PUBLISHED;
use crate::listing::Listing;
use crate::replay::Segment;
use crate::snapshot::Snapshot;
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
    pub fn removals<'a>(
        &'a self,
        first: Version,
        latest: &'a Snapshot,
    ) -> BoxStream<'a, Result<(Version, Vec<Remove>)>> {
        let versions = (first.next().0..=latest.version().0).rev().map(Version);
        let removed = |commit: Result<std::sync::Arc<CommitFile>>| {
            let commit = commit?;
            let actions = commit.actions()?;
            Ok((commit.version, actions.iter().filter_map(Action::as_remove).cloned().collect()))
        };
        CommitFile::read_each(self.location(), versions, &PUBLISHED, |version| {
            latest.segment().commit(version)
        })
        .map(removed)
        .boxed()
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
        let mut commits =
            CommitFile::read_each(self.location(), versions.into_iter(), &listing.tail, |_| None);
        while let Some(commit) = commits.next().await {
            let check = async {
                let commit = commit?;
                check_counts(&commit, &commit.actions()?)?;
                if listing.checksums.contains_key(&commit.version) {
                    Checksum::read(self.location(), &commit, None).await?;
                }
                Ok(())
            };
            note(check.await)?;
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

/// A commit that was cut at the end of a line holds less than its own metrics count.
fn check_counts(commit: &CommitFile, actions: &[Action]) -> Result<()> {
    const ADDED: &[&str] =
        &["numAddedFiles", "numFilesAdded", "numTargetFilesAdded", "num_target_files_added"];
    const REMOVED: &[&str] = &[
        "numRemovedFiles",
        "numFilesRemoved",
        "numTargetFilesRemoved",
        "num_removed_files",
        "num_target_files_removed",
    ];
    let Some(info) = &commit.head.info else { return Ok(()) };
    let count = |is: fn(&Action) -> bool| Some(actions.iter().filter(|it| is(it)).count() as i64);
    // Spark counts a write's empty files and then leaves them out, so there only rows can tell.
    let is_write = info.operation.as_deref() == Some("WRITE")
        && count(|it| matches!(it, Action::Cdc(_))) == Some(0);
    let mut adds = actions.iter().filter_map(Action::as_add);
    let rows = adds.try_fold(0, |sum: i64, add| sum.checked_add(add.num_records()?));
    let counts = [
        ("new files", ADDED, count(|it| matches!(it, Action::Add(_) | Action::Cdc(_)))),
        ("removed files", REMOVED, count(|it| matches!(it, Action::Remove(_)))),
        ("new rows", &["numOutputRows", "num_added_rows"], rows.filter(|_| is_write)),
    ];
    for (what, names, found) in counts {
        if let Some((claimed, found)) = info.metric(names).zip(found).filter(|(a, b)| a > b) {
            let cause = format!("it counts {claimed} {what}, and lists {found}");
            return Err(damaged(&commit.file.location, cause));
        }
    }
    Ok(())
}

/// The first checkpoint that makes `commit` needless.
fn start_after(listing: &Listing, commit: Version, latest: Version) -> Version {
    let mut starts = listing.checkpoints.iter().map(|checkpoint| checkpoint.version);
    starts.find(|start| *start >= commit).map_or(latest, |start| start.min(latest))
}
