//! The schema of CSV files: names from the first, and with `inferSchema` types from every row.

use std::ops::Range;
use std::sync::Arc;

use crate::types::sql_name;
use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;

use super::Csv;
use super::cells::{Cells, Piece};
use super::grid::Grid;
use super::spellings::{has_doubtful_point, is_code, number_advice, why_text};
use crate::text::faults::{excerpt, warn_once};
use crate::text::lines::Lines;
use crate::text::parallel::in_order;
use crate::text::values::{number_type, parse_boolean, settled, wider_type};
use crate::{Error, Result};

pub(super) fn schema(
    csv: &Csv,
    mut files: impl Iterator<Item = Result<Lines>> + Send,
) -> Result<Schema> {
    let mut opened = files.by_ref().map(|lines| Cells::open(csv, lines?, &[]));
    let Some(first) =
        opened.find(|it| !it.as_ref().is_ok_and(|it| it.names.is_empty())).transpose()?
    else {
        return Ok(Schema::empty());
    };
    let mut names = first.names.clone();
    let mut types = vec![DataType::Null; names.len()];
    // Only the rows can show whether a last column without a name is there at all.
    if csv.infer_types || ends_unnamed(csv, &names) {
        let expected: Vec<_> = names.iter().map(String::as_str).collect();
        let all =
            [Ok(first)].into_iter().chain(files.map(|lines| Cells::open(csv, lines?, &expected)));
        let pieces = all.map_ok(|cells| {
            let (csv, file) = (Arc::clone(&cells.csv), cells.lines.file.clone());
            cells.map_ok(move |piece| (Arc::clone(&csv), file.clone(), piece))
        });
        let typed = |(csv, file, piece): (Arc<Csv>, String, Piece)| {
            let grid = piece.grid()?;
            grid.records.check(&file, &csv.shared.policy)?;
            let found = (0..names.len())
                .map(|at| column_type(&csv, grid.column(&csv, at).flatten()))
                .collect();
            Ok(TypedPiece { csv, file, grid, found })
        };
        in_order(pieces.flatten_ok().map(Result::flatten), typed, |piece| {
            piece.widen(&names, &mut types)
        })?;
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

/// Some rows of a file, and the type of each column there.
struct TypedPiece {
    csv: Arc<Csv>,
    file: String,
    grid: Grid,
    found: Vec<DataType>,
}

impl TypedPiece {
    /// Widens `types` until they hold these rows too.
    fn widen(self, names: &[String], types: &mut [DataType]) -> Result<()> {
        let Self { csv, file, grid, found } = &self;
        let open = types.iter_mut().zip(names).enumerate();
        for (at, (so_far, name)) in open.filter(|(_, (so_far, _))| **so_far != DataType::Utf8) {
            let (is_first, texts) = (so_far.is_null(), grid.column(csv, at));
            *so_far = wider_type(so_far, &found[at]);
            let doubtful = |text: Option<&str>| text.is_some_and(has_doubtful_point);
            if csv.infer_types
                && csv.doubts_points
                && so_far.is_numeric()
                && let Some((row, Some(value))) =
                    texts.clone().find_position(|text| doubtful(*text))
            {
                let (advice, line) =
                    (number_advice(value, true).unwrap_or_default(), grid.records.line(row));
                let message =
                    format!("{file}, line {line}: {} in column `{name}` {advice}.", excerpt(value));
                return Err(Error::corrupt("MALFORMED_RECORD_IN_PARSING", message));
            }
            let column = || texts.clone().collect::<StringArray>();
            let surprise = match so_far {
                _ if !csv.infer_types => None,
                DataType::Utf8 => why_text(&column(), csv.doubts_points),
                DataType::Int32 if is_first => serial_dates(name, &column()),
                _ => None,
            };
            if let Some((row, cause)) = surprise {
                let (sql, value) = (
                    sql_name(so_far),
                    excerpt(texts.clone().nth(row).flatten().unwrap_or_default()),
                );
                let advice = format!("`{name}` is read as {sql}, and {value} {cause}");
                warn_once(file, grid.records.line(row), &advice);
            }
        }
        Ok(())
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

pub(super) fn column_type<'a>(csv: &Csv, texts: impl Iterator<Item = &'a str> + Clone) -> DataType {
    let (mut found, times) = (DataType::Null, &csv.shared.times);
    for text in texts.clone().filter(|text| !text.is_empty()) {
        let own = value_type(csv.number_text(text).trim_ascii());
        if own != found {
            found = wider_type(&found, &own);
        }
        if matches!(found, DataType::Utf8) {
            let are_dates = csv.prefer_date && times.are_dates(texts.clone());
            return if are_dates { DataType::Date32 } else { times.timestamp_or_string(texts) };
        }
    }
    found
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
