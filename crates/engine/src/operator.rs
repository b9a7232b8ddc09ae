//! A physical operator, without the parts of DataFusion's `ExecutionPlan` that are always the same.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PhysicalExpr, PlanProperties, StatisticsArgs,
};

use crate::Plan;

/// What is particular to a node. Unless it says otherwise, it passes on its one input.
pub trait Body: Clone + Send + Sync + 'static {
    const NAME: &str;
    /// Whether it gives about as many rows as its first input. That count decides how a write is
    /// split, and which joins sort.
    const KEEPS_COUNT: bool = true;
    const KEEPS_ORDER: bool = false;
    /// Whether it is worth spreading its input over more cores.
    const WANTS_CORES: bool = false;

    /// What EXPLAIN shows after its name.
    fn detail(&self) -> Option<String> {
        None
    }

    /// What it says of its rows, whatever its inputs do.
    fn statistics(&self) -> Option<Arc<Statistics>> {
        None
    }

    fn properties(&self, inputs: &[Plan]) -> Result<Arc<PlanProperties>> {
        Ok(first(inputs)?.properties().clone())
    }

    fn distribution(&self, _inputs: &[Plan], _input: usize) -> Distribution {
        Distribution::UnspecifiedDistribution
    }

    /// The order that it needs of an input.
    fn ordering(&self, _input: &Plan) -> Option<LexOrdering> {
        None
    }

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        first(inputs)?.execute(partition, context)
    }
}

pub fn first(inputs: &[Plan]) -> Result<&Plan> {
    inputs.first().ok_or_else(|| DataFusionError::Internal("a node lacks its input".into()))
}

pub fn partitions(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}

/// Of partitions about whose rows nothing is known.
pub fn unknown(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    spread(EquivalenceProperties::new(schema), partitions)
}

/// Of partitions among which the rows are spread in no known way.
pub fn spread(known: EquivalenceProperties, partitions: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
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
        f.write_str(B::NAME)?;
        self.body.detail().map_or(Ok(()), |detail| write!(f, ": {detail}"))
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
        let needed = |input| self.body.distribution(&self.inputs, input);
        InputDistributionRequirements::new((0..self.inputs.len()).map(needed).collect())
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.inputs.iter().map(|input| self.body.ordering(input).map(Into::into)).collect()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![B::KEEPS_ORDER; self.inputs.len()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        let is_free = |input| {
            !matches!(self.body.distribution(&self.inputs, input), Distribution::SinglePartition)
        };
        (0..self.inputs.len()).map(|input| B::WANTS_CORES && is_free(input)).collect()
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
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.body.execute(&self.inputs, partition, context)
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        let request = |_| self.body.statistics().map_or(ChildStats::At(None), |_| ChildStats::Skip);
        self.inputs.iter().map(request).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        if let Some(own) = self.body.statistics() {
            return Ok(own);
        }
        let rows = inputs
            .first()
            .filter(|_| B::KEEPS_COUNT)
            .map(|input| input.num_rows.to_inexact())
            .unwrap_or_default();
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
