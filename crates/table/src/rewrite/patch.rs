//! The new values of one column in one row group.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use bayou_types::schema::children;

use crate::Result;

pub struct Patch {
    /// Positions in the row group, ascending.
    pub rows: Arc<[usize]>,
    /// One for each of `rows`.
    pub values: ArrayRef,
}

impl Patch {
    /// `old` with the new values put in. Its rows lie `within` a range, each at some `index`.
    pub fn apply(
        &self,
        old: &ArrayRef,
        within: Range<usize>,
        index: impl Fn(usize) -> Option<usize>,
    ) -> Result<ArrayRef> {
        let [first, end] =
            [within.start, within.end].map(|bound| self.rows.partition_point(|&row| row < bound));
        if first == end {
            return Ok(old.clone());
        }
        let mut picks: Vec<_> = (0..old.len()).map(|index| (0, index)).collect();
        for edit in first..end {
            if let Some(pick) = index(self.rows[edit]).and_then(|index| picks.get_mut(index)) {
                *pick = (1, edit);
            }
        }
        Ok(interleave(&[old, &self.values], &picks)?)
    }
}

/// For each leaf, in Parquet's order, whether storing `new` in place of `old` may change it.
/// Arrow compares bits, so -0.0 differs from 0.0 and a NaN equals itself.
pub fn changed_leaves(old: &ArrayRef, new: &ArrayRef) -> Vec<bool> {
    let same_rows_are_null = || (0..old.len()).all(|row| old.is_null(row) == new.is_null(row));
    match (old.as_struct_opt(), new.as_struct_opt()) {
        (Some(old), Some(new)) if same_rows_are_null() => old
            .columns()
            .iter()
            .zip(new.columns())
            .flat_map(|(old, new)| changed_leaves(old, new))
            .collect(),
        _ => vec![old.to_data() != new.to_data(); leaf_count(old.data_type())],
    }
}

fn leaf_count(data_type: &DataType) -> usize {
    if data_type.is_nested() {
        children(data_type).iter().map(|child| leaf_count(child.data_type())).sum()
    } else {
        1
    }
}
