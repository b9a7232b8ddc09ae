//! Table schemas as Arrow schemas.
//!
//! A *declared* schema keeps NOT NULL at any depth, and each field's Spark metadata as JSON text
//! under [`METADATA_KEY`]. A *plain* one has neither, and is what rows have.

mod json;
pub(crate) mod mapping;
mod rules;
mod text;
pub(crate) mod widening;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};

pub use json::{field_from_json, field_metadata, from_json, to_json, with_field_metadata};
pub use mapping::Mapping;
pub use rules::check_storable;
pub(crate) use rules::{check_columns, check_partitioning};
pub use text::{tree_string, type_name};
pub use widening::{can_widen, can_widen_automatically, without_type_changes};

use crate::Result;

pub const METADATA_KEY: &str = "SPARK::metadata::json";

/// A column, or a field of a struct column, by the names that lead to it.
pub type ColumnPath = Vec<String>;

pub(crate) const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// A variant as Spark Connect spells it. It is a leaf, although Arrow sees a struct.
pub fn variant() -> DataType {
    let part = |name| Field::new(name, DataType::Binary, false);
    let mark = [("variant".to_owned(), "true".to_owned())];
    DataType::Struct(vec![part("value"), part("metadata").with_metadata(mark.into())].into())
}

pub fn is_variant(data_type: &DataType) -> bool {
    let is_mark = |field: &FieldRef| field.metadata().get("variant").is_some_and(|v| v == "true");
    matches!(data_type, DataType::Struct(fields) if fields.iter().any(is_mark))
}

/// The fields, if this is a struct to the user.
pub(crate) fn struct_fields(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) if !is_variant(data_type) => Some(fields),
        _ => None,
    }
}

/// The type with every nested field nullable, but for map keys, and without metadata.
pub fn plain(data_type: &DataType) -> DataType {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => map(plain(key.data_type()), plain(value.data_type()), true),
        (DataType::List(item), _) => DataType::new_list(plain(item.data_type()), true),
        (DataType::Struct(fields), _) if !is_variant(data_type) => {
            DataType::Struct(plain_fields(fields))
        }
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
        _ => struct_fields(data_type).into_iter().flatten().collect(),
    }
}

/// The type with the fields of its outermost structs, through arrays and maps, replaced. `change`
/// also sees the fields at the same place in `other`.
fn map_structs(
    data_type: &DataType,
    other: Option<&DataType>,
    change: &mut dyn FnMut(&Fields, Option<&Fields>) -> Result<Fields>,
) -> Result<DataType> {
    if let Some(fields) = struct_fields(data_type) {
        return change(fields, other.and_then(struct_fields)).map(DataType::Struct);
    }
    let mut others = other.map(children).unwrap_or_default().into_iter();
    let mut inner = |field: &FieldRef| {
        map_structs(field.data_type(), others.next().map(|other| other.data_type()), change)
    };
    Ok(match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => map(inner(key)?, inner(value)?, value.is_nullable()),
        (DataType::List(item), _) => DataType::new_list(inner(item)?, item.is_nullable()),
        (leaf, _) => leaf.clone(),
    })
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
    let (below, found) = match rest {
        [] => (Vec::new(), field),
        _ => find(struct_fields(field.data_type())?, rest)?,
    };
    Some(([field.name().clone()].into_iter().chain(below).collect(), found))
}

/// The paths at or below `path` that are not structs. An array or a map is one leaf.
pub(crate) fn leaves(path: ColumnPath, data_type: &DataType) -> Vec<ColumnPath> {
    let Some(fields) = struct_fields(data_type) else { return vec![path] };
    let below = |field: &FieldRef| [path.as_slice(), &[field.name().clone()]].concat();
    fields.iter().flat_map(|field| leaves(below(field), field.data_type())).collect()
}
