//! What a join does, apart from its inputs, and how to run it on rows that are at hand.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_types::batch::repeated_width;
use datafusion::common::{JoinType, NullEquality};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::utils::{JoinFilter, JoinOn};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::side::Keys;
use crate::bounded::batches::{fitted, peek, slices, unlimited, varies_in_width};
use crate::bounded::given::Given;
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

    /// The probe side, and the context to run in, for batches of `schema` that are not too large. The
    /// build side has so many rows of such a width. The probe side's width is that of its first rows.
    pub async fn fit(
        &self,
        mut probe: SendableRecordBatchStream,
        (build_rows, mut width): (usize, usize),
        schema: &Schema,
        context: Arc<TaskContext>,
    ) -> Result<(SendableRecordBatchStream, Arc<TaskContext>)> {
        // A join with nothing to build on may never need its probe side.
        if build_rows > 0 && varies_in_width(&probe.schema()) {
            let first;
            (first, probe) = peek(probe, context.session_config().batch_size()).await?;
            width += first.iter().map(|it| repeated_width(it.columns())).max().unwrap_or(0);
        }
        let context = fitted(context, schema, width);
        Ok((self.in_turns(probe, build_rows, context.session_config().batch_size()), context))
    }

    /// A join without keys copies a build row for all of a batch of the probe side. A nested loop also
    /// gives no other task a turn meanwhile, nor sees that it is cancelled. So it gets small batches.
    fn in_turns(
        &self,
        probe: SendableRecordBatchStream,
        build_rows: usize,
        batch_rows: usize,
    ) -> SendableRecordBatchStream {
        let step = match self.filter {
            _ if self.has_keys() => return probe,
            Some(_) => batch_rows.min(PAIRS_PER_TURN / build_rows.max(1)).max(1),
            None => batch_rows,
        };
        let schema = probe.schema();
        let pieces = probe.err_into::<Error>().map_ok(move |it| slices(it, step)).try_flatten();
        rows_of(schema, pieces.then(|piece| tokio::task::yield_now().map(|()| piece)))
    }

    pub fn run(
        &self,
        build: SendableRecordBatchStream,
        probe: SendableRecordBatchStream,
        context: &TaskContext,
    ) -> Result<SendableRecordBatchStream> {
        let (build, probe) = (Given::once(build)?, Given::once(probe)?);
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
