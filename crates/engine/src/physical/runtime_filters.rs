//! Runtime filters: the keys of a join's build side go to the scans of its probe side, which skip
//! the files, pages and rows that have none of them.
//!
//! A join reads all of its build side before it starts its probe side, so the keys come in time.
//! The join still compares every row that it gets, so a scan that lacks them is only slower.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bayou_types::batch::column_size;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{PhysicalExpr, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::lineage::{before_projection, can_fail, column_below, column_of, ignores_other_rows};
use crate::Plan;
use crate::limits::RUNTIME_FILTER_BYTES;
use crate::operator::{Body, body_of, first, node, partitions};
use crate::row_order::is_unordered;
use crate::scans::Offer;

/// The values of one key in a join's build side.
#[derive(Debug)]
pub struct BuildKeys(Mutex<Collected>);

#[derive(Debug)]
struct Collected {
    /// `None` once they are too many, or if the plan runs again and may give others.
    values: Option<Vec<ArrayRef>>,
    bytes: usize,
    started: Vec<bool>,
    unfinished: usize,
}

impl BuildKeys {
    fn new(partitions: usize) -> Self {
        let (values, started) = (Some(Vec::new()), vec![false; partitions]);
        Self(Mutex::new(Collected { values, bytes: 0, started, unfinished: partitions }))
    }

    /// All of them, in pieces, or else `None`.
    pub fn get(&self) -> Option<Vec<ArrayRef>> {
        let collected = self.0.lock();
        collected.values.as_ref().filter(|_| collected.unfinished == 0).cloned()
    }

    fn start(&self, partition: usize) {
        let mut collected = self.0.lock();
        if collected.started.get_mut(partition).is_none_or(|it| std::mem::replace(it, true)) {
            collected.values = None;
        }
    }

    fn add(&self, key: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) {
        // A key that fails is for the join to report.
        let more = key.evaluate(rows).and_then(|it| it.into_array(rows.num_rows())).ok();
        let collected = &mut *self.0.lock();
        collected.bytes += more.as_deref().map_or(0, column_size);
        match (&mut collected.values, more) {
            (Some(all), Some(more)) if collected.bytes <= RUNTIME_FILTER_BYTES => all.push(more),
            (all, _) => *all = None,
        }
    }

    fn finish(&self) {
        let mut collected = self.0.lock();
        collected.unfinished = collected.unfinished.saturating_sub(1);
    }
}

/// Passes a build side on, and notes its keys.
#[derive(Clone)]
struct CollectKeys(Vec<(Arc<dyn PhysicalExpr>, Arc<BuildKeys>)>);

impl Body for CollectKeys {
    const NAME: &str = "RuntimeFilterExec";
    const KEEPS_ORDER: bool = true;

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (rows, Self(keys)) = (first(inputs)?.execute(partition, context)?, self.clone());
        keys.iter().for_each(|(_, values)| values.start(partition));
        let schema = rows.schema();
        let rows = rows.map_ok(Some).chain(stream::iter([Ok(None)])).try_filter_map(move |batch| {
            for (key, values) in &keys {
                batch.as_ref().map_or_else(|| values.finish(), |batch| values.add(key, batch));
            }
            std::future::ready(Ok(batch))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }
}

pub fn add(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let add = |node: Plan| match with_filters(&node)? {
        Some(join) => Ok(Transformed::yes(join)),
        None if node.is::<RecursiveQueryExec>() => {
            Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
        }
        None => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_down(add)?.data)
}

fn with_filters(plan: &Plan) -> Result<Option<Plan>> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    let drops_probes = |join: &&HashJoinExec| {
        matches!(join.join_type(), Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
            && join.null_equality() == NullEquality::NullEqualsNothing
            && !join.null_aware
            && ignores_other_rows(plan)
    };
    let Some(join) = plan.downcast_ref().filter(drops_probes) else { return Ok(None) };
    let (mut probe, mut collected) = (join.right().clone(), Vec::new());
    for (build_key, probe_key) in join.on() {
        let keys = Arc::new(BuildKeys::new(partitions(join.left())));
        if let Some(column) = column_of(probe_key, &probe)
            && let Some(filtered) = filtered(&probe, column, &keys, false)?
        {
            probe = filtered;
            collected.push((build_key.clone(), keys));
        }
    }
    if collected.is_empty() {
        return Ok(None);
    }
    let build = node(CollectKeys(collected), vec![join.left().clone()])?;
    replace_children_if_necessary(plan.clone(), vec![build, probe]).map(Some)
}

/// The plan with `keys` in each scan that its `column` comes from, if any takes them.
/// `is_fragile` says whether a step between it and the join can fail.
fn filtered(
    plan: &Plan,
    column: usize,
    keys: &Arc<BuildKeys>,
    is_fragile: bool,
) -> Result<Option<Plan>> {
    let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
    if inputs.is_empty() {
        return Ok(Offer::Keys(column, keys.clone()).to(plan));
    }
    let mut is_taken = false;
    for (input, column) in sources(plan, column, is_fragile).unwrap_or_default() {
        if let Some(filtered) =
            filtered(&inputs[input], column, keys, is_fragile || can_fail(plan))?
        {
            (inputs[input], is_taken) = (filtered, true);
        }
    }
    is_taken.then(|| replace_children_if_necessary(plan.clone(), inputs)).transpose()
}

/// Inputs and columns of theirs. Dropping some rows that have a value there only drops rows of the
/// plan's with that value in `column`. An aggregate's doomed groups may get other totals, so no
/// step that can fail may see those. The totals of a first phase are only added up.
fn sources(plan: &Plan, column: usize, is_fragile: bool) -> Option<Vec<(usize, usize)>> {
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let is_safe = (!is_fragile || *aggregate.mode() == AggregateMode::Partial)
            && aggregate.aggr_expr().iter().all(|call| is_unordered(call.fun().name()))
            && aggregate.limit_options().is_none()
            && ignores_other_rows(plan);
        let (key, _) = aggregate.group_expr().expr().get(column).filter(|_| is_safe)?;
        return Some(vec![(0, column_of(key, aggregate.input())?)]);
    }
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return join_sources(join, column).filter(|_| ignores_other_rows(plan));
    }
    let below =
        body_of::<CollectKeys>(plan).map(|_| column).or_else(|| column_below(plan, column))?;
    Some((0..plan.children().len()).map(|input| (input, below)).collect())
}

fn join_sources(join: &HashJoinExec, column: usize) -> Option<Vec<(usize, usize)>> {
    let (inputs, kind) = ([join.left(), join.right()], *join.join_type());
    let (_, columns) = build_join_schema(&inputs[0].schema(), &inputs[1].schema(), &kind);
    let own = columns.get(before_projection(join.projection.as_deref(), column)?)?;
    let side = match (own.side, kind) {
        _ if join.null_aware => return None,
        (JoinSide::None, _)
        | (_, JoinType::Full)
        | (JoinSide::Left, JoinType::Right)
        | (JoinSide::Right, JoinType::Left) => return None,
        (JoinSide::Left, _) => 0,
        (JoinSide::Right, _) => 1,
    };
    // A row of the other side matters only to rows whose key equals its own.
    let needs_match = matches!(kind, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi);
    let equal = join.on().iter().filter(|_| needs_match).filter_map(|(left, right)| {
        let keys = [column_of(left, inputs[0])?, column_of(right, inputs[1])?];
        (keys[side] == own.index).then_some((1 - side, keys[1 - side]))
    });
    Some(equal.take(1).chain([(side, own.index)]).collect())
}
