//! Streams rows through a UDF from tables to tables. Groups come from a sort, which can spill.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, future};

use super::{Function, Layout, numbered_columns};
use crate::Plan;

#[derive(Debug)]
pub struct MapExec {
    input: Plan,
    function: Function,
    layout: Layout,
    properties: Arc<PlanProperties>,
}

impl Layout {
    fn key_columns(&self) -> Range<usize> {
        self.tables..self.tables + self.keys.unwrap_or(0)
    }
}

impl MapExec {
    pub fn new(input: Plan, function: Function, layout: Layout, schema: SchemaRef) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Self { input, function, layout, properties }
    }

    fn columns(&self, positions: Range<usize>) -> Vec<Arc<dyn PhysicalExpr>> {
        let schema = self.input.schema();
        let fields = schema.fields().iter().enumerate().filter(|(at, _)| positions.contains(at));
        fields.map(|(at, field)| Arc::new(Column::new(field.name(), at)) as _).collect()
    }
}

impl DisplayAs for MapExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.name(), self.function)
    }
}

impl ExecutionPlan for MapExec {
    fn name(&self) -> &str {
        "PythonMapExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match self.layout.keys {
            Some(1..) => Distribution::KeyPartitioned(self.columns(self.layout.key_columns())),
            None if !self.layout.is_whole => Distribution::UnspecifiedDistribution,
            _ => Distribution::SinglePartition,
        }])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let keys = self.layout.key_columns();
        let rest = self.columns(keys.end..usize::MAX).into_iter().zip(&self.layout.order);
        let rest = rest.map(|(column, options)| PhysicalSortExpr::new(column, *options));
        let keys = self.columns(keys).into_iter().map(PhysicalSortExpr::new_default);
        vec![LexOrdering::new(keys.chain(rest)).map(OrderingRequirements::from)]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.pop().ok_or_else(|| internal_datafusion_err!("a map has no input"))?;
        Ok(Arc::new(Self::new(input, self.function.clone(), self.layout.clone(), self.schema())))
    }

    fn execute(&self, part: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (layout, input) = (self.layout.clone(), self.input.execute(part, context)?);
        let mut groups = Groups::new(&input.schema(), layout.key_columns())?;
        let input = input.try_filter(|batch| future::ready(batch.num_rows() > 0));
        let input = input.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.truncate(layout.key_columns().end);
            if layout.keys.is_some() {
                let keys = columns.get(layout.key_columns()).unwrap_or_default();
                columns.push(Arc::new(groups.starts(keys, rows)?));
            }
            Ok(numbered_columns(columns, rows)?)
        });
        let schema = self.schema();
        let output = Arc::clone(&self.function.runner).map(input.boxed()).map(move |batch| {
            Ok(RecordBatch::try_new(Arc::clone(&schema), batch?.columns().to_vec())?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), output)))
    }
}

/// Finds where the keys change in a sorted stream.
struct Groups {
    converter: RowConverter,
    last: Option<OwnedRow>,
}

impl Groups {
    fn new(schema: &SchemaRef, keys: Range<usize>) -> Result<Self> {
        let fields = schema.fields().get(keys).unwrap_or_default().iter();
        let fields = fields.map(|field| SortField::new(field.data_type().clone()));
        Ok(Self { converter: RowConverter::new(fields.collect())?, last: None })
    }

    fn starts(&mut self, keys: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        if keys.is_empty() {
            return Ok(vec![false; rows].into());
        }
        let keys = self.converter.convert_columns(keys)?;
        let mut last = self.last.as_ref().map(OwnedRow::row);
        let starts: Vec<_> = keys.iter().map(|key| last.replace(key) != Some(key)).collect();
        self.last = last.map(|key| key.owned());
        Ok(starts.into())
    }
}
