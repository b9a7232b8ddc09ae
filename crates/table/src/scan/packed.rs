//! A scan on its way to another process.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::SchemaRef;
use bayou_types::ColumnPath;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::exec::Share;
use super::prune::bounds_of;
use super::reader::ScanReader;
use super::{DataFile, KeySet, Pruner, ScanExec};
use crate::portable::{Batch, PackedScan, fields, from_bytes, not_portable, to_bytes};
use crate::{Result, limits};

#[derive(Serialize, Deserialize)]
struct TaskFiles(#[serde(with = "fields::files")] Vec<DataFile>, Vec<Range<u64>>);

impl ScanExec {
    pub fn pack(&self) -> Result<PackedScan> {
        if self.reader.filters.condition.is_some() {
            return Err(not_portable("it filters its own rows"));
        }
        let task = |shares: &Vec<Share>| {
            let parts = shares.iter().map(|it| (it.file.as_ref().clone(), it.bytes.clone()));
            let (files, bytes) = parts.unzip();
            to_bytes(&TaskFiles(files, bytes))
        };
        let tasks = self.tasks.iter().map(task).try_collect()?;
        let pruner = self.reader.pruner.as_ref();
        let filter = pruner
            .and_then(|it| Some((it.bounds.as_ref()?.orig_expr().clone(), it.schema.clone())));
        Ok(PackedScan { reader: to_bytes(&self.reader)?, tasks, filter })
    }

    pub fn unpack(packed: &PackedScan) -> Result<Self> {
        let task = |bytes: &Vec<u8>| {
            let TaskFiles(files, bytes) = from_bytes(bytes)?;
            let shares = files.into_iter().map(Arc::new).zip(bytes);
            Ok(shares.map(|(file, bytes)| Share { file, bytes }).collect())
        };
        let tasks = packed.tasks.iter().map(task).collect::<Result<_>>()?;
        let mut reader: ScanReader = from_bytes(&packed.reader)?;
        if let Some((pruner, (terms, columns))) =
            reader.pruner.as_mut().and_then(Arc::get_mut).zip(packed.filter.as_ref())
        {
            pruner.bounds = bounds_of(terms.clone(), columns);
        }
        Ok(Self::reading(reader, tasks))
    }
}

/// What is left to prune once the files are chosen. Pruning only saves work, so whatever cannot
/// be sent, or is too large to send with every task, is left out.
#[derive(Serialize, Deserialize)]
struct PackedPruner {
    paths: Vec<ColumnPath>,
    #[serde(with = "fields::schema")]
    schema: SchemaRef,

    /// A slot, the table's column, and the keys.
    keys: Vec<(usize, usize, Batch)>,
    #[serde(with = "fields::zone")]
    time_zone: Tz,
}

impl Serialize for Pruner {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let few = self.keys.iter().filter(|(_, keys)| keys.sorted.len() <= limits::SENT_KEYS);
        let keys = few.filter_map(|(slot, keys)| {
            let batch = RecordBatch::try_from_iter([("", keys.sorted.clone())]).ok()?;
            Some((*slot, keys.column, Batch(batch)))
        });
        let packed = PackedPruner {
            paths: self.columns.iter().map(|(path, _)| path.clone()).collect(),
            schema: self.schema.clone(),
            keys: keys.collect(),
            time_zone: self.time_zone,
        };
        packed.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Pruner {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let PackedPruner { paths, schema, keys, time_zone } = Deserialize::deserialize(from)?;
        let keys = keys.into_iter().filter_map(|(slot, column, Batch(batch))| {
            Some((slot, KeySet { column, sorted: batch.columns().first()?.clone() }))
        });
        let types = schema.fields().iter().map(|field| field.data_type().clone());
        Ok(Self {
            columns: paths.into_iter().zip(types).collect(),
            partitions: None,
            bounds: None,
            generated: Vec::new(),
            keys: keys.collect(),
            schema,
            time_zone,
        })
    }
}
