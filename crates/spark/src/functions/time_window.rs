//! The spans of time that rows are grouped by. `resolver::time_window` makes rows of them.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use chrono::Datelike;

use super::call::{Call, Function};
use super::temporal::{Span, clock_of};
use crate::limits::MAX_OVERLAPPING_WINDOWS;
use crate::types::calendar::{self, DAY};
use crate::types::value::Value;
use crate::types::{self, CALENDAR, DAY_TIME, Typed, YEAR_MONTH, interval};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("window", 2, 4, windows),
    ("session_window", 2, 2, session),
    ("window_time", 1, 1, window_time),
    ("time_bucket", 2, 3, bucket),
];

fn span_type(time: &DataType) -> DataType {
    types::structure([("start", time.clone()), ("end", time.clone())])
}

/// The last instant in a window.
fn window_time(call: Call) -> Result<Typed> {
    let times = [types::timestamp(), types::TIMESTAMP_NTZ];
    let time = times.into_iter().find(|time| span_type(time) == call.kind(0));
    let time = time.ok_or_else(|| call.wrong_type(0, "a time window"))?;
    call.named("window_time").map(time, |r| r.at(0).at(1).int().saturating_sub(1).into())
}

/// The first argument as a timestamp. An earlier aggregation's window stands for its last instant.
fn event_time(call: &Call) -> Result<Typed> {
    if let Struct(_) = call.kind(0) {
        return window_time(call.with(vec![call.arg(0)]));
    }
    Ok(call.clone().takes_at(0, &clock_of(call, 0).0)?.arg(0))
}

/// The microseconds in an argument such as `'10 minutes'`.
fn duration(call: &Call, index: usize) -> Result<i64> {
    let given = call.constant(index)?;
    let micros = match call.kind(index) {
        Int32 | Int64 | DAY_TIME => Some(given.int()),
        _ => interval::from_words(given.str())
            .filter(|(_, units)| units.data_type() == DAY_TIME)
            .and_then(|(micros, _)| micros.try_into().ok()),
    };
    micros.ok_or_else(|| {
        let help = "Write it as in '10 minutes', with no unit longer than weeks.";
        Error::new("CANNOT_PARSE_INTERVAL", format!("'{}' is not a duration. {help}", given.str()))
    })
}

/// A row's window, or an array of them, the latest first, if windows overlap.
fn windows(call: Call) -> Result<Typed> {
    let (time, length) = (event_time(&call)?, duration(&call, 1)?);
    let optional =
        |at, default| if at < call.args.len() { duration(&call, at) } else { Ok(default) };
    let (slide, offset) = (optional(2, length)?, optional(3, 0)?);
    if length <= 0 || slide <= 0 {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs a positive duration and slide"));
    }
    if slide > length || offset.unsigned_abs() >= slide.unsigned_abs() {
        let problem =
            "needs a slide no longer than its duration, and a start shorter than its slide";
        return Err(call.mismatch("PARAMETER_CONSTRAINT_VIOLATION", problem));
    }
    if length / slide > MAX_OVERLAPPING_WINDOWS {
        let problem = format!("can put a row in at most {MAX_OVERLAPPING_WINDOWS} windows");
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", problem));
    }
    let (span, overlap) = (span_type(&time.data_type), slide < length);
    let sizes = [length, slide, offset].map(Typed::of);
    let call = call.with(std::iter::once(time).chain(sizes).collect());
    call.try_map(if overlap { types::array(span) } else { span }, |r| {
        let [time, length, slide, offset] = [0, 1, 2, 3].map(|at| r.at(at).digits());
        let instant = |micros: i128| i64::try_from(micros).map_err(|_| calendar::overflow());
        let span = |start| Ok(Value::pair(instant(start)?.into(), instant(start + length)?.into()));
        let latest = time - (time - offset).rem_euclid(slide);
        if slide == length {
            return span(latest);
        }
        (0..)
            .map(|n| latest - n * slide)
            .take_while(|start| time < start + length)
            .map(span)
            .collect()
    })
}

/// The span from a row's time to the end of its gap. A row whose gap is not positive has none.
fn session(call: Call) -> Result<Typed> {
    let time = event_time(&call)?;
    if call.kind(1) == Utf8
        && call.constant(1).is_ok_and(|gap| interval::calendar(gap.str()).is_none())
    {
        duration(&call, 1)?;
    }
    let call = call.with(vec![time, call.arg(1)]);
    let call = if call.kind(1) == DAY_TIME { call } else { call.takes_at(1, &CALENDAR)? };
    let ((kind, zone), gap) = (clock_of(&call, 0), call.kind(1));
    call.try_map(span_type(&kind), move |r| {
        let (start, end) = (r.at(0).int(), Span::of(r.at(1), &gap).after(r.at(0).int(), zone)?);
        Ok((end > start).then(|| Value::pair(start.into(), end.into())).into())
    })
}

/// The start of a time's bucket. Whole days and months follow the wall clock.
fn bucket(call: Call) -> Result<Typed> {
    let (size, (kind, zone)) = (call.kind(0), clock_of(&call, 1));
    if !matches!(size, DAY_TIME | YEAR_MONTH) {
        return Err(call.wrong_type(0, "an interval"));
    }
    let width = call.constant(0)?;
    if !width.is_null() && width.int() <= 0 {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs a positive interval"));
    }
    let call = call.or(2, "1970-01-01 00:00:00").takes(&[size.clone(), kind.clone()])?;
    call.try_map(kind, move |r| {
        let (width, time, origin) = (r.at(0).int(), r.at(1).int(), r.at(2).int());
        let month = |instant| {
            let clock = calendar::clock(zone.local(instant)?)?;
            Ok::<_, Error>(i64::from(clock.year()) * 12 + i64::from(clock.month()))
        };
        let elapsed = time.checked_sub(origin).ok_or_else(calendar::overflow)?;
        let distance = match size {
            YEAR_MONTH => month(time)? - month(origin)?,
            _ if width < DAY => return Ok(time.saturating_sub(elapsed.rem_euclid(width)).into()),
            _ => elapsed,
        };
        // A change of the clocks, or a short month, puts the estimate off by at most one.
        let (step, estimate) = (Span::of(r.at(0), &size), distance.div_euclid(width));
        let start = |count: i64| step.times(count)?.after(origin, zone);
        for count in [estimate + 1, estimate] {
            if start(count)? <= time {
                return Ok(start(count)?.into());
            }
        }
        Ok(start(estimate - 1)?.into())
    })
}
