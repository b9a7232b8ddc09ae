//! Runs within the memory limit those of DataFusion's operators that would hold all of their input,
//! or make batches of any size.
//!
//! Each is planned as usual, and then wrapped in a node that looks the same and runs in another way.
//! A sort that keeps very many first rows becomes a whole sort, which can spill.

pub(crate) mod batches;
mod given;
mod join;
pub(crate) mod ranks;
mod rebatched;
pub(crate) mod totals;
mod unnest;
mod window;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::OrderingRequirements;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan,
    InputDistributionRequirements, PhysicalExpr, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs,
};
use futures::{Stream, TryStreamExt};

use self::join::Joining;
use self::ranks::Ranks;
use self::rebatched::{Coalesced, Fitted};
use self::totals::Totals;
use self::unnest::Unnest;
use self::window::Window;
use crate::{Plan, Result, limits};

/// The last physical rule.
pub(crate) fn bound_memory(plan: Plan, config: &ConfigOptions) -> EngineResult<Plan> {
    let most = usize::from(config.execution.batch_size) * limits::TOP_BATCHES;
    let rewrite = |node: Plan| match (node.downcast_ref::<SortExec>(), node.fetch()) {
        (Some(sort), Some(rows)) if rows > most => {
            let whole = SortExec::new(sort.expr().clone(), sort.input().clone())
                .with_preserve_partitioning(sort.preserve_partitioning());
            Arc::new(LocalLimitExec::new(bounded(Arc::new(whole)), rows))
        }
        _ => bounded(node),
    };
    Ok(plan.transform_up(|node| Ok(Transformed::yes(rewrite(node))))?.data)
}

/// An operator with the same rows, which is wrapped if it needs to be.
fn bounded(planned: Plan) -> Plan {
    let run: Box<dyn Run> = match &planned {
        plan if let Some(join) = Joining::of(plan) => Box::new(join),
        plan if let Some(totals) = Totals::of(plan) => Box::new(totals),
        plan if let Some(window) = Window::of(plan) => Box::new(window),
        plan if let Some(ranks) = Ranks::of(plan) => Box::new(ranks),
        plan if let Some(unnest) = Unnest::of(plan) => Box::new(unnest),
        plan if let Some(fitted) = Fitted::of(plan) => Box::new(fitted),
        plan if let Some(coalesced) = Coalesced::of(plan) => Box::new(coalesced),
        _ => return planned,
    };
    Arc::new(BoundedExec { planned, run, metrics: ExecutionPlanMetricsSet::new() })
}

/// The operator that was given to [`bounded`].
pub fn as_planned(operator: &Plan) -> &Plan {
    operator.downcast_ref::<BoundedExec>().map_or(operator, |wrapper| &wrapper.planned)
}

trait Run: Send + Sync {
    /// What EXPLAIN adds to the line of the planned operator.
    fn detail(&self) -> &str {
        ""
    }

    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream>;

    /// Those of an operator that does the work, in place of any that it records itself.
    fn metrics(&self) -> Option<MetricsSet> {
        None
    }
}

fn rows_of(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.map_err(DataFusionError::from)))
}

struct BoundedExec {
    planned: Plan,
    run: Box<dyn Run>,
    metrics: ExecutionPlanMetricsSet,
}

impl fmt::Debug for BoundedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt(f)
    }
}

impl DisplayAs for BoundedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.fmt_as(format, f)?;
        f.write_str(self.run.detail())
    }
}

impl ExecutionPlan for BoundedExec {
    fn name(&self) -> &str {
        self.planned.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.planned.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.planned.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.planned.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.planned.required_input_ordering()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        self.planned.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> EngineResult<Plan> {
        let anew = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        self.planned.clone().replace_children(children, anew).map(bounded)
    }

    /// Before each round of a recursion, a sort must forget the last row of its top.
    fn reset_state(self: Arc<Self>) -> EngineResult<Plan> {
        self.planned.clone().reset_state().map(bounded)
    }

    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        Ok(self.run.stream(stream, context, &self.metrics)?)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.run.metrics().or_else(|| Some(self.metrics.clone_inner()))
    }

    fn child_stats_requests(&self, stream: Option<usize>) -> Vec<ChildStats> {
        self.planned.child_stats_requests(stream)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> EngineResult<Arc<Statistics>> {
        self.planned.statistics_from_inputs(inputs, args)
    }
}
