//! Spark's JSON form of a schema, which a Delta log holds as `schemaString`.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, Schema, TimeUnit};
use serde_json::{Map, Value, json};

use super::{
    METADATA_KEY, TIMESTAMP_NTZ, declared_map, is_variant, map_entry, plain, timestamp, type_name,
    variant,
};
use crate::{Error, Result};

/// Rows have a user-defined type's SQL type. Its own JSON stays with the field under this key.
const USER_TYPE_KEY: &str = "SPARK::udt::json";

/// How deeply structs, arrays and maps may nest in a table's schema. A struct takes three of the
/// 128 levels that JSON parsers commonly allow.
pub const MAX_DEPTH: usize = 40;

pub fn to_json(schema: &Schema) -> String {
    struct_to_json(schema.fields()).to_string()
}

fn struct_to_json(fields: &Fields) -> Value {
    let fields = fields.iter().map(|field| {
        json!({
            "name": field.name(),
            "type": user_defined(field).unwrap_or_else(|| type_to_json(field.data_type())),
            "nullable": field.is_nullable(),
            "metadata": field_metadata(field),
        })
    });
    json!({ "type": "struct", "fields": fields.collect::<Vec<_>>() })
}

/// The type that the field was declared with, unless it has been changed since.
fn user_defined(field: &Field) -> Option<Value> {
    let declared: Value = serde_json::from_str(field.metadata().get(USER_TYPE_KEY)?).ok()?;
    (plain(&type_from_json(&declared).ok()?) == plain(field.data_type())).then_some(declared)
}

/// Whether a type is user-defined, or is an array or a map of one.
fn is_user_defined(json: &Value) -> bool {
    let mut parts =
        ["elementType", "keyType", "valueType"].into_iter().filter_map(|key| json.get(key));
    json.get("type").is_some_and(|kind| kind == "udt") || parts.any(is_user_defined)
}

fn type_to_json(data_type: &DataType) -> Value {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => json!({
            "type": "map",
            "keyType": type_to_json(key.data_type()),
            "valueType": type_to_json(value.data_type()),
            "valueContainsNull": value.is_nullable(),
        }),
        (DataType::List(item), _) => json!({
            "type": "array",
            "elementType": type_to_json(item.data_type()),
            "containsNull": item.is_nullable(),
        }),
        (DataType::Struct(fields), _) if !is_variant(data_type) => struct_to_json(fields),
        (other, _) => json!(json_name(other)),
    }
}

/// A type's name in JSON, which differs from its name in SQL for the integers.
pub fn json_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Int8 => "byte".into(),
        DataType::Int16 => "short".into(),
        DataType::Int32 => "integer".into(),
        DataType::Int64 => "long".into(),
        DataType::List(_) => "array".into(),
        DataType::Map(..) => "map".into(),
        DataType::Struct(_) if !is_variant(data_type) => "struct".into(),
        other => type_name(other),
    }
}

/// The field's Spark metadata.
pub fn field_metadata(field: &Field) -> Map<String, Value> {
    let text = field.metadata().get(METADATA_KEY);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The field with this Spark metadata in place of its own.
pub fn with_field_metadata(field: &Field, metadata: Map<String, Value>) -> Field {
    let mut entries = field.metadata().clone();
    entries.remove(METADATA_KEY);
    if !metadata.is_empty() {
        entries.insert(METADATA_KEY.to_owned(), Value::from(metadata).to_string());
    }
    field.clone().with_metadata(entries)
}

/// The declared schema that `text` describes.
pub fn from_json(text: &str) -> Result<Schema> {
    let schema: Value = serde_json::from_str(text).map_err(|error| {
        // serde_json has no code for its limit on nesting, only this text.
        let is_deep = error.to_string().starts_with("recursion limit");
        if is_deep { too_deep("The schema") } else { malformed(error) }
    })?;
    Ok(Schema::new(fields_from_json(&schema)?))
}

fn fields_from_json(object: &Value) -> Result<Fields> {
    let fields = member(object, "fields")?.as_array();
    fields.ok_or_else(|| malformed("`fields` is not a list"))?.iter().map(field_from_json).collect()
}

pub fn field_from_json(object: &Value) -> Result<Field> {
    let name = member(object, "name")?.as_str().ok_or_else(|| malformed("a name is not text"))?;
    let declared = member(object, "type")?;
    let own_type =
        is_user_defined(declared).then(|| (USER_TYPE_KEY.to_owned(), declared.to_string()));
    let metadata = object.get("metadata").filter(|m| m.as_object().is_some_and(|m| !m.is_empty()));
    let metadata = metadata.map(|metadata| (METADATA_KEY.to_owned(), metadata.to_string()));
    Ok(Field::new(name, type_from_json(declared)?, flag(object, "nullable"))
        .with_metadata(HashMap::from_iter(metadata.into_iter().chain(own_type))))
}

fn type_from_json(value: &Value) -> Result<DataType> {
    if let Some(name) = value.as_str() {
        return primitive(name).ok_or_else(|| unknown_type(value));
    }
    let nested = |key| type_from_json(member(value, key)?);
    let kind = member(value, "type")?;
    match kind.as_str() {
        Some("struct") => Ok(DataType::Struct(fields_from_json(value)?)),
        Some("array") => {
            Ok(DataType::new_list(nested("elementType")?, flag(value, "containsNull")))
        }
        Some("map") => Ok(declared_map(
            nested("keyType")?,
            nested("valueType")?,
            flag(value, "valueContainsNull"),
        )),
        Some("udt") => nested("sqlType"),
        _ => Err(unknown_type(kind)),
    }
}

pub fn primitive(name: &str) -> Option<DataType> {
    Some(match name {
        "void" | "null" => DataType::Null,
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "decimal" => DataType::Decimal128(10, 0),
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => timestamp(),
        "timestamp_ntz" => TIMESTAMP_NTZ,
        "variant" => variant(),
        "interval" => DataType::Interval(IntervalUnit::MonthDayNano),
        "interval year" | "interval month" | "interval year to month" => {
            DataType::Interval(IntervalUnit::YearMonth)
        }
        _ if name.starts_with("interval ") => DataType::Duration(TimeUnit::Microsecond),
        _ => return with_arguments(name),
    })
}

fn with_arguments(name: &str) -> Option<DataType> {
    match name.strip_suffix(')')?.split_once('(')? {
        ("char" | "varchar", _) => Some(DataType::Utf8),
        ("decimal", arguments) => {
            let (precision, scale) = arguments.split_once(',')?;
            let (precision, scale): (i8, i8) =
                (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let is_valid = (1..=38).contains(&precision) && (0..=precision).contains(&scale);
            is_valid.then_some(DataType::Decimal128(precision.unsigned_abs(), scale))
        }
        _ => None,
    }
}

fn member<'a>(object: &'a Value, key: &str) -> Result<&'a Value> {
    object.get(key).ok_or_else(|| malformed(format!("`{key}` is missing")))
}

fn flag(object: &Value, key: &str) -> bool {
    object.get(key).and_then(Value::as_bool).unwrap_or(true)
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::corrupt("INVALID_JSON_DATA_TYPE", format!("The schema cannot be read: {cause}."))
}

fn unknown_type(name: &Value) -> Error {
    Error::unsupported(
        "DELTA_UNSUPPORTED_DATA_TYPES",
        format!("The schema has a column of type {name}, which bayou does not support."),
    )
}

pub fn too_deep(subject: &str) -> Error {
    Error::unsupported(
        "DELTA_UNSUPPORTED_DATA_TYPES",
        format!("{subject} nests more than {MAX_DEPTH} levels deep. Flatten it."),
    )
}
