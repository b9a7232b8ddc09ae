//! Partition values: typed in a column, text in the log, and Hive-escaped in a folder's name.

use std::fmt::{Debug, UpperExp};
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullArray, PrimitiveArray, StringArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use bayou_types::schema::type_name;
use chrono::{DateTime, Offset, TimeDelta, TimeZone};
use percent_encoding::percent_decode_str;

use crate::literal::{self, Rounding, Timestamp};
use crate::{Error, Result};

/// A folder's stand-in for NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// Logged values as a column. An empty string is NULL, and a timestamp without an offset is in
/// `zone`.
pub fn parse(values: &[Option<&str>], data_type: &DataType, zone: Tz) -> Result<ArrayRef> {
    let texts = Texts { values, data_type };
    match data_type {
        DataType::Null => Ok(Arc::new(NullArray::new(values.len()))),
        DataType::Utf8 => Ok(Arc::new(texts.iter().collect::<StringArray>())),
        DataType::Binary => Ok(Arc::new(texts.iter().collect::<BinaryArray>())),
        DataType::Boolean => {
            let flags: BooleanArray =
                texts.convert(|text| text.to_lowercase().parse::<bool>().ok())?;
            Ok(Arc::new(flags))
        }
        DataType::Int8 => texts.primitive::<Int8Type>(|text| text.parse().ok()),
        DataType::Int16 => texts.primitive::<Int16Type>(|text| text.parse().ok()),
        DataType::Int32 => texts.primitive::<Int32Type>(|text| text.parse().ok()),
        DataType::Int64 => texts.primitive::<Int64Type>(|text| text.parse().ok()),
        DataType::Float32 => texts.primitive::<Float32Type>(|text| text.parse().ok()),
        DataType::Float64 => texts.primitive::<Float64Type>(|text| text.parse().ok()),
        DataType::Decimal128(precision, scale) => texts.primitive::<Decimal128Type>(|text| {
            let units = literal::decimal(text, *scale, Rounding::HalfUp)?;
            (units.abs() <= literal::largest_decimal(*precision)).then_some(units)
        }),
        DataType::Date32 => texts.primitive::<Date32Type>(literal::days),
        DataType::Timestamp(TimeUnit::Microsecond, None) => texts
            .primitive::<TimestampMicrosecondType>(|text| Some(Timestamp::parse(text)?.micros(0))),
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            texts.primitive::<TimestampMicrosecondType>(|text| instant(text, zone))
        }
        other => Err(not_a_partition_type(other)),
    }
}

struct Texts<'a> {
    values: &'a [Option<&'a str>],
    data_type: &'a DataType,
}

impl Texts<'_> {
    fn iter(&self) -> impl Iterator<Item = Option<&str>> {
        self.values.iter().map(|value| value.filter(|text| !text.is_empty()))
    }

    fn convert<T, A: FromIterator<Option<T>>>(
        &self,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<A> {
        let convert = |text: &str| {
            read(text.trim()).ok_or_else(|| {
                Error::invalid(
                    "DELTA_FAILED_CAST_PARTITION_VALUE",
                    format!(
                        "The partition value '{text}' is not a valid {}.",
                        type_name(self.data_type)
                    ),
                )
            })
        };
        self.iter()
            .map(|text| text.filter(|text| *text != NULL_FOLDER).map(convert).transpose())
            .collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        &self,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let values: Vec<_> = self.convert(read)?;
        Ok(Arc::new(PrimitiveArray::<T>::from_iter(values).with_data_type(self.data_type.clone())))
    }
}

/// As in Java, a local time that a clock change skips or repeats takes the earlier offset.
fn instant(text: &str, zone: Tz) -> Option<i64> {
    let timestamp = Timestamp::parse(text)?;
    let offset = timestamp.offset.or_else(|| {
        let day_before = timestamp.local.checked_sub_signed(TimeDelta::days(1))?;
        let offset = zone.offset_from_local_datetime(&timestamp.local).earliest();
        let offset = offset.unwrap_or_else(|| zone.offset_from_utc_datetime(&day_before));
        Some(offset.fix().local_minus_utc())
    })?;
    Some(timestamp.micros(offset))
}

/// One value as the log holds it. Timestamps are in UTC and say so; an empty string is NULL.
pub fn format(array: &dyn Array, row: usize) -> Result<Option<String>> {
    if row >= array.len() {
        return Err(Error::internal(format!("A partition column has no row {row}.")));
    }
    if array.is_null(row) || array.data_type().is_null() {
        return Ok(None);
    }
    let text = match array.data_type() {
        DataType::Binary => binary_text(array.as_binary::<i32>().value(row))?,
        DataType::Float32 => float_text(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => float_text(array.as_primitive::<Float64Type>().value(row)),
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().value(row);
            time_text(i64::from(days).saturating_mul(86_400_000_000), "%Y-%m-%d")?
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => timestamp_text(
            array.as_primitive::<TimestampMicrosecondType>().value(row),
            zone.is_some(),
        )?,
        nested if nested.is_nested() => return Err(not_a_partition_type(nested)),
        _ => array_value_to_string(array, row)?,
    };
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn binary_text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| {
        Error::invalid(
            "DELTA_FAILED_CAST_PARTITION_VALUE",
            "A binary partition value is not UTF-8, so the log cannot hold it. Partition by its \
             hex() instead.",
        )
    })
}

/// Java's spelling, so that a partition has one name whichever engine writes to it.
fn float_text<F: Copy + Debug + UpperExp + Into<f64>>(value: F) -> String {
    let magnitude = value.into().abs();
    if magnitude == 0.0 || !magnitude.is_finite() || (1e-3..1e7).contains(&magnitude) {
        return format!("{value:?}").replace("inf", "Infinity");
    }
    let text = format!("{value:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

fn timestamp_text(micros: i64, is_instant: bool) -> Result<String> {
    if is_instant {
        return time_text(micros, "%Y-%m-%dT%H:%M:%S%.6fZ");
    }
    let text = time_text(micros, "%Y-%m-%d %H:%M:%S%.6f")?;
    Ok(text.trim_end_matches('0').trim_end_matches('.').to_owned())
}

fn time_text(micros: i64, pattern: &str) -> Result<String> {
    let time = DateTime::from_timestamp_micros(micros).ok_or_else(|| {
        Error::invalid(
            "DELTA_FAILED_CAST_PARTITION_VALUE",
            "A partition value is more than 262,000 years away, which is past bayou's calendar.",
        )
    })?;
    Ok(time.format(pattern).to_string())
}

fn not_a_partition_type(data_type: &DataType) -> Error {
    Error::invalid(
        "INVALID_PARTITION_COLUMN_DATA_TYPE",
        format!(
            "A value of type {} cannot name a partition. Partition by a simple column.",
            type_name(data_type)
        ),
    )
}

/// The name of a partition's folder: `name=value`.
pub fn folder(name: &str, value: Option<&str>) -> String {
    let value = value.filter(|value| !value.is_empty()).unwrap_or(NULL_FOLDER);
    format!("{}={}", escape(name), escape(value))
}

/// Hive escapes only these, and leaves spaces and everything beyond ASCII alone.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            escaped.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The column and value that a folder's name gives, if it is a partition's.
pub fn from_folder(folder: &str) -> Option<(String, Option<String>)> {
    let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let value = Some(value).filter(|value| !value.is_empty() && *value != NULL_FOLDER);
    Some((unescape(name), value.map(unescape)))
}
