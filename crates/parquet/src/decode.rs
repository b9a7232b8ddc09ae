//! Decodes the fetched chunks of a row group, each column in the quickest way that suits it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, make_array, new_null_array,
};
use arrow::datatypes::{Field, SchemaRef};
use arrow::error::ArrowError;
use bayou_types::batch::{batch_of, fitting_rows};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};

use super::chunks::unless_damaged;
use super::file::{NO_HINT, unreadable};
use super::flat::{FlatChunk, Picker, mean_row_bytes};
use super::layout::leaves_of;
use super::roots::Root;
use super::{Chunks, FlatEncoder, Indexed, ParquetFile};
use crate::{Result, adapt, limits, relabel};

/// Rows of a row group.
#[derive(Clone)]
pub enum Selection {
    All,
    Run(Range<usize>),
    /// Ascending.
    Picked(Arc<[usize]>),
}

impl Selection {
    pub(crate) fn among(&self, total: usize) -> RowSelection {
        let run = |rows| RowSelection::from_consecutive_ranges([rows].into_iter(), total);
        match self {
            Self::All => run(0..total),
            Self::Run(rows) => run(rows.clone()),
            Self::Picked(rows) => match (rows.first(), rows.last()) {
                (Some(&first), Some(&last)) if last - first < rows.len() => run(first..last + 1),
                _ => {
                    let mut selected = BooleanBufferBuilder::new(total);
                    selected.append_n(total, false);
                    rows.iter().for_each(|&row| selected.set_bit(row, true));
                    RowSelection::from_boolean_buffer(selected.finish())
                }
            },
        }
    }
}

enum Column {
    Indexed(Indexed),
    Picked(Box<Picker>),
    /// This top-level column of the file, from the `parquet` crate's decoder.
    General(usize),
    Absent,
}

impl ParquetFile {
    /// The selected rows of a row group, as batches of the plain `schema`.
    pub fn decode(
        self: &Arc<Self>,
        chunks: &Chunks,
        group: usize,
        schema: SchemaRef,
        selection: &Selection,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let column = |field: &Arc<Field>| self.column(chunks, group, field, selection);
        let mut columns = schema.fields().iter().map(column).collect_vec();
        let mut roots = self.roots(&schema);
        let batch_rows = self.fitting_rows(group, &roots, batch_rows);
        let general = columns.iter().filter_map(|column| match column {
            Column::General(root) => roots.remove_entry(root),
            _ => None,
        });
        let roots = general.sorted_unstable_by_key(|(place, _)| *place).collect_vec();
        let leaves = roots.iter().flat_map(|(_, root)| root.leaves.iter().copied()).collect_vec();
        let count = match selection {
            Selection::Picked(rows) => rows.len(),
            Selection::Run(rows) => rows.len(),
            Selection::All => self.rows_in(group),
        };
        let batch_rows = batch_rows.min(self.most_rows(group, &columns, &leaves));
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            chunks.clone(),
            self.footer.arrow.clone(),
        )
        .with_row_groups(vec![group])
        .with_projection(ProjectionMask::leaves(self.footer.descriptor(), leaves))
        .with_batch_size(batch_rows);
        let builder = match selection {
            Selection::All => builder,
            // With no column to decode, it only counts the rows.
            Selection::Picked(rows) if roots.is_empty() => builder.with_limit(rows.len()),
            some => builder.with_row_selection(some.among(self.rows_in(group))),
        };
        let mut batches =
            builder.build().map_err(|error| unreadable(&self.path, NO_HINT, error))?;
        let (file, mut next) = (self.clone(), 0);
        let mut convert = move |batch: Option<Result<RecordBatch, ArrowError>>, start: usize| {
            let failed = |error| unreadable(&file.path, NO_HINT, error);
            let batch = batch.ok_or_else(|| file.short())?.map_err(failed)?;
            let rows = start..start + batch.num_rows();
            if rows.end > count {
                return Err(file.short());
            }
            let values = |(column, field): (&mut Column, &Arc<Field>)| match column {
                Column::Indexed(indexed) => indexed.gather(rows.clone()).map_err(failed),
                Column::Picked(picker) => picker.next(rows.len()).ok_or_else(|| {
                    let cause = format!("a page of the column `{}` is corrupt", field.name());
                    unreadable(&file.path, NO_HINT, cause)
                }),
                Column::General(root) => {
                    let slot = roots.partition_point(|(other, _)| other < root);
                    file.convert(batch.column(slot), &roots[slot].1, field)
                }
                Column::Absent => Ok(new_null_array(field.data_type(), rows.len())),
            };
            let columns = columns.iter_mut().zip(schema.fields()).map(values).try_collect()?;
            batch_of(schema.clone(), columns, rows.len())
        };
        Ok(std::iter::from_fn(move || {
            let corrupt = || Some(Err(ArrowError::ParquetError("a page is corrupt".into())));
            let mut decoded = || unless_damaged(|| batches.next()).unwrap_or_else(corrupt);
            let batch = (next < count).then(|| convert(decoded(), next))?;
            next = batch.as_ref().map_or(count, |batch| next + batch.num_rows());
            Some(batch)
        }))
    }

    /// How many of a group's rows make a batch, by their mean size.
    pub(crate) fn fitting_rows(
        &self,
        group: usize,
        roots: &BTreeMap<usize, Root>,
        most: usize,
    ) -> usize {
        let width = roots.values().flat_map(|root| self.mean_row_bytes(group, &root.leaves));
        fitting_rows(most, roots.len(), width.sum())
    }

    fn mean_row_bytes(&self, group: usize, leaves: &[usize]) -> impl Iterator<Item = usize> {
        let chunks = leaves.iter().map(move |leaf| self.footer.groups()[group].column(*leaf));
        chunks.map(move |chunk| mean_row_bytes(chunk, self.rows_in(group)))
    }

    /// How many rows a batch can take, if each has the longest value of a dictionary.
    fn most_rows(&self, group: usize, columns: &[Column], general: &[usize]) -> usize {
        let row_bytes = |column: &Column| match column {
            Column::Indexed(Indexed { values, .. }) => {
                let texts = values.as_string_opt::<i32>().map(|it| it.offsets());
                let ends = texts.or(values.as_binary_opt::<i32>().map(|it| it.offsets()));
                ends.and_then(|ends| ends.lengths().max())
            }
            Column::Picked(picker) => Some(picker.row_bytes),
            _ => None,
        };
        let general = self.mean_row_bytes(group, general);
        let widest = columns.iter().filter_map(row_bytes).chain(general).max().unwrap_or(0);
        (limits::DECODED_COLUMN_BYTES / widest.max(1)).max(1)
    }

    fn column(&self, chunks: &Chunks, group: usize, field: &Field, rows: &Selection) -> Column {
        let quick = self.flat(chunks, group, field).and_then(|chunk| match rows {
            Selection::All => Indexed::read(&chunk, 0..chunk.rows).map(Column::Indexed),
            Selection::Run(rows) => Indexed::read(&chunk, rows.clone()).map(Column::Indexed),
            Selection::Picked(rows) => Picker::new(&chunk, rows).map(Box::new).map(Column::Picked),
        });
        let general = || self.footer.position(field.name()).map(Column::General);
        quick.or_else(general).unwrap_or(Column::Absent)
    }

    fn flat<'a>(
        &'a self,
        bytes: &'a Chunks,
        group: usize,
        field: &'a Field,
    ) -> Option<FlatChunk<'a>> {
        let (root, data_type) = (self.footer.position(field.name())?, field.data_type());
        let leaf = leaves_of(&self.footer.leaves, root).start;
        let is_as_wanted = self.footer.fields()[root].data_type() == data_type
            && FlatEncoder::handles(data_type)
            && !self.footer.is_legacy(leaf);
        let metadata = is_as_wanted.then(|| self.footer.groups()[group].column(leaf))?;
        let locations = self.footer.page_locations(group, leaf, &self.range(metadata)?);
        Some(FlatChunk { bytes, metadata, locations, rows: self.rows_in(group), data_type })
    }

    /// A chunk as a dictionary and its indices, if it is that, and needs no converting.
    pub fn indexed(&self, chunks: &Chunks, group: usize, field: &Field) -> Option<Indexed> {
        Indexed::read(&self.flat(chunks, group, field)?, 0..self.rows_in(group))
    }

    fn convert(&self, stored: &ArrayRef, root: &Root, field: &Field) -> Result<ArrayRef> {
        let mut legacy = root.leaves.iter().map(|leaf| self.footer.is_legacy(*leaf));
        let mut stored = relabel(stored, &root.data_type)?;
        if legacy.clone().any(|legacy| legacy) {
            let class = "INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME";
            let rebased = self.footer.calendar.rebase(stored.to_data(), &mut legacy);
            stored =
                make_array(rebased.map_err(|error| unreadable(&self.path, class, cause(error)))?);
        }
        adapt(&stored, field.data_type()).map_err(|error| {
            let cause = format!("in the column `{}`, {}", field.name(), cause(error));
            unreadable(&self.path, "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH", cause)
        })
    }
}

fn cause(error: ArrowError) -> String {
    match error {
        ArrowError::CastError(text) | ArrowError::ComputeError(text) => text,
        other => other.to_string(),
    }
}
