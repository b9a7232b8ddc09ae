//! Arithmetic and bitwise operators on numbers.
//!
//! Overflow and a zero divisor are errors. Without ANSI mode an integer wraps around, and the rest
//! give NULL.

use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, i256};

use super::call::{Call, Function, invalid_parameter};
use super::{temporal, time};
use crate::types::coerce::{bounds, narrow, wrapped};
use crate::types::decimal::{self, Decimal, Rounding, wide};
use crate::types::kernel::{Closure, Kernel, Returned};
use crate::types::value::Value;
use crate::types::{CALENDAR, CastMode, TIME, Typed, Units, cast, sql_name};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("+ try_add", 2, 2, |c| binary(c, Op::Add)),
    ("-", 1, 2, |c| if c.args.len() == 1 { signed(c, |_| true) } else { binary(c, Op::Subtract) }),
    ("try_subtract", 2, 2, |c| binary(c, Op::Subtract)),
    ("* try_multiply", 2, 2, |c| binary(c, Op::Multiply)),
    ("/ try_divide", 2, 2, |c| binary(c, Op::Divide)),
    ("% mod try_mod", 2, 2, |c| binary(c, Op::Remainder)),
    ("pmod", 2, 2, |c| binary(c, Op::Modulus)),
    ("div", 2, 2, |c| binary(c, Op::Quotient)),
    ("negative", 1, 1, |c| signed(c, |_| true)),
    ("abs", 1, 1, |c| signed(c, |negative| negative)),
    ("positive", 1, 1, |c| Ok(Typed { written: false, ..signable(c)?.arg(0) })),
    ("&", 2, 2, |c| bitwise(c, |a: i64, b: i64| a & b)),
    ("|", 2, 2, |c| bitwise(c, |a: i64, b: i64| a | b)),
    ("^", 2, 2, |c| bitwise(c, |a: i64, b: i64| a ^ b)),
    ("~", 1, 1, |c| bitwise(c, |a: i64| !a)),
    ("shiftleft <<", 2, 2, |c| shift(c, |value, by, _| value << by)),
    ("shiftright >>", 2, 2, |c| shift(c, |value, by, _| value >> by)),
    ("shiftrightunsigned >>>", 2, 2, |c| {
        shift(c, |value, by, bits| ((value as u64 & (u64::MAX >> (64 - bits))) >> by) as i64)
    }),
    ("bit_get getbit", 2, 2, |c| {
        let c = if c.kind(0).is_integer() { c } else { c.takes_at(0, &Int32)? };
        let width = 8 * c.kind(0).primitive_width().unwrap_or(8) as i64;
        c.takes_at(1, &Int32)?.compute(Int8, move |value: i64, at: i64| match at {
            at if (0..width).contains(&at) => Ok(value >> at & 1),
            at => {
                let message = format!("The value has bits 0 to {}, not {at}.", width - 1);
                Err(invalid_parameter("BIT_POSITION_RANGE", message))
            }
        })
    }),
    ("bit_count", 1, 1, |c| {
        let c = if c.kind(0) == Boolean { c.cast_at(0, &Int64)? } else { c.takes(&[Int64])? };
        c.compute(Int32, |value: i64| value.count_ones())
    }),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `%`, which has the sign of the dividend.
    Remainder,
    /// `pmod`.
    Modulus,
    /// `div`.
    Quotient,
}

impl Op {
    /// The error for a divisor of zero.
    #[inline]
    pub fn check_divisor(self, is_zero: bool) -> Result<()> {
        let (class, lenient) = match self {
            Self::Divide | Self::Quotient if is_zero => ("DIVIDE_BY_ZERO", "try_divide"),
            Self::Remainder | Self::Modulus if is_zero => ("REMAINDER_BY_ZERO", "try_mod"),
            _ => return Ok(()),
        };
        Err(Error::new(class, format!("The divisor is zero. Use `{lenient}` to get NULL instead.")))
    }
}

#[cold]
pub fn overflow(what: &str, data_type: &DataType) -> Error {
    let help = "Cast to a wider type, or use a function such as `try_add` to get NULL instead.";
    Error::new("ARITHMETIC_OVERFLOW", format!("{what} overflows {}. {help}", sql_name(data_type)))
}

/// The number as an integer type holds it, if it does.
#[inline]
pub fn fitted(number: i128, kind: &DataType, wraps: bool) -> Option<i64> {
    if wraps { Some(wrapped(number, kind)) } else { narrow(number, kind) }
}

fn binary(call: Call, op: Op) -> Result<Typed> {
    if call.kinds().contains(&TIME) {
        return time::operator(call, op);
    }
    if call.args.iter().any(|arg| arg.data_type.is_temporal()) {
        return temporal::operator(call, op);
    }
    let mut call = shrink_literal(call)?.forgiving();
    for index in 0..2 {
        if !call.settings.ansi && call.kind(index) == Utf8 {
            call = call.cast_at(index, &Float64)?;
        }
    }
    let common = match call.common(&call.kinds()) {
        Some(Null) if op == Op::Quotient => Int64,
        Some(Null) => Float64,
        Some(Decimal128(..)) if op == Op::Divide && call.kind(0) == Null => Float64,
        Some(common) if common.is_numeric() && !(op == Op::Quotient && common.is_floating()) => {
            common
        }
        _ => return Err(call.wrong_operands()),
    };
    if call.is_try() {
        for text in call.args.iter_mut().filter(|arg| arg.data_type == Utf8) {
            *text = cast(text.clone(), &common, CastMode::Try, call.settings)?;
        }
    }
    match (common, op) {
        (common @ Decimal128(..), _) => decimals(call, op, &common),
        (Int64, Op::Divide) if call.kinds().contains(&Utf8) => {
            floats(call.takes(&[Int64])?, op, Float64)
        }
        (_, Op::Divide) => floats(call, op, Float64),
        (_, Op::Quotient) => integers(call, op, Int64),
        (common, _) if common.is_floating() => floats(call, op, common),
        (common, _) => integers(call, op, common),
    }
}

/// Beside a decimal, an integer literal is a decimal of just its digits.
pub fn shrink_literal(call: Call) -> Result<Call> {
    for (index, other) in [(0, 1), (1, 0)] {
        let is_literal = call.args.get(index).is_some_and(|arg| arg.written);
        if is_literal
            && matches!(
                (call.kind(index), call.kind(other)),
                (Int16 | Int32 | Int64, Decimal128(..))
            )
        {
            let digits =
                call.constant(index)?.int().unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
            return call.cast_at(index, &Decimal128(digits as u8, 0));
        }
    }
    Ok(call)
}

/// Makes a kernel with `OP` as a constant, so that each operator gets a loop of its own.
macro_rules! for_each_op {
    ($op:expr, $constant:ident => $kernel:expr) => {
        for_each_op!($op, $constant => $kernel, Add Subtract Multiply Divide Remainder Modulus Quotient)
    };
    ($op:expr, $constant:ident => $kernel:expr, $($name:ident)*) => {
        match $op {$(
            Op::$name => {
                const $constant: Op = Op::$name;
                $kernel
            }
        )*}
    };
}

fn integers(call: Call, op: Op, kind: DataType) -> Result<Typed> {
    let (name, returns, wraps, (least, greatest)) =
        (call.name, kind.clone(), call.wraps(), bounds(&kind));
    // Java adds anything narrower than a BIGINT as an INT.
    let is_int = returns == Int32;
    let misfit = move |a: i64, b: i64, low_bits: i64| {
        fitted(low_bits.into(), &returns, true).filter(|_| wraps).ok_or_else(|| {
            let error = overflow(&format!("{a} {name} {b}"), &returns);
            let is_small = matches!(returns, Int8 | Int16);
            if is_small { Error::new("BINARY_ARITHMETIC_OVERFLOW", error.message) } else { error }
        })
    };
    let kernel = for_each_op!(op, OP => Kernel::of(name, kind.clone(), move |a: i64, b: i64| {
        OP.check_divisor(b == 0)?;
        let (result, overflows) = match OP {
            Op::Add => a.overflowing_add(b),
            Op::Subtract => a.overflowing_sub(b),
            Op::Multiply => a.overflowing_mul(b),
            Op::Divide | Op::Quotient => a.overflowing_div(b),
            Op::Modulus if a.wrapping_rem(b) < 0 => {
                let sum = a.wrapping_rem(b).wrapping_add(b);
                (if is_int { (sum as i32).into() } else { sum }.wrapping_rem(b), false)
            }
            Op::Remainder | Op::Modulus => (a.wrapping_rem(b), false),
        };
        if overflows || result < least || result > greatest { misfit(a, b, result) } else { Ok(result) }
    }));
    call.takes(&[kind])?.apply(kernel)
}

fn floats(call: Call, op: Op, kind: DataType) -> Result<Typed> {
    let kernel = for_each_op!(op, OP => Kernel::of(call.name, kind.clone(), |a: f64, b: f64| {
        OP.check_divisor(b == 0.0).map(|()| match OP {
            Op::Add => a + b,
            Op::Subtract => a - b,
            Op::Multiply => a * b,
            Op::Divide | Op::Quotient => a / b,
            Op::Modulus if a % b < 0.0 => (a % b + b) % b,
            Op::Remainder | Op::Modulus => a % b,
        })
    }));
    let call = call.takes(&[kind])?;
    let kernel = if has_no_zero_divisor(&call, op) { kernel.infallible() } else { kernel };
    call.apply(kernel)
}

fn has_no_zero_divisor(call: &Call, op: Op) -> bool {
    let is_not_zero = |divisor: Value| match divisor {
        Value::Float(number) => number != 0.0,
        Value::Int(_) | Value::Decimal(_) => divisor.digits() != 0,
        _ => false,
    };
    op.check_divisor(true).is_ok() || (op == Op::Divide && call.constant(1).is_ok_and(is_not_zero))
}

fn decimals(call: Call, op: Op, common: &DataType) -> Result<Typed> {
    let operand = |index| Decimal::of(&call.kind(index)).or(Decimal::of(common));
    let (a, b) =
        operand(0).zip(operand(1)).ok_or_else(|| call.differing("BINARY_OP_DIFF_TYPES"))?;
    let (whole, scale) = result_digits(op, a, b);
    let result = Decimal::adjusted(whole, scale);
    let returns = if op == Op::Quotient { Int64 } else { result.data_type() };
    let (name, wraps, fits) = (call.name, call.wraps(), whole + scale <= decimal::MAX_PRECISION);
    let unit = |of: Decimal| decimal::pow10(scale - of.scale).and_then(i256::to_i128).unwrap_or(0);
    let kernel = match op {
        // The result's type was chosen so that every result fits, and none is rounded.
        Op::Multiply if fits => Kernel::of(name, returns, i128::wrapping_mul),
        Op::Add | Op::Subtract if fits => {
            let (left, right) = (unit(a), if op == Op::Add { unit(b) } else { -unit(b) });
            Kernel::of(name, returns, move |x: i128, y: i128| {
                x.wrapping_mul(left).wrapping_add(y.wrapping_mul(right))
            })
        }
        _ => for_each_op!(op, OP => Kernel::of(name, returns, move |x: i128, y: i128| {
            OP.check_divisor(y == 0)?;
            let exact = exact_decimal(OP, (wide(x), a.scale), (wide(y), b.scale), result.scale);
            let (digits, scale) = exact.ok_or_else(|| result.out_of_range("The result"))?;
            if OP != Op::Quotient {
                return result.fit(digits, scale);
            }
            let quotient = digits.to_i128().and_then(|digits| fitted(digits, &Int64, wraps));
            quotient.map(i128::from).ok_or_else(|| overflow("The quotient", &Int64))
        })),
    };
    let kernel = if fits && has_no_zero_divisor(&call, op) { kernel.infallible() } else { kernel };
    call.takes(&[a.data_type(), b.data_type()])?.apply(kernel)
}

/// The digits before and after the point that a result has, before it is cut to 38.
fn result_digits(op: Op, a: Decimal, b: Decimal) -> (i32, i32) {
    match op {
        Op::Add | Op::Subtract => (a.whole().max(b.whole()) + 1, a.scale.max(b.scale)),
        Op::Multiply => (a.whole() + b.whole() + 1, a.scale + b.scale),
        Op::Divide | Op::Quotient => (a.whole() + b.scale, (a.scale + b.precision + 1).max(6)),
        Op::Remainder | Op::Modulus => (a.whole().min(b.whole()), a.scale.max(b.scale)),
    }
}

/// The digits and scale of a result: exact, or for a division rounded to `quotient_scale`.
#[inline(always)]
fn exact_decimal(
    op: Op,
    a: (i256, i32),
    b: (i256, i32),
    quotient_scale: i32,
) -> Option<(i256, i32)> {
    let scale = a.1.max(b.1);
    let aligned = |(digits, own)| decimal::rescale(digits, own, scale, Rounding::Down);
    let (x, y) = match op {
        Op::Multiply | Op::Divide => (a.0, b.0),
        _ => (aligned(a)?, aligned(b)?),
    };
    Some(match op {
        Op::Add => (x.checked_add(y)?, scale),
        Op::Subtract => (x.checked_sub(y)?, scale),
        Op::Multiply => (decimal::multiply(a.0, b.0)?, a.1 + b.1),
        Op::Divide => {
            (decimal::divide_shifted(a.0, b.0, quotient_scale - a.1 + b.1)?, quotient_scale)
        }
        Op::Quotient => (x.checked_div(y)?, 0),
        Op::Modulus if x.checked_rem(y)?.is_negative() => {
            (x.checked_rem(y)?.checked_add(y)?.checked_rem(y)?, scale)
        }
        Op::Remainder | Op::Modulus => (x.checked_rem(y)?, scale),
    })
}

fn signable(call: Call) -> Result<Call> {
    if Units::of(&call.kind(0)).is_some() { Ok(call) } else { call.number_at(0) }
}

/// Negates the values for which `flip`, told whether they are negative, says so.
fn signed(call: Call, flip: fn(bool) -> bool) -> Result<Typed> {
    if call.kind(0) == CALENDAR && flip(false) {
        return call.call("-", [call.call("make_interval", [])?, call.arg(0)]);
    }
    let call = signable(call)?;
    let (name, kind) = (call.name, call.kind(0));
    let wraps = call.wraps() && kind.is_integer();
    let flips = [flip(false), flip(true)];
    match kind.clone() {
        Float32 | Float64 => {
            call.compute(
                kind,
                move |x: f64| if flips[usize::from(x.is_sign_negative())] { -x } else { x },
            )
        }
        Decimal128(..) => {
            call.compute(
                kind,
                move |x: i128| if flips[usize::from(x < 0)] { x.wrapping_neg() } else { x },
            )
        }
        returns => call.compute(returns, move |x: i64| match flips[usize::from(x < 0)] {
            true => fitted(-i128::from(x), &kind, wraps)
                .ok_or_else(|| overflow(&format!("{name}({x})"), &kind)),
            false => Ok(x),
        }),
    }
}

fn bitwise<S: 'static>(call: Call, op: impl Closure<(Returned, S)>) -> Result<Typed> {
    let kind = match call.common(&call.kinds()) {
        Some(Null) => Int32,
        Some(kind) if kind.is_integer() => kind,
        _ => return Err(call.wrong_operands()),
    };
    call.takes(std::slice::from_ref(&kind))?.compute(kind, op)
}

/// As in Java, the distance wraps around at the width of the type.
fn shift(call: Call, op: fn(i64, i64, i64) -> i64) -> Result<Typed> {
    let (kind, bits) = if call.kind(0) == Int64 { (Int64, 64) } else { (Int32, 32) };
    let call = call.takes(&[kind.clone(), Int32])?;
    call.compute(kind, move |value: i64, by: i64| op(value, by & (bits - 1), bits))
}
