//! Bounds from a footer: for each row group, to prune it, and for the whole file, to log.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::{SortOptions, filter, sort_limit};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_log::stats::LeafStats;
use bayou_log::{ColumnPath, ColumnStatistics, FileFilter, Statistics};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::ColumnChunkMetaData;

use super::footer::Footer;
use crate::Result;
use crate::scan::Pruner;
use crate::schema::{adapt, type_at};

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
    pub fn kept_groups(&self, pruner: &Pruner) -> Result<BooleanArray> {
        let column = |(path, data_type): &(ColumnPath, DataType)| match self.bounds(path, data_type)
        {
            Some((min, max, null_count)) => ColumnStatistics::Bounds { min, max, null_count },
            None => Pruner::unknown(data_type, self.groups().len()),
        };
        let num_records = self.groups().iter().map(|group| Some(group.num_rows())).collect();
        Ok(pruner.keep(&Statistics {
            num_records,
            columns: pruner.typed_columns().iter().map(column).collect(),
        })?)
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
        let path: Vec<_> = path.iter().map(|name| name.to_lowercase()).collect();
        let mut found = self.leaves.iter().enumerate().filter(|(_, leaf)| leaf.path == path);
        let (Some((index, leaf)), None) = (found.next(), found.next()) else { return None };
        let field = Field::new("", leaf.data_type.clone(), true);
        let converter =
            StatisticsConverter::from_column_index(index, &field, self.descriptor()).ok()?;
        let chunks = || self.groups().iter().map(|group| group.column(index));
        let nulls =
            |chunk: &ColumnChunkMetaData| i64::try_from(chunk.statistics()?.null_count_opt()?).ok();

        let unknown = arrow::array::new_null_array(data_type, self.groups().len());
        let sound = !self.is_int96(index) && !self.is_legacy(index) && !chunks().any(is_misordered);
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
