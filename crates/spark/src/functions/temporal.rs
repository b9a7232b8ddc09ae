//! Arithmetic on dates, timestamps and intervals.
//!
//! Months and days move the wall clock, so a day may last 23 hours. Anything shorter is elapsed
//! time.

use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, IntervalMonthDayNano};

use super::arithmetic::{Op, overflow};
use super::call::{Call, Function};
use super::units::{timestamp_add, timestamp_diff};
use crate::types::calendar::{self, DAY, HOUR, MINUTE};
use crate::types::coerce::narrow;
use crate::types::decimal::{self, Decimal, Rounding, wide};
use crate::types::value::Value;
use crate::types::{
    self, CALENDAR, DAY_TIME, TIMESTAMP_NTZ, Typed, Units, YEAR_MONTH, Zone, timestamp,
};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] =
    &[
        ("date_add dateadd", 2, 3, |c| {
            if c.args.len() == 3 { timestamp_add(c) } else { add_days(c, 1) }
        }),
        ("date_sub", 2, 2, |c| add_days(c, -1)),
        ("datediff date_diff", 2, 3, |c| match c.args.len() {
            3 => timestamp_diff(c),
            _ => c.takes(&[Date32])?.compute(Int32, |end: i64, start: i64| end - start),
        }),
        ("add_months", 2, 2, |c| {
            let c = c.takes(&[Date32, Int32])?;
            c.compute(Date32, calendar::add_months)
        }),
        ("timestampadd", 3, 3, timestamp_add),
        ("timestampdiff", 3, 3, timestamp_diff),
        ("make_ym_interval", 0, 2, |c| make(c, &[Int32], &[12, 1], YEAR_MONTH)),
        ("make_dt_interval", 0, 4, |c| {
            make(c, &[Int32, Int32, Int32, Decimal128(18, 6)], &[DAY, HOUR, MINUTE, 1], DAY_TIME)
        }),
        ("make_interval try_make_interval", 0, 7, make_interval),
    ];

/// A distance in time, as the three amounts that do not convert to each other.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub months: i64,
    pub days: i64,
    pub micros: i64,
}

impl Span {
    pub fn of(interval: &Value, kind: &DataType) -> Self {
        match (interval, kind) {
            (Value::Calendar(value), _) => Self {
                months: value.months.into(),
                days: value.days.into(),
                micros: value.nanoseconds / 1000,
            },
            (_, Duration(_)) => {
                Self { months: 0, days: interval.int() / DAY, micros: interval.int() % DAY }
            }
            _ => Self { months: interval.int(), ..Self::default() },
        }
    }

    pub fn times(self, factor: i64) -> Result<Self> {
        let scaled = |amount: i64| amount.checked_mul(factor).ok_or_else(calendar::overflow);
        Ok(Self {
            months: scaled(self.months)?,
            days: scaled(self.days)?,
            micros: scaled(self.micros)?,
        })
    }

    pub fn after(self, instant: i64, zone: Zone) -> Result<i64> {
        let mut moved = instant;
        if self.months != 0 || self.days != 0 {
            let local = zone.local(instant)?;
            let day =
                calendar::add_months(local.div_euclid(DAY), self.months)?.saturating_add(self.days);
            let local = calendar::midnight(day)?.saturating_add(local.rem_euclid(DAY));
            moved = zone.instant_near(local, instant)?;
        }
        moved.checked_add(self.micros).ok_or_else(calendar::overflow)
    }

    fn value<'a>(self) -> Result<Value<'a>> {
        let (Ok(months), Ok(days)) = (self.months.try_into(), self.days.try_into()) else {
            return Err(overflow("The interval", &CALENDAR));
        };
        let too_long = || Error::lacking("An interval whose hours come to more than 292 years");
        let nanoseconds = self.micros.checked_mul(1000).ok_or_else(too_long)?;
        Ok(Value::Calendar(IntervalMonthDayNano { months, days, nanoseconds }))
    }
}

/// The timestamp type that an argument is read as, and the zone of its wall clock.
pub fn clock_of(call: &Call, index: usize) -> (DataType, Zone) {
    match call.kind(index) {
        TIMESTAMP_NTZ => (TIMESTAMP_NTZ, Zone::UTC),
        _ => (timestamp(), call.zone()),
    }
}

pub fn operator(mut call: Call, op: Op) -> Result<Typed> {
    let rank = |kind: DataType| match kind {
        Date32 | Timestamp(..) => 0,
        Utf8 if op == Op::Add => 1,
        Interval(_) | Duration(_) => 2,
        _ => 3,
    };
    if matches!(op, Op::Add | Op::Multiply) && rank(call.kind(0)) > rank(call.kind(1)) {
        call.args.swap(0, 1);
    }
    let (sign, additive) =
        (if op == Op::Subtract { -1 } else { 1 }, matches!(op, Op::Add | Op::Subtract));
    match (call.kind(0), call.kind(1)) {
        (Date32 | Timestamp(..) | Utf8, Interval(_) | Duration(_)) if additive => shift(call, sign),
        (Date32 | Timestamp(..), Null) if op == Op::Add => shift(call.cast_at(1, &DAY_TIME)?, sign),
        (Date32 | Timestamp(..) | Utf8 | Null, Date32 | Timestamp(..) | Utf8 | Null)
            if sign < 0 =>
        {
            difference(call)
        }
        (Date32, _) if additive => add_days(call, sign),
        (Interval(_) | Duration(_) | Null, Interval(_) | Duration(_) | Null) if additive => {
            sum(call, sign)
        }
        (YEAR_MONTH | DAY_TIME, _) if matches!(op, Op::Multiply | Op::Divide) => scale(call, op),
        (CALENDAR, _) if matches!(op, Op::Multiply | Op::Divide) => scale_calendar(call, op),
        (a @ (YEAR_MONTH | DAY_TIME), b) if a == b && op == Op::Quotient => {
            call.forgiving().try_map(Int64, move |r| {
                op.check_divisor(r.at(1).int() == 0)?;
                boxed(r.at(0).digits() / r.at(1).digits(), &Int64)
            })
        }
        _ => Err(call.wrong_operands()),
    }
}

fn boxed<'a>(amount: i128, kind: &DataType) -> Result<Value<'a>> {
    fit(amount, kind).map(Value::Int)
}

#[inline]
pub fn fit(amount: i128, kind: &DataType) -> Result<i64> {
    narrow(amount, kind).ok_or_else(|| match overflow("The result", kind) {
        error if Units::of(kind).is_some() => {
            Error::new("INTERVAL_ARITHMETIC_OVERFLOW", error.message)
        }
        error => error,
    })
}

fn weighted(amounts: &[Value], lengths: &[i64]) -> i128 {
    amounts.iter().zip(lengths).map(|(amount, length)| amount.digits() * i128::from(*length)).sum()
}

fn add_days(call: Call, sign: i64) -> Result<Typed> {
    if !matches!(call.kind(1), Int8 | Int16 | Int32 | Utf8 | Null) {
        return Err(call.wrong_type(1, "INT"));
    }
    let call = call.takes(&[Date32, Int32])?;
    call.compute(Date32, move |date: i64, days: i64| fit((date + sign * days).into(), &Date32))
}

/// A date stays a date unless the interval has a field shorter than a day; a string stays a string.
fn shift(call: Call, sign: i64) -> Result<Typed> {
    let (start, interval) = (call.kind(0), call.kind(1));
    if start == Date32 && interval == CALENDAR && !call.settings.ansi {
        return call.cast(shift(call.clone().cast_at(0, &timestamp())?, sign)?, &Date32);
    }
    if start == Date32 && (interval != DAY_TIME || call.arg(1).units == Some(Units::DAYS)) {
        return call.try_map(Date32, move |r| {
            let span = Span::of(r.at(1), &interval).times(sign)?;
            if span.micros != 0 {
                let message =
                    "An interval with hours, minutes or seconds cannot be added to a date.";
                return Err(Error::new("INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION", message));
            }
            boxed((calendar::add_months(r.at(0).int(), span.months)? + span.days).into(), &Date32)
        });
    }
    let ((kind, zone), settings) = (clock_of(&call, 0), call.settings);
    let moved = call.cast_at(0, &kind)?.try_map(kind, move |r| {
        Ok(Span::of(r.at(1), &interval).times(sign)?.after(r.at(0).int(), zone)?.into())
    })?;
    if start == Utf8 { types::convert(moved, &Utf8, settings) } else { Ok(moved) }
}

/// The distance between two wall-clock readings.
fn difference(call: Call) -> Result<Typed> {
    let known = call.kinds().into_iter().filter(DataType::is_temporal).collect::<Vec<_>>();
    let kind = call.common(&known).ok_or_else(|| call.wrong_operands())?;
    // A TIMESTAMP_NTZ is a reading already, which a trip through the zone could change.
    let own = |index| if call.kind(index) == TIMESTAMP_NTZ { TIMESTAMP_NTZ } else { kind.clone() };
    let call = call.clone().takes(&[own(0), own(1)])?;
    if kind == Date32 {
        let days = call.compute(DAY_TIME, |end: i128, start: i128| {
            fit((end - start) * i128::from(DAY), &DAY_TIME)
        })?;
        return Ok(Typed { units: Some(Units::DAYS), ..days });
    }
    let zones = [0, 1].map(|index| clock_of(&call, index).1);
    let elapsed = call.compute(DAY_TIME, move |end: i64, start: i64| {
        fit(i128::from(zones[0].local(end)?) - i128::from(zones[1].local(start)?), &DAY_TIME)
    })?;
    Ok(Typed { units: Some(Units::DAY_TO_SECOND), ..elapsed })
}

fn sum(call: Call, sign: i64) -> Result<Typed> {
    let kind = call.common(&call.kinds()).ok_or_else(|| call.differing("UNEXPECTED_INPUT_TYPE"))?;
    call.takes(std::slice::from_ref(&kind))?.try_map(kind.clone(), move |r| {
        if kind != CALENDAR {
            return boxed(weighted(r.list(), &[1, sign]), &kind);
        }
        let (a, b) = (Span::of(r.at(0), &kind), Span::of(r.at(1), &kind).times(sign)?);
        Span { months: a.months + b.months, days: a.days + b.days, micros: a.micros + b.micros }
            .value()
    })
}

/// An interval times, or over, a number, rounded half up.
fn scale(call: Call, op: Op) -> Result<Typed> {
    let call = call.number_at(1)?;
    let (kind, places) = (call.kind(0), Decimal::of(&call.kind(1)).map_or(0, |exact| exact.scale));
    let units = Units::of(&kind);
    let scaled = call.try_map(kind.clone(), move |r| {
        let (amount, factor) = (r.at(0).digits(), r.at(1));
        if op == Op::Divide && factor.digits() == 0 && factor.float() == 0.0 {
            return Err(divided_by_zero());
        }
        let exact = match (factor, op) {
            (Value::Float(x), _) => {
                let scaled = if op == Op::Divide { amount as f64 / x } else { amount as f64 * x };
                (!scaled.is_nan()).then(|| wide(scaled.round() as i128))
            }
            (_, Op::Divide) => decimal::divide_shifted(wide(amount), wide(factor.digits()), places),
            _ => {
                decimal::rescale(wide(amount) * wide(factor.digits()), places, 0, Rounding::HalfUp)
            }
        };
        boxed(exact.and_then(|exact| exact.to_i128()).unwrap_or(i128::MAX), &kind)
    })?;
    Ok(Typed { units, ..scaled })
}

/// What is left of a month is dropped, and what is left of a day becomes time.
fn scale_calendar(call: Call, op: Op) -> Result<Typed> {
    call.takes_at(1, &Float64)?.forgiving().try_map(CALENDAR, move |r| {
        let (span, factor) = (Span::of(r.at(0), &CALENDAR), r.at(1).float());
        if op == Op::Divide && factor == 0.0 {
            return Err(divided_by_zero());
        }
        let scaled = |amount: i64| {
            if op == Op::Divide { amount as f64 / factor } else { amount as f64 * factor }
        };
        let micros = (scaled(span.micros) + DAY as f64 * scaled(span.days).fract()).round() as i64;
        Span { months: scaled(span.months) as i64, days: scaled(span.days) as i64, micros }.value()
    })
}

fn divided_by_zero() -> Error {
    Error::new("INTERVAL_DIVIDED_BY_ZERO", "An interval is divided by zero.")
}

fn make(call: Call, fields: &[DataType], lengths: &'static [i64], kind: DataType) -> Result<Typed> {
    let (call, units) = (call.or(0, 0).takes(fields)?, Units::of(&kind));
    let made = call.try_map(kind.clone(), move |r| boxed(weighted(r.list(), lengths), &kind))?;
    Ok(Typed { units, ..made })
}

fn make_interval(call: Call) -> Result<Typed> {
    let call =
        call.or(0, 0).takes(&[Int32, Int32, Int32, Int32, Int32, Int32, Decimal128(18, 6)])?;
    call.forgiving().try_map(CALENDAR, |r| {
        let total = |from: usize, lengths: &[i64]| {
            fit(weighted(r.list().get(from..).unwrap_or_default(), lengths), &Int64)
        };
        Span {
            months: total(0, &[12, 1])?,
            days: total(2, &[7, 1])?,
            micros: total(4, &[HOUR, MINUTE, 1])?,
        }
        .value()
    })
}
