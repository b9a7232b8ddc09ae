//! Runs the steps of one batch that have state, and puts their rows in their place in the plan.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{TimestampMicrosecondType, UInt64Type};
use bayou_engine::tap::Observer;
use bayou_engine::{Engine, Purpose};
use bayou_parquet::limits::BATCH_ROWS;
use bayou_sources::stream::{Bytes, StateStore, is_late};
use bayou_spark::Spool;
use bayou_spark::plan::Node;
use bayou_spark::stream::{Marker, StreamScan, is_stream, watched};
use bayou_types::batch::batch_of;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::aggregate::Aggregation;
use crate::analysis::has_state;
use crate::{OutputMode, Result, internal};

pub enum Operator {
    Aggregate(Box<Aggregation>),
    Deduplicate(Deduplication),
    Limit(u64),
}

/// Positions are among the columns of the rows that it lets through.
pub struct Deduplication {
    pub keys: Vec<usize>,
    pub event_time: Option<usize>,
    /// How many microseconds after its event time a key is forgotten, if it ever is.
    pub lifetime: Option<i64>,
}

impl Operator {
    fn evicts(&self) -> bool {
        match self {
            Self::Aggregate(aggregation) => aggregation.event_time.is_some(),
            Self::Deduplicate(deduplication) => deduplication.lifetime.is_some(),
            Self::Limit(_) => false,
        }
    }
}

pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub mode: OutputMode,
    /// In microseconds. As in Spark, rows are late by the watermark of the batch before, so that
    /// the groups which one step closes now are not late for the next step.
    pub late: Option<i64>,
    pub watermark: Option<i64>,
    /// Those still to run, last first.
    pub operators: Vec<(Operator, &'a mut StateStore)>,
    /// One for each watermark met so far. Each is filled as the plan above it runs.
    pub event_times: Vec<Arc<EventTimes>>,
}

impl Pass<'_> {
    pub fn run<'s>(&'s mut self, plan: LogicalPlan) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            if let Some(scan) = StreamScan::started(&plan) {
                return Ok(scan);
            }
            if !is_stream(&plan)? {
                return Ok(plan);
            }
            let mut inputs = Vec::new();
            for input in plan.inputs().into_iter().cloned().collect_vec() {
                inputs.push(self.run(input).await?);
            }
            let input = inputs.first().cloned().unwrap_or_default();
            if let Some(Marker::Watermark { id, delay_micros }) = Marker::of(&plan) {
                let times = Arc::new(EventTimes { delay_micros, range: Mutex::default() });
                self.event_times.push(Arc::clone(&times));
                return Ok(watched(input, vec![id], times));
            }
            let mut inputs = inputs.into_iter();
            let plan =
                plan.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?;
            match has_state(&plan.data, self.mode) {
                true => self.apply(plan.data, input).await,
                false => Ok(plan.data),
            }
        }
        .boxed()
    }

    async fn apply(&mut self, node: LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
        let (operator, store) =
            self.operators.pop().ok_or_else(|| internal("a step has no state"))?;
        let schema = Arc::clone(node.schema());
        let mut output = Spool::new(Arc::clone(schema.inner()), self.engine);
        match &operator {
            Operator::Aggregate(aggregation) => {
                self.aggregate(aggregation, input, store, &schema, &mut output).await?
            }
            Operator::Deduplicate(deduplication) => {
                let rows = if Marker::of(&node).is_some() { input } else { node };
                let mut rows = self.engine.run(&rows, Purpose::Result).await?;
                while let Some(batch) = rows.try_next().await? {
                    output.push(deduplication.apply(&batch, self.late, store)?)?;
                }
            }
            Operator::Limit(most) => {
                limit(*most, self.engine.run(&input, Purpose::Result).await?, store, &mut output)
                    .await?
            }
        }
        if let Some(watermark) = self.watermark.filter(|_| operator.evicts()) {
            store.evict(watermark);
        }
        read(&output, &schema)
    }

    async fn aggregate(
        &self,
        aggregation: &Aggregation,
        input: LogicalPlan,
        store: &mut StateStore,
        schema: &DFSchemaRef,
        output: &mut Spool,
    ) -> Result<()> {
        let arguments = self.engine.plan(&aggregation.arguments(input)?, Purpose::Result).await?;
        let mut partial =
            execute_stream(aggregation.partial(arguments)?, self.engine.task_context())?;
        while let Some(batch) = partial.try_next().await? {
            store.counts.late += aggregation.merge(&batch, self.late, store)?;
        }
        let is_closed = |closes| is_late(closes, self.watermark);
        let given = match self.mode {
            OutputMode::Complete => store.entries().collect_vec(),
            OutputMode::Update => store.changed().collect(),
            OutputMode::Append => store.entries().filter(|(_, it)| is_closed(it.expires)).collect(),
        };
        let nullable = schema.fields().iter().map(|it| it.as_ref().clone().with_nullable(true));
        let nullable = Arc::new(arrow::datatypes::Schema::new(nullable.collect_vec()));
        for entries in given.chunks(BATCH_ROWS) {
            let mut columns = store.columns(entries)?;
            columns.truncate(schema.fields().len());
            output.push(batch_of(Arc::clone(&nullable), columns, entries.len())?)?;
        }
        Ok(())
    }
}

impl Deduplication {
    fn apply(
        &self,
        batch: &RecordBatch,
        late: Option<i64>,
        store: &mut StateStore,
    ) -> Result<RecordBatch> {
        let keys = store.keys.encode(batch.project(&self.keys)?.columns(), batch.num_rows())?;
        let times = self.event_time.map(|at| event_times(batch.column(at))).transpose()?;
        let is_first = keys.into_iter().enumerate().map(|(row, key)| {
            let time = times.as_ref().and_then(|times| times.get(row).copied().flatten());
            store.counts.late += usize::from(is_late(time, late));
            let is_first = !is_late(time, late) && store.get(&key).is_none();
            if is_first {
                let expires = time.zip(self.lifetime).map(|(time, life)| time.saturating_add(life));
                store.put(key, Bytes::default(), expires);
            }
            Some(is_first)
        });
        let is_first: BooleanArray = is_first.collect();
        store.reserve()?;
        Ok(filter_record_batch(batch, &is_first)?)
    }
}

async fn limit(
    most: u64,
    mut rows: SendableRecordBatchStream,
    store: &mut StateStore,
    output: &mut Spool,
) -> Result<()> {
    let stored = store.values.decode(store.get(&[]))?;
    let stored = stored.first().and_then(|column| column.as_primitive_opt::<UInt64Type>());
    let mut given = stored.and_then(|column| column.iter().next()?).unwrap_or(0);
    while let Some(batch) = rows.try_next().await? {
        let taken = most.saturating_sub(given).min(batch.num_rows() as u64);
        output.push(batch.slice(0, taken as usize))?;
        given += taken;
    }
    let count: ArrayRef = Arc::new(UInt64Array::from(vec![given]));
    for value in store.values.encode(&[count], 1)? {
        store.put(Bytes::default(), value, None);
    }
    Ok(())
}

/// A plan of the rows, with the columns of `schema`.
fn read(rows: &Spool, schema: &DFSchemaRef) -> Result<LogicalPlan> {
    let Node::Provided(rows) = rows.node()? else { return Err(internal("a spool is no table")) };
    let scan = LogicalPlanBuilder::scan("state", provider_as_source(rows.table), None)?;
    let columns = scan.schema().columns().into_iter().zip(schema.columns());
    let named = columns.map(|(own, new)| Expr::Column(own).alias_qualified(new.relation, new.name));
    Ok(scan.project(named.collect_vec())?.build()?)
}

/// In microseconds. A window's time is its end.
pub fn event_times(column: &ArrayRef) -> Result<Vec<Option<i64>>> {
    let times = column.as_struct_opt().and_then(|it| it.column_by_name("end")).unwrap_or(column);
    let times = times.as_primitive_opt::<TimestampMicrosecondType>();
    let times = times.ok_or_else(|| internal("an event time is no timestamp"))?;
    Ok(times.iter().enumerate().map(|(row, time)| time.filter(|_| column.is_valid(row))).collect())
}

/// The times that passed one `withWatermark` in one batch.
pub struct EventTimes {
    delay_micros: i64,
    /// The earliest and the latest, in microseconds.
    range: Mutex<Option<(i64, i64)>>,
}

impl EventTimes {
    pub fn range(&self) -> Option<(i64, i64)> {
        *self.range.lock()
    }

    /// In milliseconds, as Spark keeps it.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.range()?.1.div_euclid(1000) - self.delay_micros / 1000)
    }
}

impl Observer for EventTimes {
    fn observe(&self, _: u64, rows: RecordBatch) -> datafusion::common::Result<()> {
        let mut range = self.range.lock();
        for column in rows.columns() {
            let times = event_times(column)?;
            for time in times.into_iter().flatten() {
                let (earliest, latest) = range.unwrap_or((time, time));
                *range = Some((earliest.min(time), latest.max(time)));
            }
        }
        Ok(())
    }
}
