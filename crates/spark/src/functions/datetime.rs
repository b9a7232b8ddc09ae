//! The parts of dates and timestamps: reading them, cutting them off and putting them together.

use arrow::compute::kernels::temporal::{DatePart, date_part};
use arrow::datatypes::DataType::*;
use chrono::{Datelike, NaiveDate};
use datafusion::common::ScalarValue;

use super::call::{Call, Function};
use super::temporal::{Span, clock_of};
use super::time;
use crate::types::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::types::kernel::{Kernel, Row};
use crate::types::value::Value;
use crate::types::{
    CALENDAR, DAY_TIME, TIME, TIMESTAMP_NTZ, Typed, Unit, YEAR_MONTH, Zone, timestamp,
};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("current_timestamp now", 0, 0, |c| Ok(now(&c))),
    ("current_date curdate", 0, 0, |c| c.cast(now(&c), &Date32)),
    ("localtimestamp", 0, 0, |c| c.cast(now(&c), &TIMESTAMP_NTZ)),
    ("current_timezone", 0, 0, |c| Ok(Typed::of(c.zone().to_string()))),
    ("year", 1, 1, |c| common_part(c, DatePart::Year, |date| date.year())),
    ("quarter", 1, 1, |c| common_part(c, DatePart::Quarter, |date| date.quarter() as i32)),
    ("month", 1, 1, |c| common_part(c, DatePart::Month, |date| date.month() as i32)),
    ("day dayofmonth", 1, 1, |c| common_part(c, DatePart::Day, |date| date.day() as i32)),
    ("dayofyear", 1, 1, |c| part(c, |date| date.ordinal().into())),
    ("dayofweek", 1, 1, |c| part(c, |date| date.weekday().number_from_sunday().into())),
    ("weekday", 1, 1, |c| part(c, |date| date.weekday().num_days_from_monday().into())),
    ("weekofyear", 1, 1, |c| part(c, |date| date.iso_week().week().into())),
    ("dayname", 1, 1, |c| {
        c.call("date_format", [c.clone().takes(&[Date32])?.arg(0), Typed::of("E")])
    }),
    ("monthname", 1, 1, |c| {
        c.call("date_format", [c.clone().takes(&[Date32])?.arg(0), Typed::of("MMM")])
    }),
    ("hour", 1, 1, |c| time_part(c, HOUR, DAY)),
    ("minute", 1, 1, |c| time_part(c, MINUTE, HOUR)),
    ("second", 1, 1, |c| time_part(c, SECOND, MINUTE)),
    ("extract date_part datepart", 2, 2, extract),
    ("last_day", 1, 1, |c| {
        c.takes(&[Date32])?.try_map(Date32, |r| {
            let date = calendar::date(r.at(0).int())?;
            Ok((r.at(0).int() + i64::from(date.num_days_in_month()) - i64::from(date.day())).into())
        })
    }),
    ("next_day", 2, 2, |c| c.takes(&[Date32, Utf8])?.forgiving().try_map(Date32, next_day)),
    ("trunc", 2, 2, |c| {
        let c = c.takes(&[Date32, Utf8])?;
        c.try_map(
            Date32,
            |r| Ok(period_start(r.at(0).int(), &r.at(1).str().to_uppercase())?.into()),
        )
    }),
    ("date_trunc", 2, 2, date_trunc),
    ("months_between", 2, 3, months_between),
    ("make_date", 3, 3, |c| {
        c.takes(&[Int32])?.forgiving().try_map(Date32, |r| Ok(make_date(r)?.into()))
    }),
    ("make_timestamp try_make_timestamp", 1, 7, |c| make_timestamp(c, true)),
    ("make_timestamp_ltz try_make_timestamp_ltz", 2, 7, |c| make_timestamp(c, true)),
    ("make_timestamp_ntz try_make_timestamp_ntz", 2, 6, |c| make_timestamp(c, false)),
    ("from_utc_timestamp", 2, 2, |c| rezone(c, Zone::local)),
    ("to_utc_timestamp", 2, 2, |c| rezone(c, Zone::instant)),
    ("convert_timezone", 2, 3, convert_timezone),
];

fn now(call: &Call) -> Typed {
    Typed::literal(ScalarValue::TimestampMicrosecond(
        Some(call.settings.now_micros),
        Some("UTC".into()),
    ))
}

fn part(call: Call, read: fn(NaiveDate) -> i64) -> Result<Typed> {
    call.takes(&[Date32])?.try_map(Int32, move |r| Ok(read(calendar::date(r.at(0).int())?).into()))
}

/// A part that Arrow can read from a whole column, giving NULL for a date out of its range.
fn common_part(call: Call, arrow: DatePart, read: fn(NaiveDate) -> i32) -> Result<Typed> {
    let kernel =
        Kernel::rows(call.name, Int32, move |r| Ok(read(calendar::date(r.at(0).int())?).into()));
    let days = |year: i64| {
        let day = |month, day| NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day);
        Some([day(1, 1)?, day(12, 31)?].map(calendar::days))
    };
    let kernel = if arrow == DatePart::Year { kernel.rising(Date32, days) } else { kernel };
    call.takes(&[Date32])?.apply(kernel.shortcut(move |batch| {
        let dates = batch.columns.first()?;
        date_part(dates, arrow).ok().filter(|parts| parts.null_count() == dates.null_count())
    }))
}

/// How many `unit`s have passed of the current `period`.
fn time_part(call: Call, unit: i64, period: i64) -> Result<Typed> {
    let (kind, zone) = clock_of(&call, 0);
    let returns = if unit == 1 { Decimal128(8, 6) } else { Int32 };
    if call.kind(0) == TIME {
        return call.map(returns, move |r| (time::micros(r.at(0)) % period / unit).into());
    }
    call.takes(&[kind])?.try_map(returns, move |r| {
        Ok((zone.local(r.at(0).int())?.rem_euclid(period) / unit).into())
    })
}

fn extract(call: Call) -> Result<Typed> {
    let field = call.constant(0)?.str().to_uppercase();
    let name = match field.as_str() {
        "YEAR" | "Y" | "YEARS" | "YR" | "YRS" => "year",
        "YEAROFWEEK" => "yearofweek",
        "QUARTER" | "QTR" => "quarter",
        "MONTH" | "MON" | "MONS" | "MONTHS" => "month",
        "WEEK" | "W" | "WEEKS" => "weekofyear",
        "DAY" | "D" | "DAYS" => "day",
        "DAYOFWEEK" | "DOW" => "dayofweek",
        "DAYOFWEEK_ISO" | "DOW_ISO" => "dayofweek_iso",
        "DOY" => "dayofyear",
        "HOUR" | "H" | "HOURS" | "HR" | "HRS" => "hour",
        "MINUTE" | "M" | "MIN" | "MINS" | "MINUTES" => "minute",
        "SECOND" | "S" | "SEC" | "SECONDS" | "SECS" => "seconds",
        _ => "",
    };
    let source = call.with(vec![call.arg(1)]).named(name);
    let of_interval = |source: Call, returns, unit: i64, period: i64| {
        source.map(returns, move |r| (r.at(0).int() % period / unit).into())
    };
    let of_calendar = |source: Call, returns, part: fn(Span) -> i64| {
        source.map(returns, move |r| part(Span::of(r.at(0), &CALENDAR)).into())
    };
    let has_field =
        |unit| source.arg(0).units.is_none_or(|it| (it.first..=it.last).contains(&unit));
    match (source.kind(0), name) {
        (YEAR_MONTH, "year") if has_field(Unit::Year) => of_interval(source, Int32, 12, i64::MAX),
        (YEAR_MONTH, "month") if has_field(Unit::Month) => of_interval(source, Int8, 1, 12),
        (DAY_TIME, "day") if has_field(Unit::Day) => of_interval(source, Int32, DAY, i64::MAX),
        (DAY_TIME, "hour") if has_field(Unit::Hour) => of_interval(source, Int8, HOUR, DAY),
        (DAY_TIME, "minute") if has_field(Unit::Minute) => of_interval(source, Int8, MINUTE, HOUR),
        (DAY_TIME, "seconds") if has_field(Unit::Second) => {
            of_interval(source, Decimal128(8, 6), 1, MINUTE)
        }
        (CALENDAR, "year") => of_calendar(source, Int32, |span| span.months / 12),
        (CALENDAR, "month") => of_calendar(source, Int8, |span| span.months % 12),
        (CALENDAR, "day") => of_calendar(source, Int32, |span| span.days + span.micros / DAY),
        (CALENDAR, "hour") => of_calendar(source, Int8, |span| span.micros % DAY / HOUR),
        (CALENDAR, "minute") => of_calendar(source, Int8, |span| span.micros % HOUR / MINUTE),
        (CALENDAR, "seconds") => of_calendar(source, Decimal128(8, 6), |it| it.micros % MINUTE),
        (kind @ (YEAR_MONTH | DAY_TIME | CALENDAR), _) | (kind, "") => {
            let message = format!("{} has no field {field}.", crate::types::sql_name(&kind));
            Err(Error::new("INVALID_EXTRACT_FIELD", message))
        }
        (_, "yearofweek") => part(source, |date| date.iso_week().year().into()),
        (_, "dayofweek_iso") => part(source, |date| date.weekday().number_from_monday().into()),
        (_, "seconds") => time_part(source, 1, MINUTE),
        _ => call.call(name, source.args),
    }
}

fn next_day(r: Row<'_>) -> Result<Value<'_>> {
    const DAYS: [&str; 7] =
        ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
    let name = r.at(1).str().to_uppercase();
    let named =
        |day: &&str| *day == name || (matches!(name.len(), 2 | 3) && day.starts_with(&name));
    let wanted = DAYS.iter().position(named).ok_or_else(|| {
        Error::new(
            "ILLEGAL_DAY_OF_WEEK",
            format!("'{name}' is not a day of the week, as 'MON' is."),
        )
    })?;
    let today = calendar::date(r.at(0).int())?.weekday().num_days_from_monday();
    Ok((r.at(0).int() + 1 + (wanted as i64 - i64::from(today) - 1).rem_euclid(7)).into())
}

/// The first day of the year, quarter, month or week. An unknown period gives `None`.
fn period_start(days: i64, period: &str) -> Result<Option<i64>> {
    let date = calendar::date(days)?;
    let month = match period {
        "YEAR" | "YYYY" | "YY" => 0,
        "QUARTER" => date.month0() / 3 * 3,
        "MONTH" | "MON" | "MM" => date.month0(),
        "WEEK" => return Ok(Some(days - i64::from(date.weekday().num_days_from_monday()))),
        _ => return Ok(None),
    };
    Ok(NaiveDate::from_ymd_opt(date.year(), month + 1, 1).map(calendar::days))
}

/// The length of a period that is a day or less.
fn clock_unit(period: &str) -> Option<i64> {
    Some(match period {
        "MICROSECOND" => 1,
        "MILLISECOND" => 1000,
        "SECOND" => SECOND,
        "MINUTE" => MINUTE,
        "HOUR" => HOUR,
        "DAY" | "DD" => DAY,
        _ => return None,
    })
}

fn date_trunc(call: Call) -> Result<Typed> {
    let (zone, call) = (call.zone(), call.takes(&[Utf8, timestamp()])?);
    let kernel = Kernel::rows(call.name, timestamp(), move |r| {
        let (period, instant) = (r.at(0).str().to_uppercase(), r.at(1).int());
        let local = zone.local(instant)?;
        let Some(unit) = clock_unit(&period) else {
            let start = period_start(local.div_euclid(DAY), &period)?;
            return Ok(start.map(|day| zone.instant(calendar::midnight(day)?)).transpose()?.into());
        };
        Ok(zone.instant_near(local.saturating_sub(local.rem_euclid(unit)), instant)?.into())
    });
    let Ok(period) = call.constant(0).map(|period| period.str().to_uppercase()) else {
        return call.apply(kernel);
    };
    let longest = clock_unit(&period).unwrap_or(match period.as_str() {
        "WEEK" => 7 * DAY,
        "MONTH" | "MON" | "MM" => 31 * DAY,
        _ => 366 * DAY,
    });
    call.apply(kernel.rising(timestamp(), move |start| {
        // The start of a period moves by as much as the clocks do, if they change near it.
        let local = zone.local(start).ok()?;
        let [early, late] = zone.instants_around(local)?;
        let end = local.checked_add(longest - 1)?.checked_add(late - early)?;
        Some([start.checked_sub(late - early)?, zone.instants_around(end)?[1]])
    }))
}

/// Whole months if the days of the month agree or both are the last, and otherwise a month is
/// taken as 31 days.
fn months_between(call: Call) -> Result<Typed> {
    let zone = call.zone();
    call.or(2, true).takes(&[timestamp(), timestamp(), Boolean])?.try_map(Float64, move |r| {
        let read = |instant: i64| {
            let day = zone.local(instant)?.div_euclid(DAY);
            let seconds = (instant - zone.instant(calendar::midnight(day)?)?) / SECOND;
            Ok::<_, Error>((calendar::date(day)?, seconds))
        };
        let ((a, a_seconds), (b, b_seconds)) = (read(r.at(0).int())?, read(r.at(1).int())?);
        let months =
            f64::from((a.year() - b.year()) * 12) + f64::from(a.month()) - f64::from(b.month());
        let is_last = |date: NaiveDate| date.day() == u32::from(date.num_days_in_month());
        if a.day() == b.day() || (is_last(a) && is_last(b)) {
            return Ok(months.into());
        }
        let seconds =
            (i64::from(a.day()) - i64::from(b.day())) * (DAY / SECOND) + a_seconds - b_seconds;
        let exact = months + seconds as f64 / (31 * DAY / SECOND) as f64;
        Ok(if r.at(2).is_true() { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact }.into())
    })
}

fn out_of_bounds(fields: &Value) -> Error {
    let fields: Vec<_> =
        fields.list().iter().take(5).map(|field| field.int().to_string()).collect();
    let message = format!("No date or time has the fields ({}).", fields.join(", "));
    Error::new("DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION", message)
}

/// Spark's dates reach this far from the year 0.
const SPARK_YEARS: i64 = 5_881_580;

fn make_date(r: &Value) -> Result<i64> {
    let [year, month, day] = [0, 1, 2].map(|at| r.at(at).int());
    if (i64::from(NaiveDate::MAX.year()) + 1..=SPARK_YEARS).contains(&year.abs()) {
        return Err(Error::lacking(format!("A date in the year {year}")));
    }
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
    date.map(calendar::days).ok_or_else(|| out_of_bounds(r))
}

/// The seconds may be exactly 60, which rolls over.
fn make_timestamp(call: Call, zoned: bool) -> Result<Typed> {
    let (kind, zone) = if zoned { (timestamp(), call.zone()) } else { (TIMESTAMP_NTZ, Zone::UTC) };
    if call.args.len() <= 2 + usize::from(zoned) {
        return call.takes(&[Date32, TIME, Utf8])?.try_map(kind, move |r| {
            let zone = if r.at(2).is_null() { zone } else { Zone::parse(r.at(2).str())? };
            let local = calendar::midnight(r.at(0).int())?.saturating_add(time::micros(r.at(1)));
            Ok(zone.instant(local)?.into())
        });
    }
    if call.args.len() < 6 {
        return Err(call.wrong_count("a date and a time, or six fields, as its"));
    }
    let call = call.takes(&[Int32, Int32, Int32, Int32, Int32, Decimal128(16, 6), Utf8])?;
    call.forgiving().try_map(kind, move |r| {
        let (hour, minute, micros) = (r.at(3).int(), r.at(4).int(), r.at(5).digits() as i64);
        if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0..=MINUTE).contains(&micros)
        {
            return Err(out_of_bounds(r));
        }
        let zone = if r.at(6).is_null() { zone } else { Zone::parse(r.at(6).str())? };
        Ok(zone.instant(make_date(r)? * DAY + hour * HOUR + minute * MINUTE + micros)?.into())
    })
}

fn rezone(call: Call, convert: fn(Zone, i64) -> Result<i64>) -> Result<Typed> {
    let call = call.takes(&[timestamp(), Utf8])?;
    call.try_map(timestamp(), move |r| {
        Ok(convert(Zone::parse(r.at(1).str())?, r.at(0).int())?.into())
    })
}

fn convert_timezone(mut call: Call) -> Result<Typed> {
    if call.args.len() == 2 {
        call.args.insert(0, Typed::of(call.zone().to_string()));
    }
    call.takes(&[Utf8, Utf8, TIMESTAMP_NTZ])?.try_map(TIMESTAMP_NTZ, |r| {
        let (from, to) = (Zone::parse(r.at(0).str())?, Zone::parse(r.at(1).str())?);
        Ok(to.local(from.instant(r.at(2).int())?)?.into())
    })
}
