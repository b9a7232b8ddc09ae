//! Reads some rows of a flat chunk. The general decoder converts the whole dictionary, and steps
//! through the rows that it skips. Here a value is found by its position and copied, so the cost is
//! little more than that of decompressing the pages that have a wanted row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::column::page::Page;

use super::reading::{
    FlatChunk, PageCursor, is_indexed, mean_row_bytes, next_bytes, parts, stored_values, typed,
};
use super::{Indexed, hybrid};

pub struct Picker {
    /// What a row may take: the longest value of the dictionary, or the mean of all.
    pub row_bytes: usize,
    pages: Pages,
    is_optional: bool,
    stored: PhysicalType,
    data_type: DataType,
    dictionary: Plain,
    /// The open page's own values, unless it goes through the dictionary.
    own: Option<Plain>,
    /// For each wanted row of that page, the place of its value, and how many have been given.
    places: Vec<u32>,
    given: usize,
}

/// The pages of a chunk that have wanted rows.
struct Pages {
    cursor: PageCursor,
    wanted: Arc<[usize]>,
    /// How many of those lie behind.
    passed: usize,
}

/// Values one after another.
#[derive(Default)]
struct Plain {
    bytes: Bytes,
    /// Where each starts, if they are byte arrays.
    starts: Vec<u32>,
}

impl Picker {
    /// `None` for a chunk that is left to the general decoder. The `wanted` rows ascend.
    pub fn new(chunk: &FlatChunk<'_>, wanted: &Arc<[usize]>) -> Option<Self> {
        use PhysicalType::{BYTE_ARRAY, DOUBLE, FLOAT, INT32, INT64};
        let (stored, is_optional) = (chunk.metadata.column_type(), chunk.is_optional());
        matches!(stored, INT32 | INT64 | FLOAT | DOUBLE | BYTE_ARRAY).then_some(())?;
        let pages = |chunk: &FlatChunk<'_>| {
            Some(Pages { cursor: chunk.pages()?, wanted: wanted.clone(), passed: 0 })
        };
        // The headers say how pages are encoded. Taken for uncompressed, a page costs nothing.
        let raw = chunk.metadata.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        let mut headers = pages(&FlatChunk { metadata: &raw.build().ok()?, ..*chunk })?;
        let mut has_indices = false;
        while headers.passed < wanted.len() {
            let (page, _) = headers.next()?;
            has_indices |= is_indexed(page.encoding());
            let has_other_levels = matches!(page, Page::DataPage { def_level_encoding, .. }
                if is_optional && def_level_encoding != Encoding::RLE);
            let is_known = is_indexed(page.encoding()) || page.encoding() == Encoding::PLAIN;
            (is_known && !has_other_levels).then_some(())?;
        }
        let (mut pages, mut dictionary) = (pages(chunk)?, Plain::default());
        if has_indices {
            let (bytes, count) = pages.cursor.dictionary()?;
            dictionary = Plain::new(bytes, count, stored)?;
        }
        let (data_type, places) = (chunk.data_type.clone(), Vec::new());
        let ends = dictionary.starts.iter().map(|at| *at as usize).chain([dictionary.bytes.len()]);
        let longest = ends.tuple_windows().map(|(start, end)| end - start).max().unwrap_or(0);
        Some(Self {
            row_bytes: longest.max(mean_row_bytes(chunk.metadata, chunk.rows)),
            pages,
            is_optional,
            stored,
            data_type,
            dictionary,
            own: None,
            places,
            given: 0,
        })
    }

    /// The values of the next `count` wanted rows. `None` if the chunk is corrupt.
    pub fn next(&mut self, count: usize) -> Option<ArrayRef> {
        let (mut bytes, mut ends, mut picked) = (Vec::new(), vec![0], Vec::with_capacity(count));
        while picked.len() < count {
            if self.given == self.places.len() {
                self.open_page()?;
            }
            let places = &self.places[self.given..];
            let places = &places[..places.len().min(count - picked.len())];
            let values = self.own.as_ref().unwrap_or(&self.dictionary);
            match width(self.stored) {
                None => values.append_bytes(places, &mut bytes, &mut ends)?,
                Some(4) => values.append_numbers::<4>(places, &mut bytes)?,
                Some(_) => values.append_numbers::<8>(places, &mut bytes)?,
            }
            picked.extend_from_slice(places);
            self.given += places.len();
        }
        let stored: ArrayRef = match width(self.stored) {
            Some(_) => stored_values(&bytes, count, self.stored)?,
            None => {
                let offsets = OffsetBuffer::new(ends.into());
                Arc::new(BinaryArray::try_new(offsets, bytes.into(), None).ok()?)
            }
        };
        let values = typed(&stored, &self.data_type)?;
        if !picked.contains(&Indexed::NULL) {
            return Some(values);
        }
        let nulls = BooleanBuffer::collect_bool(count, |row| picked[row] != Indexed::NULL);
        let values = values.to_data().into_builder().nulls(Some(NullBuffer::new(nulls)));
        values.build().ok().map(make_array)
    }

    fn open_page(&mut self) -> Option<()> {
        let (page, rows) = self.pages.next()?;
        let (nulls, values) = parts(&page, self.is_optional)?;
        let (mut places, count) =
            (among_values(rows, &nulls), page.num_values() - nulls.len() as u32);
        self.own = match is_indexed(page.encoding()) {
            true => {
                let (&width, indices) = values.split_first().unwrap_or((&0, &[]));
                hybrid::pick(indices, width.into(), &mut places)?;
                None
            }
            false => {
                Some(Plain::new(page.buffer().slice_ref(values), count as usize, self.stored)?)
            }
        };
        (self.places, self.given) = (places, 0);
        Some(())
    }
}

/// For each of `rows` its place among the rows that have a value.
fn among_values(mut rows: Vec<u32>, nulls: &[u32]) -> Vec<u32> {
    let mut before = 0;
    for row in rows.iter_mut().filter(|_| !nulls.is_empty()) {
        before += nulls[before..].iter().take_while(|null| **null < *row).count();
        *row = if nulls.get(before) == Some(row) { Indexed::NULL } else { *row - before as u32 };
    }
    rows
}

fn width(stored: PhysicalType) -> Option<usize> {
    match stored {
        PhysicalType::BYTE_ARRAY => None,
        PhysicalType::INT32 | PhysicalType::FLOAT => Some(4),
        _ => Some(8),
    }
}

impl Pages {
    /// The next data page that has wanted rows, and their places in it.
    fn next(&mut self) -> Option<(Page, Vec<u32>)> {
        let wanted = self.wanted.get(self.passed..)?;
        let (page, rows) = self.cursor.page_with(*wanted.first()?)?;
        let within = &wanted[..wanted.partition_point(|&row| row < rows.end)];
        self.passed += within.len();
        Some((page, within.iter().map(|row| (row - rows.start) as u32).collect()))
    }
}

impl Plain {
    fn new(bytes: Bytes, count: usize, stored: PhysicalType) -> Option<Self> {
        if let Some(width) = width(stored) {
            let length = count.checked_mul(width).filter(|&length| length <= bytes.len())?;
            return Some(Self { bytes: bytes.slice(..length), starts: Vec::new() });
        }
        let (mut rest, mut starts) = (&bytes[..], Vec::with_capacity(count.min(bytes.len() / 4)));
        for _ in 0..count {
            starts.push((bytes.len() - rest.len()) as u32);
            next_bytes(&mut rest)?;
        }
        Some(Self { bytes, starts })
    }

    fn append_numbers<const WIDTH: usize>(&self, places: &[u32], out: &mut Vec<u8>) -> Option<()> {
        let (numbers, start) = (self.bytes.as_chunks::<WIDTH>().0, out.len());
        out.resize(start + places.len() * WIDTH, 0);
        for (number, &place) in out[start..].as_chunks_mut().0.iter_mut().zip(places) {
            if place != Indexed::NULL {
                *number = *numbers.get(place as usize)?;
            }
        }
        Some(())
    }

    fn append_bytes(&self, places: &[u32], out: &mut Vec<u8>, ends: &mut Vec<i32>) -> Option<()> {
        for &place in places {
            if place != Indexed::NULL {
                let start = *self.starts.get(place as usize)? as usize;
                out.extend_from_slice(next_bytes(&mut &self.bytes[start..])?);
            }
            ends.push(out.len().try_into().ok()?);
        }
        Some(())
    }
}
