//! Types and schemas as Spark shows them to people.

use arrow::datatypes::{DataType, Fields, IntervalUnit, Schema, TimeUnit};
use itertools::Itertools;

use super::json::json_name;
use super::{is_variant, map_entry};

/// The type as DESCRIBE shows it: `bigint`, `array<decimal(10,2)>`.
pub fn type_name(data_type: &DataType) -> String {
    if let Some((key, value)) = map_entry(data_type) {
        return format!("map<{},{}>", type_name(key.data_type()), type_name(value.data_type()));
    }
    match data_type {
        _ if is_variant(data_type) => "variant".into(),
        DataType::Null => "void".into(),
        DataType::Boolean => "boolean".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Utf8 => "string".into(),
        DataType::Binary => "binary".into(),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => "timestamp".into(),
        DataType::Timestamp(TimeUnit::Microsecond, None) => "timestamp_ntz".into(),
        DataType::Interval(IntervalUnit::YearMonth) => "interval year to month".into(),
        DataType::Interval(IntervalUnit::MonthDayNano) => "interval".into(),
        DataType::Duration(TimeUnit::Microsecond) => "interval day to second".into(),
        DataType::List(item) => format!("array<{}>", type_name(item.data_type())),
        DataType::Struct(fields) => {
            let mut fields =
                fields.iter().map(|f| format!("{}:{}", f.name(), type_name(f.data_type())));
            format!("struct<{}>", fields.join(","))
        }
        other => other.to_string(),
    }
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
