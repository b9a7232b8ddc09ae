//! Values as Parquet stores them, and the bounds of a page or a chunk.

use arrow::datatypes::ArrowNativeType;
use parquet::data_type::FixedLenByteArray;

use crate::limits;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Float(f32),
    Double(f64),
    Bytes(Vec<u8>),
    Wide(Wide),
}

/// The digits of a decimal that is too long for 64 bits, and how many bytes hold them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Wide(pub i128, pub usize);

impl Wide {
    #[inline]
    pub fn store(self, plain: &mut Vec<u8>) {
        // A copy of a fixed length is far quicker than one of the exact length.
        let unused = size_of::<i128>() - self.1;
        plain.extend_from_slice(&(self.0 << (8 * unused)).to_be_bytes());
        plain.truncate(plain.len() - unused);
    }
}

impl From<Wide> for FixedLenByteArray {
    fn from(wide: Wide) -> Self {
        Value::Wide(wide).into_bytes().into()
    }
}

#[derive(Clone, Debug)]
pub enum Bounds {
    /// There is no value.
    Empty,
    Between(Value, Value),
    /// There is a NaN, and bounds that leave it out would make readers skip it.
    Unknown,
}

impl Bounds {
    pub fn cover(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Unknown, _) | (_, Self::Empty) => {}
            (Self::Between(min, max), Self::Between(low, high)) => {
                if low < *min {
                    *min = low;
                }
                if high > *max {
                    *max = high;
                }
            }
            (_, other) => *self = other,
        }
    }

    /// The same, or wider, without long strings. `None` if there are none to store.
    pub fn shortened(&self, is_text: bool) -> Option<(Value, Value)> {
        let Self::Between(min, max) = self else { return None };
        let (Value::Bytes(min), Value::Bytes(max)) = (min, max) else {
            return Some((min.clone(), max.clone()));
        };
        Some((Value::Bytes(prefix(min, is_text).to_vec()), Value::Bytes(above(max, is_text))))
    }
}

fn prefix(value: &[u8], is_text: bool) -> &[u8] {
    let starts_character =
        |end: &usize| !is_text || value.get(*end).is_none_or(|byte| byte & 0xC0 != 0x80);
    &value[..(0..=value.len().min(limits::BOUND_BYTES)).rev().find(starts_character).unwrap_or(0)]
}

/// A short value that is no less than `value`; or, if there is none, that value itself.
fn above(value: &[u8], is_text: bool) -> Vec<u8> {
    let start = prefix(value, is_text);
    // In text, only an ASCII byte can be raised without spoiling a character.
    let ceiling = if is_text { 0x7F } else { 0xFF };
    match start.iter().rposition(|&byte| byte < ceiling).filter(|_| start.len() < value.len()) {
        Some(last) => start[..last].iter().copied().chain([start[last] + 1]).collect(),
        None => value.to_vec(),
    }
}

impl Value {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Boolean(value) => vec![value.into()],
            Self::Wide(Wide(digits, length)) => {
                digits.to_be_bytes()[size_of::<i128>() - length..].into()
            }
            Self::Int32(value) => value.to_le_bytes().into(),
            Self::Int64(value) => value.to_le_bytes().into(),
            Self::Float(value) => value.to_le_bytes().into(),
            Self::Double(value) => value.to_le_bytes().into(),
            Self::Bytes(value) => value,
        }
    }
}

pub trait Number: ArrowNativeType {
    /// Equal exactly when the stored bytes are, and near for integers that are near.
    fn bits(self) -> u64;

    fn bounds(values: &[Self]) -> Bounds;
}

macro_rules! integer {
    ($type:ty, $variant:ident) => {
        impl Number for $type {
            fn bits(self) -> u64 {
                self as u64
            }

            fn bounds(values: &[Self]) -> Bounds {
                let (min, max) =
                    values.iter().fold((Self::MAX, Self::MIN), |(min, max), &value| {
                        (min.min(value), max.max(value))
                    });
                if values.is_empty() {
                    Bounds::Empty
                } else {
                    Bounds::Between(Value::$variant(min), Value::$variant(max))
                }
            }
        }
    };
}

macro_rules! float {
    ($type:ty, $variant:ident) => {
        impl Number for $type {
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            fn bounds(values: &[Self]) -> Bounds {
                if values.iter().any(|value| value.is_nan()) {
                    return Bounds::Unknown;
                }
                let ends = (Self::INFINITY, Self::NEG_INFINITY);
                let (min, max) =
                    values.iter().fold(ends, |(min, max), &value| (min.min(value), max.max(value)));
                // Parquet wants a zero bound to cover both zeros.
                let (min, max) =
                    (if min == 0.0 { -0.0 } else { min }, if max == 0.0 { 0.0 } else { max });
                if values.is_empty() {
                    Bounds::Empty
                } else {
                    Bounds::Between(Value::$variant(min), Value::$variant(max))
                }
            }
        }
    };
}

integer!(i32, Int32);
integer!(i64, Int64);
float!(f32, Float);
float!(f64, Double);

/// The least and the greatest of some strings. Their first bytes nearly always decide.
#[derive(Default)]
pub struct Range<'a>(Option<(Keyed<'a>, Keyed<'a>)>);

type Keyed<'a> = (u64, &'a [u8]);

impl<'a> Range<'a> {
    #[inline]
    pub fn cover(&mut self, value: &'a [u8]) {
        let start = match value.first_chunk() {
            Some(start) => u64::from_be_bytes(*start),
            None => value
                .iter()
                .zip((0..8).rev())
                .map(|(&byte, place)| u64::from(byte) << (8 * place))
                .sum(),
        };
        let (min, max) = self.0.get_or_insert(((start, value), (start, value)));
        if start <= min.0 && (start, value) < *min {
            *min = (start, value);
        }
        if start >= max.0 && (start, value) > *max {
            *max = (start, value);
        }
    }

    pub fn ends(&self) -> Option<(&'a [u8], &'a [u8])> {
        self.0.map(|((_, min), (_, max))| (min, max))
    }
}
