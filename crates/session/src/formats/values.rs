//! The rules for single values that CSV and JSON share.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.trim_ascii().eq_ignore_ascii_case(word);
    is("true").then_some(true).or(is("false").then_some(false))
}

/// BIGINT, or the decimal that holds a larger whole number. `None` if there is no such type.
pub(super) fn whole_number_type(text: &str) -> Option<DataType> {
    if text.parse::<i64>().is_ok() {
        return Some(DataType::Int64);
    }
    let digits = text.parse::<i128>().ok()?.unsigned_abs().checked_ilog10()? + 1;
    let digits = u8::try_from(digits).ok().filter(|digits| *digits <= DECIMAL128_MAX_PRECISION)?;
    Some(DataType::Decimal128(digits, 0))
}

/// The type that Spark infers for a column that holds values of two leaf types.
pub(super) fn wider_type(a: &DataType, b: &DataType) -> DataType {
    use DataType::{Date32, Decimal128, Float64, Int32, Int64, Null, Timestamp, Utf8};
    let digits = |data_type: &DataType| match data_type {
        Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal128(precision, scale) => {
            Some((precision.saturating_sub(scale.unsigned_abs()), scale.unsigned_abs()))
        }
        _ => None,
    };
    match (a, b, digits(a).zip(digits(b))) {
        _ if a == b => a.clone(),
        (Null, other, _) | (other, Null, _) => other.clone(),
        (Int32, Int64, _) | (Int64, Int32, _) => Int64,
        (_, _, Some(((whole_a, scale_a), (whole_b, scale_b)))) => {
            let (whole, scale) = (whole_a.max(whole_b), scale_a.max(scale_b));
            let fits = whole + scale <= DECIMAL128_MAX_PRECISION;
            if fits { Decimal128(whole + scale, scale.cast_signed()) } else { Float64 }
        }
        _ if a.is_numeric() && b.is_numeric() => Float64,
        (Date32, instant @ Timestamp(..), _) | (instant @ Timestamp(..), Date32, _) => {
            instant.clone()
        }
        _ => Utf8,
    }
}
