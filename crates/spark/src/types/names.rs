//! Types as Spark writes them.

use arrow::datatypes::{DataType, IntervalUnit};
use itertools::Itertools;

use super::{is_variant, map_parts};

/// The name that `typeof` and `DESCRIBE` show, such as `array<decimal(10,2)>`.
pub fn name(data_type: &DataType) -> String {
    match (data_type, map_parts(data_type)) {
        _ if is_variant(data_type) => "variant".to_owned(),
        (_, Some((key, value))) => format!("map<{},{}>", name(key), name(value)),
        (DataType::List(item), _) => format!("array<{}>", name(item.data_type())),
        (DataType::Struct(fields), _) => {
            let mut fields = fields.iter().map(|f| format!("{}:{}", f.name(), name(f.data_type())));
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
