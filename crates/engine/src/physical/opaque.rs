//! Passes rows on, and hides what DataFusion believes about them from the operator above.
//!
//! It can also give each row its *position*: its partition's number, then its place in that partition.
//! As a sort's last key, that keeps rows that tie in the order in which they came.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};
use futures::StreamExt;

use crate::Plan;

const POSITION: &str = "#position";
/// How many of a position's bits count the rows of one partition.
const ROW_BITS: u32 = 44;

#[derive(Debug)]
pub struct OpaqueExec {
    input: Plan,
    pub adds_positions: bool,
    /// All that it says of the rows.
    pub sorted_by: Option<LexOrdering>,
    properties: Arc<PlanProperties>,
}

impl OpaqueExec {
    pub fn over(input: Plan, adds_positions: bool, sorted_by: Option<LexOrdering>) -> Plan {
        let mut schema = input.schema();
        if adds_positions {
            let position = Arc::new(Field::new(POSITION, DataType::UInt64, false));
            let fields: Vec<_> = schema.fields().iter().cloned().chain([position]).collect();
            schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        }
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new_with_orderings(schema, sorted_by.clone()),
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Arc::new(Self { input, adds_positions, sorted_by, properties })
    }
}

/// The same rows, of which DataFusion believes nothing.
pub fn hidden(plan: Plan) -> Plan {
    let believed = plan.equivalence_properties();
    let is_plain = believed.oeq_class().is_empty()
        && believed.eq_group().is_empty()
        && believed.constraints().is_empty();
    if is_plain { plan } else { OpaqueExec::over(plan, false, None) }
}

impl DisplayAs for OpaqueExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match &self.sorted_by {
            Some(order) => write!(f, ": sorted_by=[{order}]"),
            None if self.adds_positions => write!(f, ": adds {POSITION}"),
            None => Ok(()),
        }
    }
}

impl ExecutionPlan for OpaqueExec {
    fn name(&self) -> &str {
        "OpaqueExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.pop().ok_or_else(|| internal_datafusion_err!("an input is lost"))?;
        Ok(Self::over(input, self.adds_positions, self.sorted_by.clone()))
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(part, context)?;
        if !self.adds_positions {
            return Ok(batches);
        }
        let (schema, mut next) = (self.schema(), (part as u64) << ROW_BITS);
        let batches = batches.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(UInt64Array::from_iter_values(next..next + rows as u64)));
            next += rows as u64;
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn child_stats_requests(&self, part: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(part)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = inputs.first().map_or_else(Statistics::default, |it| (**it).clone());
        let width = self.schema().fields().len();
        statistics.column_statistics.resize(width, ColumnStatistics::new_unknown());
        Ok(Arc::new(statistics))
    }
}
