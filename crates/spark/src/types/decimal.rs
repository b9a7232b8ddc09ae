//! Decimal types and arithmetic on unscaled digits.

use arrow::array::ArrowNativeTypeOp;
use arrow::datatypes::{DataType, i256};

use super::text;
use crate::{Error, Result};

pub const MAX_PRECISION: i32 = 38;
/// A result too wide for 38 digits gives up fractional digits, but keeps this many.
const MIN_ADJUSTED_SCALE: i32 = 6;

const POWERS: [i128; MAX_PRECISION as usize + 1] = {
    let (mut powers, mut exponent) = ([1; _], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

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
    #[inline(always)]
    pub fn fit(self, digits: i256, scale: i32) -> Result<i128> {
        let rounded = rescale(digits, scale, self.scale, Rounding::HalfUp).and_then(i256::to_i128);
        let limit = POWERS.get(self.precision as usize).unwrap_or(&i128::MAX);
        let fitting = rounded.filter(|rounded| rounded.unsigned_abs() < limit.unsigned_abs());
        fitting.ok_or_else(|| self.misfit(digits, scale))
    }

    #[cold]
    fn misfit(self, digits: i256, scale: i32) -> Error {
        self.out_of_range(&text::decimal(digits, scale))
    }

    pub fn out_of_range(self, value: &str) -> Error {
        let Self { precision, scale } = self;
        Error::new(
            "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
            format!("{value} does not fit in DECIMAL({precision},{scale}). Use a wider type."),
        )
    }
}

#[inline]
pub fn wide(digits: i128) -> i256 {
    i256::from_i128(digits)
}

/// Most decimals fit in 64 bits, where a product or a quotient is one instruction.
#[inline]
fn short(digits: i256) -> Option<i64> {
    i64::try_from(digits.to_i128()?).ok().filter(|digits| *digits != i64::MIN)
}

#[inline]
pub fn pow10(exponent: i32) -> Option<i256> {
    match POWERS.get(usize::try_from(exponent).ok()?) {
        Some(power) => Some(wide(*power)),
        None => wide(10).checked_pow(exponent.unsigned_abs()),
    }
}

#[inline]
pub fn multiply(a: i256, b: i256) -> Option<i256> {
    match (short(a), short(b)) {
        (Some(a), Some(b)) => Some(wide(i128::from(a) * i128::from(b))),
        _ => multiply_long(a, b),
    }
}

#[inline(never)]
fn multiply_long(a: i256, b: i256) -> Option<i256> {
    a.checked_mul(b)
}

#[inline(always)]
pub fn rescale(digits: i256, from: i32, to: i32, rounding: Rounding) -> Option<i256> {
    match to.saturating_sub(from) {
        _ if digits == i256::ZERO => Some(digits),
        0 => Some(digits),
        shift @ 1.. => multiply(digits, pow10(shift)?),
        shift => divide(digits, pow10(shift.saturating_neg()).unwrap_or(i256::MAX), rounding),
    }
}

#[inline(always)]
pub fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    match (short(dividend), short(divisor)) {
        (Some(a), Some(b)) => Some(wide(rounded_quotient(a, b, rounding)?.into())),
        _ => divide_long(dividend, divisor, rounding),
    }
}

#[inline(never)]
fn divide_long(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let [a, b] = [dividend, divisor].map(|it| it.to_i128().filter(|it| *it != i128::MIN));
    match a.zip(b) {
        Some((a, b)) => rounded_quotient(a, b, rounding).map(wide),
        None => rounded_quotient(dividend, divisor, rounding),
    }
}

/// Neither operand is the least value of its type.
#[inline]
fn rounded_quotient<T: ArrowNativeTypeOp>(
    dividend: T,
    divisor: T,
    rounding: Rounding,
) -> Option<T> {
    let abs = |number: T| if number.is_lt(T::ZERO) { number.neg_wrapping() } else { number };
    let quotient = (!divisor.is_zero()).then(|| dividend.div_wrapping(divisor))?;
    let rest = abs(dividend.sub_wrapping(quotient.mul_wrapping(divisor)));
    let negative = dividend.is_lt(T::ZERO) != divisor.is_lt(T::ZERO);
    let against_half = rest.compare(abs(divisor).sub_wrapping(rest));
    let is_odd = || !quotient.mod_wrapping(T::ONE.add_wrapping(T::ONE)).is_zero();
    let away = match rounding {
        Rounding::HalfUp => against_half.is_ge(),
        Rounding::HalfEven => against_half.is_gt() || (against_half.is_eq() && is_odd()),
        Rounding::Down => false,
        Rounding::Floor => negative && !rest.is_zero(),
        Rounding::Ceiling => !negative && !rest.is_zero(),
    };
    let step = if away { T::ONE } else { T::ZERO };
    Some(if negative { quotient.sub_wrapping(step) } else { quotient.add_wrapping(step) })
}

/// `dividend * 10^shift / divisor`, rounded half up. The shift is applied in two steps because
/// the shifted dividend can pass 256 bits when the quotient does not.
#[inline]
pub fn divide_shifted(dividend: i256, divisor: i256, shift: i32) -> Option<i256> {
    if shift < 0 {
        return divide(dividend, divisor.checked_mul(pow10(-shift)?)?, Rounding::HalfUp);
    }
    if let Some(shifted) = pow10(shift).and_then(|unit| multiply(dividend, unit)) {
        return divide(shifted, divisor, Rounding::HalfUp);
    }
    let (first, second) = (pow10(shift / 2)?, pow10(shift - shift / 2)?);
    let shifted = dividend.checked_mul(first)?;
    let high = shifted.checked_div(divisor)?.checked_mul(second)?;
    let rest = shifted.checked_rem(divisor)?.checked_mul(second)?;
    high.checked_add(divide(rest, divisor, Rounding::HalfUp)?)
}

/// The double nearest to a decimal.
#[inline]
pub fn to_double(digits: i128, scale: i32) -> f64 {
    // One division rounds correctly when both operands are exact.
    if digits.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        return digits as i64 as f64 / unit(scale);
    }
    format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// The digits and scale of a double's shortest text, which is the decimal that Java makes of it.
pub fn from_double(value: f64) -> Option<(i256, i32)> {
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format(value);
    super::parse::decimal(shortest.strip_suffix(".0").unwrap_or(shortest))
}

/// Ten to a power from 0 to 22, which a double holds exactly.
#[inline]
pub fn unit(exponent: i32) -> f64 {
    const UNITS: [f64; 23] = {
        let (mut units, mut exponent) = ([1.0; _], 0);
        while exponent < units.len() {
            units[exponent] = POWERS[exponent] as f64;
            exponent += 1;
        }
        units
    };
    UNITS.get(exponent as usize).copied().unwrap_or(f64::NAN)
}
