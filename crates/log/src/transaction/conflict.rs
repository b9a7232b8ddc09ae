//! Whether a transaction can be ordered after the commits that beat it, by Delta's rules.

use std::collections::HashSet;
use std::sync::Arc;

use bayou_storage::Location;
use bayou_types::FileFilter;
use futures::TryStreamExt;

use crate::commit::{self, CommitFile, Head};
use crate::committer::PUBLISHED;
use crate::files::{FileSet, Pruner};
use crate::{Action, AppVersion, DeletionVector, Error, Result, Snapshot};

#[derive(Debug, Default)]
pub(super) struct Reads {
    /// `None` read the whole table.
    pub filters: Vec<Option<Arc<dyn FileFilter>>>,
    /// By path and deletion vector.
    pub files: Vec<(String, Option<Box<DeletionVector>>)>,
}

/// What a transaction read, and what it writes.
pub(super) struct Footprint<'a> {
    pub reads: &'a Reads,
    pub actions: &'a [Action],
    pub batches: &'a [AppVersion],
}

/// An error class, and what the winner did.
type Clash = (&'static str, String);

impl Footprint<'_> {
    pub fn is_blind_append(&self) -> bool {
        self.reads.filters.is_empty() && self.removed_paths().next().is_none()
    }

    /// Whether the rows stay the same, as in OPTIMIZE. Then rows that others add do not matter.
    pub fn only_rearranges(&self) -> bool {
        self.actions.iter().all(|action| match action {
            Action::Add(file) => !file.data_change,
            Action::Remove(file) => !file.data_change,
            _ => false,
        })
    }

    fn removed_paths(&self) -> impl Iterator<Item = &String> {
        self.actions.iter().filter_map(Action::as_remove).map(|file| &file.path)
    }

    pub fn check_unwritten(&self, latest: &Snapshot) -> Result<()> {
        for AppVersion { app_id, version, last_updated } in self.batches {
            if latest.has_batch(app_id, *version, last_updated.unwrap_or_default())? {
                let table = latest.location();
                let message = format!("{table} already has batch {version} of '{app_id}'.");
                return Err(Error::conflict(Error::ALREADY_WRITTEN, message));
            }
        }
        Ok(())
    }

    /// Checks each commit after `checked`, up to `latest`.
    pub async fn check(&self, checked: &Snapshot, latest: &Snapshot) -> Result<()> {
        let table = checked.location();
        if latest.metadata().id != checked.metadata().id || latest.version() < checked.version() {
            return Err(replaced(table));
        }
        let versions = checked.version().next().through(latest.version());
        let mut winners = CommitFile::read_each(table, versions, &PUBLISHED, |version| {
            latest.segment().commit(version)
        });
        // A change of definition is final, so it outranks an earlier clash that could be run again.
        let mut over_files = None;
        while let Some(winner) = winners.try_next().await.map_err(|error| outrun(table, error))? {
            if let Some(clash) = self.head_clash(&winner.head) {
                return Err(lost_to(&winner, table, clash));
            }
            if over_files.is_none() && !self.is_blind_append() {
                let clash = self.file_clash(checked, winner.clone()).await?;
                over_files = clash.map(|clash| lost_to(&winner, table, clash));
            }
        }
        over_files.map_or(Ok(()), Err)
    }

    fn head_clash(&self, winner: &Head) -> Option<Clash> {
        if winner.protocol.is_some() {
            return Some(("DELTA_PROTOCOL_CHANGED", "changed its protocol".into()));
        }
        if winner.metadata.is_some() {
            return Some(("DELTA_METADATA_CHANGED", "changed its schema or properties".into()));
        }
        self.actions.iter().find_map(|action| {
            let name = match action {
                Action::AppVersion(ours) => {
                    winner.app_versions.iter().map(|app| &app.app_id).find(|id| **id == ours.app_id)
                }
                Action::DomainMetadata(ours) => {
                    winner.domains.iter().map(|d| &d.domain).find(|name| **name == ours.domain)
                }
                _ => None,
            }?;
            Some(("DELTA_CONCURRENT_TRANSACTION", format!("also wrote as '{name}'")))
        })
    }

    async fn file_clash(
        &self,
        snapshot: &Snapshot,
        winner: Arc<CommitFile>,
    ) -> Result<Option<Clash>> {
        let table = snapshot.location();
        let files = FileSet::of_commit(table, winner).await?;
        let filters = if self.only_rearranges() { &[] } else { self.reads.filters.as_slice() };
        for filter in filters {
            let pruner =
                filter.as_deref().map(|filter| Pruner::new(filter, snapshot)).transpose()?;
            if let Some(file) = files.adds(pruner.as_ref()).await?.first() {
                let deed = format!("added {}, which this statement would have read", file.path);
                return Ok(Some(("DELTA_CONCURRENT_APPEND", deed)));
            }
        }
        // By path alone: two writers that change one file's deletion vector conflict too.
        let tombstones = files.tombstones().await?;
        let removed: HashSet<_> =
            tombstones.iter().map(|file| table.identity(&file.path)).collect();
        let is_removed = |path: &&String| removed.contains(&table.identity(path));
        if let Some(path) = self.reads.files.iter().map(|(path, _)| path).find(is_removed) {
            return Ok(Some((
                "DELTA_CONCURRENT_DELETE_READ",
                format!("removed {path}, which this statement read"),
            )));
        }
        let deed = |path| format!("removed {path}, which this statement removes too");
        Ok(self
            .removed_paths()
            .find(is_removed)
            .map(|path| ("DELTA_CONCURRENT_DELETE_DELETE", deed(path))))
    }
}

fn lost_to(winner: &CommitFile, table: &Location, (class, deed): Clash) -> Error {
    let operation = winner.head.info.as_ref().and_then(|info| info.operation.as_deref());
    let message = format!(
        "Another writer committed version {} ({}) of {table} first, and {deed}. Nothing was \
         committed: run the statement again.",
        winner.version,
        operation.unwrap_or("unknown operation")
    );
    Error::conflict(class, message)
}

impl Snapshot {
    /// Fails if a statement that was written for `earlier` might mean something else here.
    pub fn check_defined_as(&self, earlier: &Self) -> Result<()> {
        let (class, what) = match () {
            () if self.protocol() != earlier.protocol() => ("DELTA_PROTOCOL_CHANGED", "protocol"),
            () if self.metadata() != earlier.metadata() => {
                ("DELTA_METADATA_CHANGED", "schema or properties")
            }
            () => return Ok(()),
        };
        let message = format!(
            "Another writer changed the {what} of {} while this statement ran. Nothing was \
             committed: run the statement again.",
            self.location()
        );
        Err(Error::conflict(class, message))
    }
}

pub(super) fn created(table: &Location) -> Error {
    Error::conflict(
        "DELTA_PROTOCOL_CHANGED",
        format!(
            "Another writer created the table at {table} first. Nothing was committed: run the \
             statement again."
        ),
    )
}

pub(super) fn replaced(table: &Location) -> Error {
    Error::conflict(
        "DELTA_METADATA_CHANGED",
        format!(
            "The table at {table} was dropped or replaced while this statement ran. Nothing was \
             committed."
        ),
    )
}

/// The latest version is whole, so a missing commit before it was cleaned up, and may have clashed.
fn outrun(table: &Location, error: Error) -> Error {
    if error.class != commit::MISSING {
        return error;
    }
    Error::conflict(
        "DELTA_CONCURRENT_WRITE",
        format!(
            "The commits to {table} since this statement began have left the log, so it cannot \
             be checked against them. Run it again."
        ),
    )
}
