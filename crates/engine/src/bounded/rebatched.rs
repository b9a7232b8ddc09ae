//! Operators that cut their own batches, which DataFusion does by rows alone.

use std::sync::Arc;

use bayou_types::batch::mean_width;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::Boundedness;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, PlanProperties, ReplaceChildrenOptions};
use futures::future::try_join_all;
use futures::{TryFutureExt, TryStreamExt};

use super::batches::{coalesced, fitted, peek, split, unlimited, varies_in_width};
use super::given::Given;
use super::{Run, rows_of};
use crate::operator::{self, Body, partitions};
use crate::{Plan, Result};

fn over(operator: &Plan, input: Plan) -> EngineResult<Plan> {
    let same = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    operator.clone().replace_children(vec![input], same)
}

/// A sort or a grouping, which takes its batch size from the width of its first rows.
#[derive(Clone)]
pub struct Fitted {
    input: Plan,
    given: Given,
    operator: Plan,
}

impl Fitted {
    pub fn of(plan: &Plan) -> Option<Self> {
        let groups =
            plan.downcast_ref().is_some_and(|it: &AggregateExec| !it.group_expr().is_empty());
        let sorts = plan.is::<SortExec>() || plan.is::<SortPreservingMergeExec>();
        let input = (*plan.children().first().filter(|_| groups || sorts)?).clone();
        varies_in_width(&input.schema()).then_some(())?;
        let given = Given::new(input.schema(), partitions(&input)).ok()?;
        Some(Self { operator: over(plan, given.plan.clone()).ok()?, input, given })
    }

    async fn start(
        self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batch_rows = context.session_config().batch_size();
        let input =
            |at| self.input.execute(at, context.clone()).map(|it| peek(split(it), batch_rows));
        let inputs = match partitions(&self.input) {
            count if count == partitions(&self.operator) => vec![(stream, input(stream)?.await?)],
            count => {
                let start = |at| async move { Ok((at, SpawnedTask::spawn(input(at)?).await??)) };
                let started: Result<_> = try_join_all((0..count).map(start)).await;
                started?
            }
        };
        let mut width = 0;
        for (at, (first, rows)) in inputs {
            width = mean_width(&first).max(width);
            self.given.put(at, rows);
        }
        let merges = self.operator.is::<SortPreservingMergeExec>();
        let context = if merges { unlimited(&context) } else { context };
        Ok(self.operator.execute(stream, fitted(context, &self.input.schema(), width))?)
    }
}

impl Run for Fitted {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let rows = self.clone().start(stream, context).map_ok(TryStreamExt::err_into);
        Ok(rows_of(self.operator.schema(), rows.try_flatten_stream()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}

/// A filter or a repartition, whose small batches we put together in its place.
pub struct Coalesced(Plan);

impl Coalesced {
    pub fn of(plan: &Plan) -> Option<Self> {
        let operator = match plan.downcast_ref::<FilterExec>() {
            _ if !varies_in_width(&plan.schema()) => return None,
            Some(filter) => Arc::new(filter.with_batch_size(1).ok()?),
            None => {
                let input = plan.downcast_ref::<RepartitionExec>()?.input().clone();
                over(plan, operator::node(Unbounded, vec![input]).ok()?).ok()?
            }
        };
        Some(Self(operator))
    }
}

impl Run for Coalesced {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let batch_rows = context.session_config().batch_size();
        Ok(coalesced(self.0.execute(stream, context)?, batch_rows))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }
}

/// A repartition holds back no rows of an input that says that it may never end.
#[derive(Clone)]
struct Unbounded;

impl Body for Unbounded {
    const NAME: &str = "UnboundedExec";

    fn properties(&self, inputs: &[Plan]) -> EngineResult<Arc<PlanProperties>> {
        let known = PlanProperties::clone(operator::first(inputs)?.properties());
        Ok(known
            .with_boundedness(Boundedness::Unbounded { requires_infinite_memory: false })
            .into())
    }
}
