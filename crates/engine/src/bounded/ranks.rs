//! `row_number`, `rank` and `dense_rank` over sorted rows, a batch at a time. DataFusion's window
//! keeps a state for each partition, which costs more than the sort when partitions are small.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{concat, partition};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{PhysicalExpr, WindowExpr};
use futures::{StreamExt, TryStreamExt};
use itertools::{Itertools, izip};

use super::{Run, rows_of};
use crate::row_order::window_function;
use crate::{Plan, Result};

#[derive(Clone, Copy)]
pub enum Rank {
    RowNumber,
    WithGaps,
    Dense,
}

impl Rank {
    pub fn of(call: &Arc<dyn WindowExpr>) -> Option<Self> {
        match window_function(call)? {
            "row_number" => Some(Self::RowNumber),
            "rank" => Some(Self::WithGaps),
            "dense_rank" => Some(Self::Dense),
            _ => None,
        }
    }
}

/// A window whose calls are all ranks in one order.
#[derive(Clone)]
pub struct Ranks {
    pub input: Plan,
    pub groups: Vec<Arc<dyn PhysicalExpr>>,
    pub order: Vec<PhysicalSortExpr>,
    pub calls: Vec<Rank>,
    schema: SchemaRef,
}

/// The keys and the ranks of the last row so far.
#[derive(Default)]
struct Last {
    groups: Vec<ArrayRef>,
    order: Vec<ArrayRef>,
    ranks: [u64; 3],
}

impl Ranks {
    pub fn of(plan: &Plan) -> Option<Self> {
        let window = plan.downcast_ref::<BoundedWindowAggExec>()?;
        let first = window.window_expr().first()?;
        let (groups, order) = (first.partition_by().to_vec(), first.order_by().to_vec());
        let is_alike =
            |call: &Arc<dyn WindowExpr>| call.partition_by() == groups && call.order_by() == order;
        let rank = |call| Rank::of(call).filter(|_| is_alike(call));
        let calls = window.window_expr().iter().map(rank).collect::<Option<_>>()?;
        Some(Self { input: window.input().clone(), groups, order, calls, schema: plan.schema() })
    }

    /// The values of PARTITION BY and of ORDER BY.
    pub fn keys(&self, rows: &RecordBatch) -> EngineResult<(Vec<ArrayRef>, Vec<ArrayRef>)> {
        let values = |key: &Arc<dyn PhysicalExpr>| key.evaluate(rows)?.into_array(rows.num_rows());
        let order = self.order.iter().map(|key| values(&key.expr)).try_collect()?;
        Ok((self.groups.iter().map(values).try_collect()?, order))
    }

    fn ranked(&self, rows: RecordBatch, last: &mut Last) -> Result<RecordBatch> {
        let ((groups, mut order), count) = (self.keys(&rows)?, rows.num_rows());
        if self.calls.iter().all(|call| matches!(call, Rank::RowNumber)) {
            order.clear();
        }
        let changes = izip!(
            changes(groups, &mut last.groups, count)?,
            changes(order, &mut last.order, count)?
        );
        let ranks = changes.map(|(is_new_group, is_new_value)| {
            let [number, rank, dense] = if is_new_group { [0; 3] } else { last.ranks };
            last.ranks = match is_new_value || number == 0 {
                true => [number + 1, number + 1, dense + 1],
                false => [number + 1, rank, dense],
            };
            last.ranks
        });
        let (ranks, mut columns) = (ranks.collect_vec(), rows.columns().to_vec());
        for call in &self.calls {
            let values = ranks.iter().map(|ranks| ranks[*call as usize]);
            columns.push(Arc::new(UInt64Array::from_iter_values(values)));
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// For each of `count` rows, whether its keys differ from those before. `last` has the row before
/// the first, and is left with the last.
pub fn changes(keys: Vec<ArrayRef>, last: &mut Vec<ArrayRef>, count: usize) -> Result<Vec<bool>> {
    let mut changes = vec![false; count];
    if keys.is_empty() {
        return Ok(changes);
    }
    partition(&keys)?.ranges().iter().for_each(|peers| changes[peers.start] = true);
    let pairs = izip!(last.iter(), &keys).map(|(last, key)| concat(&[last, &key.slice(0, 1)]));
    let pairs: Vec<_> = pairs.try_collect()?;
    changes[0] = pairs.is_empty() || partition(&pairs)?.len() > 1;
    *last = keys.iter().map(|key| key.slice(count - 1, 1)).collect();
    Ok(changes)
}

impl Run for Ranks {
    fn stream(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let (ranks, mut last) = (self.clone(), Last::default());
        let metrics = BaselineMetrics::new(metrics, stream);
        let batches = self.input.execute(stream, context)?;
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let rows = batches.map(move |batch| {
            let _timer = metrics.elapsed_compute().timer();
            Ok(ranks.ranked(batch?, &mut last)?.record_output(&metrics))
        });
        Ok(rows_of(self.schema.clone(), rows))
    }
}
