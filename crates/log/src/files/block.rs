//! A run of file actions that one core works on.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, StructArray, UInt64Array};
use arrow::compute::take;
use bayou_storage::Location;

use super::columns::{self, Keys};
use crate::checkpoint::{Part, Slice};
use crate::checksum::Totals;
use crate::{Add, Result};

/// The files that the commits after a checkpoint add or remove.
pub(crate) struct Mentioned {
    pub table: Location,
    pub keys: HashSet<String>,
}

impl Mentioned {
    fn drop_from(&self, actions: &StructArray, rows: Vec<usize>) -> Result<Vec<usize>> {
        if self.keys.is_empty() {
            return Ok(rows);
        }
        let (keys, mut kept) = (Keys::of(actions)?, Vec::with_capacity(rows.len()));
        for row in rows {
            if !self.keys.contains(keys.get(row, &self.table)?.as_ref()) {
                kept.push(row);
            }
        }
        Ok(kept)
    }
}

#[derive(Clone)]
pub(crate) enum Block {
    /// Rows of any kind of action, some of them out of date.
    Checkpoint(Arc<Slice>, Arc<Mentioned>),
    /// Live adds, and tombstones.
    Commits(Arc<[StructArray; 2]>),
}

impl Block {
    /// The `add` column, with at least the fields of `part`.
    pub fn add_part(&self, part: Part) -> Result<StructArray> {
        match self {
            Self::Checkpoint(slice, _) => slice.add_part(part),
            Self::Commits(actions) => Ok(actions[0].clone()),
        }
    }

    /// Shows `visit` the `add` column with its statistics, some rows at a time.
    pub fn scan_statistics(&self, mut visit: impl FnMut(StructArray) -> Result<()>) -> Result<()> {
        match self {
            Self::Checkpoint(slice, _) => slice.scan_statistics(visit),
            Self::Commits(actions) => visit(actions[0].clone()),
        }
    }

    fn whole_adds(&self) -> Result<StructArray> {
        match self {
            Self::Checkpoint(slice, _) => slice.adds(),
            Self::Commits(actions) => Ok(actions[0].clone()),
        }
    }

    /// Those of `rows`, or of all rows, that hold a live file.
    pub fn live_rows(&self, rows: Option<Vec<usize>>) -> Result<Vec<usize>> {
        let adds = self.add_part(Part::Identity)?;
        self.current(&adds, rows.unwrap_or_else(|| valid_rows(&adds)))
    }

    fn current(&self, actions: &StructArray, rows: Vec<usize>) -> Result<Vec<usize>> {
        match self {
            Self::Checkpoint(_, mentioned) => mentioned.drop_from(actions, rows),
            Self::Commits(_) => Ok(rows),
        }
    }

    /// The live files among `rows`, which ascend, or among all rows.
    pub fn adds(&self, rows: Option<Vec<usize>>) -> Result<Vec<Add>> {
        if let (Self::Checkpoint(slice, mentioned), Some(rows)) = (self, &rows)
            && let (Some(first), Some(last)) = (rows.first(), rows.last())
            && let Some(few) = slice.narrowed(*first..last + 1)
        {
            let rows = rows.iter().map(|row| row - first).collect();
            return Self::Checkpoint(few, mentioned.clone()).adds(Some(rows));
        }
        columns::adds(&self.whole_adds()?, &self.live_rows(rows)?)
    }

    pub fn totals(&self) -> Result<Totals> {
        let (identity, rest) = (self.add_part(Part::Identity)?, self.add_part(Part::Rest)?);
        let sizes: &Int64Array = columns::column(&rest, "size")?;
        let vectors: &StructArray = columns::column(&identity, "deletionVector")?;
        let deleted: &Int64Array = columns::column(vectors, "cardinality")?;
        let file = |row| {
            let deleted = vectors.is_valid(row).then(|| columns::value(deleted, row).unwrap_or(0));
            Totals::of_file(columns::value(sizes, row).unwrap_or(0), deleted)
        };
        Ok(self.live_rows(None)?.into_iter().map(file).fold(Totals::default(), Totals::plus))
    }

    pub fn live_adds(&self) -> Result<StructArray> {
        select(&self.whole_adds()?, self.live_rows(None)?)
    }

    pub fn tombstones(&self) -> Result<StructArray> {
        let removes = match self {
            Self::Checkpoint(slice, _) => slice.removes()?,
            Self::Commits(actions) => actions[1].clone(),
        };
        select(&removes, self.current(&removes, valid_rows(&removes))?)
    }
}

pub(super) fn valid_rows(actions: &StructArray) -> Vec<usize> {
    (0..actions.len()).filter(|row| actions.is_valid(*row)).collect()
}

fn select(actions: &StructArray, rows: Vec<usize>) -> Result<StructArray> {
    if rows.len() == actions.len() {
        return Ok(actions.clone());
    }
    let rows = UInt64Array::from_iter_values(rows.into_iter().map(|row| row as u64));
    Ok(take(actions, &rows, None)?.as_struct().clone())
}
