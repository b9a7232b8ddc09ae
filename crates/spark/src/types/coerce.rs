//! Which type two values meet in.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::decimal::Decimal;
use super::kernel::Kernel;
use super::value::{Value, canonical};
use super::{Typed, array, contains, map, map_parts, structure};
use crate::settings::Settings;

/// The type of a column or result that takes values of all these types.
pub fn common_type(types: &[DataType], settings: &Settings) -> Option<DataType> {
    // Without ANSI mode a string takes in types that would not meet each other.
    let start = if !settings.ansi && types.contains(&Utf8) { Utf8 } else { Null };
    types.iter().try_fold(start, |found, next| wider(&found, next, settings.ansi))
}

fn wider(a: &DataType, b: &DataType, ansi: bool) -> Option<DataType> {
    let wider = |a: &DataType, b: &DataType| wider(a, b, ansi);
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if super::is_variant(a) || super::is_variant(b) => None,
        (Utf8, other) | (other, Utf8) if ansi => beside_string(other),
        (Utf8, other) | (other, Utf8) => {
            (other.is_primitive() && *other != super::CALENDAR).then_some(Utf8)
        }
        (Float32, other) | (other, Float32) if !ansi && other.is_integer() => Some(Float32),
        _ if a.is_numeric() && b.is_numeric() => wider_number(a, b),
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => Some(time.clone()),
        (Timestamp(..), Timestamp(..)) => Some(super::timestamp()),
        (List(a), List(b)) => wider(a.data_type(), b.data_type()).map(array),
        (Map(..), Map(..)) => {
            let (a, b) = (map_parts(a)?, map_parts(b)?);
            // A key must not become NULL, as a string cast to a number could.
            let keys_agree =
                !ansi || (*a.0 == Utf8) == (*b.0 == Utf8) || *a.0 == Null || *b.0 == Null;
            Some(map(wider(a.0, b.0).filter(|_| keys_agree)?, wider(a.1, b.1)?))
        }
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                let same_name = a.name().to_lowercase() == b.name().to_lowercase();
                Some((a.name(), wider(a.data_type(), b.data_type()).filter(|_| same_name)?))
            });
            fields.collect::<Option<Vec<_>>>().map(structure)
        }
        _ => None,
    }
}

/// A string is read as the other type, in its widest form.
fn beside_string(other: &DataType) -> Option<DataType> {
    match other {
        _ if other.is_integer() => Some(Int64),
        _ if other.is_numeric() => Some(Float64),
        Boolean | Binary | Date32 | Timestamp(..) | Time64(_) => Some(other.clone()),
        _ => None,
    }
}

fn wider_number(a: &DataType, b: &DataType) -> Option<DataType> {
    if a.is_floating() || b.is_floating() {
        Some(Float64)
    } else if a.is_integer() && b.is_integer() {
        Some(if a.primitive_width() > b.primitive_width() { a } else { b }.clone())
    } else {
        Some(Decimal::of(a)?.wider(Decimal::of(b)?).data_type())
    }
}

/// Whether a function that takes `wanted` takes an argument of type `given`.
pub fn accepts(wanted: &DataType, given: &DataType) -> bool {
    let is_datetime = |data_type: &DataType| matches!(data_type, Date32 | Timestamp(..));
    match (given, wanted) {
        _ if given == wanted || *given == Null => true,
        (Utf8, other) | (other, Utf8) => !other.is_nested(),
        (List(given), List(wanted)) => accepts(wanted.data_type(), given.data_type()),
        _ => given.is_numeric() && wanted.is_numeric() || is_datetime(given) && is_datetime(wanted),
    }
}

/// Gives equal floats equal bits, at any depth. Arrow tells NaNs apart, and sorts one whose sign
/// bit is set below every number.
pub fn normalize(value: Typed) -> Typed {
    let Some(kernel) = normalizer(&value.data_type) else { return value };
    let recipe = crate::recipe::Builder::Normalize.recipe([&value], None);
    kernel.call(vec![value], &recipe)
}

/// The kernel of [`normalize`], for a type that needs one.
pub(crate) fn normalizer(data_type: &DataType) -> Option<Kernel> {
    fn normal<'a>(value: &'a Value<'a>) -> Value<'a> {
        match value {
            Value::Float(number) => canonical(*number).into(),
            Value::List(items) => items.iter().map(normal).collect(),
            other => other.into(),
        }
    }
    contains(data_type, DataType::is_floating).then(|| match data_type.is_nested() {
        true => Kernel::rows("normalize", data_type.clone(), |r| Ok(normal(r.at(0)))).infallible(),
        false => Kernel::of("normalize", data_type.clone(), canonical),
    })
}

/// The least and greatest value of a type that is held as an integer.
#[inline]
pub fn bounds(data_type: &DataType) -> (i64, i64) {
    match data_type.primitive_width() {
        Some(1) => (i8::MIN.into(), i8::MAX.into()),
        Some(2) => (i16::MIN.into(), i16::MAX.into()),
        Some(4) => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    }
}

/// The number, if a type that is held as an integer has room for it.
#[inline]
pub fn narrow(number: i128, data_type: &DataType) -> Option<i64> {
    let (least, greatest) = bounds(data_type);
    i64::try_from(number).ok().filter(|number| (least..=greatest).contains(number))
}

/// The low bits of the number, for a type that is held as an integer.
pub fn wrapped(number: i128, data_type: &DataType) -> i64 {
    let unused = 64 - 8 * data_type.primitive_width().unwrap_or(8).min(8);
    (number as i64) << unused >> unused
}
