//! What `pyspark.pandas` and `df.plot` call, where pandas differs from SQL.

use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::Modifiers;
use super::aggregate::{Aggregate, apply, present};
use super::call::{Call, Function};
use super::gather::Gather;
use super::session::misplaced;
use super::statistics::{moments, variance, with_powers};
use crate::types::value::Value;
use crate::types::{Typed, array};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("distributed_id distributed_sequence_id", 0, 1, misplaced),
    ("array_binary_search", 2, 2, binary_search),
    ("timestamp_ntz_to_long", 1, 1, |c| {
        let local = Timestamp(arrow::datatypes::TimeUnit::Microsecond, None);
        c.takes(&[local])?.map(Int64, |r| r.at(0).int().div_euclid(1_000_000).into())
    }),
];

pub const AGGREGATES: &[Aggregate] = &[
    ("pandas_var", 2, 2, spread),
    ("pandas_stddev", 2, 2, |c, m| c.call("sqrt", [spread(c.clone(), m)?])),
    ("pandas_covar", 3, 3, |c, m| {
        let lost = c.clone().takes_at(2, &Float64)?.constant(2)?.float();
        let pair = c.with(vec![c.arg(0), c.arg(1)]);
        moments(format!("covar_{lost}"), pair, m, move |s| {
            Ok((s.count != lost).then(|| s.xy / (s.count - lost)))
        })
    }),
    ("pandas_skew", 1, 1, |c, m| {
        with_powers(c, m, |n, sums| {
            let [m2, m3, _] = sums.map(without_noise);
            let skew = || (n - 1.0).sqrt() * (n / (n - 2.0)) * m3 / (m2 * m2 * m2).sqrt();
            (n >= 3.0).then(|| if m2 == 0.0 { 0.0 } else { skew() })
        })
    }),
    ("pandas_kurt", 1, 1, |c, m| {
        with_powers(c, m, |n, [m2, _, m4]| {
            let above = without_noise(n * (n + 1.0) * (n - 1.0) * m4);
            let below = without_noise((n - 2.0) * (n - 3.0) * m2 * m2);
            let normal = 3.0 * ((n - 1.0) / (n - 2.0)) * ((n - 1.0) / (n - 3.0));
            (n >= 4.0).then(|| if below == 0.0 { 0.0 } else { above / below - normal })
        })
    }),
    ("pandas_product", 2, 2, product),
    ("pandas_mode", 2, 2, modes),
    ("collect_top_k", 3, 3, |c, m| {
        let name = if flag(&c, 2)? { "min_by" } else { "max_by" };
        let best = super::aggregate(name, vec![c.arg(0), c.arg(0), c.arg(1)], m, c.settings)?;
        c.call("coalesce", [best, c.call("array", [])?])
    }),
    ("ewm", 3, 3, weighted_mean),
    ("null_index", 1, 1, null_index),
];

fn flag(call: &Call, at: usize) -> Result<bool> {
    Ok(call.clone().takes_at(at, &Boolean)?.constant(at)?.is_true())
}

/// Pandas takes so small a sum for an error of rounding.
fn without_noise(sum: f64) -> f64 {
    if sum.abs() < 1e-14 { 0.0 } else { sum }
}

/// The variance with a given loss of degrees of freedom.
fn spread(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let lost = call.clone().takes_at(1, &Float64)?.constant(1)?.float();
    let values = call.with(vec![call.arg(0)]);
    if lost == 0.0 || lost == 1.0 {
        return variance(values, modifiers, lost == 1.0);
    }
    moments(format!("var_{lost}"), values, modifiers, move |s| {
        Ok((s.count > lost).then(|| s.xx / (s.count - lost)))
    })
}

/// 1 for no rows. Unless NULLs are skipped, one of them makes it NULL.
fn product(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let (skips, is_whole) = (flag(&call, 1)?, call.kind(0).is_integer());
    let kind = if is_whole { Int64 } else { Float64 };
    let multiply = move |rows: &[Value]| -> Result<Value<'static>> {
        if !skips && rows.iter().any(|row| row.at(0).is_null()) {
            return Ok(Value::Null);
        }
        if !is_whole {
            return Ok(present(rows).map(Value::float).product::<f64>().into());
        }
        let overflow = || Error::new("ARITHMETIC_OVERFLOW", "The product is too large for BIGINT.");
        let product = present(rows).try_fold(1_i64, |all, next| all.checked_mul(next.int()));
        Ok(product.ok_or_else(overflow)?.into())
    };
    let name = format!("pandas_product_{skips}");
    let function = Gather::new(&call.recipe, name, vec![kind.clone()], kind.clone(), move |rows| {
        multiply(rows)
    })
    .condensing(move |rows| multiply(&rows).map_or(rows, |it| vec![Value::List(vec![it])]));
    apply(function.function(), call.with(vec![call.arg(0)]).cast_at(0, &kind)?, modifiers, kind)
}

/// All of the commonest values.
fn modes(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let (skips, kind) = (flag(&call, 1)?, call.kind(0));
    call.orderable(&kind)?;
    let name = format!("pandas_mode_{skips}");
    let function =
        Gather::new(&call.recipe, name, vec![kind.clone()], array(kind.clone()), move |rows| {
            let values = rows.iter().map(|row| row.at(0)).filter(|it| !(skips && it.is_null()));
            let runs = values.sorted().dedup_with_count().max_set_by_key(|(count, _)| *count);
            Ok(runs.into_iter().map(|(_, value)| value).collect())
        });
    apply(function.function(), call.with(vec![call.arg(0)]), modifiers, array(kind))
}

/// The mean in which each earlier row weighs `1 - alpha` times as much as the next.
fn weighted_mean(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let decay = 1.0 - call.clone().takes_at(1, &Float64)?.constant(1)?.float();
    let skips = flag(&call, 2)?;
    // A condensed row has no value, but the weighted sum and the weight of those before.
    let sums = move |rows: &[Value]| {
        rows.iter().fold([0.0; 2], |[sum, weight], row| match [0, 1, 2].map(|at| row.at(at)) {
            [_, sum, weight] if !sum.is_null() => [sum.float(), weight.float()],
            [value, ..] if !value.is_null() => [sum * decay + value.float(), weight * decay + 1.0],
            _ if skips => [sum, weight],
            _ => [sum * decay, weight * decay],
        })
    };
    let name = format!("ewm_{decay}_{skips}");
    let function = Gather::new(&call.recipe, name, vec![Float64; 3], Float64, move |rows| {
        let [sum, weight] = sums(rows);
        Ok((weight != 0.0).then(|| sum / weight).into())
    });
    let function = function
        .condensing(move |rows| vec![std::iter::once(None).chain(sums(&rows).map(Some)).collect()]);
    let values = call.with(vec![call.arg(0)]).takes(&[Float64])?;
    apply(function.function(), values, in_order(&call, modifiers)?, Float64)
}

/// How many NULLs in a row there have been, up to this row.
fn null_index(call: Call, modifiers: Modifiers) -> Result<Typed> {
    // A row's field is what it adds to the count, or NULL if it ends the run.
    let count = |rows: &[Value]| {
        let run = rows.iter().rev().map(|row| row.at(0)).take_while(|it| !it.is_null());
        run.map(Value::int).sum::<i64>()
    };
    let function =
        Gather::new(
            &call.recipe,
            call.name,
            vec![Int32],
            Int32,
            move |rows| Ok(count(rows).into()),
        )
        .condensing(move |rows| vec![Value::from_iter([count(&rows)])]);
    let step = call.call("when", [call.call("isnull", [call.arg(0)])?, Typed::of(1)])?;
    apply(function.function(), call.with(vec![step]), in_order(&call, modifiers)?, Int32)
}

fn in_order(call: &Call, modifiers: Modifiers) -> Result<Modifiers> {
    match modifiers.over {
        Some(_) => Ok(modifiers),
        None => Err(Error::lacking(format!("`{}` without a window", call.name))),
    }
}

/// The position of a value in a sorted array, or else -1 less the position where it belongs.
fn binary_search(call: Call) -> Result<Typed> {
    let common = call.common(&[call.item(0)?, call.kind(1)]);
    let kind = common.ok_or_else(|| call.differing("ARRAY_FUNCTION_DIFF_TYPES"))?;
    call.orderable(&kind)?;
    call.cast_at(0, &array(kind.clone()))?.cast_at(1, &kind)?.map(Int32, |r| {
        let found = r.at(0).list().binary_search(r.at(1));
        found.map_or_else(|at| -1 - at as i64, |at| at as i64).into()
    })
}
