//! Names a new file, and stores it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, new_null_array};
use bayou_log::{Add, partition, stats};
use bayou_parquet::Finished;
use bytes::Bytes;
use object_store::buffered::BufWriter;
use object_store::path::Path;

use super::{Destination, check_not_null};
use crate::schema::Shape;
use crate::{Error, Result};

/// A partition's values as the log spells them, outermost first.
#[derive(Clone, Debug)]
pub struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    /// The partition of one `row`, given an array for each partition column.
    pub fn of(shape: &Shape, columns: &[ArrayRef], row: usize) -> Result<Self> {
        let value = |(&index, values): (&usize, &ArrayRef)| {
            Ok((shape.physical.field(index).name().clone(), partition::format(values, row)?))
        };
        shape.partition.iter().zip(columns).map(value).collect::<Result<_>>().map(Self)
    }

    /// An empty string is stored as null, so it breaks NOT NULL too.
    pub fn check_not_null(&self, shape: &Shape) -> Result<()> {
        let nulls = shape.partition.iter().zip(&self.0).filter(|(_, (_, value))| value.is_none());
        let mut fields = nulls.map(|(&index, _)| shape.declared.field(index));
        fields.try_for_each(|field| check_not_null(field, &new_null_array(field.data_type(), 1)))
    }
}

/// A file on its way to the store. Nothing is visible until it is finished.
pub struct Upload {
    destination: Arc<Destination>,
    partition: Partition,
    path: Path,
    writer: BufWriter,
    pub size: u64,
}

impl Upload {
    pub fn new(destination: Arc<Destination>, partition: Partition) -> Result<Self> {
        let mut parts = vec![destination.location.root().to_string()];
        parts.extend(destination.is_feed.then(|| "_change_data".to_owned()));
        let folders =
            partition.0.iter().map(|(name, value)| partition::folder(name, value.as_deref()));
        parts.extend(folders.filter(|_| destination.in_folders));
        let kind = if destination.is_feed { "cdc" } else { "part" };
        parts.push(format!(
            "{kind}-{:05}-{}-c000{}",
            destination.staged.next_number(),
            destination.staged.new_id(),
            destination.format.extension()
        ));
        let path = Path::parse(parts.join("/")).map_err(|error| {
            Error::invalid(
                "INVALID_PARTITION_VALUE",
                format!("A partition value cannot name a folder: {error}."),
            )
        })?;
        let mut hints = object_store::Extensions::new();
        if destination.is_logged {
            hints.insert(bayou_storage::Unlisted);
        }
        let [least, most] = crate::limits::PARTS_AT_ONCE;
        let writer = BufWriter::new(destination.location.store().clone(), path.clone())
            .with_extensions(hints)
            .with_max_concurrency(destination.location.requests_ahead().clamp(least, most));
        Ok(Self { destination, partition, path, writer, size: 0 })
    }

    /// Each piece takes a call of its own to store, so neighbours that are small are joined.
    pub async fn put(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        let is_small = |piece: &Bytes| piece.len() < crate::limits::SMALL_PIECE_BYTES;
        for run in pieces.chunk_by(|a, b| is_small(a) && is_small(b)) {
            let bytes = if let [only] = run { only.clone() } else { run.concat().into() };
            self.size += bytes.len() as u64;
            self.writer.put(bytes).await?;
        }
        Ok(())
    }

    /// Makes the file durable, and returns the action that adds it to a table.
    pub async fn finish(mut self, end: Finished, rows: i64) -> Result<Add> {
        self.put(end.bytes).await?;
        let Self { destination, partition, path, writer, size } = self;
        destination.staged.publish(path.clone(), writer).await?;
        Ok(Add {
            path: destination.location.logged_path(&path),
            partition_values: BTreeMap::from_iter(partition.0),
            size: size as i64,
            modification_time: SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis() as i64,
            data_change: destination.data_change,
            stats: Some(stats::to_json(rows, &end.statistics)),
            ..Add::default()
        })
    }
}
