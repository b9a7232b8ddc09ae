//! What the two readers of a flat chunk share: its pages, their parts, and plain values as Arrow's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, PrimitiveArray};
use arrow::compute::cast;
use arrow::datatypes::*;
use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid;
use crate::Chunks;
use crate::chunks::unless_damaged;

/// The chunk of a flat column that needs no converting.
pub struct FlatChunk<'a> {
    pub bytes: &'a Chunks,
    pub metadata: &'a ColumnChunkMetaData,
    /// If there are any, only the dictionary and the pages that are read need be among the bytes.
    pub locations: Option<&'a [PageLocation]>,
    pub rows: usize,
    pub data_type: &'a DataType,
}

impl FlatChunk<'_> {
    pub(super) fn is_optional(&self) -> bool {
        self.metadata.column_descr().max_def_level() > 0
    }

    pub(super) fn pages(&self) -> Option<PageCursor> {
        let (bytes, locations) = (Arc::new(self.bytes.clone()), self.locations.map(<[_]>::to_vec));
        let reader = SerializedPageReader::new(bytes, self.metadata, self.rows, locations).ok()?;
        Some(PageCursor { reader, next_row: 0, rows: self.rows })
    }
}

pub struct PageCursor {
    reader: SerializedPageReader<Chunks>,
    next_row: usize,
    rows: usize,
}

impl PageCursor {
    fn peek(&mut self) -> Option<PageMetadata> {
        unless_damaged(|| self.reader.peek_next_page())?.ok()?
    }

    /// The plain bytes of the first page and how many values they are, if it is a dictionary.
    pub fn dictionary(&mut self) -> Option<(Bytes, usize)> {
        self.peek().filter(|next| next.is_dict)?;
        let Page::DictionaryPage { buf, num_values, .. } = self.reader.next()?.ok()? else {
            return None;
        };
        Some((buf, num_values as usize))
    }

    /// Skips to the page that has `row`, and gives all of its rows too.
    pub fn page_with(&mut self, row: usize) -> Option<(Page, Range<usize>)> {
        loop {
            let next = self.peek()?;
            let count = if next.is_dict { 0 } else { next.num_rows.or(next.num_levels)? };
            let start = self.next_row;
            self.next_row = start.checked_add(count).filter(|&end| end <= self.rows)?;
            if row < self.next_row {
                let page =
                    self.reader.next()?.ok().filter(|it| it.num_values() as usize == count)?;
                return Some((page, start..self.next_row));
            }
            self.reader.skip_next_page().ok()?;
        }
    }
}

pub fn mean_row_bytes(chunk: &ColumnChunkMetaData, rows: usize) -> usize {
    let bytes = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
    usize::try_from(bytes).unwrap_or(0) / rows.max(1)
}

pub fn is_indexed(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

/// The rows of a data page that have no value, and the bytes of the values.
pub fn parts(page: &Page, is_optional: bool) -> Option<(Vec<u32>, &[u8])> {
    let (levels, values) = match page {
        Page::DataPage { buf, .. } if !is_optional => (&[][..], &buf[..]),
        Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
            let (length, rest) = buf.split_first_chunk()?;
            rest.split_at_checked(u32::from_le_bytes(*length) as usize)?
        }
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len: 0, .. } => {
            buf.split_at_checked(*def_levels_byte_len as usize)?
        }
        _ => return None,
    };
    Some((hybrid::zeros(levels, if is_optional { page.num_values() as usize } else { 0 })?, values))
}

/// Cuts the first byte array from `plain`.
pub fn next_bytes<'a>(plain: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = plain.split_first_chunk()?;
    let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *plain = rest;
    Some(value)
}

/// The first `count` values of `plain`, as Parquet stores them.
pub fn stored_values(mut plain: &[u8], count: usize, stored: PhysicalType) -> Option<ArrayRef> {
    let array = match stored {
        PhysicalType::INT32 => numbers::<Int32Type, 4>(plain, count, i32::from_le_bytes),
        PhysicalType::INT64 => numbers::<Int64Type, 8>(plain, count, i64::from_le_bytes),
        PhysicalType::FLOAT => numbers::<Float32Type, 4>(plain, count, f32::from_le_bytes),
        PhysicalType::DOUBLE => numbers::<Float64Type, 8>(plain, count, f64::from_le_bytes),
        PhysicalType::BYTE_ARRAY => {
            let values = (0..count).map(|_| next_bytes(&mut plain)).collect::<Option<_>>()?;
            Arc::new(BinaryArray::from_vec(values))
        }
        _ => return None,
    };
    (array.len() == count).then_some(array)
}

fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
    plain: &[u8],
    count: usize,
    number: impl Fn([u8; WIDTH]) -> T::Native,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_iter_values(
        plain.as_chunks().0.iter().take(count).copied().map(number),
    ))
}

/// The `stored` values as a column has them, if all of them can be.
pub fn typed(stored: &ArrayRef, data_type: &DataType) -> Option<ArrayRef> {
    let typed: ArrayRef = match data_type {
        DataType::Decimal128(..) => {
            let unscaled = cast(stored, &DataType::Int64).ok()?;
            Arc::new(
                unscaled
                    .as_primitive::<Int64Type>()
                    .unary::<_, Decimal128Type>(i128::from)
                    .with_data_type(data_type.clone()),
            )
        }
        _ => cast(stored, data_type).ok()?,
    };
    (typed.null_count() == stored.null_count()).then_some(typed)
}
