//! The changes to a Delta table after which a stream cannot go on.

use std::sync::Arc;

use bayou_log::{Mapping, Metadata, Snapshot, Version};
use bayou_table::can_read;
use tokio::time::Instant;

use super::DeltaReader;
use crate::{Error, Result};

impl DeltaReader {
    /// The latest version, if the table is still the one that the query was planned for.
    pub(super) async fn latest(&mut self) -> Result<Arc<Snapshot>> {
        let latest = self.log.snapshot().await?;
        (self.checked, self.latest) = (Instant::now(), latest.version());
        let now = latest.metadata();
        if now.id != self.metadata.id || latest.version().next() < self.position.version {
            return Err(self.replaced());
        }
        if *now != self.metadata
            && !(can_read(now, &self.metadata)? && can_read(&self.metadata, now)?)
        {
            return Err(self.schema_changed(now, latest.version(), can_read(now, &self.metadata)?));
        }
        Ok(latest)
    }

    /// Checks that the last commit that was read is still in the log, unless it has been cleaned up.
    /// Returns its digest.
    pub(super) async fn check_history(&self) -> Result<Option<u32>> {
        let version = self.position.behind();
        let digest = self.log.commit_digest(version).await?;
        if self.digest.zip(digest).is_none_or(|(read, now)| read == now) {
            return Ok(digest);
        }
        let message = format!(
            "Version {version} of {} is not the commit that the stream has read, so the table has \
             been rolled back. Start again with a new checkpointLocation.",
            self.log.location()
        );
        Err(Error::invalid("DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE", message))
    }

    /// Checks that the files which were written under `then` can be streamed.
    pub(super) fn check(&self, then: &Metadata, version: Version) -> Result<()> {
        if self.options.is_feed && !then.properties()?.change_data_feed {
            let message = format!(
                "Version {version} of {} did not record its changes. Start at a version at which \
                 delta.enableChangeDataFeed was true.",
                self.log.location()
            );
            return Err(Error::invalid("DELTA_MISSING_CHANGE_DATA", message));
        }
        self.check_readable(then, version)
    }

    pub(super) fn check_readable(&self, then: &Metadata, version: Version) -> Result<()> {
        match can_read(&self.metadata, then)? {
            true => Ok(()),
            false => Err(self.schema_changed(then, version, false)),
        }
    }

    fn schema_changed(&self, other: &Metadata, version: Version, is_additive: bool) -> Error {
        let is_mapped = [other, &self.metadata].iter().any(|it| it.mapping() != Mapping::None);
        let class = match is_mapped && !is_additive {
            true => "DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE_USE_SCHEMA_LOG",
            false => "DELTA_SCHEMA_CHANGED_WITH_VERSION",
        };
        let way_out = match is_additive {
            true => "Restart the query, which then goes on with the new columns",
            false => "Start again with a new checkpointLocation, from a version after the change",
        };
        let message = format!(
            "Detected schema change: around version {version}, {} has other columns or partitions \
             than the stream. {way_out}.",
            self.log.location()
        );
        Error::invalid(class, message)
    }

    pub(super) fn replaced(&self) -> Error {
        let message = format!(
            "The stream was reading another Delta table than the one that is now at {}. Start \
             again with a new checkpointLocation.",
            self.log.location()
        );
        Error::invalid("DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE", message)
    }

    pub(super) fn cleaned(&self, class: &'static str, version: Version) -> Error {
        let message = format!(
            "The stream needs version {version} of {}, which has left the log. Start again with a \
             new checkpointLocation, and raise delta.logRetentionDuration.",
            self.log.location()
        );
        Error::not_found(class, message)
    }
}
