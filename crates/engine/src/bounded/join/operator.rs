//! What a join does, apart from its inputs, and how to run it on rows that are at hand.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, NullEquality};
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::utils::{JoinFilter, JoinOn};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::side::Keys;
use crate::bounded::rows_of;
use crate::limits::PAIRS_PER_TURN;
use crate::{Error, Plan, Result};

#[derive(Clone)]
pub struct Operator {
    pub kind: JoinType,
    on: JoinOn,
    nulls: NullEquality,
    pub filter: Option<JoinFilter>,
    /// Which columns the planned join keeps of those that [`Self::run`] gives.
    pub projection: Option<Arc<[usize]>>,
}

impl Operator {
    pub fn of(plan: &Plan) -> Option<Self> {
        let cross = Self {
            kind: JoinType::Inner,
            on: Vec::new(),
            nulls: NullEquality::NullEqualsNothing,
            filter: None,
            projection: None,
        };
        // One null decides all of a null-aware join. Our plans for NOT IN do without them.
        if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
            Some(Self {
                kind: *join.join_type(),
                on: join.on().to_vec(),
                nulls: join.null_equality(),
                filter: join.filter().cloned(),
                projection: join.projection.clone(),
            })
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            let (filter, projection) = (join.filter().cloned(), join.projection().clone());
            Some(Self { kind: *join.join_type(), filter, projection, ..cross })
        } else {
            plan.is::<CrossJoinExec>().then_some(cross)
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.on.is_empty()
    }

    pub fn build_keys(&self) -> Keys {
        Keys { values: self.on.iter().map(|(key, _)| key.clone()).collect(), nulls: self.nulls }
    }

    pub fn probe_keys(&self) -> Keys {
        self.swapped().build_keys()
    }

    /// Whether some of its rows say that a build row has a match, or has none.
    pub fn reports_on_build(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    /// The same join, for sides that have changed places.
    pub fn swapped(&self) -> Self {
        Self {
            kind: self.kind.swap(),
            on: self.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            ..self.clone()
        }
    }

    pub fn of_kind(&self, kind: JoinType) -> Self {
        Self { kind, ..self.clone() }
    }

    /// A nested loop gives no other task a turn while it has a batch of the probe side, nor sees that
    /// it is cancelled. So it gets small ones.
    pub fn in_turns(
        &self,
        probe: SendableRecordBatchStream,
        build_rows: usize,
    ) -> SendableRecordBatchStream {
        if self.has_keys() || self.filter.is_none() {
            return probe;
        }
        let (schema, step) = (probe.schema(), (PAIRS_PER_TURN / build_rows.max(1)).max(1));
        let pieces = probe.err_into::<Error>().map_ok(move |batch| {
            stream::iter((0..batch.num_rows()).step_by(step)).then(move |start| {
                let piece = batch.slice(start, step.min(batch.num_rows() - start));
                tokio::task::yield_now().map(|()| Ok::<_, Error>(piece))
            })
        });
        rows_of(schema, pieces.try_flatten())
    }

    pub fn run(
        &self,
        build: SendableRecordBatchStream,
        probe: SendableRecordBatchStream,
        context: &TaskContext,
    ) -> Result<SendableRecordBatchStream> {
        let (build, probe) = (given(vec![build])?, given(vec![probe])?);
        let filter = self.filter.clone();
        let plan: Plan = match self.on.is_empty() {
            true => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, None)?),
            false => HashJoinExecBuilder::new(build, probe, self.on.clone(), self.kind)
                .with_filter(filter)
                .with_null_equality(self.nulls)
                .with_partition_mode(PartitionMode::CollectLeft)
                .build_exec()?,
        };
        Ok(plan.execute(0, unlimited(context))?)
    }
}

/// For a join whose memory has been counted already.
pub fn unlimited(context: &TaskContext) -> Arc<TaskContext> {
    let memory_pool = Arc::new(UnboundedMemoryPool::default());
    let runtime = Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) });
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        Default::default(),
        Default::default(),
        Default::default(),
        Default::default(),
        runtime,
    ))
}

/// A plan that gives these streams, once.
pub fn given(streams: Vec<SendableRecordBatchStream>) -> Result<Plan> {
    let schema = streams.first().ok_or_else(|| Error::internal("a join lacks an input"))?.schema();
    let once = |rows| Arc::new(Once(schema.clone(), Mutex::new(Some(rows)))) as _;
    let streams = streams.into_iter().map(once).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, streams, None, None, false, None)?))
}

struct Once(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the input of a join")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.lock().take().unwrap_or_else(|| {
            let error = Error::internal("the input of a join was read twice");
            rows_of(self.0.clone(), stream::iter([Err(error)]))
        })
    }
}
