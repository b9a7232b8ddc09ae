//! DROP FEATURE, once no data file needs the feature.
//!
//! A reader that lacks the feature must never have to replay a commit that used it. Either
//! checkpoints stand in its way, which `checkpointProtection` keeps from being cleaned up, or the
//! history that used it has left the log, which takes a day's wait and a second DROP FEATURE.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use crate::features::{self, FEATURES, Feature, Usage};
use crate::properties::{self, PROTECTED_BEFORE};
use crate::schema::widening::TYPE_CHANGES;
use crate::{
    Action, Add, Error, Log, Mapping, Metadata, Operation, Remove, Result, Snapshot, Transaction,
    Version, checkpoint, cleanup, limits, row_tracking,
};

const PROTECTION: &str = "checkpointProtection";
const STILL_USED: &str = "DELTA_FEATURE_DROP_CONFLICT_REVALIDATION_FAIL";

/// The features that can be dropped, each with the properties that go with it.
const DROPPABLE: &[(&str, &[&str])] = &[
    ("checkConstraints", &[]),
    (PROTECTION, &[PROTECTED_BEFORE]),
    ("columnMapping", &["delta.columnMapping.mode", "delta.columnMapping.maxColumnId"]),
    ("deletionVectors", &["delta.enableDeletionVectors"]),
    ("domainMetadata", &[]),
    ("inCommitTimestamp", &["delta.enableInCommitTimestamps"]),
    (
        "rowTracking",
        &[
            row_tracking::ENABLED,
            row_tracking::SUSPENDED,
            row_tracking::ID_COLUMN,
            row_tracking::VERSION_COLUMN,
        ],
    ),
    ("typeWidening", &["delta.enableTypeWidening"]),
    ("typeWidening-preview", &["delta.enableTypeWidening"]),
    ("v2Checkpoint", &["delta.checkpointPolicy"]),
    ("vacuumProtocolCheck", &[]),
];

impl Snapshot {
    /// Refuses a DROP FEATURE that no clearing up could make work, so that a command can fail
    /// before it rewrites files. Returns the feature's own spelling of its name.
    pub fn check_droppable(&self, name: &str, truncate_history: bool) -> Result<&'static str> {
        droppable(self, name, truncate_history).map(|feature| feature.name)
    }
}

fn droppable(snapshot: &Snapshot, name: &str, truncate: bool) -> Result<&'static Feature> {
    let refuse = |class, cause: &str| {
        Err(Error::invalid(class, format!("The feature {name} cannot be dropped: {cause}.")))
    };
    let Some(feature) = features::find(name) else {
        let class = "DELTA_FEATURE_DROP_UNSUPPORTED_CLIENT_FEATURE";
        return refuse(class, "bayou does not know it. DESCRIBE DETAIL lists the table's features");
    };
    let present = snapshot.protocol().features();
    let needs_it =
        |other: &&Feature| present.contains(other.name) && other.requires.contains(&feature.name);
    if !present.contains(feature.name) {
        refuse("DELTA_FEATURE_DROP_FEATURE_NOT_PRESENT", "the table does not have it")
    } else if DROPPABLE.iter().all(|(name, _)| *name != feature.name) {
        refuse("DELTA_FEATURE_DROP_NONREMOVABLE_FEATURE", "Delta defines no way to remove it")
    } else if truncate && feature.reader == 1 && feature.name != PROTECTION {
        let cause = "readers ignore it, so leave out TRUNCATE HISTORY";
        refuse("DELTA_FEATURE_DROP_HISTORY_TRUNCATION_NOT_ALLOWED", cause)
    } else if !truncate && feature.name == PROTECTION {
        let class = "DELTA_FEATURE_CAN_ONLY_DROP_CHECKPOINT_PROTECTION_WITH_HISTORY_TRUNCATION";
        refuse(class, "it guards the history, so add TRUNCATE HISTORY")
    } else if let Some(other) = FEATURES.iter().find(needs_it) {
        refuse("DELTA_FEATURE_DROP_DEPENDENT_FEATURE", &format!("{} needs it", other.name))
    } else {
        snapshot.check_writable().map(|()| feature)
    }
}

impl Log {
    /// Takes a feature out of the protocol, with its properties, domains and row ids. Traces that
    /// take a rewrite or a decision are refused: deletion vectors, mapped or widened columns, and
    /// constraints.
    pub async fn drop_feature(&self, name: &str, truncate_history: bool) -> Result<Version> {
        let snapshot = self.snapshot().await?;
        let feature = droppable(&snapshot, name, truncate_history)?;
        let dropping = Dropping { log: self, feature };
        dropping.check_traces(&snapshot).await?;
        let is_protected = feature.reader > 1 && !truncate_history;
        if feature.reader > 1 {
            dropping.switch_off(snapshot).await?;
        }
        if is_protected {
            dropping.raise_barrier().await?;
        } else if truncate_history {
            dropping.truncate_history().await?;
        }
        let version = dropping.downgrade(is_protected, truncate_history).await?;
        if is_protected && let Err(error) = dropping.checkpoint(version).await {
            tracing::warn!(
                "The feature is dropped, but version {version} has no checkpoint: {error}"
            );
        }
        Ok(version)
    }
}

struct Dropping<'a> {
    log: &'a Log,
    feature: &'static Feature,
}

impl Dropping<'_> {
    async fn check_traces(&self, snapshot: &Snapshot) -> Result<()> {
        let (name, metadata) = (self.feature.name, snapshot.metadata());
        let (class, way_out) = match name {
            "checkConstraints" if !metadata.constraints().is_empty() => {
                ("DELTA_CANNOT_DROP_CHECK_CONSTRAINT_FEATURE", "Drop its constraints")
            }
            "columnMapping" if metadata.mapping() != Mapping::None => {
                (STILL_USED, "Replace it with one whose columns are not mapped")
            }
            "deletionVectors" if snapshot.totals().await?.vectors > 0 => {
                (STILL_USED, "Run REORG TABLE ... APPLY (PURGE)")
            }
            _ if self.has_type_changes(metadata) => (STILL_USED, "Rewrite its narrower files"),
            _ => return Ok(()),
        };
        let table = self.log.location();
        Err(Error::invalid(
            class,
            format!("The table at {table} still uses {name}. {way_out} first."),
        ))
    }

    fn has_type_changes(&self, metadata: &Metadata) -> bool {
        self.feature.name.starts_with("typeWidening")
            && metadata.schema_string.contains(TYPE_CHANGES)
    }

    fn without_properties(&self, metadata: &Metadata) -> Metadata {
        let mut metadata = metadata.clone();
        let own = DROPPABLE.iter().filter(|(name, _)| *name == self.feature.name);
        for key in own.flat_map(|(_, keys)| *keys) {
            metadata.configuration.remove(*key);
        }
        metadata
    }

    /// Stops writers from using the feature, so that the checkpoints to come are free of it.
    async fn switch_off(&self, snapshot: Arc<Snapshot>) -> Result<()> {
        let (old, new) = (snapshot.metadata(), self.without_properties(snapshot.metadata()));
        let is_unset = |key: &&String| !new.configuration.contains_key(*key);
        let keys: Vec<_> = old.configuration.keys().filter(is_unset).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let parameters = [("properties", json!(keys).to_string()), ("ifExists", "true".into())];
        let mut transaction = Transaction::new(self.log, Some(snapshot.clone()))?;
        transaction.downgrade(snapshot.protocol().clone(), new);
        transaction.commit(operation("UNSET TBLPROPERTIES", parameters), Vec::new()).await.map(drop)
    }

    /// Several checkpoints, so that the loss of one does not send a reader back past them.
    async fn raise_barrier(&self) -> Result<()> {
        let mut actions = self.vector_tombstones().await?;
        for _ in 0..limits::BARRIER_CHECKPOINTS {
            self.commit_and_checkpoint(std::mem::take(&mut actions)).await?;
        }
        Ok(())
    }

    /// A VACUUM that knows no deletion vectors would take their files for strays, while time
    /// travel still needs them. Tombstones of their own keep them for the usual retention.
    async fn vector_tombstones(&self) -> Result<Vec<Action>> {
        let (table, mut paths) = (self.log.location(), BTreeSet::new());
        if self.feature.name == "deletionVectors" {
            let tombstones = self.log.snapshot().await?.tombstones().await?;
            for vector in tombstones.into_iter().filter_map(|file| file.deletion_vector) {
                paths.extend(vector.file(table)?.map(|path| table.logged_path(&path)));
            }
        }
        let deletion_timestamp = Some(self.log.now());
        let remove =
            |path| Action::Remove(Remove { path, deletion_timestamp, ..Remove::default() });
        Ok(paths.into_iter().map(remove).collect())
    }

    async fn commit_and_checkpoint(&self, actions: Vec<Action>) -> Result<()> {
        let transaction = Transaction::new(self.log, Some(self.log.snapshot().await?))?;
        self.checkpoint(transaction.commit(operation("Empty Commit", []), actions).await?).await
    }

    async fn checkpoint(&self, version: Version) -> Result<()> {
        checkpoint::write(self.log.just_committed(version).await?.as_ref(), self.log.now()).await
    }

    async fn truncate_history(&self) -> Result<()> {
        self.commit_and_checkpoint(Vec::new()).await?;
        let snapshot = self.log.snapshot().await?;
        let retention = snapshot.metadata().properties()?.truncated_history_retention;
        let cutoff = properties::cutoff(self.log.now(), retention);
        cleanup::remove_before(self.log, &snapshot, cutoff).await?;
        let class = if self.feature.name == PROTECTION {
            let oldest = self.log.list().await?.files.first().map(|(version, _)| *version);
            (oldest < Some(snapshot.protected_before()))
                .then_some("DELTA_FEATURE_DROP_CHECKPOINT_PROTECTION_WAIT_FOR_RETENTION_PERIOD")
        } else {
            self.is_in_history(&snapshot)
                .await?
                .then_some("DELTA_FEATURE_DROP_WAIT_FOR_RETENTION_PERIOD")
        };
        let Some(class) = class else { return Ok(()) };
        Err(Error::invalid(
            class,
            format!(
                "Versions of {} that need {} are still in its log. Run the statement again in {} \
                 hours, when they can be deleted.",
                self.log.location(),
                self.feature.name,
                retention.as_secs_f64() / 3600.0
            ),
        ))
    }

    async fn is_in_history(&self, latest: &Snapshot) -> Result<bool> {
        let first = self.log.snapshot_at(self.log.list().await?.earliest()).await?;
        let has_vectors = self.feature.name == "deletionVectors";
        if self.is_in(first.metadata())? || has_vectors && first.totals().await?.vectors > 0 {
            return Ok(true);
        }
        for version in first.version().next().through(latest.version()) {
            for action in latest.commit(version).await?.actions()? {
                let is_used = match action {
                    Action::Metadata(metadata) => self.is_in(&metadata)?,
                    Action::Add(file) => has_vectors && file.deletion_vector.is_some(),
                    Action::Remove(file) => has_vectors && file.deletion_vector.is_some(),
                    _ => false,
                };
                if is_used {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_in(&self, metadata: &Metadata) -> Result<bool> {
        let usage = Usage { configuration: &metadata.configuration, schema: &*metadata.schema()? };
        Ok(usage.enables(self.feature) || self.has_type_changes(metadata))
    }

    async fn downgrade(&self, is_protected: bool, truncate_history: bool) -> Result<Version> {
        let (name, snapshot) = (self.feature.name, self.log.snapshot().await?);
        let mut transaction = Transaction::new(self.log, Some(snapshot.clone()))?;
        // Reading every file makes the commit fail if another writer adds a trace meanwhile.
        let files = transaction.files_matching(None).await?;
        self.check_traces(&snapshot).await?;

        let mut protocol = snapshot.protocol().without_feature(name);
        let mut metadata = self.without_properties(snapshot.metadata());
        if is_protected {
            protocol = protocol.with_features([PROTECTION]);
            metadata
                .configuration
                .insert(PROTECTED_BEFORE.into(), snapshot.version().next().to_string());
        }
        transaction.downgrade(protocol, metadata);
        let tracks_rows = name == row_tracking::FEATURE;
        for domain in snapshot.domains().map(|domain| domain.domain.as_str()) {
            if name == "domainMetadata" || tracks_rows && domain == row_tracking::DOMAIN {
                transaction.set_domain(domain, None);
            }
        }
        let numbered = files.into_iter().filter(|file| tracks_rows && file.base_row_id.is_some());
        let unnumbered = numbered.map(|file| {
            Action::Add(Add {
                base_row_id: None,
                default_row_commit_version: None,
                data_change: false,
                ..file
            })
        });
        let parameters =
            [("featureName", name.into()), ("truncateHistory", truncate_history.to_string())];
        transaction.commit(operation("DROP FEATURE", parameters), unnumbered.collect()).await
    }
}

fn operation<const N: usize>(name: &str, parameters: [(&str, String); N]) -> Operation {
    let parameters = parameters.map(|(key, value)| (key.to_owned(), value.into())).into();
    Operation { name: name.into(), parameters, ..Operation::default() }
}
