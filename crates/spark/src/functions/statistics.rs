//! Aggregates that describe a distribution: moments, correlation and percentiles.

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;

use super::Modifiers;
use super::aggregate::{Aggregate, apply, gather, is_sliding, present};
use super::arithmetic::Op;
use super::call::Call;
use super::gather::Gather;
use crate::error::{Error, Result};
use crate::types::value::Value;
use crate::types::{Typed, array};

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
        moments(c, m, |s| {
            Op::Divide.check_divisor(s.count > 1.0 && s.xx * s.yy == 0.0)?;
            Ok((s.count > 1.0).then(|| s.xy / (s.xx * s.yy).sqrt()))
        })
    }),
    ("skewness", 1, 1, |c, m| shape(c, m, |n, [m2, m3, _]| n.sqrt() * m3 / (m2 * m2 * m2).sqrt())),
    ("kurtosis", 1, 1, |c, m| shape(c, m, |n, [m2, _, m4]| n * m4 / (m2 * m2) - 3.0)),
    ("median", 1, 1, |c, m| percentile(c.or(1, 0.5).takes_at(0, &Float64)?, m, interpolated)),
    ("percentile", 2, 3, |c, m| {
        if c.args.len() == 3 && !matches!(c.constant(2), Ok(Value::Int(1))) {
            return Err(Error::unsupported("`percentile` with frequencies"));
        }
        percentile(c.takes_at(0, &Float64)?, m, interpolated)
    }),
    ("percentile_cont", 1, 2, |c, m| within_group(c, m, interpolated)),
    ("percentile_disc", 1, 2, |c, m| within_group(c, m, nearest)),
    ("percentile_approx approx_percentile", 2, 3, |c, m| {
        percentile(if c.kind(0).is_temporal() { c } else { c.number_at(0)? }, m, nearest)
    }),
    // The lowest of several modes is what the second argument asks for, and is always given.
    ("mode", 1, 2, |c, m| {
        let c = c.takes_at(1, &Boolean)?;
        let c = c.with(vec![c.arg(0)]);
        let kind = c.kind(0);
        c.orderable(&kind)?;
        gather(c, m, kind, |rows| {
            let runs = present(rows).sorted().dedup_with_count();
            Ok(runs
                .min_by_key(|(count, _)| std::cmp::Reverse(*count))
                .map(|(_, value)| value)
                .into())
        })
    }),
];

/// The count, and the sums of products of deviations from the means.
#[derive(Default)]
struct Sums {
    count: f64,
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
        Ok(if sums.count == 0.0 { None } else { finish(&sums)? }.into())
    })
}

/// A function of the count and the sums of the second to fourth powers of the deviations.
fn shape(call: Call, modifiers: Modifiers, finish: fn(f64, [f64; 3]) -> f64) -> Result<Typed> {
    gather(call.takes(&[Float64])?, modifiers, Float64, move |rows| {
        let values = present(rows).map(Value::float);
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let sums = [2, 3, 4].map(|power| values.clone().map(|x| (x - mean).powi(power)).sum());
        Ok((!values.clone().all_equal()).then(|| finish(count, sums)).into())
    })
}

/// Picks the value at a fraction of the way through sorted values.
type Pick = for<'a> fn(&[&'a Value<'a>], f64) -> Option<Value<'a>>;

fn interpolated<'a>(sorted: &[&'a Value<'a>], fraction: f64) -> Option<Value<'a>> {
    let position = sorted.len().checked_sub(1)? as f64 * fraction;
    let (below, above) = (position.floor(), position.ceil());
    let (low, high) = (sorted.get(below as usize)?.float(), sorted.get(above as usize)?.float());
    let is_exact = below == above || low == high;
    Some(if is_exact { low } else { (above - position) * low + (position - below) * high }.into())
}

fn nearest<'a>(sorted: &[&'a Value<'a>], fraction: f64) -> Option<Value<'a>> {
    let rank = (sorted.len() as f64 * fraction).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).map(|value| Value::from(*value))
}

/// The arguments are the fraction and the key of WITHIN GROUP.
fn within_group(mut call: Call, modifiers: Modifiers, pick: Pick) -> Result<Typed> {
    if modifiers.order_by.len() != 1 {
        let message = format!("`{}` needs WITHIN GROUP (ORDER BY one key).", call.name);
        return Err(Error::new("INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING", message));
    }
    call.args.reverse();
    percentile(call.takes_at(0, &Float64)?, modifiers, pick)
}

/// The second argument is a fraction, or an array of them for an array of results.
fn percentile(call: Call, modifiers: Modifiers, pick: Pick) -> Result<Typed> {
    let (kind, several) = (call.kind(0), matches!(call.kind(1), List(_)));
    let call = call.takes_at(1, &if several { array(Float64) } else { Float64 })?;
    let given = call.constant(1)?;
    let given = if several { given.list() } else { std::slice::from_ref(&given) };
    if given.iter().any(|fraction| fraction.is_null() || !(0.0..=1.0).contains(&fraction.float())) {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs fractions from 0 to 1"));
    }
    let fractions = given.iter().map(Value::float).collect_vec();
    let descending = modifiers.order_by.iter().any(|key| !key.asc);
    let name = format!("{}_{fractions:?}_{several}_{descending}", call.name);
    let returns = if several { array(kind.clone()) } else { kind.clone() };
    let function = Gather::new(name, vec![kind], returns.clone(), move |rows| {
        let sorted = present(rows)
            .sorted_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) })
            .collect_vec();
        let mut picked = fractions.iter().map(|fraction| pick(&sorted, *fraction));
        Ok(if several { picked.collect::<Option<Value>>() } else { picked.next().flatten() }.into())
    });
    apply(function.function(), call.with(vec![call.arg(0)]), modifiers, returns)
}
