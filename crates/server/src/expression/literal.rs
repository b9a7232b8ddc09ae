//! Literals.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use bayou_spark::plan::Expr;
use bayou_spark::types::{self as spark, CastMode, Zone, cast_array, plain};
use datafusion::common::ScalarValue;

use crate::error::{malformed, required, unsupported_case};
use crate::proto::expression::Literal;
use crate::proto::expression::literal::{self as wire, LiteralType};
use crate::{Error, Result, types};

pub fn literal(literal: &Literal) -> Result<Expr> {
    Ok(Expr::Literal(match required(&literal.literal_type, "literal")? {
        LiteralType::Null(kind) => ScalarValue::try_from(plain(&types::from_proto(kind)?))?,
        LiteralType::Binary(bytes) => ScalarValue::Binary(Some(bytes.to_vec())),
        LiteralType::Boolean(value) => (*value).into(),
        LiteralType::Byte(value) => i8::try_from(*value).map_err(malformed)?.into(),
        LiteralType::Short(value) => i16::try_from(*value).map_err(malformed)?.into(),
        LiteralType::Integer(value) => (*value).into(),
        LiteralType::Long(value) => (*value).into(),
        LiteralType::Float(value) => (*value).into(),
        LiteralType::Double(value) => (*value).into(),
        LiteralType::Decimal(value) => decimal(value)?,
        LiteralType::String(text) => text.as_str().into(),
        LiteralType::Date(days) => ScalarValue::Date32(Some(*days)),
        LiteralType::Timestamp(micros) => ScalarValue::from(*micros).cast_to(&spark::timestamp())?,
        LiteralType::TimestampNtz(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), None),
        LiteralType::Time(time) => ScalarValue::Time64Nanosecond(Some(time.nano)),
        LiteralType::YearMonthInterval(months) => ScalarValue::IntervalYearMonth(Some(*months)),
        LiteralType::DayTimeInterval(micros) => ScalarValue::DurationMicrosecond(Some(*micros)),
        LiteralType::CalendarInterval(interval) => calendar(interval)?,
        LiteralType::Array(items) => return array(items, literal),
        other => return Err(unsupported_case("literal of type", other)),
    }))
}

pub fn literals(all: &[Literal]) -> Result<Vec<Expr>> {
    all.iter().map(literal).collect()
}

fn calendar(interval: &wire::CalendarInterval) -> Result<ScalarValue> {
    let nanos = interval.microseconds.checked_mul(1000);
    let nanos =
        nanos.ok_or_else(|| Error::invalid("ARITHMETIC_OVERFLOW", "An interval is too long."))?;
    let value = IntervalMonthDayNano::new(interval.months, interval.days, nanos);
    Ok(ScalarValue::IntervalMonthDayNano(Some(value)))
}

#[expect(deprecated, reason = "Python clients send the type in this field")]
fn array(items: &wire::Array, whole: &Literal) -> Result<Expr> {
    let data_type = match &items.element_type {
        Some(item) => spark::array(types::from_proto(item)?),
        None => types::from_proto(required(&whole.data_type, "type")?)?,
    };
    Ok(Expr::call("array", literals(&items.elements)?).cast(plain(&data_type)))
}

/// Python sends every decimal as a DECIMAL(10,0), which widens to hold the value's own digits.
fn decimal(given: &wire::Decimal) -> Result<ScalarValue> {
    let text = given.value.as_str();
    let (number, exponent) = text.split_once(['E', 'e']).unwrap_or((text, "0"));
    let exponent = i64::from(exponent.parse::<i32>().map_err(|_| no_decimal(text))?);
    let places = number.split_once('.').map_or(0, |(_, places)| places.len()) as i64 - exponent;
    let digits = number.chars().filter(char::is_ascii_digit).skip_while(|it| *it == '0').count();
    let scale = places.max(given.scale.unwrap_or(0).into()).max(0);
    let precision = (digits as i64 - places + scale).max(given.precision.unwrap_or(1).into());
    let (Ok(precision @ 1..=38), Ok(scale)) = (precision.max(scale).try_into(), scale.try_into())
    else {
        return Err(no_decimal(text));
    };
    let (written, kind) =
        (ScalarValue::from(text).to_array()?, DataType::Decimal128(precision, scale));
    let value = cast_array(&written, &kind, CastMode::Ansi, Zone::UTC)?;
    Ok(ScalarValue::try_from_array(&value, 0)?)
}

fn no_decimal(text: &str) -> Error {
    let message = format!("No DECIMAL holds {text}, since none has more than 38 digits.");
    Error::invalid("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", message)
}
