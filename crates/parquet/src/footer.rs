//! What a Parquet footer says, in our terms.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use bayou_types::schema::{CHANGE_TYPE, find, timestamp, with_type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::basic::Type as PhysicalType;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataBuilder, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::calendar::Calendar;
use super::layout::{Leaf, leaves};
use super::types::leaf_type;
use super::{FileLayout, Opening, statistics};
use crate::{Error, FieldNames, Result};

#[derive(Debug)]
pub struct Footer {
    pub(crate) arrow: ArrowReaderMetadata,
    /// The file's columns, under the table's physical names if they are matched by id.
    pub(crate) fields: Fields,
    /// The first of them with each name.
    pub(crate) places: HashMap<String, usize>,
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) calendar: Calendar,
    /// The leaves known to hold no NaN, which only their writer can know.
    pub(crate) without_nan: Vec<bool>,
}

impl Footer {
    pub fn new(metadata: ParquetMetaData, opening: &Opening) -> Result<Self> {
        let metadata = Arc::new(with_true_total(metadata));
        // Spark goes by the Parquet types, whatever Arrow schema a writer has embedded.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut arrow = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;
        let columns = metadata.file_metadata().schema_descr().columns();
        let mut int96 = columns.iter().map(|column| column.physical_type() == PhysicalType::INT96);
        if int96.clone().any(|int96| int96) {
            // As nanoseconds, the default, INT96 would wrap outside the years 1677 to 2262.
            let fields: Fields = arrow
                .schema()
                .fields()
                .iter()
                .map(|field| int96_as_micros(field, &mut int96))
                .collect();
            arrow = ArrowReaderMetadata::try_new(
                metadata.clone(),
                options.with_schema(Arc::new(Schema::new(fields))),
            )?;
        }
        let mut fields = arrow.schema().fields().clone();
        if let Some(names) = &opening.field_names {
            if !fields.iter().any(|field| field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY))
            {
                return Err(Error::invalid(
                    "DELTA_MISSING_FIELD_IDS",
                    "the table maps columns by id, and the file has no ids",
                ));
            }
            // Columns that the table keeps for itself, such as row ids, have a name and no id.
            fields = fields
                .iter()
                .map(|field| named_by_id(field, names, field.name().starts_with('_')))
                .collect();
        }
        let leaves = leaves(&fields);
        if leaves.len() != columns.len() {
            return Err(Error::internal("the Parquet schema has a shape that cannot be read"));
        }
        let calendar = Calendar::of(metadata.file_metadata(), opening.time_zone);
        let places =
            fields.iter().enumerate().rev().map(|(at, it)| (it.name().clone(), at)).collect();
        Ok(Self { without_nan: vec![false; leaves.len()], arrow, fields, places, leaves, calendar })
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied().or_else(|| bayou_types::schema::position(&self.fields, name))
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.arrow.metadata().row_groups()
    }

    pub fn num_rows(&self) -> i64 {
        self.arrow.metadata().file_metadata().num_rows()
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// Whether the file has no column but those of `table`, each in the type that it has there.
    pub fn is_within(&self, table: &Fields) -> bool {
        let table = leaves(table);
        let is_known = |leaf: &Leaf| {
            table.iter().any(|ours| {
                ours.path == leaf.path
                    && Some(&ours.data_type) == leaf_type(&leaf.data_type).as_ref()
            })
        };
        self.leaves.iter().all(|leaf| is_known(leaf) || leaf.path == [CHANGE_TYPE])
    }

    pub fn has_offset_index(&self) -> bool {
        let chunks = || self.groups().iter().flat_map(RowGroupMetaData::columns);
        self.arrow.metadata().offset_index().is_some()
            && chunks().all(|chunk| chunk.offset_index_offset().is_some())
    }

    /// Where the pages of a `chunk` are, if the page index says. A list's rows may straddle pages.
    pub(crate) fn page_locations(
        &self,
        group: usize,
        leaf: usize,
        chunk: &Range<u64>,
    ) -> Option<&[PageLocation]> {
        let pages = self.arrow.metadata().offset_index()?.get(group)?.get(leaf)?.page_locations();
        let is_sound = pages.iter().all(|page| {
            page.first_row_index < self.groups()[group].num_rows()
                && page.compressed_page_size >= 0
                && u64::try_from(page.offset).is_ok_and(|offset| chunk.contains(&offset))
        });
        let is_sorted = pages.first()?.first_row_index == 0
            && pages
                .is_sorted_by(|a, b| a.offset < b.offset && a.first_row_index < b.first_row_index);
        (is_sound && is_sorted && self.descriptor().column(leaf).max_rep_level() == 0)
            .then_some(pages)
    }

    /// The parts of a `chunk` that hold its dictionary and the pages of one run of `rows`.
    pub(crate) fn page_ranges(
        &self,
        group: usize,
        leaf: usize,
        chunk: &Range<u64>,
        rows: &RowSelection,
    ) -> Option<Vec<Range<u64>>> {
        let pages = self.page_locations(group, leaf, chunk)?;
        let wanted = rows.scan_ranges(pages);
        let (start, end) = (wanted.first()?.start, wanted.last()?.end);
        (end <= chunk.end).then(|| vec![chunk.start..pages[0].offset as u64, start..end])
    }

    /// Whether the file stores this top-level primitive without definition levels.
    pub fn is_required(&self, field: &Field) -> bool {
        let stored = find(self.fields(), field.name());
        !field.data_type().is_nested() && stored.is_some_and(|(_, stored)| !stored.is_nullable())
    }

    pub(crate) fn descriptor(&self) -> &SchemaDescriptor {
        self.arrow.parquet_schema()
    }

    pub(crate) fn is_int96(&self, leaf: usize) -> bool {
        self.descriptor().column(leaf).physical_type() == PhysicalType::INT96
    }

    pub(crate) fn is_legacy(&self, leaf: usize) -> bool {
        self.calendar.affects(&self.leaves[leaf].data_type, self.is_int96(leaf))
    }

    /// The leaf of this file whose bytes would mean the same as leaf `wanted` of `layout`.
    pub fn copyable_leaf(&self, layout: &FileLayout, wanted: usize) -> Option<usize> {
        let ours = &layout.leaves[wanted];
        let (column, _) = find(self.fields(), layout.schema.field(ours.column).name())?;
        let same = |leaf: &&Leaf| leaf.column == column && leaf.path == ours.path;
        let mut found = self.leaves.iter().enumerate().filter(|(_, leaf)| same(leaf));
        let (Some((index, theirs)), None) = (found.next(), found.next()) else { return None };
        let bytes = |c: ColumnDescPtr| {
            let length =
                (c.physical_type() == PhysicalType::FIXED_LEN_BYTE_ARRAY).then(|| c.type_length());
            (c.physical_type(), length, c.max_def_level(), c.max_rep_level())
        };
        let sound = |group: &RowGroupMetaData| statistics::can_carry_over(group.column(index));
        let fits = (&theirs.data_type, &theirs.optional) == (&ours.data_type, &ours.optional)
            && bytes(self.descriptor().column(index)) == bytes(layout.descriptor.column(wanted))
            && !self.is_legacy(index)
            && self.groups().iter().all(sound);
        fits.then_some(index)
    }

    /// What a writer needs in order to take over a chunk as its column `descriptor`.
    pub fn chunk_as(
        &self,
        group: usize,
        leaf: usize,
        descriptor: ColumnDescPtr,
    ) -> Result<ColumnCloseResult> {
        let (metadata, rows) = (self.arrow.metadata(), self.groups()[group].num_rows());
        let chunk = self.groups()[group].column(leaf);
        let mut builder = ColumnChunkMetaData::builder(descriptor)
            .set_compression_codec(chunk.compression_codec())
            .set_encodings_mask(*chunk.encodings_mask())
            .set_total_compressed_size(chunk.compressed_size())
            .set_total_uncompressed_size(chunk.uncompressed_size())
            .set_num_values(chunk.num_values())
            .set_data_page_offset(chunk.data_page_offset())
            .set_dictionary_page_offset(dictionary_offset(chunk));
        if let Some(statistics) = chunk.statistics() {
            builder = builder.set_statistics(statistics.clone());
        }
        if let Some(encodings) = chunk.page_encoding_stats() {
            builder = builder.set_page_encoding_stats(encodings.clone());
        }
        let column_index = metadata.column_index().and_then(|index| index.get(group)?.get(leaf));
        Ok(ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: rows as u64,
            metadata: builder.build()?,
            bloom_filter: None,
            column_index: column_index
                .filter(|index| !matches!(index, ColumnIndexMetaData::NONE))
                .cloned(),
            offset_index: metadata
                .offset_index()
                .and_then(|index| index.get(group)?.get(leaf))
                .cloned(),
        })
    }
}

/// Some writers say zero for a chunk that has no dictionary.
pub fn dictionary_offset(chunk: &ColumnChunkMetaData) -> Option<i64> {
    chunk.dictionary_page_offset().filter(|&offset| offset > 0)
}

/// A field whose id the table does not know gets a name that no column can have, unless it is one
/// that `keeps_name` for want of an id.
fn named_by_id(field: &FieldRef, names: &FieldNames, keeps_name: bool) -> FieldRef {
    let part = |part: &FieldRef| named_by_id(part, names, true);
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(part).collect()),
        DataType::List(item) => DataType::List(part(item)),
        DataType::Map(entries, sorted) => DataType::Map(part(entries), *sorted),
        other => other.clone(),
    };
    let name = match field.metadata().get(PARQUET_FIELD_ID_META_KEY) {
        Some(id) => names.get(id).cloned().unwrap_or_else(|| format!("\0{id}")),
        None if keeps_name => field.name().clone(),
        None => format!("\0{}", field.name()),
    };
    Arc::new(field.as_ref().clone().with_name(name).with_data_type(data_type))
}

fn int96_as_micros(field: &FieldRef, int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_as_micros(field, int96)).collect())
        }
        DataType::List(item) => DataType::List(int96_as_micros(item, int96)),
        DataType::Map(entries, sorted) => DataType::Map(int96_as_micros(entries, int96), *sorted),
        _ if int96.next() == Some(true) => timestamp(),
        other => other.clone(),
    };
    with_type(field, data_type)
}

/// Some old writers leave the file's total at zero, and the decoder then gives no rows.
fn with_true_total(metadata: ParquetMetaData) -> ParquetMetaData {
    let (file, groups) = (metadata.file_metadata(), metadata.row_groups());
    let total = groups.iter().fold(0, |sum: i64, group| sum.saturating_add(group.num_rows()));
    if file.num_rows() == total {
        return metadata;
    }
    let file = FileMetaData::new(
        file.version(),
        total,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaDataBuilder::new(file)
        .set_row_groups(groups.to_vec())
        .set_column_index(metadata.column_index().cloned())
        .set_offset_index(metadata.offset_index().cloned())
        .build()
}
