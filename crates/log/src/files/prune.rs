//! Gives a filter the statistics that it asks for, one block at a time.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{MapArray, StringArray};
use arrow::datatypes::DataType;

use super::block::{Block, valid_rows};
use super::columns::{column, entry, value};
use crate::checkpoint::Part;
use crate::stats::{Leaf, Reader};
use crate::{
    ColumnStatistics, Error, FileFilter, Result, Snapshot, Statistics, partition, properties,
    schema,
};

pub(crate) struct Pruner<'a> {
    filter: &'a dyn FileFilter,
    request: Arc<Request>,
}

/// What the filter asked for, in a form that other threads can hold.
struct Request {
    bounds: Reader,
    /// Each partition column's place among the filter's columns, its name and its type.
    partitions: Vec<(usize, String, DataType)>,
    zone: Tz,
}

/// Some rows of a block, with their statistics.
pub(super) struct Candidates {
    block: Block,
    rows: Vec<usize>,
    statistics: Statistics,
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
        let bounds = Reader::new(bounded, properties::string_prefix(&metadata.configuration));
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
        let Candidates { block, rows, statistics } = candidates;
        if rows.is_empty() {
            return Ok(None);
        }
        let keep = self.filter.keep(&statistics)?;
        if keep.len() != rows.len() {
            let message = format!("A filter judged {} of {} files.", keep.len(), rows.len());
            return Err(Error::invalid("INTERNAL_ERROR", message));
        }
        let judged = rows.into_iter().zip(&keep);
        let rows: Vec<_> =
            judged.filter(|(_, keep)| *keep != Some(false)).map(|(row, _)| row).collect();
        Ok((!rows.is_empty()).then_some((block, rows)))
    }
}

impl Request {
    fn candidates(&self, block: Block) -> Result<Candidates> {
        let adds = block.add_part(Part::Statistics)?;
        // A removed file's partition value may not even fit today's schema, so it must not be read.
        let rows =
            if self.partitions.is_empty() { valid_rows(&adds) } else { block.live_rows(None)? };
        let json: &StringArray = column(&adds, "stats")?;
        let mut statistics = self.bounds.read(rows.iter().map(|row| value(json, *row)));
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
        Ok(Candidates { block, rows, statistics })
    }
}
