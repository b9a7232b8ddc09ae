//! The schema of CSV files: names from the first, and with `inferSchema` types from every row.

use arrow::array::{Array, StringArray};
use arrow::datatypes::{DataType, Field, Schema};

use super::Csv;
use super::read::Cells;
use crate::Result;
use crate::formats::lines::Lines;
use crate::formats::values::{parse_boolean, whole_number_type, wider_type};

pub(super) fn schema(csv: &Csv, files: impl Iterator<Item = Result<Lines>>) -> Result<Schema> {
    let (mut names, mut types) = (Vec::new(), Vec::new());
    for lines in files {
        let mut lines = lines?;
        let Some(first) = csv.first_record(&mut lines)? else { continue };
        if names.is_empty() {
            names = csv.names(&first);
            types = vec![DataType::Null; names.len()];
        }
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let cells = Cells::new(csv.clone(), lines, Some(first), &names)?;
        if !csv.infer_types {
            break;
        }
        widen(csv, cells, &mut types)?;
    }
    let settled = |found| if found == DataType::Null { DataType::Utf8 } else { found };
    let fields = names.into_iter().zip(types).map(|(name, t)| Field::new(name, settled(t), true));
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// Widens `types` until they hold every value of one file.
fn widen(csv: &Csv, mut cells: Cells, types: &mut [DataType]) -> Result<()> {
    let positions: Vec<_> = (0..types.len()).collect();
    loop {
        let (records, columns) = cells.next(&positions)?;
        records.check(&cells.lines.file, &csv.shared.policy)?;
        if records.len() == 0 {
            return Ok(());
        }
        for (so_far, texts) in types.iter_mut().zip(&columns) {
            if *so_far != DataType::Utf8 {
                *so_far = wider_type(so_far, &column_type(csv, texts)?);
            }
        }
    }
}

pub(super) fn column_type(csv: &Csv, texts: &StringArray) -> Result<DataType> {
    let mut found = DataType::Null;
    for text in texts.iter().flatten().filter(|text| !text.is_empty()) {
        found = wider_type(&found, &value_type(csv.float_text(text)));
        if found == DataType::Utf8 {
            return time_type(csv, texts);
        }
    }
    Ok(found)
}

fn value_type(text: &str) -> DataType {
    let has_digit = text.contains(|character: char| character.is_ascii_digit());
    let is_special = matches!(text, "NaN" | "Inf" | "-Inf" | "Infinity" | "-Infinity");
    if text.parse::<i32>().is_ok() {
        DataType::Int32
    } else if let Some(whole) = whole_number_type(text) {
        whole
    } else if is_special || (has_digit && text.trim_ascii().parse::<f64>().is_ok()) {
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
