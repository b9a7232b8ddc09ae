//! Parquet's variant encoding: a dictionary of field names, and a value that refers to it.
//!
//! A value's first byte has its kind in the low two bits, and details in the other six. An array
//! or object then has a count, the ids of its field names, offsets, and the values they point to.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use indexmap::IndexSet;

use super::Variant;
use crate::limits::{MAX_NESTING, MAX_VARIANT_BYTES};
use crate::types::value::Value;
use crate::types::{TIMESTAMP_NTZ, timestamp};
use crate::{Error, Result};

const VERSION: u8 = 1;
const PRIMITIVE: u8 = 0;
const SHORT_STRING: u8 = 1;
const OBJECT: u8 = 2;
const ARRAY: u8 = 3;

impl Variant {
    pub fn decode(stored: &Value) -> Result<Self> {
        let value = stored.at(0).bytes();
        let decoded = names(stored.at(1).bytes())
            .and_then(|names| Decoder { names, budget: value.len() }.value(value, 0));
        decoded.ok_or_else(|| {
            let message = "A variant is damaged, nests too deep, or holds a type that Spark lacks.";
            Error::new("MALFORMED_VARIANT", message)
        })
    }

    pub fn encode(&self) -> Result<Value<'static>> {
        let mut names = IndexSet::new();
        let value = encode(self, &mut names);
        let size = width(names.iter().map(|name| name.len()).sum::<usize>().max(names.len()));
        let mut metadata = vec![VERSION | (size - 1) << 6];
        put(&mut metadata, names.len(), size);
        put_parts(&mut metadata, names.as_slice().iter().map(|name| name.as_bytes()), size);
        if value.len().max(metadata.len()) > MAX_VARIANT_BYTES {
            let message = format!("A variant can take at most {MAX_VARIANT_BYTES} bytes.");
            return Err(Error::new("VARIANT_SIZE_LIMIT", message));
        }
        Ok(Value::pair(value.into(), metadata.into()))
    }
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self, size: u8) -> Option<usize> {
        Some(self.take(size.into())?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    fn signed(&mut self, size: u8) -> Option<i128> {
        let (last, rest) = self.take(size.into())?.split_last()?;
        Some(rest.iter().rfold(last.cast_signed().into(), |sum, byte| sum << 8 | i128::from(*byte)))
    }

    fn numbers(&mut self, count: usize, size: u8) -> Option<Vec<usize>> {
        (0..count).map(|_| self.unsigned(size)).collect()
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        self.unsigned(4).and_then(|length| self.take(length))
    }
}

fn names(metadata: &[u8]) -> Option<Vec<&str>> {
    let mut bytes = Bytes(metadata);
    let size = (bytes.byte().filter(|header| header & 15 == VERSION)? >> 6) + 1;
    let count = bytes.unsigned(size)?;
    let offsets = bytes.numbers(count.checked_add(1)?, size)?;
    let spans = offsets.iter().zip(offsets.iter().skip(1));
    spans.map(|(start, end)| str::from_utf8(bytes.0.get(*start..*end)?).ok()).collect()
}

struct Decoder<'a> {
    names: Vec<&'a str>,
    /// No two values share a byte, so offsets that say otherwise run this out.
    budget: usize,
}

impl Decoder<'_> {
    fn value(&mut self, bytes: &[u8], depth: usize) -> Option<Variant> {
        let mut bytes = Bytes(bytes);
        let header = bytes.byte().filter(|_| depth <= MAX_NESTING)?;
        let (details, available) = (header >> 2, bytes.0.len());
        let count_size = |is_large: u8| if is_large & 1 == 1 { 4 } else { 1 };
        let value = match header & 3 {
            PRIMITIVE => primitive(details, &mut bytes)?,
            SHORT_STRING => string(bytes.take(details.into())?)?,
            OBJECT => {
                let count = bytes.unsigned(count_size(details >> 4))?;
                let ids = bytes.numbers(count, (details >> 2 & 3) + 1)?;
                let values = self.items(&mut bytes, count, (details & 3) + 1, depth)?;
                let member = |(id, value): (usize, _)| Some(((*self.names.get(id)?).into(), value));
                Variant::Object(ids.into_iter().zip(values).map(member).collect::<Option<_>>()?)
            }
            _ => {
                let count = bytes.unsigned(count_size(details >> 2))?;
                Variant::Array(self.items(&mut bytes, count, (details & 3) + 1, depth)?)
            }
        };
        self.budget = self.budget.checked_sub(1 + available - bytes.0.len())?;
        Some(value)
    }

    fn items(
        &mut self,
        bytes: &mut Bytes,
        count: usize,
        size: u8,
        depth: usize,
    ) -> Option<Vec<Variant>> {
        let offsets = bytes.numbers(count.checked_add(1)?, size)?;
        offsets.iter().take(count).map(|at| self.value(bytes.0.get(*at..)?, depth + 1)).collect()
    }
}

fn string(bytes: &[u8]) -> Option<Variant> {
    Some(Variant::Scalar(str::from_utf8(bytes).ok()?.to_owned().into(), Utf8))
}

fn primitive(kind: u8, bytes: &mut Bytes) -> Option<Variant> {
    let int = |number: i128, kind| Some(Variant::Scalar(Value::Int(number.try_into().ok()?), kind));
    let float = |number: f64, kind| Some(Variant::Scalar(number.into(), kind));
    match kind {
        0 => Some(Variant::Null),
        1 | 2 => Some(Variant::Scalar((kind == 1).into(), Boolean)),
        3..=6 => int(bytes.signed(1 << (kind - 3))?, Int64),
        7 => float(f64::from_le_bytes(bytes.take(8)?.try_into().ok()?), Float64),
        8..=10 => {
            let scale = bytes.byte().filter(|scale| *scale <= 38)?.cast_signed();
            Some(Variant::decimal(bytes.signed(4 << (kind - 8))?, scale))
        }
        11 => int(bytes.signed(4)?, Date32),
        12 => int(bytes.signed(8)?, timestamp()),
        13 => int(bytes.signed(8)?, TIMESTAMP_NTZ),
        14 => float(f32::from_le_bytes(bytes.take(4)?.try_into().ok()?).into(), Float32),
        15 => Some(Variant::Scalar(bytes.counted()?.to_vec().into(), Binary)),
        16 => string(bytes.counted()?),
        20 => string(uuid::Uuid::from_slice(bytes.take(16)?).ok()?.to_string().as_bytes()),
        _ => None,
    }
}

/// How many bytes a number up to `most` takes.
fn width(most: usize) -> u8 {
    (1..4).find(|size| most >> (8 * size) == 0).unwrap_or(4)
}

fn put(out: &mut Vec<u8>, number: usize, size: u8) {
    out.extend(number.to_le_bytes().iter().take(size.into()));
}

/// Writes where each part starts and the last one ends, and then the parts.
fn put_parts<'a>(out: &mut Vec<u8>, parts: impl Iterator<Item = &'a [u8]> + Clone, size: u8) {
    let mut end = 0;
    put(out, end, size);
    for part in parts.clone() {
        end += part.len();
        put(out, end, size);
    }
    out.extend(parts.flatten());
}

fn encode<'a>(variant: &'a Variant, names: &mut IndexSet<&'a str>) -> Vec<u8> {
    match variant {
        Variant::Null => vec![PRIMITIVE],
        Variant::Scalar(value, data_type) => scalar(value, data_type),
        Variant::Array(items) => {
            container(None, &items.iter().map(|item| encode(item, names)).collect::<Vec<_>>())
        }
        Variant::Object(members) => {
            let ids: Vec<_> = members.keys().map(|name| names.insert_full(name).0).collect();
            let values: Vec<_> = members.values().map(|value| encode(value, names)).collect();
            container(Some(&ids), &values)
        }
    }
}

fn container(ids: Option<&[usize]>, values: &[Vec<u8>]) -> Vec<u8> {
    let (is_large, size) = (values.len() > 255, width(values.iter().map(Vec::len).sum()));
    let id_size = width(ids.into_iter().flatten().copied().max().unwrap_or(0));
    let (kind, details) = match ids {
        Some(_) => (OBJECT, u8::from(is_large) << 4 | (id_size - 1) << 2),
        None => (ARRAY, u8::from(is_large) << 2),
    };
    let mut out = vec![(details | (size - 1)) << 2 | kind];
    put(&mut out, values.len(), if is_large { 4 } else { 1 });
    ids.into_iter().flatten().for_each(|id| put(&mut out, *id, id_size));
    put_parts(&mut out, values.iter().map(Vec::as_slice), size);
    out
}

fn scalar(value: &Value, data_type: &DataType) -> Vec<u8> {
    let primitive = |kind: u8, rest: &[u8]| [&[kind << 2 | PRIMITIVE], rest].concat();
    let number = |size: u8| value.digits().to_le_bytes()[..size.into()].to_vec();
    let counted = || [&(value.bytes().len() as u32).to_le_bytes(), value.bytes()].concat();
    match data_type {
        Boolean => primitive(if value.is_true() { 1 } else { 2 }, &[]),
        Float64 => primitive(7, &value.float().to_le_bytes()),
        Float32 => primitive(14, &(value.float() as f32).to_le_bytes()),
        Decimal128(_, scale) => {
            let holds = |digits: u32| {
                value.digits().unsigned_abs() < 10_u128.pow(digits) && *scale <= digits as i8
            };
            let step = u8::from(!holds(9)) + u8::from(!holds(18));
            primitive(8 + step, &[vec![scale.cast_unsigned()], number(4 << step)].concat())
        }
        Date32 => primitive(11, &number(4)),
        Timestamp(_, zone) => primitive(if zone.is_some() { 12 } else { 13 }, &number(8)),
        Binary => primitive(15, &counted()),
        Utf8 => match value.bytes().len() {
            length @ ..64 => [&[(length as u8) << 2 | SHORT_STRING], value.bytes()].concat(),
            _ => primitive(16, &counted()),
        },
        _ => {
            let holds = |step: &u8| matches!(value.int() >> ((8 << step) - 1), 0 | -1);
            let step = (0..3).find(holds).unwrap_or(3);
            primitive(3 + step, &number(1 << step))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Zone;

    fn json(value: &[u8], metadata: &[u8]) -> Result<String> {
        Variant::decode(&Value::pair(value.into(), metadata.into()))?.to_json(Zone::UTC)
    }

    #[test]
    fn the_bytes_are_those_of_the_specification() {
        let stored = Variant::from_json(r#"{"b":-2,"a":["x"]}"#).unwrap().encode().unwrap();
        assert_eq!(stored.at(1).bytes(), b"\x01\x02\x00\x01\x02ab");
        assert_eq!(stored.at(0).bytes(), [2, 2, 0, 1, 0, 6, 8, 3, 1, 0, 2, 5, b'x', 12, 0xfe]);
    }

    #[test]
    fn damaged_bytes_never_panic_and_cut_ones_are_refused() {
        let text = r#"{"":[1,2.5,1e3,null,true,{"k":"v"}],"n":12345678901234567890}"#;
        let stored = Variant::from_json(text).unwrap().encode().unwrap();
        let (value, metadata) = (stored.at(0).bytes(), stored.at(1).bytes());
        for at in 0..value.len() {
            assert_eq!(json(&value[..at], metadata).unwrap_err().class, "MALFORMED_VARIANT");
            for byte in 0..=255 {
                let mut damaged = value.to_vec();
                damaged[at] = byte;
                let _ = json(&damaged, metadata);
            }
        }
    }

    #[test]
    fn offsets_cannot_make_a_few_bytes_into_a_huge_value() {
        let doubling = [[ARRAY, 2, 0, 0, 0].repeat(100), vec![0]].concat();
        assert_eq!(json(&doubling, &[1, 0, 0]).unwrap_err().class, "MALFORMED_VARIANT");
    }
}
