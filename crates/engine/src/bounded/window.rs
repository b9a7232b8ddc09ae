//! A window whose calls need all of a partition. It holds one partition at a time, and of that only
//! the columns that the calls use. The rows themselves can wait on disk.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_types::batch::{batch_bytes, batch_of, memory_size};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::windows::WindowAggExec;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::ranks::changes;
use super::totals::has_filter;
use super::{Run, rows_of};
use crate::memory::KeptRows;
use crate::turn::pause;
use crate::{Error, Plan, Result};

#[derive(Clone)]
pub struct Window {
    input: Plan,
    calls: Vec<Arc<dyn WindowExpr>>,
    /// The input's, where each column that no call uses has the null type.
    used: SchemaRef,
    schema: SchemaRef,
}

/// The values of PARTITION BY, which all calls of one window share.
pub fn partition_keys(calls: &[Arc<dyn WindowExpr>], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let keys = calls.iter().take(1).flat_map(|call| call.partition_by());
    Ok(keys.map(|key| key.evaluate(rows)?.into_array(rows.num_rows())).try_collect()?)
}

/// A place for the rows of a partition that has not ended.
pub fn waiting_rows(input: &Plan, context: &TaskContext) -> KeptRows {
    let schema = input.schema();
    KeptRows::new(schema.clone(), context.runtime_env(), batch_bytes(schema.fields().len()))
}

/// The `kept` rows, and then the `rest`.
pub fn released(
    kept: KeptRows,
    rest: Option<RecordBatch>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let rows = kept.part(0, 1).inspect(move |_| _ = &kept).err_into::<Error>();
    rows.chain(stream::iter(rest.map(Ok))).boxed()
}

impl Window {
    pub fn of(plan: &Plan) -> Option<Self> {
        let window = plan.downcast_ref::<WindowAggExec>()?;
        let (input, calls) = (window.input().clone(), window.window_expr().to_vec());
        let values = calls.iter().map(|call| call.all_expressions());
        let values = values.flat_map(|all| all.args.into_iter().chain(all.order_by_exprs));
        let used: HashSet<_> =
            values.flat_map(|it| collect_columns(&it)).map(|it| it.index()).collect();
        let (uses_all, schema) = (calls.iter().any(has_filter), input.schema());
        let fields = schema.fields().iter().enumerate().map(|(place, field)| {
            let unused = || Field::new(field.name(), DataType::Null, true).into();
            if uses_all || used.contains(&place) { field.clone() } else { unused() }
        });
        let used = Arc::new(Schema::new(fields.collect_vec()));
        Some(Self { input, calls, used, schema: plan.schema() })
    }

    fn narrowed(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = rows.columns().iter().zip(self.used.fields()).map(|(column, field)| {
            let is_used = column.data_type() == field.data_type();
            if is_used { column.clone() } else { Arc::new(NullArray::new(rows.num_rows())) }
        });
        batch_of(self.used.clone(), columns.collect(), rows.num_rows())
    }

    /// Each call's values, for narrowed rows whose partitions end at these places.
    fn computed(&self, rows: &RecordBatch, ends: &[usize]) -> Result<Vec<ArrayRef>> {
        let bounds = [0].iter().chain(ends).tuple_windows().filter(|(start, end)| start < end);
        let partitions = bounds.map(|(start, end)| rows.slice(*start, end - start)).collect_vec();
        let column = |call: &Arc<dyn WindowExpr>| {
            let values =
                partitions.iter().map(|rows| pause().and_then(|()| Ok(call.evaluate(rows)?)));
            let values: Vec<_> = values.try_collect()?;
            Ok(concat(&values.iter().map(AsRef::as_ref).collect_vec())?)
        };
        self.calls.iter().map(column).collect()
    }
}

/// The partition that has not ended.
struct Open {
    window: Window,
    context: Arc<TaskContext>,
    keys: Vec<ArrayRef>,
    rows: KeptRows,
    narrowed: Vec<RecordBatch>,
    count: usize,
    memory: MemoryReservation,
}

impl Open {
    /// Takes in a batch, and gives the rows of the partitions that it ends.
    fn add(&mut self, batch: RecordBatch) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (keys, count) = (partition_keys(&self.window.calls, &batch)?, batch.num_rows());
        let starts = changes(keys, &mut self.keys, count)?.into_iter().positions(|is_new| is_new);
        let ends = starts.map(|start| self.count + start).filter(|end| *end > 0).collect_vec();
        let cut = ends.last().map_or(0, |end| end - self.count);
        let (ended, rest) =
            (self.ended(&ends, Some(batch.slice(0, cut)))?, batch.slice(cut, count - cut));
        let narrowed = self.window.narrowed(&rest)?;
        // They are copied once, to be in one piece.
        self.memory.try_grow(2 * memory_size(&narrowed))?;
        self.narrowed.push(narrowed);
        self.count += rest.num_rows();
        self.rows.push(rest)?;
        Ok(ended)
    }

    /// The rows so far and then the `rest`, which together are partitions that end at these places.
    fn ended(
        &mut self,
        ends: &[usize],
        rest: Option<RecordBatch>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        if ends.last().is_none_or(|end| *end == 0) {
            return Ok(stream::empty().boxed());
        }
        self.narrowed.extend(rest.as_ref().map(|rows| self.window.narrowed(rows)).transpose()?);
        let narrowed = concat_batches(&self.window.used, &std::mem::take(&mut self.narrowed))?;
        let (values, memory) = (self.window.computed(&narrowed, ends)?, self.memory.take());
        let kept =
            std::mem::replace(&mut self.rows, waiting_rows(&self.window.input, &self.context));
        let (schema, mut next) = (self.window.schema.clone(), 0);
        self.count = 0;
        let complete = move |rows: Result<RecordBatch>| {
            let ((_, mut columns, count), _) = (rows?.into_parts(), &memory);
            columns.extend(values.iter().map(|all| all.slice(next, count)));
            next += count;
            batch_of(schema.clone(), columns, count)
        };
        Ok(released(kept, rest.filter(|it| it.num_rows() > 0)).map(complete).boxed())
    }
}

impl Run for Window {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(metrics, stream);
        let batches = self.input.execute(stream, context.clone())?;
        let mut open = Open {
            keys: Vec::new(),
            rows: waiting_rows(&self.input, &context),
            narrowed: Vec::new(),
            count: 0,
            memory: MemoryConsumer::new("A window's partition").register(context.memory_pool()),
            window: self.clone(),
            context,
        };
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let steps =
            batches.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| match batch? {
                Some(batch) => open.add(batch),
                None => open.ended(&[open.count], None),
            });
        let rows = steps.try_flatten().map_ok(move |rows| rows.record_output(&metrics));
        Ok(make_cooperative(rows_of(self.schema.clone(), rows)))
    }
}
