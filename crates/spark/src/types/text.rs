//! Values as Spark casts them to strings.

use std::fmt::{Display, LowerExp};

use arrow::datatypes::DataType;
use chrono::{Datelike, Timelike};

use super::calendar::{self, DAY, SECOND};
use super::interval::{Units, calendar_text};
use super::value::Value;
use super::variant::Variant;
use super::{Zone, is_variant, map_parts};
use crate::Result;

pub fn text(value: &Value, data_type: &DataType, zone: Zone) -> Result<String> {
    Ok(match (value, data_type) {
        (Value::Null, _) => "null".to_owned(),
        (Value::Bool(value), _) => value.to_string(),
        (Value::Int(days), DataType::Date32) => date(*days)?,
        (Value::Int(micros), DataType::Timestamp(_, None)) => timestamp(*micros)?,
        (Value::Int(micros), DataType::Timestamp(..)) => timestamp(zone.local(*micros)?)?,
        (Value::Int(nanos), DataType::Time64(_)) => time(nanos / 1000)?,
        (Value::Int(value), _) => {
            Units::of(data_type).map_or_else(|| value.to_string(), |units| units.text(*value))
        }
        (Value::Float(value), DataType::Float32) => float(*value as f32),
        (Value::Float(value), _) => float(*value),
        (Value::Decimal(digits), DataType::Decimal128(_, scale)) => {
            decimal(digits, (*scale).into())
        }
        (Value::Calendar(interval), _) => calendar_text(*interval),
        _ if is_variant(data_type) => Variant::decode(value)?.to_json(zone)?,
        (Value::List(items), _) => nested(items, data_type, zone)?,
        (other, _) => String::from_utf8_lossy(other.bytes()).into_owned(),
    })
}

fn nested(items: &[Value], data_type: &DataType, zone: Zone) -> Result<String> {
    let item_text = |(index, item): (usize, &Value)| match (data_type, map_parts(data_type)) {
        (_, Some((key, value))) => {
            Ok(format!("{} -> {}", text(item.at(0), key, zone)?, text(item.at(1), value, zone)?))
        }
        (DataType::Struct(fields), _) => {
            text(item, fields.get(index).map_or(&DataType::Null, |field| field.data_type()), zone)
        }
        (DataType::List(field), _) => text(item, field.data_type(), zone),
        _ => Ok(String::new()),
    };
    let body = items.iter().enumerate().map(item_text).collect::<Result<Vec<_>>>()?.join(", ");
    Ok(if let DataType::List(_) = data_type { format!("[{body}]") } else { format!("{{{body}}}") })
}

/// The shortest digits that read back as the same number, laid out as Java does.
pub fn float<F: Copy + Display + LowerExp + Into<f64>>(value: F) -> String {
    let number: f64 = value.into();
    let with_point = |text: &str| format!("{text}{}", if text.contains('.') { "" } else { ".0" });
    if number.is_nan() {
        "NaN".to_owned()
    } else if number.is_infinite() {
        if number < 0.0 { "-Infinity" } else { "Infinity" }.to_owned()
    } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        with_point(&value.to_string())
    } else {
        // Java always shows two digits, and they are the nearest two: 4.9E-324, not 5.0E-324.
        let shortest = format!("{value:e}");
        let digits = if shortest.contains('.') { shortest } else { format!("{value:.1e}") };
        digits.replace('e', "E")
    }
}

pub fn decimal(digits: impl Display, scale: i32) -> String {
    let text = digits.to_string();
    let (sign, digits) = text.strip_prefix('-').map_or(("", text.as_str()), |rest| ("-", rest));
    match usize::try_from(scale) {
        Ok(0) => text,
        Ok(scale @ ..=400) => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{text}E{:+}", scale.saturating_neg()),
    }
}

/// Outside casts, Spark writes a decimal below a millionth with an exponent.
pub fn java_decimal(digits: i128, scale: i32) -> String {
    let places = digits.unsigned_abs().checked_ilog10().unwrap_or(0).cast_signed();
    match places - scale {
        exponent @ ..-6 => format!("{}E{exponent}", decimal(digits, places)),
        _ => decimal(digits, scale),
    }
}

pub fn date(days: i64) -> Result<String> {
    let date = calendar::date(days)?;
    let sign = match date.year() {
        ..0 => "-",
        0..=9999 => "",
        _ => "+",
    };
    Ok(format!("{sign}{:04}-{:02}-{:02}", date.year().abs(), date.month(), date.day()))
}

/// A wall-clock time, without trailing zeros.
pub fn timestamp(local: i64) -> Result<String> {
    Ok(format!("{} {}", date(local.div_euclid(DAY))?, time(local)?))
}

fn time(local: i64) -> Result<String> {
    let (time, micros) = (calendar::clock(local)?, local.rem_euclid(SECOND).unsigned_abs());
    Ok(format!("{:02}:{:02}:{:02}{}", time.hour(), time.minute(), time.second(), fraction(micros)))
}

/// The microseconds of a second, such as `.25`, or nothing for none.
pub fn fraction(micros: u64) -> String {
    format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
