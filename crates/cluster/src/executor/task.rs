//! Runs one task: opens its steps, and hands the plan to Ballista's writer of shuffles.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use bayou_engine::operator::{Body, first, node};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::Plan;
use crate::codec::{FunctionCodec, opened};
use crate::failure::{REFUSED_RERUN, sent};

#[derive(Clone)]
pub struct TaskEngine {
    pub codec: FunctionCodec,
    /// Has the deep stacks that plans need, and keeps their work from delaying heartbeats.
    pub workers: Handle,
    /// Ends every task.
    pub stop: CancellationToken,
    /// Told when a task starts or ends.
    pub stirred: Arc<Notify>,
}

impl ExecutionEngine for TaskEngine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        _: usize,
        outputs: Vec<usize>,
        writer: Plan,
        folder: &str,
        _: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        self.stirred.notify_one();
        let (engine, folder) = (self.clone(), folder.to_owned());
        Ok(Arc::new(Task { engine, job, stage, outputs, writer, folder }))
    }
}

#[derive(Clone)]
struct Task {
    engine: TaskEngine,
    job: JobId,
    stage: usize,
    outputs: Vec<usize>,
    writer: Plan,
    folder: String,
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        if !is_first_run(&context) {
            return Err(DataFusionError::Execution(REFUSED_RERUN.to_owned()));
        }
        // Ballista cancels a task by dropping this future, but its writer would go on without it.
        let cancelled = self.engine.stop.child_token();
        let _cancels = cancelled.clone().drop_guard();
        let stop = cancelled.clone().cancelled_owned();
        let work = bayou_engine::turn::stopping_at(stop, self.clone().run(task, cancelled));
        let written = self.engine.workers.spawn(work).await;
        self.engine.stirred.notify_one();
        let written = written.map_err(|panic| DataFusionError::ExecutionJoin(panic.into()));
        let written = written.flatten().map_err(sent)?;
        let rows: u64 = written.iter().map(|part| part.num_rows).sum();
        let bytes: u64 = written.iter().map(|part| part.num_bytes).sum();
        tracing::info!(job = %self.job, stage = self.stage, task, rows, bytes, "finished a task");
        Ok(written)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

impl Task {
    async fn run(
        self,
        task: usize,

        cancelled: CancellationToken,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let Self { engine, job, stage, outputs, writer, folder } = self;
        let steps = first(&writer.children().into_iter().cloned().collect::<Vec<_>>())?.clone();

        let plan = node(Watched(cancelled), vec![opened(steps, &engine.codec)?])?;
        let (writer, context) =
            (replace_children_if_necessary(writer, vec![plan])?, engine.codec.context);
        let config = context.session_config();
        let stage = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, outputs, writer, &folder, config)?;
        stage.execute_query_stage(task, context).await
    }
}

/// A task's name is `TID job/stage.attempt/task.attempt`.
fn is_first_run(context: &TaskContext) -> bool {
    let name = context.task_id().unwrap_or_default();
    name.rsplit('/').nth(1).is_some_and(|stage| stage.ends_with(".0"))
}

/// Ends its input with an error once the task is cancelled, and readies errors for the driver.
#[derive(Clone)]
struct Watched(CancellationToken);

impl Body for Watched {
    const NAME: &str = "WatchedExec";

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = first(inputs)?.execute(partition, context).map_err(sent)?;
        let (schema, cancelled) = (rows.schema(), self.0.clone());
        let rows = stream::unfold(Some(rows), move |rows| {
            let cancelled = cancelled.clone();
            async move {
                let mut rows = rows?;
                match cancelled.run_until_cancelled(rows.next()).await {
                    Some(batch) => Some((batch?.map_err(sent), Some(rows))),
                    None => Some((Err(DataFusionError::Execution("cancelled".into())), None)),
                }
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.fuse())))
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a task of stage {} of job {}", self.stage, self.job)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
