//! The new values of one column in one row group.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::RowSelection;

use crate::Result;
use crate::schema::children;

pub struct Patch {
    /// Positions in the row group, ascending.
    pub rows: Vec<usize>,
    /// One for each of `rows`.
    pub values: ArrayRef,
}

impl Patch {
    /// `old`, whose rows are at these ascending `positions`, with the new values put in.
    pub fn apply(
        &self,
        old: &ArrayRef,
        positions: impl Iterator<Item = usize>,
    ) -> Result<ArrayRef> {
        let mut positions = positions.peekable();
        let mut next =
            positions.peek().map_or(0, |&first| self.rows.partition_point(|&row| row < first));
        let mut changed = false;
        let pick = |(index, position)| {
            while self.rows.get(next).is_some_and(|&row| row < position) {
                next += 1;
            }
            let is_patched = self.rows.get(next) == Some(&position);
            changed |= is_patched;
            if is_patched { (1, next) } else { (0, index) }
        };
        let picks: Vec<_> = positions.enumerate().map(pick).collect();
        Ok(if changed { interleave(&[old, &self.values], &picks)? } else { old.clone() })
    }
}

/// Selects these ascending `rows` out of `total`.
pub fn selection(rows: &[usize], total: usize) -> RowSelection {
    RowSelection::from_consecutive_ranges(rows.iter().map(|&row| row..row + 1), total)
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
