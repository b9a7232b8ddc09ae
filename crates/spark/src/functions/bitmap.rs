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
        c.takes(&[Int64])?.map(Int64, |r| match r.at(0).int() {
            number @ 1.. => (1 + (number - 1) / BITS).into(),
            number => (number / BITS).into(),
        })
    }),
    ("bitmap_bit_position", 1, 1, |c| {
        c.takes(&[Int64])?.map(Int64, |r| match r.at(0).int() {
            number @ 1.. => ((number - 1) % BITS).into(),
            number => (-(number % BITS)).into(),
        })
    }),
    ("bitmap_count", 1, 1, |c| {
        let ones =
            |bytes: &[u8]| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>();
        c.takes(&[Binary])?.map(Int64, move |r| ones(r.at(0).bytes()).into())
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

fn merged(call: Call, modifiers: Modifiers, start: u8, op: fn(u8, u8) -> u8) -> Result<Typed> {
    reduce(call.takes(&[Binary])?, modifiers, move |rows| {
        let mut bitmap = vec![start; BYTES];
        for other in present(rows) {
            let padded = other.bytes().iter().chain(std::iter::repeat(&0));
            bitmap.iter_mut().zip(padded).for_each(|(own, other)| *own = op(*own, *other));
        }
        bitmap.into()
    })
}
