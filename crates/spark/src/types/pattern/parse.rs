//! Reading a time by a pattern, strictly: the whole text, and only dates that exist.

use chrono::{Datelike, NaiveDate};

use super::{Item, MONTHS, Pattern, WEEKDAYS, spelled};
use crate::types::parse::{Cursor, fraction_micros};
use crate::types::{Zone, calendar};

/// What has been read so far.
#[derive(Clone, Copy, Default)]
struct Fields {
    year: Option<i32>,
    before_christ: bool,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    hour: Option<u32>,
    hour_of_half: Option<u32>,
    afternoon: Option<bool>,
    minute: Option<u32>,
    second: Option<u32>,
    micros: Option<u32>,
    zone: Option<Zone>,
}

impl Pattern {
    /// The instant of a text, read in `zone` unless it names another.
    pub fn parse(&self, text: &str, zone: Zone) -> Option<i64> {
        let (local, named) = self.parse_local(text)?;
        named.unwrap_or(zone).instant(local).ok()
    }

    /// The wall-clock time of a text, and its zone if it has one.
    pub fn parse_local(&self, text: &str) -> Option<(i64, Option<Zone>)> {
        let mut state = (Cursor(text), Fields::default());
        let (mut sections, mut failed_at) = (Vec::new(), None);
        for (index, item) in self.items.iter().enumerate() {
            match item {
                Item::Open => sections.push(state),
                Item::Close => {
                    let before = sections.pop()?;
                    if failed_at.take_if(|depth| *depth > sections.len()).is_some() {
                        state = before;
                    }
                }
                _ if failed_at.is_some() => {}
                Item::Literal(literal) if state.0.eat(*literal) => {}
                _ => {
                    let following = self.items.get(index + 1..).unwrap_or_default();
                    let read = state.1.read(&mut state.0, item, following);
                    failed_at = read.is_none().then_some(sections.len());
                }
            }
        }
        let (rest, fields) = state;
        (failed_at.is_none() && rest.0.is_empty()).then(|| Some((fields.local()?, fields.zone)))?
    }
}

/// A field that a pattern has twice must have the same value both times.
fn once<T: Copy + PartialEq>(field: &mut Option<T>, value: T) -> Option<()> {
    (*field.get_or_insert(value) == value).then_some(())
}

impl Fields {
    #[inline]
    fn read(&mut self, text: &mut Cursor, item: &Item, following: &[Item]) -> Option<()> {
        let (letter, count) = match *item {
            Item::Field(letter, count) => (letter, count),
            Item::Literal(literal) => {
                return name(text, [literal.encode_utf8(&mut [0; 4]) as &str]).map(drop);
            }
            Item::Open | Item::Close => return None,
        };
        let sign = if letter == 'y' && count != 2 && text.eat('-') { -1 } else { 1 };
        let mut number = |most: usize| -> Option<u32> {
            if count == most {
                return text.number(count, count);
            }
            let available = text.0.bytes().take_while(u8::is_ascii_digit).count();
            text.number(count, available.saturating_sub(fixed_width(following)).clamp(count, most))
        };
        match (letter, count) {
            ('y', 2) => once(&mut self.year, 2000 + i32::try_from(number(2)?).ok()?)?,
            ('y', 4..) => once(&mut self.year, sign * i32::try_from(number(count)?).ok()?)?,
            ('y', _) => once(&mut self.year, sign * i32::try_from(number(6)?).ok()?)?,
            ('M' | 'L', ..3) => once(&mut self.month, number(2)?)?,
            ('d', _) => once(&mut self.day, number(2)?)?,
            ('D', _) => once(&mut self.day_of_year, number(3)?)?,
            ('H', _) => once(&mut self.hour, number(2)?)?,
            ('k', _) => {
                once(&mut self.hour, number(2).filter(|hour| (1..=24).contains(hour))? % 24)?
            }
            ('h', _) => once(
                &mut self.hour_of_half,
                number(2).filter(|hour| (1..=12).contains(hour))? % 12,
            )?,
            ('K', _) => once(&mut self.hour_of_half, number(2).filter(|hour| *hour < 12)?)?,
            ('m', _) => once(&mut self.minute, number(2)?)?,
            ('s', _) => once(&mut self.second, number(2)?)?,
            ('S', _) => once(&mut self.micros, fraction_micros(text.digits(1, count)?))?,
            ('M' | 'L', _) => {
                once(&mut self.month, name(text, MONTHS.map(|m| spelled(m, count)))? + 1)?
            }
            ('E', _) => drop(name(text, WEEKDAYS.map(|day| spelled(day, count)))?),
            ('a', _) => once(&mut self.afternoon, name(text, ["AM", "PM"])? == 1)?,
            ('G', _) => self.before_christ = name(text, ["AD", "BC"])? == 1,
            ('V' | 'z' | 'O', _) => self.zone = Some(zone_id(text)?),
            ('X' | 'x' | 'Z', _) => self.zone = Some(offset(text, letter, count)?),
            _ => return None,
        }
        Some(())
    }

    fn local(self) -> Option<i64> {
        let year = self.year.unwrap_or(1970);
        let year = if self.before_christ { 1 - year } else { year };
        let date = match self.day_of_year {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal)?,
            None => NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
        };
        let half = if self.afternoon == Some(true) { 12 } else { 0 };
        let hour = self.hour.unwrap_or(self.hour_of_half.unwrap_or(0) + half);
        let consistent = self.month.is_none_or(|month| month == date.month())
            && self.day.is_none_or(|day| day == date.day())
            && self.afternoon.is_none_or(|afternoon| afternoon == (hour >= 12));
        let [minute, second, micros] =
            [self.minute, self.second, self.micros].map(|it| it.unwrap_or(0));
        let time = date.and_hms_micro_opt(hour, minute, second, micros)?;
        consistent.then(|| calendar::micros(time))
    }
}

/// The digits that the next fields need, which a field of variable width must leave them.
fn fixed_width(items: &[Item]) -> usize {
    let width = |item: &Item| match item {
        Item::Field('M' | 'd' | 'H' | 'h' | 'm' | 's' | 'y', 2) => Some(2),
        Item::Field('y', 4) => Some(4),
        _ => None,
    };
    items.iter().map_while(width).sum()
}

/// Reads one of `names`, in any case, and gives its position.
fn name<'n>(text: &mut Cursor, names: impl IntoIterator<Item = &'n str>) -> Option<u32> {
    (0..).zip(names).find_map(|(position, name)| {
        let (start, rest) = text.0.split_at_checked(name.len())?;
        start.eq_ignore_ascii_case(name).then(|| text.0 = rest).map(|()| position)
    })
}

/// Reads the longest zone name that starts the text.
fn zone_id(text: &mut Cursor) -> Option<Zone> {
    const LONGEST_ID: usize = 40;
    (1..=LONGEST_ID).rev().find_map(|length| {
        let (id, rest) = text.0.split_at_checked(length)?;
        Zone::find(id).inspect(|_| text.0 = rest)
    })
}

fn offset(text: &mut Cursor, letter: char, count: usize) -> Option<Zone> {
    if (letter == 'X' || (letter, count) == ('Z', 5)) && text.eat('Z') {
        return Some(Zone::UTC);
    }
    let sign = ['+', '-'].into_iter().find(|sign| text.eat(*sign))?;
    let hours = text.digits(2, 2)?;
    let minutes = match (letter, count) {
        ('X' | 'x', 1) => text.digits(2, 2).unwrap_or("00"),
        ('X' | 'x', 3) | (_, 5) => text.eat(':').then(|| text.digits(2, 2))??,
        _ => text.digits(2, 2)?,
    };
    Zone::find(&format!("{sign}{hours}:{minutes}"))
}
