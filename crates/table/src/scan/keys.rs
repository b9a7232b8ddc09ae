//! Pruning by a set of keys: a range that holds none is skipped, even between the least and the
//! greatest key.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, sort};
use arrow::error::ArrowError;

use crate::Result;

/// The values that a column must have for a row to matter.
#[derive(Clone, Debug)]
pub struct KeySet {
    pub column: usize,
    pub(super) sorted: ArrayRef,
}

impl KeySet {
    /// Nulls equal nothing, so they are left out. There is no set for floats, whose equal values
    /// can sort apart, nor for nested types, which have no bounds.
    pub fn new(column: usize, values: &ArrayRef) -> Result<Option<Self>> {
        let data_type = values.data_type();
        if data_type.is_floating() || data_type.is_nested() || data_type.is_null() {
            return Ok(None);
        }
        let sorted = sort(values, Some(SortOptions { descending: false, nulls_first: false }))?;
        Ok(Some(Self { column, sorted: sorted.slice(0, sorted.len() - sorted.null_count()) }))
    }

    /// For each range, whether it may hold a key. A null bound is unknown.
    pub fn overlaps(&self, min: &ArrayRef, max: &ArrayRef) -> Result<BooleanBuffer, ArrowError> {
        let against_min = make_comparator(&self.sorted, min, SortOptions::default())?;
        let against_max = make_comparator(&self.sorted, max, SortOptions::default())?;
        Ok(BooleanBuffer::collect_bool(min.len(), |range| {
            let (mut first, mut end) = (0, if min.is_valid(range) { self.sorted.len() } else { 0 });
            while first < end {
                let middle = first + (end - first) / 2;
                match against_min(middle, range) {
                    Ordering::Less => first = middle + 1,
                    _ => end = middle,
                }
            }
            first < self.sorted.len() && (max.is_null(range) || against_max(first, range).is_le())
        }))
    }
}
