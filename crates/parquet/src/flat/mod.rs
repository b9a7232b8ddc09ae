//! A Parquet encoder for the common case: a top-level column of numbers, dates, times, small
//! decimals or strings, with Snappy. Encoding is most of the time of most writes, and the general
//! encoder spends it a value at a time, on levels, copies and comparisons that such a column does
//! not need. The pages are ordinary version 1 pages, with statistics and a page index.
//!
//! A chunk starts with a dictionary if its first values repeat, and goes on without one if the
//! dictionary grows too large.

mod dictionary;
mod hybrid;
mod indexed;
mod pages;
mod picker;
mod reading;
mod values;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::*;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::schema::types::ColumnDescPtr;

use self::dictionary::Dictionary;
pub use self::indexed::Indexed;
use self::pages::Pages;
pub use self::picker::Picker;
pub use self::reading::{FlatChunk, mean_row_bytes};
use self::values::{Bounds, Number, Value};
use super::Chunk;
use crate::{Error, Result, limits};

pub struct FlatEncoder {
    pages: Pages,
    dictionary: Option<Dictionary>,
    /// Whether pages still go through the dictionary.
    is_indexing: bool,
    is_optional: bool,
    /// The open page: which rows have a value, and those values as plain bytes or as indices.
    present: BooleanBufferBuilder,
    plain: Vec<u8>,
    indices: Vec<u32>,
    bounds: Bounds,
}

impl FlatEncoder {
    pub fn handles(data_type: &DataType) -> bool {
        use DataType::*;
        matches!(
            data_type,
            Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 | Utf8 | Binary
        ) || matches!(data_type, Timestamp(TimeUnit::Microsecond, _) | Decimal128(..=18, _))
    }

    pub fn new(descriptor: ColumnDescPtr, with_dictionary: bool) -> Self {
        Self {
            is_optional: descriptor.max_def_level() > 0,
            pages: Pages::new(descriptor),
            dictionary: with_dictionary.then(Dictionary::default),
            is_indexing: with_dictionary,
            present: BooleanBufferBuilder::new(0),
            plain: Vec::new(),
            indices: Vec::new(),
            bounds: Bounds::Empty,
        }
    }

    pub fn write(&mut self, values: &ArrayRef) -> Result<()> {
        if !self.is_optional && values.null_count() > 0 {
            return Err(Error::internal("a required column has a null"));
        }
        // Pieces are small enough that no page or dictionary runs far past its limit.
        let bytes_per_row = values.to_data().get_slice_memory_size()? / values.len().max(1);
        let most = (limits::PAGE_BYTES / 4 / bytes_per_row.max(1)).max(1);
        let mut start = 0;
        while start < values.len() {
            let rows = (values.len() - start).min(most).min(limits::PAGE_ROWS - self.present.len());
            self.append(&values.slice(start, rows))?;
            start += rows;
            let is_full = self.is_indexing && self.dictionary_bytes() >= limits::PAGE_BYTES;
            if is_full
                || self.present.len() == limits::PAGE_ROWS
                || self.plain.len() >= limits::PAGE_BYTES
            {
                self.close_page()?;
                self.is_indexing &= !is_full;
            }
        }
        Ok(())
    }

    /// Encodes a whole chunk from indices. The new dictionary gets only the values that some row
    /// still has, so nothing erased lives on in it. `None` if it would grow too large.
    pub fn reindex(descriptor: ColumnDescPtr, indexed: &Indexed) -> Result<Option<Chunk>> {
        let mut encoder = Self::new(descriptor, true);
        // For each old index, the last page that had it, and its place among that page's values.
        let mut seen = vec![(u32::MAX, 0); indexed.values.len()];
        for (keys, page) in indexed.keys.chunks(limits::PAGE_ROWS).zip(0..) {
            let mut distinct = Vec::new();
            let place = |&key: &u32| match seen.get_mut(key as usize) {
                Some((last, place)) => {
                    if *last != page {
                        (*last, *place) = (page, distinct.len() as u32);
                        distinct.push(key);
                    }
                    *place
                }
                None => Indexed::NULL,
            };
            let mut places: Vec<_> = keys.iter().map(place).collect();
            if places.contains(&Indexed::NULL) {
                places.retain(|&place| place != Indexed::NULL);
            }
            encoder.append_values(&take(&indexed.values, &UInt32Array::from(distinct), None)?)?;
            if encoder.dictionary_bytes() > limits::PAGE_BYTES
                || (places.len() < keys.len() && !encoder.is_optional)
            {
                return Ok(None);
            }
            places.iter_mut().for_each(|place| *place = encoder.indices[*place as usize]);
            match places.len() == keys.len() {
                true => encoder.present.append_n(keys.len(), true),
                false => {
                    encoder.present.append_buffer(&BooleanBuffer::collect_bool(keys.len(), |row| {
                        keys[row] != Indexed::NULL
                    }))
                }
            }
            encoder.indices = places;
            encoder.close_page()?;
        }
        encoder.finish().map(Some)
    }

    fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |dictionary| dictionary.plain().len())
    }

    pub fn estimated_bytes(&self) -> usize {
        self.pages.len() + self.plain.len() + self.dictionary_bytes()
    }

    pub fn finish(mut self) -> Result<Chunk> {
        self.close_page()?;
        self.pages.finish(
            self.dictionary.as_ref().map(|dictionary| (dictionary.plain(), dictionary.len())),
        )
    }

    fn append(&mut self, array: &ArrayRef) -> Result<()> {
        match array.nulls() {
            Some(nulls) => self.present.append_buffer(nulls.inner()),
            None => self.present.append_n(array.len(), true),
        }
        self.append_values(array)
    }

    fn append_values(&mut self, array: &ArrayRef) -> Result<()> {
        // A decimal's precision keeps it within the integer that Parquet stores it in.
        match (array.data_type(), self.pages.physical_type()) {
            (DataType::Int8, _) => self.numbers::<Int8Type, _>(array, i32::from),
            (DataType::Int16, _) => self.numbers::<Int16Type, _>(array, i32::from),
            (DataType::Int32, _) => self.numbers::<Int32Type, _>(array, |value| value),
            (DataType::Date32, _) => self.numbers::<Date32Type, _>(array, |value| value),
            (DataType::Int64, _) => self.numbers::<Int64Type, _>(array, |value| value),
            (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
                self.numbers::<TimestampMicrosecondType, _>(array, |value| value)
            }
            (DataType::Float32, _) => self.numbers::<Float32Type, _>(array, |value| value),
            (DataType::Float64, _) => self.numbers::<Float64Type, _>(array, |value| value),
            (DataType::Decimal128(..), PhysicalType::INT32) => {
                self.numbers::<Decimal128Type, _>(array, |value| value as i32)
            }
            (DataType::Decimal128(..), PhysicalType::INT64) => {
                self.numbers::<Decimal128Type, _>(array, |value| value as i64)
            }
            (DataType::Utf8, _) => self.bytes(&array.as_string::<i32>().clone().into()),
            (DataType::Binary, _) => self.bytes(array.as_binary()),
            (other, _) => return Err(Error::internal(format!("{other} is not a flat type"))),
        }
        Ok(())
    }

    fn numbers<T: ArrowPrimitiveType, N: Number>(
        &mut self,
        array: &ArrayRef,
        stored: impl Fn(T::Native) -> N,
    ) {
        let array = array.as_primitive::<T>();
        let values: Vec<N> = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => nulls.valid_indices().map(|row| stored(array.value(row))).collect(),
            None => array.values().iter().map(|&value| stored(value)).collect(),
        };
        self.bounds.cover(N::bounds(&values));
        match self.dictionary.as_mut().filter(|_| self.is_indexing) {
            Some(dictionary) => dictionary.index_numbers(&values, &mut self.indices),
            None => self.plain.extend_from_slice(values.to_byte_slice()),
        }
    }

    fn bytes(&mut self, array: &BinaryArray) {
        let mut range = values::Range::default();
        match self.dictionary.as_mut().filter(|_| self.is_indexing) {
            Some(dictionary) => {
                dictionary.index_bytes(array, &mut self.indices, |value| range.cover(value))
            }
            None => {
                for value in array.iter().flatten() {
                    self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
                    self.plain.extend_from_slice(value);
                    range.cover(value);
                }
            }
        }
        let bounds = range
            .ends()
            .map(|(min, max)| Bounds::Between(Value::Bytes(min.into()), Value::Bytes(max.into())));
        self.bounds.cover(bounds.unwrap_or(Bounds::Empty));
    }

    fn close_page(&mut self) -> Result<()> {
        let (present, mut body) = (
            self.present.finish(),
            Vec::with_capacity(self.plain.len() + self.indices.len() * 2 + 64),
        );
        if present.is_empty() {
            return Ok(());
        }
        if self.is_optional {
            hybrid::definition_levels(&present, &mut body);
        }
        let encoding = match self.dictionary.as_ref().filter(|_| self.is_indexing) {
            Some(dictionary) => {
                hybrid::indices(&self.indices, dictionary.len(), &mut body);
                Encoding::RLE_DICTIONARY
            }
            None => {
                body.extend_from_slice(&self.plain);
                Encoding::PLAIN
            }
        };
        self.plain.clear();
        self.indices.clear();
        let (nulls, bounds) = (
            present.len() - present.count_set_bits(),
            std::mem::replace(&mut self.bounds, Bounds::Empty),
        );
        self.pages.add(&body, encoding, present.len(), nulls, bounds)
    }
}
