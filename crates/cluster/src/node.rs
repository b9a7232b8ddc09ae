//! The part of DataFusion's plan nodes that all of this crate's have in common.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PhysicalExpr, PlanProperties, StatisticsArgs,
};

use crate::Plan;

/// What is particular to a node. Unless it says otherwise, it passes on its one input.
pub trait Body: Clone + fmt::Display + Send + Sync + 'static {
    const NAME: &str;

    fn properties(&self, inputs: &[Plan]) -> Result<Arc<PlanProperties>> {
        Ok(first(inputs)?.properties().clone())
    }

    /// Whether each of its streams reads all of an input.
    fn reads_whole(&self, _input: usize) -> bool {
        false
    }

    fn execute(
        &self,
        inputs: &[Plan],
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        first(inputs)?.execute(stream, context)
    }
}

pub fn first(inputs: &[Plan]) -> Result<&Plan> {
    inputs.first().ok_or_else(|| DataFusionError::Internal("a node lacks its input".into()))
}

pub fn streams(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}

/// Of streams about whose rows nothing is known.
pub fn unknown(schema: SchemaRef, streams: usize) -> Arc<PlanProperties> {
    dealt(EquivalenceProperties::new(schema), streams)
}

/// Of streams among which the rows are dealt in no known way.
pub fn dealt(known: EquivalenceProperties, streams: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(streams);
    Arc::new(PlanProperties::new(known, partitioning, EmissionType::Both, Boundedness::Bounded))
}

pub struct Node<B> {
    body: B,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

pub fn node<B: Body>(body: B, inputs: Vec<Plan>) -> Result<Plan> {
    Ok(Arc::new(Node { properties: body.properties(&inputs)?, body, inputs }))
}

pub fn body_of<B: Body>(plan: &Plan) -> Option<&B> {
    plan.downcast_ref::<Node<B>>().map(|node| &node.body)
}

impl<B: Body> fmt::Debug for Node<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", B::NAME, self.body)
    }
}

impl<B: Body> DisplayAs for Node<B> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl<B: Body> ExecutionPlan for Node<B> {
    fn name(&self) -> &str {
        B::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let needed = |input| match self.body.reads_whole(input) {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        };
        InputDistributionRequirements::new((0..self.inputs.len()).map(needed).collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        node(self.body.clone(), inputs)
    }

    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.body.execute(&self.inputs, stream, context)
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        self.inputs.iter().map(|_| ChildStats::At(None)).collect()
    }

    /// The number of rows decides how a write is split, and which joins sort.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = inputs.first().map(|input| input.num_rows.to_inexact()).unwrap_or_default();
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
