//! Decides for each leaf of a column whether to copy its chunk, to edit its dictionary indices, or
//! to decode it and encode it again.

use std::sync::Arc;

use arrow::compute::{concat, filter};
use arrow::datatypes::SchemaRef;
use bayou_parquet::limits::BATCH_ROWS;
use bayou_parquet::{Chunk, ColumnEncoder, FlatEncoder, Indexed, Selection, adapt};
use itertools::Itertools;

use super::file::FileRewrite;
use super::group::GroupRewrite;
use super::patch::{Patch, changed_leaves};
use crate::{Error, Result};

/// Rows compared at a time. Few, because a column that changed usually shows it at once.
const COMPARED_ROWS: usize = 1024;

impl GroupRewrite {
    /// The chunks of one stored column.
    pub fn chunks(&self, column: usize) -> Result<Vec<Chunk>> {
        let FileRewrite { sink, source, layout, copyable, .. } = self.file.as_ref();
        let (shape, origin, leaves) =
            (&sink.destination.shape, layout.origins[column], layout.leaves_of(column));
        let schema = Arc::new(shape.data_schema.project(&[origin])?);

        let mut copies = leaves
            .clone()
            .map(|leaf| copyable[leaf].filter(|_| self.staying.is_none()))
            .collect_vec();
        if let Some(patch) = self.patches.get(&shape.data[origin]) {
            self.forget_changed(&mut copies, column, &schema, patch)?;
        }
        let encoded = match copies.iter().all(Option::is_some) {
            true => Vec::new(),
            false => match self.edit_indices(column, self.patches.get(&shape.data[origin]))? {
                Some(chunk) => vec![chunk],
                None => self.encode(column, shape.data[origin], schema, &copies)?,
            },
        };
        let mut encoded = encoded.into_iter();
        let chunk = |(leaf, copy): (usize, Option<usize>)| match copy {
            Some(old) => {
                let close =
                    source.footer.chunk_as(self.index, old, layout.descriptor.column(leaf))?;
                Chunk::copied(&self.bytes, close)
            }
            None => encoded
                .next()
                .ok_or_else(|| Error::internal("a leaf was neither copied nor encoded")),
        };
        leaves.zip(copies).map(chunk).collect()
    }

    /// Strikes from `copies` each leaf that the patch really changes.
    fn forget_changed(
        &self,
        copies: &mut [Option<usize>],
        column: usize,
        schema: &SchemaRef,
        patch: &Patch,
    ) -> Result<()> {
        if copies.iter().all(Option::is_none) {
            return Ok(());
        }
        let stored = self.file.layout.schema.field(column).data_type();
        let selection = Selection::Picked(patch.rows.clone());
        let mut batches = self.file.source.decode(
            &self.bytes,
            self.index,
            schema.clone(),
            &selection,
            COMPARED_ROWS,
        )?;
        let mut compared = 0;
        while copies.iter().any(Option::is_some) && compared < patch.rows.len() {
            let old = batches.next().ok_or_else(|| self.short())??;
            let new = patch.values.slice(compared, old.num_rows().min(patch.rows.len() - compared));
            let changed = changed_leaves(&adapt(old.column(0), stored)?, &adapt(&new, stored)?);
            copies
                .iter_mut()
                .zip(changed)
                .filter(|(_, changed)| *changed)
                .for_each(|(copy, _)| *copy = None);
            compared += old.num_rows();
        }
        Ok(())
    }

    /// The new chunk of a flat column, if the old one is all indices into a dictionary.
    fn edit_indices(&self, stored: usize, patch: Option<&Patch>) -> Result<Option<Chunk>> {
        let FileRewrite { source, layout, copyable, .. } = self.file.as_ref();
        let leaf = layout.leaves_of(stored).start;
        if copyable[leaf].is_none() || !layout.is_own(stored) {
            return Ok(None);
        }
        let Some(Indexed { mut values, mut keys }) =
            source.indexed(&self.bytes, self.index, layout.schema.field(stored))
        else {
            return Ok(None);
        };
        if let Some(patch) = patch {
            for (edit, &row) in patch.rows.iter().enumerate() {
                keys[row] = if patch.values.is_null(edit) {
                    Indexed::NULL
                } else {
                    (values.len() + edit) as u32
                };
            }
            values = concat(&[&values, &patch.values])?;
        }
        if let Some(staying) = &self.staying {
            let mut kept = Vec::with_capacity(keys.len());
            staying
                .values()
                .set_slices()
                .for_each(|(start, end)| kept.extend_from_slice(&keys[start..end]));
            keys = kept;
        }
        FlatEncoder::reindex(
            layout.descriptor.column(leaf),
            layout.codec,
            &Indexed { values, keys },
        )
    }

    /// Encodes the leaves without a copy. The `stored` column of the file is `column` of the table.
    fn encode(
        &self,
        stored: usize,
        column: usize,
        schema: SchemaRef,
        copies: &[Option<usize>],
    ) -> Result<Vec<Chunk>> {
        let (mut encoder, mut start) = (None, 0);
        for old in
            self.file.source.decode(&self.bytes, self.index, schema, &Selection::All, BATCH_ROWS)?
        {
            let old = old?;
            let rows = start..start + old.num_rows();
            start = rows.end;
            if rows.end > self.rows {
                return Err(self.short());
            }
            let mut values = self.old_values(column, old.column(0), rows.clone());
            if let Some(patch) = self.patches.get(&column) {
                values = patch.apply(&values, rows.clone(), |row| Some(row - rows.start))?;
            }
            let encoder = match &mut encoder {
                Some(encoder) => encoder,
                None => encoder.insert(ColumnEncoder::new(
                    &self.file.layout,
                    stored,
                    |leaf| copies[leaf].is_none(),
                    &values,
                )?),
            };
            if let Some(staying) = &self.staying {
                values = filter(&values, &staying.slice(rows.start, rows.len()))?;
            }
            encoder.write(&values)?;
        }
        encoder.filter(|_| start == self.rows).ok_or_else(|| self.short())?.finish()
    }
}
