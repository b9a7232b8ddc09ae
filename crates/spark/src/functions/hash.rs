//! Digests, and the hashes that Spark partitions by.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::functions::crypto;
use datafusion_spark::function::hash as spark;

use super::call::{Call, Function, MANY};
use crate::error::Result;
use crate::types::value::{Value, canonical};
use crate::types::{self, Typed, normalize};

pub const FUNCTIONS: &[Function] = &[
    ("md5", 1, 1, |c| c.takes(&[Binary])?.native(crypto::md5(), Utf8)),
    ("sha1 sha", 1, 1, |c| c.takes(&[Binary])?.native(spark::sha1(), Utf8)),
    ("sha2", 2, 2, |c| c.takes(&[Binary, Int32])?.native(spark::sha2(), Utf8)),
    ("crc32", 1, 1, |c| c.takes(&[Binary])?.native(spark::crc32(), Int64)),
    ("xxhash64", 1, MANY, xxhash64),
    ("hash", 1, MANY, |c| {
        let row = types::structure(hashable(&c)?.into_iter().map(|kind| ("", kind)));
        c.map_nulls(Int32, move |r| Ok((murmur(r, &row, SEED) as i32).into()))
    }),
];

const SEED: u32 = 42;

fn hashable(call: &Call) -> Result<Vec<DataType>> {
    match call.kinds() {
        kinds if kinds.iter().all(types::is_orderable) => Ok(kinds),
        _ => Err(call.mismatch("HASH_MAP_TYPE", "cannot take a map, whose entries have no order")),
    }
}

fn xxhash64(call: Call) -> Result<Typed> {
    hashable(&call)?;
    call.with(call.args.iter().cloned().map(normalize).collect()).native(spark::xxhash64(), Int64)
}

/// Each value's hash seeds the next one's, and a NULL changes nothing.
fn murmur(value: &Value, kind: &DataType, seed: u32) -> u32 {
    match (value, kind) {
        (Value::Null, _) => seed,
        (Value::List(items), List(item)) => {
            items.iter().fold(seed, |seed, value| murmur(value, item.data_type(), seed))
        }
        (Value::List(values), Struct(fields)) => values
            .iter()
            .zip(fields)
            .fold(seed, |seed, (value, f)| murmur(value, f.data_type(), seed)),
        (Value::Bool(flag), _) => murmur3(&i32::from(*flag).to_le_bytes(), seed),
        (Value::Float(x), Float32) => murmur3(&(canonical(*x) as f32).to_le_bytes(), seed),
        (Value::Float(x), _) => murmur3(&canonical(*x).to_le_bytes(), seed),
        (Value::Decimal(digits), Decimal128(19.., _)) => {
            let bits = 128 - (digits ^ (digits >> 127)).leading_zeros() as usize;
            murmur3(digits.to_be_bytes().get(15 - bits / 8..).unwrap_or_default(), seed)
        }
        (Value::Int(x), _) if kind.primitive_width() < Some(8) => {
            murmur3(&(*x as i32).to_le_bytes(), seed)
        }
        (Value::Int(_) | Value::Decimal(_), _) => {
            murmur3(&(value.digits() as i64).to_le_bytes(), seed)
        }
        _ => murmur3(value.bytes(), seed),
    }
}

/// 32-bit MurmurHash3, except that Spark mixes each trailing byte as a whole, signed word.
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words.iter().map(|word| u32::from_le_bytes(*word));
    let mixed = words.chain(tail.iter().map(|byte| *byte as i8 as u32)).fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let hash = mixed ^ bytes.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
