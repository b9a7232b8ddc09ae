//! Numbers the distinct values of a chunk in the order that they come.

use std::hash::BuildHasher;

use arrow::array::{Array, BinaryArray};
use arrow::datatypes::ToByteSlice;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use super::values::{Number, Wide};

/// Slots in the cache that stands before the hash tables.
const RECENT: usize = 1 << 12;

pub struct Dictionary {
    /// The values, as the dictionary's page holds them.
    plain: Vec<u8>,
    /// For each value, the last call of `index_bytes` that saw it.
    seen: Vec<u32>,
    calls: u32,
    /// Numbers, and strings short enough to be taken as one.
    short: HashMap<u64, u32>,
    /// The last key to fall in each slot, and its index plus one.
    recent: Box<[(u64, u32); RECENT]>,
    /// Longer strings: the index, and the range in `plain`.
    long: HashTable<(u32, usize, usize)>,
    hasher: DefaultHashBuilder,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            plain: Vec::new(),
            seen: Vec::new(),
            calls: 0,
            short: HashMap::default(),
            recent: Box::new([(0, 0); RECENT]),
            long: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }
}

impl Dictionary {
    pub fn plain(&self) -> &[u8] {
        &self.plain
    }

    pub fn len(&self) -> usize {
        self.seen.len()
    }

    pub fn index_numbers<N: Number>(&mut self, values: &[N], indices: &mut Vec<u32>) {
        let index = |value: &N| {
            self.index_short(value.bits(), |plain| plain.extend_from_slice(value.to_byte_slice()))
        };
        indices.extend(values.iter().map(index));
    }

    #[inline]
    pub fn index_wide(&mut self, value: Wide) -> u32 {
        match i64::try_from(value.0) {
            Ok(short) => self.index_short(short.bits(), |plain| value.store(plain)),
            Err(_) => self
                .index_long(&value.0.to_be_bytes()[size_of::<i128>() - value.1..], |plain| {
                    value.store(plain)
                }),
        }
    }

    /// Calls `distinct` once for each of the array's different values.
    pub fn index_bytes<'a>(
        &mut self,
        array: &'a BinaryArray,
        indices: &mut Vec<u32>,
        mut distinct: impl FnMut(&'a [u8]),
    ) {
        self.calls += 1;
        indices.reserve(array.len());
        let (data, nulls) = (array.value_data(), array.nulls());
        for (row, ends) in array.value_offsets().windows(2).enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let (start, end) = (ends[0] as usize, ends[1] as usize);
            let value = &data[start..end];
            let index = match short_key(&data[start..], value.len()) {
                Some(key) => self.index_short(key, |plain| push_bytes(plain, value)),
                None => self.index_long(value, |plain| push_bytes(plain, value)),
            };
            if std::mem::replace(&mut self.seen[index as usize], self.calls) != self.calls {
                distinct(value);
            }
            indices.push(index);
        }
    }

    #[inline]
    fn index_short(&mut self, key: u64, store: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let slot = &mut self.recent
            [(key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - RECENT.ilog2())) as usize];
        if slot.0 != key || slot.1 == 0 {
            let index = *self.short.entry(key).or_insert_with(|| {
                store(&mut self.plain);
                self.seen.push(0);
                self.seen.len() as u32 - 1
            });
            *slot = (key, index + 1);
        }
        slot.1 - 1
    }

    /// What `store` adds ends in the `value`.
    fn index_long(&mut self, value: &[u8], store: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let (plain, hasher) = (&mut self.plain, &self.hasher);
        let hash = hasher.hash_one(value);
        if let Some(&(index, ..)) =
            self.long.find(hash, |&(_, start, end)| plain[start..end] == *value)
        {
            return index;
        }
        store(plain);
        let entry = (self.seen.len() as u32, plain.len() - value.len(), plain.len());
        self.long
            .insert_unique(hash, entry, |&(_, start, end)| hasher.hash_one(&plain[start..end]));
        self.seen.push(0);
        entry.0
    }
}

/// The first `length` bytes of `from` and that length, as one number, if they fit.
#[inline]
fn short_key(from: &[u8], length: usize) -> Option<u64> {
    let bytes = match from.first_chunk() {
        _ if length >= 8 => return None,
        Some(word) => u64::from_le_bytes(*word) & ((1 << (8 * length)) - 1),
        None => from[..length].iter().rev().fold(0, |key, &byte| key << 8 | u64::from(byte)),
    };
    Some(bytes | (length as u64) << 56)
}

fn push_bytes(plain: &mut Vec<u8>, value: &[u8]) {
    plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
    plain.extend_from_slice(value);
}
