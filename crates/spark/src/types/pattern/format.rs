//! Writing a time by a pattern.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{Item, MONTHS, Pattern, WEEKDAYS, spelled};
use crate::Result;
use crate::types::{Zone, calendar};

impl Pattern {
    /// Writes an instant as the clocks of `zone` show it. For a date or a TIMESTAMP_NTZ, pass its
    /// microseconds and UTC.
    pub fn format(&self, instant: i64, zone: Zone) -> Result<String> {
        let time = calendar::clock(zone.local(instant)?)?;
        let has_era = self.0.iter().any(|item| matches!(item, Item::Field('G', _)));
        let mut out = String::new();
        for item in &self.0 {
            match *item {
                Item::Literal(literal) => out.push(literal),
                Item::Open | Item::Close => {}
                Item::Field('V', _) => out += &zone.to_string(),
                Item::Field('z', _) => out += &zone.abbreviation(instant)?,
                Item::Field(letter @ ('X' | 'x' | 'Z' | 'O'), count) => {
                    out += &offset(zone.offset(instant)?, letter, count);
                }
                Item::Field('y', count) if has_era => out += &year(time.year_ce().1.into(), count),
                Item::Field('y', count) => out += &year(time.year().into(), count),
                Item::Field(letter, count) => out += &field(time, letter, count),
            }
        }
        Ok(out)
    }
}

fn year(year: i64, count: usize) -> String {
    let digits = year.abs().to_string();
    match count {
        2 => format!("{:02}", year.abs() % 100),
        _ if year < 0 => format!("-{digits:0>count$}"),
        4.. if digits.len() > count => format!("+{digits}"),
        _ => format!("{digits:0>count$}"),
    }
}

fn field(time: NaiveDateTime, letter: char, count: usize) -> String {
    let name = |names: &[&'static str], index: u32| {
        names.get(index as usize).map_or("", |name| spelled(name, count)).to_owned()
    };
    let number = match (letter, count) {
        ('G', 4) => return name(&["Before Christ", "Anno Domini"], time.year_ce().0.into()),
        ('G', _) => return name(&["BC", "AD"], time.year_ce().0.into()),
        ('M' | 'L', 3..) => return name(&MONTHS, time.month0()),
        ('E', _) => return name(&WEEKDAYS, time.weekday().num_days_from_monday()),
        ('Q' | 'q', 3) => return format!("Q{}", time.quarter()),
        ('Q' | 'q', 4) => {
            return name(&["1st", "2nd", "3rd", "4th"], time.month0() / 3) + " quarter";
        }
        ('a', _) => return name(&["AM", "PM"], time.hour() / 12),
        ('S', _) => return format!("{:09}", time.nanosecond()).chars().take(count).collect(),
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
    format!("{number:0count$}")
}

fn offset(seconds: i64, letter: char, count: usize) -> String {
    let sign = if seconds < 0 { '-' } else { '+' };
    let (hours, minutes) = (seconds.abs() / 3600, seconds.abs() / 60 % 60);
    match (letter, count) {
        ('X', _) | ('Z', 5) if seconds == 0 => "Z".to_owned(),
        ('Z', 4) | ('O', _) if seconds == 0 => "GMT".to_owned(),
        ('O', 1) if minutes == 0 => format!("GMT{sign}{hours}"),
        ('O', 1) => format!("GMT{sign}{hours}:{minutes:02}"),
        ('Z' | 'O', 4) => format!("GMT{sign}{hours:02}:{minutes:02}"),
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 3) | (_, 5) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}
