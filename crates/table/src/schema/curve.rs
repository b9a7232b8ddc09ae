//! The Z curve. A sample cuts each column into ranges with about as many rows each, so that skew
//! and type do not matter. A row's key interleaves the bits of its range numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Schema};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use serde::{Deserialize, Serialize};

use crate::limits;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Curve(Vec<Ranges>);

/// One column's ranges. Values are compared in Arrow's row format, by the 16 bytes that follow
/// the `prefix` which the whole sample shares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Ranges {
    prefix: Vec<u8>,
    starts: Vec<u128>,
}

fn converter(data_type: &DataType) -> Result<RowConverter, ArrowError> {
    RowConverter::new(vec![SortField::new(data_type.clone())])
}

impl Curve {
    pub fn through(sample: &[RecordBatch], schema: &Schema) -> Result<Self, ArrowError> {
        let mut columns = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let converter = converter(field.data_type())?;
            let mut values = converter.empty_rows(0, 0);
            for batch in sample {
                converter.append(&mut values, &batch.columns()[index..=index])?;
            }
            columns.push(Ranges::new(&values));
        }
        Ok(Self(columns))
    }

    /// How many of a key's low bits are in use.
    pub fn key_bits(&self) -> u32 {
        (self.column_bits() * self.0.len()) as u32
    }

    fn column_bits(&self) -> usize {
        limits::ZORDER_RANGE_BITS.min(u64::BITS as usize / self.0.len().max(1))
    }

    pub fn keys(&self, columns: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
        let (width, bits) = (self.0.len(), self.column_bits());
        let spread = |number: u64| (0..bits).map(|bit| (number >> bit & 1) << (bit * width)).sum();
        let spread: Vec<u64> = (0..1 << bits).map(spread).collect();
        let mut keys = vec![0u64; columns.first().map_or(0, |column| column.len())];
        for (ranges, values) in self.0.iter().zip(columns) {
            for (key, number) in keys.iter_mut().zip(ranges.numbers(values.clone(), bits)?) {
                *key = *key << 1 | spread[number as usize];
            }
        }
        Ok(Arc::new(UInt64Array::from(keys)))
    }
}

impl Ranges {
    fn new(sample: &Rows) -> Self {
        // A null is the only value whose first byte is zero.
        let values = || sample.iter().map(|row| row.data()).filter(|row| row.first() != Some(&0));
        let (least, greatest) =
            (values().min().unwrap_or_default(), values().max().unwrap_or_default());
        let prefix =
            least.iter().zip(greatest).take_while(|(a, b)| a == b).map(|(byte, _)| *byte).collect();
        let mut ranges = Self { prefix, starts: Vec::new() };
        let mut keys: Vec<_> = sample.iter().map(|row| ranges.key(row.data())).collect();
        keys.sort_unstable();
        ranges.starts = keys
            .iter()
            .copied()
            .step_by(keys.len().div_ceil(1 << limits::ZORDER_RANGE_BITS).max(1))
            .collect();
        ranges.starts.dedup();
        ranges
    }

    fn key(&self, row: &[u8]) -> u128 {
        match row.iter().zip(&self.prefix).find(|(a, b)| a != b) {
            Some((ours, shared)) => {
                if ours < shared {
                    0
                } else {
                    u128::MAX
                }
            }
            None => {
                let (rest, mut bytes) = (row.get(self.prefix.len()..).unwrap_or_default(), [0; 16]);
                let length = rest.len().min(bytes.len());
                bytes[..length].copy_from_slice(&rest[..length]);
                u128::from_be_bytes(bytes)
            }
        }
    }

    /// Each value's range, spread over `bits` bits however few ranges there are.
    fn numbers(&self, values: ArrayRef, bits: usize) -> Result<Vec<u64>, ArrowError> {
        // The search runs on the 64 bits in which the starts differ most. A null's key is zero.
        let mut known = self.starts.iter().copied().filter(|&start| start > 0);
        let (least, greatest) =
            (known.next().unwrap_or(1) - 1, self.starts.last().copied().unwrap_or(0).max(1));
        let shift = u64::BITS.saturating_sub((greatest - least).leading_zeros());
        let narrow = |key: u128| ((key.clamp(least, greatest) - least) >> shift) as u64;
        let mut starts: Vec<_> = self.starts.iter().copied().map(narrow).collect();
        let last = starts.len().saturating_sub(1);
        starts.resize(1 << limits::ZORDER_RANGE_BITS, u64::MAX);
        let rows = converter(values.data_type())?.convert_columns(&[values])?;
        let keys: Vec<_> = rows.iter().map(|row| narrow(self.key(row.data()))).collect();
        // Taking each step of the search for all keys at once leaves no load waiting on another.
        let mut ranges = vec![0; keys.len()];
        for step in (0..limits::ZORDER_RANGE_BITS).rev().map(|bit| 1 << bit) {
            for (range, &key) in ranges.iter_mut().zip(&keys) {
                *range += step * usize::from(starts[*range + step] <= key);
            }
        }
        let spread: Vec<_> =
            (0..=last).map(|range| ((range << bits) / (last + 1)) as u64).collect();
        Ok(ranges.into_iter().map(|range| spread[range.min(last)]).collect())
    }
}
