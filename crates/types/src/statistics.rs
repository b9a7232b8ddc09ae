//! Bounds on columns, by which files, row groups and pages are pruned.

use std::fmt::Debug;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, BooleanArray, Int64Array, new_null_array};
use arrow::datatypes::DataType;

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

impl ColumnStatistics {
    /// The statistics of `count` containers about which nothing is known.
    pub fn unknown(data_type: &DataType, count: usize) -> Self {
        let bound = new_null_array(data_type, count);
        Self::Bounds { min: bound.clone(), max: bound, null_count: Int64Array::new_null(count) }
    }
}

/// What a data file holds in one leaf column.
#[derive(Clone, Debug, Default)]
pub struct LeafStats {
    pub path: ColumnPath,
    /// An array of one row, as is `max`.
    pub min: Option<ArrayRef>,
    pub max: Option<ArrayRef>,
    pub null_count: Option<i64>,
}
