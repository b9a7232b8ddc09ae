//! A scan on its way to another process.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::SchemaRef;
use bayou_types::ColumnPath;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::ByteBuf;

use super::exec::Share;
use super::prune::bounds_of;
use super::{DataFile, KeySet, Pruner, ScanExec};
use crate::portable::{Batch, PackedScan, fields, from_bytes, to_bytes};
use crate::{Result, limits};

#[derive(Serialize, Deserialize)]
struct Stream(#[serde(with = "fields::files")] Vec<DataFile>, Vec<Range<u64>>);

impl ScanExec {
    pub fn pack(&self) -> Result<PackedScan> {
        let stream = |shares: &Vec<Share>| {
            let parts = shares.iter().map(|it| (it.file.as_ref().clone(), it.bytes.clone()));
            let (files, bytes) = parts.unzip();
            to_bytes(&Stream(files, bytes))
        };
        let streams = self.streams.iter().map(stream).try_collect()?;
        Ok(PackedScan { reader: to_bytes(&self.reader)?, streams })
    }

    pub fn unpack(packed: &PackedScan) -> Result<Self> {
        let stream = |bytes: &Vec<u8>| {
            let Stream(files, bytes) = from_bytes(bytes)?;
            let shares = files.into_iter().map(Arc::new).zip(bytes);
            Ok(shares.map(|(file, bytes)| Share { file, bytes }).collect())
        };
        let streams = packed.streams.iter().map(stream).collect::<Result<_>>()?;
        Ok(Self::reading(from_bytes(&packed.reader)?, streams))
    }
}

/// What is left to prune once the files are chosen. Pruning only saves work, so whatever cannot
/// be sent, or is too large to send with every task, is left out.
#[derive(Serialize, Deserialize)]
struct PackedPruner {
    paths: Vec<ColumnPath>,
    #[serde(with = "fields::schema")]
    schema: SchemaRef,
    bounds: Option<ByteBuf>,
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
        let terms = self.bounds.as_ref().map(|bounds| bounds.orig_expr());
        let packed = PackedPruner {
            paths: self.columns.iter().map(|(path, _)| path.clone()).collect(),
            schema: self.schema.clone(),
            bounds: terms.and_then(|terms| Some(fields::carrier().ok()?.pack(terms).ok()?.into())),
            keys: keys.collect(),
            time_zone: self.time_zone,
        };
        packed.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Pruner {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let PackedPruner { paths, schema, bounds, keys, time_zone } =
            Deserialize::deserialize(from)?;
        let carrier = fields::carrier().map_err(de::Error::custom)?;
        let terms = bounds.and_then(|bytes| carrier.unpack(&bytes, &schema).ok());
        let keys = keys.into_iter().filter_map(|(slot, column, Batch(batch))| {
            Some((slot, KeySet { column, sorted: batch.columns().first()?.clone() }))
        });
        let types = schema.fields().iter().map(|field| field.data_type().clone());
        Ok(Self {
            columns: paths.into_iter().zip(types).collect(),
            partitions: None,
            bounds: terms.and_then(|terms| bounds_of(terms, &schema)),
            keys: keys.collect(),
            schema,
            time_zone,
        })
    }
}
