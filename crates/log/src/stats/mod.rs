//! Per-file statistics: written so that no reader can be misled, read so that no writer can
//! mislead us.
//!
//! The log's minima and maxima are not quite bounds. Strings are cut to a prefix, timestamps to
//! milliseconds, some writers pass decimals through a float, and a float's maximum may leave out
//! NaN. A [`FileFilter`] sees none of that: it gets true bounds, or null for unknown.

mod bounds;
mod parsed;
mod scan;
mod write;

use std::fmt::Debug;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, BooleanArray, Int64Array};

pub(crate) use bounds::{Leaf, Reader, num_records};
pub(crate) use parsed::{Parser, has_bounds, structure};
pub use write::{LeafStats, to_json};
pub(crate) use write::{loosened, struct_to_json};

use crate::{ColumnPath, Result};

/// A predicate over files, for pruning and for conflict checks alike.
pub trait FileFilter: Debug + Send + Sync {
    /// The physical paths of the columns whose statistics it needs. No others are parsed.
    fn columns(&self) -> Vec<ColumnPath>;

    /// The zone of timestamp partition values that were logged without one.
    fn time_zone(&self) -> Tz;

    /// For each file, false if none of its rows can match. Null keeps the file. A large table
    /// takes several calls.
    fn keep(&self, stats: &Statistics) -> Result<BooleanArray>;
}

/// One row for each file.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub num_records: Int64Array,
    /// In the order of [`FileFilter::columns`].
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Clone, Debug)]
pub enum ColumnStatistics {
    /// The value of every row in the file.
    Partition(ArrayRef),
    /// True bounds, of the column's plain type. Null is unknown, as a float's maximum always is.
    Bounds { min: ArrayRef, max: ArrayRef, null_count: Int64Array },
}

/// A string above every string that starts with `prefix`, if there is one.
fn above_prefix(prefix: &str) -> Option<String> {
    let mut text = prefix.trim_end_matches(char::MAX).to_owned();
    let next = (text.pop()?..=char::MAX).nth(1)?;
    text.push(next);
    Some(text)
}
