//! How a table's bytes are spread over files and partitions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bayou_log::{Add, Snapshot};
use serde::Serialize;

use super::{size, sum};
use crate::Result;
use crate::schema::Shape;

/// Where each class of file sizes starts: nothing, then 64 KB, and four times more up to 1 GB.
const SIZE_CLASSES: [u64; 9] =
    [0, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24, 1 << 26, 1 << 28, 1 << 30];
/// Opening a larger file costs little beside reading it.
const SMALL_FILE_BYTES: u64 = 32 << 20;
const LISTED_PARTITIONS: usize = 10;

#[derive(Debug, Serialize)]
pub struct SizeClass {
    pub from_bytes: u64,
    pub below_bytes: Option<u64>,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Partitioning {
    pub columns: Vec<String>,
    pub count: u64,
    pub median_bytes: u64,
    /// The size of the largest partition over that of the median one.
    pub skew: f64,
    pub largest: Vec<Partition>,
}

#[derive(Debug, Default, Serialize)]
pub struct Partition {
    /// In the order of [`Partitioning::columns`].
    pub values: Vec<Option<String>>,
    pub files: u64,
    pub bytes: u64,
    pub rows: Option<u64>,
    #[serde(skip)]
    small_files: u64,
    /// How many files' worth the small ones hold, if each were just large enough.
    #[serde(skip)]
    small_fill: f64,
}

impl Partition {
    pub(super) fn surplus_files(&self) -> u64 {
        self.small_files.saturating_sub((self.small_fill.ceil() as u64).max(1))
    }
}

impl Partitioning {
    pub(super) fn of(columns: &[String], mut partitions: Vec<Partition>) -> Option<Self> {
        partitions.sort_by_key(|partition| Reverse(partition.bytes));
        let bytes = |index: usize| partitions.get(index).map_or(0, |partition| partition.bytes);
        let (count, median_bytes) = (partitions.len() as u64, bytes(partitions.len() / 2));
        let skew = bytes(0).max(1) as f64 / median_bytes.max(1) as f64;
        partitions.truncate(LISTED_PARTITIONS);
        let (columns, largest) = (columns.to_vec(), partitions);
        (!columns.is_empty()).then_some(Self { columns, count, median_bytes, skew, largest })
    }
}

pub(super) fn size_classes(adds: &[Add]) -> Vec<SizeClass> {
    let class = |(index, &from_bytes): (usize, &u64)| {
        let below_bytes = SIZE_CLASSES.get(index + 1).copied();
        let is_inside = |size: &u64| *size >= from_bytes && below_bytes.is_none_or(|b| *size < b);
        let sizes = adds.iter().map(size).filter(is_inside);
        SizeClass {
            from_bytes,
            below_bytes,
            files: sizes.clone().count() as u64,
            bytes: sum(sizes),
        }
    };
    SIZE_CLASSES.iter().enumerate().map(class).collect()
}

/// A table without partition columns is one partition. `rows` has a count for each of `adds`.
pub(super) fn partitions(
    snapshot: &Snapshot,
    adds: &[Add],
    rows: &[Option<u64>],
) -> Result<Vec<Partition>> {
    let shape = Shape::of(snapshot.metadata())?;
    let target = snapshot.metadata().properties()?.target_file_size.unwrap_or(u64::MAX);
    let small = SMALL_FILE_BYTES.min(target / 2);
    let mut partitions = BTreeMap::new();
    for (add, rows) in adds.iter().zip(rows) {
        // The protocol logs a null as the empty string too.
        let value = |&column: &usize| {
            add.partition_value(shape.physical.field(column).name()).filter(|text| !text.is_empty())
        };
        let values: Vec<_> = shape.partition.iter().map(value).collect();
        let partition = partitions.entry(values).or_insert_with_key(|values| Partition {
            values: values.iter().map(|value| value.map(str::to_owned)).collect(),
            rows: Some(0),
            ..Partition::default()
        });
        partition.files += 1;
        partition.bytes = partition.bytes.saturating_add(size(add));
        partition.rows = partition.rows.zip(*rows).map(|(a, b)| a.saturating_add(b));
        if size(add) < small {
            partition.small_files += 1;
            partition.small_fill += size(add) as f64 / small as f64;
        }
    }
    Ok(partitions.into_values().collect())
}
