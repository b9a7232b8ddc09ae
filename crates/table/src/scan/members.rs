//! A quick test of whether values may be among a join's keys.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};

use crate::Result;

/// The bits for each key: at most so many in an exact set, and at least so many for hashes.
const EXACT_BITS: usize = 64;
const HASHED_BITS: usize = 16;

/// A set of this many bits stays in the cache, however few keys it has.
const SMALL_BITS: usize = 1 << 20;

/// A bit for each whole number from `least` on if there is one, and else for each hash.
#[derive(Debug)]
pub struct Members {
    least: Option<i64>,
    words: Vec<u64>,
}

fn whole_numbers(values: &ArrayRef) -> Result<Option<Int64Array>> {
    let is_whole =
        values.data_type().is_signed_integer() || *values.data_type() == DataType::Date32;
    let numbers = is_whole.then(|| cast(values, &DataType::Int64)).transpose()?;
    Ok(numbers.map(|numbers| numbers.as_primitive::<Int64Type>().clone()))
}

impl Members {
    pub fn new(keys: &ArrayRef) -> Result<Self> {
        let bounds = whole_numbers(keys)?.and_then(|numbers| min(&numbers).zip(max(&numbers)));
        let room = (keys.len() * EXACT_BITS).max(SMALL_BITS) as u64;
        let (least, bits) = match bounds.filter(|(least, most)| least.abs_diff(*most) < room) {
            Some((least, most)) => (Some(least), least.abs_diff(most) as usize + 1),
            None => (None, (keys.len() * HASHED_BITS).max(SMALL_BITS / 8).next_power_of_two()),
        };
        let mut members = Self { least, words: vec![0; bits.div_ceil(64)] };
        for (row, bit) in members.bits(keys)?.into_iter().enumerate() {
            if keys.is_valid(row) {
                members.words[(bit / 64) as usize] |= 1 << (bit % 64);
            }
        }
        Ok(members)
    }

    /// The bit for each value, which may lie outside the set.
    fn bits(&self, values: &ArrayRef) -> Result<Vec<u64>> {
        if let Some(least) = self.least
            && let Some(numbers) = whole_numbers(values)?
        {
            return Ok(numbers.values().iter().map(|it| it.wrapping_sub(least) as u64).collect());
        }
        let (mut hashes, mask) = (vec![0; values.len()], self.words.len() as u64 * 64 - 1);
        create_hashes([values], &RandomState::with_seed(0), &mut hashes)?;
        hashes.iter_mut().for_each(|hash| *hash &= mask);
        Ok(hashes)
    }

    fn found<T: Copy>(&self, values: &[T], bit: impl Fn(T) -> u64) -> BooleanBuffer {
        let is_set = |value: &T| {
            let bit = bit(*value);
            self.words.get((bit / 64) as usize).unwrap_or(&0) >> (bit % 64) & 1
        };
        let word = |values: &[T]| values.iter().rev().fold(0, |word, it| word << 1 | is_set(it));
        let words: Vec<u64> = values.chunks(64).map(word).collect();
        BooleanBuffer::new(words.into(), 0, values.len())
    }

    /// True for every value that is a key, and for few others. `values` have the keys' type.
    pub fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let found = match self.least {
            Some(least) if let Some(small) = values.as_primitive_opt::<Int32Type>() => {
                self.found(small.values(), |it| i64::from(it).wrapping_sub(least) as u64)
            }
            Some(least) if let Some(numbers) = whole_numbers(values)? => {
                self.found(numbers.values(), |it| it.wrapping_sub(least) as u64)
            }
            _ => self.found(&self.bits(values)?, |bit| bit),
        };
        Ok(values.nulls().map_or(found.clone(), |present| &found & present.inner()))
    }
}
