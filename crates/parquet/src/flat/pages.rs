//! Compresses a chunk's pages, and keeps what the footer and the page index say of them.

use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{
    BoundaryOrder, Compression, ConvertedType, Encoding, PageType, Type as PhysicalType,
};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::values::{Bounds, Value};
use crate::{Chunk, Result};

pub struct Pages {
    descriptor: ColumnDescPtr,
    snappy: snap::raw::Encoder,
    compressed: Vec<u8>,
    /// The data pages, each after its header.
    bytes: Vec<u8>,
    uncompressed_size: usize,
    written: Vec<Written>,
}

struct Written {
    size: usize,
    encoding: Encoding,
    rows: usize,
    nulls: usize,
    bounds: Bounds,
}

impl Pages {
    pub fn new(descriptor: ColumnDescPtr) -> Self {
        Self {
            descriptor,
            snappy: snap::raw::Encoder::new(),
            compressed: Vec::new(),
            bytes: Vec::new(),
            uncompressed_size: 0,
            written: Vec::new(),
        }
    }

    pub fn physical_type(&self) -> PhysicalType {
        self.descriptor.physical_type()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn add(
        &mut self,
        body: &[u8],
        encoding: Encoding,
        rows: usize,
        nulls: usize,
        bounds: Bounds,
    ) -> Result<()> {
        let (def_level_encoding, rep_level_encoding, num_values) =
            (Encoding::RLE, Encoding::RLE, rows as u32);
        let size = self.write(body, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })?;
        self.written.push(Written { size, encoding, rows, nulls, bounds });
        Ok(())
    }

    /// Appends a page to `bytes`, and returns its size there.
    fn write(&mut self, body: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<usize> {
        self.compressed
            .resize(self.compressed.len().max(snap::raw::max_compress_len(body.len())), 0);
        let size = self
            .snappy
            .compress(body, &mut self.compressed)
            .map_err(|error| ParquetError::External(error.into()))?;
        let page =
            CompressedPage::new(page(Bytes::copy_from_slice(&self.compressed[..size])), body.len());
        let mut sink = TrackedWrite::new(&mut self.bytes);
        let written = SerializedPageWriter::new(&mut sink).write_page(page)?;
        sink.into_inner()?;
        self.uncompressed_size += written.uncompressed_size;
        Ok(written.compressed_size)
    }

    /// The chunk, with the `dictionary` of these plain bytes and this many values before its pages.
    pub fn finish(mut self, dictionary: Option<(&[u8], usize)>) -> Result<Chunk> {
        let data = std::mem::take(&mut self.bytes);
        let mut counts = Vec::new();
        if let Some((plain, size)) = dictionary {
            self.write(plain, |buf| Page::DictionaryPage {
                buf,
                num_values: size as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?;
            counts.push(PageEncodingStats {
                page_type: PageType::DICTIONARY_PAGE,
                encoding: Encoding::PLAIN,
                count: 1,
            });
        }
        let runs = self.written.iter().map(|page| page.encoding).dedup_with_count();
        counts.extend(runs.map(|(count, encoding)| PageEncodingStats {
            page_type: PageType::DATA_PAGE,
            encoding,
            count: count as i32,
        }));

        let (mut offsets, mut offset) = (OffsetIndexBuilder::new(), self.bytes.len());
        for page in &self.written {
            offsets.append_offset_and_size(offset as i64, page.size as i32);
            offsets.append_row_count(page.rows as i64);
            offset += page.size;
        }
        let rows: usize = self.written.iter().map(|page| page.rows).sum();
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(Compression::SNAPPY)
            .set_encodings(
                counts.iter().map(|count| count.encoding).chain([Encoding::RLE]).unique().collect(),
            )
            .set_page_encoding_stats(counts)
            .set_total_compressed_size(offset as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64)
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(dictionary.map(|_| 0))
            .set_data_page_offset(self.bytes.len() as i64)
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
        Chunk::encoded(&[&self.bytes, &data], close)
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
