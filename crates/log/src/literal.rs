//! Numbers, dates and times as the log spells them, in partition values and in statistics.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

/// Where a number goes when it has more decimal places than its column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    Floor,
    Ceiling,
    HalfUp,
}

/// A plain or exponent-form number as a count of units of `10^-scale`, with no float in between.
pub(crate) fn decimal(text: &str, scale: i8, rounding: Rounding) -> Option<i128> {
    let negative = text.starts_with('-');
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // How many more digits belong before the point of the result.
    let mut wanted = i64::try_from(whole.len()).ok()? + i64::from(exponent) + i64::from(scale);
    let (mut units, mut half_lost, mut any_lost) = (0_i128, false, false);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = digit.to_digit(10)?;
        if wanted > 0 {
            units = units.checked_mul(10)?.checked_add(digit.into())?;
        } else {
            half_lost |= wanted == 0 && digit >= 5;
            any_lost |= digit > 0;
        }
        wanted -= 1;
    }
    if wanted > 0 && units != 0 {
        units = units.checked_mul(10_i128.checked_pow(wanted.try_into().ok()?)?)?;
    }
    let away_from_zero = match rounding {
        Rounding::Floor => any_lost && negative,
        Rounding::Ceiling => any_lost && !negative,
        Rounding::HalfUp => half_lost,
    };
    let units = units.checked_add(away_from_zero.into())?;
    Some(if negative { -units } else { units })
}

/// The largest count of units that a decimal of this precision holds.
pub(crate) fn largest_decimal(precision: u8) -> i128 {
    10_i128.saturating_pow(precision.into()) - 1
}

fn date(text: &str) -> Option<NaiveDate> {
    let mut parts = text.rsplitn(3, '-');
    let (day, month, year) = (parts.next()?, parts.next()?, parts.next()?);
    NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)
}

/// `2024-01-31` as days since the epoch.
pub(crate) fn days(text: &str) -> Option<i32> {
    let epoch = DateTime::UNIX_EPOCH.date_naive();
    date(text)?.signed_duration_since(epoch).num_days().try_into().ok()
}

pub(crate) struct Timestamp {
    pub local: NaiveDateTime,
    /// Seconds east of UTC, if the text says.
    pub offset: Option<i32>,
}

impl Timestamp {
    /// Reads `2024-01-31 12:00:00.5` and ISO 8601.
    pub fn parse(text: &str) -> Option<Self> {
        let (day, rest) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
        let (time, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
        let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
        let micros = fraction.chars().chain(std::iter::repeat('0')).take(6);
        let micros =
            micros.map(|c| c.to_digit(10)).try_fold(0, |sum, digit| Some(sum * 10 + digit?))?;
        let time = NaiveTime::from_num_seconds_from_midnight_opt(seconds(time)?, micros * 1000)?;
        let offset = match zone.split_at_checked(1) {
            None => None,
            Some(("Z", "")) => Some(0),
            Some(("+", offset)) => Some(seconds(offset)?.cast_signed()),
            Some(("-", offset)) => Some(-seconds(offset)?.cast_signed()),
            Some(_) => return None,
        };
        Some(Self { local: date(day)?.and_time(time), offset })
    }

    /// Microseconds since the epoch, if the clock was `offset` seconds ahead of UTC.
    pub fn micros(&self, offset: i32) -> i64 {
        self.local.and_utc().timestamp_micros() - i64::from(offset) * 1_000_000
    }
}

/// `hh[:mm[:ss]]` in seconds.
fn seconds(text: &str) -> Option<u32> {
    let mut parts = text.split(':');
    let mut next =
        |limit: u32| parts.next().unwrap_or("0").parse::<u32>().ok().filter(|n| *n < limit);
    let total = next(24)? * 3600 + next(60)? * 60 + next(60)?;
    parts.next().is_none().then_some(total)
}
