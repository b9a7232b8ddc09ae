//! Streams rows through a UDF from tables to tables. Groups come from a sort, which can spill.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{Distribution, PlanProperties};
use futures::{StreamExt, TryStreamExt, future};

use super::{Function, MapLayout, numbered_columns};
use crate::Plan;
use crate::operator::{Body, first, partitions, unknown};

#[derive(Clone)]
pub struct MapExec {
    pub function: Function,
    pub layout: MapLayout,
    pub schema: SchemaRef,
}

impl MapLayout {
    fn key_columns(&self) -> Range<usize> {
        self.tables..self.tables + self.keys.unwrap_or(0)
    }
}

fn columns(input: &Plan, positions: Range<usize>) -> Vec<Arc<dyn PhysicalExpr>> {
    let schema = input.schema();
    let fields = schema.fields().iter().enumerate().filter(|(at, _)| positions.contains(at));
    fields.map(|(at, field)| Arc::new(Column::new(field.name(), at)) as _).collect()
}

impl Body for MapExec {
    const NAME: &str = "PythonMapExec";
    const KEEPS_COUNT: bool = false;
    const WANTS_CORES: bool = true;

    fn detail(&self) -> Option<String> {
        Some(format!("{:?}", self.function))
    }

    fn properties(&self, inputs: &[Plan]) -> Result<Arc<PlanProperties>> {
        Ok(unknown(self.schema.clone(), partitions(first(inputs)?)))
    }

    fn distribution(&self, inputs: &[Plan], input: usize) -> Distribution {
        match self.layout.keys {
            Some(1..) => {
                Distribution::KeyPartitioned(columns(&inputs[input], self.layout.key_columns()))
            }
            None if !self.layout.is_whole => Distribution::UnspecifiedDistribution,
            _ => Distribution::SinglePartition,
        }
    }

    fn ordering(&self, input: &Plan) -> Option<LexOrdering> {
        let keys = self.layout.key_columns();
        let rest = columns(input, keys.end..usize::MAX).into_iter().zip(&self.layout.order);
        let rest = rest.map(|(column, options)| PhysicalSortExpr::new(column, *options));
        LexOrdering::new(
            columns(input, keys).into_iter().map(PhysicalSortExpr::new_default).chain(rest),
        )
    }

    fn execute(
        &self,
        inputs: &[Plan],
        part: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (layout, input) = (self.layout.clone(), first(inputs)?.execute(part, context)?);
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
        let schema = self.schema.clone();
        let output = Arc::clone(&self.function.runner).map(input.boxed()).map(move |batch| {
            Ok(RecordBatch::try_new(Arc::clone(&schema), batch?.columns().to_vec())?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), output)))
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
