//! Which column of an operator's input one of its own columns repeats.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{CastExpr, LambdaExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

use super::OpaqueExec;
use super::layout::position;
use crate::Plan;
use crate::function::FunctionUdf;

/// The column of `input` whose values these are, perhaps as integers of another width.
pub fn column_of(value: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<usize> {
    let Some(cast) = value.downcast_ref::<CastExpr>() else { return position(value) };
    let is_integer = |column: &usize| input.schema().field(*column).data_type().is_integer();
    column_of(cast.expr(), input).filter(is_integer).filter(|_| cast.cast_type().is_integer())
}

/// Whether dropping some rows of its input leaves what the operator makes of the others unchanged.
/// Row numbers and seeded random numbers would change with the rows before them.
pub fn ignores_other_rows(plan: &Plan) -> bool {
    plan.fetch().is_none() && !has_value(plan, is_volatile)
}

/// Whether some row could make one of the operator's expressions fail.
pub fn can_fail(plan: &Plan) -> bool {
    let fails = |part: &Arc<dyn PhysicalExpr>| match part.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) => {
            call.fun().inner().downcast_ref().is_none_or(|it: &FunctionUdf| it.function.can_fail())
        }
        None => part.is::<LambdaExpr>(),
    };
    has_value(plan, |value| value.exists(|part| Ok(fails(part))).unwrap_or(true))
}

fn has_value(plan: &Plan, test: impl Fn(&Arc<dyn PhysicalExpr>) -> bool) -> bool {
    let mut stops = |value: &Arc<dyn PhysicalExpr>| match test(value) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    !matches!(plan.apply_expressions(&mut stops), Ok(TreeNodeRecursion::Continue))
}

/// For an operator that takes each row alone: the place of `column` in each of its inputs.
pub fn column_below(plan: &Plan, column: usize) -> Option<usize> {
    ignores_other_rows(plan).then_some(())?;
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return column_of(&projection.expr().get(column)?.expr, projection.input());
    }
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        return before_projection(filter.projection().as_deref(), column);
    }
    let passes_rows = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<UnionExec>()
        || plan.downcast_ref::<OpaqueExec>().is_some_and(|it| !it.adds_positions);
    passes_rows.then_some(column)
}

pub fn before_projection(kept: Option<&[usize]>, column: usize) -> Option<usize> {
    kept.map_or(Some(column), |kept| kept.get(column).copied())
}
