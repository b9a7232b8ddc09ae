//! The types of the columns that a folder's `name=value` subfolders spell.

use std::collections::HashSet;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field};
use bayou_log::partition;
use bayou_storage::shown;
use bayou_types::same_name;
use bayou_types::schema::timestamp;

use super::{Folder, FolderFile};
use crate::{Error, Result};

impl Folder {
    /// The columns that the folders spell, each with the narrowest type that loses nothing.
    pub fn partition_fields(&self, time_zone: Tz) -> Result<Vec<Field>> {
        let Some(first) = self.files.first() else { return Ok(Vec::new()) };
        let agrees = |file: &&FolderFile| {
            file.partition.len() == first.partition.len()
                && file.partition.iter().zip(&first.partition).all(|(a, b)| same_name(&a.0, &b.0))
        };
        if let Some(odd) = self.files.iter().find(|file| !agrees(file)) {
            let message = format!(
                "The folders of {} and {} name different partition columns.",
                shown(&first.meta.location),
                shown(&odd.meta.location)
            );
            return Err(Error::invalid("CONFLICTING_PARTITION_COLUMN_NAMES", message));
        }
        let field = |(depth, (name, _)): (usize, &(String, _))| {
            let values =
                self.files.iter().filter_map(|file| file.partition.get(depth)?.1.as_deref());
            Field::new(name, infer(&values.collect::<Vec<_>>(), time_zone), true)
        };
        Ok(first.partition.iter().enumerate().map(field).collect())
    }
}

fn infer(values: &[&str], time_zone: Tz) -> DataType {
    type Test<'a> = &'a dyn Fn(&str) -> bool;
    let whole = |text: &str| !text.contains('.') && is_plain_number(text);
    let mut numbers = HashSet::new();
    let are_distinct = HashSet::<&&str>::from_iter(values).into_iter().all(|text| {
        text.parse::<f64>()
            .is_ok_and(|number| keeps_digits(text, number) && numbers.insert(number.to_bits()))
    });
    let number = |text: &str| are_distinct && is_plain_number(text);
    let date = |text: &str| text.len() == 10 && text.matches('-').count() == 2;
    let time = |text: &str| {
        text.get(..10).is_some_and(date)
            && text.get(10..).is_some_and(|t| t.is_empty() || t.starts_with(' '))
    };
    let digits = values.iter().map(|text| text.trim_start_matches('-').len()).max().unwrap_or(0);
    let candidates: [(DataType, Test<'_>); 6] = [
        (DataType::Int32, &whole),
        (DataType::Int64, &whole),
        (DataType::Decimal128(digits.clamp(1, 38) as u8, 0), &whole),
        (DataType::Float64, &number),
        (DataType::Date32, &date),
        (timestamp(), &time),
    ];
    let texts: Vec<_> = values.iter().copied().map(Some).collect();
    let fits = |(data_type, looks_right): &(DataType, Test<'_>)| {
        !values.is_empty()
            && values.iter().all(|text| looks_right(text))
            && partition::parse(&texts, data_type, time_zone).is_ok()
    };
    candidates.into_iter().find(fits).map_or(DataType::Utf8, |(data_type, _)| data_type)
}

/// Whether a writer could have spelt a number so. `007`, `+44` and `12E3` were strings.
fn is_plain_number(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let fraction = fraction.split(['E', 'e']).next().unwrap_or_default();
    is_digits(whole)
        && is_digits(fraction)
        && (whole == "0" || !whole.starts_with('0'))
        && text != "-0"
}

fn keeps_digits(text: &str, number: f64) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['E', 'e']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    digits(text) == digits(&format!("{number:e}"))
}
