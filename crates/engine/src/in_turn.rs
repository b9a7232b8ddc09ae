//! Reads a plan's partitions one after another. A union has several even on one core.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use bayou_types::batch::{batch_of, memory_size};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use crate::Plan;
use crate::limits::READ_AHEAD_BYTES;

#[derive(Clone, Debug)]
pub struct InTurnExec {
    input: Plan,
    /// Positions among the input's columns. The one past them is the row's number.
    kept: Vec<usize>,
    /// Whether it shows no input, so that the optimizer leaves that as it is.
    is_closed: bool,
    /// How many partitions are read at once.
    readers: usize,
    properties: Arc<PlanProperties>,
}

impl InTurnExec {
    pub fn numbering(input: Plan, schema: SchemaRef, kept: Vec<usize>, readers: usize) -> Self {
        Self { is_closed: true, readers, ..Self::new(input, schema, kept) }
    }

    pub fn over(input: Plan) -> Plan {
        let schema = input.schema();
        let all = (0..schema.fields().len()).collect();
        Arc::new(Self::new(input, schema, all))
    }

    fn new(input: Plan, schema: SchemaRef, kept: Vec<usize>) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Self { input, kept, is_closed: false, readers: 1, properties }
    }
}

impl DisplayAs for InTurnExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InTurnExec {
    fn name(&self) -> &str {
        "InTurnExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        if self.is_closed { Vec::new() } else { vec![&self.input] }
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let Some(input) = children.pop() else { return Ok(self) };
        Ok(Arc::new(Self { input, ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (input, kept, schema) = (Arc::clone(&self.input), self.kept.clone(), self.schema());
        let partitions = stream::iter(0..input.output_partitioning().partition_count());
        let batches = partitions.map(move |part| input.execute(part, Arc::clone(&context)));
        let batches = match self.readers.min(self.input.output_partitioning().partition_count()) {
            0 | 1 => batches.map_ok(StreamExt::boxed).left_stream(),
            readers => batches.map_ok(read_ahead).try_buffered(readers).right_stream(),
        };
        let mut next = 0;
        let batches = batches.try_flatten().map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(Int64Array::from_iter_values((next..).take(rows))));
            next += rows as i64;
            let columns = kept.iter().map(|at| columns.get(*at).cloned()).collect::<Option<_>>();
            let columns = columns.ok_or_else(|| internal_datafusion_err!("a column is lost"))?;
            Ok(batch_of(Arc::clone(&schema), columns, rows)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// The same rows, of which a task of their own reads the first.
fn read_ahead(
    mut rows: SendableRecordBatchStream,
) -> impl Future<Output = Result<BoxStream<'static, Result<RecordBatch>>>> {
    let task = SpawnedTask::spawn(async move {
        let (mut first, mut bytes) = (Vec::new(), 0);
        while bytes < READ_AHEAD_BYTES && first.last().is_none_or(Result::is_ok) {
            let Some(batch) = rows.next().await else { return stream::iter(first).boxed() };
            bytes += batch.as_ref().map_or(0, memory_size);
            first.push(batch);
        }
        stream::iter(first).chain(rows).boxed()
    });
    task.map_err(|error| DataFusionError::ExecutionJoin(error.into()))
}

/// The last physical rule. It opens what was closed, for those who ask which files a plan reads,
/// and on one core it has all partitions read in turn.
pub fn read_in_turn(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let is_single = config.execution.target_partitions == 1;
    let plan = plan.transform_up(|node| {
        if let Some(closed) = node.downcast_ref::<InTurnExec>() {
            let open = InTurnExec { is_closed: false, ..closed.clone() };
            return Ok(Transformed::yes(Arc::new(open) as Plan));
        }
        Ok(match node.downcast_ref::<CoalescePartitionsExec>().filter(|_| is_single) {
            Some(merge) => Transformed::yes(in_place_of(merge)),
            None => Transformed::no(node),
        })
    });
    let plan = plan?.data;
    let is_split = plan.output_partitioning().partition_count() > 1;
    Ok(if is_single && is_split { InTurnExec::over(plan) } else { plan })
}

fn in_place_of(merge: &CoalescePartitionsExec) -> Plan {
    let all = InTurnExec::over(Arc::clone(merge.input()));
    match merge.fetch() {
        Some(most) => Arc::new(GlobalLimitExec::new(all, 0, Some(most))),
        None => all,
    }
}
