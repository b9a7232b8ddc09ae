//! The fields of intervals, and intervals as text.

mod parse;

use std::fmt::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use serde::{Deserialize, Serialize};

use super::TextBuffer;
use super::calendar::{DAY, HOUR, MINUTE, SECOND};
use super::kernel::Kernel;
use super::{DAY_TIME, YEAR_MONTH, text};
use crate::Result;

pub use self::parse::{calendar, from_fields, from_words, part, total, unit, with_fields};

/// Where a result's column says which fields its interval has.
const FIELD_KEY: &str = "bayou::interval";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// The first and last field of an interval type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Units {
    pub first: Unit,
    pub last: Unit,
}

impl Unit {
    const ALL: [Self; 6] =
        [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    /// The length in months or in microseconds.
    pub(crate) fn length(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Month => 1,
            Self::Day => DAY,
            Self::Hour => HOUR,
            Self::Minute => MINUTE,
            Self::Second => SECOND,
        }
    }
}

impl Units {
    pub(crate) const DAYS: Self = Self { first: Unit::Day, last: Unit::Day };
    pub(crate) const YEAR_TO_MONTH: Self = Self { first: Unit::Year, last: Unit::Month };
    pub(crate) const DAY_TO_SECOND: Self = Self { first: Unit::Day, last: Unit::Second };

    /// All the fields of an interval type.
    #[inline]
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        match *data_type {
            YEAR_MONTH => Some(Self::YEAR_TO_MONTH),
            DAY_TIME => Some(Self::DAY_TO_SECOND),
            _ => None,
        }
    }

    pub fn data_type(self) -> DataType {
        if self.first <= Unit::Month { YEAR_MONTH } else { DAY_TIME }
    }

    /// The fields that [`Self::mark`] recorded.
    pub fn of_field(field: &Field) -> Option<Self> {
        let mut fields = field.metadata().get(FIELD_KEY)?.split(' ').filter_map(unit);
        let (first, _) = fields.next()?;
        Some(Self { first, last: fields.next().map_or(first, |(last, _)| last) })
    }

    pub fn mark(units: Option<Self>, mut field: Field) -> Field {
        field.metadata_mut().remove(FIELD_KEY);
        field.metadata_mut().extend(units.map(|units| (FIELD_KEY.to_owned(), units.name())));
        field
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Such as `DAY` or `DAY TO HOUR`.
    pub(crate) fn name(self) -> String {
        let Self { first, last } = self;
        let name =
            if first == last { format!("{first:?}") } else { format!("{first:?} to {last:?}") };
        name.to_uppercase()
    }

    /// Each interval of a column as a literal with these fields.
    pub fn texts(self, column: &ArrayRef) -> Result<ArrayRef> {
        let write = move |out: &mut TextBuffer, amount: i64| out.push(self.text(amount));
        Kernel::of("", DataType::Utf8, write).on(column)
    }

    /// The interval of `amount` months or microseconds, as a literal with these fields.
    pub(crate) fn text(self, amount: i64) -> String {
        let mut out = String::from(if amount < 0 { "-" } else { "" });
        let mut rest = amount.unsigned_abs();
        for unit in Unit::ALL.into_iter().filter(|unit| (self.first..=self.last).contains(unit)) {
            let length = unit.length().unsigned_abs();
            let separator = match unit {
                _ if unit == self.first => "",
                Unit::Month => "-",
                Unit::Hour => " ",
                _ => ":",
            };
            let width = if unit >= Unit::Hour { 2 } else { 1 };
            let _ = write!(out, "{separator}{:0width$}", rest / length);
            rest %= length;
        }
        if self.last == Unit::Second {
            out += &text::fraction(rest);
        }
        format!("INTERVAL '{out}' {}", self.name())
    }
}

/// Such as `1 years 2 days 0.5 seconds`.
pub fn calendar_text(interval: IntervalMonthDayNano) -> String {
    let (months, micros) = (i64::from(interval.months), interval.nanoseconds / 1000);
    let whole = [
        (months / 12, "years"),
        (months % 12, "months"),
        (interval.days.into(), "days"),
        (micros / HOUR, "hours"),
        (micros % HOUR / MINUTE, "minutes"),
    ];
    let whole = whole.iter().filter(|(count, _)| *count != 0);
    let mut parts: Vec<_> = whole.map(|(count, unit)| format!("{count} {unit}")).collect();
    let rest = micros % MINUTE;
    if rest != 0 || parts.is_empty() {
        let sign = if rest < 0 { "-" } else { "" };
        let fraction = text::fraction((rest % SECOND).unsigned_abs());
        parts.push(format!("{sign}{}{fraction} seconds", rest.abs() / SECOND));
    }
    parts.join(" ")
}
