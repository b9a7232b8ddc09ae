//! Results as text: the table that Spark's `show()` draws, CSV, and JSON.
//!
//! All three, and the CSV and JSON files that tables hold, print from one tree of [`Texts`], in
//! which each leaf value has been turned into Spark's text for it a column at a time.

mod fit;
mod table;

use std::collections::HashSet;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bayou_spark::text::{CsvStyle, JsonStyle, Leaves, Texts};
use bayou_spark::types::Zone;

use crate::Result;

pub use fit::printable;
pub use table::{Style, Table, TableLayout};

/// Turns a batch into one line of text for each row.
pub type Lines = fn(&RecordBatch, Zone) -> Result<Vec<u8>>;

/// The header line for [`csv_lines`].
pub fn csv_header(schema: &Schema) -> Vec<u8> {
    CsvStyle::standard().header(schema).0
}

/// RFC 4180 lines. A null is an empty field, and an empty string is `""`.
pub fn csv_lines(batch: &RecordBatch, zone: Zone) -> Result<Vec<u8>> {
    Ok(CsvStyle::standard().lines(&Texts::of_rows(batch, &Leaves::shown(zone))?).0)
}

/// One object for each row, with its nulls.
pub fn json_lines(batch: &RecordBatch, zone: Zone) -> Result<Vec<u8>> {
    let mut rows = Texts::of_rows(batch, &Leaves::shown(zone).for_json())?;
    number_repeats(rows.names_mut().collect());
    Ok(JsonStyle { null_fields: true, is_ascii: false, line_end: "\n".into() }.lines(&rows).0)
}

/// JSON readers keep one value for each key, so a second column `a` becomes `a_1`.
fn number_repeats(names: Vec<&mut String>) {
    let mut taken: HashSet<String> = names.iter().map(|name| (*name).clone()).collect();
    let mut seen = HashSet::new();
    for name in names {
        if !seen.insert(name.clone()) {
            let free = (1_usize..).map(|n| format!("{name}_{n}")).find(|new| !taken.contains(new));
            *name = free.unwrap_or_default();
            taken.insert(name.clone());
        }
    }
}
