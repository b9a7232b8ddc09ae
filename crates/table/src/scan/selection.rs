//! What the log says about a file's rows: which of them count, and what their ids are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use bayou_log::DeletionVector;
use bayou_storage::Location;
use roaring::RoaringTreemap;

use super::DataFile;
use crate::Result;

/// The positions of the rows that count.
pub enum RowMask {
    Except(RoaringTreemap),
    Only(RoaringTreemap),
}

pub async fn positions(
    vector: Option<&DeletionVector>,
    location: &Location,
) -> Result<RoaringTreemap> {
    Ok(match vector {
        Some(vector) => vector.read(location).await?,
        None => RoaringTreemap::new(),
    })
}

impl RowMask {
    /// `None` if every row of the file counts.
    pub async fn of(file: &DataFile, location: &Location) -> Result<Option<Self>> {
        let deleted = positions(file.deleted.as_deref(), location).await?;
        Ok(match &file.only {
            Some(only) => Some(Self::Only(only.read(location).await? - deleted)),
            None => (!deleted.is_empty()).then_some(Self::Except(deleted)),
        })
    }

    /// For each of `count` rows from position `first`, whether it counts.
    pub fn mask(&self, first: u64, count: usize) -> BooleanBuffer {
        let (Self::Except(listed) | Self::Only(listed)) = self;
        let is_only = matches!(self, Self::Only(_));
        let (mut mask, mut rows) = (vec![!is_only; count], listed.iter());
        rows.advance_to(first);
        rows.take_while(|row| row - first < count as u64)
            .for_each(|row| mask[(row - first) as usize] = is_only);
        mask.into()
    }
}

impl DataFile {
    /// Fills in the row ids that the file does not store: they count up from its base.
    pub fn row_ids(&self, stored: &ArrayRef, positions: impl Iterator<Item = u64>) -> ArrayRef {
        let id = |(id, position): (Option<i64>, u64)| {
            id.or_else(|| self.base_row_id?.checked_add_unsigned(position))
        };
        Arc::new(
            stored
                .as_primitive::<Int64Type>()
                .iter()
                .zip(positions)
                .map(id)
                .collect::<Int64Array>(),
        )
    }

    /// Fills in the commit versions that the file does not store: they are that of its own commit.
    pub fn row_versions(&self, stored: &ArrayRef) -> ArrayRef {
        let versions = stored
            .as_primitive::<Int64Type>()
            .iter()
            .map(|version| version.or(self.commit_version));
        Arc::new(versions.collect::<Int64Array>())
    }
}
