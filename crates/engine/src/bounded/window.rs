//! A window over whole partitions, which holds one partition at a time. DataFusion's holds all of
//! its input, though that is sorted by partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::windows::WindowAggExec;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Run, rows_of};
use crate::{Plan, Result};

#[derive(Clone)]
pub struct Window {
    input: Plan,
    calls: Vec<Arc<dyn WindowExpr>>,
    schema: SchemaRef,
}

/// The values of PARTITION BY, which all calls of one window share.
pub fn partition_keys(calls: &[Arc<dyn WindowExpr>], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let keys = calls.iter().take(1).flat_map(|call| call.partition_by());
    Ok(keys.map(|key| key.evaluate(rows)?.into_array(rows.num_rows())).try_collect()?)
}

impl Window {
    pub fn of(plan: &Plan) -> Option<Self> {
        let window = plan.downcast_ref::<WindowAggExec>()?;
        let (input, calls) = (window.input().clone(), window.window_expr().to_vec());
        (!calls.first()?.partition_by().is_empty()).then(|| Self {
            input,
            calls,
            schema: plan.schema(),
        })
    }

    /// Adds `batch` to the rows of the `open` partition, and takes out those that it completes.
    fn completed(
        &self,
        open: &mut Vec<RecordBatch>,
        batch: RecordBatch,
    ) -> Result<Vec<RecordBatch>> {
        // The row before shows whether a partition starts with the batch.
        let before = open.last().map(|rows| rows.slice(rows.num_rows() - 1, 1));
        let keys = match before {
            None => partition_keys(&self.calls, &batch)?,
            Some(before) => {
                let keys = partition_keys(&self.calls, &before)?
                    .into_iter()
                    .zip(partition_keys(&self.calls, &batch)?);
                keys.map(|(before, own)| concat(&[&before, &own])).try_collect()?
            }
        };
        let last = partition(&keys)?.ranges().pop().filter(|last| last.start > 0);
        let Some(last) = last.map(|last| last.len()) else {
            open.push(batch);
            return Ok(Vec::new());
        };
        let cut = batch.num_rows() - last;
        open.push(batch.slice(0, cut));
        Ok(std::mem::replace(open, vec![batch.slice(cut, last)]))
    }

    fn computed(&self, partitions: Vec<RecordBatch>) -> Result<RecordBatch> {
        let rows = concat_batches(&self.input.schema(), &partitions)?;
        drop(partitions);
        let ranges = partition(&partition_keys(&self.calls, &rows)?)?.ranges();
        let partitions = ranges.iter().map(|it| rows.slice(it.start, it.len())).collect_vec();
        let mut columns = rows.columns().to_vec();
        for call in &self.calls {
            let values: Vec<_> = partitions.iter().map(|rows| call.evaluate(rows)).try_collect()?;
            columns.push(concat(&values.iter().map(AsRef::as_ref).collect_vec())?);
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

impl Run for Window {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (window, mut open) = (self.clone(), Vec::new());
        let metrics = BaselineMetrics::new(metrics, stream);
        let batches = self.input.execute(stream, context)?;
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let mut step = move |batch: Option<RecordBatch>| {
            let _timer = metrics.elapsed_compute().timer();
            let done = match batch {
                Some(batch) => window.completed(&mut open, batch)?,
                None => std::mem::take(&mut open),
            };
            let rows = (!done.is_empty()).then(|| window.computed(done)).transpose()?;
            Ok(rows.map(|rows| rows.record_output(&metrics)))
        };
        let batches = batches.map_ok(Some).chain(stream::iter([Ok(None)])).err_into();
        let rows = batches.try_filter_map(move |batch| std::future::ready(step(batch)));
        Ok(rows_of(self.schema.clone(), rows))
    }
}
