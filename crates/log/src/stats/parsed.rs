//! Statistics as the `stats_parsed` struct of a checkpoint, typed as the table's columns are.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use bayou_types::{ColumnStatistics, Statistics};
use indexmap::IndexMap;

use super::bounds::{BoundsReader, Leaf};
use super::scan::Wanted;
use crate::Result;

pub(crate) struct Parser {
    leaves: Vec<Leaf>,
    reader: BoundsReader,
    tight_bounds: Wanted,
}

type Member<'a> = (&'a [String], ArrayRef);

impl Parser {
    pub fn new(leaves: Vec<Leaf>) -> Self {
        let mut tight_bounds = Wanted::default();
        tight_bounds.insert(&["tightBounds"], 0);
        Self { reader: BoundsReader::new(leaves.clone(), 0), leaves, tight_bounds }
    }

    /// A row for each file. What cannot be parsed is null.
    pub fn parse(&self, json: &StringArray) -> Result<StructArray> {
        let Statistics { num_records, columns } = self.reader.read_as_logged(json.iter());
        let (mut minima, mut maxima, mut null_counts) = (Vec::new(), Vec::new(), Vec::new());
        for (leaf, column) in self.leaves.iter().zip(columns) {
            let ColumnStatistics::Bounds { min, max, null_count } = column else { continue };
            null_counts.push((leaf.path.as_slice(), Arc::new(null_count) as ArrayRef));
            if has_bounds(&leaf.data_type) {
                minima.push((leaf.path.as_slice(), min));
                maxima.push((leaf.path.as_slice(), max));
            }
        }
        let mut members = vec![("numRecords", Arc::new(num_records) as ArrayRef)];
        // Parquet cannot hold a struct without fields.
        for (name, leaves) in
            [("minValues", minima), ("maxValues", maxima), ("nullCount", null_counts)]
        {
            members
                .extend((!leaves.is_empty()).then(|| nest(leaves)).transpose()?.map(|s| (name, s)));
        }
        let is_tight: BooleanArray = json.iter().map(|json| self.is_tight(json?)).collect();
        members.push(("tightBounds", Arc::new(is_tight)));
        let (fields, columns) = structure(members);
        Ok(StructArray::try_new(fields, columns, json.nulls().cloned())?)
    }

    fn is_tight(&self, json: &str) -> Option<bool> {
        let mut slots = [None];
        self.tight_bounds.scan(json, &mut slots);
        let [raw] = slots;
        raw?.parse().ok()
    }
}

/// Whether Delta keeps a minimum and a maximum for this type.
pub(crate) fn has_bounds(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_temporal() || *data_type == DataType::Utf8
}

fn nest(leaves: Vec<Member<'_>>) -> Result<ArrayRef> {
    let mut members: IndexMap<&str, Vec<_>> = IndexMap::new();
    for (path, column) in leaves {
        let Some((name, rest)) = path.split_first() else { return Ok(column) };
        members.entry(name).or_default().push((rest, column));
    }
    let members = members.into_iter().map(|(name, below)| Ok((name, nest(below)?)));
    let (fields, columns) = structure(members.collect::<Result<_>>()?);
    Ok(Arc::new(StructArray::try_new(fields, columns, None)?))
}

/// The fields and columns of a struct with these members, all nullable.
pub(crate) fn structure(members: Vec<(&str, ArrayRef)>) -> (Fields, Vec<ArrayRef>) {
    let field =
        |(name, column): &(&str, ArrayRef)| Field::new(*name, column.data_type().clone(), true);
    (members.iter().map(field).collect(), members.into_iter().map(|(_, column)| column).collect())
}
