//! Expressions, and the columns that they name.

use arrow::datatypes::DataType;
use bayou_engine::logical::parameters::outer_reference;
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr as Lowered;

use super::Lowering;
use super::context::Context;
use super::metadata::field_read_by;
use super::scope::{Column, Match};
use super::time_window::is_time_window;
use crate::plan::{Expr, PlanId};
use crate::types::{self, CastMode, Typed};
use crate::{Error, Result, functions};

/// The function that a bare word calls when no column has its name.
pub fn niladic(name: &Name) -> Option<&'static str> {
    let functions = [
        "current_date",
        "current_time",
        "current_timestamp",
        "current_user",
        "session_user",
        "user",
    ];
    functions.into_iter().find(|function| name.0.len() == 1 && same_name(function, name.last()))
}

impl Lowering<'_> {
    pub fn expr(&mut self, expr: &Expr, context: Context) -> Result<Typed> {
        match expr {
            Expr::Literal(value) => Ok(Typed::literal(value.clone())),
            Expr::Default => self.default_value(context),
            Expr::TypedLiteral { data_type, text } => {
                types::typed_literal(data_type, text, self.settings).map(Typed::literal)
            }
            Expr::Interval { value, units } => {
                Ok(Typed::literal(value.clone()).with_units(units.first, units.last))
            }
            Expr::Column { name, plan_id: Some(id) } if self.origins.knows(*id) => {
                self.frame_column(*id, name, context)
            }
            Expr::Column { name, .. } => self.column(name, context),
            Expr::Annotated { expr, .. } | Expr::Secret(expr) => self.expr(expr, context),
            Expr::UpdateField { value, path, new } => {
                let value = self.expr(value, context)?;
                let new = new.as_ref().map(|new| self.expr(new, context)).transpose()?;
                functions::update_field(value, &path.0, new)
            }
            Expr::Alias { expr, names } if names.len() == 1 => self.expr(expr, context),
            Expr::Call(call) if is_time_window(call) => self.time_window_call(call, context),
            Expr::Call(call) if let Some(field) = field_read_by(call) => {
                self.input_file(&call.name, field, context)
            }
            Expr::Call(call) => self.call(call, context),
            Expr::Cast { expr, data_type, units, or_null } => {
                let mode = if *or_null { CastMode::Try } else { self.settings.cast_mode() };
                let value = self.expr(expr, context)?;
                types::cast_with_units(value, data_type, *units, mode, self.settings)
            }
            Expr::Field { value, name } => {
                let value = self.expr(value, context)?;
                self.field(value, name)
            }
            Expr::Index { value, key } => {
                let (value, key) = (self.expr(value, context)?, self.expr(key, context)?);
                functions::extract_value(value, key, self.settings)
            }
            Expr::ScalarSubquery(query) => self.scalar_subquery(query, context),
            Expr::Exists(query) => self.exists(query, context),
            Expr::InSubquery { values, query } => self.in_subquery(values, query, context),
            Expr::Alias { .. } | Expr::Star { .. } | Expr::Columns(_) | Expr::Lambda { .. } => {
                Err(misplaced(expr))
            }
        }
    }

    pub fn exprs(&mut self, exprs: &[Expr], context: Context) -> Result<Vec<Typed>> {
        exprs.iter().map(|expr| self.expr(expr, context)).collect()
    }

    /// An expression that must be a boolean, or else fails with `class`.
    pub fn condition(
        &mut self,
        expr: &Expr,
        class: &'static str,
        context: Context,
    ) -> Result<Lowered> {
        let value = self.expr(expr, context)?;
        if !matches!(value.data_type, DataType::Boolean | DataType::Null) {
            let found = types::sql_name(&value.data_type);
            return Err(Error::new(
                class,
                format!("The condition {expr} is {found}, not BOOLEAN."),
            ));
        }
        Ok(self.convert(value, &DataType::Boolean)?.expr)
    }

    pub fn function(&self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let args = match name {
            "=" | "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "<=>" | "in" => {
                types::declared::padded_alike(args, name == "in")
            }
            _ => args,
        };
        functions::scalar(name, args, self.settings)
    }

    pub fn convert(&self, value: Typed, data_type: &DataType) -> Result<Typed> {
        if value.data_type == *data_type {
            return Ok(value);
        }
        types::convert(value, data_type, self.settings)
    }

    pub fn field(&self, value: Typed, name: &str) -> Result<Typed> {
        functions::extract_value(value, Typed::literal(name.into()), self.settings)
    }

    /// `DEFAULT` is NULL until a command fills it in, unless it is the name of a column.
    fn default_value(&self, context: Context) -> Result<Typed> {
        let name = Name::simple("default");
        let column = context.find(&name)?.map(|found| found.column.typed());
        Ok(column.unwrap_or_else(|| Typed::literal(ScalarValue::Null)))
    }

    pub fn column(&self, name: &Name, context: Context) -> Result<Typed> {
        let variable =
            name.0.split_first().and_then(|(first, rest)| Some((context.variable(first)?, rest)));
        let (value, fields) = if let Some((variable, fields)) = variable {
            (variable.clone(), fields)
        } else if let Some(found) = context.find(name)? {
            (found.column.read(found.column.expr()), found.fields)
        } else if let Some(function) = niladic(name) {
            return self.function(function, Vec::new());
        } else if let Some(found) = context.find_outer(name)? {
            (from_outside(found.column), found.fields)
        } else {
            return Err(context.input.unresolved(name));
        };
        self.fields(value, fields)
    }

    fn fields(&self, value: Typed, path: &[String]) -> Result<Typed> {
        path.iter().try_fold(value, |value, field| self.field(value, field))
    }

    /// `df["a"]`
    fn frame_column(&self, id: PlanId, name: &Name, context: Context) -> Result<Typed> {
        let local = context.scopes().map(|scope| (scope, false));
        let outer = context.outers().flat_map(Context::scopes).map(|scope| (scope, true));
        for (scope, is_outer) in local.chain(outer) {
            if let Some(Match { column, fields }) = self.origins.find(id, name, scope)? {
                let value = if is_outer { from_outside(column) } else { column.typed() };
                return self.fields(value, fields);
            }
        }
        Err(self.origins.missing(id, name))
    }

    /// The input's column that `expr` is, if it is just that.
    pub fn bare_column<'a>(
        &self,
        expr: &'a Expr,
        context: Context<'a>,
    ) -> Result<Option<&'a Column>> {
        let found = match expr {
            Expr::Call(call) if is_time_window(call) => {
                return Ok(context.input.spares(&call.name).last());
            }
            Expr::Column { name, plan_id: Some(id) } if self.origins.knows(*id) => {
                self.origins.find(*id, name, context.input)?
            }
            Expr::Column { name, .. } => context.input.find(name)?,
            _ => None,
        };
        Ok(found.filter(|found| found.fields.is_empty()).map(|found| found.column))
    }
}

fn from_outside(column: &Column) -> Typed {
    column.read(outer_reference(&column.id, column.data_type.clone()))
}

fn misplaced(expr: &Expr) -> Error {
    let (class, place) = match expr {
        Expr::Star { .. } | Expr::Columns(_) => {
            ("INVALID_USAGE_OF_STAR_OR_REGEX", "in a SELECT list or as an argument")
        }
        Expr::Lambda { .. } => (
            "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
            "as an argument of a function such as transform",
        ),
        _ => ("MULTI_ALIAS_WITHOUT_GENERATOR", "if it is a generator such as explode"),
    };
    Error::new(class, format!("{expr} is allowed only {place}."))
}
