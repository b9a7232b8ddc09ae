//! Makes a row of each element of a list, a batch at a time. DataFusion's operator makes all the rows
//! of one list at once, each with a copy of the other columns.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use bayou_types::batch::{batch_of, fitting_rows, repeated_width};
use datafusion::common::NullHandling;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::unnest::UnnestExec;
use futures::{TryStreamExt, stream};
use itertools::Itertools;

use super::{Run, rows_of};
use crate::{Error, Plan, Result};

#[derive(Clone)]
pub struct Unnest {
    input: Plan,
    /// The columns that are expanded, in step.
    lists: Vec<usize>,
    /// Whether a row without elements is kept, with NULL for them.
    is_outer: bool,
    schema: SchemaRef,
}

fn length(list: &ListArray, row: usize) -> u32 {
    if list.is_null(row) { 0 } else { list.value_length(row) as u32 }
}

impl Unnest {
    pub fn of(plan: &Plan) -> Option<Self> {
        let unnest = plan.downcast_ref::<UnnestExec>()?;
        let is_outer = match unnest.options().null_handling {
            _ if !unnest.struct_column_indices().is_empty() => return None,
            NullHandling::Drop => false,
            NullHandling::PreserveAndExpandEmpty => true,
            NullHandling::Preserve => return None,
        };
        let (input, columns) = (unnest.input().clone(), unnest.input().schema());
        let lists = unnest.list_column_indices().iter().map(|list| {
            let at = list.index_in_input_schema;
            matches!((list.depth, columns.field(at).data_type()), (1, DataType::List(_)))
                .then_some(at)
        });
        Some(Self { input, lists: lists.collect::<Option<_>>()?, is_outer, schema: plan.schema() })
    }

    fn expanded(
        self,
        batch: RecordBatch,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        let others = (0..batch.num_columns()).filter(|at| !self.lists.contains(at));
        let width = repeated_width(others.map(|at| batch.column(at)));
        let step = fitting_rows(batch_rows, batch.num_columns(), width);
        let lists = self.lists.iter().map(|at| batch.column(*at).as_list::<i32>().clone());
        let (lists, least) = (lists.collect_vec(), u32::from(self.is_outer));
        let mut pairs = (0..batch.num_rows()).flat_map(move |row| {
            let longest = lists.iter().map(|list| length(list, row)).fold(least, u32::max);
            (0..longest).map(move |place| (row as u32, place))
        });
        std::iter::from_fn(move || {
            let (rows, places): (Vec<_>, Vec<_>) = pairs.by_ref().take(step).unzip();
            (!rows.is_empty()).then(|| self.picked(&batch, rows.into(), &places))
        })
    }

    fn picked(
        &self,
        batch: &RecordBatch,
        rows: UInt32Array,
        places: &[u32],
    ) -> Result<RecordBatch> {
        let column = |at: usize| {
            if !self.lists.contains(&at) {
                return take(batch.column(at), &rows, None);
            }
            let list = batch.column(at).as_list::<i32>();
            let item = |(row, place): (&u32, &u32)| {
                let first = list.value_offsets()[*row as usize] as u32;
                (*place < length(list, *row as usize)).then_some(first + place)
            };
            let items: UInt32Array = rows.values().iter().zip(places).map(item).collect();
            take(list.values(), &items, None)
        };
        let columns = (0..batch.num_columns()).map(column).try_collect()?;
        batch_of(self.schema.clone(), columns, rows.len())
    }
}

impl Run for Unnest {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (unnest, batch_rows) = (self.clone(), context.session_config().batch_size());
        let metrics = BaselineMetrics::new(metrics, stream);
        let batches = self.input.execute(stream, context)?.err_into::<Error>();
        let rows = batches.map_ok(move |it| stream::iter(unnest.clone().expanded(it, batch_rows)));
        let rows = rows.try_flatten().map_ok(move |it| it.record_output(&metrics));
        Ok(make_cooperative(rows_of(self.schema.clone(), rows)))
    }
}
