//! A commit that has no version yet.
//!
//! Its in-commit timestamp and its row ids depend on the version before it, which changes with
//! each lost race. So the draft is kept, and each attempt's bytes are made from it.

use bytes::Bytes;
use serde::Serialize;

use crate::commit_info::Provenance;
use crate::properties::{self, TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION};
use crate::row_tracking::{self, Numbering};
use crate::{Action, DomainMetadata, Metadata, Operation, Protocol, Result, Snapshot, Version};

pub(super) struct Draft<'a> {
    pub operation: &'a Operation,
    pub provenance: Provenance,
    pub actions: &'a [Action],
    /// What the table will have, whether or not this commit changes it.
    pub metadata: &'a Metadata,
    pub protocol: &'a Protocol,
}

/// A draft made out for one version.
pub(super) struct Attempt {
    pub version: Version,
    pub lines: Bytes,
    pub in_commit_timestamp: Option<i64>,
    pub metadata: Metadata,
    /// The domain actions among the lines.
    pub domains: Vec<DomainMetadata>,
}

impl Draft<'_> {
    pub fn attempt(&self, previous: Option<&Snapshot>, now: i64) -> Result<Attempt> {
        let version = previous.map_or(Version(0), |snapshot| snapshot.version().next());
        let earliest = previous.map_or(now, |snapshot| snapshot.timestamp().saturating_add(1));
        let in_commit_timestamp = self.keeps_time().then_some(now.max(earliest));
        let metadata = self.dated_metadata(previous, version, in_commit_timestamp);
        let mut numbering = self.numbering(previous, version)?;

        let (mut lines, mut domains) = (Vec::new(), Vec::new());
        push(&mut lines, &self.operation.to_json(&self.provenance, now, in_commit_timestamp))?;
        for action in self.actions {
            match (action, &mut numbering) {
                (Action::Metadata(_), _) => push(&mut lines, &Action::Metadata(metadata.clone()))?,
                (Action::Add(file), Some(ids)) => {
                    push(&mut lines, &Action::Add(ids.number(file)?))?
                }
                (Action::DomainMetadata(mark), Some(_)) if mark.domain == row_tracking::DOMAIN => {}
                (Action::DomainMetadata(domain), _) => domains.push(domain.clone()),
                _ => push(&mut lines, action)?,
            }
        }
        domains.extend(numbering.and_then(Numbering::finish));
        for domain in &domains {
            push(&mut lines, &Action::DomainMetadata(domain.clone()))?;
        }
        Ok(Attempt { version, lines: lines.into(), in_commit_timestamp, metadata, domains })
    }

    fn keeps_time(&self) -> bool {
        self.protocol.supports("inCommitTimestamp")
            && properties::in_commit_timestamps_since(&self.metadata.configuration).is_some()
    }

    /// The metadata, saying since when this table has had in-commit timestamps, whatever table or
    /// version it was copied from.
    fn dated_metadata(
        &self,
        previous: Option<&Snapshot>,
        version: Version,
        time: Option<i64>,
    ) -> Metadata {
        let mut metadata = self.metadata.clone();
        if !self.actions.iter().any(|action| matches!(action, Action::Metadata(_))) {
            return metadata;
        }
        for (key, now) in
            [(TIMESTAMPS_SINCE_VERSION, Some(version.0)), (TIMESTAMPS_SINCE_TIME, time)]
        {
            let since = match previous.filter(|_| time.is_some()) {
                None => None,
                Some(previous) if previous.in_commit_timestamps_since().is_some() => {
                    previous.metadata().configuration.get(key).cloned()
                }
                Some(_) => now.map(|now| now.to_string()),
            };
            metadata.configuration.remove(key);
            metadata.configuration.extend(since.map(|since| (key.to_owned(), since)));
        }
        metadata
    }

    fn numbering(
        &self,
        previous: Option<&Snapshot>,
        version: Version,
    ) -> Result<Option<Numbering>> {
        if !row_tracking::assigns_ids(self.protocol, self.metadata) {
            return Ok(None);
        }
        let committed = previous.and_then(|snapshot| snapshot.domain(row_tracking::DOMAIN));
        let mut numbering = Numbering::new(version, committed)?;
        for action in self.actions {
            match action {
                Action::Add(file) => numbering.reserve_file(file),
                Action::DomainMetadata(mark) if mark.domain == row_tracking::DOMAIN => {
                    numbering.reserve_domain(mark)?
                }
                _ => {}
            }
        }
        Ok(Some(numbering))
    }
}

fn push(lines: &mut Vec<u8>, action: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *lines, action)?;
    lines.push(b'\n');
    Ok(())
}
