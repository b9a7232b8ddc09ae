//! Functions that only run over a window: ranks, and the values of other rows.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::common::ScalarValue;
use datafusion::functions_window::{lead_lag, nth_value, rank, row_number};
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, WindowUDF,
    cast, lit,
};

use super::aggregate::{Aggregate, count};
use super::call::Call;
use super::{Modifiers, Over};
use crate::types::Typed;
use crate::{Error, Result};

pub const FUNCTIONS: &[Aggregate] = &[
    ("row_number", 0, 0, |c, m| numbering(row_number::row_number_udwf(), c, m)),
    ("rank", 0, 0, |c, m| numbering(rank::rank_udwf(), c, m)),
    ("dense_rank", 0, 0, |c, m| numbering(rank::dense_rank_udwf(), c, m)),
    ("ntile", 0, 1, ntile),
    ("percent_rank", 0, 0, |c, m| {
        let rank = cast(apply(rank::rank_udwf(), c.clone(), m.clone(), UInt64)?.expr, Int64);
        c.with(vec![Typed::new(rank, Int64), counted(&c, m, WHOLE)?])
            .compute(Float64, |rank: i64, rows: i64| (rank - 1) as f64 / (rows - 1).max(1) as f64)
    }),
    ("cume_dist", 0, 0, |c, m| {
        let so_far =
            counted(&c, m.clone(), (WindowFrameUnits::Groups, WindowFrameBound::CurrentRow))?;
        c.with(vec![so_far, counted(&c, m, WHOLE)?])
            .compute(Float64, |so_far: i64, rows: i64| so_far as f64 / rows as f64)
    }),
    ("lag", 1, 3, |c, m| offset(lead_lag::lag_udwf(), c, m)),
    ("lead", 1, 3, |c, m| offset(lead_lag::lead_udwf(), c, m)),
    ("nth_value", 2, 2, |c, m| {
        let kind = c.kind(0);
        apply(nth_value::nth_value_udwf(), positive(c, 1)?, m, kind)
    }),
];

pub fn over(
    function: WindowFunctionDefinition,
    args: Vec<Expr>,
    modifiers: Modifiers,
    returns: DataType,
) -> Result<Typed> {
    let Over { partition_by, order_by, frame } =
        modifiers.over.ok_or_else(|| Error::internal("OVER is missing."))?;
    let mut call = WindowFunction::new(function, args);
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    call.params.window_frame = frame;
    call.params.filter = modifiers.filter.map(Box::new);
    call.params.null_treatment = modifiers.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
    Ok(Typed::new(call.into(), returns))
}

fn apply(
    function: Arc<WindowUDF>,
    call: Call,
    modifiers: Modifiers,
    returns: DataType,
) -> Result<Typed> {
    over(function.into(), call.exprs(), modifiers, returns)
}

/// DataFusion counts in unsigned 64 bits, and Spark in INT.
fn numbering(function: Arc<WindowUDF>, call: Call, modifiers: Modifiers) -> Result<Typed> {
    Ok(Typed::new(cast(apply(function, call, modifiers, UInt64)?.expr, Int32), Int32))
}

/// The units and the end of a frame that starts with its partition.
type Reach = (WindowFrameUnits, WindowFrameBound);

const WHOLE: Reach =
    (WindowFrameUnits::Rows, WindowFrameBound::Following(ScalarValue::UInt64(None)));

/// Shares of a partition are made of ranks and counts, which need not hold its rows in memory.
fn counted(call: &Call, mut modifiers: Modifiers, (units, end): Reach) -> Result<Typed> {
    if let Some(over) = &mut modifiers.over {
        let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
        over.frame = WindowFrame::new_bounds(units, start, end);
    }
    count(call.with(vec![Typed::of(1)]), modifiers)
}

/// The first buckets have one row more than the others.
fn ntile(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let call = positive(call.or(0, 1), 0)?;
    let number =
        apply(row_number::row_number_udwf(), call.with(Vec::new()), modifiers.clone(), UInt64)?;
    let number = Typed::new(cast(number.expr, Int64), Int64);
    let call = call.with(vec![number, counted(&call, modifiers, WHOLE)?, call.arg(0)]);
    call.compute(Int32, |number: i64, rows: i64, buckets: i64| {
        let (before, size, larger) = (number - 1, rows / buckets, rows % buckets);
        let past_larger = (before - larger).checked_div(size).unwrap_or(0);
        (before / (size + 1)).max(past_larger) + 1
    })
}

fn positive(call: Call, index: usize) -> Result<Call> {
    let call = call.takes_at(index, &Int64)?;
    match call.constant(index)?.int() {
        1..=0x7fff_ffff => Ok(call),
        _ => Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs a positive INT")),
    }
}

fn offset(function: Arc<WindowUDF>, call: Call, modifiers: Modifiers) -> Result<Typed> {
    let kind = call.kind(0);
    let mut call = call.or(1, 1).takes_at(1, &Int32)?;
    if call.args.len() > 2 && call.kind(2).is_nested() {
        call.args[2] = call.cast(call.arg(2), &kind)?;
    }
    let call = call.takes_at(2, &kind)?;
    let distance = Typed::of(call.constant(1)?.int());
    let of = |value: Typed| {
        apply(
            Arc::clone(&function),
            call.with(vec![value, distance.clone()]),
            modifiers.clone(),
            kind.clone(),
        )
    };
    let found = of(call.arg(0))?;
    if call.args.len() < 3 || call.constant(1)?.int() == 0 {
        return Ok(found);
    }
    // DataFusion takes only a constant default, so we ask separately whether the row exists.
    let exists = if modifiers.ignore_nulls {
        found.expr.clone()
    } else {
        of(Typed::new(lit(true), Boolean))?.expr
    };
    call.call("if", [Typed::new(exists.is_null(), Boolean), call.arg(2), found])
}
