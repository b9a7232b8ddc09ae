//! The files of a scan, and their partition values as typed data.

use std::collections::HashSet;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, BooleanArray, Int64Array, new_empty_array};
use bayou_log::{Add, DeletionVector, partition};
use bayou_storage::{Immutable, Location};
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, Statistics};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::Pruner;
use crate::schema::Shape;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// The file's place in the list that it came from.
    pub id: u32,
    #[serde(with = "crate::portable::fields::path")]
    pub path: Path,
    pub size: u64,
    pub modified_millis: i64,
    /// Whether a table's log lists it, so that it never changes.
    pub is_logged: bool,
    pub rows: Option<u64>,
    /// In the order of [`Shape::partition`].
    #[serde(skip)]
    pub partition: Vec<ScalarValue>,
    /// Rows to leave out.
    pub deleted: Option<Box<DeletionVector>>,
    /// If set, the only rows to read.
    pub only: Option<Box<DeletionVector>>,
    /// The id of the first row, and the commit version of all, unless the file stores its own.
    pub base_row_id: Option<i64>,
    pub commit_version: Option<i64>,
}

impl DataFile {
    pub fn immutable(&self) -> Option<Immutable> {
        self.is_logged.then_some(Immutable(self.modified_millis))
    }

    pub fn of_adds(
        adds: &[Add],
        location: &Location,
        shape: &Shape,
        time_zone: Tz,
    ) -> Result<Vec<Self>> {
        let partitions = rows_of(adds.len(), &partition_arrays(adds, shape, time_zone)?)?;
        let file = |(id, (add, partition)): (usize, (&Add, _))| {
            Ok(Self {
                id: id as u32,
                path: location.resolve(&add.path)?,
                size: u64::try_from(add.size).unwrap_or(0),
                modified_millis: add.modification_time,
                is_logged: true,
                rows: add.live_records().and_then(|rows| u64::try_from(rows).ok()),
                partition,
                deleted: add.deletion_vector.clone(),
                only: None,
                base_row_id: add.base_row_id,
                commit_version: add.default_row_commit_version,
            })
        };
        adds.iter().zip(partitions).enumerate().map(file).collect()
    }
}

/// An array for each partition column, with a row for each of `adds`.
pub fn partition_arrays(adds: &[Add], shape: &Shape, time_zone: Tz) -> Result<Vec<ArrayRef>> {
    let text = |file: usize, name: &str| Ok(adds[file].partition_value(name));
    parse(adds.len(), text, shape, time_zone)
}

/// The partition values of `count` files, from each file's `text` for a column.
pub fn partition_rows<'a>(
    count: usize,
    text: impl Fn(usize, &str) -> Result<Option<&'a str>>,
    shape: &Shape,
    time_zone: Tz,
) -> Result<Vec<Vec<ScalarValue>>> {
    rows_of(count, &parse(count, text, shape, time_zone)?)
}

fn parse<'a>(
    count: usize,
    text: impl Fn(usize, &str) -> Result<Option<&'a str>>,
    shape: &Shape,
    time_zone: Tz,
) -> Result<Vec<ArrayRef>> {
    let column = |&index: &usize| {
        let field = shape.physical.field(index);
        let texts: Vec<_> = (0..count).map(|file| text(file, field.name())).try_collect()?;
        partition::parse(&texts, field.data_type(), time_zone)
    };
    shape.partition.iter().map(column).collect()
}

fn rows_of(count: usize, columns: &[ArrayRef]) -> Result<Vec<Vec<ScalarValue>>> {
    let row = |row| columns.iter().map(|column| ScalarValue::try_from_array(column, row)).collect();
    Ok((0..count).map(row).collect::<Result<_, _>>()?)
}

/// The files whose partition values `pruner` does not rule out.
pub fn pruned(files: &[DataFile], pruner: &Pruner, shape: &Shape) -> Result<Vec<DataFile>> {
    let column = |(path, data_type): &(ColumnPath, _)| {
        let is_named = |&index: &usize| path.first() == Some(shape.physical.field(index).name());
        Ok(match shape.partition.iter().position(is_named) {
            Some(_) if files.is_empty() => ColumnStatistics::Partition(new_empty_array(data_type)),
            Some(slot) => {
                let values = files.iter().map(|file| file.partition[slot].clone());
                ColumnStatistics::Partition(ScalarValue::iter_to_array(values)?)
            }
            None => ColumnStatistics::unknown(data_type, files.len()),
        })
    };
    let columns = pruner.columns.iter().map(column).collect::<Result<_>>()?;
    let keep =
        pruner.keep(&Statistics { num_records: Int64Array::new_null(files.len()), columns })?;
    Ok(files
        .iter()
        .zip(keep.values())
        .filter(|(_, keep)| *keep)
        .map(|(file, _)| file.clone())
        .collect())
}

/// Keeps the files of a given set of partitions.
#[derive(Debug)]
pub struct Partitions {
    columns: Vec<ColumnPath>,
    values: HashSet<Vec<ScalarValue>>,
    time_zone: Tz,
}

impl Partitions {
    pub fn of(adds: &[Add], shape: &Shape, time_zone: Tz) -> Result<Self> {
        let columns =
            shape.partition.iter().map(|&index| vec![shape.physical.field(index).name().clone()]);
        let values = rows_of(adds.len(), &partition_arrays(adds, shape, time_zone)?)?;
        Ok(Self { columns: columns.collect(), values: values.into_iter().collect(), time_zone })
    }
}

impl FileFilter for Partitions {
    fn columns(&self) -> Vec<ColumnPath> {
        self.columns.clone()
    }

    fn time_zone(&self) -> Tz {
        self.time_zone
    }

    fn keep(&self, statistics: &Statistics) -> Result<BooleanArray> {
        let columns = statistics.columns.iter().filter_map(|column| match column {
            ColumnStatistics::Partition(values) => Some(values.clone()),
            ColumnStatistics::Bounds { .. } => None,
        });
        let rows = rows_of(statistics.num_records.len(), &columns.collect_vec())
            .map_err(|error| Error::internal(error.to_string()))?;
        Ok(rows.iter().map(|row| Some(self.values.contains(row))).collect())
    }
}
