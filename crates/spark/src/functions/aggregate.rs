//! Aggregate functions, which also run over windows.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use bayou_engine::logical::may_fail;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate as native;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, when};
use itertools::Itertools;

use super::arrays::distinct;
use super::call::{Call, Entry, MANY};
use super::gather::{Gather, each_once};
use super::sketch::approximate_count;
use super::sums::{average, sum};
use super::variance::Variance;
use super::{Kind, Modifiers, window};
use crate::types::value::Value;
use crate::types::{self, Typed, array, normalize};
use crate::{Error, Result};

pub type Aggregate = Entry<fn(Call, Modifiers) -> Result<Typed>>;

pub const FUNCTIONS: &[Aggregate] = &[
    ("count", 1, MANY, count),
    ("count_if", 1, 1, |c, m| {
        let matched = c.call("when", [c.clone().takes(&[Boolean])?.arg(0), Typed::of(true)])?;
        count(c.with(vec![matched]), m)
    }),
    ("approx_count_distinct", 1, 2, approximate_count),
    ("sum try_sum", 1, 1, sum),
    ("avg mean try_avg", 1, 1, average),
    ("min", 1, 1, |c, m| extreme(c, m, false)),
    ("max", 1, 1, |c, m| extreme(c, m, true)),
    ("min_by", 2, 3, |c, m| extreme_by(c, m, false)),
    ("max_by", 2, 3, |c, m| extreme_by(c, m, true)),
    ("first first_value any_value", 1, 2, |c, m| end(c, m, true)),
    ("last last_value", 1, 2, |c, m| end(c, m, false)),
    ("bool_and every", 1, 1, |c, m| extreme(c.takes(&[Boolean])?, m, false)),
    ("bool_or any some", 1, 1, |c, m| extreme(c.takes(&[Boolean])?, m, true)),
    ("bit_and", 1, 1, |c, m| bits(c, m, |a, b| a & b)),
    ("bit_or", 1, 1, |c, m| bits(c, m, |a, b| a | b)),
    ("bit_xor", 1, 1, |c, m| bits(c, m, |a, b| a ^ b)),
    ("collect_list array_agg", 1, 1, |c, m| {
        let kind = array(c.kind(0));
        gather(c, m, kind, |rows| Ok(present(rows).collect()))
    }),
    ("collect_set", 1, 1, |c, m| {
        c.orderable(&c.kind(0))?;
        let kind = array(c.kind(0));
        gather_set(c, m, kind, |rows| Ok(distinct(present(rows))))
    }),
    ("listagg string_agg", 1, MANY, listagg),
];

/// Refuses the clauses that a function has no use for.
pub fn check(call: &Call, modifiers: &Modifiers) -> Result<()> {
    let (name, is_window) = (call.name, super::kind(call.name) == Some(Kind::Window));
    let skips_nulls =
        ["first", "first_value", "last", "last_value", "any_value", "nth_value", "lag", "lead"];
    let ordered = ["listagg", "string_agg", "percentile_cont", "percentile_disc", "mode"];
    let clause = match modifiers {
        Modifiers { over: None, .. } if is_window => {
            return Err(Error::new(
                "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE",
                format!("`{name}` needs OVER."),
            ));
        }
        Modifiers { over: Some(_), distinct: true, .. } => {
            let message =
                "DISTINCT cannot be used over a window. Try `size(collect_set(x) OVER ...)`.";
            return Err(Error::new("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", message));
        }
        Modifiers { filter: Some(_), .. } if is_window => "FILTER",
        Modifiers { ignore_nulls: true, .. } if !skips_nulls.contains(&name) => "IGNORE NULLS",
        _ if !modifiers.order_by.is_empty() && !ordered.contains(&name) => "WITHIN GROUP",
        _ => return Ok(()),
    };
    Err(Error::new(
        "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
        format!("`{name}` does not take {clause}."),
    ))
}

/// Calls an aggregate function, over a window if there is one.
pub fn apply(
    function: Arc<AggregateUDF>,
    call: Call,
    modifiers: Modifiers,
    returns: DataType,
) -> Result<Typed> {
    let Modifiers { distinct, filter, ignore_nulls, .. } = modifiers.clone();
    let argument = |arg: Typed| {
        let expr = if distinct { normalize(arg) } else { arg }.expr;
        // DataFusion evaluates the arguments before it applies the filter.
        match filter.clone().filter(|_| may_fail(&expr)) {
            Some(filter) => when(filter, expr).end(),
            None => Ok(expr),
        }
    };
    let args = call.args.into_iter().map(argument).collect::<Result<_, _>>()?;
    if modifiers.over.is_some() {
        return window::over(function.into(), args, modifiers, returns);
    }
    let nulls = ignore_nulls.then_some(NullTreatment::IgnoreNulls);
    let call = AggregateFunction::new_udf(
        function,
        args,
        distinct,
        filter.map(Box::new),
        Vec::new(),
        nulls,
    );
    Ok(Typed::new(Expr::AggregateFunction(call), returns))
}

pub fn gather(
    call: Call,
    modifiers: Modifiers,
    returns: DataType,
    finish: impl for<'a> Fn(&'a [Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
) -> Result<Typed> {
    let function =
        Gather::new(&call.recipe, call.name, call.kinds(), returns.clone(), finish).function();
    apply(function, call, modifiers, returns)
}

/// For a function to which a repeated row makes no difference.
pub fn gather_set(
    call: Call,
    modifiers: Modifiers,
    returns: DataType,
    finish: impl for<'a> Fn(&'a [Value<'a>]) -> Result<Value<'a>> + Send + Sync + 'static,
) -> Result<Typed> {
    let function = Gather::new(&call.recipe, call.name, call.kinds(), returns.clone(), finish);
    apply(function.condensing(each_once).function(), call, modifiers, returns)
}

/// For a function of one argument whose result, as a row, can stand for the rows that gave it.
pub fn reduce(
    call: Call,
    modifiers: Modifiers,
    finish: impl for<'a> Fn(&'a [Value<'a>]) -> Value<'static> + Copy + Send + Sync + 'static,
) -> Result<Typed> {
    let kind = call.kind(0);
    let function = Gather::new(&call.recipe, call.name, call.kinds(), kind.clone(), move |rows| {
        Ok(finish(rows))
    })
    .condensing(move |rows| vec![Value::List(vec![finish(&rows)])]);
    apply(function.function(), call, modifiers, kind)
}

/// The first argument of each row, where it is not NULL.
pub fn present<'a>(rows: &'a [Value<'a>]) -> impl Iterator<Item = &'a Value<'a>> + Clone {
    rows.iter().map(|row| row.at(0)).filter(|value| !value.is_null())
}

/// Whether rows leave the frame. DataFusion then subtracts them, which floats do not survive.
pub fn is_sliding(modifiers: &Modifiers) -> bool {
    modifiers.over.as_ref().is_some_and(|over| !over.frame.is_ever_expanding())
}

pub fn count(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    if call.args.len() > 1 {
        let complete = call.args.iter().map(|arg| call.call("isnotnull", [arg.clone()]));
        let complete = call.call("and", complete.collect::<Result<Vec<_>>>()?)?;
        call.args = vec![call.call("when", [complete, call.call("struct", call.args.clone())?])?];
    }
    let call = if call.kind(0) == Null { call.cast_at(0, &Boolean)? } else { call };
    apply(native::count::count_udaf(), call, modifiers, Int64)
}

fn extreme(call: Call, modifiers: Modifiers, greatest: bool) -> Result<Typed> {
    let kind = call.kind(0);
    let function = if greatest { native::min_max::max_udaf() } else { native::min_max::min_udaf() };
    if kind.is_nested() || kind == Null {
        return extreme_by(call.with(vec![call.arg(0), call.arg(0)]), modifiers, greatest);
    }
    if !kind.is_floating() {
        return call.orderable(&kind).and(apply(function, call, modifiers, kind));
    }
    // DataFusion's comparison of floats skips NaN, so it is given integers in the same order.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let rank = call.clone().named("float_rank").compute(Int64, move |number: f64| {
        flip(if number.is_nan() { f64::NAN } else { number }.to_bits() as i64)
    })?;
    let best = apply(function, call.with(vec![rank]), modifiers, Int64)?;
    call.with(vec![best])
        .named("ranked_float")
        .compute(kind, move |rank: i64| f64::from_bits(flip(rank) as u64))
}

/// Of rows that tie, the last wins.
fn extreme_by(call: Call, modifiers: Modifiers, greatest: bool) -> Result<Typed> {
    call.orderable(&call.kind(1))?;
    if call.args.len() == 3 {
        return several_by(call, modifiers, greatest);
    }
    let supersedes: fn(&Value, &Value) -> bool = match greatest {
        true => |kept, row| row.at(1) >= kept.at(1),
        false => {
            |kept, row| kept.at(1).is_null() || (!row.at(1).is_null() && row.at(1) <= kept.at(1))
        }
    };
    let returns = call.kind(0);
    let pick = Gather::new(&call.recipe, call.name, call.kinds(), returns.clone(), move |rows| {
        let best = rows.iter().reduce(|kept, row| if supersedes(kept, row) { row } else { kept });
        Ok(best.filter(|row| !row.at(1).is_null()).map(|row| row.at(0)).into())
    });
    let pick = pick.condensing(move |rows| {
        let later = |kept, row| if supersedes(&kept, &row) { row } else { kept };
        rows.into_iter().reduce(later).into_iter().collect()
    });
    apply(pick.function(), call, modifiers, returns)
}

/// The values of as many rows as the third argument says, the best first.
fn several_by(call: Call, modifiers: Modifiers, greatest: bool) -> Result<Typed> {
    let call = call.takes_at(2, &Int32)?;
    let wanted @ 1.. = call.constant(2)?.int() else {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs a positive number of rows"));
    };
    let kind = array(call.kind(0));
    let better = move |a: &Value, b: &Value| {
        if greatest { b.at(1).cmp(a.at(1)) } else { a.at(1).cmp(b.at(1)) }
    };
    let pick = Gather::new(&call.recipe, call.name, call.kinds(), kind.clone(), move |rows| {
        let ranked = rows.iter().filter(|row| !row.at(1).is_null());
        let best = ranked.k_smallest_by(wanted as usize, |a, b| better(a, b));
        Ok((best.len() > 0).then(|| best.map(|row| row.at(0)).collect::<Value>()).into())
    });
    let pick = pick.condensing(move |mut rows| {
        rows.retain(|row| !row.at(1).is_null());
        rows.sort_by(better);
        rows.truncate(wanted as usize);
        rows
    });
    apply(pick.function(), call, modifiers, kind)
}

/// `first` and `last`, whose second argument is another way to say IGNORE NULLS.
fn end(call: Call, mut modifiers: Modifiers, first: bool) -> Result<Typed> {
    use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
    use native::first_last::{first_value_udaf, last_value_udaf};

    modifiers.ignore_nulls |=
        call.clone().or(1, false).takes_at(1, &Boolean)?.constant(1)?.is_true();
    modifiers.distinct = false;
    let (kind, call) = (call.kind(0), call.with(vec![call.arg(0)]));
    match (&modifiers.over, &modifiers.filter) {
        (None, _) => {
            apply(if first { first_value_udaf() } else { last_value_udaf() }, call, modifiers, kind)
        }
        (Some(_), None) => {
            let function = if first { first_value_udwf() } else { last_value_udwf() };
            window::over(function.into(), call.exprs(), modifiers, kind)
        }
        (Some(_), Some(_)) => {
            Err(Error::lacking(format!("`{}` with both FILTER and OVER", call.name)))
        }
    }
}

fn bits(call: Call, modifiers: Modifiers, op: fn(i64, i64) -> i64) -> Result<Typed> {
    match call.kind(0) {
        kind if kind.is_integer() => {
            reduce(call, modifiers, move |rows| present(rows).map(Value::int).reduce(op).into())
        }
        _ => Err(call.wrong_type(0, "an integer")),
    }
}

/// The arguments are the value, perhaps a delimiter, and the keys of WITHIN GROUP.
fn listagg(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    let orders: Vec<_> = modifiers.order_by.iter().map(|key| (key.asc, key.nulls_first)).collect();
    match call.args.len().saturating_sub(orders.len()) {
        1 => call.args.insert(1, Typed::literal(ScalarValue::Null)),
        2 => drop(call.constant(1)?),
        _ => return Err(call.wrong_count("1 or 2")),
    }
    let kind = if call.kind(0) == Binary { Binary } else { Utf8 };
    let call = call.takes_at(0, &kind)?.takes_at(1, &kind)?;
    call.orderable(&types::structure(call.kinds().into_iter().map(|kind| ("", kind))))?;
    let join = Gather::new(
        &call.recipe,
        format!("listagg_{orders:?}"),
        call.kinds(),
        kind.clone(),
        move |rows| {
            let sorted = rows.iter().filter(|row| !row.at(0).is_null()).sorted_by(|a, b| {
                let keys = a.list().iter().zip(b.list()).skip(2).zip(&orders);
                let mut verdicts = keys.map(|((a, b), (ascending, nulls_first))| {
                    let forward = if a.is_null() || b.is_null() { nulls_first } else { ascending };
                    if *forward { a.cmp(b) } else { b.cmp(a) }
                });
                verdicts.find(|verdict| verdict.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
            let delimiter = sorted.as_slice().first().map(|row| row.at(1).bytes());
            let parts = sorted.map(|row| row.at(0).bytes()).collect_vec();
            Ok(delimiter.map(|delimiter| parts.join(delimiter)).into())
        },
    );
    apply(join.function(), call, modifiers, kind)
}

/// Whether the state of the function's accumulators is ours to define, and so may be stored.
pub fn has_own_state(function: &AggregateUDF) -> bool {
    function.inner().is::<Gather>() || function.inner().is::<Variance>()
}
