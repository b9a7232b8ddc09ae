//! Values as Spark casts them to strings.

use std::fmt::{Display, LowerExp};

use arrow::datatypes::DataType;
use chrono::Datelike;

use super::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use super::interval::{Units, calendar_text};
use super::value::Value;
use super::variant::Variant;
use super::{TextBuffer, Zone, is_variant, map_parts};
use crate::Result;

pub fn text(value: &Value, data_type: &DataType, zone: Zone) -> Result<String> {
    TextBuffer::try_of(|out| write(out, value, data_type, zone))
}

#[inline]
pub fn write(out: &mut TextBuffer, value: &Value, data_type: &DataType, zone: Zone) -> Result<()> {
    match (value, data_type) {
        (Value::Null, _) => out.push("null"),
        (Value::Bool(value), _) => out.push(if *value { "true" } else { "false" }),
        (Value::Int(days), DataType::Date32) => write_date(out, *days)?,
        (Value::Int(micros), DataType::Timestamp(_, own)) => {
            let local = if own.is_some() { zone.local(*micros)? } else { *micros };
            write_date(out, local.div_euclid(DAY))?;
            out.push(" ");
            write_time(out, local);
        }
        (Value::Int(nanos), DataType::Time64(_)) => write_time(out, nanos / 1000),
        (Value::Int(value), _) => match Units::of(data_type) {
            Some(units) => out.push(units.text(*value)),
            None => out.push_integer(*value),
        },
        (Value::Float(value), DataType::Float32) => write_float(out, *value as f32),
        (Value::Float(value), _) => write_float(out, *value),
        (Value::Decimal(digits), DataType::Decimal128(_, scale)) => {
            let mut buffer = itoa::Buffer::new();
            let digits = match i64::try_from(*digits) {
                Ok(short) => buffer.format(short),
                Err(_) => buffer.format(*digits),
            };
            write_decimal(out, digits, (*scale).into());
        }
        (Value::Calendar(interval), _) => out.push(calendar_text(*interval)),
        _ if is_variant(data_type) => out.push(Variant::decode(value)?.to_json(zone)?),
        (Value::List(items), _) => nested(out, items, data_type, zone)?,
        (other, _) => out.push(&*String::from_utf8_lossy(other.bytes())),
    }
    Ok(())
}

fn nested(out: &mut TextBuffer, items: &[Value], data_type: &DataType, zone: Zone) -> Result<()> {
    let is_list = matches!(data_type, DataType::List(_));
    out.push(if is_list { "[" } else { "{" });
    for (index, item) in items.iter().enumerate() {
        out.push(if index > 0 { ", " } else { "" });
        match (data_type, map_parts(data_type)) {
            (_, Some((key, value))) => {
                write(out, item.at(0), key, zone)?;
                out.push(" -> ");
                write(out, item.at(1), value, zone)?;
            }
            (DataType::Struct(fields), _) => {
                write(
                    out,
                    item,
                    fields.get(index).map_or(&DataType::Null, |it| it.data_type()),
                    zone,
                )?;
            }
            (DataType::List(field), _) => write(out, item, field.data_type(), zone)?,
            _ => {}
        }
    }
    out.push(if is_list { "]" } else { "}" });
    Ok(())
}

/// The shortest digits that read back as the same number, laid out as Java does.
pub fn float(value: f64) -> String {
    TextBuffer::of(|out| write_float(out, value))
}

pub fn write_float<F: Copy + zmij::Float + LowerExp + Into<f64>>(out: &mut TextBuffer, value: F) {
    let number: f64 = value.into();
    if number.is_nan() {
        out.push("NaN");
    } else if number.is_infinite() {
        out.push(if number < 0.0 { "-Infinity" } else { "Infinity" });
    } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        out.push(zmij::Buffer::new().format_finite(value));
    } else {
        // Java always shows two digits, and they are the nearest two: 4.9E-324, not 5.0E-324.
        let shortest = format!("{value:e}");
        let digits = if shortest.contains('.') { shortest } else { format!("{value:.1e}") };
        out.push(digits.replace('e', "E"));
    }
}

pub fn decimal(digits: impl Display, scale: i32) -> String {
    TextBuffer::of(|out| write_decimal(out, &digits.to_string(), scale))
}

#[inline]
fn write_decimal(out: &mut TextBuffer, signed: &str, scale: i32) {
    match usize::try_from(scale) {
        Ok(0) => out.push(signed),
        Ok(scale @ ..=400) => {
            let (sign, digits) = signed.split_at(signed.starts_with('-').into());
            let (whole, fraction) =
                signed.split_at(sign.len() + digits.len().saturating_sub(scale));
            out.push(whole);
            out.push(if whole.len() == sign.len() { "0." } else { "." });
            out.push_zeros(scale - fraction.len());
            out.push(fraction);
        }
        _ => out.show(format_args!("{signed}E{:+}", scale.saturating_neg())),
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

fn write_date(out: &mut TextBuffer, days: i64) -> Result<()> {
    let date = calendar::date(days)?;
    match date.year() {
        ..0 => out.push("-"),
        0..=9999 => {}
        _ => out.push("+"),
    }
    out.push_padded(date.year().unsigned_abs(), 4);
    for part in [date.month(), date.day()] {
        out.push("-");
        out.push_padded(part, 2);
    }
    Ok(())
}

/// The time of day, without trailing zeros.
fn write_time(out: &mut TextBuffer, local: i64) {
    let micros = local.rem_euclid(DAY);
    out.push_padded((micros / HOUR) as u32, 2);
    for part in [micros % HOUR / MINUTE, micros % MINUTE / SECOND] {
        out.push(":");
        out.push_padded(part as u32, 2);
    }
    write_fraction(out, (micros % SECOND) as u32);
}

fn write_fraction(out: &mut TextBuffer, micros: u32) {
    if micros > 0 {
        out.push(".");
        out.push_padded(micros, 6);
        while out.0.pop_if(|last| *last == b'0').is_some() {}
    }
}

/// The microseconds of a second, such as `.25`, or nothing for none.
pub fn fraction(micros: u64) -> String {
    TextBuffer::of(|out| write_fraction(out, micros as u32))
}
