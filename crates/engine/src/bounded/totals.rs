//! A window whose calls all aggregate a whole partition. It takes one value for each partition as
//! the rows pass, so those can wait on disk.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use bayou_types::batch::{fitting_rows, repeated_width};
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::windows::WindowAggExec;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::batches::slices;
use super::ranks::changes;
use super::window::{partition_keys, released, waiting_rows};
use super::{Run, rows_of};
use crate::memory::KeptRows;
use crate::{Plan, Result};

#[derive(Clone)]
pub struct Totals {
    input: Plan,
    calls: Vec<Arc<dyn WindowExpr>>,
    aggregates: Vec<AggregateFunctionExpr>,
    schema: SchemaRef,
}

pub fn whole_aggregate(call: &Arc<dyn WindowExpr>) -> Option<AggregateFunctionExpr> {
    let plain = call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?;
    let frame = call.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    (is_whole && !has_filter(call)).then(|| plain.get_aggregate_expr().clone())
}

/// DataFusion shows a call's FILTER in no other way.
pub fn has_filter(call: &Arc<dyn WindowExpr>) -> bool {
    !call.as_any().is::<StandardWindowExpr>() && !format!("{call:?}").ends_with("filter: None }")
}

impl Totals {
    pub fn of(plan: &Plan) -> Option<Self> {
        let window = plan.downcast_ref::<WindowAggExec>()?;
        let (input, calls) = (window.input().clone(), window.window_expr().to_vec());
        let aggregates = calls.iter().map(whole_aggregate).collect::<Option<_>>()?;
        Some(Self { input, calls, aggregates, schema: plan.schema() })
    }

    fn accumulators(&self) -> Result<Vec<Box<dyn Accumulator>>> {
        Ok(self.aggregates.iter().map(AggregateFunctionExpr::create_accumulator).try_collect()?)
    }
}

struct Totalling {
    totals: Totals,
    context: Arc<TaskContext>,
    /// The keys of the open partition, its rows so far, and how many those are.
    keys: Vec<ArrayRef>,
    rows: KeptRows,
    count: usize,
    accumulators: Vec<Box<dyn Accumulator>>,
}

/// Partitions that have ended: the number of rows in each, and its value of each call.
type Closed = Vec<(usize, Vec<ScalarValue>)>;

impl Totalling {
    /// Takes in a batch, and gives the rows of the partitions that it ends.
    fn add(&mut self, batch: RecordBatch) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (calls, count) = (&self.totals.calls, batch.num_rows());
        let keys = partition_keys(calls, &batch)?;
        let arguments: Vec<_> = calls.iter().map(|it| it.evaluate_args(&batch)).try_collect()?;
        let (mut closed, mut start) = (Closed::new(), 0);
        for end in changes(keys, &mut self.keys, count)?.into_iter().positions(|is_new| is_new) {
            self.accumulate(&arguments, start, end)?;
            closed.extend(self.close()?);
            start = end;
        }
        self.accumulate(&arguments, start, count)?;
        let ended = self.ended(closed, Some(batch.slice(0, start)))?;
        self.rows.push(batch.slice(start, count - start))?;
        Ok(ended)
    }

    fn accumulate(&mut self, arguments: &[Vec<ArrayRef>], start: usize, end: usize) -> Result<()> {
        self.count += end - start;
        for (accumulator, all) in
            self.accumulators.iter_mut().zip(arguments).filter(|_| start < end)
        {
            accumulator
                .update_batch(&all.iter().map(|it| it.slice(start, end - start)).collect_vec())?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<Option<(usize, Vec<ScalarValue>)>> {
        if self.count == 0 {
            return Ok(None);
        }
        let values = self.accumulators.iter_mut().map(|it| it.evaluate()).try_collect()?;
        self.accumulators = self.totals.accumulators()?;
        Ok(Some((std::mem::take(&mut self.count), values)))
    }

    /// The rows that are kept and then the `rest`, which together are the `closed` partitions.
    fn ended(
        &mut self,
        closed: Closed,
        rest: Option<RecordBatch>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        if closed.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let column =
            |call: usize| ScalarValue::iter_to_array(closed.iter().map(|it| it.1[call].clone()));
        let values: Vec<ArrayRef> = (0..self.totals.calls.len()).map(column).try_collect()?;
        let schema = self.totals.schema.clone();
        let step = fitting_rows(usize::MAX, schema.fields().len(), repeated_width(&values));
        let counts = closed.into_iter().map(|(count, _)| count).collect_vec();
        let mut owners = counts.into_iter().zip(0..).flat_map(|(n, at)| std::iter::repeat_n(at, n));
        let kept =
            std::mem::replace(&mut self.rows, waiting_rows(&self.totals.input, &self.context));
        let rows = released(kept, rest).map_ok(move |rows| slices(rows, step));
        let complete = move |rows: Result<RecordBatch>| {
            let (_, mut columns, count) = rows?.into_parts();
            let owners = UInt32Array::from_iter_values(owners.by_ref().take(count));
            columns.extend(take_arrays(&values, &owners, None)?);
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        Ok(rows.try_flatten().map(complete).boxed())
    }
}

impl Run for Totals {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(metrics, stream);
        let batches = self.input.execute(stream, context.clone())?;
        let mut open = Totalling {
            keys: Vec::new(),
            rows: waiting_rows(&self.input, &context),
            count: 0,
            accumulators: self.accumulators()?,
            totals: self.clone(),
            context,
        };
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let steps =
            batches.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| match batch? {
                Some(batch) => open.add(batch),
                None => open.close().and_then(|last| open.ended(last.into_iter().collect(), None)),
            });
        let rows = steps.try_flatten().map_ok(move |rows| rows.record_output(&metrics));
        Ok(make_cooperative(rows_of(self.schema.clone(), rows)))
    }
}
