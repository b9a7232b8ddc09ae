//! Joins within the memory limit.
//!
//! DataFusion's joins hold their whole *build* side, the left, while the *probe* side streams past.
//! Its hash and cross joins cannot spill, and its nested loop gives wrong rows for outer joins when
//! it does. So the build side is taken in here first. If it fits, the join runs as planned.
//! If not, both sides go to disk, and are joined a piece at a time (`pieces`).

mod operator;
mod pieces;
mod range;
mod side;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bayou_types::batch::{fitting_rows, repeated_width};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, RecordOutput,
};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, ReplaceChildrenOptions,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use self::operator::Operator;
use self::pieces::Pieces;
use self::range::{Intervals, RangeJoin};
use self::side::{Held, sorted_by_hash};
use crate::bounded::batches::unlimited;
use crate::bounded::given::Given;
use crate::bounded::{Run, rows_of};
use crate::memory::{Spilled, can_hold, has_room, memory_share};
use crate::{Excluded, Plan, Result, Rewrite};

pub struct Joining {
    join: Arc<Join>,
    /// The build side that all partitions share, for each that has not started.
    waiting: Mutex<HashMap<usize, Building>>,
}

struct Join {
    planned: Plan,
    operator: Operator,
    range: Option<RangeJoin>,
    build: Plan,
    probe: Plan,
}

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

enum Built {
    /// The planned join, with a partition for each of some of the probe side's, from the `first`.
    InMemory {
        plan: Plan,
        probes: Given,
        first: usize,
        rows: usize,
        width: usize,
        _memory: MemoryReservation,
    },
    Sorted {
        intervals: Arc<Intervals>,
        width: usize,
        _memory: MemoryReservation,
    },
    OnDisk(Spilled),
}

impl Join {
    /// Takes in one partition of the build side, for these partitions of the probe side.
    async fn build(
        self: Arc<Self>,
        stream: usize,
        probes: Range<usize>,
        context: Arc<TaskContext>,
    ) -> Result<Built> {
        let (mut rows, runtime) =
            (self.build.execute(stream, context.clone())?, context.runtime_env());
        let memory = MemoryConsumer::new("A join").register(&runtime.memory_pool);
        let (mut held, share) = (Held::default(), memory_share(&runtime) / streams(&self.build));
        while let Some(batch) = rows.try_next().await? {
            held.push(batch);
            let fits = can_hold(&memory, held.bytes(), &runtime)
                && (held.bytes() <= share || has_room(&runtime, 0));
            if !fits || held.is_too_long() {
                tracing::debug!(name: "spill", operator = "A join", "out of memory, so spilling");
                drop(memory);
                let rows = rows_of(self.build.schema(), held.into_stream().chain(rows.err_into()));
                let keys = self.operator.build_keys();
                return Ok(Built::OnDisk(sorted_by_hash(rows, keys, &context).await?));
            }
        }
        let (rows, width) = (held.rows, held.width);
        if let Some(range) = self.range.clone()
            && Excluded::of(context.session_config()).allows(Rewrite::RangeJoins)
        {
            let intervals = range.sorted(&self.build.schema(), held.batches)?.into();
            return Ok(Built::Sorted { intervals, width, _memory: memory });
        }
        let (first, probes) = (probes.start, Given::new(self.probe.schema(), probes.len())?);
        let build = Given::once(rows_of(self.build.schema(), held.into_stream()))?;
        let inputs = vec![build, probes.plan.clone()];
        let anew = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let plan = self.planned.clone().reset_state()?.replace_children(inputs, anew)?;
        Ok(Built::InMemory { plan, probes, first, rows, width, _memory: memory })
    }

    async fn rows(
        self: Arc<Self>,
        building: Building,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let built = building.await.map_err(DataFusionError::Shared)?;
        match built.as_ref() {
            Built::OnDisk(build) => {
                MetricBuilder::new(&metrics).spill_count(stream).add(1);
                let metrics = BaselineMetrics::new(&metrics, stream);
                let rows = self.in_pieces(build, stream, context).await?;
                Ok(rows_of(
                    rows.schema(),
                    rows.map_ok(move |it| it.record_output(&metrics)).err_into(),
                ))
            }
            &Built::Sorted { ref intervals, width: held, .. } => {
                let (intervals, schema) = (intervals.clone(), self.planned.schema());
                let batch_rows = context.session_config().batch_size();
                let steps = self.probe.execute(stream, context)?.map(move |probe| {
                    _ = &built;
                    let probe = probe?;
                    let width = held + repeated_width(probe.columns());
                    let step = fitting_rows(batch_rows, schema.fields().len(), width);
                    intervals.clone().probed(probe, schema.clone(), step).map(stream::iter)
                });
                let steps = make_cooperative(rows_of(self.planned.schema(), steps.try_flatten()));
                let metrics = BaselineMetrics::new(&metrics, stream);
                let rows = steps.try_filter(|rows| std::future::ready(rows.num_rows() > 0));
                let rows = rows.map_ok(move |it| it.record_output(&metrics));
                Ok(rows_of(self.planned.schema(), rows.err_into()))
            }
            Built::InMemory { plan, probes, first, rows, width, .. } => {
                let probe = started_later(&self.probe, stream, &context);
                let (probe, context) =
                    self.operator.fit(probe, (*rows, *width), &plan.schema(), context).await?;
                probes.put(stream - first, probe);
                let rows = plan.execute(stream - first, unlimited(&context))?;
                let all = plan.metrics().unwrap_or_default();
                let own = all.iter().filter(|it| it.partition() == Some(stream - first));
                own.for_each(|metric| metrics.register(metric.clone()));
                Ok(rows_of(rows.schema(), rows.inspect(move |_| _ = &built).err_into()))
            }
        }
    }

    /// A probe row gives its rows in its own partition, which the plan above may count on.
    async fn in_pieces(
        &self,
        build: &Spilled,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let schema = self.planned.schema();
        // Which rows of a shared build side have no match is known only to one who sees all probes.
        let probe = match (streams(&self.build) == 1 && self.operator.reports_on_build(), stream) {
            (false, _) => self.probe.execute(stream, context.clone())?,
            (true, 0) => {
                CoalescePartitionsExec::new(self.probe.clone()).execute(0, context.clone())?
            }
            (true, _) => return Ok(rows_of(schema, stream::empty())),
        };
        let probe = sorted_by_hash(probe, self.operator.probe_keys(), &context).await?;
        let budget = memory_share(&context.runtime_env()) / streams(&self.probe);
        let rows = Pieces::join(&self.operator, [build, &probe], schema.clone(), budget, &context);
        Ok(rows)
    }
}

fn streams(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count().max(1)
}

/// A stream of `plan`, which does nothing until it is read.
fn started_later(
    plan: &Plan,
    stream: usize,
    context: &Arc<TaskContext>,
) -> SendableRecordBatchStream {
    let (schema, plan, context) = (plan.schema(), plan.clone(), context.clone());
    rows_of(schema, async move { plan.execute(stream, context) }.try_flatten_stream().err_into())
}

impl Joining {
    pub fn of(planned: &Plan) -> Option<Self> {
        let (operator, [build, probe]) =
            (Operator::of(planned)?, planned.children()[..].try_into().ok()?);
        let [planned, build, probe] = [planned, build, probe].map(Arc::clone);
        Some(Self {
            join: Arc::new(Join {
                range: RangeJoin::of(&operator),
                planned,
                operator,
                build,
                probe,
            }),
            waiting: Mutex::default(),
        })
    }

    fn building(&self, stream: usize, context: Arc<TaskContext>) -> Building {
        let start = |stream, probes| {
            let built = self.join.clone().build(stream, probes, context);
            built.map_ok(Arc::new).map_err(|error| Arc::new(error.into())).boxed().shared()
        };
        if streams(&self.join.build) > 1 {
            return start(stream, stream..stream + 1);
        }
        let mut waiting = self.waiting.lock();
        waiting.remove(&stream).unwrap_or_else(|| {
            let all = 0..streams(&self.join.probe);
            let building = start(0, all.clone());
            *waiting = all.filter(|&it| it != stream).map(|it| (it, building.clone())).collect();
            building
        })
    }
}

impl Run for Joining {
    fn detail(&self) -> &str {
        if self.join.range.is_some() { ", searched by range" } else { "" }
    }

    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let building = self.building(stream, context.clone());
        let rows = self.join.clone().rows(building, stream, context, metrics.clone());
        let rows = rows.map_ok(TryStreamExt::err_into).try_flatten_stream();
        // One batch of the probe side may give very many.
        Ok(make_cooperative(rows_of(self.join.planned.schema(), rows)))
    }
}
