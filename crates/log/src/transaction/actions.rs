//! Completes a commit's actions, and checks them against the table's features.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Transaction, misuse};
use crate::properties::{self, SYMLINK_MANIFEST};
use crate::{Action, Add, DomainMetadata, Error, Metadata, Result, Snapshot, row_tracking, schema};

impl Transaction {
    /// All of the commit's actions, table-wide ones first.
    pub(super) async fn complete(&mut self, given: Vec<Action>) -> Result<Vec<Action>> {
        let mut files = Vec::with_capacity(given.len());
        for action in given {
            match action {
                Action::Metadata(metadata) => self.update_metadata(metadata)?,
                Action::Protocol(protocol) => self.require_protocol(&protocol)?,
                Action::AppVersion(app) => self.set_app_version(app.app_id, app.version),
                Action::DomainMetadata(DomainMetadata { domain, configuration, removed }) => {
                    self.set_domain(domain, (!removed).then_some(configuration))
                }
                file => files.push(file),
            }
        }
        if self.turns_on(row_tracking::ENABLED) {
            let unnumbered =
                |file: &Add| file.base_row_id.and(file.default_row_commit_version).is_none();
            let kept = self.untouched(&files).await?.into_iter().filter(unnumbered);
            files.extend(kept.map(|file| Action::Add(Add { data_change: false, ..file })));
        }
        if self.turns_on(SYMLINK_MANIFEST) && self.supports("deletionVectors") {
            check_no_vectors(&self.untouched(&files).await?)?;
        }
        let committed = self.snapshot.as_deref().map(Snapshot::protocol);
        let protocol = Some(&self.protocol).filter(|protocol| Some(*protocol) != committed);
        let mut actions = Vec::from_iter(self.metadata.clone().map(Action::Metadata));
        actions.extend(protocol.cloned().map(Action::Protocol));
        let apps = self.app_versions.iter().chain(&self.rewound).unique_by(|app| &app.app_id);
        actions.extend(apps.cloned().map(Action::AppVersion));
        actions.extend(self.domain_actions()?.into_iter().map(Action::DomainMetadata));
        actions.extend(files);
        Ok(actions)
    }

    fn turns_on(&self, flag: &str) -> bool {
        let is_on = |metadata: &Metadata| properties::is_on(&metadata.configuration, flag);
        self.metadata.as_ref().is_some_and(is_on)
            && self.snapshot.as_ref().is_some_and(|snapshot| !is_on(snapshot.metadata()))
    }

    /// The live files that `actions` leave alone. This reads the whole table, so the commit fails
    /// if another writer adds or removes any file first.
    async fn untouched(&mut self, actions: &[Action]) -> Result<Vec<Add>> {
        let mut files = self.files_matching(None).await?;
        let added = actions.iter().filter_map(Action::as_add).map(|file| &file.path);
        let removed = actions.iter().filter_map(Action::as_remove).map(|file| &file.path);
        let touched: HashSet<_> = added.chain(removed).collect();
        files.retain(|file| !touched.contains(&file.path));
        Ok(files)
    }

    /// A removal repeats the configuration that it removes, and is left out if there is none.
    fn domain_actions(&self) -> Result<Vec<DomainMetadata>> {
        let set = self.domains.iter().find(|(_, configuration)| configuration.is_some());
        if let Some((name, _)) = set.filter(|_| !self.supports("domainMetadata")) {
            return Err(Error::invalid(
                "DELTA_DOMAIN_METADATA_NOT_SUPPORTED",
                format!(
                    "The domain {name} needs the table feature domainMetadata. Set the table \
                     property delta.feature.domainMetadata to 'supported' first."
                ),
            ));
        }
        let action = |(name, new): (&String, &Option<String>)| {
            let configuration = new.as_deref().or_else(|| self.snapshot.as_ref()?.domain(name))?;
            let (domain, configuration) = (name.clone(), configuration.to_owned());
            Some(DomainMetadata { domain, configuration, removed: new.is_none() })
        };
        Ok(self.domains.iter().filter_map(action).collect())
    }

    /// Checks the file actions, and returns the metadata that they are written under.
    pub(super) fn check(&self, actions: &[Action]) -> Result<&Metadata> {
        let metadata = self.metadata().ok_or_else(|| misuse("creates a table without metadata"))?;
        let adds = || actions.iter().filter_map(Action::as_add);
        if adds().next().is_some() {
            schema::check_storable(metadata.schema()?.as_ref())?;
        }
        let with_vectors = || adds().filter(|file| file.deletion_vector.is_some());
        with_vectors().try_for_each(|file| self.check_vector(file))?;
        if actions.iter().filter_map(Action::as_remove).any(|file| file.data_change)
            || with_vectors().any(|file| file.data_change)
        {
            self.snapshot.as_deref().map(Snapshot::check_removable).transpose()?;
        }
        Ok(metadata)
    }

    fn check_vector(&self, file: &Add) -> Result<()> {
        let (class, cause) = if !self.supports("deletionVectors") {
            (
                "DELTA_ADDING_DELETION_VECTORS_DISALLOWED",
                "the table lacks the feature deletionVectors",
            )
        } else if file.num_records().is_none() {
            ("DELTA_DELETION_VECTOR_MISSING_NUM_RECORDS", "its statistics have no row count")
        } else {
            return Ok(());
        };
        let message =
            format!("{} has a deletion vector, but {cause}. Rewrite the file.", file.path);
        Err(Error::invalid(class, message))
    }
}

fn check_no_vectors(files: &[Add]) -> Result<()> {
    if files.iter().all(|file| file.deletion_vector.is_none()) {
        return Ok(());
    }
    Err(Error::invalid(
        "DELTA_VIOLATE_TABLE_PROPERTY_VALIDATION_FAILED.EXISTING_DELETION_VECTORS_WITH_INCREMENTAL_MANIFEST_GENERATION",
        "A manifest cannot show deletion vectors, and the table has some. Run REORG TABLE ... \
         APPLY (PURGE) first.",
    ))
}
