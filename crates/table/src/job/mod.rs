//! One command's work on a Delta table: what it reads (`read`), the files that it writes
//! (`write`), and its commit.

mod balance;
mod read;
mod write;

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{Field, Fields, Schema};
use bayou_log::{Action, Add, Log, Metadata, Operation, Snapshot, Transaction};
use bayou_spark::plan;
use bayou_types::schema::{children, field_metadata, tree_string, with_field_metadata};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::commands::{check_listable, generate_manifests};
use crate::schema::Shape;
use crate::write::{HIGH_WATER_MARK, Rules, Staged};
use crate::{Cleanup, CommandContext, Error, Result, Table};

pub use self::read::Candidates;

pub type Parameters = Vec<(&'static str, Value)>;
pub type Metrics = Vec<(&'static str, i64)>;

pub struct Job<'a> {
    pub cx: CommandContext<'a>,
    pub log: Log,
    /// The table as this job will leave it.
    pub metadata: Metadata,
    pub shape: Arc<Shape>,
    pub transaction: Transaction,
    /// Resolved when first needed.
    rules: Option<Arc<Rules>>,
    changes_metadata: bool,
    /// The columns in which schema evolution has changed a type.
    widened: Vec<usize>,
    pub staged: Arc<Staged>,
    /// Deletes the staged files when the job ends, however it ends, unless its commit may be in.
    _cleanup: Cleanup,
    /// The application and the version under which this job's rows are written once.
    batch: Option<&'a (String, i64)>,
    started: Instant,
}

impl<'a> Job<'a> {
    pub fn begin(table: &Table, cx: CommandContext<'a>) -> Result<Self> {
        Self::on(&table.log, table.snapshot.clone(), cx)
    }

    pub fn on(log: &Log, snapshot: Arc<Snapshot>, cx: CommandContext<'a>) -> Result<Self> {
        Self::new(log, Transaction::new(log, Some(snapshot))?, cx)
    }

    /// Starts a job that creates a table, or replaces the definition of `existing`.
    pub fn redefine(
        log: &Log,
        existing: Option<Arc<Snapshot>>,
        metadata: Metadata,
        cx: CommandContext<'a>,
    ) -> Result<Self> {
        let mut transaction = Transaction::new(log, existing)?;
        transaction.replace_metadata(metadata)?;
        Ok(Self { changes_metadata: true, ..Self::new(log, transaction, cx)? })
    }

    /// Starts from a transaction that has metadata.
    pub fn new(log: &Log, transaction: Transaction, cx: CommandContext<'a>) -> Result<Self> {
        let metadata = metadata_of(&transaction)?;
        let staged = Arc::new(Staged::new(log.location()));
        let (files, may_have_landed) = (staged.clone(), transaction.may_have_landed());
        let cleanup = cx.cleanups.on_drop(async move {
            if !may_have_landed.await {
                files.discard().await;
            }
        });
        Ok(Self {
            cx,
            log: log.clone(),
            transaction,
            shape: Arc::new(Shape::of(&metadata)?),
            metadata,
            rules: None,
            changes_metadata: false,
            widened: Vec::new(),
            staged,
            _cleanup: cleanup,
            batch: None,
            started: Instant::now(),
        })
    }

    pub fn update_metadata(&mut self, metadata: Metadata) -> Result<()> {
        self.transaction.update_metadata(metadata)?;
        self.metadata = metadata_of(&self.transaction)?;
        (self.shape, self.rules, self.changes_metadata) =
            (Arc::new(Shape::of(&self.metadata)?), None, true);
        Ok(())
    }

    /// Whether schema evolution may widen types.
    pub fn widens(&self) -> Result<bool> {
        Ok(self.cx.options.auto_merge && self.metadata.properties()?.type_widening)
    }

    /// Gives the table the `schema` that its new rows need, if that is `allowed`.
    pub fn evolve(&mut self, schema: &Schema, allowed: bool, overwrites: bool) -> Result<()> {
        if schema.fields() == self.shape.declared.fields() {
            return Ok(());
        }
        if !allowed {
            let message = format!(
                "A schema mismatch detected when writing to the Delta table at {}: the rows have \
                 columns that it lacks. To add them, give a DataFrame writer the option \
                 mergeSchema, or SET spark.databricks.delta.schema.autoMerge.enabled=true.{}\
                 \n\nTable schema:\n{}\nData schema:\n{}",
                self.log.location(),
                if overwrites {
                    " The option overwriteSchema replaces the schema instead."
                } else {
                    ""
                },
                tree_string(&self.shape.declared),
                tree_string(schema).trim_end()
            );
            return Err(Error::invalid("DELTA_METADATA_MISMATCH", message));
        }
        let columns = self.shape.declared.fields().iter().zip(schema.fields());
        self.widened.extend(columns.positions(|(old, new)| is_retyped(old, new)));
        self.update_metadata(self.metadata.with_schema(schema))
    }

    /// The commit would refuse too, but only if some row matched, and only after all the work.
    pub fn check_removable(&self) -> Result<()> {
        self.transaction.snapshot().map_or(Ok(()), |snapshot| snapshot.check_removable())
    }

    /// Makes this job the batch that `txnAppId` and `txnVersion` name, if they are set. Returns
    /// whether the application has written it before.
    pub fn skips_batch(&mut self) -> Result<bool> {
        self.batch = self.cx.options.app_version.as_ref();
        let Some(((id, version), table)) = self.batch.zip(self.transaction.snapshot()) else {
            return Ok(false);
        };
        let is_written = table.has_batch(id, *version, self.log.now())?;
        if is_written && self.cx.options.loader.is_none() {
            tracing::warn!(
                "The write to {} is skipped: it has txnVersion {version} of '{id}', or a later one.",
                self.log.location()
            );
        }
        Ok(is_written)
    }

    pub async fn rules(&mut self) -> Result<Arc<Rules>> {
        let rules = match self.rules.take() {
            Some(rules) => rules,
            None => Arc::new(Rules::of(&self.metadata, &self.shape, self.cx).await?),
        };
        for &column in &self.widened {
            rules.check_unused(column, self.shape.plain.field(column).name())?;
        }
        Ok(self.rules.insert(rules).clone())
    }

    pub fn millis(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    /// Commits, unless nothing changed: Delta leaves such commands out of the history.
    pub async fn commit(
        mut self,
        name: &str,
        parameters: Parameters,
        metrics: Metrics,
        actions: Vec<Action>,
    ) -> Result<()> {
        match self.batch {
            Some((id, version)) => self.transaction.set_app_version(id, *version),
            None if actions.is_empty() && !self.changes_metadata => return Ok(()),
            None => {}
        }
        // A query may have read any of the table, so any concurrent change is a conflict.
        if self.cx.versions.queried(self.log.location()).is_some() {
            self.files(None).await?;
        }
        self.raise_high_water_marks()?;
        self.record(name, parameters, metrics, actions).await
    }

    /// Commits, even if there is no action.
    pub async fn record(
        self,
        name: &str,
        parameters: Parameters,
        metrics: Metrics,
        actions: Vec<Action>,
    ) -> Result<()> {
        if let Some(explained) = &self.cx.options.explained {
            return Err(explained.end(None));
        }
        let keeps_manifests = self.metadata.properties()?.symlink_manifest;
        if keeps_manifests {
            check_listable(&self.metadata, self.transaction.writes_deletion_vectors())?;
        }
        let preserved = self
            .metadata
            .row_id_columns()
            .map(|_| (bayou_log::ROW_IDS_PRESERVED.into(), "true".into()));
        let operation = Operation {
            name: name.to_owned(),
            parameters: parameters
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
            metrics: metrics.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            user_metadata: self.cx.options.user_metadata.clone(),
            tags: preserved.into_iter().collect(),
        };
        let is_announced = self.transaction.snapshot().is_none() && !actions.is_empty();
        self.cx.versions.note_commit(self.transaction.commit(operation, actions).await?);
        if is_announced {
            // One that stays is litter, which the clean-up of the log removes.
            self.log.location().delete_litter(self.staged.announcement()).await;
        }
        let update = async { generate_manifests(self.log.snapshot().await?.as_ref()).await };
        if keeps_manifests && let Err(error) = update.await {
            tracing::warn!("The change is committed, but the manifests are out of date: {error}");
        }
        Ok(())
    }

    fn raise_high_water_marks(&mut self) -> Result<()> {
        let mut fields = self.shape.declared.fields().to_vec();
        for identity in self.rules.iter().flat_map(|rules| &rules.identities) {
            let Some(mark) = identity.high_water_mark() else { continue };
            let mut keys = field_metadata(&fields[identity.column]);
            keys.insert(HIGH_WATER_MARK.into(), mark.into());
            fields[identity.column] = with_field_metadata(&fields[identity.column], keys).into();
        }
        self.evolve(&Schema::new(Fields::from(fields)), true, false)
    }
}

/// Evolution adds fields only at the end, so the old ones match by position.
fn is_retyped(old: &Field, new: &Field) -> bool {
    match children(old.data_type()) {
        [] => old.data_type() != new.data_type(),
        parts => parts.iter().zip(children(new.data_type())).any(|(old, new)| is_retyped(old, new)),
    }
}

fn metadata_of(transaction: &Transaction) -> Result<Metadata> {
    transaction.metadata().cloned().ok_or_else(|| Error::internal("a job has no metadata"))
}

pub fn total_size(files: &[Add]) -> i64 {
    files.iter().fold(0, |sum, add| sum.saturating_add(add.size))
}

/// A condition as the history shows it.
pub fn predicate(condition: Option<&plan::Expr>) -> (&'static str, Value) {
    (
        "predicate",
        json!(condition.iter().map(|clause| clause.redacted()).collect::<Vec<_>>())
            .to_string()
            .into(),
    )
}
