//! Times of day.

use arrow::datatypes::DataType::*;

use super::arithmetic::Op;
use super::call::{Call, Function, invalid_parameter};
use super::conversion::patterned;
use crate::types::calendar::{DAY, HOUR, MINUTE, SECOND};
use crate::types::decimal::{self, Decimal, Rounding, wide};
use crate::types::value::Value;
use crate::types::{DAY_TIME, TIME, Typed, Unit, parse};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("time", 1, 1, |c| c.cast(c.arg(0), &TIME)),
    ("current_time", 0, 1, |c| {
        let now = c.zone().local(c.settings.now_micros)?.rem_euclid(DAY);
        let c = c.or(0, 6).takes(&[Int32])?;
        let digits @ 0..=6 = c.constant(0)?.int() else {
            return Err(c.mismatch("VALUE_OUT_OF_RANGE", "needs a precision from 0 to 6"));
        };
        c.map(TIME, move |_| ((now - now % 10_i64.pow(6 - digits as u32)) * NANOS).into())
    }),
    ("make_time", 3, 3, |c| {
        c.takes(&[Int32, Int32, Decimal128(16, 6)])?.try_map(TIME, |r| {
            let (hour, minute, micros) = (r.at(0).int(), r.at(1).int(), r.at(2).digits() as i64);
            let is_valid = hour >= 0 && (0..60).contains(&minute) && (0..MINUTE).contains(&micros);
            of_day(is_valid.then(|| hour * HOUR + minute * MINUTE + micros), OUT_OF_BOUNDS)
        })
    }),
    ("to_time try_to_time", 1, 2, to_time),
    ("time_trunc", 2, 2, |c| {
        c.takes(&[Utf8, TIME])?
            .try_map(TIME, |r| Ok((r.at(1).int() - r.at(1).int() % unit(r.at(0))?).into()))
    }),
    ("time_diff", 3, 3, |c| {
        c.takes(&[Utf8, TIME])?
            .try_map(Int64, |r| Ok(((r.at(2).int() - r.at(1).int()) / unit(r.at(0))?).into()))
    }),
    ("time_from_seconds", 1, 1, |c| {
        let c = c.number_at(0)?;
        let scale = Decimal::of(&c.kind(0)).map_or(0, |exact| exact.scale);
        c.try_map(TIME, move |r| {
            let exact = match r.at(0) {
                Value::Float(seconds) => decimal::from_double(*seconds),
                other => Some((wide(other.digits()), scale)),
            };
            let micros =
                exact.and_then(|(it, scale)| decimal::rescale(it, scale, 6, Rounding::Down));
            of_day(micros.and_then(|it| it.to_i128()?.try_into().ok()), OUT_OF_BOUNDS)
        })
    }),
    ("time_from_millis", 1, 1, |c| from_count(c, 1000)),
    ("time_from_micros", 1, 1, |c| from_count(c, 1)),
    ("time_to_seconds", 1, 1, |c| {
        c.takes(&[TIME])?.map(Decimal128(14, 6), |r| micros(r.at(0)).into())
    }),
    ("time_to_millis", 1, 1, |c| c.takes(&[TIME])?.map(Int64, |r| (micros(r.at(0)) / 1000).into())),
    ("time_to_micros", 1, 1, |c| c.takes(&[TIME])?.map(Int64, |r| micros(r.at(0)).into())),
];

const NANOS: i64 = 1000;
const OUT_OF_BOUNDS: &str = "DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION";

pub fn micros(time: &Value) -> i64 {
    time.int() / NANOS
}

fn of_day<'a>(micros: Option<i64>, class: &'static str) -> Result<Value<'a>> {
    let time = micros.filter(|micros| (0..DAY).contains(micros)).map(|it| (it * NANOS).into());
    time.ok_or_else(|| Error::new(class, "A time of day lies from 00:00:00 to 23:59:59.999999."))
}

fn from_count(call: Call, unit: i64) -> Result<Typed> {
    call.takes(&[Int64])?
        .try_map(TIME, move |r| of_day(r.at(0).int().checked_mul(unit), OUT_OF_BOUNDS))
}

/// The nanoseconds in the unit of this name.
fn unit(name: &Value) -> Result<i64> {
    let units = [
        ("HOUR", HOUR),
        ("MINUTE", MINUTE),
        ("SECOND", SECOND),
        ("MILLISECOND", 1000),
        ("MICROSECOND", 1),
    ];
    let found = units.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.str()));
    found.map(|(_, micros)| micros * NANOS).ok_or_else(|| {
        invalid_parameter(
            "TIME_UNIT",
            format!("'{}' is no unit from HOUR to MICROSECOND.", name.str()),
        )
    })
}

fn to_time(call: Call) -> Result<Typed> {
    let read = |nanos: Option<i64>, text: &str| {
        let message = || format!("'{text}' is not a time. Use `try_to_time` to get NULL instead.");
        nanos.ok_or_else(|| Error::new("CANNOT_PARSE_TIME", message()))
    };
    let call = call.takes(&[Utf8])?;
    if call.args.len() == 1 {
        return call.compute(TIME, move |text: &str| read(parse::time(text), text));
    }
    let (call, mut patterns) = patterned(call)?;
    call.compute(TIME, move |text: &str, pattern: &str| {
        let local = patterns.get(pattern)?.parse_local(text);
        read(local.map(|(local, _)| local.rem_euclid(DAY) * NANOS), text)
    })
}

/// A time plus or minus an interval, or minus a time.
pub fn operator(mut call: Call, op: Op) -> Result<Typed> {
    if op == Op::Add && call.kind(0) != TIME {
        call.args.swap(0, 1);
    }
    match (call.kind(0), op, call.kind(1)) {
        (TIME, Op::Add | Op::Subtract, DAY_TIME) => call.try_map(TIME, move |r| {
            let moved = if op == Op::Add { i64::checked_add } else { i64::checked_sub };
            of_day(moved(micros(r.at(0)), r.at(1).int()), "DATETIME_OVERFLOW")
        }),
        (TIME, Op::Subtract, TIME) => {
            let elapsed = call.map(DAY_TIME, |r| (micros(r.at(0)) - micros(r.at(1))).into())?;
            Ok(elapsed.with_units(Unit::Hour, Unit::Second))
        }
        _ => Err(call.wrong_operands()),
    }
}
