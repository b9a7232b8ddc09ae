//! Decimal types and arithmetic on unscaled digits.

use arrow::datatypes::{DataType, i256};

use super::text;
use crate::{Error, Result};

pub const MAX_PRECISION: i32 = 38;
/// A result too wide for 38 digits gives up fractional digits, but keeps this many.
const MIN_ADJUSTED_SCALE: i32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub precision: i32,
    pub scale: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Down,
    Floor,
    Ceiling,
}

impl Decimal {
    /// The decimal that holds every value of a decimal or integer type.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (precision, scale) = match data_type {
            DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
            DataType::Int8 => (3, 0),
            DataType::Int16 => (5, 0),
            DataType::Int32 => (10, 0),
            DataType::Int64 => (20, 0),
            _ => return None,
        };
        Some(Self { precision, scale })
    }

    /// Cuts both numbers to the maximum.
    pub fn bounded(precision: i32, scale: i32) -> Self {
        Self { precision: precision.min(MAX_PRECISION), scale: scale.min(MAX_PRECISION) }
    }

    /// The type of an arithmetic result that would need these digits to be exact.
    pub fn adjusted(whole: i32, scale: i32) -> Self {
        let kept = (MAX_PRECISION - whole).max(scale.min(MIN_ADJUSTED_SCALE)).min(scale);
        Self::bounded(whole + scale, kept)
    }

    /// The type for values of both. Past 38 digits it keeps the whole part.
    pub fn wider(self, other: Self) -> Self {
        let (whole, scale) = (self.whole().max(other.whole()), self.scale.max(other.scale));
        Self::bounded(whole + scale, scale.min(MAX_PRECISION - whole))
    }

    /// The digits before the point.
    pub fn whole(self) -> i32 {
        self.precision - self.scale
    }

    pub fn data_type(self) -> DataType {
        DataType::Decimal128(self.precision as u8, self.scale as i8)
    }

    /// Rounds `digits`, which have `scale`, half up to this type.
    pub fn fit(self, digits: i256, scale: i32) -> Result<i128> {
        let rounded = rescale(digits, scale, self.scale, Rounding::HalfUp).and_then(i256::to_i128);
        let limit = pow10(self.precision).and_then(i256::to_i128).unwrap_or(i128::MAX);
        let fitting = rounded.filter(|rounded| rounded.unsigned_abs() < limit.unsigned_abs());
        fitting.ok_or_else(|| self.out_of_range(&text::decimal(digits, scale)))
    }

    pub fn out_of_range(self, value: &str) -> Error {
        let Self { precision, scale } = self;
        Error::new(
            "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
            format!("{value} does not fit in DECIMAL({precision},{scale}). Use a wider type."),
        )
    }
}

pub fn wide(digits: i128) -> i256 {
    i256::from_i128(digits)
}

pub fn pow10(exponent: i32) -> Option<i256> {
    let exponent = u32::try_from(exponent).ok()?;
    10_i128.checked_pow(exponent).map(wide).or_else(|| wide(10).checked_pow(exponent))
}

pub fn rescale(digits: i256, from: i32, to: i32, rounding: Rounding) -> Option<i256> {
    match to.saturating_sub(from) {
        _ if digits == i256::ZERO => Some(digits),
        0 => Some(digits),
        shift @ 1.. => digits.checked_mul(pow10(shift)?),
        shift => divide(digits, pow10(shift.saturating_neg()).unwrap_or(i256::MAX), rounding),
    }
}

pub fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = dividend.checked_sub(quotient.checked_mul(divisor)?)?.checked_abs()?;
    let negative = dividend.is_negative() != divisor.is_negative();
    let against_half = rest.cmp(&divisor.checked_abs()?.checked_sub(rest)?);
    let odd = quotient & i256::ONE == i256::ONE;
    let away = match rounding {
        _ if rest == i256::ZERO => false,
        Rounding::HalfUp => against_half.is_ge(),
        Rounding::HalfEven => against_half.is_gt() || (against_half.is_eq() && odd),
        Rounding::Down => false,
        Rounding::Floor => negative,
        Rounding::Ceiling => !negative,
    };
    let step = if negative { i256::MINUS_ONE } else { i256::ONE };
    if away { quotient.checked_add(step) } else { Some(quotient) }
}

/// `dividend * 10^shift / divisor`, rounded half up. The shift is applied in two steps because
/// the shifted dividend can pass 256 bits when the quotient does not.
pub fn divide_shifted(dividend: i256, divisor: i256, shift: i32) -> Option<i256> {
    if shift < 0 {
        return divide(dividend, divisor.checked_mul(pow10(-shift)?)?, Rounding::HalfUp);
    }
    if let Some(shifted) = pow10(shift).and_then(|unit| dividend.checked_mul(unit)) {
        return divide(shifted, divisor, Rounding::HalfUp);
    }
    let (first, second) = (pow10(shift / 2)?, pow10(shift - shift / 2)?);
    let shifted = dividend.checked_mul(first)?;
    let high = shifted.checked_div(divisor)?.checked_mul(second)?;
    let rest = shifted.checked_rem(divisor)?.checked_mul(second)?;
    high.checked_add(divide(rest, divisor, Rounding::HalfUp)?)
}

/// The double nearest to a decimal.
pub fn to_double(digits: i128, scale: i32) -> f64 {
    // One division rounds correctly when both operands are exact.
    if digits.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        return digits as i64 as f64 / 10_u128.pow(scale.unsigned_abs()) as f64;
    }
    format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// The digits and scale of a double's shortest text, which is the decimal that Java makes of it.
pub fn from_double(value: f64) -> Option<(i256, i32)> {
    super::parse::decimal(&format!("{value:e}"))
}
