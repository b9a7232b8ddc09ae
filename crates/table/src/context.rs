//! What a command needs from the statement that runs it.

use crate::{Cleanups, Error, InputRows, Result, TableOptions, Versions};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_engine::Engine;
use bayou_engine::limits::SEARCHED_COLUMNS;
use bayou_log::{Log, Snapshot};
use bayou_spark::plan::{self, Query};
use bayou_spark::types::{self, StoreRules, Typed};
use bayou_spark::{Binding, FrameColumn, Lookup, Resolved, Resolver, Settings};
use bayou_types::batch::batch_of;
use bayou_types::same_name;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use std::cell::RefCell;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct CommandContext<'a> {
    pub engine: &'a Engine,
    pub lookup: &'a dyn Lookup,
    pub language: &'a Settings,
    /// Where the DataFrame columns in the command's clauses lead.
    pub frames: Option<&'a [FrameColumn<String>]>,
    pub versions: &'a Versions,
    pub options: &'a TableOptions,
    pub cleanups: &'a Cleanups,
}

impl<'a> CommandContext<'a> {
    pub fn resolver(&self) -> Resolver<'a> {
        let resolver = Resolver::new(self.lookup, self.language);
        if self.options.explained.is_some() { resolver.past_caches() } else { resolver }
    }

    pub async fn rows(&self, query: &Query) -> Result<InputRows> {
        let Resolved { plan, names, qualifiers, declared, fields } =
            self.resolver().query(query).await?;
        let declared = declared.into_iter().zip(fields);
        let declared = declared.map(|(own, shown)| own.or_else(|| Some(shown.into()))).collect();
        Ok(InputRows { plan, names, qualifiers, declared, defaults: Vec::new() })
    }

    /// Reads an expression that a table keeps as text. It must mean the same to every writer, so
    /// it may call no function of the session's.
    pub fn parse(&self, text: &str) -> Result<plan::Expr> {
        let expr = bayou_spark::parse_expr(text)?;
        let is_registered = |name: &str| self.lookup.registered(name).is_some();
        if !expr.any(&|it| matches!(it, plan::Expr::Call(call) if is_registered(&call.name))) {
            return Ok(expr);
        }
        let message = format!(
            "{expr} calls a function that this session registered. Constraints, defaults, \
             generated columns and replaceWhere take only built-in functions."
        );
        Err(Error::unsupported("UNSUPPORTED_FEATURE.UDF_IN_TABLE_EXPRESSION", message))
    }

    pub(crate) async fn resolve(&self, expr: &plan::Expr, scope: &[Binding]) -> Result<Typed> {
        let resolver =
            self.frames.into_iter().map(<[_]>::to_vec).fold(self.resolver(), Resolver::among);
        let named = named_in(expr, scope).filter(|_| self.frames.is_none_or(<[_]>::is_empty));
        let typed = match named {
            Some(named) if let Ok(typed) = resolver.expr(expr, &named).await => typed,
            // An error suggests other columns.
            _ => resolver.expr(expr, scope).await?,
        };
        Ok(Typed::new(typed.expr, typed.data_type))
    }

    /// Casts `value` to the plain type of the declared `column`, matching struct fields by
    /// position, and holds it to the column's CHAR and VARCHAR lengths.
    pub(crate) fn store(&self, value: Typed, column: &Field, rules: StoreRules) -> Result<Expr> {
        let cast = types::store(value, column, rules, self.language)?;
        Ok(types::check_length(cast, column, self.language)?.expr)
    }

    /// The table that a write is to start from, if there is one. Rows that come from the table
    /// itself hold it to the version that they come from.
    pub(crate) async fn existing(&self, log: &Log) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = self.versions.queried(log.location()) {
            return Ok(Some(snapshot));
        }
        Ok(if log.exists().await? { Some(log.snapshot().await?) } else { None })
    }

    /// Resolves a condition. An absent one is true.
    pub(crate) async fn condition(
        &self,
        clause: Option<&plan::Expr>,
        scope: &[Binding],
    ) -> Result<Expr> {
        let Some(clause) = clause else { return Ok(lit(true)) };
        let typed = self.resolve(clause, scope).await?;
        match typed.data_type {
            DataType::Boolean => Ok(typed.expr),
            DataType::Null => Ok(lit(ScalarValue::Boolean(None))),
            other => Err(Error::invalid(
                "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN",
                format!(
                    "The condition {} is of type {}, but must be a boolean.",
                    clause.redacted(),
                    bayou_types::schema::type_name(&other)
                ),
            )),
        }
    }

    /// The value of an expression that reads no column.
    pub(crate) fn evaluate(&self, constant: Expr) -> Result<ScalarValue> {
        let one_row = batch_of(Schema::empty().into(), Vec::new(), 1)?;
        let constant = self.engine.compile(constant, &DFSchema::empty())?;
        Ok(ScalarValue::try_from_array(&constant.evaluate(&one_row)?.into_array(1)?, 0)?)
    }
}

/// All that an expression can use of a wide `scope`, if its own names say so. Each expression of a
/// command would otherwise take time for every column of the table.
fn named_in(expr: &plan::Expr, scope: &[Binding]) -> Option<Vec<Binding>> {
    use plan::Expr::{Column, Columns, Exists, InSubquery, ScalarSubquery, Star};
    let names = RefCell::new(Vec::new());
    let is_open = expr.any(&|part| {
        if let Column { name, .. } = part {
            names.borrow_mut().extend(name.0.iter().cloned());
        }
        matches!(part, Star { .. } | Columns(_) | ScalarSubquery(_) | Exists(_) | InSubquery { .. })
    });
    let names = names.into_inner();
    let is_named = |it: &&Binding| names.iter().any(|name| same_name(name, &it.name));
    (!is_open && scope.len() > SEARCHED_COLUMNS)
        .then(|| scope.iter().filter(is_named).cloned().collect())
}
