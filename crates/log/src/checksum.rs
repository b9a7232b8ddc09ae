//! Version checksums: `N.crc` sums up the table as commit N left it.
//!
//! A commit that was cut at the end of a line is still good JSON, and only its checksum shows the
//! loss. A checksum names its commit's `txnId`, and so also shows a commit that has been deleted
//! or overwritten. One that is garbled counts as absent. So do the sums of another engine's: there
//! are tables that every engine reads whose sums are simply wrong.

use std::collections::HashMap;

use bayou_storage::{Disposable, Location};
use object_store::{ObjectMeta, PutMode, PutOptions};
use serde::{Deserialize, Serialize};

use crate::commit::CommitFile;
use crate::{
    Action, DeletionVector, DomainMetadata, Error, Metadata, Protocol, Result, Version, listing,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checksum {
    pub txn_id: String,
    pub table_size_bytes: i64,
    pub num_files: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_deleted_records_opt: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_deletion_vectors_opt: Option<i64>,
    pub num_metadata: i64,
    pub num_protocol: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_commit_timestamp_opt: Option<i64>,
    #[serde(skip_deserializing)]
    pub domain_metadata: Vec<DomainMetadata>,
    pub metadata: Metadata,
    pub protocol: Protocol,
}

impl Checksum {
    /// Nothing depends on a checksum being there, so any failure to read it is its absence.
    pub async fn read(
        table: &Location,
        commit: &CommitFile,
        listed: Option<&ObjectMeta>,
    ) -> Result<Option<Self>> {
        let read = async {
            let path = listing::checksum_path(table, commit.version);
            serde_json::from_slice(
                &listing::get(table, &path, listed).await.ok()?.bytes().await.ok()?,
            )
            .ok()
        };
        let Some(checksum): Option<Self> = read.await else { return Ok(None) };
        match &commit.head.info {
            Some(info) if info.txn_id.as_ref() == Some(&checksum.txn_id) => {
                Ok(info.is_ours().then_some(checksum))
            }
            _ => Err(contradicted(
                table,
                commit.version,
                "is of another commit, so one writer has overwritten another's",
            )),
        }
    }

    pub async fn write(&self, table: &Location, version: Version) -> Result<()> {
        let mut options = PutOptions::from(PutMode::Create);
        options.extensions.insert(Disposable);
        let (path, mut line) = (listing::checksum_path(table, version), serde_json::to_vec(self)?);
        line.push(b'\n');
        table.store().put_opts(&path, line.into(), options).await?;
        Ok(())
    }

    pub fn totals(&self) -> Totals {
        Totals {
            files: self.num_files,
            bytes: self.table_size_bytes,
            vectors: self.num_deletion_vectors_opt.unwrap_or(0),
            deleted_rows: self.num_deleted_records_opt.unwrap_or(0),
        }
    }

    /// Whether `commit` was cut before its metadata or protocol, and so before its files too.
    pub fn shows_lost_head(
        &self,
        commit: &CommitFile,
        protocol: &Protocol,
        metadata: &Metadata,
    ) -> bool {
        let lost_metadata = commit.head.metadata.is_none()
            && (self.metadata.schema_string != metadata.schema_string
                || self.metadata.configuration != metadata.configuration);
        let lost_protocol =
            commit.head.protocol.is_none() && self.protocol.features() != protocol.features();
        !commit.head.has_files && (lost_metadata || lost_protocol)
    }
}

pub(crate) fn mismatch(table: &Location, version: Version) -> Error {
    contradicted(table, version, "does not add up, so a commit has been cut short or edited")
}

pub(crate) fn contradicted(table: &Location, version: Version, how: &str) -> Error {
    Error::corrupt(
        "DELTA_TXN_LOG_FAILED_INTEGRITY",
        format!(
            "In the log of {table}, the checksum of version {version} {how}. Restore the log from \
             a backup, or delete {:020}.crc to take it as it is.",
            version.0
        ),
    )
}

/// The sums over a version's live files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub files: i64,
    pub bytes: i64,
    pub vectors: i64,
    pub deleted_rows: i64,
}

/// The files that a transaction read, by path, with their deletion vectors.
pub(crate) type Seen<'a> = HashMap<&'a str, Option<&'a DeletionVector>>;

impl Totals {
    pub fn of_file(size: i64, deleted_rows: Option<i64>) -> Self {
        let vectors = deleted_rows.is_some().into();
        Self { files: 1, bytes: size, vectors, deleted_rows: deleted_rows.unwrap_or(0) }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, i64::wrapping_add)
    }

    fn combined(self, other: Self, with: fn(i64, i64) -> i64) -> Self {
        Self {
            files: with(self.files, other.files),
            bytes: with(self.bytes, other.bytes),
            vectors: with(self.vectors, other.vectors),
            deleted_rows: with(self.deleted_rows, other.deleted_rows),
        }
    }

    /// The totals after `actions`, if each certainly changes them: a remove cancels a file that
    /// was `seen` live, and an add either replaces such a file's vector or was written after the
    /// time `since` which the transaction read the table at.
    pub fn after(
        mut self,
        actions: &[Action],
        seen: &Seen<'_>,
        since: Option<i64>,
    ) -> Option<Self> {
        let rows = |vector: Option<&DeletionVector>| vector.map(|vector| vector.cardinality);
        let (mut removed, mut added) = (Seen::new(), Seen::new());
        for file in actions.iter().filter_map(Action::as_remove) {
            let (path, vector) = (file.path.as_str(), file.deletion_vector.as_deref());
            (seen.get(path) == Some(&vector) && removed.insert(path, vector).is_none())
                .then_some(())?;
            self = self.combined(Self::of_file(file.size?, rows(vector)), i64::wrapping_sub);
        }
        for file in actions.iter().filter_map(Action::as_add) {
            let (path, vector) = (file.path.as_str(), file.deletion_vector.as_deref());
            let is_new = match removed.get(path) {
                Some(old) => *old != vector,
                None => !seen.contains_key(path) && Some(file.modification_time) > since,
            };
            (is_new && added.insert(path, vector).is_none()).then_some(())?;
            self = self.plus(Self::of_file(file.size, rows(vector)));
        }
        Some(self)
    }
}
