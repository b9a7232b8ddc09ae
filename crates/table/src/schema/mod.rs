//! A table's columns: how they are found by name, laid out, named in plans, and merged.

mod adapt;
pub mod curve;
pub mod expr;
mod shape;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use bayou_log::schema::{can_widen_automatically, is_variant, plain};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, ident};
use itertools::Itertools;

pub use self::adapt::{adapt, relabel};
pub use self::shape::{FieldNames, Shape};

pub fn column_name(index: usize) -> String {
    format!("t{index}")
}

/// The table's column `index` in a command's plan.
pub fn column(index: usize) -> Expr {
    ident(column_name(index))
}

pub fn column_index(column: &Column) -> Option<usize> {
    column.name.strip_prefix('t')?.parse().ok()
}

/// Whole names are put in lower case, as in a query, since a final `Σ` becomes `ς` and any other `σ`.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.to_lowercase() == b.to_lowercase()
}

pub fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_name(a, b))
}

/// The field of exactly this name, or else the first that differs only in case.
pub fn find<'a>(fields: &'a Fields, name: &str) -> Option<(usize, &'a FieldRef)> {
    fields.find(name).or_else(|| fields.iter().find_position(|field| same_name(field.name(), name)))
}

pub fn position(fields: &Fields, name: &str) -> Option<usize> {
    find(fields, name).map(|(index, _)| index)
}

/// The type at the end of a path through structs.
pub fn type_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a DataType> {
    let (name, rest) = path.split_first()?;
    match (find(fields, name)?.1.data_type(), rest) {
        (data_type, []) => Some(data_type),
        (DataType::Struct(inner), _) => type_at(inner, rest),
        _ => None,
    }
}

/// The fields' names, for a message.
pub fn quoted(fields: &Fields) -> String {
    format!("[{}]", fields.iter().map(|field| format!("`{}`", field.name())).join(", "))
}

pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn map_type(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// The fields that a struct, an array or a map is made of.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

pub fn with_type(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

/// `fields`, followed at every depth by what only `incoming` has. A field keeps its type unless
/// that is void, or may `widen`: whether the incoming values fit is for the cast to say.
pub fn merge_fields(fields: &Fields, incoming: &Fields, widen: bool) -> Fields {
    if fields == incoming {
        return fields.clone();
    }
    let merge = |field: &FieldRef| match find(incoming, field.name()) {
        Some((_, other)) => {
            with_type(field, merge_types(field.data_type(), other.data_type(), widen))
        }
        None => field.clone(),
    };
    let new = incoming.iter().filter(|field| find(fields, field.name()).is_none());
    let new = new.map(|field| Arc::new(Field::new(field.name(), plain(field.data_type()), true)));
    fields.iter().map(merge).chain(new).collect()
}

fn merge_types(current: &DataType, incoming: &DataType, widen: bool) -> DataType {
    let inner =
        |a: &FieldRef, b: &FieldRef| with_type(a, merge_types(a.data_type(), b.data_type(), widen));
    match (current, incoming) {
        (DataType::Null, _) => plain(incoming),
        _ if is_variant(current) || is_variant(incoming) => current.clone(),
        (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(merge_fields(a, b, widen)),
        (DataType::List(a), DataType::List(b)) => DataType::List(inner(a, b)),
        (DataType::Map(a, sorted), DataType::Map(b, _)) => DataType::Map(inner(a, b), *sorted),
        _ if widen && can_widen_automatically(current, incoming) => incoming.clone(),
        _ => current.clone(),
    }
}
