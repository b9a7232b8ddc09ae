//! Expressions: each Column call becomes an expression of the plan that SQL parses to.

mod call;
pub mod literal;

use std::sync::Arc;

use bayou_spark::plan::{Expr, PlanId, Selection, SortKey};
use bayou_spark::types::plain;
use bayou_spark::{Arguments, parse_cast_type, parse_column_name};
use bayou_types::Name;

use crate::error::{malformed, required, unsupported_case};
use crate::proto::expression::cast::{CastToType, EvalMode};
use crate::proto::expression::sort_order::{NullOrdering, SortDirection};
use crate::proto::expression::{self as wire, ExprType};
use crate::proto::subquery_expression::SubqueryType;
use crate::translate::Translator;
use crate::{Error, Result, proto, types};

type Operand = Option<Box<proto::Expression>>;

impl Translator<'_> {
    pub fn expr(&mut self, expression: &proto::Expression) -> Result<Expr> {
        match required(&expression.expr_type, "expression")? {
            ExprType::Literal(value) => literal::literal(value),
            ExprType::ExpressionString(text) => {
                let arguments = Arguments { fixes_draws: self.is_final, ..Arguments::default() };
                self.session().parse_expr(&text.expression, &arguments)
            }
            ExprType::UnresolvedAttribute(column) => self.attribute(column),
            ExprType::UnresolvedStar(star) => self::star(star),
            ExprType::UnresolvedRegex(regex) => self::regex(regex),
            ExprType::UnresolvedFunction(call) => {
                self.function(&call.function_name, &call.arguments, call.is_distinct)
            }
            ExprType::CallFunction(call) => {
                self.function(&call.function_name, &call.arguments, false)
            }
            ExprType::Window(window) => self.window(window),
            ExprType::LambdaFunction(lambda) => self.lambda(lambda),
            ExprType::UnresolvedNamedLambdaVariable(variable) => {
                Ok(Expr::column(Name::simple(call::variable_name(variable))))
            }
            ExprType::Alias(alias) => self.alias(alias),
            ExprType::Cast(cast) => self.cast(cast),
            ExprType::UnresolvedExtractValue(part) => Ok(Expr::Index {
                value: self.operand(&part.child)?,
                key: self.operand(&part.extraction)?,
            }),
            ExprType::UpdateFields(update) => self.update_field(update),
            ExprType::SubqueryExpression(subquery) => self.subquery(subquery),
            ExprType::SortOrder(_) => Err(Error::invalid(
                "UNSUPPORTED_EXPR_FOR_OPERATOR",
                "asc() and desc() say how to sort, and have no value. Use them in orderBy.",
            )),
            ExprType::CommonInlineUserDefinedFunction(udf) => self.udf_call(udf),
            other => Err(unsupported_case("expression", other)),
        }
    }

    pub fn exprs(&mut self, expressions: &[proto::Expression]) -> Result<Vec<Expr>> {
        expressions.iter().map(|expression| self.expr(expression)).collect()
    }

    fn operand(&mut self, operand: &Operand) -> Result<Box<Expr>> {
        self.expr(required(operand, "operand")?).map(Box::new)
    }

    pub fn sort_keys(&mut self, keys: &[wire::SortOrder]) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| self.sort_key(key)).collect()
    }

    pub fn sort_key(&mut self, key: &wire::SortOrder) -> Result<SortKey> {
        let ascending = key.direction() != SortDirection::Descending;
        let nulls_first = match key.null_ordering() {
            NullOrdering::SortNullsUnspecified => ascending,
            given => given == NullOrdering::SortNullsFirst,
        };
        Ok(SortKey { expr: *self.operand(&key.child)?, ascending, nulls_first })
    }

    pub fn alias(&mut self, alias: &wire::Alias) -> Result<Expr> {
        let mut expr = self.operand(&alias.expr)?;
        if let Some(text) = alias.metadata.as_ref().filter(|text| !text.is_empty()) {
            let object: serde_json::Map<_, _> = serde_json::from_str(text).map_err(malformed)?;
            let metadata = serde_json::Value::from(object).to_string();
            expr = Box::new(Expr::Annotated { expr, metadata });
        }
        Ok(Expr::Alias { expr, names: alias.name.clone() })
    }

    fn cast(&mut self, cast: &wire::Cast) -> Result<Expr> {
        if cast.eval_mode() == EvalMode::Legacy {
            return Err(Error::lacking("A cast with its own ANSI mode"));
        }
        let (data_type, units) = match required(&cast.cast_to_type, "type")? {
            CastToType::Type(wire) => (plain(&types::from_proto(wire)?), types::units_of(wire)),
            CastToType::TypeStr(text) => parse_cast_type(text)?,
        };
        let or_null = cast.eval_mode() == EvalMode::Try;
        Ok(Expr::Cast { expr: self.operand(&cast.expr)?, data_type, units, or_null })
    }

    fn update_field(&mut self, update: &wire::UpdateFields) -> Result<Expr> {
        let new = update.value_expression.as_ref().map(|new| self.expr(new)).transpose()?;
        Ok(Expr::UpdateField {
            value: self.operand(&update.struct_expression)?,
            path: parse_column_name(&update.field_name)?,
            new: new.map(Box::new),
        })
    }

    fn subquery(&mut self, subquery: &proto::SubqueryExpression) -> Result<Expr> {
        let query = self.references.get(&subquery.plan_id).map(Arc::clone);
        let query =
            query.ok_or_else(|| Error::lacking("A DataFrame as a subquery in this place"))?;
        match subquery.subquery_type() {
            SubqueryType::Scalar => Ok(Expr::ScalarSubquery(query)),
            SubqueryType::Exists => Ok(Expr::Exists(query)),
            SubqueryType::In => {
                Ok(Expr::InSubquery { values: self.exprs(&subquery.in_subquery_values)?, query })
            }
            SubqueryType::TableArg | SubqueryType::Unknown => {
                Err(Error::lacking("DataFrame.asTable"))
            }
        }
    }

    fn attribute(&self, column: &wire::UnresolvedAttribute) -> Result<Expr> {
        let name = parse_column_name(&column.unparsed_identifier)?;
        let source = |id| self.sources.get(&(id, name.clone())).copied().unwrap_or(id);
        Ok(Expr::Column { plan_id: column.plan_id.map(PlanId).map(source), name })
    }
}

fn star(star: &wire::UnresolvedStar) -> Result<Expr> {
    Ok(match (star.unparsed_target.as_deref(), star.plan_id) {
        (Some(target), _) => {
            let qualifier = parse_column_name(target.strip_suffix(".*").unwrap_or(target))?;
            Expr::Star { qualifier, except: Vec::new() }
        }
        (None, Some(id)) => Expr::Columns(Selection::Of(PlanId(id))),
        (None, None) => Expr::star(),
    })
}

/// Only what stands in backticks is a pattern.
fn regex(regex: &wire::UnresolvedRegex) -> Result<Expr> {
    let text = regex.col_name.as_str();
    let (qualifier, pattern) = match text.strip_suffix('`').and_then(|open| open.rsplit_once('`')) {
        Some(("", pattern)) => (Name::default(), pattern),
        Some((table, pattern)) => (parse_column_name(table.trim_end_matches('.'))?, pattern),
        None => {
            let (name, plan_id) = (parse_column_name(text)?, regex.plan_id.map(PlanId));
            return Ok(Expr::Column { name, plan_id });
        }
    };
    Ok(Expr::Columns(Selection::Matching { qualifier, pattern: pattern.to_owned() }))
}
