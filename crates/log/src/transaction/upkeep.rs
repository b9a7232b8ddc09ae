//! What follows a commit: its publishing, its checksum, and now and then a checkpoint and log clean-up.
//!
//! The rows are committed by now, so the user must hear nothing that suggests trying again.

use std::collections::BTreeMap;

use super::Transaction;
use super::draft::{Attempt, Draft};
use crate::checksum::{Checksum, Seen, Totals};
use crate::{Action, Properties, Result, Snapshot, Version, checkpoint, cleanup};

impl Transaction {
    pub(super) async fn upkeep(
        &self,
        draft: &Draft<'_>,
        attempt: Attempt,
        previous: Option<&Snapshot>,
        properties: &Properties,
    ) {
        let version = attempt.version;
        match self.log.committer.publish(self.log.location(), version).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => {
                return tracing::warn!(
                    "Version {version} is committed, but not yet published: {error}"
                );
            }
        }
        let is_due = version.0 > 0 && version.0 % properties.checkpoint_interval == 0;
        if let Err(error) = self.write_checksum(draft, attempt, previous, is_due).await {
            tracing::debug!("Version {version} is committed, but has no checksum: {error}");
        }
        if is_due && let Err(error) = self.tidy(version).await {
            tracing::warn!(
                "Version {version} is committed, but its checkpoint or log clean-up failed: {error}"
            );
        }
    }

    /// Each checksum follows from the one before. The files are counted only if the actions leave
    /// room for doubt, or to start the chain again when a checkpoint reads them all anyway.
    async fn write_checksum(
        &self,
        draft: &Draft<'_>,
        attempt: Attempt,
        previous: Option<&Snapshot>,
        is_checkpointed: bool,
    ) -> Result<()> {
        let before =
            previous.map_or(Some(Totals::default()), |s| s.checksum().map(Checksum::totals));
        let totals = match before.map(|totals| self.totals_after(totals, draft.actions)) {
            Some(Some(totals)) => totals,
            None if !is_checkpointed => return Ok(()),
            _ => self.log.snapshot_at(attempt.version).await?.totals().await?,
        };
        let domains = previous.into_iter().flat_map(Snapshot::domains).chain(&attempt.domains);
        let mut latest = BTreeMap::new();
        latest.extend(domains.map(|domain| (&domain.domain, domain)));
        let has_vectors = self.supports("deletionVectors") || totals.vectors > 0;
        let checksum = Checksum {
            txn_id: draft.provenance.txn_id.clone(),
            table_size_bytes: totals.bytes,
            num_files: totals.files,
            num_deleted_records_opt: has_vectors.then_some(totals.deleted_rows),
            num_deletion_vectors_opt: has_vectors.then_some(totals.vectors),
            num_metadata: 1,
            num_protocol: 1,
            in_commit_timestamp_opt: attempt.in_commit_timestamp,
            domain_metadata: latest.into_values().filter(|d| !d.removed).cloned().collect(),
            metadata: attempt.metadata,
            protocol: self.protocol.clone(),
        };
        checksum.write(self.log.location(), attempt.version).await
    }

    fn totals_after(&self, before: Totals, actions: &[Action]) -> Option<Totals> {
        let files = self.reads.files.iter();
        let seen: Seen = files.map(|(path, vector)| (path.as_str(), vector.as_deref())).collect();
        before.after(actions, &seen, self.snapshot.as_deref().map(Snapshot::timestamp))
    }

    async fn tidy(&self, version: Version) -> Result<()> {
        let snapshot = self.log.just_committed(version).await?;
        checkpoint::write(&snapshot, self.log.now()).await?;
        cleanup::remove_expired(&self.log, &snapshot).await
    }
}
