//! The rules for single values that CSV and JSON share.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.trim_ascii().eq_ignore_ascii_case(word);
    is("true").then_some(true).or(is("false").then_some(false))
}

/// The type that holds a number without rounding its whole part, which is STRING if no other does.
/// `None` for what is not a number. Until a column is [`settled`], `UInt64` stands for a BIGINT that
/// a DOUBLE would round.
pub(super) fn number_type(text: &str) -> Option<DataType> {
    const EXACT_IN_DOUBLE: u64 = 1 << f64::MANTISSA_DIGITS;
    if let Ok(whole) = text.parse::<i64>() {
        return Some(if whole.unsigned_abs() > EXACT_IN_DOUBLE {
            DataType::UInt64
        } else {
            DataType::Int64
        });
    }
    let number: f64 = text.parse().ok()?;
    let digits = text.trim_start_matches(['-', '+']);
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        let precision = u8::try_from(digits.len()).ok().filter(|n| *n <= DECIMAL128_MAX_PRECISION);
        return Some(precision.map_or(DataType::Utf8, |digits| DataType::Decimal128(digits, 0)));
    }
    let is_rounded = number.abs() > EXACT_IN_DOUBLE as f64 && !text.contains(['e', 'E']);
    let has_digit = digits.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    let is_kept = number.is_finite() && !is_rounded;
    has_digit.then_some(if is_kept { DataType::Float64 } else { DataType::Utf8 })
}

/// The type of a column, once all of its values have been seen.
pub(super) fn settled(found: DataType) -> DataType {
    match found {
        DataType::Null => DataType::Utf8,
        DataType::UInt64 => DataType::Int64,
        other => other,
    }
}

/// The type for a column that holds values of two leaf types. It is the one that Spark infers,
/// unless that would round a whole number.
pub(super) fn wider_type(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date32, Decimal128, Float64, Int32, Int64, Null, Timestamp, UInt64, Utf8};
    let digits = |data_type: &DataType| match data_type {
        Int32 => Some((10, 0)),
        Int64 | UInt64 => Some((20, 0)),
        Decimal128(precision, scale) => {
            Some((precision.saturating_sub(scale.unsigned_abs()), scale.unsigned_abs()))
        }
        _ => None,
    };
    let is_long = |data_type: &DataType| matches!(data_type, UInt64 | Decimal128(_, 0));
    let inexact = || if is_long(a) || is_long(b) { Utf8 } else { Float64 };
    match (a, b, digits(a).zip(digits(b))) {
        _ if a == b => a.clone(),
        (Null, other, _) | (other, Null, _) => other.clone(),
        (Int32, Int64, _) | (Int64, Int32, _) => Int64,
        (Int32 | Int64, UInt64, _) | (UInt64, Int32 | Int64, _) => UInt64,
        (_, _, Some(((whole_a, scale_a), (whole_b, scale_b)))) => {
            let (whole, scale) = (whole_a.max(whole_b), scale_a.max(scale_b));
            let fits = whole + scale <= DECIMAL128_MAX_PRECISION;
            if fits { Decimal128(whole + scale, scale.cast_signed()) } else { inexact() }
        }
        _ if a.is_numeric() && b.is_numeric() => inexact(),
        (Date32, instant @ Timestamp(..), _) | (instant @ Timestamp(..), Date32, _) => {
            instant.clone()
        }
        _ => Utf8,
    }
}
