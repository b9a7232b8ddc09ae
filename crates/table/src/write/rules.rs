//! What a table's metadata says about every new row: defaults, identity and generated columns,
//! and constraints. All are expressions over the table's columns as a command's plan names them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use bayou_engine::places::projection;
use bayou_log::Metadata;
use bayou_spark::Binding;
use bayou_spark::types::StoreRules;
use bayou_types::schema::field_metadata;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, binary_expr, lit, when};
use itertools::Itertools;
use serde_json::Value;

use super::Check;
use super::identity::Identity;
use crate::schema::{Shape, column, column_index, column_name};
use crate::{CommandContext, Error, Result};

const CLASS: &str = "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES";

#[derive(Default)]
pub struct Rules {
    /// What a new row holds in a column that it is given no value for, if not null.
    pub defaults: Vec<(usize, Expr)>,
    pub identities: Vec<Arc<Identity>>,
    pub generated: Vec<Generated>,
    pub constraints: Vec<(Expr, Check)>,
}

pub struct Generated {
    pub column: usize,
    pub value: Expr,
    check: Check,
}

/// The table's columns that an expression of a command's plan reads.
pub fn inputs(expr: &Expr) -> Vec<usize> {
    expr.column_refs().into_iter().filter_map(column_index).sorted_unstable().collect()
}

impl Rules {
    pub async fn of(metadata: &Metadata, shape: &Shape, cx: CommandContext<'_>) -> Result<Self> {
        let (mut rules, scope) = (Self::default(), shape.stored_bindings());
        let mut constraints = metadata.constraints();
        for (index, field) in shape.declared.fields().iter().enumerate() {
            let keys = field_metadata(field);
            if let Some(identity) = Identity::of(index, field.name(), &keys)? {
                rules.defaults.push((index, identity.next_value()));
                rules.identities.push(identity);
            } else if let Some(text) =
                keys.get("delta.generationExpression").and_then(Value::as_str)
            {
                let value = stored(text, field, &scope, cx).await?;
                let rule = format!("Generated Column ({} <=> {text})", field.name());
                let check = Check::showing(CLASS, &rule, &value.clone().eq(column(index)), shape);
                rules.generated.push(Generated { column: index, value, check });
            } else if let Some(text) = keys.get("CURRENT_DEFAULT").and_then(Value::as_str) {
                rules.defaults.push((index, stored(text, field, &[], cx).await?));
            }
            invariants(field, &mut constraints)?;
        }
        for (name, text) in constraints {
            let condition = cx.condition(Some(&cx.parse(&text)?), &scope).await?;
            let check = Check::showing(CLASS, &format!("{name} ({text})"), &condition, shape);
            rules.constraints.push((condition, check));
        }
        Ok(rules)
    }

    /// Refuses to change the type of `column` if a rule might then mean something else.
    pub fn check_unused(&self, column: usize, name: &str) -> Result<()> {
        if self.constraints.iter().any(|(condition, _)| inputs(condition).contains(&column)) {
            return Err(dependent(true, name));
        }
        let involves = |g: &Generated| g.column == column || inputs(&g.value).contains(&column);
        if self.generated.iter().any(involves) { Err(dependent(false, name)) } else { Ok(()) }
    }

    pub fn default_of(&self, column: usize) -> Option<&Expr> {
        self.defaults.iter().find(|(index, _)| *index == column).map(|(_, value)| value)
    }

    /// Refuses values for the identity columns that only the table may fill.
    pub fn check_inserted(&self, columns: &[usize]) -> Result<()> {
        match self.identities.iter().find(|id| !id.takes_values && columns.contains(&id.column)) {
            Some(identity) => Err(Error::invalid(
                "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED",
                format!(
                    "`{}` is GENERATED ALWAYS AS IDENTITY. List the other columns, and leave it out.",
                    identity.name
                ),
            )),
            None => Ok(()),
        }
    }

    pub fn check_updated(&self, columns: &[usize]) -> Result<()> {
        match self.identities.iter().find(|identity| columns.contains(&identity.column)) {
            Some(identity) => Err(Error::invalid(
                "DELTA_IDENTITY_COLUMNS_UPDATE_NOT_SUPPORTED",
                format!("`{}` is an identity column, which cannot be updated.", identity.name),
            )),
            None => Ok(()),
        }
    }

    /// The columns that [`Rules::apply`] needs.
    pub fn columns(&self) -> Vec<usize> {
        let generated =
            self.generated.iter().flat_map(|g| inputs(&g.value).into_iter().chain([g.column]));
        generated
            .chain(self.constraints.iter().flat_map(|(condition, _)| inputs(condition)))
            .collect()
    }

    /// Computes generated columns for the rows where `computes` is true of them, then adds a
    /// column for each check, which the rows where `is_new` must pass.
    pub fn apply(
        &self,
        mut rows: LogicalPlanBuilder,
        computes: impl Fn(usize) -> Expr,
        is_new: &Expr,
    ) -> Result<(LogicalPlanBuilder, Vec<Check>)> {
        if !self.generated.is_empty() {
            let value =
                |name: datafusion::common::Column| match self
                    .generated
                    .iter()
                    .find(|g| name.name == column_name(g.column))
                {
                    Some(g) => Ok(choose(computes(g.column), g.value.clone(), column(g.column))?
                        .alias(name.name)),
                    None => Ok::<_, Error>(Expr::Column(name)),
                };
            let columns: Vec<_> = rows.schema().columns().into_iter().map(value).try_collect()?;
            rows = projection(columns, rows.build()?.into())?.into();
        }
        let given = self.generated.iter().filter(|g| computes(g.column) != lit(true));
        let agrees = given.map(|g| {
            (
                binary_expr(column(g.column), Operator::IsNotDistinctFrom, g.value.clone()),
                g.check.clone(),
            )
        });
        let (conditions, checks): (Vec<_>, Vec<_>) =
            agrees.chain(self.constraints.iter().cloned()).unzip();
        if !checks.is_empty() {
            let mut columns = rows.schema().columns().into_iter().map(Expr::Column).collect_vec();
            for (number, condition) in conditions.into_iter().enumerate() {
                columns.push(
                    choose(is_new.clone(), condition, lit(true))?.alias(format!("check{number}")),
                );
            }
            rows = projection(columns, rows.build()?.into())?.into();
        }
        Ok((rows, checks))
    }
}

pub fn dependent(is_constraint: bool, column: &str) -> Error {
    let (class, what) = match is_constraint {
        true => ("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", "a constraint"),
        false => ("DELTA_GENERATED_COLUMNS_DEPENDENT_COLUMN_CHANGE", "a generated column"),
    };
    Error::invalid(class, format!("`{column}` cannot change while {what} depends on it."))
}

pub(super) fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Result<Expr> {
    Ok(match condition {
        _ if condition == lit(true) => then,
        _ if condition == lit(false) => otherwise,
        _ => when(condition, then).otherwise(otherwise)?,
    })
}

async fn stored(
    text: &str,
    field: &Field,
    scope: &[Binding],
    cx: CommandContext<'_>,
) -> Result<Expr> {
    let value = cx.resolve(&cx.parse(text)?, scope).await?;
    cx.store(value, field, StoreRules::Update)
}

/// Collects the conditions that old tables keep in a field's metadata.
fn invariants(field: &Field, found: &mut Vec<(String, String)>) -> Result<()> {
    if let Some(rule) = field_metadata(field).get("delta.invariants") {
        let parsed = rule.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let text =
            parsed.as_ref().and_then(|rule| rule.pointer("/expression/expression")?.as_str());
        let text = text.ok_or_else(|| {
            Error::invalid(
                "DELTA_UNRECOGNIZED_INVARIANT",
                format!("The invariant on `{}` is not an expression.", field.name()),
            )
        })?;
        found.push((format!("on {}", field.name()), text.to_owned()));
    }
    let DataType::Struct(fields) = field.data_type() else { return Ok(()) };
    fields.iter().try_for_each(|field| invariants(field, found))
}
