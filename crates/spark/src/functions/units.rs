//! Adding and counting units of time that are given by name, as in `timestampadd(DAY, 1, t)`.

use arrow::datatypes::DataType::*;
use chrono::Datelike;

use super::call::{Call, invalid_parameter};
use super::temporal::{Span, clock_of, fit};
use crate::types::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::types::{Typed, timestamp};
use crate::{Error, Result};

/// The length of the unit that the first argument names.
fn unit(call: &Call) -> Result<Span> {
    let name = call.constant(0)?.str().to_uppercase();
    let (months, days, micros) = match name.as_str() {
        "YEAR" => (12, 0, 0),
        "QUARTER" => (3, 0, 0),
        "MONTH" => (1, 0, 0),
        "WEEK" => (0, 7, 0),
        "DAY" | "DAYOFYEAR" => (0, 1, 0),
        "HOUR" => (0, 0, HOUR),
        "MINUTE" => (0, 0, MINUTE),
        "SECOND" => (0, 0, SECOND),
        "MILLISECOND" => (0, 0, 1000),
        "MICROSECOND" => (0, 0, 1),
        _ => {
            return Err(invalid_parameter(
                "DATETIME_UNIT",
                format!("{name} is not a unit of time, as DAY is."),
            ));
        }
    };
    Ok(Span { months, days, micros })
}

pub fn timestamp_add(call: Call) -> Result<Typed> {
    let (unit, (kind, zone)) = (unit(&call)?, clock_of(&call, 2));
    let call = call.takes(&[Utf8, Int64, kind.clone()])?;
    call.compute(kind, move |_: &str, count: i64, start: i64| unit.times(count)?.after(start, zone))
}

/// Counts whole units between two wall-clock readings.
pub fn timestamp_diff(call: Call) -> Result<Typed> {
    let (unit, zone) = (unit(&call)?, call.zone());
    call.takes(&[Utf8, timestamp()])?.compute(Int64, move |_: &str, start: i64, end: i64| {
        let (start, end) = (zone.local(start)?, zone.local(end)?);
        if unit.months == 0 {
            return fit(
                (i128::from(end) - i128::from(start)) / i128::from(unit.days * DAY + unit.micros),
                &Int64,
            );
        }
        // As in Java, a last day that is not whole does not count.
        let (first, mut last) = (start.div_euclid(DAY), end.div_euclid(DAY));
        let (toward, time) = ((last - first).signum(), end.rem_euclid(DAY) - start.rem_euclid(DAY));
        last -= if time.signum() == -toward { toward } else { 0 };
        // In a calendar of 32-day months, whole months are a plain division.
        let position = |days: i64| {
            let date = calendar::date(days)?;
            let month = i64::from(date.year()) * 12 + i64::from(date.month0());
            Ok::<_, Error>(month * 32 + i64::from(date.day()))
        };
        Ok((position(last)? - position(first)?) / (32 * unit.months))
    })
}
