//! Aggregates that look at where values lie: percentiles, modes and histograms.

use std::cmp::Reverse;

use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::Modifiers;
use super::aggregate::{Aggregate, apply, present};
use super::call::Call;
use super::gather::Gather;
use crate::types::value::Value;
use crate::types::{Typed, Units, array, structure};
use crate::{Error, Result};

/// The default accuracy of `percentile_approx`. A lower one would save little.
const LEAST_ACCURACY: i64 = 10_000;

/// More bins than there can be values.
const EXACT: i64 = i64::MAX;

pub const FUNCTIONS: &[Aggregate] = &[
    ("median", 1, 1, |c, m| percentile(measured(c.or(1, 0.5))?, m, interpolated, EXACT)),
    ("percentile", 2, 3, |c, m| {
        let mut c = measured(c)?.takes_at(2, &Int64)?;
        if let Some(frequency) = c.args.get(2).cloned() {
            c.args[2] = c.call("coalesce", [frequency, Typed::of(0_i64)])?;
        }
        percentile(c, m, interpolated, EXACT)
    }),
    ("percentile_cont", 1, 2, |c, m| within_group(c, m, interpolated)),
    ("percentile_disc", 1, 2, |c, m| within_group(c, m, nearest)),
    ("percentile_approx approx_percentile", 2, 3, |c, m| {
        let c = c.or(2, LEAST_ACCURACY).takes_at(2, &Int64)?;
        let accuracy @ 1..=0x7fff_ffff = c.constant(2)?.int() else {
            return Err(
                c.mismatch("VALUE_OUT_OF_RANGE", "needs an accuracy that is a positive INT")
            );
        };
        let (c, bins) = (c.with(vec![c.arg(0), c.arg(1)]), accuracy.max(LEAST_ACCURACY) * 4);
        percentile(if c.kind(0).is_temporal() { c } else { c.number_at(0)? }, m, nearest, bins)
    }),
    ("mode", 0, 2, mode),
    ("histogram_numeric", 2, 2, histogram),
];

/// The first argument as a double, unless it is an interval.
fn measured(call: Call) -> Result<Call> {
    if Units::of(&call.kind(0)).is_some() { Ok(call) } else { call.takes_at(0, &Float64) }
}

/// How often a row counts: once, unless its second field says.
fn times(row: &Value) -> i64 {
    if row.at(1).is_null() { 1 } else { row.at(1).int() }
}

fn recount(row: &mut Value, times: i64) {
    if let Value::List(fields) = row {
        fields.truncate(1);
        fields.push(times.into());
    }
}

/// One row for each value. A negative count stays, to be refused.
fn counted(mut rows: Vec<Value<'_>>) -> Vec<Value<'_>> {
    rows.sort_by(|a, b| a.at(0).cmp(b.at(0)));
    rows.dedup_by(|row, kept| {
        let adds_up = row.at(0) == kept.at(0) && times(row).min(times(kept)) >= 0;
        let sum = times(kept).checked_add(times(row)).filter(|_| adds_up);
        sum.map(|sum| recount(kept, sum)).is_some()
    });
    rows
}

/// Counted rows, in which neighbours are joined for as long as they count for no more than one of
/// `bins` equal parts. Either may give its value, with odds by their counts, so that no rank has a
/// bias and the errors of many rounds cancel. The least and the greatest value stay.
fn sketched(mut rows: Vec<Value<'_>>, bins: i64) -> Vec<Value<'_>> {
    if rows.len() as i64 / 2 <= bins {
        return rows;
    }
    let total: i64 = rows.iter().map(times).sum();
    let (mut chance, greatest) = (JavaRandom::new(total as u64), rows.pop());
    let least = rows.iter().position(|row| !row.at(0).is_null()).map_or(0, |at| at + 1);
    let mut middle = rows.split_off(least);
    middle.dedup_by(|row, kept| {
        let (own, sum) = (times(row), times(row) + times(kept));
        if sum > total / bins {
            return false;
        }
        if chance.double() * (sum as f64) < own as f64 {
            std::mem::swap(row, kept);
        }
        recount(kept, sum);
        true
    });
    rows.into_iter().chain(middle).chain(greatest).collect()
}

/// Sorted values, each with the count of rows up to and including its own.
type Ranked<'r, 'a> = &'r [(&'a Value<'a>, i128)];

/// Picks the value at a fraction of the way through them.
type Pick = for<'a> fn(Ranked<'_, 'a>, f64) -> Option<Value<'a>>;

fn at_rank<'a>(ranked: Ranked<'_, 'a>, rank: f64) -> Option<&'a Value<'a>> {
    Some(ranked.get(ranked.partition_point(|(_, count)| *count <= rank as i128))?.0)
}

fn interpolated<'a>(ranked: Ranked<'_, 'a>, fraction: f64) -> Option<Value<'a>> {
    let position = (ranked.last()?.1 - 1) as f64 * fraction;
    let (below, above) = (position.floor(), position.ceil());
    let (low, high) = (at_rank(ranked, below)?, at_rank(ranked, above)?);
    let between = |low: f64, high: f64| (above - position) * low + (position - below) * high;
    Some(match low {
        _ if low == high => low.into(),
        Value::Int(low) => (between(*low as f64, high.int() as f64) as i64).into(),
        _ => between(low.float(), high.float()).into(),
    })
}

fn nearest<'a>(ranked: Ranked<'_, 'a>, fraction: f64) -> Option<Value<'a>> {
    at_rank(ranked, ((ranked.last()?.1 as f64 * fraction).ceil() - 1.0).max(0.0)).map(Value::from)
}

fn missing_order(call: &Call) -> Error {
    let message = format!("`{}` needs WITHIN GROUP (ORDER BY one key).", call.name);
    Error::new("INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING", message)
}

/// The arguments are the fraction and the key of WITHIN GROUP.
fn within_group(mut call: Call, modifiers: Modifiers, pick: Pick) -> Result<Typed> {
    if modifiers.order_by.len() != 1 {
        return Err(missing_order(&call));
    }
    call.args.reverse();
    percentile(measured(call)?, modifiers, pick, EXACT)
}

/// The second argument is a fraction, or an array of them for an array of results. A third says
/// how often each row counts. Past twice as many distinct values as `bins`, it is an estimate.
fn percentile(call: Call, modifiers: Modifiers, pick: Pick, bins: i64) -> Result<Typed> {
    let (kind, several) = (call.kind(0), matches!(call.kind(1), List(_)));
    let mut call = call.takes_at(1, &if several { array(Float64) } else { Float64 })?;
    let given = call.constant(1)?;
    let given = if several { given.list() } else { std::slice::from_ref(&given) };
    if given.iter().any(|fraction| fraction.is_null() || !(0.0..=1.0).contains(&fraction.float())) {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs fractions from 0 to 1"));
    }
    let fractions = given.iter().map(Value::float).collect_vec();
    let descending = modifiers.order_by.iter().any(|key| !key.asc);
    let name = format!("{}_{fractions:?}_{several}_{descending}", call.name);
    let returns = if several { array(kind.clone()) } else { kind };
    call.args.remove(1);
    let function =
        Gather::new(&call.recipe, name, vec![call.kind(0), Int64], returns.clone(), move |rows| {
            let rows = rows.iter().filter(|row| !row.at(0).is_null());
            let (mut ranked, mut count) = (Vec::new(), 0);
            for row in rows.sorted_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) }) {
                match i128::from(times(row)) {
                    ..0 => {
                        return Err(Error::new(
                            "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
                            "A frequency is negative.",
                        ));
                    }
                    0 => continue,
                    frequency => count += frequency,
                }
                ranked.push((row.at(0), count));
            }
            let mut picked = fractions.iter().map(|fraction| pick(&ranked, *fraction));
            Ok(if several { picked.collect::<Option<Value>>() } else { picked.next().flatten() }
                .into())
        });
    // What lies between two intervals may need fields that they lack.
    let units = Units::of(&returns).filter(|_| !call.name.contains("approx"));
    let function = function.condensing(move |rows| sketched(counted(rows), bins)).function();
    Ok(Typed { units, ..apply(function, call, modifiers, returns)? })
}

/// The lowest of several modes, or the first in the order of WITHIN GROUP.
fn mode(call: Call, modifiers: Modifiers) -> Result<Typed> {
    if call.args.is_empty() || (call.args.len() > 1 && !modifiers.order_by.is_empty()) {
        return Err(missing_order(&call));
    }
    let call = call.takes_at(1, &Boolean)?;
    let (kind, highest) = (call.kind(0), modifiers.order_by.iter().any(|key| !key.asc));
    call.orderable(&kind)?;
    let (name, fields) = (format!("mode_{highest}"), vec![kind.clone(), Int64]);
    let function = Gather::new(&call.recipe, name, fields, kind.clone(), move |rows| {
        let rows = rows.iter().filter(|row| !row.at(0).is_null());
        let sorted = rows.sorted_by(|a, b| if highest { b.cmp(a) } else { a.cmp(b) }).collect_vec();
        let runs = sorted.chunk_by(|a, b| a.at(0) == b.at(0));
        let commonest = runs.min_by_key(|run| Reverse(run.iter().map(|it| times(it)).sum::<i64>()));
        Ok(commonest.and_then(|run| run.first().copied()).map(|row| row.at(0)).into())
    });
    apply(function.condensing(counted).function(), call.with(vec![call.arg(0)]), modifiers, kind)
}

/// The centre and height of each bin. A new value is a bin, and then the two nearest bins merge.
fn histogram(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let call = call.number_at(0)?.takes_at(1, &Int32)?;
    let most @ 2.. = call.constant(1)?.int() else {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs at least two bins"));
    };
    let bins = |centre| array(structure([("x", centre), ("y", Float64)]));
    let function = Gather::new(
        &call.recipe,
        format!("histogram_{most}"),
        vec![Float64],
        bins(Float64),
        move |rows| {
            let (mut bins, mut ties) = (Vec::<(f64, f64)>::new(), JavaRandom::new(31183));
            for x in present(rows).map(Value::float) {
                match bins.binary_search_by(|bin| bin.0.total_cmp(&x)) {
                    Ok(at) => bins[at].1 += 1.0,
                    Err(at) => bins.insert(at, (x, 1.0)),
                }
                if bins.len() as i64 > most {
                    merge_nearest(&mut bins, &mut ties);
                }
            }
            let pairs = bins.iter().map(|(x, y)| Value::pair((*x).into(), (*y).into()));
            Ok((!bins.is_empty()).then(|| pairs.collect::<Value>()).into())
        },
    );
    let values = call.with(vec![call.cast(call.arg(0), &Float64)?]);
    call.cast(apply(function.function(), values, modifiers, bins(Float64))?, &bins(call.kind(0)))
}

fn merge_nearest(bins: &mut Vec<(f64, f64)>, ties: &mut JavaRandom) {
    let (mut least, mut place, mut alike) = (f64::INFINITY, 0, 1.0);
    for (at, gap) in bins.iter().tuple_windows().map(|(a, b)| b.0 - a.0).enumerate() {
        if gap < least {
            (least, place, alike) = (gap, at, 1.0);
        } else if gap == least {
            alike += 1.0;
            place = if ties.double() <= 1.0 / alike { at } else { place };
        }
    }
    let (next, bin) = (bins.remove(place + 1), &mut bins[place]);
    let height = bin.1 + next.1;
    *bin = (bin.0 * (bin.1 / height) + next.0 / height * next.1, height);
}

/// `java.util.Random`, by which Spark breaks the ties between gaps.
struct JavaRandom(u64);

impl JavaRandom {
    const FACTOR: u64 = 0x5_deec_e66d;

    fn new(seed: u64) -> Self {
        Self(seed ^ Self::FACTOR)
    }

    fn double(&mut self) -> f64 {
        let mut bits = |count: u32| {
            self.0 = self.0.wrapping_mul(Self::FACTOR).wrapping_add(11) & ((1 << 48) - 1);
            self.0 >> (48 - count)
        };
        (bits(26) << 27 | bits(27)) as f64 / (1_u64 << 53) as f64
    }
}
