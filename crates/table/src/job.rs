//! One command's work on a Delta table: what it reads, the files that it writes, and its commit.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use bayou_log::schema::tree_string;
use bayou_log::{
    Action, Add, ErrorKind, FileFilter, Log, Metadata, Operation, Snapshot, Transaction,
};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::ExecutionPlan;
use serde_json::json;

use crate::scan::{DataFile, KeySet, Pruner, Scan, is_static, partition_arrays};
use crate::schema::{Shape, column_index};
use crate::sink::{self, Outcome, SinkExec};
use crate::write::{Check, Destination, Staged};
use crate::{Clause, Engine, Error, Parquet, Result, Table, limits};

pub type Metrics = Vec<(&'static str, i64)>;

pub struct Job<'a> {
    pub engine: Engine<'a>,
    pub log: Log,
    /// The table as this job will leave it.
    pub metadata: Metadata,
    pub shape: Arc<Shape>,
    transaction: Transaction,
    changes_metadata: bool,
    staged: Arc<Staged>,
    started: Instant,
}

/// The files that may hold the rows that a command is after.
pub struct Candidates {
    pub adds: Vec<Add>,
    keys: Vec<KeySet>,
}

impl<'a> Job<'a> {
    pub fn begin(table: &Table, engine: Engine<'a>) -> Result<Self> {
        Self::new(
            &table.log,
            Some(table.snapshot.clone()),
            table.snapshot.metadata().clone(),
            engine,
        )
    }

    /// Starts a job that creates a table, or replaces the definition of `existing`.
    pub fn redefine(
        log: &Log,
        existing: Option<Arc<Snapshot>>,
        metadata: Metadata,
        engine: Engine<'a>,
    ) -> Result<Self> {
        let mut job = Self::new(log, existing, metadata.clone(), engine)?;
        job.update_metadata(metadata)?;
        Ok(job)
    }

    fn new(
        log: &Log,
        snapshot: Option<Arc<Snapshot>>,
        metadata: Metadata,
        engine: Engine<'a>,
    ) -> Result<Self> {
        Ok(Self {
            engine,
            log: log.clone(),
            transaction: Transaction::new(log, snapshot)?,
            shape: Arc::new(Shape::new(metadata.schema()?, &metadata.partition_columns)?),
            metadata,
            changes_metadata: false,
            staged: Arc::new(Staged::new(log.location())),
            started: Instant::now(),
        })
    }

    pub fn update_metadata(&mut self, metadata: Metadata) -> Result<()> {
        self.transaction.update_metadata(metadata.clone())?;
        self.shape = Arc::new(Shape::new(metadata.schema()?, &metadata.partition_columns)?);
        (self.metadata, self.changes_metadata) = (metadata, true);
        Ok(())
    }

    /// Gives the table the `schema` that its new rows need, if that is `allowed`.
    pub fn evolve(&mut self, schema: &Schema, allowed: bool) -> Result<()> {
        if schema.fields() == self.shape.declared.fields() {
            return Ok(());
        }
        if !allowed {
            let message = format!(
                "There is a schema mismatch: the rows have columns that the table at {} does not. \
                 To add them, SET spark.databricks.delta.schema.autoMerge.enabled=true, or use \
                 ALTER TABLE ... ADD COLUMNS.\n\nTable schema:\n{}\nData schema:\n{}",
                self.log.location(),
                tree_string(&self.shape.declared),
                tree_string(schema).trim_end()
            );
            return Err(Error::invalid("DELTA_METADATA_MISMATCH", message));
        }
        self.update_metadata(self.metadata.with_schema(schema))
    }

    /// The commit would refuse too, but only if some row matched, and only after all the work.
    pub fn check_removable(&self) -> Result<()> {
        if !self.metadata.properties()?.append_only {
            return Ok(());
        }
        let message = format!(
            "The table at {} only takes new rows. To change or delete rows, set its property \
             delta.appendOnly to false.",
            self.log.location()
        );
        Err(Error::invalid("DELTA_CANNOT_MODIFY_APPEND_ONLY", message))
    }

    /// The table's files, or those that `filter` keeps. The commit is checked against this read.
    pub async fn files(&mut self, filter: Option<Arc<dyn FileFilter>>) -> Result<Vec<Add>> {
        Ok(self.transaction.files_matching(filter).await?)
    }

    /// The files that may hold a row for which `condition` is true and that has one of `keys`.
    pub async fn candidates(&mut self, condition: &Expr, keys: Vec<KeySet>) -> Result<Candidates> {
        let (names, filters) =
            (Schema::new(self.shape.plan_fields()), std::slice::from_ref(condition));
        let pruner = Pruner::new(
            self.engine.state,
            filters,
            &names,
            &self.shape,
            &keys,
            self.engine.options.time_zone,
        )?;
        let adds = self.files(pruner.map(|pruner| Arc::new(pruner) as Arc<dyn FileFilter>)).await?;
        Ok(Candidates { adds, keys })
    }

    /// Those of `adds` whose every row satisfies `condition`, if partition values alone decide it.
    pub fn partitions_matching(&self, adds: &[Add], condition: &Expr) -> Result<Option<Vec<Add>>> {
        let is_partition = |column| {
            column_index(column).is_some_and(|index| self.shape.partition.contains(&index))
        };
        if !is_static(condition) || !condition.column_refs().into_iter().all(is_partition) {
            return Ok(None);
        }
        let schema =
            Arc::new(Schema::new(self.shape.plan_fields()).project(&self.shape.partition)?);
        let values = partition_arrays(adds, &self.shape, self.engine.options.time_zone)?;
        let options = RecordBatchOptions::new().with_row_count(Some(adds.len()));
        let batch = RecordBatch::try_new_with_options(schema.clone(), values, &options)?;
        let condition = self
            .engine
            .state
            .create_physical_expr(condition.clone(), &DFSchema::try_from(schema)?)?;
        let truth = condition.evaluate(&batch)?.into_array(adds.len())?;
        let truth =
            truth.as_boolean_opt().ok_or_else(|| Error::internal("a condition is not boolean"))?;
        Ok(Some(
            adds.iter()
                .zip(truth)
                .filter(|(_, truth)| *truth == Some(true))
                .map(|(add, _)| add.clone())
                .collect(),
        ))
    }

    pub fn data_files(&self, adds: &[Add]) -> Result<Vec<DataFile>> {
        DataFile::of_adds(adds, self.log.location(), &self.shape, self.engine.options.time_zone)
    }

    /// The rows of `candidates`, each with its file and position.
    pub fn scan(&self, candidates: &Candidates) -> Result<LogicalPlanBuilder> {
        Scan::of_files(self, self.data_files(&candidates.adds)?)
            .with_positions(candidates.keys.clone())
            .into_plan()
    }

    /// If `plan` reads this table as a query does, any concurrent change is a conflict.
    pub async fn note_reads(&mut self, plan: &LogicalPlan) -> Result<()> {
        let found = plan.apply_with_subqueries(|node| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(TreeNodeRecursion::Continue) };
            let provider = source_as_provider(&scan.source).ok();
            let scan = provider.as_ref().and_then(|provider| provider.downcast_ref::<Scan>());
            let is_ours = scan.is_some_and(|scan| scan.reads(self.log.location()));
            Ok(if is_ours { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        if found == TreeNodeRecursion::Stop {
            self.files(None).await?;
        }
        Ok(())
    }

    pub async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(sink::planner(self.engine).create_physical_plan(plan).await?)
    }

    pub fn destination(&self) -> Result<Destination> {
        let (options, location) = (self.engine.options, self.log.location().clone());
        let file_bytes = self.metadata.properties()?.target_file_size.unwrap_or(limits::FILE_BYTES);
        let row_group_bytes =
            limits::ROW_GROUP_BYTES.min(usize::try_from(file_bytes).unwrap_or(usize::MAX));
        let format = Arc::new(Parquet { row_group_bytes, ..options.parquet() });
        Ok(Destination {
            file_bytes,
            indexed: self.metadata.indexed_columns()?,
            staged: self.staged.clone(),
            ..Destination::new(location, self.shape.clone(), format, options)
        })
    }

    /// Writes new files. `plan` has the table's columns, then a boolean for each of `checks`.
    pub async fn write(&self, plan: LogicalPlan, checks: Vec<Check>) -> Result<Outcome> {
        let destination = Arc::new(Destination { checks, ..self.destination()? });
        let rows = sink::input(&plan, self.engine).await?;
        self.run(vec![Arc::new(SinkExec::new(rows, destination))], 1).await
    }

    pub async fn run(&self, sinks: Vec<Arc<dyn ExecutionPlan>>, at_once: usize) -> Result<Outcome> {
        sink::run(sinks, at_once, &self.staged, self.engine).await
    }

    pub fn millis(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    /// What a rewrite cost.
    pub fn cost_metrics(&self, outcome: &Outcome) -> Metrics {
        vec![
            ("executionTimeMs", self.millis()),
            ("scanTimeMs", outcome.scan_millis),
            ("rewriteTimeMs", self.millis() - outcome.scan_millis),
            ("numColumnChunksCopied", outcome.chunks_copied),
            ("numColumnChunksEncoded", outcome.chunks_encoded),
        ]
    }

    /// The metrics that UPDATE and DELETE share.
    pub fn rewrite_metrics(&self, outcome: &Outcome) -> Metrics {
        let mut metrics = vec![
            ("numAddedFiles", outcome.added.len() as i64),
            ("numAddedBytes", total_size(&outcome.added)),
            ("numAddedChangeFiles", 0),
            ("numDeletionVectorsAdded", 0),
            ("numDeletionVectorsRemoved", 0),
            ("numDeletionVectorsUpdated", 0),
        ];
        metrics.extend(self.cost_metrics(outcome));
        metrics
    }

    /// Commits, unless nothing changed: Delta leaves such commands out of the history.
    pub async fn commit(
        self,
        name: &str,
        parameters: Vec<(&str, String)>,
        metrics: Metrics,
        actions: Vec<Action>,
    ) -> Result<()> {
        if actions.is_empty() && !self.changes_metadata {
            return Ok(());
        }
        self.record(name, parameters, metrics, actions).await
    }

    /// Commits, even if there is no action.
    pub async fn record(
        self,
        name: &str,
        parameters: Vec<(&str, String)>,
        metrics: Metrics,
        actions: Vec<Action>,
    ) -> Result<()> {
        let operation = Operation {
            name: name.to_owned(),
            parameters: parameters
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value))
                .collect(),
            metrics: metrics.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
            user_metadata: self.engine.options.user_metadata.clone(),
        };
        let Err(error) = self.transaction.commit(operation, actions).await else { return Ok(()) };
        // If the commit may have landed, the table may need the files.
        if error.kind != ErrorKind::UnknownOutcome {
            self.staged.discard().await;
        }
        Err(error.into())
    }
}

pub fn actions(removed: &[Add], added: Vec<Add>, now: i64) -> Vec<Action> {
    let removes = removed.iter().map(|add| Action::Remove(add.remove(now, true)));
    removes.chain(added.into_iter().map(Action::Add)).collect()
}

pub fn total_size(files: &[Add]) -> i64 {
    files.iter().fold(0, |sum, add| sum.saturating_add(add.size))
}

/// A condition as the history shows it.
pub fn predicate(condition: Option<&Clause>) -> (&'static str, String) {
    (
        "predicate",
        json!(condition.iter().map(|clause| &clause.text).collect::<Vec<_>>()).to_string(),
    )
}
