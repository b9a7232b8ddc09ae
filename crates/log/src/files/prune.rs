//! Gives a filter the statistics that it asks for, one block at a time.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, MapArray, StringArray, StructArray};
use arrow::datatypes::DataType;
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, Statistics};

use super::block::{Block, valid_rows};
use super::columns::{column, entry, value};
use crate::checkpoint::Part;
use crate::stats::{BoundsReader, Leaf};
use crate::{Add, Error, Result, Snapshot, partition, properties, schema};

pub(crate) struct Pruner<'a> {
    filter: &'a dyn FileFilter,
    request: Arc<Request>,
}

/// What the filter asked for, in a form that other threads can hold.
struct Request {
    bounds: BoundsReader,
    /// Each partition column's place among the filter's columns, its name and its type.
    partitions: Vec<(usize, String, DataType)>,
    zone: Tz,
}

/// Some rows of a block with their statistics, in pieces.
pub(super) struct Candidates {
    block: Block,
    pieces: Vec<(Vec<usize>, Statistics)>,
}

impl<'a> Pruner<'a> {
    pub fn new(filter: &'a dyn FileFilter, snapshot: &Snapshot) -> Result<Self> {
        let metadata = snapshot.metadata();
        let (partition_fields, data_fields) = metadata.physical_fields(snapshot.schema())?;
        let (mut bounded, mut partitions) = (Vec::new(), Vec::new());
        for (place, path) in filter.columns().into_iter().enumerate() {
            match schema::find(&partition_fields, &path) {
                Some((_, field)) => {
                    partitions.push((place, field.name().clone(), field.data_type().clone()))
                }
                None => bounded.push(Leaf::find(&data_fields, path)),
            }
        }
        let bounds = BoundsReader::new(bounded, properties::string_prefix(&metadata.configuration));
        let request = Arc::new(Request { bounds, partitions, zone: filter.time_zone() });
        Ok(Self { filter, request })
    }

    pub(super) fn statistics(
        &self,
    ) -> impl Fn(Block) -> Result<Candidates> + Clone + Send + 'static {
        let request = self.request.clone();
        move |block| request.candidates(block)
    }

    /// The rows that the filter keeps, if there are any.
    pub(super) fn keep(&self, candidates: Candidates) -> Result<Option<(Block, Vec<usize>)>> {
        let mut kept = Vec::new();
        for (rows, statistics) in candidates.pieces {
            let keep = self.filter.keep(&statistics)?;
            if keep.len() != rows.len() {
                let message = format!("A filter judged {} of {} files.", keep.len(), rows.len());
                return Err(Error::internal(message));
            }
            let judged = rows.into_iter().zip(&keep);
            kept.extend(judged.filter(|(_, keep)| *keep != Some(false)).map(|(row, _)| row));
        }
        Ok((!kept.is_empty()).then_some((candidates.block, kept)))
    }
}

impl Snapshot {
    /// What the log says of some of this version's files. No column is a partition column.
    pub fn statistics(&self, files: &[&Add], columns: Vec<ColumnPath>) -> Result<Statistics> {
        let (_, fields) = self.metadata().physical_fields(self.schema())?;
        let leaves = columns.into_iter().map(|path| Leaf::find(&fields, path)).collect();
        let prefix = properties::string_prefix(&self.metadata().configuration);
        Ok(BoundsReader::new(leaves, prefix).read(files.iter().map(|add| add.stats.as_deref())))
    }
}

impl Request {
    fn candidates(&self, block: Block) -> Result<Candidates> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        block.scan_statistics(|adds| {
            pieces.push(self.piece(&block, &adds, start)?);
            start += adds.len();
            Ok(())
        })?;
        pieces.retain(|(rows, _)| !rows.is_empty());
        Ok(Candidates { block, pieces })
    }

    /// `adds` are the block's rows from `start` on.
    fn piece(
        &self,
        block: &Block,
        adds: &StructArray,
        start: usize,
    ) -> Result<(Vec<usize>, Statistics)> {
        let rows = valid_rows(adds).into_iter().map(|row| start + row).collect();
        // A removed file's partition value may not even fit today's schema, so it must not be read.
        let rows = if self.partitions.is_empty() { rows } else { block.live_rows(Some(rows))? };
        let json: &StringArray = column(adds, "stats")?;
        let mut statistics = self.bounds.read(rows.iter().map(|row| value(json, row - start)));
        for (place, name, data_type) in &self.partitions {
            let adds = block.add_part(Part::Partition)?;
            let maps: &MapArray = column(&adds, "partitionValues")?;
            let lookup = |row: &usize| entry(maps, *row, name);
            let values = partition::parse(
                &rows.iter().map(lookup).collect::<Vec<_>>(),
                data_type,
                self.zone,
            )?;
            statistics.columns.insert(*place, ColumnStatistics::Partition(values));
        }
        Ok((rows, statistics))
    }
}
