//! Casts written as functions, and times to and from text and numbers.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::arithmetic::overflow;
use super::call::{Call, Function};
use super::prepared::Prepared;
use crate::types::calendar::{DAY, SECOND};
use crate::types::{self, CastMode, Pattern, TIMESTAMP_NTZ, TextBuffer, Typed, Zone, timestamp};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("boolean", 1, 1, |c| cast(c, Boolean)),
    ("tinyint", 1, 1, |c| cast(c, Int8)),
    ("smallint", 1, 1, |c| cast(c, Int16)),
    ("int", 1, 1, |c| cast(c, Int32)),
    ("bigint", 1, 1, |c| cast(c, Int64)),
    ("float", 1, 1, |c| cast(c, Float32)),
    ("double", 1, 1, |c| cast(c, Float64)),
    ("decimal", 1, 1, |c| cast(c, Decimal128(10, 0))),
    ("string", 1, 1, |c| cast(c, Utf8)),
    ("binary", 1, 1, |c| cast(c, Binary)),
    ("date", 1, 1, |c| cast(c, Date32)),
    ("timestamp", 1, 1, |c| cast(c, timestamp())),
    ("to_date try_to_date", 1, 2, |c| parse(c, Date32)),
    ("to_timestamp to_timestamp_ltz try_to_timestamp", 1, 2, |c| parse(c, timestamp())),
    ("to_timestamp_ntz", 1, 2, |c| parse(c, TIMESTAMP_NTZ)),
    ("unix_timestamp", 0, 2, unix_timestamp),
    ("to_unix_timestamp", 1, 2, unix_timestamp),
    ("date_format", 2, 2, date_format),
    ("from_unixtime", 1, 2, |c| {
        let c = c.or(1, DEFAULT_PATTERN).takes(&[Int64, Utf8])?;
        date_format(c.with(vec![c.call("timestamp_seconds", [c.arg(0)])?, c.arg(1)]))
    }),
    ("unix_date", 1, 1, |c| c.takes(&[Date32])?.compute(Int32, |days: i64| days)),
    ("date_from_unix_date", 1, 1, |c| c.takes(&[Int32])?.compute(Date32, |days: i64| days)),
    ("unix_seconds", 1, 1, |c| since_epoch(c, SECOND)),
    ("unix_millis", 1, 1, |c| since_epoch(c, 1000)),
    ("unix_micros", 1, 1, |c| since_epoch(c, 1)),
    ("timestamp_seconds", 1, 1, |c| match c.kind(0).is_integer() {
        true => from_epoch(c, SECOND),
        false => {
            types::cast(c.clone().number_at(0)?.arg(0), &timestamp(), CastMode::Ansi, c.settings)
        }
    }),
    ("timestamp_millis", 1, 1, |c| from_epoch(c, 1000)),
    ("timestamp_micros", 1, 1, |c| from_epoch(c, 1)),
];

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

fn cast(call: Call, to: DataType) -> Result<Typed> {
    let mode = if call.is_try() { CastMode::Try } else { call.settings.cast_mode() };
    types::cast(call.arg(0), &to, mode, call.settings)
}

/// The date-time pattern that is a call's second argument.
pub fn patterned(call: Call) -> Result<(Call, Prepared<Pattern>)> {
    let call = call.takes_at(1, &Utf8)?;
    let patterns = Prepared::new(Pattern::new).ahead(&call, 1)?;
    Ok((call, patterns))
}

/// The pattern applies only to a string; a date or timestamp is simply cast.
fn parse(call: Call, to: DataType) -> Result<Typed> {
    if call.args.len() == 1 || call.kind(0).is_temporal() {
        return cast(call, to);
    }
    let (zone, (call, mut patterns)) = (call.zone(), patterned(call.takes(&[Utf8])?.forgiving())?);
    call.compute(to.clone(), move |text: &str, pattern: &str| {
        let parsed = match to {
            Timestamp(_, None) => patterns.get(pattern)?.parse_local(text).map(|(local, _)| local),
            _ => patterns.get(pattern)?.parse(text, zone),
        };
        let parsed = parsed.ok_or_else(|| {
            let help = "Use `try_to_timestamp` to get NULL instead.";
            Error::new(
                "CANNOT_PARSE_TIMESTAMP",
                format!("'{text}' does not fit '{pattern}'. {help}"),
            )
        })?;
        if to == Date32 {
            zone.local(parsed).map(|local| local.div_euclid(DAY))
        } else {
            Ok(parsed)
        }
    })
}

fn unix_timestamp(call: Call) -> Result<Typed> {
    if call.args.is_empty() {
        return Ok(Typed::of(call.settings.now_micros / SECOND));
    }
    // A TIMESTAMP_NTZ is read as if in UTC.
    let kind = if call.kind(0) == TIMESTAMP_NTZ { TIMESTAMP_NTZ } else { timestamp() };
    let instant = parse(call.clone().or(1, DEFAULT_PATTERN), kind)?;
    call.with(vec![instant]).named("unix_timestamp").compute(Int64, |instant: i64| instant / SECOND)
}

fn date_format(call: Call) -> Result<Typed> {
    let (call, zone, per_micro) = match (call.kind(0), call.zone()) {
        (types::TIME, _) => (call, Zone::UTC, 1000),
        (_, zone) => (call.named("date_format").takes_at(0, &timestamp())?, zone, 1),
    };
    let (call, mut patterns) = patterned(call)?;
    call.write(Utf8, move |out: &mut TextBuffer, time: i64, pattern: &str| {
        patterns.get(pattern)?.write(out, time / per_micro, zone)
    })
}

fn since_epoch(call: Call, unit: i64) -> Result<Typed> {
    call.takes(&[timestamp()])?.compute(Int64, move |instant: i64| instant.div_euclid(unit))
}

fn from_epoch(call: Call, unit: i64) -> Result<Typed> {
    call.takes(&[Int64])?.compute(timestamp(), move |count: i64| {
        count.checked_mul(unit).ok_or_else(|| overflow("The time", &timestamp()))
    })
}
