//! Computes an expression a few rows at a time, where a part of it is far wider than its input, as
//! in `size(sequence(0, n))`. A batch is bounded in bytes, but such a part of it would not be.

use std::cell::Cell;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use bayou_types::batch::fitting_rows;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use itertools::Itertools;

use crate::compiled::{can_compile, sealed, stands_alone};
use crate::function::{Batch, called};
use crate::limits::{LARGE_CONSTANT_BYTES, PACE_GROWTH};
use crate::python::calls_python;
use crate::{Result, nodes};

thread_local! {
    /// The bytes that widening functions have made on this thread.
    static MADE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn note_made(bytes: usize) {
    MADE.set(MADE.get().wrapping_add(bytes));
}

pub(crate) fn pace_node(plan: LogicalPlan) -> datafusion::error::Result<Transformed<LogicalPlan>> {
    let mut is_needed = false;
    plan.apply_expressions(|expr| {
        is_needed |= known_width(expr).is_some();
        Ok(TreeNodeRecursion::Continue)
    })?;
    // A scan's filters only prune.
    if !is_needed || plan.inputs().is_empty() {
        return Ok(Transformed::no(plan));
    }
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let paced = expr.transform_down(|part| Ok(paced(part, &schema)?))?;
        Ok(paced.update_data(|expr| name.restore(expr)))
    })
}

fn paced(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_open = matches!(
        expr,
        Expr::Alias(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. })
    );
    let can_seal = !is_open && can_compile(&expr) && stands_alone(&expr) && !calls_python(&expr);
    Ok(match known_width(&expr) {
        None => Transformed::new(expr, false, TreeNodeRecursion::Jump),
        width if can_seal => {
            Transformed::new(sealed(expr, schema, width)?, true, TreeNodeRecursion::Jump)
        }
        _ => Transformed::no(expr),
    })
}

/// If a part below its top may be wide, the bytes that each row is known to take. A lambda gets a
/// copy of a constant for each row.
fn known_width(expr: &Expr) -> Option<usize> {
    let (top, mut widens, mut has_lambda, mut constants) =
        (nodes::unaliased(expr), false, false, 0);
    nodes::visit(top, |part| {
        widens |=
            !std::ptr::eq(part, top) && called(part).is_some_and(|(udf, _)| udf.function.widens());
        has_lambda |= matches!(part, Expr::Lambda(_));
        constants += part
            .as_literal()
            .map(|it| it.size())
            .filter(|it| *it > LARGE_CONSTANT_BYTES)
            .unwrap_or(0);
    });
    let constants = if has_lambda { constants } else { 0 };
    (widens || constants > 0).then_some(constants)
}

/// Each slice has as many rows as the one before shows room for.
pub(crate) fn in_slices(
    batch: &Batch,
    known_width: usize,
    compute: impl Fn(&Batch) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (mut results, mut start, mut step) = (Vec::new(), 0, 1);
    while start < batch.rows {
        let (rows, before) = (step.min(batch.rows - start), MADE.get());
        let slice = |column: &ArrayRef| match column.len() == batch.rows {
            true => column.slice(start, rows),
            false => column.clone(),
        };
        results.push(compute(&Batch {
            columns: &batch.columns.iter().map(slice).collect_vec(),
            rows,
        })?);
        let width = known_width + MADE.get().wrapping_sub(before) / rows;
        (start, step) = (start + rows, fitting_rows(rows * PACE_GROWTH, 1, width));
    }
    Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
}
