//! Aggregate functions, which also run over windows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, i256};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate as native;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, Expr, when};
use itertools::Itertools;

use super::arithmetic::overflow;
use super::arrays::distinct;
use super::call::{Call, Entry, MANY};
use super::gather::Gather;
use super::guard::may_fail;
use super::{Kind, Modifiers, window};
use crate::error::{Error, Result};
use crate::types::coerce::narrow;
use crate::types::decimal::{self, Decimal, wide};
use crate::types::kernel::{Batch, Kernel};
use crate::types::value::Value;
use crate::types::{self, Typed, Units, array, normalize};

pub type Aggregate = Entry<fn(Call, Modifiers) -> Result<Typed>>;

pub const FUNCTIONS: &[Aggregate] = &[
    ("count", 1, MANY, count),
    ("count_if", 1, 1, |c, m| {
        let matched = c.call("when", [c.clone().takes(&[Boolean])?.arg(0), Typed::of(true)])?;
        count(c.with(vec![matched]), m)
    }),
    ("approx_count_distinct", 1, 2, |c, m| match m.over {
        Some(_) => gather(c, m, Int64, |rows| Ok(distinct(present(rows)).list().len().into())),
        None => count(c.with(vec![c.arg(0)]), Modifiers { distinct: true, ..m }),
    }),
    ("sum try_sum", 1, 1, sum),
    ("avg mean try_avg", 1, 1, average),
    ("min", 1, 1, |c, m| extreme(c, m, false)),
    ("max", 1, 1, |c, m| extreme(c, m, true)),
    ("min_by", 2, 2, |c, m| extreme_by(c, m, false)),
    ("max_by", 2, 2, |c, m| extreme_by(c, m, true)),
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
        gather(c, m, kind, |rows| Ok(distinct(present(rows))))
    }),
    ("listagg string_agg", 1, MANY, listagg),
];

/// Refuses the clauses that a function has no use for.
pub fn check(call: &Call, modifiers: &Modifiers) -> Result<()> {
    let (name, is_window) = (call.name, super::kind(call.name) == Some(Kind::Window));
    let skips_nulls =
        ["first", "first_value", "last", "last_value", "any_value", "nth_value", "lag", "lead"];
    let ordered = ["listagg", "string_agg", "percentile_cont", "percentile_disc"];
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
    let function = Gather::new(call.name, call.kinds(), returns.clone(), finish).function();
    apply(function, call, modifiers, returns)
}

/// The first argument of each row, where it is not NULL.
pub fn present<'a>(rows: &'a [Value<'a>]) -> impl Iterator<Item = &'a Value<'a>> + Clone {
    rows.iter().map(|row| row.at(0)).filter(|value| !value.is_null())
}

/// Whether rows leave the frame. DataFusion then subtracts them, which floats do not survive.
pub fn is_sliding(modifiers: &Modifiers) -> bool {
    modifiers.over.as_ref().is_some_and(|over| !over.frame.is_ever_expanding())
}

fn count(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    if call.args.len() > 1 {
        let complete = call.args.iter().map(|arg| call.call("isnotnull", [arg.clone()]));
        let complete = call.call("and", complete.collect::<Result<Vec<_>>>()?)?;
        call.args = vec![call.call("when", [complete, call.call("struct", call.args.clone())?])?];
    }
    let call = if call.kind(0) == Null { call.cast_at(0, &Boolean)? } else { call };
    apply(native::count::count_udaf(), call, modifiers, Int64)
}

fn sum(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let call = if Units::of(&call.kind(0)).is_some() { call } else { call.number_at(0)? };
    match (call.kind(0), Decimal::of(&call.kind(0))) {
        (Float32 | Float64, _) if is_sliding(&modifiers) => {
            gather(call.named("sum"), modifiers, Float64, |rows| {
                Ok(present(rows).map(Value::float).reduce(|a, b| a + b).into())
            })
        }
        (Float32 | Float64, _) => Ok(normalize(apply(
            native::sum::sum_udaf(),
            call.takes(&[Float64])?,
            modifiers,
            Float64,
        )?)),
        (Int8 | Int16 | Int32, _) => {
            apply(native::sum::sum_udaf(), call.takes(&[Int64])?, modifiers, Int64)
        }
        (Decimal128(..), Some(from)) => exact_sum(
            call,
            modifiers,
            Decimal::bounded(from.precision + 10, from.scale).data_type(),
        ),
        (kind, _) => exact_sum(call, modifiers, kind),
    }
}

/// DataFusion's sums wrap around, so we add in a type with room to spare and check the total.
fn exact_sum(call: Call, modifiers: Modifiers, returns: DataType) -> Result<Typed> {
    let from = Decimal::of(&call.kind(0)).unwrap_or(Decimal { precision: 20, scale: 0 });
    let digits = match call.kind(0) {
        Int64 | Decimal128(..) => call.cast(call.arg(0), &from.data_type())?,
        _ => call.clone().named("amount").map(from.data_type(), |r| r.at(0).into())?,
    };
    let room = Decimal::bounded(from.precision + 10, from.scale).data_type();
    let total = if from.precision + 10 <= decimal::MAX_PRECISION {
        apply(native::sum::sum_udaf(), call.with(vec![digits]), modifiers, room)?
    } else {
        let (widest, returns) = (Decimal256(76, from.scale as i8), room.clone());
        let digits = Kernel::columns("widen", widest.clone(), widen).call(vec![digits]);
        let total = apply(native::sum::sum_udaf(), call.with(vec![digits]), modifiers, widest)?;
        Kernel::columns("saturate", room, move |batch| saturate(batch, &returns)).call(vec![total])
    };
    let limit =
        Decimal::of(&returns).and_then(|to| 10_u128.checked_pow(to.precision.unsigned_abs()));
    call.with(vec![total]).try_map(returns.clone(), move |r| {
        let total = r.at(0).digits();
        let fitting = match returns {
            Decimal128(..) => (Some(total.unsigned_abs()) < limit).then_some(Value::Decimal(total)),
            _ => narrow(total, &returns).map(Value::Int),
        };
        fitting.ok_or_else(|| overflow("The sum", &returns))
    })
}

fn only<'b>(batch: &'b Batch) -> Result<&'b ArrayRef> {
    batch.columns.first().ok_or_else(|| Error::internal("A sum has no argument."))
}

fn widen(batch: &Batch) -> Result<ArrayRef> {
    let digits = only(batch)?.as_primitive::<Decimal128Type>();
    Ok(Arc::new(
        digits.unary::<_, Decimal256Type>(wide).with_precision_and_scale(76, digits.scale())?,
    ))
}

/// A total past 128 bits becomes one that is merely past 38 digits.
fn saturate(batch: &Batch, returns: &DataType) -> Result<ArrayRef> {
    let totals = only(batch)?.as_primitive::<Decimal256Type>();
    let narrowed =
        totals.unary::<_, Decimal128Type>(|total: i256| total.to_i128().unwrap_or(i128::MAX));
    Ok(Arc::new(narrowed.with_data_type(returns.clone())))
}

fn average(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let is_exact = matches!(call.kind(0), Decimal128(..)) || Units::of(&call.kind(0)).is_some();
    let call = if is_exact { call } else { call.takes(&[Float64])? };
    let summing = call.clone().named(if call.is_try() { "try_sum" } else { "sum" });
    let parts = call.with(vec![sum(summing, modifiers.clone())?, count(call.clone(), modifiers)?]);
    let Some(from) = Decimal::of(&call.kind(0)) else { return call.call("try_divide", parts.args) };
    let to = Decimal::bounded(from.precision + 4, from.scale + 4);
    parts.try_map(to.data_type(), move |r| {
        let mean = decimal::divide_shifted(
            wide(r.at(0).digits()),
            wide(r.at(1).digits()),
            to.scale - from.scale,
        );
        Ok(mean.map(|mean| to.fit(mean, to.scale)).transpose()?.map(Value::Decimal).into())
    })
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
    let rank = call.clone().named("float_rank").map(Int64, move |r| {
        let number = r.at(0).float();
        flip(if number.is_nan() { f64::NAN } else { number }.to_bits() as i64).into()
    })?;
    let best = apply(function, call.with(vec![rank]), modifiers, Int64)?;
    call.with(vec![best])
        .named("ranked_float")
        .map(kind, move |r| f64::from_bits(flip(r.at(0).int()) as u64).into())
}

/// Of rows that tie, the last wins.
fn extreme_by(call: Call, modifiers: Modifiers, greatest: bool) -> Result<Typed> {
    call.orderable(&call.kind(1))?;
    let supersedes: fn(&Value, &Value) -> bool = match greatest {
        true => |kept, row| row.at(1) >= kept.at(1),
        false => {
            |kept, row| kept.at(1).is_null() || (!row.at(1).is_null() && row.at(1) <= kept.at(1))
        }
    };
    let returns = call.kind(0);
    let pick = Gather::new(call.name, call.kinds(), returns.clone(), move |rows| {
        let best = rows.iter().reduce(|kept, row| if supersedes(kept, row) { row } else { kept });
        Ok(best.filter(|row| !row.at(1).is_null()).map(|row| row.at(0)).into())
    });
    apply(pick.keeping_one(supersedes).function(), call, modifiers, returns)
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
            Err(Error::unsupported(format!("`{}` with both FILTER and OVER", call.name)))
        }
    }
}

fn bits(call: Call, modifiers: Modifiers, op: fn(i64, i64) -> i64) -> Result<Typed> {
    match call.kind(0) {
        kind if kind.is_integer() => gather(call, modifiers, kind, move |rows| {
            Ok(present(rows).map(Value::int).reduce(op).into())
        }),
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
    let call = call.takes_at(0, &Utf8)?.takes_at(1, &Utf8)?;
    call.orderable(&types::structure(call.kinds().into_iter().map(|kind| ("", kind))))?;
    let join = Gather::new(format!("listagg_{orders:?}"), call.kinds(), Utf8, move |rows| {
        let sorted = rows.iter().filter(|row| !row.at(0).is_null()).sorted_by(|a, b| {
            let keys = a.list().iter().zip(b.list()).skip(2).zip(&orders);
            let mut verdicts = keys.map(|((a, b), (ascending, nulls_first))| {
                let forward = if a.is_null() || b.is_null() { nulls_first } else { ascending };
                if *forward { a.cmp(b) } else { b.cmp(a) }
            });
            verdicts.find(|verdict| verdict.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
        });
        let delimiter = sorted.as_slice().first().map(|row| row.at(1).str());
        Ok(delimiter.map(|delimiter| sorted.map(|row| row.at(0).str()).join(delimiter)).into())
    });
    apply(join.function(), call, modifiers, Utf8)
}
