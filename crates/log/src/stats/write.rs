//! Statistics as JSON. A bound that JSON cannot hold is left out, which readers take as unknown.

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use bayou_types::LeafStats;
use chrono::{DateTime, Datelike};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use super::above_prefix;
use crate::limits;

/// The `stats` of a new file. Long strings and fine timestamps are rounded outwards, so they
/// are bounds even for a reader that does not widen them.
pub fn to_json(num_records: i64, leaves: &[LeafStats]) -> String {
    let section = |value: &dyn Fn(&LeafStats) -> Option<String>| {
        nest(leaves.iter().filter_map(|leaf| Some((leaf.path.as_slice(), value(leaf)?))).collect())
    };
    format!(
        r#"{{"numRecords":{num_records},"minValues":{},"maxValues":{},"nullCount":{}}}"#,
        section(&|leaf| bound(leaf.min.as_deref()?, false)),
        section(&|leaf| bound(leaf.max.as_deref()?, true)),
        section(&|leaf| leaf.null_count.map(|count| count.to_string())),
    )
}

/// Logged statistics with a true row count, and marked as not tight. The bounds keep their text.
pub(crate) fn loosened(stats: Option<&str>, num_records: i64) -> String {
    let logged: IndexMap<String, &RawValue> =
        stats.and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default();
    let mut members: IndexMap<_, _> =
        logged.iter().map(|(name, value)| (name.as_str(), value.get().to_owned())).collect();
    members.extend([("numRecords", num_records.to_string()), ("tightBounds", "false".into())]);
    object(members.into_iter())
}

/// JSON values by path, as nested objects.
fn nest(values: Vec<(&[String], String)>) -> String {
    let mut members: IndexMap<&str, Vec<_>> = IndexMap::new();
    for (path, value) in values {
        let Some((name, rest)) = path.split_first() else { return value };
        members.entry(name).or_default().push((rest, value));
    }
    object(members.into_iter().map(|(name, below)| (name, nest(below))))
}

fn object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    format!(
        "{{{}}}",
        members.map(|(name, value)| format!("{}:{value}", Value::from(name))).join(",")
    )
}

fn bound(array: &dyn Array, is_upper: bool) -> Option<String> {
    if array.is_empty() || array.is_null(0) {
        return None;
    }
    match array.data_type() {
        DataType::Utf8 => {
            let text = array.as_string::<i32>().value(0);
            let prefix: String = text.chars().take(limits::STRING_PREFIX).collect();
            let text = if is_upper && prefix != text { above_prefix(&prefix)? } else { prefix };
            Some(Value::from(text).to_string())
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) if is_upper => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(0);
            timestamp(micros.checked_add(999)?, zone.is_some())
        }
        // Spark logs no bounds for booleans.
        DataType::Boolean | DataType::Struct(_) => None,
        // Parquet's least zero always has a minus sign, which Spark would give as min().
        DataType::Float32 | DataType::Float64 => {
            value(array, 0).map(|text| if text == "-0.0" { "0.0".into() } else { text })
        }
        _ => value(array, 0),
    }
}

/// A row of a checkpoint's `stats_parsed`, as the JSON that it was parsed from.
pub(crate) fn struct_to_json(stats: &StructArray, row: usize) -> Option<String> {
    let fields = stats.fields().iter().zip(stats.columns());
    let members =
        fields.filter_map(|(field, column)| Some((field.name().as_str(), value(column, row)?)));
    stats.is_valid(row).then(|| object(members))
}

fn value(array: &dyn Array, row: usize) -> Option<String> {
    if array.is_null(row) {
        return None;
    }
    let float = |value: f64| Number::from_f64(value).map(|number| number.to_string());
    match array.data_type() {
        DataType::Struct(_) => struct_to_json(array.as_struct(), row),
        DataType::Utf8 => Some(Value::from(array.as_string::<i32>().value(row)).to_string()),
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().value(row);
            time(i64::from(days).checked_mul(86_400_000_000)?, "\"%Y-%m-%d\"")
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            timestamp(array.as_primitive::<TimestampMicrosecondType>().value(row), zone.is_some())
        }
        DataType::Boolean | DataType::Decimal128(..) => array_value_to_string(array, row).ok(),
        other if other.is_integer() => array_value_to_string(array, row).ok(),
        _ => None,
    }
}

fn timestamp(micros: i64, is_instant: bool) -> Option<String> {
    time(
        micros,
        if is_instant { "\"%Y-%m-%dT%H:%M:%S%.3fZ\"" } else { "\"%Y-%m-%dT%H:%M:%S%.3f\"" },
    )
}

/// Readers agree only on years of four digits.
fn time(micros: i64, pattern: &str) -> Option<String> {
    let time = DateTime::from_timestamp_micros(micros)?;
    (1..=9999).contains(&time.year()).then(|| time.format(pattern).to_string())
}
