//! Digests, and the hashes that Spark partitions by.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::call::{Call, Function, MANY};
use crate::Result;
use crate::types::kernel::{Column, Kernel};
use crate::types::value::{Value, canonical};
use crate::types::{self, TextBuffer, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("md5", 1, 1, |c| bytes(c)?.write(Utf8, digest::<Md5>)),
    ("sha1 sha", 1, 1, |c| bytes(c)?.write(Utf8, digest::<Sha1>)),
    ("sha2", 2, 2, |c| bytes(c)?.takes_at(1, &Int32)?.write(Utf8, sha2)),
    ("crc32", 1, 1, |c| bytes(c)?.compute(Int64, crc32fast::hash)),
    ("hash", 1, MANY, |c| hash(c, Int32, |bytes, seed| murmur3(bytes, seed as u32).into())),
    ("xxhash64", 1, MANY, |c| hash(c, Int64, xxh64)),
];

fn bytes(call: Call) -> Result<Call> {
    if call.kind(0) == Utf8 { Ok(call) } else { call.takes_at(0, &Binary) }
}

fn digest<D: Digest>(out: &mut TextBuffer, bytes: &[u8]) {
    out.push_hex(&D::digest(bytes), b'a');
}

fn sha2(out: &mut TextBuffer, bytes: &[u8], bits: i64) -> Option<()> {
    let digest = match bits {
        224 => digest::<Sha224>,
        0 | 256 => digest::<Sha256>,
        384 => digest::<Sha384>,
        512 => digest::<Sha512>,
        _ => return None,
    };
    digest(out, bytes);
    Some(())
}

const SEED: u64 = 42;

type Hash = fn(&[u8], u64) -> u64;

fn hash(call: Call, returns: DataType, hash: Hash) -> Result<Typed> {
    let row = types::structure(call.kinds().into_iter().map(|kind| ("", kind)));
    if types::contains(&row, types::is_variant) {
        return Err(call.mismatch("HASH_VARIANT_TYPE", "cannot take a variant"));
    }
    if !types::is_orderable(&row) {
        return Err(
            call.mismatch("HASH_MAP_TYPE", "cannot take a map, whose entries have no order")
        );
    }
    let kernel = Kernel::passing(call.name, returns, move |pass| {
        let columns = pass.batch.columns.iter().map(|it| Ok((Column::of(it)?, it.data_type())));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        pass.values(|row| {
            let next = |seed, (column, kind): &(Column, &DataType)| {
                Ok(chain(&column.value(row)?, kind, seed, hash))
            };
            columns.iter().try_fold(SEED, next).map(u64::cast_signed)
        })
    });
    call.apply(kernel.seeing_nulls().infallible())
}

/// Each value's hash seeds the next one's, and a NULL changes nothing.
fn chain(value: &Value, kind: &DataType, seed: u64, hash: Hash) -> u64 {
    match (value, kind) {
        (Value::Null, _) => seed,
        (Value::List(items), List(item)) => {
            items.iter().fold(seed, |seed, value| chain(value, item.data_type(), seed, hash))
        }
        (Value::List(values), Struct(fields)) => {
            let fields = values.iter().zip(fields);
            fields.fold(seed, |seed, (value, field)| chain(value, field.data_type(), seed, hash))
        }
        (Value::Bool(flag), _) => hash(&i32::from(*flag).to_le_bytes(), seed),
        (Value::Float(x), Float32) => hash(&(canonical(*x) as f32).to_le_bytes(), seed),
        (Value::Float(x), _) => hash(&canonical(*x).to_le_bytes(), seed),
        (Value::Decimal(digits), Decimal128(19.., _)) => {
            let bits = 128 - (digits ^ (digits >> 127)).leading_zeros() as usize;
            hash(digits.to_be_bytes().get(15 - bits / 8..).unwrap_or_default(), seed)
        }
        (Value::Int(x), _) if kind.primitive_width() < Some(8) => {
            hash(&(*x as i32).to_le_bytes(), seed)
        }
        (Value::Int(_) | Value::Decimal(_), _) => {
            hash(&(value.digits() as i64).to_le_bytes(), seed)
        }
        _ => hash(value.bytes(), seed),
    }
}

/// 32-bit MurmurHash3, except that Spark mixes each trailing byte as a whole, signed word.
pub fn murmur3(bytes: &[u8], seed: u32) -> u32 {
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

/// XXH64. `datafusion-spark` has it too, but feeds it other bytes than Spark for wide decimals.
fn xxh64(bytes: &[u8], seed: u64) -> u64 {
    const P1: u64 = 0x9e37_79b1_85eb_ca87;
    const P2: u64 = 0xc2b2_ae3d_27d4_eb4f;
    const P3: u64 = 0x1656_67b1_9e37_79f9;
    const P4: u64 = 0x85eb_ca77_c2b2_ae63;
    const P5: u64 = 0x27d4_eb2f_1656_67c5;
    let round = |lane: u64, word: u64| {
        lane.wrapping_add(word.wrapping_mul(P2)).rotate_left(31).wrapping_mul(P1)
    };
    let mix = |hash: u64, bits: u32, times: u64, plus: u64| {
        hash.rotate_left(bits).wrapping_mul(times).wrapping_add(plus)
    };

    let (stripes, rest) = bytes.as_chunks::<32>();
    let mut lanes =
        [P1.wrapping_add(P2), P2, 0, P1.wrapping_neg()].map(|lane| lane.wrapping_add(seed));
    for stripe in stripes {
        for (lane, word) in lanes.iter_mut().zip(stripe.as_chunks::<8>().0) {
            *lane = round(*lane, u64::from_le_bytes(*word));
        }
    }
    let joined =
        lanes.iter().zip([1, 7, 12, 18]).fold(0, |sum, (lane, bits)| mix(*lane, bits, 1, sum));
    let merged = lanes.iter().fold(joined, |hash, lane| mix(hash ^ round(0, *lane), 0, P1, P4));
    let hash = if stripes.is_empty() { seed.wrapping_add(P5) } else { merged };

    let (longs, rest) = rest.as_chunks::<8>();
    let (ints, rest) = rest.as_chunks::<4>();
    let hash = hash.wrapping_add(bytes.len() as u64);
    let hash =
        longs.iter().fold(hash, |h, word| mix(h ^ round(0, u64::from_le_bytes(*word)), 27, P1, P4));
    let ints = ints.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
    let hash = ints.fold(hash, |h, word| mix(h ^ word.wrapping_mul(P1), 23, P2, P3));
    let hash =
        rest.iter().fold(hash, |h, byte| mix(h ^ u64::from(*byte).wrapping_mul(P5), 11, P1, 0));
    let hash = (hash ^ (hash >> 33)).wrapping_mul(P2);
    let hash = (hash ^ (hash >> 29)).wrapping_mul(P3);
    hash ^ (hash >> 32)
}
