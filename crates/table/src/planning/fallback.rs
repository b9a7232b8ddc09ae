//! A plan that gives way to another if it runs out of memory before its first rows.
//!
//! A hash join builds its whole table before it gives a row. So once every stream has a batch, the
//! tables are known to fit, and until then nothing has been seen that would have to be taken back.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use datafusion::common::Statistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
    PlanProperties, StatisticsArgs, execute_stream_partitioned,
};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::with_sorting_joins;
use crate::{Error, limits};

type Batches = BoxStream<'static, Result<arrow::array::RecordBatch>>;
type Streams = Mutex<Vec<Vec<Batches>>>;

#[derive(Clone)]
pub struct FallbackExec(Arc<Plans>);

struct Plans {
    first: Arc<dyn ExecutionPlan>,
    logical: LogicalPlan,
    state: SessionState,
    /// The plan that gives the rows, for EXPLAIN ANALYZE to show.
    running: OnceLock<Arc<dyn ExecutionPlan>>,
    started: OnceCell<Result<Streams, Arc<DataFusionError>>>,
}

impl FallbackExec {
    pub fn new(first: Arc<dyn ExecutionPlan>, logical: LogicalPlan, state: SessionState) -> Self {
        Self(Arc::new(Plans {
            first,
            logical,
            state,
            running: OnceLock::new(),
            started: OnceCell::new(),
        }))
    }
}

impl Plans {
    async fn stream(self: Arc<Self>, index: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let start = || async { self.start(context).await.map_err(Arc::new) };
        let streams = self.started.get_or_init(start).await.as_ref()?;
        let mut streams = streams.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(stream::select_all(streams.get_mut(index).map(std::mem::take).unwrap_or_default())
            .boxed())
    }

    fn second_state(&self) -> SessionState {
        let mut state = with_sorting_joins(self.state.clone());
        // The rows are likely wide, and a merge of sorted runs holds a batch of each.
        let rows = state.config().batch_size().div_ceil(limits::FALLBACK_BATCH_DIVISOR);
        *state.config_mut() = state.config().clone().with_batch_size(rows);
        state
    }

    async fn start(&self, context: Arc<TaskContext>) -> Result<Streams> {
        // A copy, because a join keeps its table for as long as its plan lives.
        let mut plan = reset_plan_states(self.first.clone())?;
        let streams = execute_stream_partitioned(plan.clone(), context)?;
        let streams = match try_join_all(streams.into_iter().map(with_first_batch)).await {
            Err(error) if is_out_of_memory(&error) => {
                let state = self.second_state();
                plan = state.create_physical_plan(&self.logical).await?;
                let streams = execute_stream_partitioned(plan.clone(), state.task_ctx())?;
                streams.into_iter().map(StreamExt::boxed).collect()
            }
            streams => streams?,
        };
        self.running.get_or_init(|| plan);
        let count = self.first.output_partitioning().partition_count().max(1);
        let mut dealt: Vec<_> = (0..count).map(|_| Vec::new()).collect();
        streams.into_iter().enumerate().for_each(|(index, rows)| dealt[index % count].push(rows));
        Ok(Mutex::new(dealt))
    }
}

pub fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// A sink's plan as it is tried first, for a caller that starts the sink over by itself.
pub fn first_choice(sink: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    chosen(sink, |plans| plans.first.clone())
}

/// The plan to try next, if there is one.
pub async fn second_choice(sink: Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let mut below = std::iter::successors(Some(&sink), |node| node.children().first().copied());
    let found = below.find_map(|node| node.downcast_ref::<FallbackExec>().cloned());
    let Some(FallbackExec(plans)) = found else { return Ok(None) };
    let second = plans.second_state().create_physical_plan(&plans.logical).await?;
    chosen(sink.clone(), |_| second.clone()).map(Some)
}

fn chosen(
    sink: Arc<dyn ExecutionPlan>,
    choose: impl Fn(&Plans) -> Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let chosen = sink.transform_down(|node| {
        Ok(match node.downcast_ref::<FallbackExec>() {
            Some(both) => Transformed::new(choose(&both.0), true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    });
    Ok(chosen?.data)
}

async fn with_first_batch(mut rows: SendableRecordBatchStream) -> Result<Batches> {
    let task = SpawnedTask::spawn(async move {
        Ok(match rows.try_next().await? {
            Some(first) => stream::iter([Ok(first)]).chain(rows).boxed(),
            None => stream::empty().boxed(),
        })
    });
    task.await.map_err(Error::from)?
}

impl fmt::Debug for FallbackExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FallbackExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FallbackExec {
    fn name(&self) -> &str {
        "FallbackExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.first.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![self.0.running.get().unwrap_or(&self.0.first)]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let first = children.pop().ok_or_else(|| Error::internal("a fallback needs a plan"))?;
        Ok(Arc::new(Self::new(first, self.0.logical.clone(), self.0.state.clone())))
    }

    fn execute(
        &self,
        index: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = stream::once(self.0.clone().stream(index, context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs.first().cloned().ok_or_else(|| Error::internal("a fallback needs a plan"))?)
    }
}
