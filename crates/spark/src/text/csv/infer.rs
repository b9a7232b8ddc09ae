//! The schema of CSV files: names from the first, and with `inferSchema` types from every row.

use std::ops::Range;

use crate::types::sql_name;
use arrow::array::{Array, StringArray};
use arrow::datatypes::{DataType, Field, Schema};

use super::Csv;
use super::read::Cells;
use super::spellings::{has_doubtful_point, is_code, number_advice, why_text};
use crate::text::faults::{excerpt, warn_once};
use crate::text::lines::Lines;
use crate::text::values::{number_type, parse_boolean, settled, wider_type};
use crate::{Error, Result};

pub(super) fn schema(csv: &Csv, files: impl Iterator<Item = Result<Lines>>) -> Result<Schema> {
    let (mut names, mut types) = (Vec::<String>::new(), Vec::new());
    for lines in files {
        let expected: Vec<_> = names.iter().map(String::as_str).collect();
        let cells = Cells::open(csv, lines?, &expected)?;
        if names.is_empty() {
            names.clone_from(&cells.names);
            types = vec![DataType::Null; names.len()];
        }
        // Only the rows can show whether a last column without a name is there at all.
        if !(csv.infer_types || names.is_empty() || ends_unnamed(csv, &names)) {
            break;
        }
        widen(cells, &names, &mut types)?;
    }
    while ends_unnamed(csv, &names) && types.pop_if(|last| last.is_null()).is_some() {
        names.pop();
    }
    let field = |(name, found)| {
        Field::new(name, if csv.infer_types { settled(found) } else { DataType::Utf8 }, true)
    };
    Ok(Schema::new(names.into_iter().zip(types).map(field).collect::<Vec<_>>()))
}

/// Whether the header ends in a separator.
fn ends_unnamed(csv: &Csv, names: &[String]) -> bool {
    let Some((last, others @ [_, ..])) = names.split_last() else { return false };
    csv.header && *last == format!("_c{}", others.len())
}

/// Widens `types` until they hold every value of one file.
fn widen(mut cells: Cells, names: &[String], types: &mut [DataType]) -> Result<()> {
    let positions: Vec<_> = (0..types.len()).collect();
    loop {
        let (records, columns) = cells.next(&positions)?;
        let (csv, file) = (&cells.csv, &cells.lines.file);
        records.check(file, &csv.shared.policy)?;
        if records.len() == 0 {
            return Ok(());
        }
        let open = types.iter_mut().zip(&columns).zip(names);
        for ((so_far, texts), name) in open.filter(|((so_far, _), _)| **so_far != DataType::Utf8) {
            let is_first = so_far.is_null();
            *so_far = wider_type(so_far, &column_type(csv, texts)?);
            let doubtful = || texts.iter().position(|text| text.is_some_and(has_doubtful_point));
            if csv.infer_types
                && csv.doubts_points
                && so_far.is_numeric()
                && let Some(row) = doubtful()
            {
                let (value, line) = (texts.value(row), records.line(row));
                let advice = number_advice(value, true).unwrap_or_default();
                let message =
                    format!("{file}, line {line}: {} in column `{name}` {advice}.", excerpt(value));
                return Err(Error::corrupt("MALFORMED_RECORD_IN_PARSING", message));
            }
            let surprise = match so_far {
                _ if !csv.infer_types => None,
                DataType::Utf8 => why_text(texts, csv.doubts_points),
                DataType::Int32 if is_first => serial_dates(name, texts),
                _ => None,
            };
            if let Some((row, cause)) = surprise {
                let (sql, value) = (sql_name(so_far), excerpt(texts.value(row)));
                let advice = format!("`{name}` is read as {sql}, and {value} {cause}");
                warn_once(file, records.line(row), &advice);
            }
        }
    }
}

/// The first row of a column that is named as a date, and holds what spreadsheets store for one.
fn serial_dates(name: &str, texts: &StringArray) -> Option<(usize, String)> {
    const DAYS_OF_1954_TO_2064: Range<i32> = 20_000..60_000;
    let name = name.to_lowercase();
    let is_dated = name.split(['_', ' ']).any(|word| matches!(word, "day" | "on" | "at"));
    let is_day = |text: &str| text.parse().is_ok_and(|day| DAYS_OF_1954_TO_2064.contains(&day));
    let advice =
        "may be a spreadsheet's number for a date. date_add('1899-12-30', n) gives the date";
    let row = texts.iter().position(|text| text.is_some())?;
    ((is_dated || name.contains("date")) && texts.iter().flatten().all(is_day))
        .then(|| (row, advice.to_owned()))
}

pub(super) fn column_type(csv: &Csv, texts: &StringArray) -> Result<DataType> {
    let mut found = DataType::Null;
    for text in texts.iter().flatten().filter(|text| !text.is_empty()) {
        found = wider_type(&found, &value_type(csv.number_text(text).trim_ascii()));
        if found == DataType::Utf8 {
            return time_type(csv, texts);
        }
    }
    Ok(found)
}

fn value_type(text: &str) -> DataType {
    if is_code(text) {
        DataType::Utf8
    } else if text.parse::<i32>().is_ok() {
        DataType::Int32
    } else if let Some(number) = number_type(text) {
        number
    } else if matches!(text, "NaN" | "Inf" | "-Inf" | "Infinity" | "-Infinity") {
        DataType::Float64
    } else if parse_boolean(text).is_some() {
        DataType::Boolean
    } else {
        DataType::Utf8
    }
}

fn time_type(csv: &Csv, texts: &StringArray) -> Result<DataType> {
    let times = &csv.shared.times;
    if texts.null_count() < texts.len() && csv.prefer_date && times.are_dates(texts)? {
        return Ok(DataType::Date32);
    }
    times.timestamp_or_string(texts)
}
