//! Matches the rows of an INSERT with the table's columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use bayou_engine::nodes;
use bayou_engine::places::projection;
use bayou_spark::plan::{self, InsertColumns};
use bayou_spark::types::{StoreRules, Typed};
use bayou_types::same_name;
use bayou_types::schema::{
    children, field_metadata, find, is_variant, plain, position, type_name, with_type,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use itertools::Itertools;

use super::assign::arranged;
use super::rules::choose;
use super::{Check, Rules};
use crate::schema::{Shape, column_name, evolved_fields, expr, quoted};
use crate::{CommandContext, Error, InputRows, Result};

/// Rows with the table's columns, followed by a boolean for each of `checks`.
pub struct Conformed {
    pub plan: LogicalPlanBuilder,
    pub checks: Vec<Check>,
}

impl Conformed {
    pub fn requiring(mut self, condition: Expr, check: Check) -> Result<Self> {
        let passes = condition.alias(format!("check{}", self.checks.len()));
        self.checks.push(check);
        Ok(Self {
            plan: nodes::extend(self.plan.build()?, vec![passes])?.into(),
            checks: self.checks,
        })
    }
}

/// A partition column's value in a PARTITION clause.
#[derive(Clone, Debug)]
pub struct Constant {
    pub column: usize,
    pub value: ScalarValue,
}

pub async fn static_values(
    partition: &[(String, Option<plan::Expr>)],
    shape: &Shape,
    cx: CommandContext<'_>,
) -> Result<Vec<Constant>> {
    let mut constants = Vec::new();
    for (name, value) in partition {
        let found = find(shape.declared.fields(), name)
            .filter(|(index, _)| shape.partition.contains(index));
        let (column, field) = found.ok_or_else(|| {
            Error::invalid(
                "NON_PARTITION_COLUMN",
                format!("`{name}` in the PARTITION clause is not a partition column."),
            )
        })?;
        let Some(value) = value else { continue };
        let value = cx.store(cx.resolve(value, &[]).await?, field, StoreRules::Update)?;
        let value = match cx.evaluate(value)? {
            ScalarValue::Utf8(text) => ScalarValue::Utf8(text.filter(|text| !text.is_empty())),
            other => other,
        };
        constants.push(Constant { column, value });
    }
    Ok(constants)
}

/// A column of the source, with the name of the column that it goes to.
struct Incoming {
    name: String,
    value: Typed,
    /// Whether its struct fields go by name, or else by position.
    by_name: bool,
}

/// The schema that the table would need for these rows, if that is not the one it has.
pub fn evolve_for_insert(
    rows: &InputRows,
    table: &Schema,
    matching: &InsertColumns,
    constants: &[Constant],
    widen: bool,
) -> Result<Option<Schema>> {
    let field = |Incoming { name, value, by_name }| match find(table.fields(), &name) {
        Some((_, target)) if !by_name => {
            Field::new(name, relabelled(&value.data_type, target.data_type()), true)
        }
        _ => Field::new(name, value.data_type, true),
    };
    let incoming: Fields =
        incoming(rows, table.fields(), matching, constants)?.into_iter().map(field).collect();
    let merged = evolved_fields(table.fields(), &incoming, widen);
    Ok((merged != *table.fields()).then(|| Schema::new(merged)))
}

/// A plan with the columns of `table`, which must have a place for everything in `rows`.
pub fn conform(
    rows: &InputRows,
    table: &Schema,
    matching: &InsertColumns,
    constants: &[Constant],
    rules: &Rules,
    cx: CommandContext<'_>,
) -> Result<Conformed> {
    let mut values = vec![None; table.fields().len()];
    // For each column, the condition for the rows that leave it to the table.
    let mut omitted = vec![lit(true); table.fields().len()];
    for (position, Incoming { name, mut value, by_name }) in
        incoming(rows, table.fields(), matching, constants)?.into_iter().enumerate()
    {
        let in_place = table.fields().get(position).filter(|field| *field.name() == name);
        let found = in_place.map(|field| (position, field)).or_else(|| find(table.fields(), &name));
        let (index, field) = found.ok_or_else(|| Error::internal("a column has no place"))?;
        let target = plain(field.data_type());
        let named =
            if by_name { value.data_type.clone() } else { relabelled(&value.data_type, &target) };
        let arranged = arranged(&named, &target, *matching == InsertColumns::ByNameThroughout)
            .ok_or_else(|| {
                let (ours, theirs) = (type_name(&target), type_name(&value.data_type));
                let message = format!(
                    "Not enough nested fields: `{name}` is {ours}, and the rows have {theirs}."
                );
                Error::invalid("DELTA_INSERT_COLUMN_ARITY_MISMATCH", message)
            })?;
        if cx.options.loader.is_some() && may_cut(&arranged, &target) {
            let (ours, theirs) = (type_name(&target), type_name(&value.data_type));
            let message = format!(
                "`{name}` is {ours} in the table and {theirs} in the rows, so storing it could \
                 lose digits. Cast it in the query if that is meant."
            );
            return Err(Error::invalid("DELTA_FAILED_TO_MERGE_FIELDS", message));
        }
        if by_name {
            value = expr::rearrange(value, &arranged);
        }
        values[index] = Some(cx.store(value, field, StoreRules::Insert)?);
        let says_default = rows.defaults.iter().find(|(column, _)| *column == position);
        omitted[index] = says_default.map_or(lit(false), |(_, condition)| condition.clone());
    }
    for Constant { column, value } in constants {
        (values[*column], omitted[*column]) = (Some(lit(value.clone())), lit(false));
    }
    rules.check_inserted(&omitted.iter().positions(|rows| *rows != lit(true)).collect_vec())?;
    let mut columns = Vec::new();
    for (index, (value, field)) in values.into_iter().zip(table.fields()).enumerate() {
        let null = expr::null(&plain(field.data_type()))?.expr;
        let default = rules.default_of(index).unwrap_or(&null).clone();
        let value = choose(omitted[index].clone(), default, value.unwrap_or(null))?;
        columns.push(value.alias(column_name(index)));
    }
    let conditions = omitted.iter().flat_map(Expr::column_refs).cloned().collect_vec();
    columns.extend(conditions.iter().cloned().map(Expr::Column));
    let plan = projection(columns, rows.plan.clone().into())?.into();
    let (plan, checks) = rules.apply(plan, |column| omitted[column].clone(), &lit(true))?;
    if conditions.is_empty() {
        return Ok(Conformed { plan, checks });
    }
    let kept = plan.schema().columns().into_iter().filter(|column| !conditions.contains(column));
    Ok(Conformed { plan: plan.project(kept.map(Expr::Column))?, checks })
}

fn incoming(
    rows: &InputRows,
    fields: &Fields,
    matching: &InsertColumns,
    constants: &[Constant],
) -> Result<Vec<Incoming>> {
    let is_constant = |index| constants.iter().any(|constant| constant.column == index);
    let names = match matching {
        InsertColumns::ByName | InsertColumns::ByNameThroughout => rows.names.clone(),
        InsertColumns::Listed(listed) => listed_names(listed, rows, fields)?,
        InsertColumns::ByPosition => {
            let open = fields.iter().enumerate().filter(|(index, _)| !is_constant(*index));
            positional_names(open.map(|(_, field)| field.name().clone()).collect(), rows, fields)?
        }
    };
    if let Some(name) = names.iter().duplicates_by(|name| name.to_lowercase()).next() {
        return Err(Error::invalid(
            "COLUMN_ALREADY_EXISTS",
            format!("The column `{name}` is given twice."),
        ));
    }
    if let Some(name) = names.iter().find(|name| position(fields, name).is_some_and(is_constant)) {
        let message = format!(
            "`{name}` has a value in the PARTITION clause, so the rows cannot give one too."
        );
        return Err(Error::invalid("STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST", message));
    }
    // Delta matches struct fields by name only if no name or type in the rows needs adjusting.
    let as_is = |(name, (given, value)): (&String, (&str, Typed))| {
        find(fields, name).is_none_or(|(_, field)| {
            field.name() == given && is_as_is(&value.data_type, &plain(field.data_type()))
        })
    };
    let by_name = match matching {
        InsertColumns::ByNameThroughout => true,
        InsertColumns::Listed(_) => false,
        InsertColumns::ByName | InsertColumns::ByPosition => {
            names.iter().zip(rows.columns()).all(as_is)
        }
    };
    let column = |(name, (_, value)): (String, (&str, Typed))| Incoming { by_name, name, value };
    Ok(names.into_iter().zip(rows.columns()).map(column).collect())
}

/// Whether the cast may round or cut a value without an error. The types have one shape.
fn may_cut(source: &DataType, target: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Float32, Float64, Timestamp};
    match (source, target) {
        (Float32 | Float64, Decimal128(..)) | (Float64, Float32) | (Timestamp(..), Date32) => true,
        (Decimal128(_, from), Decimal128(_, to)) => from > to,
        (Float32 | Float64 | Decimal128(_, 1..), _) => target.is_integer(),
        _ => (children(source).iter().zip(children(target)))
            .any(|(from, to)| may_cut(from.data_type(), to.data_type())),
    }
}

/// Whether `source` is `target` but for the order of struct fields.
fn is_as_is(source: &DataType, target: &DataType) -> bool {
    match (source, target) {
        (DataType::Struct(from), DataType::Struct(to)) => {
            let is_there = |field: &FieldRef| {
                from.find(field.name())
                    .is_some_and(|(_, it)| is_as_is(it.data_type(), field.data_type()))
            };
            from.len() == to.len() && to.iter().all(is_there)
        }
        (DataType::List(from), DataType::List(to))
        | (DataType::Map(from, _), DataType::Map(to, _)) => {
            is_as_is(from.data_type(), to.data_type())
        }
        _ => source == target,
    }
}

/// Columns beyond the table's keep their own names, for schema evolution to add.
fn positional_names(
    mut names: Vec<String>,
    rows: &InputRows,
    fields: &Fields,
) -> Result<Vec<String>> {
    let counts = format!(
        "the table takes {} columns, {}, and the rows have {}",
        names.len(),
        quoted(fields),
        rows.names.len()
    );
    let has_default = |name: &String| {
        find(fields, name)
            .is_some_and(|(_, field)| field_metadata(field).contains_key("CURRENT_DEFAULT"))
    };
    if names.get(rows.names.len()..).is_some_and(|rest| rest.iter().all(has_default)) {
        names.truncate(rows.names.len());
    }
    let Some(extra) = rows.names.get(names.len()..) else {
        let message =
            format!("Not enough data columns: {counts}. Name the columns that they are for.");
        return Err(Error::invalid("DELTA_INSERT_COLUMN_ARITY_MISMATCH", message));
    };
    if extra.iter().any(|extra| fields.iter().any(|field| same_name(field.name(), extra))) {
        let message = format!("Too many data columns: {counts}.");
        return Err(Error::invalid("INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS", message));
    }
    names.extend_from_slice(extra);
    Ok(names)
}

fn listed_names(listed: &[String], rows: &InputRows, fields: &Fields) -> Result<Vec<String>> {
    if let Some(name) = listed.iter().find(|name| find(fields, name).is_none()) {
        let message = format!(
            "There is no column `{name}` to insert into. Did you mean one of {}?",
            quoted(fields)
        );
        return Err(Error::invalid("UNRESOLVED_COLUMN.WITH_SUGGESTION", message));
    }
    let class = match rows.names.len().cmp(&listed.len()) {
        std::cmp::Ordering::Equal => return Ok(listed.to_vec()),
        std::cmp::Ordering::Less => "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
        std::cmp::Ordering::Greater => "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
    };
    Err(Error::invalid(
        class,
        format!("{} columns are listed, and the rows have {}.", listed.len(), rows.names.len()),
    ))
}

/// `source` with its struct fields renamed, by position, to those of `target`.
fn relabelled(source: &DataType, target: &DataType) -> DataType {
    let inner = |a: &FieldRef, b: &FieldRef| with_type(a, relabelled(a.data_type(), b.data_type()));
    match (source, target) {
        _ if is_variant(source) || is_variant(target) => source.clone(),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let renamed = from
                .iter()
                .zip(to)
                .map(|(a, b)| Arc::new(inner(a, b).as_ref().clone().with_name(b.name())));
            DataType::Struct(renamed.chain(from.iter().skip(to.len()).cloned()).collect())
        }
        (DataType::List(from), DataType::List(to)) => DataType::List(inner(from, to)),
        (DataType::Map(from, sorted), DataType::Map(to, _)) => {
            DataType::Map(inner(from, to), *sorted)
        }
        _ => source.clone(),
    }
}
