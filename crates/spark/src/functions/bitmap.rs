//! Bitmaps, for counting distinct integers in buckets.

use arrow::datatypes::DataType::*;

use super::Modifiers;
use super::aggregate::{Aggregate, gather_set, present, reduce};
use super::call::{Call, Function};
use crate::types::Typed;
use crate::{Error, Result};

const BYTES: usize = 4096;
const BITS: i64 = 8 * BYTES as i64;

pub const FUNCTIONS: &[Function] = &[
    ("bitmap_bucket_number", 1, 1, |c| {
        c.takes(&[Int64])?.compute(Int64, |number: i64| match number {
            1.. => 1 + (number - 1) / BITS,
            _ => number / BITS,
        })
    }),
    ("bitmap_bit_position", 1, 1, |c| {
        c.takes(&[Int64])?.compute(Int64, |number: i64| match number {
            1.. => (number - 1) % BITS,
            _ => -(number % BITS),
        })
    }),
    ("bitmap_count", 1, 1, |c| {
        let ones =
            |bytes: &[u8]| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>();
        c.takes(&[Binary])?.compute(Int64, ones)
    }),
];

pub const AGGREGATES: &[Aggregate] = &[
    ("bitmap_construct_agg", 1, 1, |c, m| {
        gather_set(c.takes(&[Int64])?, m, Binary, |rows| {
            let mut bitmap = vec![0_u8; BYTES];
            for position in present(rows).map(|position| position.int()) {
                let byte = usize::try_from(position).ok().and_then(|at| bitmap.get_mut(at / 8));
                *byte.ok_or_else(|| {
                    let message = format!("A bitmap has bits 0 to {}, not {position}.", BITS - 1);
                    Error::new("INVALID_BITMAP_POSITION", message)
                })? |= 1 << (position % 8);
            }
            Ok(bitmap.into())
        })
    }),
    ("bitmap_or_agg", 1, 1, |c, m| merged(c, m, 0, |a, b| a | b)),
    ("bitmap_and_agg", 1, 1, |c, m| merged(c, m, u8::MAX, |a, b| a & b)),
];

fn merged(
    call: Call,
    modifiers: Modifiers,
    start: u8,
    op: impl Fn(u8, u8) -> u8 + Copy + Send + Sync + 'static,
) -> Result<Typed> {
    reduce(call.takes(&[Binary])?, modifiers, move |rows| {
        let mut bitmap = vec![start; BYTES];
        for other in present(rows) {
            let (own, rest) = bitmap.split_at_mut(other.bytes().len().min(BYTES));
            own.iter_mut().zip(other.bytes()).for_each(|(own, other)| *own = op(*own, *other));
            rest.iter_mut().for_each(|own| *own = op(*own, 0));
        }
        bitmap.into()
    })
}
