//! The parts of dates and timestamps: reading them, cutting them off and putting them together.

use arrow::datatypes::DataType::*;
use chrono::{Datelike, NaiveDate};
use datafusion::common::ScalarValue;

use super::call::{Call, Function};
use super::prepared::Prepared;
use super::temporal::{Span, clock_of};
use super::time;
use crate::types::calendar::{self, DAY, HOUR, MINUTE, SECOND};
use crate::types::kernel::Kernel;
use crate::types::{
    CALENDAR, DAY_TIME, TIME, TIMESTAMP_NTZ, Typed, Unit, YEAR_MONTH, Zone, timestamp,
};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("current_timestamp now", 0, 0, |c| Ok(now(&c))),
    ("current_date curdate", 0, 0, |c| c.cast(now(&c), &Date32)),
    ("localtimestamp", 0, 0, |c| c.cast(now(&c), &TIMESTAMP_NTZ)),
    ("current_timezone", 0, 0, |c| Ok(Typed::of(c.zone().to_string()))),
    ("year", 1, 1, year),
    ("quarter", 1, 1, |c| part(c, |date| date.quarter().into())),
    ("month", 1, 1, |c| part(c, |date| date.month().into())),
    ("day dayofmonth", 1, 1, |c| part(c, |date| date.day().into())),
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
        c.takes(&[Date32])?.compute(Date32, |days: i64| {
            calendar::date(days)
                .map(|date| days + i64::from(date.num_days_in_month()) - i64::from(date.day()))
        })
    }),
    ("next_day", 2, 2, |c| c.takes(&[Date32, Utf8])?.forgiving().compute(Date32, next_day)),
    ("trunc", 2, 2, |c| {
        let mut period = Prepared::new(Period::named);
        c.takes(&[Date32, Utf8])?
            .compute(Date32, move |days: i64, name: &str| period.get(name)?.first_day(days))
    }),
    ("date_trunc", 2, 2, date_trunc),
    ("months_between", 2, 3, months_between),
    ("make_date", 3, 3, |c| {
        c.takes(&[Int32])?
            .forgiving()
            .compute(Date32, |year: i64, month: i64, day: i64| make_date(&[year, month, day]))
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

fn part_kernel(name: &str, read: fn(NaiveDate) -> i64) -> Kernel {
    Kernel::of(name, Int32, move |days: i64| calendar::date(days).map(read))
}

fn part(call: Call, read: fn(NaiveDate) -> i64) -> Result<Typed> {
    let kernel = part_kernel(call.name, read);
    call.takes(&[Date32])?.apply(kernel)
}

fn year(call: Call) -> Result<Typed> {
    let days = |year: i64| {
        let day = |month, day| NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day);
        Some([day(1, 1)?, day(12, 31)?].map(calendar::days))
    };
    let kernel = part_kernel(call.name, |date| date.year().into());
    call.takes(&[Date32])?.apply(kernel.rising(Date32, days))
}

/// How many `unit`s have passed of the current `period`.
fn time_part(call: Call, unit: i64, period: i64) -> Result<Typed> {
    let (kind, zone) = clock_of(&call, 0);
    let returns = if unit == 1 { Decimal128(8, 6) } else { Int32 };
    if call.kind(0) == TIME {
        return call.map(returns, move |r| (time::micros(r.at(0)) % period / unit).into());
    }
    call.takes(&[kind])?.compute(returns, move |instant: i64| {
        zone.local(instant).map(|local| local.rem_euclid(period) / unit)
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
        source.compute(returns, move |amount: i64| amount % period / unit)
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

fn next_day(days: i64, name: &str) -> Result<i64> {
    const DAYS: [&str; 7] =
        ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
    let name = name.to_uppercase();
    let named =
        |day: &&str| *day == name || (matches!(name.len(), 2 | 3) && day.starts_with(&name));
    let wanted = DAYS.iter().position(named).ok_or_else(|| {
        Error::new(
            "ILLEGAL_DAY_OF_WEEK",
            format!("'{name}' is not a day of the week, as 'MON' is."),
        )
    })?;
    let today = calendar::date(days)?.weekday().num_days_from_monday();
    Ok(days + 1 + (wanted as i64 - i64::from(today) - 1).rem_euclid(7))
}

#[derive(Clone, Copy)]
enum Period {
    Months(u32),
    Week,
    /// A day or less, in microseconds.
    Clock(i64),
    /// Spark gives NULL for it.
    Unknown,
}

impl Period {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_uppercase().as_str() {
            "YEAR" | "YYYY" | "YY" => Self::Months(12),
            "QUARTER" => Self::Months(3),
            "MONTH" | "MON" | "MM" => Self::Months(1),
            "WEEK" => Self::Week,
            "DAY" | "DD" => Self::Clock(DAY),
            "HOUR" => Self::Clock(HOUR),
            "MINUTE" => Self::Clock(MINUTE),
            "SECOND" => Self::Clock(SECOND),
            "MILLISECOND" => Self::Clock(1000),
            "MICROSECOND" => Self::Clock(1),
            _ => Self::Unknown,
        })
    }

    /// The start of the period that has this day, if that is a week or longer.
    #[inline]
    fn first_day(self, days: i64) -> Result<Option<i64>> {
        let date = calendar::date(days)?;
        Ok(match self {
            Self::Months(count) => {
                NaiveDate::from_ymd_opt(date.year(), date.month0() / count * count + 1, 1)
                    .map(calendar::days)
            }
            Self::Week => Some(days - i64::from(date.weekday().num_days_from_monday())),
            Self::Clock(_) | Self::Unknown => None,
        })
    }
}

fn date_trunc(call: Call) -> Result<Typed> {
    let (zone, call) = (call.zone(), call.takes(&[Utf8, timestamp()])?);
    let mut period = Prepared::new(Period::named);
    let kernel = Kernel::of(call.name, timestamp(), move |name: &str, instant: i64| {
        let local = zone.local(instant)?;
        match *period.get(name)? {
            Period::Clock(unit) => {
                zone.instant_near(local.saturating_sub(local.rem_euclid(unit)), instant).map(Some)
            }
            longer => {
                let start = longer.first_day(local.div_euclid(DAY))?;
                start.map(|day| zone.instant(calendar::midnight(day)?)).transpose()
            }
        }
    });
    let longest = match call.constant(0).and_then(|name| Period::named(name.str())) {
        Err(_) => return call.apply(kernel),
        Ok(Period::Clock(unit)) => unit,
        Ok(Period::Week) => 7 * DAY,
        Ok(Period::Months(1)) => 31 * DAY,
        Ok(_) => 366 * DAY,
    };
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
    call.or(2, true).takes(&[timestamp(), timestamp(), Boolean])?.compute(
        Float64,
        move |end: i64, start: i64, rounds: bool| -> Result<f64> {
            let read = |instant: i64| {
                let day = zone.local(instant)?.div_euclid(DAY);
                let seconds = (instant - zone.instant(calendar::midnight(day)?)?) / SECOND;
                Ok::<_, Error>((calendar::date(day)?, seconds))
            };
            let ((a, a_seconds), (b, b_seconds)) = (read(end)?, read(start)?);
            let months =
                f64::from((a.year() - b.year()) * 12) + f64::from(a.month()) - f64::from(b.month());
            let is_last = |date: NaiveDate| date.day() == u32::from(date.num_days_in_month());
            if a.day() == b.day() || (is_last(a) && is_last(b)) {
                return Ok(months);
            }
            let seconds =
                (i64::from(a.day()) - i64::from(b.day())) * (DAY / SECOND) + a_seconds - b_seconds;
            let exact = months + seconds as f64 / (31 * DAY / SECOND) as f64;
            Ok(if rounds { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact })
        },
    )
}

fn out_of_bounds(fields: &[i64]) -> Error {
    let fields: Vec<_> = fields.iter().map(i64::to_string).collect();
    let message = format!("No date or time has the fields ({}).", fields.join(", "));
    Error::new("DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION", message)
}

/// Spark's dates reach this far from the year 0.
const SPARK_YEARS: i64 = 5_881_580;

/// `fields` start with the year, the month and the day.
fn make_date(fields: &[i64]) -> Result<i64> {
    let &[year, month, day, ..] = fields else { return Err(out_of_bounds(fields)) };
    if (i64::from(NaiveDate::MAX.year()) + 1..=SPARK_YEARS).contains(&year.abs()) {
        return Err(Error::lacking(format!("A date in the year {year}")));
    }
    let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
    date.map(calendar::days).ok_or_else(|| out_of_bounds(fields))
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
        let (fields @ [.., hour, minute], micros) =
            ([0, 1, 2, 3, 4].map(|at| r.at(at).int()), r.at(5).digits() as i64);
        if !(0..24).contains(&hour) || !(0..60).contains(&minute) || !(0..=MINUTE).contains(&micros)
        {
            return Err(out_of_bounds(&fields));
        }
        let zone = if r.at(6).is_null() { zone } else { Zone::parse(r.at(6).str())? };
        Ok(zone.instant(make_date(&fields)? * DAY + hour * HOUR + minute * MINUTE + micros)?.into())
    })
}

fn rezone(call: Call, convert: fn(Zone, i64) -> Result<i64>) -> Result<Typed> {
    let call = call.takes(&[timestamp(), Utf8])?;
    let mut zone = Prepared::new(Zone::parse);
    call.compute(timestamp(), move |time: i64, id: &str| convert(*zone.get(id)?, time))
}

fn convert_timezone(mut call: Call) -> Result<Typed> {
    if call.args.len() == 2 {
        call.args.insert(0, Typed::of(call.zone().to_string()));
    }
    let (mut source, mut target) = (Prepared::new(Zone::parse), Prepared::new(Zone::parse));
    call.takes(&[Utf8, Utf8, TIMESTAMP_NTZ])?.compute(
        TIMESTAMP_NTZ,
        move |from: &str, to: &str, local: i64| {
            let (from, to) = (source.get(from)?, target.get(to)?);
            to.local(from.instant(local)?)
        },
    )
}
