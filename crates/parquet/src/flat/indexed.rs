//! Reads a flat chunk whose pages all go through its dictionary, as that dictionary and its
//! indices. Rows can then be dropped or changed without the other values being looked at, and a
//! scan converts each distinct value once.
//!
//! Anything unexpected gives `None`: the general decoder takes over, and reports what is wrong.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::error::ArrowError;
use parquet::basic::PageType;

use super::hybrid;
use super::reading::{FlatChunk, is_indexed, parts, stored_values, typed};
use crate::limits::{PAGE_ROWS, ROW_GROUP_ROWS};

pub struct Indexed {
    pub values: ArrayRef,
    /// For each row, its place in `values`, or [`Indexed::NULL`].
    pub keys: Vec<u32>,
}

impl Indexed {
    pub const NULL: u32 = u32::MAX;

    /// The keys are those of `rows`.
    pub fn read(chunk: &FlatChunk<'_>, rows: Range<usize>) -> Option<Self> {
        let mut counts = chunk.metadata.page_encoding_stats().into_iter().flatten();
        if counts.any(|count| {
            count.page_type != PageType::DICTIONARY_PAGE && !is_indexed(count.encoding)
        }) {
            return None;
        }
        let mut pages = chunk.pages()?;
        let (plain, size) = pages.dictionary()?;
        let values = stored_values(&plain, size, chunk.metadata.column_type())?;
        let values = typed(&values, chunk.data_type)?;
        let mut keys =
            Vec::with_capacity(rows.len().min(ROW_GROUP_ROWS * 4) + rows.len().min(PAGE_ROWS));
        while keys.len() < rows.len() {
            let next = rows.start + keys.len();
            let (page, own) = pages.page_with(next).filter(|(it, _)| is_indexed(it.encoding()))?;
            let (nulls, indices) = parts(&page, chunk.is_optional())?;
            append_keys(&mut keys, own.len(), &nulls, indices, size)?;
            keys.drain(..next - own.start);
        }
        keys.truncate(rows.len());
        Some(Self { values, keys })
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
            // Any value will do under a null, and taking is quicker with none.
            None if has_nulls
                && self.values.data_type().is_primitive()
                && !self.values.is_empty() =>
            {
                let last = self.values.len() as u32 - 1;
                let keys = UInt32Array::from_iter_values(keys.iter().map(|key| last.min(*key)));
                let values = take(&self.values, &keys, None)?.into_data();
                values.into_builder().nulls(nulls).build().map(make_array)
            }
            _ => take(&self.values, &UInt32Array::new(keys.to_vec().into(), nulls), None),
        }
    }
}

/// Appends a page's `count` rows, whose indices must be less than `size`.
fn append_keys(
    keys: &mut Vec<u32>,
    count: usize,
    nulls: &[u32],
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
    if nulls.is_empty() {
        return read(count, keys);
    }
    let (mut found, start) = (Vec::new(), keys.len());
    read(count - nulls.len(), &mut found)?;
    let mut found = found.as_slice();
    for null in nulls {
        keys.extend_from_slice(found.split_off(..start + *null as usize - keys.len())?);
        keys.push(Indexed::NULL);
    }
    keys.extend_from_slice(found);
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
