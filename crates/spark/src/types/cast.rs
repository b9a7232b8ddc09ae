//! `CAST` and `TRY_CAST` between any two types.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr};

use super::calendar::{self, DAY, SECOND};
use super::coerce::narrow;
use super::decimal::{self, Decimal, Rounding, wide};
use super::kernel::{Batch, Kernel};
use super::text::{self, text};
use super::value::Value;
use super::variant::{Variant, can_read_as, can_wrap};
use super::{CALENDAR, Typed, Units, Zone, is_variant, parse, plain, sql_name};
use crate::error::{Error, Result};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastMode {
    Ansi,
    /// A value that cannot be cast becomes NULL.
    Try,
}

pub fn cast(value: Typed, to: &DataType, mode: CastMode, settings: &Settings) -> Result<Typed> {
    let (from, to) = (value.data_type.clone(), plain(to));
    if from == to {
        return Ok(Typed { written: false, declared: None, ..value });
    }
    if let Some(moment) = value.constant().and_then(|text| named_moment(text, &to, settings)) {
        return Ok(Typed::literal(moment));
    }
    if let Some(units) = value.units.filter(|_| to == Utf8 || Decimal::of(&to).is_some()) {
        return from_interval(value, units, &to, mode, settings);
    }
    if is_widening(&from, &to) && value.constant().is_none() {
        return Ok(Typed::new(Expr::Cast(Cast::new(Box::new(value.expr), to.clone())), to));
    }
    Ok(kernel(&from, &to, mode, settings.time_zone)?.call(vec![value]))
}

/// A cast that the user did not write.
pub(crate) fn convert(value: Typed, to: &DataType, settings: &Settings) -> Result<Typed> {
    cast(value, to, CastMode::Ansi, settings)
}

pub fn cast_array(array: &ArrayRef, to: &DataType, mode: CastMode, zone: Zone) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let batch = Batch { columns: std::slice::from_ref(array), rows: array.len() };
    kernel(array.data_type(), to, mode, zone)?.run(&batch, None)
}

/// The value of `DATE '...'`, `TIMESTAMP '...'` or `TIMESTAMP_NTZ '...'`.
pub fn typed_literal(data_type: &DataType, text: &str, settings: &Settings) -> Result<ScalarValue> {
    let has_zone = parse::wall_clock(text).is_some_and(|(_, zone)| zone.is_some());
    let value = cast(Typed::of(text), data_type, CastMode::Try, settings)?;
    let refused = has_zone && *data_type == super::TIMESTAMP_NTZ;
    value.constant().filter(|value| !value.is_null() && !refused).cloned().ok_or_else(|| {
        let message = format!("'{text}' is not a valid {} literal.", sql_name(data_type));
        Error::new("INVALID_TYPED_LITERAL", message)
    })
}

/// Constants such as `'today'` have a meaning that the same text in a column does not.
fn named_moment(text: &ScalarValue, to: &DataType, settings: &Settings) -> Option<ScalarValue> {
    let (zone, name) = (settings.time_zone, text.try_as_str()??.trim().to_ascii_lowercase());
    let now = zone.local(settings.now_micros).ok()?;
    let today = now - now.rem_euclid(DAY);
    let (local, instant) = match name.as_str() {
        "epoch" => (0, Some(0)),
        "now" => (now, Some(settings.now_micros)),
        "today" => (today, None),
        "yesterday" => (today - DAY, None),
        "tomorrow" => (today + DAY, None),
        _ => return None,
    };
    match to {
        Date32 => Some(ScalarValue::Date32(local.div_euclid(DAY).try_into().ok())),
        Timestamp(_, None) => Some(ScalarValue::TimestampMicrosecond(Some(local), None)),
        Timestamp(_, utc) => {
            let instant = instant.or_else(|| zone.instant(local).ok());
            Some(ScalarValue::TimestampMicrosecond(instant, utc.clone()))
        }
        _ => None,
    }
}

/// An interval's text shows its fields, and its number counts the last of them.
fn from_interval(
    value: Typed,
    units: Units,
    to: &DataType,
    mode: CastMode,
    settings: &Settings,
) -> Result<Typed> {
    let name = format!("interval_{units:?}_as_{}", super::name(to));
    if *to == Utf8 {
        let kernel = Kernel::rows(name, Utf8, move |r| Ok(units.text(r.at(0).int()).into()));
        return Ok(kernel.infallible().call(vec![value]));
    }
    let length = i128::from(units.last.length());
    let count = Kernel::rows(name, Decimal128(38, 6), move |r| {
        Ok(Value::Decimal(r.at(0).digits() * i128::from(SECOND) / length))
    });
    cast(count.infallible().call(vec![value]), to, mode, settings)
}

/// Whether every value keeps its meaning and order, so that DataFusion may see through the cast.
pub(crate) fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from.is_integer() && to.is_integer() => from.primitive_width() <= to.primitive_width(),
        (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (_, Decimal128(..)) => Decimal::of(from)
            .zip(Decimal::of(to))
            .is_some_and(|(from, to)| from.scale <= to.scale && from.whole() <= to.whole()),
        _ => false,
    }
}

pub(super) fn kernel(from: &DataType, to: &DataType, mode: CastMode, zone: Zone) -> Result<Kernel> {
    check(from, to)?;
    let caster = Caster { mode, zone };
    let (source, target) = (from.clone(), to.clone());
    let name = format!("cast_as_{}", super::name(to));
    let mut kernel =
        Kernel::rows(name, to.clone(), move |r| caster.value(r.at(0), &source, &target));
    if arrow_agrees(from, to) {
        let (to, strict) = (to.clone(), CastOptions { safe: false, ..Default::default() });
        kernel = kernel.shortcut(move |b| cast_with_options(b.columns.first()?, &to, &strict).ok());
    }
    Ok(match mode {
        CastMode::Try => kernel.or_null(),
        CastMode::Ansi if to.is_floating() && from.is_numeric() => kernel.infallible(),
        CastMode::Ansi => kernel,
    })
}

/// Whether Arrow's cast gives Spark's answer whenever it gives one.
fn arrow_agrees(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int8 | Int16 | Int32 | Int64, _) => to.is_numeric() || matches!(to, Utf8 | Boolean),
        (Decimal128(..), Decimal128(..)) | (Utf8, Binary) | (Binary, Utf8) => true,
        (Decimal128(..=15, _), Float64) => true,
        (Float32 | Float64, _) => to.is_integer(),
        _ => false,
    }
}

fn check(from: &DataType, to: &DataType) -> Result<()> {
    let is_interval = |kind: &DataType| Units::of(kind).is_some() || *kind == CALENDAR;
    let names = || format!("{} to {}", sql_name(from), sql_name(to));
    let (class, help) = match (from, to) {
        _ if castable(from, to) => return Ok(()),
        (Utf8, other) | (other, Decimal128(..) | Int8 | Int16 | Int32 | Int64)
            if is_interval(other) =>
        {
            return Err(Error::unsupported(format!("Casting this {}", names())));
        }
        _ if Decimal::of(from).is_some() && is_interval(to) => {
            return Err(Error::unsupported(format!("Casting {}", names())));
        }
        (Date32, _) if to.is_numeric() => ("CAST_WITH_FUNC_SUGGESTION", " Use `unix_date`."),
        (_, Date32) if from.is_numeric() => {
            ("CAST_WITH_FUNC_SUGGESTION", " Use `date_from_unix_date`.")
        }
        (Int8 | Int16 | Int32 | Int64, Binary)
        | (Boolean, Timestamp(_, Some(_)))
        | (Date32 | Timestamp(_, Some(_)), Boolean) => {
            ("CAST_WITH_CONF_SUGGESTION", " ANSI mode forbids it.")
        }
        _ => ("CAST_WITHOUT_SUGGESTION", ""),
    };
    Err(Error::new(format!("DATATYPE_MISMATCH.{class}"), format!("Cannot cast {}.{help}", names())))
}

pub(super) fn castable(from: &DataType, to: &DataType) -> bool {
    let number_like = |kind: &DataType| kind.is_numeric() || *kind == Boolean;
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (_, Utf8) => true,
        _ if is_variant(from) => can_read_as(to),
        _ if is_variant(to) => can_wrap(from),
        (Utf8, _) => number_like(to) || matches!(to, Binary | Date32 | Timestamp(..)),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Timestamp(_, Some(_)), other) | (other, Timestamp(_, Some(_))) => other.is_numeric(),
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => {
            castable(from.data_type(), to.data_type())
        }
        (Struct(from), Struct(to)) => {
            let mut pairs = from.iter().zip(to);
            from.len() == to.len() && pairs.all(|(a, b)| castable(a.data_type(), b.data_type()))
        }
        _ => number_like(from) && number_like(to),
    }
}

/// Casts one value between types that `cast` allows.
pub(crate) fn cast_value<'a>(
    value: &'a Value<'a>,
    from: &DataType,
    to: &DataType,
    zone: Zone,
) -> Result<Value<'a>> {
    Caster { mode: CastMode::Ansi, zone }.value(value, from, to)
}

#[derive(Clone, Copy)]
struct Caster {
    mode: CastMode,
    zone: Zone,
}

impl Caster {
    fn value<'a>(self, value: &'a Value<'a>, from: &DataType, to: &DataType) -> Result<Value<'a>> {
        let cast = match (value, from, to) {
            _ if value.is_null() || from == to => return Ok(value.into()),
            _ if is_variant(from) => {
                return Variant::decode(value)?.read_as(to, self.mode, self.zone);
            }
            _ if is_variant(to) => return Variant::wrap(value, from)?.encode(),
            (_, _, Utf8) => return Ok(text(value, from, self.zone)?.into()),
            (Value::Str(text), ..) => return self.string(text, to),
            (Value::List(items), ..) => return self.nested(items, from, to),
            (_, Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
                return Ok(self.datetime(value.int(), from, to)?.into());
            }
            (Value::Int(micros), Timestamp(..), _) if to.is_integer() => {
                narrow(micros.div_euclid(SECOND).into(), to).map(Value::Int)
            }
            (Value::Int(micros), Timestamp(..), _) => exact((*micros).into(), 6, to)?,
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

    fn string<'a>(self, text: &'a str, to: &DataType) -> Result<Value<'a>> {
        let value = match (to, Decimal::of(to)) {
            (Binary, _) => Some(text.as_bytes().into()),
            (Boolean, _) => parse::boolean(text).map(Value::Bool),
            (Float32, _) => parse::float::<f32>(text).map(|number| Value::Float(number.into())),
            (Float64, _) => parse::float(text).map(Value::Float),
            (Decimal128(..), Some(to)) => {
                parse::decimal(text).map(|number| read_decimal(text, number, to)).transpose()?
            }
            (Date32, _) => parse::date(text).map(Value::Int),
            (Timestamp(_, None), _) => parse::wall_clock(text).map(|(local, _)| local.into()),
            (Timestamp(..), _) => parse::timestamp(text, self.zone).map(Value::Int),
            _ => parse::integer(text).and_then(|number| narrow(number.into(), to)).map(Value::Int),
        };
        value.ok_or_else(|| malformed(text, to))
    }

    fn datetime(self, value: i64, from: &DataType, to: &DataType) -> Result<i64> {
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
        let part = |item, from: &arrow::datatypes::Field, to: &arrow::datatypes::Field| {
            let cast = self.value(item, from.data_type(), to.data_type());
            let lenient = self.mode == CastMode::Try && to.is_nullable();
            cast.or_else(|error| if lenient { Ok(Value::Null) } else { Err(error) })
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

fn read_decimal<'a>(text: &str, (digits, scale): (i256, i32), to: Decimal) -> Result<Value<'a>> {
    to.fit(digits, scale).map(Value::Decimal).map_err(|error| {
        let whole = (digits.wrapping_abs().to_string().len() as i64) - i64::from(scale);
        if whole <= decimal::MAX_PRECISION.into() {
            return error;
        }
        let message = format!("{text} has more than the 38 digits that a DECIMAL can hold.");
        Error::new("NUMERIC_OUT_OF_SUPPORTED_RANGE", message)
    })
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
    Error::new("CAST_INVALID_INPUT", format!("'{text}' is not a valid {}. {help}", sql_name(to)))
}
