//! Functions of doubles. `libm` descends from the library that Java's `StrictMath` does, so it
//! agrees in the last bit where the system's library may not.

use std::f64::consts::{E, LN_2, PI};

use arrow::datatypes::DataType::*;
use libm::log;

use super::call::{Call, Function};
use crate::Result;
use crate::types::value::Value;
use crate::types::{Typed, Units};

pub const FUNCTIONS: &[Function] = &[
    ("pi", 0, 0, |_| Ok(Typed::of(PI))),
    ("e", 0, 0, |_| Ok(Typed::of(E))),
    ("sqrt", 1, 1, |c| unary(c, f64::sqrt)),
    ("cbrt", 1, 1, |c| unary(c, libm::cbrt)),
    ("exp", 1, 1, |c| unary(c, libm::exp)),
    ("expm1", 1, 1, |c| unary(c, libm::expm1)),
    ("sin", 1, 1, |c| unary(c, f64::sin)),
    ("cos", 1, 1, |c| unary(c, f64::cos)),
    ("tan", 1, 1, |c| unary(c, f64::tan)),
    ("cot", 1, 1, |c| unary(c, |x| 1.0 / x.tan())),
    ("sec", 1, 1, |c| unary(c, |x| 1.0 / x.cos())),
    ("csc", 1, 1, |c| unary(c, |x| 1.0 / x.sin())),
    ("asin", 1, 1, |c| unary(c, libm::asin)),
    ("acos", 1, 1, |c| unary(c, libm::acos)),
    ("atan", 1, 1, |c| unary(c, libm::atan)),
    ("sinh", 1, 1, |c| unary(c, libm::sinh)),
    ("cosh", 1, 1, |c| unary(c, libm::cosh)),
    ("tanh", 1, 1, |c| unary(c, libm::tanh)),
    ("asinh", 1, 1, |c| unary(c, f64::asinh)),
    ("acosh", 1, 1, |c| unary(c, f64::acosh)),
    ("atanh", 1, 1, |c| unary(c, |x| 0.5 * (x.ln_1p() - (-x).ln_1p()))),
    ("degrees", 1, 1, |c| unary(c, f64::to_degrees)),
    ("radians", 1, 1, |c| unary(c, f64::to_radians)),
    ("rint", 1, 1, |c| unary(c, f64::round_ties_even)),
    ("sign signum", 1, 1, |c| unary(c, |x| if x == 0.0 { x } else { x.signum() })),
    ("ln", 1, 1, |c| logarithm(c, 0.0, log)),
    ("log10", 1, 1, |c| logarithm(c, 0.0, f64::log10)),
    ("log2", 1, 1, |c| logarithm(c, 0.0, |x| log(x) / LN_2)),
    ("log1p", 1, 1, |c| logarithm(c, -1.0, libm::log1p)),
    ("log", 1, 2, |c| match c.args.len() {
        1 => logarithm(c, 0.0, log),
        _ => binary(
            c,
            |base, x| if base <= 0.0 || x <= 0.0 { None } else { Some(log(x) / log(base)) },
        ),
    }),
    ("pow power", 2, 2, |c| binary(c, |x, y| Some(power(x, y)))),
    ("atan2", 2, 2, |c| binary(c, |y, x| Some((y + 0.0).atan2(x + 0.0)))),
    ("hypot", 2, 2, |c| binary(c, |x, y| Some(x.hypot(y)))),
    ("factorial", 1, 1, |c| {
        c.takes(&[Int32])?
            .compute(Int64, |n: i64| (0..=20).contains(&n).then(|| (1..=n).product::<i64>()))
    }),
    ("width_bucket", 4, 4, |c| {
        let kind = if Units::of(&c.kind(0)).is_some() { c.kind(0) } else { Float64 };
        c.takes(&[kind.clone(), kind.clone(), kind, Int64])?.map(Int64, width_bucket)
    }),
];

fn unary(call: Call, function: fn(f64) -> f64) -> Result<Typed> {
    call.takes(&[Float64])?.compute(Float64, function)
}

fn binary(call: Call, function: fn(f64, f64) -> Option<f64>) -> Result<Typed> {
    call.takes(&[Float64])?.compute(Float64, function)
}

/// A logarithm is NULL at its pole and below.
fn logarithm(call: Call, pole: f64, function: fn(f64) -> f64) -> Result<Typed> {
    call.takes(&[Float64])?
        .compute(Float64, move |x: f64| if x <= pole { None } else { Some(function(x)) })
}

/// Java, unlike C, leaves one to the power of NaN or infinity undefined.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

fn width_bucket<'a>(r: &'a Value<'a>) -> Value<'a> {
    let amount =
        |at| if let Value::Int(amount) = r.at(at) { *amount as f64 } else { r.at(at).float() };
    let ([value, start, end], buckets) = ([0, 1, 2].map(amount), r.at(3).int());
    let is_range = start != end && start.is_finite() && end.is_finite();
    if !is_range || value.is_nan() || !(1..i64::MAX).contains(&buckets) {
        return Value::Null;
    }
    let direction = (end - start).signum();
    Value::Int(match value {
        _ if value * direction < start * direction => 0,
        _ if value * direction >= end * direction => buckets + 1,
        _ => ((buckets as f64 * (value - start) / (end - start)) as i64).saturating_add(1),
    })
}
