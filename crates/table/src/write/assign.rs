//! Turns assignments, as in `SET s.a = 1`, into a whole new value for each column that they touch.
//! Structs are matched by name.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bayou_spark::Binding;
use bayou_spark::plan::Assignment;
use bayou_spark::types::{StoreRules, Typed};
use bayou_types::schema::{children, find, is_variant, plain, type_name, with_type};
use bayou_types::{ColumnPath, same_name};
use datafusion::logical_expr::{Expr, when};
use itertools::Itertools;

use super::defaults;
use crate::schema::{Shape, column, expr, quoted};
use crate::{CommandContext, Error, Result, Table};

/// What becomes of a struct field that the assigned value lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Refuse,
    Null,
    Keep,
}

pub struct Assigner<'a> {
    shape: &'a Shape,
    cx: CommandContext<'a>,
    missing: Missing,
}

/// The rest of an assignment's path, and its value.
type Below<'a> = (&'a [String], &'a Typed);

impl<'a> Assigner<'a> {
    pub fn new(shape: &'a Shape, cx: CommandContext<'a>, missing: Missing) -> Self {
        Self { shape, cx, missing }
    }

    /// The new value of each column that `values` touches.
    pub fn update(&self, values: &[(ColumnPath, Typed)]) -> Result<Vec<(usize, Expr)>> {
        self.columns(values, |index, data_type| Ok(Typed::new(column(index), data_type.clone())))
    }

    /// The same for a new row, whose other columns are null.
    pub fn insert(&self, values: &[(ColumnPath, Typed)]) -> Result<Vec<(usize, Expr)>> {
        self.columns(values, |_, data_type| expr::null(data_type))
    }

    fn columns(
        &self,
        values: &[(ColumnPath, Typed)],
        old: impl Fn(usize, &DataType) -> Result<Typed>,
    ) -> Result<Vec<(usize, Expr)>> {
        let values = values.iter().map(|(path, value)| (path.as_slice(), value)).collect_vec();
        let mut columns = Vec::new();
        for (index, field) in self.shape.declared.fields().iter().enumerate() {
            let below = below(&values, field);
            if !below.is_empty() {
                let old = old(index, self.shape.plain.field(index).data_type())?;
                columns.push((index, self.field(field, &old, &below)?.expr));
            }
        }
        Ok(columns)
    }

    fn field(&self, field: &Field, old: &Typed, values: &[Below<'_>]) -> Result<Typed> {
        match (values, field.data_type(), &old.data_type) {
            ([], ..) => Ok(old.clone()),
            ([([], value)], ..) => self.whole(field, old, value),
            (_, DataType::Struct(declared), DataType::Struct(plain))
                if values.iter().all(|(rest, _)| !rest.is_empty()) =>
            {
                let part = |inner: &FieldRef| {
                    self.field(inner, &child(old, inner)?, &below(values, inner))
                };
                Ok(expr::assemble(plain, declared.iter().map(part).try_collect()?))
            }
            _ => {
                let message =
                    format!("`{}` is assigned more than once, whole or in part.", field.name());
                Err(Error::invalid("DELTA_CONFLICT_SET_COLUMN", message))
            }
        }
    }

    fn whole(&self, field: &Field, old: &Typed, value: &Typed) -> Result<Typed> {
        let arranged = arranged(&value.data_type, &old.data_type, self.missing != Missing::Refuse)
            .ok_or_else(|| {
                let message = format!(
                    "`{}` is {}, and cannot take a value with the fields of {}. MERGE WITH SCHEMA \
                 EVOLUTION lets the fields of a struct differ.",
                    field.name(),
                    type_name(&old.data_type),
                    type_name(&value.data_type)
                );
                Error::invalid("DELTA_UPDATE_SCHEMA_MISMATCH_EXPRESSION", message)
            })?;
        let stored =
            self.cx.store(expr::rearrange(value.clone(), &arranged), field, StoreRules::Update)?;
        let stored = Typed::new(stored, old.data_type.clone());
        if self.missing == Missing::Keep {
            keeping(&value.data_type, stored, old)
        } else {
            Ok(stored)
        }
    }
}

fn below<'a>(values: &[Below<'a>], field: &Field) -> Vec<Below<'a>> {
    let step = |(path, value): &Below<'a>| {
        path.split_first().filter(|(name, _)| *name == field.name()).map(|(_, rest)| (rest, *value))
    };
    values.iter().filter_map(step).collect()
}

fn child(parent: &Typed, field: &Field) -> Result<Typed> {
    expr::child(parent, field.name()).ok_or_else(|| Error::internal("a struct lacks its own field"))
}

/// The type that has the struct fields of `target`, in its order, and the leaves of `source`.
/// `None` if `source` has a field that `target` lacks or, unless `fill`, the reverse.
pub(super) fn arranged(source: &DataType, target: &DataType, fill: bool) -> Option<DataType> {
    let inner = |a: &FieldRef, b: &FieldRef| {
        Some(with_type(b, arranged(a.data_type(), b.data_type(), fill)?))
    };
    Some(match (source, target) {
        _ if is_variant(source) || is_variant(target) => plain(source),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let field = |field: &FieldRef| match find(from, field.name()) {
                Some((_, found)) => inner(found, field),
                None => fill.then(|| field.clone()),
            };
            let found = to.iter().filter(|field| find(from, field.name()).is_some()).count();
            DataType::Struct(
                to.iter().map(field).collect::<Option<Fields>>().filter(|_| found == from.len())?,
            )
        }
        (DataType::List(from), DataType::List(to)) => DataType::List(inner(from, to)?),
        (DataType::Map(from, _), DataType::Map(to, sorted)) => {
            DataType::Map(inner(from, to)?, *sorted)
        }
        _ => plain(source),
    })
}

/// `new`, with the struct fields that the `source` type lacks taken from `old`.
fn keeping(source: &DataType, new: Typed, old: &Typed) -> Result<Typed> {
    let (DataType::Struct(from), DataType::Struct(to)) = (source, &old.data_type) else {
        return Ok(new);
    };
    if !lacks_fields(source, &old.data_type) {
        return Ok(new);
    }
    let part = |field: &FieldRef| match find(from, field.name()) {
        Some((_, found)) => keeping(found.data_type(), child(&new, field)?, &child(old, field)?),
        None => child(old, field),
    };
    let merged = expr::assemble(to, to.iter().map(part).try_collect()?);
    let either = new.expr.is_not_null().or(old.expr.clone().is_not_null());
    Ok(Typed::new(
        when(either, merged.expr).otherwise(expr::null(&old.data_type)?.expr)?,
        merged.data_type,
    ))
}

fn lacks_fields(source: &DataType, target: &DataType) -> bool {
    let (DataType::Struct(from), DataType::Struct(to)) = (source, target) else { return false };
    to.iter().any(|field| {
        find(from, field.name())
            .is_none_or(|(_, found)| lacks_fields(found.data_type(), field.data_type()))
    })
}

/// The path in `fields` and the value of each assignment.
pub async fn resolve_assignments(
    assignments: &[Assignment],
    table: &Table,
    fields: &Fields,
    scope: &[Binding],
    is_insert: bool,
    cx: CommandContext<'_>,
) -> Result<Vec<(ColumnPath, Typed)>> {
    let mut values = Vec::new();
    for assignment in assignments {
        let Some(value) = defaults::assigned(assignment, table, scope, is_insert, cx)? else {
            continue;
        };
        let path = target_path(&assignment.column.0, &table.qualifier, fields)?;
        values.push((path, cx.resolve(&value, scope).await?));
    }
    Ok(values)
}

/// The path in `fields`, as they spell it, that the left side of an assignment names.
pub fn target_path(column: &[String], qualifier: &[String], fields: &Fields) -> Result<ColumnPath> {
    // The longest qualifier wins, as it does in an expression.
    let suffixes = (0..=qualifier.len()).map(|skip| &qualifier[skip..]);
    let unqualified = suffixes.filter_map(|suffix| {
        let (start, rest) = column.split_at_checked(suffix.len())?;
        start.iter().zip(suffix).all(|(a, b)| same_name(a, b)).then_some(rest)
    });
    let unresolved = || {
        let message = format!(
            "There is no column `{}` to set. Did you mean one of {}?",
            column.join("`.`"),
            quoted(fields)
        );
        Error::invalid("UNRESOLVED_COLUMN.WITH_SUGGESTION", message)
    };
    let mut found =
        unqualified.filter(|rest| rest.first().is_some_and(|name| find(fields, name).is_some()));
    let (mut path, mut parent) = (ColumnPath::new(), DataType::Struct(fields.clone()));
    for name in found.next().ok_or_else(unresolved)? {
        if !matches!(parent, DataType::Struct(_)) || is_variant(&parent) {
            let message = format!(
                "`{}` is not a struct, so `{name}` cannot be set within it.",
                path.join(".")
            );
            return Err(Error::invalid("DELTA_UNSUPPORTED_FIELD_UPDATE_NON_STRUCT", message));
        }
        let siblings = Fields::from(children(&parent));
        let (_, field) = find(&siblings, name).ok_or_else(|| {
            let message =
                format!("`{}` has no field `{name}`, only {}.", path.join("."), quoted(&siblings));
            Error::invalid("FIELD_NOT_FOUND", message)
        })?;
        path.push(field.name().clone());
        parent = field.data_type().clone();
    }
    Ok(path)
}
