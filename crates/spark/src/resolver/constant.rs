//! Expressions whose value is needed before the query runs.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::scope::Scope;
use crate::engine::subqueries::has_subquery;
use crate::plan::Expr;
use crate::types::{self, Typed};
use crate::{Error, Result, functions};

impl Lowering<'_> {
    /// The value of `expr`, or an error of class `class` if it needs a row.
    pub fn constant(&mut self, expr: &Expr, class: &'static str) -> Result<ScalarValue> {
        let refuse = || Error::new(class, format!("A constant is needed here, not {expr}."));
        if expr.any(&|part| part.subquery().is_some()) {
            return Err(refuse());
        }
        let scope = Scope::default();
        match self.expr(expr, Context::new(&scope, Clause::Other, Environment::default())) {
            Err(error) if error.class.starts_with("UNRESOLVED_COLUMN") => {
                Err(Error::new(class, format!("{} {}", refuse().message, error.message)))
            }
            value => evaluate(value?),
        }
    }

    pub fn constant_as(&self, value: ScalarValue, data_type: &DataType) -> Result<ScalarValue> {
        evaluate(types::convert(Typed::literal(value), data_type, self.settings)?)
    }
}

pub fn needs_no_row(value: &Typed) -> bool {
    let expr = &value.expr;
    value.constant().is_some()
        || !(expr.any_column_refs() || expr.contains_outer() || has_subquery(expr))
}

/// Computes a value that needs no row.
pub fn evaluate(value: Typed) -> Result<ScalarValue> {
    if let datafusion::logical_expr::Expr::Literal(value, _) = value.expr {
        return Ok(value);
    }
    let schema = DFSchema::empty();
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let expr = functions::guard(simplifier.simplify(simplifier.coerce(value.expr, &schema)?)?)?;
    let planning = PhysicalPlanningContext::default();
    let expr = create_physical_expr(&expr, &schema, &ExecutionProps::new(), &planning)?;
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    Ok(ScalarValue::try_from_array(&expr.evaluate(&row)?.into_array(1)?, 0)?)
}
