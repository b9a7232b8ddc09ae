//! Semi-join reduction: the filter of a small table reaches a large one early, by way of the table
//! between them.
//!
//! Joins run in the order in which they were written. So in `sales JOIN shops JOIN countries WHERE
//! country = 'PE'`, every sale is joined with its shop, and most are then dropped. Here a copy of the
//! filtered countries, the *reducer*, first drops the other shops. The joins themselves stay as they
//! are, and a semi join never adds a row, so this costs little where it does not help.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, PhysicalExpr, ReplaceChildrenOptions, StatisticsArgs,
};

use crate::{Plan, limits};

/// The name of an operator that reads files, whose rows are the same each time and can be counted.
pub const FILE_SCAN: &str = "ScanExec";

/// The first physical rule, since it needs the tables' sizes, and joins that are not yet arranged.
pub fn reduce(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let rewrite = |node: Plan| {
        let reduced = with_reducer(&node, 0)?.or(with_reducer(&node, 1)?);
        Ok(reduced.map_or(Transformed::no(node), Transformed::yes))
    };
    Ok(plan.transform_down(rewrite)?.data)
}

struct Reducer<'a> {
    join: &'a HashJoinExec,
    rows: &'a Plan,
    keys: Vec<usize>,
    /// It reduces only what reads fewer rows than this from any table.
    small: u64,
}

/// The join, with its other input as a reducer somewhere inside the input `side`.
fn with_reducer(plan: &Plan, side: usize) -> Result<Option<Plan>> {
    let Some(join) = join_of_kind(plan, JoinType::Inner) else { return Ok(None) };
    let inputs = [join.left(), join.right()];
    let keys = |side: usize| columns(join.on().iter().map(|(left, right)| [left, right][side]));
    let (Some(reduced_keys), Some(keys)) = (keys(side), keys(1 - side)) else { return Ok(None) };
    let (rows, small) = (inputs[1 - side], most_rows(inputs[side]) / limits::REDUCTION_RATIO);
    if most_rows(rows) >= small
        || !rows.exists(|node| Ok(node.is::<FilterExec>()))?
        || rows.exists(|node| Ok(!is_repeatable(node)?))?
    {
        return Ok(None);
    }
    Reducer { join, rows, keys, small }.inside(plan, side, reduced_keys)
}

impl Reducer<'_> {
    /// `plan`, with the reducer on or below one of its inputs, where the `keys` are these columns.
    fn inside(&self, plan: &Plan, input: usize, keys: Vec<usize>) -> Result<Option<Plan>> {
        let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
        let Some(reduced) = self.reduce(&inputs[input], keys)? else { return Ok(None) };
        inputs[input] = reduced;
        let anew = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        plan.clone().replace_children(inputs, anew).map(Some)
    }

    fn reduce(&self, plan: &Plan, keys: Vec<usize>) -> Result<Option<Plan>> {
        if most_rows(plan) < self.small {
            return self.semi_join(plan, &keys).map(Some);
        }
        // Row numbers and seeded random numbers would change with the rows before them.
        if has_volatile(plan)? {
            return Ok(None);
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let below = columns(keys.iter().map(|&key| &projection.expr()[key].expr));
            return below.map_or(Ok(None), |keys| self.inside(plan, 0, keys));
        }
        let Some(join) = join_of_kind(plan, JoinType::Inner) else { return Ok(None) };
        let width = join.left().schema().fields().len();
        match keys.iter().map(|key| key.checked_sub(width)).collect() {
            Some(of_right) => self.inside(plan, 1, of_right),
            None if keys.iter().all(|&key| key < width) => self.inside(plan, 0, keys),
            None => Ok(None),
        }
    }

    fn semi_join(&self, plan: &Plan, keys: &[usize]) -> Result<Plan> {
        let column = |of: &Plan, index: usize| {
            Arc::new(Column::new(of.schema().field(index).name(), index)) as Arc<dyn PhysicalExpr>
        };
        let pairs = keys.iter().zip(&self.keys);
        let on = pairs.map(|(&key, &own)| (column(plan, key), column(self.rows, own))).collect();
        let copy = reset_plan_states(self.rows.clone())?;
        HashJoinExecBuilder::new(plan.clone(), copy, on, JoinType::LeftSemi)
            .with_null_equality(self.join.null_equality())
            .with_partition_mode(*self.join.partition_mode())
            .build_exec()
    }
}

fn join_of_kind(plan: &Plan, kind: JoinType) -> Option<&HashJoinExec> {
    let join = plan.downcast_ref::<HashJoinExec>()?;
    (*join.join_type() == kind && join.projection.is_none() && plan.fetch().is_none())
        .then_some(join)
}

/// Their positions, if all are plain columns.
fn columns<'a>(values: impl Iterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Option<Vec<usize>> {
    values.map(|value| value.downcast_ref().map(Column::index)).collect()
}

/// The rows of the largest table that it reads.
fn most_rows(plan: &Plan) -> u64 {
    if plan.name() != FILE_SCAN {
        return plan.children().into_iter().map(most_rows).max().unwrap_or(0);
    }
    let statistics = plan.statistics_from_inputs(&[], &StatisticsArgs::new());
    statistics.ok().and_then(|it| it.num_rows.get_value().copied()).unwrap_or(0) as u64
}

/// Whether a second run of this operator is cheap, and gives the same rows.
fn is_repeatable(plan: &Plan) -> Result<bool> {
    let is_simple = plan.name() == FILE_SCAN
        || plan.is::<FilterExec>()
        || plan.is::<ProjectionExec>()
        || join_of_kind(plan, JoinType::LeftSemi).is_some();
    Ok(is_simple && plan.fetch().is_none() && !has_volatile(plan)?)
}

fn has_volatile(plan: &Plan) -> Result<bool> {
    let mut stops = |value: &Arc<dyn PhysicalExpr>| match is_volatile(value) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_expressions(&mut stops)? == TreeNodeRecursion::Stop)
}
