//! Table schemas as Arrow schemas.
//!
//! A *declared* schema keeps NOT NULL at any depth, and each field's Spark metadata as JSON text
//! under [`METADATA_KEY`]. A *plain* one has neither, and is what rows have.

mod json;
mod rules;
mod text;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};

pub(crate) use json::field_metadata;
pub use json::{from_json, to_json};
pub use rules::check_storable;
pub(crate) use rules::{check_columns, check_partitioning};
pub use text::{tree_string, type_name};

pub const METADATA_KEY: &str = "SPARK::metadata::json";

/// A column, or a field of a struct column, by the names that lead to it.
pub type ColumnPath = Vec<String>;

pub(crate) const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The type with every nested field nullable, but for map keys, and without metadata.
pub fn plain(data_type: &DataType) -> DataType {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => map(plain(key.data_type()), plain(value.data_type()), true),
        (DataType::List(item), _) => DataType::new_list(plain(item.data_type()), true),
        (DataType::Struct(fields), _) => DataType::Struct(plain_fields(fields)),
        (other, _) => other.clone(),
    }
}

/// The schema with plain types, and every column nullable.
pub fn plain_schema(schema: &Schema) -> Schema {
    Schema::new(plain_fields(schema.fields()))
}

fn plain_fields(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), plain(field.data_type()), true)).collect()
}

fn map(key: DataType, value: DataType, nullable_values: bool) -> DataType {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, nullable_values)];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

/// The key and value fields, if this is a map.
fn map_entry(data_type: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    fields.first().zip(fields.last())
}

/// The fields directly inside a type: a struct's own, an array's item, a map's key and value.
fn children(data_type: &DataType) -> Vec<&FieldRef> {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => vec![key, value],
        (DataType::List(item), _) => vec![item],
        (DataType::Struct(fields), _) => fields.iter().collect(),
        _ => Vec::new(),
    }
}

/// Whether `test` holds for one of `fields`, or for a field at any depth inside one.
pub(crate) fn any_field<'a>(
    fields: impl IntoIterator<Item = &'a FieldRef>,
    test: impl Fn(&Field) -> bool,
) -> bool {
    let mut pending: Vec<_> = fields.into_iter().collect();
    while let Some(field) = pending.pop() {
        if test(field) {
            return true;
        }
        pending.extend(children(field.data_type()));
    }
    false
}

/// The field that `path` leads to through structs, and the path in the schema's own spelling.
pub(crate) fn find<'a>(fields: &'a Fields, path: &[String]) -> Option<(ColumnPath, &'a FieldRef)> {
    let (name, rest) = path.split_first()?;
    let field = fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase())?;
    let (below, found) = match field.data_type() {
        _ if rest.is_empty() => (Vec::new(), field),
        DataType::Struct(fields) => find(fields, rest)?,
        _ => return None,
    };
    Some(([field.name().clone()].into_iter().chain(below).collect(), found))
}

/// The paths at or below `path` that are not structs. An array or a map is one leaf.
pub(crate) fn leaves(path: ColumnPath, data_type: &DataType) -> Vec<ColumnPath> {
    let DataType::Struct(fields) = data_type else { return vec![path] };
    let below = |field: &FieldRef| [path.as_slice(), &[field.name().clone()]].concat();
    fields.iter().flat_map(|field| leaves(below(field), field.data_type())).collect()
}
