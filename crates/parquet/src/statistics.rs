//! Bounds from a footer: for each row group, to prune it, and for the whole file, to log.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::{SortOptions, filter, sort_limit};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_types::schema::type_at;
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, LeafStats, Statistics};
use itertools::Itertools;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::ColumnChunkMetaData;

use super::footer::Footer;
use crate::{Result, adapt};

/// A test on bounds, with the path and the type of each column that it needs.
pub struct PageFilter {
    pub columns: Vec<(ColumnPath, DataType)>,
    pub test: Arc<dyn FileFilter>,
}

/// Old writers compared bytes and unsigned numbers as if they were signed.
fn is_misordered(chunk: &ColumnChunkMetaData) -> bool {
    let bytes = matches!(
        chunk.column_type(),
        PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
    );
    let unsigned = chunk.column_descr().sort_order() != SortOrder::SIGNED
        && chunk.column_type() != PhysicalType::BOOLEAN;
    let old = chunk
        .statistics()
        .is_some_and(|s| s.is_min_max_deprecated() && s.min_bytes_opt().is_some());
    old && (bytes || unsigned)
}

/// Whether a copy of the chunk would have statistics as good as encoding it again gives.
pub fn can_carry_over(chunk: &ColumnChunkMetaData) -> bool {
    !is_misordered(chunk)
        && chunk.statistics().is_some_and(|statistics| statistics.null_count_opt().is_some())
}

impl Footer {
    /// Whether each row group may hold a row that `pruner` wants.
    pub fn kept_groups(&self, pruner: &PageFilter) -> Result<BooleanArray> {
        let column = |(path, data_type): &(ColumnPath, DataType)| match self.bounds(path, data_type)
        {
            Some((min, max, null_count)) => ColumnStatistics::Bounds { min, max, null_count },
            None => ColumnStatistics::unknown(data_type, self.groups().len()),
        };
        let num_records = self.groups().iter().map(|group| Some(group.num_rows())).collect();
        pruner
            .test
            .keep(&Statistics { num_records, columns: pruner.columns.iter().map(column).collect() })
    }

    /// The rows of a row group from the first page that `pruner` cannot rule out to the last.
    pub fn kept_rows(&self, group: usize, pruner: &PageFilter) -> Result<Range<usize>> {
        let (columns, mut kept) = (&pruner.columns, 0..self.groups()[group].num_rows() as usize);
        for (slot, (path, data_type)) in columns.iter().enumerate() {
            let Some((pages, known)) = self.page_bounds(group, path, data_type) else { continue };
            // Each column has its own pages, so the others count as unknown.
            let mut columns: Vec<_> = columns
                .iter()
                .map(|(_, data_type)| ColumnStatistics::unknown(data_type, pages.len()))
                .collect();
            columns[slot] = known;
            let num_records =
                pages.iter().map(|rows| Some((rows.end - rows.start) as i64)).collect();
            let keep = pruner.test.keep(&Statistics { num_records, columns })?;
            let mut wanted =
                pages.iter().zip(keep.values()).filter(|(_, keep)| *keep).map(|(rows, _)| rows);
            let Some(first) = wanted.next() else { return Ok(0..0) };
            kept =
                kept.start.max(first.start)..kept.end.min(wanted.next_back().unwrap_or(first).end);
        }
        Ok(kept)
    }

    /// The rows and the bounds of each page of a chunk. Writers disagree about NaN there, so floats
    /// have none.
    fn page_bounds(
        &self,
        group: usize,
        path: &[String],
        data_type: &DataType,
    ) -> Option<(Vec<Range<usize>>, ColumnStatistics)> {
        let leaf = self.leaf_at(path).filter(|&leaf| {
            self.has_sound_bounds(leaf) && !self.leaves[leaf].data_type.is_floating()
        })?;
        let (index, offsets) =
            (self.arrow.metadata().column_index()?, self.arrow.metadata().offset_index()?);
        index.get(group)?.get(leaf)?;
        let starts =
            offsets.get(group)?.get(leaf)?.page_locations().iter().map(|page| page.first_row_index);
        let ends: Vec<usize> = starts
            .chain([self.groups()[group].num_rows()])
            .map(|row| row.try_into().ok())
            .collect::<Option<_>>()?;
        let pages: Vec<_> = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();

        let field = Field::new("", self.leaves[leaf].data_type.clone(), true);
        let converter =
            StatisticsConverter::from_column_index(leaf, &field, self.descriptor()).ok()?;
        let min =
            adapt(&converter.data_page_mins(index, offsets, [&group]).ok()?, data_type).ok()?;
        let max =
            adapt(&converter.data_page_maxes(index, offsets, [&group]).ok()?, data_type).ok()?;
        let is_whole = ends.first() == Some(&0)
            && ends.is_sorted()
            && [min.len(), max.len()] == [pages.len(); 2];
        let null_count = Int64Array::new_null(pages.len());
        is_whole.then_some((pages, ColumnStatistics::Bounds { min, max, null_count }))
    }

    fn leaf_at(&self, path: &[String]) -> Option<usize> {
        let path: Vec<_> = path.iter().map(|name| name.to_lowercase()).collect();
        self.leaves.iter().positions(|leaf| leaf.path == path).exactly_one().ok()
    }

    fn has_sound_bounds(&self, leaf: usize) -> bool {
        !self.is_int96(leaf)
            && !self.is_legacy(leaf)
            && !self.groups().iter().any(|group| is_misordered(group.column(leaf)))
    }

    /// What the log may say of the `indexed` columns of `schema`.
    pub fn statistics(&self, schema: &Schema, indexed: &[ColumnPath]) -> Vec<LeafStats> {
        let leaf = |path: &ColumnPath| {
            let data_type = type_at(schema.fields(), path)?;
            let (min, max, null_count) = self.bounds(path, data_type)?;
            let counts = self.groups().iter().zip(&null_count);
            let has_values: BooleanArray =
                counts.map(|(group, nulls)| Some(nulls != Some(group.num_rows()))).collect();
            let extreme = |bounds: &ArrayRef, descending| {
                let bounds = filter(bounds, &has_values)
                    .ok()
                    .filter(|b| !b.is_empty() && b.null_count() == 0)?;
                sort_limit(&bounds, Some(SortOptions { descending, nulls_first: false }), Some(1))
                    .ok()
            };
            let null_count =
                null_count.iter().try_fold(0, |sum: i64, nulls| sum.checked_add(nulls?));
            Some(LeafStats {
                path: path.clone(),
                min: extreme(&min, false),
                max: extreme(&max, true),
                null_count,
            })
        };
        indexed.iter().filter_map(leaf).collect()
    }

    /// Each row group's least and greatest value and count of nulls; null where unknown.
    fn bounds(
        &self,
        path: &[String],
        data_type: &DataType,
    ) -> Option<(ArrayRef, ArrayRef, Int64Array)> {
        let index = self.leaf_at(path)?;
        let leaf = &self.leaves[index];
        let field = Field::new("", leaf.data_type.clone(), true);
        let converter =
            StatisticsConverter::from_column_index(index, &field, self.descriptor()).ok()?;
        let chunks = || self.groups().iter().map(|group| group.column(index));
        let nulls =
            |chunk: &ColumnChunkMetaData| i64::try_from(chunk.statistics()?.null_count_opt()?).ok();

        let unknown = arrow::array::new_null_array(data_type, self.groups().len());
        let sound = self.has_sound_bounds(index);
        let typed = |bounds: parquet::errors::Result<ArrayRef>, sound: bool| {
            let bounds = bounds.ok().filter(|bounds| sound && !has_nan(bounds));
            bounds
                .and_then(|bounds| adapt(&bounds, data_type).ok())
                .unwrap_or_else(|| unknown.clone())
        };
        // A float maximum leaves out NaN, which Spark sorts highest.
        let max_is_sound = sound && (!leaf.data_type.is_floating() || self.without_nan[index]);
        let min = typed(converter.row_group_mins(self.groups()), sound);
        let max = typed(converter.row_group_maxes(self.groups()), max_is_sound);
        Some((min, max, chunks().map(nulls).collect()))
    }
}

pub fn has_nan(array: &dyn Array) -> bool {
    match array.data_type() {
        DataType::Float32 => {
            array.as_primitive::<arrow::datatypes::Float32Type>().iter().flatten().any(f32::is_nan)
        }
        DataType::Float64 => {
            array.as_primitive::<arrow::datatypes::Float64Type>().iter().flatten().any(f64::is_nan)
        }
        _ => false,
    }
}
