//! Writing a time by a pattern.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{Item, MONTHS, Pattern, WEEKDAYS, spelled};
use crate::Result;
use crate::types::{TextBuffer, Zone, calendar};

impl Pattern {
    /// Writes an instant as the clocks of `zone` show it. For a date or a TIMESTAMP_NTZ, pass its
    /// microseconds and UTC.
    pub fn write(&self, out: &mut TextBuffer, instant: i64, zone: Zone) -> Result<()> {
        let time = calendar::clock(zone.local(instant)?)?;
        for item in &self.items {
            match *item {
                Item::Literal(literal) => out.push_char(literal),
                Item::Open | Item::Close => {}
                Item::Field('V', _) => out.show(zone),
                Item::Field('z', _) => out.push(zone.abbreviation(instant)?),
                Item::Field(letter @ ('X' | 'x' | 'Z' | 'O'), count) => {
                    offset(out, zone.offset(instant)?, letter, count);
                }
                Item::Field('y', count) if self.has_era => {
                    year(out, time.year_ce().1.cast_signed(), count);
                }
                Item::Field('y', count) => year(out, time.year(), count),
                Item::Field(letter, count) => field(out, time, letter, count),
            }
        }
        Ok(())
    }

    pub fn format(&self, instant: i64, zone: Zone) -> Result<String> {
        TextBuffer::try_of(|out| self.write(out, instant, zone))
    }
}

fn year(out: &mut TextBuffer, year: i32, count: usize) {
    match count {
        2 => return out.push_padded(year.unsigned_abs() % 100, 2),
        _ if year < 0 => out.push("-"),
        4.. if year >= 10_i32.pow(count as u32) => out.push("+"),
        _ => {}
    }
    out.push_padded(year.unsigned_abs(), count);
}

#[inline]
fn field(out: &mut TextBuffer, time: NaiveDateTime, letter: char, count: usize) {
    let mut name = |names: &[&'static str], index: u32| {
        out.push(names.get(index as usize).map_or("", |name| spelled(name, count)));
    };
    let number = match (letter, count) {
        ('G', 4) => return name(&["Before Christ", "Anno Domini"], time.year_ce().0.into()),
        ('G', _) => return name(&["BC", "AD"], time.year_ce().0.into()),
        ('M' | 'L', 3..) => return name(&MONTHS, time.month0()),
        ('E', _) => return name(&WEEKDAYS, time.weekday().num_days_from_monday()),
        ('Q' | 'q', 3) => return name(&["Q1", "Q2", "Q3", "Q4"], time.month0() / 3),
        ('Q' | 'q', 4) => {
            let quarters = ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"];
            return name(&quarters, time.month0() / 3);
        }
        ('a', _) => return name(&["AM", "PM"], time.hour() / 12),
        ('S', _) => time.nanosecond() / 10_u32.pow(9 - count as u32),
        ('M' | 'L', _) => time.month(),
        ('Q' | 'q', _) => time.quarter(),
        ('d', _) => time.day(),
        ('D', _) => time.ordinal(),
        ('F', _) => time.day0() % 7 + 1,
        ('H', _) => time.hour(),
        ('k', _) => (time.hour() + 23) % 24 + 1,
        ('K', _) => time.hour() % 12,
        ('h', _) => time.hour12().1,
        ('m', _) => time.minute(),
        _ => time.second(),
    };
    out.push_padded(number, count);
}

fn offset(out: &mut TextBuffer, seconds: i64, letter: char, count: usize) {
    let (hours, minutes) = ((seconds.abs() / 3600) as u32, (seconds.abs() / 60 % 60) as u32);
    let (prefix, width, separator) = match (letter, count) {
        ('X', _) | ('Z', 5) if seconds == 0 => return out.push("Z"),
        ('Z', 4) | ('O', _) if seconds == 0 => return out.push("GMT"),
        ('O', 1) => ("GMT", 1, (minutes > 0).then_some(":")),
        ('Z' | 'O', 4) => ("GMT", 2, Some(":")),
        ('X' | 'x', 1) if minutes == 0 => ("", 2, None),
        ('X' | 'x', 3) | (_, 5) => ("", 2, Some(":")),
        _ => ("", 2, Some("")),
    };
    out.push(prefix);
    out.push(if seconds < 0 { "-" } else { "+" });
    out.push_padded(hours, width);
    if let Some(separator) = separator {
        out.push(separator);
        out.push_padded(minutes, 2);
    }
}
