//! Interval literals and types.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::cursor::Parser;
use super::lexer::Kind;
use crate::plan::Expr;
use crate::types::{self, Unit, Units};
use crate::{Error, Result};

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

fn unit(word: &str) -> Option<(Unit, i128)> {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    UNITS.iter().find(|row| row.0.eq_ignore_ascii_case(singular)).map(|row| (row.1, row.2))
}

impl Parser<'_> {
    pub fn at_interval(&self) -> bool {
        self.at("INTERVAL") && (self.ahead(1).kind == Kind::String || self.at_amount(1))
    }

    fn at_amount(&self, distance: usize) -> bool {
        let value = distance + usize::from(self.ahead(distance).is_any(&["+", "-"]));
        matches!(self.ahead(value).kind, Kind::Number | Kind::String)
            && unit(self.ahead(value + 1).text).is_some()
    }

    pub fn interval(&mut self) -> Result<Expr> {
        let start = self.advance();
        let parsed = if self.at_amount(0) { self.amounts()? } else { from_words(&self.string()?) };
        let invalid = |message| self.error_at(start, "INVALID_INTERVAL_FORMAT", message);
        let (amount, units) = parsed.ok_or_else(|| {
            invalid(
                "Write an interval as in INTERVAL 1 DAY 2 HOURS, or INTERVAL '1 02' DAY TO HOUR",
            )
        })?;
        let value = match (units.first <= Unit::Month, units.last <= Unit::Month) {
            (true, true) => i32::try_from(amount).map(|n| ScalarValue::IntervalYearMonth(Some(n))),
            (true, false) => return Err(invalid("Years and months cannot mix with smaller units")),
            _ => i64::try_from(amount).map(|n| ScalarValue::DurationMicrosecond(Some(n))),
        };
        Ok(Expr::Interval {
            value: value.map_err(|_| invalid("This interval is too long"))?,
            units,
        })
    }

    /// `1 DAY 2 HOURS`, or `'1 02' DAY TO HOUR`.
    fn amounts(&mut self) -> Result<Option<(i128, Units)>> {
        let mut parts = Vec::new();
        while self.at_amount(0) {
            let sign = self.choose(&[("-", -1), ("+", 1)]).unwrap_or(1);
            let is_string = self.peek().kind == Kind::String;
            let text =
                if is_string { self.single_string() } else { self.advance().text.to_owned() };
            if parts.is_empty() && is_string && self.ahead(1).is("TO") {
                let units = self.units()?;
                return Ok(from_fields(text.trim(), units).map(|amount| (sign * amount, units)));
            }
            parts.push(part(text.trim(), self.advance().text).map(|(n, unit)| (sign * n, unit)));
        }
        Ok(total(parts))
    }

    fn units(&mut self) -> Result<Units> {
        let field = |parser: &mut Self| {
            let (field, _) = unit(parser.peek().text).ok_or_else(|| parser.expected("a unit"))?;
            parser.advance();
            Ok::<_, Error>(field)
        };
        let start = self.peek();
        let first = field(self)?;
        let Some(last) = self.after("TO", field)? else { return Ok(Units { first, last: first }) };
        if first >= last || (first <= Unit::Month) != (last <= Unit::Month) {
            let message = "An interval's fields go from YEAR to MONTH, or within DAY to SECOND";
            return Err(self.error_at(start, "INVALID_INTERVAL_FORMAT", message));
        }
        Ok(Units { first, last })
    }

    /// What follows `INTERVAL` in a type. The type has every field, so one that would drop the
    /// smaller fields of a value is refused.
    pub fn interval_type(&mut self) -> Result<DataType> {
        if unit(self.peek().text).is_none() {
            return Ok(types::CALENDAR);
        }
        let units = self.units()?;
        match units.last {
            Unit::Month => Ok(types::YEAR_MONTH),
            Unit::Second => Ok(types::DAY_TIME),
            _ => Err(self.refusal(&format!("The type INTERVAL {}", units.name()))),
        }
    }
}

/// `'1 day 2 hours'`
fn from_words(text: &str) -> Option<(i128, Units)> {
    let joined = text.replace("- ", "-").replace("+ ", "+");
    let words = joined.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval"));
    let words: Vec<_> = words.collect();
    total(words.chunks(2).map(|pair| part(pair.first()?, pair.get(1)?)))
}

fn total(parts: impl IntoIterator<Item = Option<(i128, Unit)>>) -> Option<(i128, Units)> {
    let parts: Vec<_> = parts.into_iter().collect::<Option<_>>()?;
    let fields = || parts.iter().map(|(_, field)| *field);
    let amount = parts.iter().try_fold(0_i128, |sum, (amount, _)| sum.checked_add(*amount))?;
    Some((amount, Units { first: fields().min()?, last: fields().max()? }))
}

fn part(number: &str, unit_name: &str) -> Option<(i128, Unit)> {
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
fn from_fields(text: &str, units: Units) -> Option<i128> {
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
