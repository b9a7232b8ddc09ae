//! What a statement can ask about its session, and about where a row stands.

use arrow::datatypes::DataType::*;

use super::call::{Call, Function, MANY};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// The release of Spark whose functions and protocol we follow.
pub const SPARK_VERSION: &str = "4.2.0";

pub const FUNCTIONS: &[Function] = &[
    ("current_database current_schema", 0, 0, |c| Ok(Typed::of(c.settings.database.as_str()))),
    ("current_catalog", 0, 0, |_| Ok(Typed::of("spark_catalog"))),
    ("current_user session_user user", 0, 0, |_| {
        let mut names = ["SPARK_USER", "USER", "USERNAME"].into_iter().flat_map(std::env::var);
        Ok(Typed::of(names.next().unwrap_or_else(|| "unknown".to_owned())))
    }),
    ("version", 0, 0, |_| {
        Ok(Typed::of(format!("{SPARK_VERSION} bayou-{}", env!("CARGO_PKG_VERSION"))))
    }),
    ("typeof", 1, 1, |c| {
        let interval =
            c.arg(0).units.map(|units| format!("interval {}", units.name().to_lowercase()));
        Ok(Typed::of(interval.unwrap_or_else(|| types::name(&c.kind(0)))))
    }),
    ("collation", 1, 1, |c| c.takes(&[Utf8]).map(|_| Typed::of("SYSTEM.BUILTIN.UTF8_BINARY"))),
    // All of a result's rows count as one partition, here and in the ids and random values.
    ("spark_partition_id", 0, 0, |_| Ok(Typed::of(0))),
    ("monotonically_increasing_id", 0, 0, misplaced),
    ("input_file_name input_file_block_start input_file_block_length", 0, 0, misplaced),
    ("grouping grouping_id", 0, MANY, misplaced),
];

/// The resolver builds these itself, where they can stand.
pub fn misplaced(call: Call) -> Result<Typed> {
    Err(Error::lacking(format!("`{}` in this place", call.name)))
}
