//! Aggregates that describe a distribution: moments, correlation and regression.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::AggregateUDF;

use super::Modifiers;
use super::aggregate::{Aggregate, apply, gather, is_sliding, present};
use super::arithmetic::Op;
use super::call::Call;
use crate::error::Result;
use crate::types::Typed;
use crate::types::value::Value;

pub const FUNCTIONS: &[Aggregate] = &[
    ("variance var_samp", 1, 1, |c, m| variance(c, m, true)),
    ("var_pop", 1, 1, |c, m| variance(c, m, false)),
    ("stddev stddev_samp std", 1, 1, |c, m| c.call("sqrt", [variance(c.clone(), m, true)?])),
    ("stddev_pop", 1, 1, |c, m| c.call("sqrt", [variance(c.clone(), m, false)?])),
    ("covar_samp", 2, 2, |c, m| {
        moments(c, m, |s| Ok((s.count > 1.0).then(|| s.xy / (s.count - 1.0))))
    }),
    ("covar_pop", 2, 2, |c, m| moments(c, m, |s| Ok(Some(s.xy / s.count)))),
    ("corr", 2, 2, |c, m| {
        let is_strict = c.settings.ansi;
        moments(c, m, move |s| {
            let is_flat = s.xx * s.yy == 0.0;
            Op::Divide.check_divisor(is_strict && s.count > 1.0 && is_flat)?;
            Ok((s.count > 1.0 && !is_flat).then(|| s.xy / (s.xx * s.yy).sqrt()))
        })
    }),
    ("skewness", 1, 1, |c, m| shape(c, m, |n, [m2, m3, _]| n.sqrt() * m3 / (m2 * m2 * m2).sqrt())),
    ("kurtosis", 1, 1, |c, m| shape(c, m, |n, [m2, _, m4]| n * m4 / (m2 * m2) - 3.0)),
    // A regression's first argument, here `x`, is the dependent one.
    ("regr_count", 2, 2, |c, m| {
        super::aggregate("count", c.clone().takes(&[Float64])?.args, m, c.settings)
    }),
    ("regr_avgx", 2, 2, |c, m| paired_mean(c, m, 1)),
    ("regr_avgy", 2, 2, |c, m| paired_mean(c, m, 0)),
    ("regr_sxx", 2, 2, |c, m| moments(c, m, |s| Ok(Some(s.yy)))),
    ("regr_syy", 2, 2, |c, m| moments(c, m, |s| Ok(Some(s.xx)))),
    ("regr_sxy", 2, 2, |c, m| moments(c, m, |s| Ok(Some(s.xy)))),
    ("regr_slope", 2, 2, |c, m| moments(c, m, |s| Ok((s.yy != 0.0).then(|| s.xy / s.yy)))),
    ("regr_intercept", 2, 2, |c, m| {
        moments(c, m, |s| Ok((s.yy != 0.0).then(|| s.x_mean - s.xy / s.yy * s.y_mean)))
    }),
    ("regr_r2", 2, 2, |c, m| {
        let fit = |s: &Sums| if s.xx == 0.0 { 1.0 } else { (s.xy / (s.xx * s.yy).sqrt()).powi(2) };
        moments(c, m, move |s| Ok((s.yy != 0.0).then(|| fit(s))))
    }),
    ("product", 1, 1, |c, m| {
        gather(c.takes(&[Float64])?, m, Float64, |rows| {
            Ok(present(rows).map(Value::float).reduce(|a, b| a * b).into())
        })
    }),
];

/// The count, the means, and the sums of products of deviations from the means.
#[derive(Default)]
struct Sums {
    count: f64,
    x_mean: f64,
    y_mean: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

fn variance(call: Call, modifiers: Modifiers, sample: bool) -> Result<Typed> {
    let call = call.takes(&[Float64])?;
    if !modifiers.distinct && !is_sliding(&modifiers) {
        let function: Arc<AggregateUDF> = if sample { var_samp_udaf() } else { var_pop_udaf() };
        return apply(function, call, modifiers, Float64);
    }
    let lost = f64::from(sample);
    moments(call, modifiers, move |s| Ok((s.count > lost).then(|| s.xx / (s.count - lost))))
}

/// The mean of one argument, over the rows that have both.
fn paired_mean(call: Call, modifiers: Modifiers, index: usize) -> Result<Typed> {
    let call = call.number_at(0)?.number_at(1)?;
    let paired =
        call.call("when", [call.call("isnotnull", [call.arg(1 - index)])?, call.arg(index)])?;
    super::aggregate("avg", vec![paired], modifiers, call.settings)
}

/// Updates the means row by row, as Welford does, over the rows without a NULL.
fn moments(
    call: Call,
    modifiers: Modifiers,
    finish: impl Fn(&Sums) -> Result<Option<f64>> + Send + Sync + 'static,
) -> Result<Typed> {
    gather(call.takes(&[Float64])?, modifiers, Float64, move |rows| {
        let (mut sums, mut x_mean, mut y_mean) = (Sums::default(), 0.0, 0.0);
        for row in rows.iter().filter(|row| !row.list().contains(&Value::Null)) {
            let (x, y) = (row.at(0).float(), row.at(1).float());
            let (dx, dy) = (x - x_mean, y - y_mean);
            sums.count += 1.0;
            (x_mean, y_mean) = (x_mean + dx / sums.count, y_mean + dy / sums.count);
            sums.xx += dx * (x - x_mean);
            sums.yy += dy * (y - y_mean);
            sums.xy += dx * (y - y_mean);
        }
        Ok(if sums.count == 0.0 { None } else { finish(&Sums { x_mean, y_mean, ..sums })? }.into())
    })
}

/// A function of the count and the sums of the second to fourth powers of the deviations.
fn shape(call: Call, modifiers: Modifiers, finish: fn(f64, [f64; 3]) -> f64) -> Result<Typed> {
    gather(call.takes(&[Float64])?, modifiers, Float64, move |rows| {
        // In Spark's order of operations, on which the last digits depend.
        let [mut count, mut mean, mut m2, mut m3, mut m4] = [0.0; 5];
        for value in present(rows).map(Value::float) {
            count += 1.0;
            let (delta, step) = (value - mean, (value - mean) / count);
            mean += step;
            m2 += delta * (delta - step);
            m3 = m3 - 3.0 * step * m2 + delta * (delta * delta - step * step);
            let cubes = delta * (delta * delta) - step * (step * step);
            m4 = m4 - 4.0 * step * m3 - 6.0 * (step * step) * m2 + delta * cubes;
        }
        Ok((m2 != 0.0).then(|| finish(count, [m2, m3, m4])).into())
    })
}
