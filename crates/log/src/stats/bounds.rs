//! From logged statistics to true bounds. Whatever cannot be parsed is unknown.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, PrimitiveArray, StringArray, new_null_array,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Fields, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use bayou_types::{ColumnPath, ColumnStatistics, Statistics, schema};

use super::above_prefix;
use super::scan::{Wanted, unquote};
use crate::literal::{self, Rounding, Timestamp};
use crate::schema::find;
use crate::schema::widening;

/// A double holds every whole number below this exactly, with room for a division's rounding.
const EXACT_IN_DOUBLE: i128 = 1_000_000_000_000_000;

/// The most that cutting a timestamp to milliseconds takes off it.
const CUT_MICROS: i64 = 999;

/// The last zone whose offset had seconds in it changed in January 1972.
const WHOLE_MINUTE_OFFSETS_SINCE: i64 = 65_750_400_000_000;

pub(crate) fn num_records(json: &str) -> Option<i64> {
    static READER: LazyLock<BoundsReader> = LazyLock::new(|| BoundsReader::new(Vec::new(), 0));
    let mut slots = [None];
    READER.wanted.scan(json, &mut slots);
    let [raw] = slots;
    count(raw?)
}

/// A column that may have statistics.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub path: ColumnPath,
    pub data_type: DataType,
    was_float: bool,
}

impl Leaf {
    /// A path that is not among the declared `fields` has the type void, and so no bounds.
    pub fn find(fields: &Fields, path: ColumnPath) -> Self {
        match find(fields, &path) {
            Some((path, field)) => {
                let data_type = schema::plain(field.data_type());
                Self { path, data_type, was_float: widening::was_float(field) }
            }
            None => Self { path, data_type: DataType::Null, was_float: false },
        }
    }

    /// In a file from before the column was widened, `0.7` is the float nearest to it, and that is
    /// not the nearest double. Nothing says which kind of file this is, so `outer` picks for both.
    fn double(&self, raw: &str, outer: fn(f64, f64) -> f64) -> Option<f64> {
        let double = float(raw)?;
        Some(if self.was_float { outer(double, float::<f32>(raw)?.into()) } else { double })
    }
}

/// Reads the row count, and the bounds of some columns, from the statistics of many files.
#[derive(Debug)]
pub(crate) struct BoundsReader {
    wanted: Wanted,
    /// Each column, with the slots of its minimum, maximum and null count.
    columns: Vec<(Leaf, [usize; 3])>,
    string_prefix: usize,
}

impl BoundsReader {
    pub fn new(columns: Vec<Leaf>, string_prefix: usize) -> Self {
        let (mut wanted, mut slot) = (Wanted::default(), 0);
        wanted.insert(&["numRecords"], slot);
        let mut ask = |section: &str, path: &ColumnPath| {
            let path: Vec<_> =
                [section].into_iter().chain(path.iter().map(String::as_str)).collect();
            slot += 1;
            wanted.insert(&path, slot)
        };
        let sections = ["minValues", "maxValues", "nullCount"];
        let slots: Vec<_> =
            columns.iter().map(|leaf| sections.map(|s| ask(s, &leaf.path))).collect();
        let columns = columns.into_iter().zip(slots).collect();
        Self { wanted, columns, string_prefix }
    }

    pub fn read<'a>(&self, files: impl ExactSizeIterator<Item = Option<&'a str>>) -> Statistics {
        self.read_with(files, Self::bounds)
    }

    /// The values as their writer meant them, for readers that do their own widening.
    pub fn read_as_logged<'a>(
        &self,
        files: impl ExactSizeIterator<Item = Option<&'a str>>,
    ) -> Statistics {
        self.read_with(files, Self::logged)
    }

    fn read_with<'a>(
        &self,
        files: impl ExactSizeIterator<Item = Option<&'a str>>,
        convert: fn(&Self, Raw<'_>, &Leaf, Rounding) -> ArrayRef,
    ) -> Statistics {
        let width = 1 + 3 * self.columns.len();
        let mut slots = vec![None; files.len() * width];
        for (json, slots) in files.zip(slots.chunks_exact_mut(width)) {
            self.wanted.scan(json.unwrap_or_default(), slots);
        }
        let raw = |slot| Raw { slots: &slots, width, slot };
        let columns = self.columns.iter().map(|(leaf, [min, max, nulls])| {
            ColumnStatistics::Bounds {
                min: convert(self, raw(*min), leaf, Rounding::Floor),
                max: convert(self, raw(*max), leaf, Rounding::Ceiling),
                // Writers disagree on whether an array's nulls are its own or its elements'.
                null_count: raw(*nulls)
                    .convert(|raw| count(raw).filter(|_| !leaf.data_type.is_nested())),
            }
        });
        let num_records: Int64Array = raw(0).convert(count);
        Statistics { num_records, columns: columns.collect() }
    }

    fn logged(&self, raw: Raw<'_>, leaf: &Leaf, side: Rounding) -> ArrayRef {
        let (data_type, is_upper) = (&leaf.data_type, side == Rounding::Ceiling);
        match data_type {
            DataType::Utf8 => {
                Arc::new(raw.convert::<_, StringArray>(|raw| unquote(raw).map(String::from)))
            }
            DataType::Float32 if is_upper => raw.primitive::<Float32Type>(data_type, float),
            DataType::Float64 if is_upper => {
                raw.primitive::<Float64Type>(data_type, |raw| leaf.double(raw, f64::max))
            }
            DataType::Timestamp(_, zone) if is_upper => raw
                .primitive::<TimestampMicrosecondType>(data_type, |raw| {
                    Some(timestamp(raw, zone.is_some(), false)? - CUT_MICROS)
                }),
            _ => self.bounds(raw, leaf, side),
        }
    }

    /// Lower bounds when rounding to the floor, and upper ones when rounding to the ceiling.
    fn bounds(&self, raw: Raw<'_>, leaf: &Leaf, side: Rounding) -> ArrayRef {
        let (data_type, is_lower) = (&leaf.data_type, side == Rounding::Floor);
        match data_type {
            DataType::Boolean => {
                Arc::new(raw.convert::<bool, BooleanArray>(|raw| raw.parse().ok()))
            }
            DataType::Int8 => raw.primitive::<Int8Type>(data_type, |raw| integer(raw, side)),
            DataType::Int16 => raw.primitive::<Int16Type>(data_type, |raw| integer(raw, side)),
            DataType::Int32 => raw.primitive::<Int32Type>(data_type, |raw| integer(raw, side)),
            DataType::Int64 => raw.primitive::<Int64Type>(data_type, |raw| integer(raw, side)),
            // Writers take 0.0 and -0.0 for equal, so a minimum of zero stands for both.
            DataType::Float32 if is_lower => raw.primitive::<Float32Type>(data_type, |raw| {
                float(raw).map(|min| if min == 0.0 { -0.0 } else { min })
            }),
            DataType::Float64 if is_lower => raw.primitive::<Float64Type>(data_type, |raw| {
                leaf.double(raw, f64::min).map(|min| if min == 0.0 { -0.0 } else { min })
            }),
            DataType::Decimal128(precision, scale) => {
                raw.primitive::<Decimal128Type>(data_type, |raw| {
                    let largest = literal::largest_decimal(*precision);
                    Some(decimal(raw, *scale, side)?.clamp(-largest, largest))
                })
            }
            DataType::Date32 => {
                raw.primitive::<Date32Type>(data_type, |raw| literal::days(&unquote(raw)?))
            }
            DataType::Timestamp(TimeUnit::Microsecond, zone) => raw
                .primitive::<TimestampMicrosecondType>(data_type, |raw| {
                    timestamp(raw, zone.is_some(), is_lower)
                }),
            DataType::Utf8 if is_lower => Arc::new(raw.convert::<_, StringArray>(lowest_string)),
            DataType::Utf8 => Arc::new(
                raw.convert::<_, StringArray>(|raw| highest_string(raw, self.string_prefix)),
            ),
            _ => new_null_array(data_type, raw.slots.len() / raw.width),
        }
    }
}

/// One slot of every file.
#[derive(Clone, Copy)]
struct Raw<'a> {
    slots: &'a [Option<&'a str>],
    width: usize,
    slot: usize,
}

impl Raw<'_> {
    fn values<T>(
        self,
        read: impl Fn(&str) -> Option<T>,
    ) -> impl ExactSizeIterator<Item = Option<T>> {
        self.slots.chunks_exact(self.width).map(move |slots| read((*slots.get(self.slot)?)?))
    }

    fn convert<T, A: FromIterator<Option<T>>>(self, read: impl Fn(&str) -> Option<T>) -> A {
        self.values(read).collect()
    }

    fn primitive<T: ArrowPrimitiveType>(
        self,
        data_type: &DataType,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::from_iter(self.values(read)).with_data_type(data_type.clone()),
        )
    }
}

fn count(raw: &str) -> Option<i64> {
    raw.parse().ok().filter(|count| *count >= 0)
}

fn integer<T: std::str::FromStr + TryFrom<i128>>(raw: &str, side: Rounding) -> Option<T> {
    raw.parse().ok().or_else(|| decimal(raw, 0, side)?.try_into().ok())
}

/// delta-rs passes decimals through a double, and whole ones on through a saturating 64-bit
/// integer. So a long number is exact only if no double could have produced its digits.
fn decimal(raw: &str, scale: i8, side: Rounding) -> Option<i128> {
    let text = raw.trim_matches('"');
    let units = literal::decimal(text, scale, side)?;
    if units.abs() < EXACT_IN_DOUBLE {
        return Some(units);
    }
    if units == i64::MAX.into() || units == i64::MIN.into() {
        return None;
    }
    let digits = units.unsigned_abs().to_string();
    let is_exact = digits.trim_end_matches('0').len() > 17 && (units as f64) as i128 != units;
    let error = if is_exact { 0 } else { units.abs() / EXACT_IN_DOUBLE + 1 };
    if side == Rounding::Floor { units.checked_sub(error) } else { units.checked_add(error) }
}

fn float<F: std::str::FromStr + Copy + Into<f64>>(raw: &str) -> Option<F> {
    raw.trim_matches('"').parse().ok().filter(|value: &F| !(*value).into().is_nan())
}

/// Timestamps are cut to milliseconds, and Spark also cuts the seconds from a zone's offset.
fn timestamp(raw: &str, is_instant: bool, is_lower: bool) -> Option<i64> {
    let timestamp = Timestamp::parse(&unquote(raw)?)?;
    let offset = if is_instant { timestamp.offset? } else { 0 };
    let micros = timestamp.micros(offset);
    let doubt = if offset != 0 && micros < WHOLE_MINUTE_OFFSETS_SINCE { 60_000_000 } else { 0 };
    Some(if is_lower { micros - doubt } else { micros + doubt + CUT_MICROS })
}

/// A cut through a character leaves U+FFFD, which may sort above the character that was there.
fn lowest_string(raw: &str) -> Option<String> {
    Some(unquote(raw)?.trim_end_matches(char::REPLACEMENT_CHARACTER).to_owned())
}

/// Nothing marks a maximum as cut, so each one has to cover the strings that start with it.
///
/// Older Spark ends a cut one with U+FFFD, which sorts below most emoji, and after a `?` if it
/// cut one of those in half. A maximum shorter than the usual prefix is widened less, so that
/// `'a'` still rules out `'b'`.
fn highest_string(raw: &str, prefix: usize) -> Option<String> {
    let text = unquote(raw)?;
    if text.ends_with(char::REPLACEMENT_CHARACTER) {
        above_prefix(text.trim_end_matches([char::REPLACEMENT_CHARACTER, '?']))
    } else if text.len() >= prefix {
        above_prefix(&text)
    } else {
        Some(format!("{text}{}", char::MAX))
    }
}
