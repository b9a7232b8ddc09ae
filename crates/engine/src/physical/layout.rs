//! What is known of how an operator's rows are spread and sorted. Only plain columns are followed,
//! and only through operators that leave them as they are.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::Plan;

#[derive(Clone, Debug, Default)]
pub struct RowLayout {
    /// The columns whose hash chose each row's partition, if any did.
    pub hashed_by: Vec<usize>,
    /// The columns by which each partition is sorted.
    pub sorted_by: Vec<(usize, SortOptions)>,
    /// Whether the rows are in one partition, in an order that the query asked for. Its keys may be
    /// gone.
    pub is_ordered: bool,
}

pub fn position(value: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    value.downcast_ref().map(Column::index)
}

/// Their positions, if all are plain columns.
pub fn positions(values: &[Arc<dyn PhysicalExpr>]) -> Option<Vec<usize>> {
    values.iter().map(position).collect()
}

impl RowLayout {
    /// The layout of an operator that neither sorts nor shuffles, given those of its inputs.
    pub fn of(plan: &Plan, inputs: &[Self]) -> Self {
        if let (Some(join), [build, probe]) = (plan.downcast_ref::<HashJoinExec>(), inputs) {
            return Self::of_join(join, build, probe);
        }
        let [input] = inputs else { return Self::default() };
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let items = projection.expr();
            input.moved(|at| items.iter().position(|item| position(&item.expr) == Some(at)))
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            input.projected(filter.projection().as_deref())
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let keys = aggregate.group_expr().expr();
            let groups = input.moved(|at| keys.iter().position(|it| position(&it.0) == Some(at)));
            Self { hashed_by: groups.hashed_by, ..Self::default() }
        } else if plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() {
            input.clone()
        } else {
            Self { is_ordered: input.is_ordered, ..Self::default() }
        }
    }

    /// A side's rows stay in their partitions. Its keys still say which, unless it can be padded with
    /// NULLs, or is a build side that all partitions share.
    fn of_join(join: &HashJoinExec, build: &Self, probe: &Self) -> Self {
        use JoinType::*;
        let (kind, width) = (*join.join_type(), join.left().schema().fields().len());
        let of_probe = match kind {
            Inner | Right => probe.moved(|at| Some(width + at)),
            RightSemi | RightAnti | RightMark => probe.clone(),
            _ => Self::default(),
        };
        let keeps_build = *join.partition_mode() == PartitionMode::Partitioned
            && matches!(kind, Inner | Left | LeftSemi | LeftAnti | LeftMark);
        let sides = [&of_probe].into_iter().chain(keeps_build.then_some(build));
        let mut keys = sides.map(|side| side.projected(join.projection.as_deref()).hashed_by);
        Self {
            hashed_by: keys.find(|keys| !keys.is_empty()).unwrap_or_default(),
            ..Self::default()
        }
    }

    fn projected(&self, kept: Option<&[usize]>) -> Self {
        self.moved(|at| kept.map_or(Some(at), |kept| kept.iter().position(|it| *it == at)))
    }

    /// The layout once each column has the place that `place` gives it, or is dropped.
    pub fn moved(&self, place: impl Fn(usize) -> Option<usize>) -> Self {
        let hashed_by: Option<_> = self.hashed_by.iter().map(|at| place(*at)).collect();
        let sorted_by = self.sorted_by.iter().map_while(|(at, how)| Some((place(*at)?, *how)));
        Self { hashed_by: hashed_by.unwrap_or_default(), sorted_by: sorted_by.collect(), ..*self }
    }
}
