//! Arithmetic on whole columns. Each function gives up, with `None`, on a batch that holds an
//! overflow or a zero divisor, and `arithmetic` then goes through it row by row.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use bayou_engine::function::Batch;

use super::arithmetic::Op;
use crate::types::decimal::{Decimal, MAX_PRECISION};

fn zip<T: ArrowPrimitiveType>(
    batch: &Batch,
    op: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let [a, b] = batch.columns else { return None };
    let (a, b, rows) = (a.as_primitive_opt::<T>()?, b.as_primitive_opt::<T>()?, batch.rows);
    let constant = |column: &PrimitiveArray<T>| column.is_valid(0).then(|| column.value(0));
    let (xs, ys) = (a.values().iter().copied(), b.values().iter().copied());
    match (a.len() == rows, b.len() == rows) {
        (true, true) => collect(xs.zip(ys), NullBuffer::union(a.nulls(), b.nulls()), op),
        (true, false) => collect(xs.zip(repeat_n(constant(b)?, rows)), a.nulls().cloned(), op),
        (false, true) => collect(repeat_n(constant(a)?, rows).zip(ys), b.nulls().cloned(), op),
        (false, false) => None,
    }
}

/// Computes every slot, and ignores a failure in one that is NULL.
fn collect<T: ArrowPrimitiveType>(
    pairs: impl Iterator<Item = (T::Native, T::Native)>,
    nulls: Option<NullBuffer>,
    op: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let mut failed = false;
    let values = pairs.enumerate().map(|(row, (a, b))| {
        op(a, b).unwrap_or_else(|| {
            failed |= nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            T::Native::ZERO
        })
    });
    let values: Vec<_> = values.collect();
    (!failed).then(|| PrimitiveArray::new(values.into(), nulls))
}

macro_rules! checked {
    ($kind:ty, $batch:expr, $op:expr) => {
        Arc::new(match $op {
            Op::Add => zip::<$kind>($batch, |a, b| a.checked_add(b))?,
            Op::Subtract => zip::<$kind>($batch, |a, b| a.checked_sub(b))?,
            Op::Multiply => zip::<$kind>($batch, |a, b| a.checked_mul(b))?,
            Op::Divide | Op::Quotient => zip::<$kind>($batch, |a, b| a.checked_div(b))?,
            Op::Remainder => zip::<$kind>($batch, |a, b| a.checked_rem(b))?,
            Op::Modulus => zip::<$kind>($batch, |a, b| (b > 0).then(|| a.rem_euclid(b)))?,
        })
    };
}

pub fn integers(batch: &Batch, op: Op) -> Option<ArrayRef> {
    match batch.columns.first()?.data_type() {
        DataType::Int32 => Some(checked!(Int32Type, batch, op)),
        _ => Some(checked!(Int64Type, batch, op)),
    }
}

pub fn doubles(batch: &Batch, op: Op) -> Option<ArrayRef> {
    let number = |result: f64| Some(if result.is_nan() { f64::NAN } else { result });
    Some(Arc::new(match op {
        Op::Add => zip::<Float64Type>(batch, |a, b| number(a + b))?,
        Op::Subtract => zip::<Float64Type>(batch, |a, b| number(a - b))?,
        Op::Multiply => zip::<Float64Type>(batch, |a, b| number(a * b))?,
        Op::Divide => zip::<Float64Type>(batch, |a, b| number(a / b).filter(|_| b != 0.0))?,
        _ => return None,
    }))
}

/// Negates the decimals or doubles for which `flip`, told whether they are negative, says so.
pub fn signed(batch: &Batch, flip: fn(bool) -> bool) -> Option<ArrayRef> {
    let (column, flips) = (batch.columns.first()?, [flip(false), flip(true)]);
    if let Some(doubles) = column.as_primitive_opt::<Float64Type>() {
        let signed = |x: f64| if flips[usize::from(x.is_sign_negative())] { -x } else { x };
        let number = |x: f64| if x.is_nan() { f64::NAN } else { signed(x) };
        return Some(Arc::new(doubles.unary::<_, Float64Type>(number)));
    }
    let signed = |x: i128| if flips[usize::from(x < 0)] { x.wrapping_neg() } else { x };
    let digits = column.as_primitive_opt::<Decimal128Type>()?.unary::<_, Decimal128Type>(signed);
    Some(Arc::new(digits.with_data_type(column.data_type().clone())))
}

/// Works in 128 bits, and gives up when an intermediate result needs more.
pub fn decimals(batch: &Batch, op: Op, [a, b, result]: [Decimal; 3]) -> Option<ArrayRef> {
    let unit = |exponent: i32| 10_i128.checked_pow(exponent.try_into().ok()?);
    let scale = match op {
        Op::Add | Op::Subtract => a.scale.max(b.scale),
        Op::Multiply => a.scale + b.scale,
        Op::Divide => result.scale,
        _ => return None,
    };
    let (excess, limit) = (unit(scale - result.scale)?, unit(result.precision)?.unsigned_abs());
    let fit = |digits: i128| {
        let rounded = if excess == 1 { digits } else { divide(digits, excess)? };
        (rounded.unsigned_abs() < limit).then_some(rounded)
    };
    // Short of the widest type, the result's was chosen so that every result fits.
    let has_room = result.precision < MAX_PRECISION;
    let column = match op {
        Op::Multiply if has_room => zip(batch, |x: i128, y| Some(x.wrapping_mul(y))),
        Op::Multiply => zip::<Decimal128Type>(batch, |x, y| fit(multiply(x, y)?)),
        Op::Divide => {
            let shift = unit(scale - a.scale + b.scale)?;
            zip(batch, |x, y| fit(divide(multiply(x, shift)?, y)?))
        }
        _ => {
            let sign = if op == Op::Add { 1 } else { -1 };
            let (left, right) = (unit(scale - a.scale)?, sign * unit(scale - b.scale)?);
            let sum = |x: i128, y: i128| x.wrapping_mul(left).wrapping_add(y.wrapping_mul(right));
            match has_room {
                true => zip(batch, |x, y| Some(sum(x, y))),
                false => {
                    zip(batch, |x, y| fit(multiply(x, left)?.checked_add(multiply(y, right)?)?))
                }
            }
        }
    };
    Some(Arc::new(column?.with_data_type(result.data_type())))
}

/// Most decimals fit in 64 bits, where a product is one instruction and cannot overflow.
#[inline]
fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// Rounds half up.
fn divide(a: i128, b: i128) -> Option<i128> {
    let quotient = match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => a.checked_div(b)?.into(),
        _ => a.checked_div(b)?,
    };
    let rest = (a - quotient * b).unsigned_abs();
    let away = rest >= b.unsigned_abs() - rest;
    Some(if away { quotient + a.signum() * b.signum() } else { quotient })
}
