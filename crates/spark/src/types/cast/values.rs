//! What a cast makes of one value.

use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Field, i256};
use bayou_types::Exception;

use super::CastMode;
use crate::types::calendar::{self, DAY, SECOND};
use crate::types::coerce::{narrow, wrapped};
use crate::types::decimal::{self, Decimal, Rounding, wide};
use crate::types::interval::{self, Unit};
use crate::types::text::{self, text};
use crate::types::value::Value;
use crate::types::variant::Variant;
use crate::types::{CALENDAR, TextBuffer, Units, Zone, is_variant, parse, sql_name};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Caster {
    pub mode: CastMode,
    pub zone: Zone,
    /// The fields of the intervals on either side, where they are not all of them.
    pub from: Option<Units>,
    pub to: Option<Units>,
}

impl Caster {
    pub fn value<'a>(
        self,
        value: &'a Value<'a>,
        from: &DataType,
        to: &DataType,
    ) -> Result<Value<'a>> {
        let (source, target) = (self.from.or(Units::of(from)), self.to.or(Units::of(to)));
        let cast = match (value, from, to) {
            _ if value.is_null() || (from == to && self.to.is_none()) => return Ok(value.into()),
            _ if is_variant(from) => {
                return Variant::decode(value)?.read_as(to, self.mode, self.zone);
            }
            _ if is_variant(to) => return Variant::wrap(value, from)?.encode(),
            (Value::List(items), ..) if *to != Utf8 => return self.nested(items, from, to),
            _ if let Some(units) = target => to_interval(value, from, units, to)?,
            _ if let Some(units) = source => from_interval(value.int(), units, to)?,
            (_, _, Utf8) => {
                return Ok(TextBuffer::try_of(|out| self.write(out, value, from))?.into());
            }
            (Value::Str(text), ..) => return self.string(text, to),
            _ if let Some(cast) = self.legacy(value, from, to) => return Ok(cast),
            (_, Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
                return Ok(self.datetime(value.int(), from, to)?.into());
            }
            (Value::Int(micros), Timestamp(..), _) if to.is_integer() => {
                narrow(micros.div_euclid(SECOND).into(), to).map(Value::Int)
            }
            (Value::Int(micros), Timestamp(..), _) => exact((*micros).into(), 6, to)?,
            (Value::Int(seconds), _, Timestamp(..)) => Some(seconds.saturating_mul(SECOND).into()),
            (Value::Bool(flag), ..) => exact((*flag).into(), 0, to)?,
            (Value::Float(number), Float32 | Float64, Timestamp(..)) if !number.is_finite() => {
                return Err(malformed(&text::float(*number), to));
            }
            (Value::Float(number), ..) => approximate(*number, to)?,
            _ => exact(value.digits(), Decimal::of(from).map_or(0, |from| from.scale), to)?,
        };
        cast.ok_or_else(|| {
            let shown = text(value, from, self.zone).unwrap_or_default();
            let (from, to) = (sql_name(from), sql_name(to));
            let help = "Use a wider type, or `try_cast` to get NULL instead.";
            Error::new("CAST_OVERFLOW", format!("The {from} {shown} does not fit in {to}. {help}"))
        })
    }

    /// The casts that give another value without ANSI mode, as Java's conversions do.
    fn legacy<'a>(self, value: &Value, from: &DataType, to: &DataType) -> Option<Value<'a>> {
        let scale = Decimal::of(from).map_or(0, |exact| exact.scale);
        Some(match (value, from, to) {
            _ if self.mode != CastMode::Legacy => return None,
            (_, Date32, _) if to.is_numeric() || *to == Boolean => Value::Null,
            (Value::Bool(flag), _, Timestamp(..)) => i64::from(*flag).into(),
            (Value::Int(number), _, Binary) => {
                number.to_be_bytes().get(8 - from.primitive_width()?..)?.to_vec().into()
            }
            (Value::Float(seconds), _, Timestamp(..)) if seconds.is_finite() => {
                ((seconds * SECOND as f64) as i64).into()
            }
            (Value::Float(number), _, Int64) => (*number as i64).into(),
            (Value::Float(number), ..) if to.is_integer() => {
                wrapped((*number as i32).into(), to).into()
            }
            _ if from.is_numeric() && to.is_integer() => {
                wrapped(value.digits() / 10_i128.checked_pow(scale.unsigned_abs())?, to).into()
            }
            _ => return None,
        })
    }

    #[inline]
    pub fn write(self, out: &mut TextBuffer, value: &Value, from: &DataType) -> Result<()> {
        match (value, from) {
            (Value::Decimal(digits), Decimal128(_, scale)) if self.mode == CastMode::Legacy => {
                out.push(text::java_decimal(*digits, (*scale).into()));
                Ok(())
            }
            _ => text::write(out, value, from, self.zone),
        }
    }

    #[inline]
    pub fn string<'a>(self, text: &'a str, to: &DataType) -> Result<Value<'a>> {
        if self.mode == CastMode::Legacy && to.is_integer() {
            return Ok(parse::whole_part(text).and_then(|number| narrow(number.into(), to)).into());
        }
        cast_text(text, to, self.zone).ok_or_else(|| match (to, Decimal::of(to)) {
            (Decimal128(..), Some(exact)) if let Some(number) = parse::decimal(text) => {
                too_large(text, number, exact)
            }
            _ => malformed(text, to),
        })
    }

    #[inline]
    pub fn datetime(self, value: i64, from: &DataType, to: &DataType) -> Result<i64> {
        let local = match from {
            Date32 => calendar::midnight(value)?,
            Timestamp(_, None) => value,
            _ => self.zone.local(value)?,
        };
        match to {
            Date32 => Ok(local.div_euclid(DAY)),
            Timestamp(_, None) => Ok(local),
            _ => self.zone.instant(local),
        }
    }

    fn nested<'a>(
        self,
        items: &'a [Value<'a>],
        from: &DataType,
        to: &DataType,
    ) -> Result<Value<'a>> {
        let part = |item, from: &Field, to: &Field| {
            let (kind, wanted) = (from.data_type(), to.data_type());
            match self.value(item, kind, wanted) {
                Ok(Value::Null) if !to.is_nullable() => {
                    Err(Error::new("NULL_MAP_KEY", "A cast makes a map's key NULL."))
                }
                Err(_) if to.is_nullable() && self.forgives(kind, wanted) => Ok(Value::Null),
                cast => cast,
            }
        };
        match (from, to) {
            (List(from), List(to)) | (Map(from, _), Map(to, _)) => {
                items.iter().map(|item| part(item, from, to)).collect()
            }
            (Struct(from), Struct(to)) => itertools::izip!(items, from, to)
                .map(|(item, from, to)| part(item, from, to))
                .collect(),
            _ => Err(Error::internal(format!("{from} has no parts to cast to {to}."))),
        }
    }
}

/// A number counts the last of the fields, and whatever is shorter than that field is dropped.
fn to_interval<'a>(
    value: &Value,
    from: &DataType,
    units: Units,
    to: &DataType,
) -> Result<Option<Value<'a>>> {
    let length = i128::from(units.last.length());
    let amount = match (value, Decimal::of(from)) {
        (Value::Str(text), _) => Some(interval::with_fields(text, units).ok_or_else(|| {
            let message = format!("'{text}' is not an interval of the fields {}.", units.name());
            Error::new("INVALID_INTERVAL_FORMAT", message)
        })?),
        (_, Some(exact)) => {
            decimal::rescale(wide(value.digits()) * wide(length), exact.scale, 0, Rounding::HalfUp)
                .and_then(i256::to_i128)
        }
        _ => Some(value.digits()),
    };
    let kept = |amount| if units.last == Unit::Second { amount } else { amount / length * length };
    Ok(amount.and_then(|amount| narrow(kept(amount), to)).map(Value::Int))
}

/// An interval's text shows its fields, and its number counts the last of them.
fn from_interval<'a>(amount: i64, units: Units, to: &DataType) -> Result<Option<Value<'a>>> {
    match units.last {
        _ if *to == Utf8 => Ok(Some(units.text(amount).into())),
        Unit::Second => exact(amount.into(), 6, to),
        last => exact((amount / last.length()).into(), 0, to),
    }
}

/// A string as a value of a type without parts or units, if it is one.
#[inline]
pub fn cast_text<'a>(text: &'a str, to: &DataType, zone: Zone) -> Option<Value<'a>> {
    match to {
        Utf8 => Some(text.into()),
        Binary => Some(text.as_bytes().into()),
        Boolean => parse::boolean(text).map(Value::Bool),
        Float32 => parse::float::<f32>(text).map(|number| Value::Float(number.into())),
        Float64 => parse::float(text).map(Value::Float),
        Decimal128(..) => {
            let (digits, scale) = parse::decimal(text)?;
            Decimal::of(to)?.fit(digits, scale).ok().map(Value::Decimal)
        }
        Date32 => parse::date(text).map(Value::Int),
        Time64(_) => parse::time(text).map(Value::Int),
        Timestamp(_, None) => parse::wall_clock(text).map(|(local, _)| local.into()),
        Timestamp(..) => parse::timestamp(text, zone).map(Value::Int),
        Int8 | Int16 | Int32 | Int64 => narrow(parse::integer(text)?.into(), to).map(Value::Int),
        &CALENDAR => Some(interval::calendar(text).map_or(Value::Null, Value::Calendar)),
        _ => None,
    }
}

fn too_large(text: &str, (digits, scale): (i256, i32), to: Decimal) -> Error {
    let whole = (digits.wrapping_abs().to_string().len() as i64) - i64::from(scale);
    if whole <= decimal::MAX_PRECISION.into() {
        return to.out_of_range(&text::decimal(digits, scale));
    }
    let message = format!("{text} has more than the 38 digits that a DECIMAL can hold.");
    Error::new("NUMERIC_OUT_OF_SUPPORTED_RANGE", message)
}

/// Casts an integer or decimal, giving `None` if it overflows.
fn exact<'a>(digits: i128, scale: i32, to: &DataType) -> Result<Option<Value<'a>>> {
    let truncated = |places| {
        let scaled = decimal::rescale(wide(digits), scale, places, Rounding::Down)?;
        narrow(scaled.to_i128()?, to).map(Value::Int)
    };
    Ok(match (to, Decimal::of(to)) {
        (Boolean, _) => Some((digits != 0).into()),
        (Float64, _) => Some(decimal::to_double(digits, scale).into()),
        (Float32, _) => {
            parse::float::<f32>(&format!("{digits}e-{scale}")).map(|f| Value::Float(f.into()))
        }
        (Decimal128(..), Some(to)) => Some(Value::Decimal(to.fit(wide(digits), scale)?)),
        (Timestamp(..), _) => truncated(6),
        _ => truncated(0),
    })
}

/// Casts a float, giving `None` if it overflows.
fn approximate<'a>(number: f64, to: &DataType) -> Result<Option<Value<'a>>> {
    // 2^63 is the double nearest to the greatest BIGINT, and Spark takes it for that.
    let truncated = |number: f64| {
        let in_range = (i64::MIN as f64..=i64::MAX as f64).contains(&number);
        narrow((number as i64).into(), to).filter(|_| in_range).map(Value::Int)
    };
    Ok(match (to, Decimal::of(to)) {
        (Boolean, _) => Some((number != 0.0).into()),
        (Float32 | Float64, _) => Some(number.into()),
        (Decimal128(..), Some(to)) => Some(match decimal::from_double(number) {
            Some((digits, scale)) => Value::Decimal(to.fit(digits, scale)?),
            None => Value::Null,
        }),
        (Timestamp(..), _) => truncated(number * SECOND as f64),
        _ => truncated(number),
    })
}

fn malformed(text: &str, to: &DataType) -> Error {
    let help = "Correct it, or use `try_cast` to get NULL instead.";
    let message = format!("'{text}' is not a valid {}. {help}", sql_name(to));
    let error = Error::new("CAST_INVALID_INPUT", message);
    match to {
        Date32 | Timestamp(..) => error.with_exception(Exception::DateTime),
        Boolean => error.with_exception(Exception::Runtime),
        _ => error,
    }
}
