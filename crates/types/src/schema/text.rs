//! Types and schemas as Spark shows them to people.

use arrow::datatypes::{DataType, Fields, IntervalUnit, Schema};
use itertools::Itertools;

use super::json::json_name;
use super::{is_variant, map_entry};
use crate::schema::map_parts;

/// The name that `typeof` and `DESCRIBE` show, such as `array<decimal(10,2)>`.
pub fn type_name(data_type: &DataType) -> String {
    match (data_type, map_parts(data_type)) {
        _ if is_variant(data_type) => "variant".to_owned(),
        (_, Some((key, value))) => format!("map<{},{}>", type_name(key), type_name(value)),
        (DataType::List(item), _) => format!("array<{}>", type_name(item.data_type())),
        (DataType::Struct(fields), _) => {
            let mut fields =
                fields.iter().map(|f| format!("{}:{}", f.name(), type_name(f.data_type())));
            format!("struct<{}>", fields.join(","))
        }
        (atomic, _) => atomic_name(atomic),
    }
}

/// The name in SQL text and in messages, such as `ARRAY<DECIMAL(10,2)>`.
pub fn sql_name(data_type: &DataType) -> String {
    match (data_type, map_parts(data_type)) {
        _ if is_variant(data_type) => "VARIANT".to_owned(),
        (_, Some((key, value))) => format!("MAP<{}, {}>", sql_name(key), sql_name(value)),
        (DataType::List(item), _) => format!("ARRAY<{}>", sql_name(item.data_type())),
        (DataType::Struct(fields), _) => {
            let mut fields =
                fields.iter().map(|f| format!("{}: {}", f.name(), sql_name(f.data_type())));
            format!("STRUCT<{}>", fields.join(", "))
        }
        (atomic, _) => atomic_name(atomic).to_uppercase(),
    }
}

fn atomic_name(data_type: &DataType) -> String {
    let name = match data_type {
        DataType::Null => "void",
        DataType::Boolean => "boolean",
        DataType::Int8 => "tinyint",
        DataType::Int16 => "smallint",
        DataType::Int32 => "int",
        DataType::Int64 => "bigint",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Decimal128(precision, scale) => return format!("decimal({precision},{scale})"),
        DataType::Utf8 => "string",
        DataType::Binary => "binary",
        DataType::Date32 => "date",
        DataType::Time64(_) => "time(6)",
        DataType::Timestamp(_, Some(_)) => "timestamp",
        DataType::Timestamp(_, None) => "timestamp_ntz",
        DataType::Interval(IntervalUnit::YearMonth) => "interval year to month",
        DataType::Duration(_) => "interval day to second",
        DataType::Interval(_) => "interval",
        foreign => return foreign.to_string().to_lowercase(),
    };
    name.to_owned()
}

/// The schema as `printSchema` shows it.
pub fn tree_string(schema: &Schema) -> String {
    let mut tree = String::from("root\n");
    field_branches(&mut tree, " |", schema.fields());
    tree
}

fn field_branches(tree: &mut String, indent: &str, fields: &Fields) {
    for field in fields {
        let note = format!(" (nullable = {})", field.is_nullable());
        branch(tree, indent, field.name(), field.data_type(), &note);
    }
}

fn branch(tree: &mut String, indent: &str, name: &str, data_type: &DataType, note: &str) {
    tree.push_str(&format!("{indent}-- {name}: {}{note}\n", json_name(data_type)));
    let indent = format!("{indent}    |");
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => {
            let note = format!(" (valueContainsNull = {})", value.is_nullable());
            branch(tree, &indent, "key", key.data_type(), "");
            branch(tree, &indent, "value", value.data_type(), &note);
        }
        (DataType::List(item), _) => {
            let note = format!(" (containsNull = {})", item.is_nullable());
            branch(tree, &indent, "element", item.data_type(), &note);
        }
        (DataType::Struct(fields), _) if !is_variant(data_type) => {
            field_branches(tree, &indent, fields)
        }
        _ => {}
    }
}
