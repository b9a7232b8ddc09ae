//! Expressions whose value is needed before the query runs.

use arrow::datatypes::DataType;
use bayou_engine::compiled::{Compiled, shallow};
use bayou_engine::logical::subqueries::has_subquery;
use datafusion::common::{DFSchema, ScalarValue};

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::scope::Scope;
use crate::plan::Expr;
use crate::types::{self, Typed};
use crate::{Error, Result};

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
    let compiled = Compiled::new(shallow(value.expr, &DFSchema::empty())?, DFSchema::empty());
    Ok(ScalarValue::try_from_array(&compiled.run(Vec::new(), 1)?, 0)?)
}
