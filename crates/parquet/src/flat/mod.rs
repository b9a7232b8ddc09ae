//! A Parquet encoder for one leaf of a column, with Snappy, Zstandard or no codec. Encoding is most
//! of the time of most writes, and the general encoder spends it a value at a time, on levels,
//! copies and comparisons. The pages are ordinary version 1 pages, with statistics and a page index.
//!
//! A chunk starts with a dictionary if its first values repeat, and goes on without one if the
//! dictionary grows too large.

mod compress;
mod dictionary;
mod hybrid;
mod indexed;
mod levels;
mod pages;
mod picker;
mod reading;
mod values;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, BooleanBufferBuilder, Decimal128Array,
    UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::*;
use bayou_types::batch::column_size;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::schema::types::ColumnDescPtr;

use self::dictionary::Dictionary;
pub use self::indexed::Indexed;
pub use self::levels::{Shredded, shred};
use self::pages::{Pages, Written};
pub use self::picker::Picker;
pub use self::reading::{FlatChunk, mean_row_bytes};
use self::values::{Bounds, Number, Value, Wide};
use super::Chunk;
use crate::{Codec, Error, Result, limits};

pub struct FlatEncoder {
    pages: Pages,
    dictionary: Option<Dictionary>,
    /// Whether pages still go through the dictionary.
    is_indexing: bool,
    is_optional: bool,
    /// The open page: its rows, which of a flat column's have a value or else a nested one's levels,
    /// and the values as flags, plain bytes or indices.
    rows: usize,
    present: BooleanBufferBuilder,
    definition: Vec<u8>,
    repetition: Vec<u8>,
    values: usize,
    flags: BooleanBufferBuilder,
    plain: Vec<u8>,
    indices: Vec<u32>,
    bounds: Bounds,
}

impl FlatEncoder {
    pub fn encodes(data_type: &DataType, descriptor: &ColumnDescPtr, codec: Codec) -> bool {
        (Self::handles(data_type)
            || matches!(data_type, DataType::Boolean | DataType::Decimal128(..)))
            && compress::handles(codec)
            && u8::try_from(descriptor.max_def_level()).is_ok()
    }

    /// Whether our own readers take the type too.
    pub fn handles(data_type: &DataType) -> bool {
        use DataType::*;
        matches!(
            data_type,
            Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 | Utf8 | Binary
        ) || matches!(data_type, Timestamp(TimeUnit::Microsecond, _) | Decimal128(..=18, _))
    }

    pub fn new(descriptor: ColumnDescPtr, codec: Codec, with_dictionary: bool) -> Self {
        let with_dictionary =
            with_dictionary && descriptor.physical_type() != PhysicalType::BOOLEAN;
        Self {
            is_optional: descriptor.max_def_level() > 0,
            pages: Pages::new(descriptor, codec),
            dictionary: with_dictionary.then(Dictionary::default),
            is_indexing: with_dictionary,
            rows: 0,
            present: BooleanBufferBuilder::new(0),
            definition: Vec::new(),
            repetition: Vec::new(),
            values: 0,
            flags: BooleanBufferBuilder::new(0),
            plain: Vec::new(),
            indices: Vec::new(),
            bounds: Bounds::Empty,
        }
    }

    pub fn write(&mut self, values: &ArrayRef) -> Result<()> {
        if !self.is_optional && values.null_count() > 0 {
            return Err(Error::internal("a required column has a null"));
        }
        let (most, mut start) = (piece_rows(values), 0);
        while start < values.len() {
            let rows = (values.len() - start).min(most).min(limits::PAGE_ROWS - self.rows);
            self.append(&values.slice(start, rows))?;
            start += rows;
            self.end_piece(rows)?;
        }
        Ok(())
    }

    /// Takes a leaf of so many `rows` of a nested column, which are at most its [`piece_rows`].
    pub fn write_leaf(&mut self, (levels, values): &Shredded, rows: usize) -> Result<()> {
        self.definition.extend_from_slice(&levels.definition);
        self.repetition.extend_from_slice(&levels.repetition);
        if self.pages.physical_type() == PhysicalType::BYTE_ARRAY {
            *self.pages.text_bytes.get_or_insert(0) +=
                column_size(values) - values.len() * size_of::<i32>();
        }
        self.append_values(values)?;
        self.values += values.len() - values.null_count();
        self.end_piece(rows)
    }

    fn end_piece(&mut self, rows: usize) -> Result<()> {
        self.rows += rows;
        let is_full = self.is_indexing && self.dictionary_bytes() >= limits::PAGE_BYTES;
        let bytes = self.plain.len() + self.indices.len() + self.definition.len();
        if is_full || self.rows >= limits::PAGE_ROWS || bytes >= limits::PAGE_BYTES {
            self.close_page()?;
            self.is_indexing &= !is_full;
        }
        Ok(())
    }

    /// Encodes a whole chunk from indices. The new dictionary gets only the values that some row
    /// still has, so nothing erased lives on in it. `None` if it would grow too large.
    pub fn reindex(
        descriptor: ColumnDescPtr,
        codec: Codec,
        indexed: &Indexed,
    ) -> Result<Option<Chunk>> {
        let mut encoder = Self::new(descriptor, codec, true);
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
            (encoder.indices, encoder.rows) = (places, keys.len());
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
            (DataType::Decimal128(..), _) => self.wide(array.as_primitive()),
            (DataType::Boolean, _) => self.booleans(array.as_boolean()),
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

    fn wide(&mut self, array: &Decimal128Array) {
        let (length, mut ends) =
            (self.pages.descriptor().type_length() as usize, (i128::MAX, i128::MIN));
        for digits in array.iter().flatten() {
            ends = (ends.0.min(digits), ends.1.max(digits));
            match self.dictionary.as_mut().filter(|_| self.is_indexing) {
                Some(dictionary) => self.indices.push(dictionary.index_wide(Wide(digits, length))),
                None => Wide(digits, length).store(&mut self.plain),
            }
        }
        if ends.0 <= ends.1 {
            let [min, max] = [ends.0, ends.1].map(|digits| Value::Wide(Wide(digits, length)));
            self.bounds.cover(Bounds::Between(min, max));
        }
    }

    fn booleans(&mut self, array: &BooleanArray) {
        match array.nulls() {
            Some(nulls) => {
                nulls.valid_indices().for_each(|row| self.flags.append(array.value(row)))
            }
            None => self.flags.append_buffer(array.values()),
        }
        if array.null_count() < array.len() {
            let [min, max] = [array.false_count() == 0, array.true_count() > 0].map(Value::Boolean);
            self.bounds.cover(Bounds::Between(min, max));
        }
    }

    fn bytes(&mut self, array: &BinaryArray) {
        let mut range = values::Range::default();
        match self.dictionary.as_mut().filter(|_| self.is_indexing) {
            Some(dictionary) => {
                dictionary.index_bytes(array, &mut self.indices, |value| range.cover(value))
            }
            None => {
                self.plain.reserve(column_size(array));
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
        let (rows, present, mut head) =
            (std::mem::take(&mut self.rows), self.present.finish(), Vec::new());
        if rows == 0 {
            return Ok(());
        }
        let descriptor = self.pages.descriptor();
        let (slots, values) = match self.definition.len() {
            0 => (rows, present.count_set_bits()),
            slots => (slots, std::mem::take(&mut self.values)),
        };
        if !self.repetition.is_empty() {
            hybrid::levels(&self.repetition, descriptor.max_rep_level(), &mut head);
        }
        match self.definition.is_empty() {
            _ if !self.is_optional => {}
            true => hybrid::definition_levels(&present, &mut head),
            false => hybrid::levels(&self.definition, descriptor.max_def_level(), &mut head),
        }
        let encoding = match self.dictionary.as_ref().filter(|_| self.is_indexing) {
            Some(dictionary) => {
                hybrid::indices(&self.indices, dictionary.len(), &mut self.plain);
                Encoding::RLE_DICTIONARY
            }
            None => Encoding::PLAIN,
        };
        self.plain.extend_from_slice(self.flags.finish().values());
        self.plain.splice(..0, head);
        let bounds = std::mem::replace(&mut self.bounds, Bounds::Empty);
        self.pages
            .add(&self.plain, Written { encoding, rows, slots, nulls: slots - values, bounds })?;
        self.plain.clear();
        self.indices.clear();
        self.definition.clear();
        self.repetition.clear();
        Ok(())
    }
}

/// So few rows of a column that no page or dictionary runs far past its limit for them.
pub fn piece_rows(values: &ArrayRef) -> usize {
    let bytes_per_row = column_size(values) / values.len().max(1);
    (limits::PAGE_BYTES / 4 / bytes_per_row.max(1)).clamp(1, limits::BATCH_ROWS)
}
