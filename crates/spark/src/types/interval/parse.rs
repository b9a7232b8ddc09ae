//! Reading intervals, as amounts of months or microseconds.

use arrow::datatypes::IntervalMonthDayNano;

use super::{Unit, Units};
use crate::types::calendar::DAY;

const MICROS: i128 = 1_000_000;

/// Each unit's name, the field it counts towards, and its length in months or microseconds.
const UNITS: &[(&str, Unit, i128)] = &[
    ("year", Unit::Year, 12),
    ("month", Unit::Month, 1),
    ("day", Unit::Day, 86_400 * MICROS),
    ("hour", Unit::Hour, 3_600 * MICROS),
    ("minute", Unit::Minute, 60 * MICROS),
    ("second", Unit::Second, MICROS),
    ("week", Unit::Day, 7 * 86_400 * MICROS),
    ("millisecond", Unit::Second, 1_000),
    ("microsecond", Unit::Second, 1),
];

pub fn unit(word: &str) -> Option<(Unit, i128)> {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    UNITS.iter().find(|row| row.0.eq_ignore_ascii_case(singular)).map(|row| (row.1, row.2))
}

/// `'1 day 2 hours'`
pub fn from_words(text: &str) -> Option<(i128, Units)> {
    total(amounts(text)?.into_iter().map(Some))
}

/// Words such as `'1 month -3 days'`, whose months, days and time stay apart.
pub fn calendar(text: &str) -> Option<IntervalMonthDayNano> {
    let amounts = amounts(text).filter(|amounts| !amounts.is_empty())?;
    let sum = |fields: std::ops::RangeInclusive<Unit>| -> i128 {
        amounts.iter().filter(|(_, field)| fields.contains(field)).map(|(amount, _)| amount).sum()
    };
    Some(IntervalMonthDayNano {
        months: sum(Unit::Year..=Unit::Month).try_into().ok()?,
        days: (sum(Unit::Day..=Unit::Day) / i128::from(DAY)).try_into().ok()?,
        nanoseconds: (sum(Unit::Hour..=Unit::Second) * 1000).try_into().ok()?,
    })
}

/// A cast's text: the fields alone, as in `1 02`, or a whole literal with just these fields.
pub fn with_fields(text: &str, units: Units) -> Option<i128> {
    let upper = text.trim().to_ascii_uppercase();
    let Some(literal) = upper.strip_prefix("INTERVAL") else { return from_fields(&upper, units) };
    let (sign, quoted) = signed(literal.trim_start());
    let (fields, name) = quoted.strip_prefix('\'')?.split_once('\'')?;
    let is_alike = name.split_whitespace().eq(units.name().split(' '));
    from_fields(fields, units).filter(|_| is_alike).map(|amount| sign * amount)
}

fn amounts(text: &str) -> Option<Vec<(i128, Unit)>> {
    let joined = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let joined = joined.replace("- ", "-").replace("+ ", "+");
    let words = joined.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval"));
    let words: Vec<_> = words.collect();
    words.chunks(2).map(|pair| part(pair.first()?, pair.get(1)?)).collect()
}

pub fn total(parts: impl IntoIterator<Item = Option<(i128, Unit)>>) -> Option<(i128, Units)> {
    let parts: Vec<_> = parts.into_iter().collect::<Option<_>>()?;
    let fields = || parts.iter().map(|(_, field)| *field);
    let amount = parts.iter().try_fold(0_i128, |sum, (amount, _)| sum.checked_add(*amount))?;
    Some((amount, Units { first: fields().min()?, last: fields().max()? }))
}

pub fn part(number: &str, unit_name: &str) -> Option<(i128, Unit)> {
    let (field, length) = unit(unit_name)?;
    let (sign, digits) = signed(number);
    Some((sign * scaled(digits, length)?, field))
}

fn signed(text: &str) -> (i128, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

/// Only seconds may have a fraction.
fn scaled(digits: &str, length: i128) -> Option<i128> {
    let (whole, fraction) = match digits.split_once('.') {
        Some(parts) if length == MICROS && digits.len() > 1 => parts,
        None if !digits.is_empty() => (digits, ""),
        _ => return None,
    };
    let whole: u64 = format!("0{whole}").parse().ok()?;
    let nanos: u32 = format!("0{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
    Some(i128::from(whole) * length + i128::from(nanos / 1000))
}

/// `'1 02:03'` for `DAY TO MINUTE`. Each field after the first stays below the one before it.
pub fn from_fields(text: &str, units: Units) -> Option<i128> {
    let (sign, mut rest) = signed(text);
    let (mut amount, mut bound) = (0, i128::MAX);
    let fields = UNITS.iter().take(6).filter(|row| (units.first..=units.last).contains(&row.1));
    for (_, field, length) in fields {
        let digits;
        (digits, rest) = match field {
            _ if *field == units.last => (rest, ""),
            Unit::Year => rest.split_once('-')?,
            Unit::Day => rest.split_once(' ')?,
            _ => rest.split_once(':')?,
        };
        amount += scaled(digits, *length).filter(|value| *value < bound)?;
        bound = *length;
    }
    Some(sign * amount)
}
