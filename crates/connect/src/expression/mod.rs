//! Expressions: each Column call becomes an expression of the plan that SQL parses to.

use bayou_session::plan::Expr;

use crate::error::{required, unsupported_case};
use crate::proto::expression::ExprType;
use crate::translate::Translator;
use crate::{Result, proto};

impl Translator<'_> {
    pub fn expr(&mut self, expression: &proto::Expression) -> Result<Expr> {
        match required(&expression.expr_type, "expression")? {
            ExprType::ExpressionString(text) => Ok(bayou_spark::parse_expr(&text.expression)?),
            other => Err(unsupported_case("expression", other)),
        }
    }
}
