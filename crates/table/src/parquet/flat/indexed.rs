//! Reads a flat chunk whose pages all go through its dictionary, as that dictionary and its
//! indices. Rows can then be dropped or changed without the other values being looked at, and a
//! scan converts each distinct value once.
//!
//! Anything unexpected gives `None`: the general decoder takes over, and reports what is wrong.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, PrimitiveArray, StringArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid;
use crate::parquet::Chunks;

pub struct Indexed {
    pub values: ArrayRef,
    /// For each row, its place in `values`, or [`Indexed::NULL`].
    pub keys: Vec<u32>,
}

impl Indexed {
    pub const NULL: u32 = u32::MAX;

    pub fn read(
        bytes: &Chunks,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        data_type: &DataType,
    ) -> Option<Self> {
        let is_indexed =
            |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        let mut counts = chunk.page_encoding_stats().into_iter().flatten();
        if counts.any(|count| {
            count.page_type != parquet::basic::PageType::DICTIONARY_PAGE
                && !is_indexed(count.encoding)
        }) {
            return None;
        }
        let mut pages =
            SerializedPageReader::new(Arc::new(bytes.clone()), chunk, rows, None).ok()?;
        let Page::DictionaryPage { buf, num_values, .. } = pages.next()?.ok()? else { return None };
        let values = dictionary(&buf, num_values as usize, chunk.column_type(), data_type)?;
        let (is_optional, mut keys) = (
            chunk.column_descr().max_def_level() > 0,
            Vec::with_capacity(rows.min(crate::limits::ROW_GROUP_ROWS)),
        );
        for page in pages {
            let page = page.ok().filter(|page| is_indexed(page.encoding()))?;
            let (levels, indices) = match &page {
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
            let count =
                Some(page.num_values() as usize).filter(|count| keys.len() + count <= rows)?;
            append_keys(&mut keys, count, is_optional.then_some(levels), indices, values.len())?;
        }
        (keys.len() == rows).then_some(Self { values, keys })
    }

    /// The values of these rows.
    pub fn gather(&self, rows: Range<usize>) -> Result<ArrayRef, ArrowError> {
        let keys = self
            .keys
            .get(rows)
            .ok_or_else(|| ArrowError::ParquetError("a chunk has too few rows".into()))?;
        let has_nulls = keys.contains(&Self::NULL);
        let nulls = has_nulls.then(|| {
            NullBuffer::new(BooleanBuffer::collect_bool(keys.len(), |row| keys[row] != Self::NULL))
        });
        match self.values.as_string_opt::<i32>().filter(|texts| texts.len() <= keys.len()) {
            Some(flags) if !has_nulls && flags.offsets().lengths().all(|length| length == 1) => {
                let letters = &flags.value_data()[flags.offsets()[0] as usize..];
                let letter = |&key: &u32| letters.get(key as usize).copied().unwrap_or_default();
                let bytes: Vec<_> = keys.iter().map(letter).collect();
                let offsets = OffsetBuffer::from_repeated_length(1, keys.len());
                Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), None)?))
            }
            Some(texts) if texts.offsets().lengths().all(|length| length <= SHORT) => {
                short_texts(texts, keys, nulls)
            }
            _ => take(&self.values, &UInt32Array::new(keys.to_vec().into(), nulls), None),
        }
    }
}

/// Appends a page's `count` rows, whose indices must be less than `size`.
fn append_keys(
    keys: &mut Vec<u32>,
    count: usize,
    levels: Option<&[u8]>,
    indices: &[u8],
    size: usize,
) -> Option<()> {
    let (&width, indices) = indices.split_first().unwrap_or((&0, &[]));
    let read = |count, into: &mut Vec<u32>| {
        hybrid::read(indices, width.into(), count, into)?;
        let size = u32::try_from(size).ok()?;
        into[into.len() - count..]
            .iter()
            .fold(true, |fits, &index| fits & (index < size))
            .then_some(())
    };
    let Some(levels) = levels.filter(|levels| !hybrid::is_all_ones(levels, count)) else {
        return read(count, keys);
    };
    let (mut present, mut found) = (Vec::new(), Vec::new());
    hybrid::read(levels, 1, count, &mut present)?;
    read(present.iter().filter(|&&level| level == 1).count(), &mut found)?;
    let mut found = found.into_iter();
    keys.extend(
        present
            .into_iter()
            .map(|level| if level == 1 { found.next() } else { None }.unwrap_or(Indexed::NULL)),
    );
    Some(())
}

const SHORT: usize = 32;

/// Copies a fixed number of bytes for each row, which is far quicker than the exact number.
fn short_texts(
    texts: &StringArray,
    keys: &[u32],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    let pad = |text: &str| {
        let mut padded = [0; SHORT];
        padded[..text.len()].copy_from_slice(text.as_bytes());
        (padded, text.len())
    };
    let padded: Vec<_> = texts.iter().flatten().map(pad).collect();
    let length = |&key: &u32| padded.get(key as usize).map_or(0, |(_, length)| *length);
    let offsets = OffsetBuffer::<i32>::from_lengths(keys.iter().map(length));
    let size = offsets.last().map_or(0, |&end| end as usize);
    let mut bytes = vec![0; size + SHORT];
    for (&key, &start) in keys.iter().zip(offsets.iter()) {
        if let Some((text, _)) = padded.get(key as usize) {
            bytes[start as usize..][..SHORT].copy_from_slice(text);
        }
    }
    bytes.truncate(size);
    Ok(Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?))
}

fn dictionary(
    mut plain: &[u8],
    count: usize,
    stored: PhysicalType,
    data_type: &DataType,
) -> Option<ArrayRef> {
    let array = match stored {
        PhysicalType::INT32 => numbers::<Int32Type, 4>(plain, count, i32::from_le_bytes),
        PhysicalType::INT64 => numbers::<Int64Type, 8>(plain, count, i64::from_le_bytes),
        PhysicalType::FLOAT => numbers::<Float32Type, 4>(plain, count, f32::from_le_bytes),
        PhysicalType::DOUBLE => numbers::<Float64Type, 8>(plain, count, f64::from_le_bytes),
        PhysicalType::BYTE_ARRAY => {
            let mut next = || {
                let (length, rest) = plain.split_first_chunk()?;
                let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                plain = rest;
                Some(value)
            };
            Arc::new(BinaryArray::from_vec((0..count).map(|_| next()).collect::<Option<_>>()?))
        }
        _ => return None,
    };
    let typed: ArrayRef = match data_type {
        DataType::Decimal128(..) => {
            let unscaled = cast(&array, &DataType::Int64).ok()?;
            Arc::new(
                unscaled
                    .as_primitive::<Int64Type>()
                    .unary::<_, Decimal128Type>(i128::from)
                    .with_data_type(data_type.clone()),
            )
        }
        _ => cast(&array, data_type).ok()?,
    };
    (typed.len() == count && typed.null_count() == 0).then_some(typed)
}

fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
    plain: &[u8],
    count: usize,
    number: fn([u8; WIDTH]) -> T::Native,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_iter_values(
        plain.as_chunks().0.iter().take(count).copied().map(number),
    ))
}
