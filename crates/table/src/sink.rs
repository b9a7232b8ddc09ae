//! The end of a command's plan: a node that takes in rows and gives back only an [`Outcome`].

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bayou_engine::operator::{Body, first, node, partitions, unknown};
use bayou_engine::{Cluster, Plan, Purpose};
use bayou_log::{Action, Add, Cdc, DeletionVector};
use bayou_spark::plan::Partitions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Operator};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::expressions::{BinaryExpr, col, lit};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, PlanProperties, SendableRecordBatchStream,
    StatisticsArgs, StatisticsContext, collect,
};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::write::Staged;
use crate::{CommandContext, Error, Result, limits};

/// What a sink did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub added: Vec<Add>,
    /// Change files.
    pub changes: Vec<Add>,
    /// Ids of the files that were edited, and for those that stay, a new deletion vector and the
    /// number of rows stored.
    pub rewritten: Vec<u32>,
    pub vectors: Vec<(u32, DeletionVector, i64)>,
    /// The same, once the command has looked the ids up: the files as they were, and as they are.
    pub removed: Vec<Add>,
    pub marked: Vec<Add>,
    /// How many rows each clause of a rewrite applied to.
    pub rows_by_clause: Vec<i64>,
    /// Rows in `added`, and those of them that no clause applied to.
    pub rows_written: i64,
    pub rows_copied: i64,
    /// Files that the command did not have to read.
    pub files_pruned: i64,
    /// Column chunks of rewritten files.
    pub chunks_copied: i64,
    pub chunks_encoded: i64,
    /// When the first edit was known, in milliseconds from the sink's start.
    pub scan_millis: i64,
}

impl Outcome {
    /// The outcome of dropping whole files. Their rows are counted if the log knows them all.
    pub fn of_removing(removed: Vec<Add>) -> Self {
        let rows = removed.iter().try_fold(0, |sum: i64, add| sum.checked_add(add.live_records()?));
        Self { removed, rows_by_clause: rows.into_iter().collect(), ..Self::default() }
    }

    /// Files that leave the table, and do not merely get a new deletion vector.
    pub fn files_dropped(&self) -> i64 {
        self.removed.len().saturating_sub(self.marked.len()) as i64
    }

    pub fn bytes_dropped(&self) -> i64 {
        crate::job::total_size(&self.removed) - crate::job::total_size(&self.marked)
    }

    /// How many deletion vectors are added and removed, and how many files had one replaced.
    pub fn vector_counts(&self) -> [i64; 3] {
        let old: std::collections::HashSet<_> = self
            .removed
            .iter()
            .filter(|add| add.deletion_vector.is_some())
            .map(|add| &add.path)
            .collect();
        [
            self.marked.len(),
            old.len(),
            self.marked.iter().filter(|add| old.contains(&add.path)).count(),
        ]
        .map(|count| count as i64)
    }

    pub fn into_actions(self, now: i64) -> Vec<Action> {
        let removes = self.removed.iter().map(|add| Action::Remove(add.remove(now, true)));
        let adds = self.marked.into_iter().chain(self.added).map(Action::Add);
        let change = |Add { path, partition_values, size, .. }| {
            Action::Cdc(Cdc { path, partition_values, size })
        };
        removes.chain(adds).chain(self.changes.into_iter().map(change)).collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.vectors.extend(other.vectors);
        self.removed.extend(other.removed);
        self.marked.extend(other.marked);
        self.added.extend(other.added);
        self.rewritten.extend(other.rewritten);
        self.rows_by_clause.resize(self.rows_by_clause.len().max(other.rows_by_clause.len()), 0);
        self.rows_by_clause
            .iter_mut()
            .zip(other.rows_by_clause)
            .for_each(|(sum, rows)| *sum += rows);
        self.rows_written += other.rows_written;
        self.rows_copied += other.rows_copied;
        self.files_pruned += other.files_pruned;
        self.chunks_copied += other.chunks_copied;
        self.chunks_encoded += other.chunks_encoded;
        self.scan_millis = self.scan_millis.max(other.scan_millis);
    }
}

#[async_trait]
pub trait Sink: Any + fmt::Debug + Send + Sync {
    /// Takes in one task's share of the input.
    async fn consume(
        self: Arc<Self>,
        rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome>;
}

/// For each task, one row: the outcome as JSON.
#[derive(Clone)]
pub struct SinkExec(pub Arc<dyn Sink>);

impl SinkExec {
    pub fn over(input: Plan, sink: Arc<dyn Sink>) -> Result<Plan> {
        Ok(node(Self(sink), vec![input])?)
    }
}

fn outcome_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("outcome", DataType::Utf8, false)]))
}

impl Body for SinkExec {
    const NAME: &str = "SinkExec";
    const KEEPS_COUNT: bool = false;

    fn properties(&self, inputs: &[Plan]) -> EngineResult<Arc<PlanProperties>> {
        Ok(unknown(outcome_schema(), partitions(first(inputs)?)))
    }

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let (rows, sink) = (first(inputs)?.execute(partition, context.clone())?, self.0.clone());
        let outcome = stream::once(async move {
            let text =
                serde_json::to_string(&sink.consume(rows, context).await?).map_err(Error::from)?;
            Ok(RecordBatch::try_new(
                outcome_schema(),
                vec![Arc::new(StringArray::from(vec![text]))],
            )?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(outcome_schema(), outcome)))
    }
}

pub fn properties(schema: SchemaRef, tasks: usize) -> Arc<PlanProperties> {
    let (equivalences, partitioning) =
        (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(tasks));
    Arc::new(PlanProperties::new(
        equivalences,
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// Plans the rows for a write: in one task if they are few, so that they make few files.
pub async fn input(plan: &LogicalPlan, one_task: bool, cx: CommandContext<'_>) -> Result<Plan> {
    let (logical, plan) = (plan, cx.engine.plan(plan, Purpose::Write).await?);
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    let is_small = statistics.num_rows.get_value().map(|&rows| rows <= limits::SMALL_INPUT_ROWS);
    let (tasks, options) = (plan.output_partitioning().partition_count(), cx.options);
    if let Some(Partitions::RoundRobin(count)) = options.partitions
        && is_small != Some(false)
        && !one_task
        && let Some(round_robin) = round_robin(logical, count, cx).await?
    {
        return Ok(round_robin);
    }
    let most = options.partitions.map_or(tasks, Partitions::count);
    let unites = tasks > 1 && (is_small == Some(true) || one_task || tasks > most);
    Ok(if unites { Arc::new(CoalescePartitionsExec::new(plan)) } else { plan })
}

/// The rows of `plan`, spread round-robin, if they prove to be few.
async fn round_robin(
    plan: &LogicalPlan,
    tasks: usize,
    cx: CommandContext<'_>,
) -> Result<Option<Plan>> {
    let few =
        LogicalPlanBuilder::from(plan.clone()).limit(0, Some(limits::SMALL_INPUT_ROWS + 1))?;
    let plan = cx.engine.plan(&few.build()?, Purpose::Write).await?;
    let schema = plan.schema();
    let batches = collect(plan, cx.engine.task_context()).await?;
    if batches.iter().map(RecordBatch::num_rows).sum::<usize>() > limits::SMALL_INPUT_ROWS {
        return Ok(None);
    }
    let tasks = tasks.clamp(1, limits::ROUND_ROBIN_PARTITIONS);
    let (mut shares, mut first) = (vec![Vec::new(); tasks], 0);
    for batch in &batches {
        for turn in 0..tasks.min(batch.num_rows()) {
            let rows = UInt64Array::from_iter_values(
                (turn..batch.num_rows()).step_by(tasks).map(|row| row as u64),
            );
            shares[(first + turn) % tasks].push(take_record_batch(batch, &rows)?);
        }
        first += batch.num_rows();
    }
    Ok(Some(MemorySourceConfig::try_new_exec(&shares, schema, None)?))
}

/// The rows of `plan` in `tasks`, each with all of those whose `column` is the same above `shift`.
pub fn routed(plan: Plan, column: &str, shift: u32, tasks: usize) -> Result<Plan> {
    let (key, shift) = (col(column, &plan.schema())?, lit(u64::from(shift)));
    let route = Arc::new(BinaryExpr::new(key, Operator::BitwiseShiftRight, shift));
    Ok(Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(vec![route], tasks))?))
}

/// Runs sinks, `at_once` at a time. If one fails, the files that any of them wrote are deleted.
pub async fn run(
    sinks: Vec<Plan>,
    at_once: usize,
    staged: &Staged,
    cx: CommandContext<'_>,
) -> Result<Outcome> {
    let (context, cluster) = (cx.engine.task_context(), cx.engine.cluster());
    if let Some((explained, cluster)) = cx.options.explained.as_ref().zip(cluster.as_ref()) {
        let first = sinks.into_iter().next().map(|sink| cluster.place(sink));
        return Err(explained.end(first.transpose()?.as_ref()));
    }
    let run = |sink| match cluster.clone() {
        Some(cluster) => run_on(cluster, sink, staged, context.clone()).boxed(),
        None => outcomes(sink, context.clone()).boxed(),
    };
    let runs: Vec<_> = sinks.into_iter().map(run).collect();
    let absorb = |mut sum: Outcome, outcomes: Vec<Outcome>| {
        outcomes.into_iter().for_each(|outcome| sum.absorb(outcome));
        std::future::ready(Ok(sum))
    };
    let outcome =
        stream::iter(runs).buffer_unordered(at_once).try_fold(Outcome::default(), absorb).await;
    staged.or_discard(outcome).await
}

/// The outcomes are those of each task's last attempt, so no other attempt's file is committed.
async fn run_on(
    cluster: Arc<dyn Cluster>,
    sink: Plan,
    staged: &Staged,
    context: Arc<TaskContext>,
) -> Result<Vec<Outcome>> {
    staged.written_elsewhere(outcomes(cluster.place(sink)?, context)).await
}

async fn outcomes(sink: Plan, context: Arc<TaskContext>) -> Result<Vec<Outcome>> {
    let batches = SpawnedTask::spawn(collect(sink, context)).await??;
    let texts = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten();
    Ok(texts.map(serde_json::from_str).collect::<Result<_, _>>()?)
}
