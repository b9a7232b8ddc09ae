//! Aggregates that describe a distribution: moments, correlation and regression.

use arrow::datatypes::DataType::*;

use super::Modifiers;
use super::aggregate::{Aggregate, apply, is_sliding, present, reduce};
use super::arithmetic::Op;
use super::call::Call;
use super::gather::Gather;
use super::variance::Variance;
use crate::Result;
use crate::types::Typed;
use crate::types::value::Value;

pub const FUNCTIONS: &[Aggregate] = &[
    ("variance var_samp", 1, 1, |c, m| variance(c, m, true)),
    ("var_pop", 1, 1, |c, m| variance(c, m, false)),
    ("stddev stddev_samp std", 1, 1, |c, m| c.call("sqrt", [variance(c.clone(), m, true)?])),
    ("stddev_pop", 1, 1, |c, m| c.call("sqrt", [variance(c.clone(), m, false)?])),
    ("covar_samp", 2, 2, |c, m| {
        moments(c.name, c, m, |s| Ok((s.count > 1.0).then(|| s.xy / (s.count - 1.0))))
    }),
    ("covar_pop", 2, 2, |c, m| moments(c.name, c, m, |s| Ok(Some(s.xy / s.count)))),
    ("corr", 2, 2, |c, m| {
        let is_strict = c.settings.ansi;
        moments(c.name, c, m, move |s| {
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
    ("regr_sxx", 2, 2, |c, m| moments(c.name, c, m, |s| Ok(Some(s.yy)))),
    ("regr_syy", 2, 2, |c, m| moments(c.name, c, m, |s| Ok(Some(s.xx)))),
    ("regr_sxy", 2, 2, |c, m| moments(c.name, c, m, |s| Ok(Some(s.xy)))),
    ("regr_slope", 2, 2, |c, m| moments(c.name, c, m, |s| Ok((s.yy != 0.0).then(|| s.xy / s.yy)))),
    ("regr_intercept", 2, 2, |c, m| {
        moments(c.name, c, m, |s| Ok((s.yy != 0.0).then(|| s.x_mean - s.xy / s.yy * s.y_mean)))
    }),
    ("regr_r2", 2, 2, |c, m| {
        let fit = |s: &Sums| if s.xx == 0.0 { 1.0 } else { (s.xy / (s.xx * s.yy).sqrt()).powi(2) };
        moments(c.name, c, m, move |s| Ok((s.yy != 0.0).then(|| fit(s))))
    }),
    ("product", 1, 1, |c, m| {
        reduce(c.takes(&[Float64])?, m, |rows| {
            present(rows).map(Value::float).reduce(|a, b| a * b).into()
        })
    }),
];

/// The count, the means, and the sums of products of deviations from the means.
#[derive(Default)]
pub struct Sums {
    pub count: f64,
    x_mean: f64,
    y_mean: f64,
    pub xx: f64,
    yy: f64,
    pub xy: f64,
}

impl Sums {
    /// Updates the means row by row, as Welford does, over the rows without a NULL argument.
    fn of(rows: &[Value], arguments: usize) -> Self {
        let mut sums = Self::default();
        for row in rows.iter().filter(|row| !row.list().iter().take(arguments).any(Value::is_null))
        {
            let [x, y, count, xx, yy, xy] = std::array::from_fn(|at| row.at(at).float());
            let (count, dx, dy) = (count.max(1.0), x - sums.x_mean, y - sums.y_mean);
            sums.count += count;
            sums.x_mean += dx / (sums.count / count);
            sums.y_mean += dy / (sums.count / count);
            sums.xx += xx + dx * (x - sums.x_mean) * count;
            sums.yy += yy + dy * (y - sums.y_mean) * count;
            sums.xy += xy + dx * (y - sums.y_mean) * count;
        }
        sums
    }

    fn rows(&self) -> Vec<Value<'static>> {
        let fields = [self.x_mean, self.y_mean, self.count, self.xx, self.yy, self.xy];
        (self.count > 0.0).then(|| fields.into_iter().collect()).into_iter().collect()
    }
}

pub fn variance(call: Call, modifiers: Modifiers, sample: bool) -> Result<Typed> {
    let call = call.takes(&[Float64])?;
    if !modifiers.distinct && !is_sliding(&modifiers) {
        return apply(Variance::function(sample, &call.recipe), call, modifiers, Float64);
    }
    let lost = f64::from(sample);
    moments(call.name, call, modifiers, move |s| {
        Ok((s.count > lost).then(|| s.xx / (s.count - lost)))
    })
}

/// The mean of one argument, over the rows that have both.
fn paired_mean(call: Call, modifiers: Modifiers, index: usize) -> Result<Typed> {
    let call = call.number_at(0)?.number_at(1)?;
    let paired =
        call.call("when", [call.call("isnotnull", [call.arg(1 - index)])?, call.arg(index)])?;
    super::aggregate("avg", vec![paired], modifiers, call.settings)
}

/// `name` must spell out what `finish` captures.
pub fn moments(
    name: impl Into<String>,
    call: Call,
    modifiers: Modifiers,
    finish: impl Fn(&Sums) -> Result<Option<f64>> + Send + Sync + 'static,
) -> Result<Typed> {
    let arguments = call.args.len();
    let function = Gather::new(&call.recipe, name, vec![Float64; 6], Float64, move |rows| {
        let sums = Sums::of(rows, arguments);
        Ok(if sums.count == 0.0 { None } else { finish(&sums)? }.into())
    });
    let function = function.condensing(move |rows| Sums::of(&rows, arguments).rows());
    apply(function.function(), call.takes(&[Float64])?, modifiers, Float64)
}

/// The mean, the count, and the sums of the second to fourth powers of the deviations.
type Powers = [f64; 5];

/// A function of the count and those sums, for values that are not all the same.
fn shape(call: Call, modifiers: Modifiers, finish: fn(f64, [f64; 3]) -> f64) -> Result<Typed> {
    with_powers(call, modifiers, move |count, sums| (sums[0] != 0.0).then(|| finish(count, sums)))
}

pub fn with_powers(
    call: Call,
    modifiers: Modifiers,
    finish: impl Fn(f64, [f64; 3]) -> Option<f64> + Send + Sync + 'static,
) -> Result<Typed> {
    let function = Gather::new(&call.recipe, call.name, vec![Float64; 5], Float64, move |rows| {
        Ok(powers(rows).and_then(|[_, count, sums @ ..]| finish(count, sums)).into())
    });
    let function =
        function.condensing(|rows| powers(&rows).into_iter().map(Value::from_iter).collect());
    apply(function.function(), call.takes(&[Float64])?, modifiers, Float64)
}

fn powers(rows: &[Value]) -> Option<Powers> {
    rows.iter().filter(|row| !row.at(0).is_null()).fold(None, |sums, row| {
        let fields: Powers = std::array::from_fn(|at| row.at(at).float());
        Some(match row.at(1).is_null() {
            true => with_value(sums.unwrap_or_default(), fields[0]),
            false => sums.map_or(fields, |sums| combined(sums, fields)),
        })
    })
}

/// In Spark's order of operations, on which the last digits depend.
fn with_value([mean, count, m2, m3, m4]: Powers, value: f64) -> Powers {
    let (delta, step) = (value - mean, (value - mean) / (count + 1.0));
    let m2 = m2 + delta * (delta - step);
    let m3 = m3 - 3.0 * step * m2 + delta * (delta * delta - step * step);
    let cubes = delta * (delta * delta) - step * (step * step);
    let m4 = m4 - 4.0 * step * m3 - 6.0 * (step * step) * m2 + delta * cubes;
    [mean + step, count + 1.0, m2, m3, m4]
}

/// Moves both parts' sums to the mean of the whole, by the binomial theorem.
fn combined(first: Powers, second: Powers) -> Powers {
    let count = first[1] + second[1];
    let mean = first[0] + (second[0] - first[0]) * (second[1] / count);
    let [a, b] = [first, second].map(|[own, rows, m2, m3, m4]| {
        let d = own - mean;
        [
            m2 + rows * d * d,
            m3 + 3.0 * d * m2 + rows * d * d * d,
            m4 + 4.0 * d * m3 + 6.0 * d * d * m2 + rows * d * d * d * d,
        ]
    });
    [mean, count, a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}
