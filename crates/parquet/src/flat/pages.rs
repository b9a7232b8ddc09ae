//! Compresses a chunk's pages, and keeps what the footer and the page index say of them.

use bayou_storage::pages;
use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{BoundaryOrder, ConvertedType, Encoding, PageType, Type as PhysicalType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::compress::compressed;
use super::values::{Bounds, Value};
use crate::{Chunk, Codec, Error, Result};

pub struct Pages {
    descriptor: ColumnDescPtr,
    codec: Codec,
    /// Each with its header.
    pages: Vec<Bytes>,
    size: usize,
    uncompressed_size: usize,
    written: Vec<Written>,
    /// The length of all the strings, by which a reader can size its batches.
    pub text_bytes: Option<usize>,
}

/// What a data page holds.
pub struct Written {
    pub encoding: Encoding,
    pub rows: usize,
    /// Its values and its nulls.
    pub slots: usize,
    pub nulls: usize,
    pub bounds: Bounds,
}

impl Pages {
    pub fn new(descriptor: ColumnDescPtr, codec: Codec) -> Self {
        let (pages, written) = Default::default();
        Self { descriptor, codec, pages, size: 0, uncompressed_size: 0, written, text_bytes: None }
    }

    pub fn descriptor(&self) -> &ColumnDescPtr {
        &self.descriptor
    }

    pub fn physical_type(&self) -> PhysicalType {
        self.descriptor.physical_type()
    }

    pub fn len(&self) -> usize {
        self.size
    }

    pub fn add(&mut self, body: &[u8], written: Written) -> Result<()> {
        let page = self.page(body, written.slots, Some(written.encoding))?;
        self.pages.push(page);
        self.written.push(written);
        Ok(())
    }

    fn page(&mut self, body: &[u8], values: usize, encoding: Option<Encoding>) -> Result<Bytes> {
        let page = |stored: &[u8]| {
            Some((
                pages::page(stored, body.len(), values, encoding.map(|it| it as i32))?,
                stored.len(),
            ))
        };
        let too_large =
            || Error::invalid("EXCEED_LIMIT_LENGTH", "One row's values would pass a page's 2 GiB.");
        let (page, stored) = compressed(self.codec, body, page)?.ok_or_else(too_large)?;
        self.size += page.len();
        self.uncompressed_size += page.len() - stored + body.len();
        Ok(page)
    }

    /// The chunk, with the `dictionary` of these plain bytes and this many values before its pages.
    pub fn finish(mut self, dictionary: Option<(&[u8], usize)>) -> Result<Chunk> {
        let first = dictionary.map(|(plain, size)| self.page(plain, size, None)).transpose()?;
        let mut counts = Vec::from_iter(first.as_ref().map(|_| PageEncodingStats {
            page_type: PageType::DICTIONARY_PAGE,
            encoding: Encoding::PLAIN,
            count: 1,
        }));
        let runs = self.written.iter().map(|page| page.encoding).dedup_with_count();
        counts.extend(runs.map(|(count, encoding)| PageEncodingStats {
            page_type: PageType::DATA_PAGE,
            encoding,
            count: count as i32,
        }));

        let start = first.as_ref().map_or(0, Bytes::len);
        let (mut offsets, mut offset) = (OffsetIndexBuilder::new(), start);
        for (page, written) in self.pages.iter().zip(&self.written) {
            offsets.append_offset_and_size(offset as i64, page.len() as i32);
            offsets.append_row_count(written.rows as i64);
            offset += page.len();
        }
        let rows: usize = self.written.iter().map(|page| page.rows).sum();
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(self.codec.compression())
            .set_encodings(
                counts.iter().map(|count| count.encoding).chain([Encoding::RLE]).unique().collect(),
            )
            .set_page_encoding_stats(counts)
            .set_total_compressed_size(offset as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_num_values(self.written.iter().map(|page| page.slots as i64).sum())
            .set_unencoded_byte_array_data_bytes(self.text_bytes.map(|bytes| bytes as i64))
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(start as i64)
            .set_statistics(self.statistics())
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: offset as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: self.column_index()?,
            offset_index: Some(offsets.build()),
        };
        Ok(Chunk::encoded(first.into_iter().chain(self.pages).collect(), close))
    }

    fn is_text(&self) -> bool {
        self.descriptor.converted_type() == ConvertedType::UTF8
    }

    fn statistics(&self) -> Statistics {
        let mut bounds = Bounds::Empty;
        self.written.iter().for_each(|page| bounds.cover(page.bounds.clone()));
        let nulls = Some(self.written.iter().map(|page| page.nulls as u64).sum());
        let stored = bounds.shortened(self.is_text());
        let exact = match (&bounds, &stored) {
            (Bounds::Between(min, max), Some((low, high))) => (min == low, max == high),
            _ => (false, false),
        };
        macro_rules! typed {
            ($statistics:ident, $value:ident) => {{
                let value = |value| {
                    if let Value::$value(value) = value { Some(value.into()) } else { None }
                };
                let (min, max) = stored.map_or((None, None), |(min, max)| (value(min), value(max)));
                let statistics = ValueStatistics::new(min, max, None, nulls, false);
                Statistics::$statistics(
                    statistics.with_min_is_exact(exact.0).with_max_is_exact(exact.1),
                )
            }};
        }
        match self.physical_type() {
            PhysicalType::BOOLEAN => typed!(Boolean, Boolean),
            PhysicalType::FIXED_LEN_BYTE_ARRAY => typed!(FixedLenByteArray, Wide),
            PhysicalType::INT32 => typed!(Int32, Int32),
            PhysicalType::INT64 => typed!(Int64, Int64),
            PhysicalType::FLOAT => typed!(Float, Float),
            PhysicalType::DOUBLE => typed!(Double, Double),
            _ => typed!(ByteArray, Bytes),
        }
    }

    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let (mut index, mut ends) = (ColumnIndexBuilder::new(self.physical_type()), Vec::new());
        for page in &self.written {
            match (page.bounds.shortened(self.is_text()), &page.bounds) {
                (Some((min, max)), _) => {
                    ends.push((min.clone(), max.clone()));
                    index.append(false, min.into_bytes(), max.into_bytes(), page.nulls as i64);
                }
                (None, Bounds::Unknown) => return Ok(None),
                (None, _) => index.append(true, Vec::new(), Vec::new(), page.nulls as i64),
            }
        }
        if ends.iter().tuple_windows().all(|(a, b)| a.0 <= b.0 && a.1 <= b.1) {
            index.set_boundary_order(BoundaryOrder::ASCENDING);
        }
        Ok(Some(index.build()?))
    }
}
