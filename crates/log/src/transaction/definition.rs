//! How a transaction changes what the table is: its metadata, protocol and domains.

use bayou_types::ColumnPath;

use super::{Transaction, misuse};
use crate::evolution::{self, Change};
use crate::{Error, Metadata, Protocol, Result, Snapshot, clustering, row_tracking};

impl Transaction {
    /// The metadata that the table will have, with its names normalised and its columns mapped.
    pub fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_ref().or(self.snapshot.as_deref().map(Snapshot::metadata))
    }

    /// The protocol that the table will have.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    pub fn supports(&self, feature: &str) -> bool {
        self.protocol.supports(feature)
    }

    /// Whether commands may mark rows as deleted, and need not rewrite their files.
    pub fn writes_deletion_vectors(&self) -> bool {
        let properties = self.metadata().and_then(|metadata| metadata.properties().ok());
        self.supports("deletionVectors") && properties.is_some_and(|p| p.deletion_vectors)
    }

    /// Changes the metadata of a table whose files stay, or gives a new table its first. New
    /// fields get their ids and physical names, widened ones a record of it, and the protocol
    /// rises to what all that needs.
    pub fn update_metadata(&mut self, metadata: Metadata) -> Result<()> {
        let preview = self.protocol.features().contains("typeWidening-preview");
        let version = self.snapshot.as_ref().filter(|_| preview).map(|s| s.version().next());
        let metadata = evolution::apply(self.metadata(), metadata, Change::Alter(version))?;
        if let (Some(columns), Some(old)) = (self.domain(clustering::DOMAIN), self.metadata()) {
            clustering::check_kept(columns, old, &metadata)?;
        }
        self.adopt_metadata(metadata)
    }

    /// Defines the table anew, for a commit that removes every file it had: any type and any
    /// mapping mode may change. It is no longer clustered, until [`Self::set_clustering`].
    pub fn replace_metadata(&mut self, metadata: Metadata) -> Result<()> {
        if self.supports("clustering") && !metadata.partition_columns.is_empty() {
            return Err(Error::invalid(
                "DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE",
                "A clustered table cannot be replaced by a partitioned one. Drop it first.",
            ));
        }
        self.adopt_metadata(evolution::apply(self.metadata(), metadata, Change::Replace)?)?;
        self.set_clustering(&[])
    }

    /// Takes metadata that already describes some files, as in RESTORE and CLONE. Its ids,
    /// physical names and internal properties stay as they are, but no id is ever given out twice.
    /// Call [`Self::require_protocol`] first, for the features that must be asked for.
    pub fn adopt_metadata(&mut self, mut metadata: Metadata) -> Result<()> {
        let old = self.metadata();
        let protocol = self.protocol.for_metadata(&mut metadata, old.is_none())?;
        evolution::keep_history(old, &mut metadata);
        if protocol.supports(row_tracking::FEATURE) {
            row_tracking::name_columns(&mut metadata.configuration, old.map(|m| &m.configuration));
        }
        (self.protocol, self.metadata) = (protocol, Some(metadata));
        Ok(())
    }

    /// Raises the protocol to cover `protocol` too. Nothing is ever taken out of it.
    pub fn require_protocol(&mut self, protocol: &Protocol) -> Result<()> {
        self.protocol = self.protocol.merged(protocol, self.log.location())?;
        Ok(())
    }

    /// The configuration that a domain will have.
    pub fn domain(&self, name: &str) -> Option<&str> {
        match self.domains.get(name) {
            Some(configuration) => configuration.as_deref(),
            None => self.snapshot.as_ref()?.domain(name),
        }
    }

    /// Sets a domain, or removes it. Of two writers that do so for one name, the later fails.
    pub fn set_domain(&mut self, name: impl Into<String>, configuration: Option<String>) {
        self.domains.insert(name.into(), configuration);
    }

    /// Clusters the table by these columns, or by none. Its metadata must be set first.
    pub fn set_clustering(&mut self, columns: &[ColumnPath]) -> Result<()> {
        if columns.is_empty() && !self.supports("clustering") {
            return Ok(());
        }
        let metadata =
            self.metadata().ok_or_else(|| misuse("clusters a table without metadata"))?;
        let configuration = clustering::configuration(columns, metadata)?;
        self.protocol = self.protocol.with_features(["clustering"]);
        self.set_domain(clustering::DOMAIN, Some(configuration));
        Ok(())
    }

    /// Sets both as they are, even to less than before. Only DROP FEATURE may.
    pub(crate) fn downgrade(&mut self, protocol: Protocol, metadata: Metadata) {
        (self.protocol, self.metadata) = (protocol, Some(metadata));
    }
}
