//! Strings as Spark casts them to other types. Each reader gives `None` for malformed text.

use arrow::datatypes::i256;
use chrono::{NaiveDate, NaiveTime};

use super::Zone;
use super::calendar::{self, DAY};
use super::decimal::wide;

/// More digits than any decimal keeps or rounds by, and few enough for 256 bits.
const KEPT_DIGITS: usize = 75;

#[inline]
fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| c <= ' ' || c == '\x7f'),
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    match trim(text).to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

#[inline]
pub fn integer(text: &str) -> Option<i64> {
    trim(text).parse().ok()
}

/// Without ANSI mode an integer may have a fraction, which is dropped.
pub fn whole_part(text: &str) -> Option<i64> {
    let Some((whole, fraction)) = trim(text).split_once('.') else { return integer(text) };
    let whole = if matches!(whole, "" | "+" | "-") { "0" } else { whole };
    whole.parse().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Also reads `inf`, `Infinity`, `NaN`, and Java's type suffixes, as in `1.5d`.
pub fn float<F: std::str::FromStr>(text: &str) -> Option<F> {
    let text = trim(text);
    let ends_in_digit = |rest: &&str| rest.ends_with(|c: char| c.is_ascii_digit() || c == '.');
    text.strip_suffix(['d', 'D', 'f', 'F']).filter(ends_in_digit).unwrap_or(text).parse().ok()
}

/// The unscaled digits and the scale, which is negative after a large exponent.
pub fn decimal(text: &str) -> Option<(i256, i32)> {
    let text = trim(text);
    if let Some((digits, scale)) = short_decimal(text.as_bytes()) {
        return Some((wide(digits.into()), scale));
    }
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = whole.bytes().chain(fraction.bytes());
    if all.clone().next().is_none() || !all.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = all.skip_while(|byte| *byte == b'0');
    let dropped = significant.clone().count().saturating_sub(KEPT_DIGITS);
    let push =
        |sum: i256, byte| sum.wrapping_mul(wide(10)).wrapping_add(wide(i128::from(byte - b'0')));
    let digits = significant.take(KEPT_DIGITS).fold(i256::ZERO, push);
    let scale = i32::try_from(fraction.len()).ok()? - i32::try_from(dropped).ok()?;
    let digits = if number.starts_with('-') { digits.wrapping_neg() } else { digits };
    Some((digits, scale.checked_sub(exponent.parse().ok()?)?))
}

/// The usual case: no exponent, and too few digits to overflow.
#[inline]
fn short_decimal(text: &[u8]) -> Option<(i64, i32)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (mut digits, mut point) = (0, None);
    for (byte, after) in unsigned.iter().zip((0..unsigned.len() as i32).rev()) {
        match byte {
            b'0'..=b'9' if unsigned.len() <= 18 => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(after),
            _ => return None,
        }
    }
    let signed = if unsigned.len() < text.len() { -digits } else { digits };
    (unsigned.len() > usize::from(point.is_some())).then_some((signed, point.unwrap_or(0)))
}

/// The unread part of a text.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn eat(&mut self, wanted: char) -> bool {
        let mut rest = self.0.chars();
        (rest.next() == Some(wanted)).then(|| self.0 = rest.as_str()).is_some()
    }

    /// Reads as many digits as there are, from `least` to `most`.
    pub fn digits(&mut self, least: usize, most: usize) -> Option<&'a str> {
        let count = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at_checked(count).filter(|_| count >= least)?;
        self.0 = rest;
        Some(digits)
    }

    /// The same as a number, of at most nine digits.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (mut number, mut count) = (0, 0);
        while count < most
            && let Some(digit @ b'0'..=b'9') = self.0.as_bytes().get(count)
        {
            (number, count) = (number * 10 + u32::from(digit - b'0'), count + 1);
        }
        self.0 = self.0.get(count..).filter(|_| count >= least)?;
        Some(number)
    }

    #[inline]
    fn two_digits(&mut self) -> Option<u32> {
        self.number(1, 2)
    }

    /// `[+-]yyyy[-m[-d]]`. Only a whole date may have anything after it.
    fn date(&mut self) -> Option<NaiveDate> {
        let sign = if !self.eat('+') && self.eat('-') { -1 } else { 1 };
        let year = sign * self.number(4, 7)?.cast_signed();
        let mut part = || match self.0 {
            "" => Some(1),
            _ => self.eat('-').then(|| self.two_digits())?,
        };
        NaiveDate::from_ymd_opt(year, part()?, part()?)
    }

    /// `h[:m[:s[.fraction]]]`. Only a time with seconds may have anything after it.
    fn time(&mut self) -> Option<NaiveTime> {
        let hour = self.two_digits()?;
        let mut part = || match self.0 {
            "" => Some(0),
            _ => self.eat(':').then(|| self.two_digits())?,
        };
        let (minute, second) = (part()?, part()?);
        let fraction = if self.eat('.') { self.digits(0, usize::MAX)? } else { "" };
        NaiveTime::from_hms_micro_opt(hour, minute, second, fraction_micros(fraction))
    }
}

/// The microseconds in the digits after a point.
pub fn fraction_micros(digits: &str) -> u32 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(6);
    padded.fold(0, |sum, byte| sum * 10 + u32::from(byte - b'0'))
}

/// Days since 1970. Whatever follows the date and a space or `T` is ignored.
pub fn date(text: &str) -> Option<i64> {
    let mut cursor = Cursor(trim(text));
    let date = cursor.date()?;
    (cursor.0.is_empty() || cursor.0.starts_with([' ', 'T'])).then(|| calendar::days(date))
}

/// Nanoseconds since midnight.
pub fn time(text: &str) -> Option<i64> {
    let mut cursor = Cursor(trim(text));
    let time = (cursor.eat('T') || text.contains(':')).then(|| cursor.time())??;
    (time - NaiveTime::MIN).num_nanoseconds().filter(|_| cursor.0.is_empty())
}

/// The wall-clock time, and the zone if the text names one.
pub fn wall_clock(text: &str) -> Option<(i64, Option<Zone>)> {
    let mut cursor = Cursor(trim(text));
    let date = cursor.date()?;
    let time = match cursor.0 {
        "" => NaiveTime::MIN,
        _ => (cursor.eat(' ') || cursor.eat('T')).then(|| cursor.time())??,
    };
    Some((calendar::micros(date.and_time(time)), zone_suffix(cursor)?))
}

fn zone_suffix(rest: Cursor) -> Option<Option<Zone>> {
    match rest.0 {
        "" => Some(None),
        "Z" => Some(Some(Zone::UTC)),
        id => Zone::find(trim(id)).map(Some),
    }
}

/// The instant, read in `zone` unless the text names another. A time alone is today's.
pub fn timestamp(text: &str, zone: Zone) -> Option<i64> {
    let (local, named) = wall_clock(text).or_else(|| time_today(text, zone))?;
    named.unwrap_or(zone).instant(local).ok()
}

fn time_today(text: &str, zone: Zone) -> Option<(i64, Option<Zone>)> {
    let mut cursor = Cursor(trim(text));
    let time = (cursor.eat('T') || text.contains(':')).then(|| cursor.time())??;
    let named = zone_suffix(cursor)?;
    let now = named.unwrap_or(zone).local(chrono::Utc::now().timestamp_micros()).ok()?;
    let today = calendar::date(now.div_euclid(DAY)).ok()?;
    Some((calendar::micros(today.and_time(time)), named))
}
