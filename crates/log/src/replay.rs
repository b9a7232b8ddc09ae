//! Chooses the log files that make up a version: the newest usable checkpoint, and each commit
//! after it. A compaction file stands in for the run of commits that it covers.
//!
//! A listing only proposes checkpoints and says which version is the latest. Commits are then
//! fetched by name, because a listing that races with writers can skip one. So a commit is missing
//! only if the store says so, and any other failure is reported as what it is.

use std::cmp::Reverse;
use std::sync::Arc;

use bayou_storage::Location;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::ObjectMeta;

use crate::checkpoint::{Checkpoint, INCOMPLETE};
use crate::commit::{CommitFile, Head};
use crate::listing::{CheckpointFiles, Listing, is_same_file};
use crate::{Error, ErrorKind, Result, Version, files};

#[derive(Clone, Default)]
pub(crate) struct Segment {
    pub checkpoint: Option<Arc<Checkpoint>>,
    pub commits: Vec<Arc<CommitFile>>,
}

impl Segment {
    /// Loads `version`. Files that `known` holds are shared and not read again, provided that
    /// the listing shows the very same files, and not those of a new table at the same path.
    pub async fn load(
        table: &Location,
        listing: &Listing,
        version: Version,
        known: &Self,
    ) -> Result<Self> {
        let mut passed_over = None;
        for files in listing.checkpoints.iter().rev().filter(|files| files.version <= version) {
            match known.checkpoint_for(table, files).await {
                Ok(checkpoint) => {
                    let loaded = known.complete(table, listing, Some(checkpoint), version).await;
                    return loaded.map_err(|error| root_cause(passed_over, error));
                }
                Err(error) if error.kind == ErrorKind::Storage => return Err(error),
                Err(error) if error.class == INCOMPLETE => return Err(error),
                Err(error) => passed_over = passed_over.or(Some(error)),
            }
        }
        known.complete(table, listing, None, version).await.map_err(|e| root_cause(passed_over, e))
    }

    async fn checkpoint_for(
        &self,
        table: &Location,
        files: &CheckpointFiles,
    ) -> Result<Arc<Checkpoint>> {
        match &self.checkpoint {
            Some(checkpoint) if checkpoint.files == *files => Ok(checkpoint.clone()),
            _ => Checkpoint::open(table, files).await.map(Arc::new),
        }
    }

    async fn complete(
        &self,
        table: &Location,
        listing: &Listing,
        checkpoint: Option<Arc<Checkpoint>>,
        version: Version,
    ) -> Result<Self> {
        let mut next = checkpoint.as_ref().map_or(Version(0), |c| c.files.version.next());
        let unchanged = |version| {
            let listed = listing.commits.get(&version)?;
            self.commit(version).filter(|commit| is_same_file(listed, &commit.file))
        };
        let mut commits = Vec::new();
        for (&(start, end), file) in
            listing.compactions.iter().sorted_by_key(|((s, e), _)| (s, Reverse(e)))
        {
            // One helps only in place of commits that would have to be fetched.
            if start < next || end <= start || end > version || unchanged(start).is_some() {
                continue;
            }
            let Some(compaction) = self.compaction(table, file, end).await else { continue };
            let before = (next.0..start.0).map(Version);
            commits.extend(
                CommitFile::read_each(table, before, &listing.tail, unchanged)
                    .try_collect::<Vec<_>>()
                    .await?,
            );
            commits.push(compaction);
            next = end.next();
        }
        let rest = CommitFile::read_each(table, next.through(version), &listing.commits, unchanged);
        commits.extend(rest.try_collect::<Vec<_>>().await?);
        Ok(Self { checkpoint, commits })
    }

    /// A compaction only repeats its commits, so one that cannot be read is passed over. So is one
    /// with two actions on one thing: some writers just string commits together, newest first.
    async fn compaction(
        &self,
        table: &Location,
        file: &ObjectMeta,
        end: Version,
    ) -> Option<Arc<CommitFile>> {
        if let Some(known) = self.ending_at(end).filter(|known| is_same_file(file, &known.file)) {
            return Some(known);
        }
        let compaction = CommitFile::read_at(table, &file.location, None, end).await.ok()?;
        let batches = compaction.file_actions().await.ok()?;
        let is_reconciled =
            compaction.head.is_reconciled() && files::are_distinct(&batches, table).ok()?;
        is_reconciled.then(|| Arc::new(compaction))
    }

    /// The commit of exactly this version, if the segment has it.
    pub fn commit(&self, version: Version) -> Option<Arc<CommitFile>> {
        self.ending_at(version).filter(|commit| !commit.is_compaction())
    }

    fn ending_at(&self, version: Version) -> Option<Arc<CommitFile>> {
        let index = self.commits.binary_search_by_key(&version, |commit| commit.version).ok()?;
        self.commits.get(index).cloned()
    }

    /// The first version that this segment needs a file of.
    pub fn start(&self) -> Version {
        self.checkpoint.as_ref().map_or(Version(0), |checkpoint| checkpoint.files.version)
    }

    /// Oldest first.
    pub fn heads(&self) -> impl DoubleEndedIterator<Item = &Head> {
        let checkpoint = self.checkpoint.iter().map(|checkpoint| &checkpoint.head);
        checkpoint.chain(self.commits.iter().map(|commit| &commit.head))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.checkpoint.as_ref().map(Arc::as_ptr) == other.checkpoint.as_ref().map(Arc::as_ptr)
            && self.commits.iter().map(Arc::as_ptr).eq(other.commits.iter().map(Arc::as_ptr))
    }
}

/// Commits that a checkpoint covers may well be gone, so then the fault is the checkpoint's.
fn root_cause(checkpoint_error: Option<Error>, commit_error: Error) -> Error {
    checkpoint_error.filter(|_| commit_error.kind == ErrorKind::Corrupt).unwrap_or(commit_error)
}
