//! `sequence`, of integers, dates or timestamps.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::call::{Call, invalid_parameter};
use super::temporal::{Span, clock_of};
use crate::Result;
use crate::types::calendar::{self, DAY};
use crate::types::kernel::Kernel;
use crate::types::value::{Value, generated_length};
use crate::types::{Typed, Zone, array};

pub fn sequence(call: Call) -> Result<Typed> {
    let ends = if call.kind(0).is_temporal() { 2 } else { call.args.len() };
    let (call, kind) = call.unify(0..ends)?;
    let step = call.kind(2);
    match kind {
        Date32 | Timestamp(..) if matches!(step, Null | Interval(_) | Duration(_)) => {
            let zone = if kind == Date32 { Zone::UTC } else { clock_of(&call, 0).1 };
            call.apply(
                Kernel::rows("sequence", array(kind.clone()), move |r| {
                    times(r, &kind, &step, zone)
                })
                .widening(),
            )
        }
        _ if kind.is_integer() => call.apply(
            Kernel::rows("sequence", array(kind), |r| {
                let (start, stop) = (r.at(0).digits(), r.at(1).digits());
                let step = if r.at(2).is_null() {
                    if start <= stop { 1 } else { -1 }
                } else {
                    r.at(2).digits()
                };
                Ok((0..steps(stop - start, step)?)
                    .map(|n| (start + step * n as i128) as i64)
                    .collect())
            })
            .widening(),
        ),
        _ => Err(call.differing("SEQUENCE_WRONG_INPUT_TYPES")),
    }
}

/// How many elements cover a distance, both ends included.
fn steps(distance: i128, step: i128) -> Result<usize> {
    if distance != 0 && distance.signum() != step.signum() {
        return Err(invalid_parameter(
            "STEP",
            "The step of a sequence must lead to its stop.".into(),
        ));
    }
    generated_length((distance.checked_div(step).unwrap_or(0) + 1).try_into().unwrap_or(i64::MAX))
}

fn times<'a>(r: &Value, kind: &DataType, interval: &DataType, zone: Zone) -> Result<Value<'a>> {
    let micros =
        |at| if *kind == Date32 { calendar::midnight(r.at(at).int()) } else { Ok(r.at(at).int()) };
    let (start, stop) = (micros(0)?, micros(1)?);
    let daily = Span { days: if start <= stop { 1 } else { -1 }, ..Span::default() };
    let step = if r.at(2).is_null() { daily } else { Span::of(r.at(2), interval) };
    let shortest =
        i128::from(step.months * 28 + step.days) * i128::from(DAY) + i128::from(step.micros);
    let most = steps(i128::from(stop) - i128::from(start), shortest)? + usize::from(shortest != 0);
    let all = (0..most as i64).map(|n| step.times(n)?.after(start, zone));
    let within = all.take_while(|time| {
        time.as_ref().map_or(true, |time| (start.min(stop)..=start.max(stop)).contains(time))
    });
    within.map_ok(|time| if *kind == Date32 { time.div_euclid(DAY) } else { time }).collect()
}
