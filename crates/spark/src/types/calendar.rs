//! Dates as days and wall-clock times as microseconds since 1970, in the proleptic calendar.

use chrono::{DateTime, Months, NaiveDate, NaiveDateTime};

use crate::{Error, Result};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

#[cold]
pub fn overflow() -> Error {
    Error::new("DATETIME_OVERFLOW", "A date or time is too far from the present to represent.")
}

#[inline]
pub fn date(days: i64) -> Result<NaiveDate> {
    i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days).ok_or_else(overflow)
}

#[inline]
pub fn days(date: NaiveDate) -> i64 {
    date.to_epoch_days().into()
}

#[inline]
pub fn clock(micros: i64) -> Result<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).ok_or_else(overflow)
}

#[inline]
pub fn micros(clock: NaiveDateTime) -> i64 {
    clock.and_utc().timestamp_micros()
}

pub fn midnight(days: i64) -> Result<i64> {
    days.checked_mul(DAY).ok_or_else(overflow)
}

/// The same day of another month, or that month's last day.
pub fn add_months(start: i64, months: i64) -> Result<i64> {
    let step = Months::new(u32::try_from(months.unsigned_abs()).map_err(|_| overflow())?);
    let start = date(start)?;
    let end =
        if months < 0 { start.checked_sub_months(step) } else { start.checked_add_months(step) };
    end.map(days).ok_or_else(overflow)
}
