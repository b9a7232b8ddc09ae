//! Spark's types, held as Arrow types.
//!
//! A *declared* schema keeps NOT NULL at any depth, and each field's Spark metadata as JSON text
//! under [`METADATA_KEY`]. A *plain* one has neither, and is what rows have.

mod fields;
mod json;
mod text;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, TimeUnit};

pub use self::fields::*;
pub use self::json::{
    MAX_DEPTH, field_from_json, field_metadata, from_json, json_name, primitive, to_json, too_deep,
    with_field_metadata,
};
pub use self::text::{sql_name, tree_string, type_name};

pub const METADATA_KEY: &str = "SPARK::metadata::json";

/// The column of a change feed that says what happened to each row.
pub const CHANGE_TYPE: &str = "_change_type";

/// A column, or a field of a struct column, by the names that lead to it.
pub type ColumnPath = Vec<String>;

pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// A time of day. It is held in nanoseconds, as clients expect, but only to the microsecond.
pub const TIME: DataType = DataType::Time64(TimeUnit::Nanosecond);
pub const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub const CALENDAR: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn array(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn map(key: DataType, value: DataType) -> DataType {
    declared_map(key, value, true)
}

pub fn declared_map(key: DataType, value: DataType, nullable_values: bool) -> DataType {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, nullable_values)];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

pub fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> DataType {
    let fields = fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
    DataType::Struct(fields.collect::<Fields>())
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
pub fn struct_fields(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) if !is_variant(data_type) => Some(fields),
        _ => None,
    }
}

/// The key and value fields, if this is a map.
pub fn map_entry(data_type: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    fields.first().zip(fields.last())
}

/// The key and value types, if this is a map.
pub fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    map_entry(data_type).map(|(key, value)| (key.data_type(), value.data_type()))
}

/// The type with every nested field nullable, but for map keys, and without metadata.
pub fn plain(data_type: &DataType) -> DataType {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => map(plain(key.data_type()), plain(value.data_type())),
        (DataType::List(item), _) => DataType::new_list(plain(item.data_type()), true),
        _ if is_variant(data_type) => variant(),
        (DataType::Struct(fields), _) => DataType::Struct(plain_fields(fields)),
        (other, _) => other.clone(),
    }
}

/// The schema with plain types, and every column nullable.
pub fn plain_schema(schema: &Schema) -> Schema {
    Schema::new(plain_fields(schema.fields()))
}

pub fn plain_fields(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), plain(field.data_type()), true)).collect()
}

/// Whether the type, or any type nested in it, passes `test`.
pub fn contains(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), test),
            _ if is_variant(data_type) => false,
            DataType::Struct(fields) => fields.iter().any(|f| contains(f.data_type(), test)),
            _ => false,
        }
}
