//! One value of any type, borrowed from its array, that compares as Spark compares.

use std::borrow::Cow;
use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;

use crate::limits::{MAX_GENERATED_LENGTH, MAX_REPEATED_BYTES};
use crate::{Error, Result};

/// The type is known to whoever holds the value, so types of one shape share a variant.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// An integer; or the days, microseconds or months of a date, timestamp or interval.
    Int(i64),
    Float(f64),
    /// The unscaled digits.
    Decimal(i128),
    Str(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Calendar(IntervalMonthDayNano),
    /// An array's elements, a struct's fields, or a map's entries as lists of two.
    List(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn read(array: &'a dyn Array, row: usize) -> Result<Self> {
        fn int<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array, row: usize) -> i64 {
            array.as_primitive::<T>().value(row).into()
        }
        Ok(match array.data_type() {
            _ if array.is_null(row) => Self::Null,
            DataType::Null => Self::Null,
            DataType::Boolean => array.as_boolean().value(row).into(),
            DataType::Int8 => int::<Int8Type>(array, row).into(),
            DataType::Int16 => int::<Int16Type>(array, row).into(),
            DataType::Int32 => int::<Int32Type>(array, row).into(),
            DataType::Int64 => int::<Int64Type>(array, row).into(),
            DataType::Date32 => int::<Date32Type>(array, row).into(),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                int::<TimestampMicrosecondType>(array, row).into()
            }
            DataType::Time64(TimeUnit::Nanosecond) => {
                int::<Time64NanosecondType>(array, row).into()
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                int::<DurationMicrosecondType>(array, row).into()
            }
            DataType::Interval(IntervalUnit::YearMonth) => {
                int::<IntervalYearMonthType>(array, row).into()
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                Self::Calendar(array.as_primitive::<IntervalMonthDayNanoType>().value(row))
            }
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
            DataType::Decimal128(..) => {
                Self::Decimal(array.as_primitive::<Decimal128Type>().value(row))
            }
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Self::read_list(list.values(), list.value_offsets(), row)?
            }
            DataType::Map(..) => {
                Self::read_list(array.as_map().entries(), array.as_map().value_offsets(), row)?
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter();
                fields.map(|field| Self::read(field, row)).collect::<Result<_>>()?
            }
            foreign => return Err(Error::lacking(format!("The Arrow type {foreign}"))),
        })
    }

    fn read_list(items: &'a dyn Array, offsets: &[i32], row: usize) -> Result<Self> {
        let offset = |row: usize| offsets.get(row).map_or(0, |offset| offset.as_usize());
        (offset(row)..offset(row + 1)).map(|item| Self::read(items, item)).collect()
    }

    pub fn pair(first: Self, second: Self) -> Self {
        Self::List(vec![first, second])
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Calendar(value) => Value::Calendar(value),
            Self::Str(text) => text.into_owned().into(),
            Self::Bytes(bytes) => bytes.into_owned().into(),
            Self::List(items) => items.into_iter().map(Self::into_owned).collect(),
        }
    }

    /// The bytes that the value holds once it is owned.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes().len() + self.list().iter().map(Self::size).sum::<usize>()
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    // Arguments are cast before a kernel sees them, so another variant here can only be NULL.

    pub fn int(&self) -> i64 {
        if let Self::Int(value) = self { *value } else { 0 }
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { 0.0 }
    }

    /// The digits of a decimal or an integer.
    pub fn digits(&self) -> i128 {
        if let Self::Decimal(value) = self { *value } else { self.int().into() }
    }

    pub fn str(&self) -> &str {
        if let Self::Str(text) = self { text } else { "" }
    }

    /// The bytes of a binary value or a string.
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.str().as_bytes() }
    }

    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// An element or field, which is NULL past the end.
    pub fn at(&self, index: usize) -> &Self {
        self.list().get(index).unwrap_or(&Value::Null)
    }
}

/// Refuses to make a string or an array of absurd length. A negative length is zero.
#[inline]
pub fn generated_length(length: i64) -> Result<usize> {
    let length = usize::try_from(length).unwrap_or(0);
    if length > MAX_GENERATED_LENGTH {
        let message =
            format!("A value of length {length} is past the limit, {MAX_GENERATED_LENGTH}.");
        return Err(Error::new("EXCEED_LIMIT_LENGTH", message));
    }
    Ok(length)
}

/// Refuses so many `copies` of so many `bytes`, before they are made, if they would be enormous.
#[inline]
pub fn check_repeats(copies: usize, bytes: usize) -> Result<()> {
    if copies.saturating_mul(bytes) <= MAX_REPEATED_BYTES {
        return Ok(());
    }
    let limit = MAX_REPEATED_BYTES >> 20;
    let message = format!("{copies} copies of {bytes} bytes are past a value's limit, {limit} MB.");
    Err(Error::new("EXCEED_LIMIT_LENGTH", message))
}

/// The one bit pattern of a float's class: all NaNs are equal, and so are both zeros.
#[inline]
pub fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

/// NULL is lowest and NaN is highest.
impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => canonical(*a).total_cmp(&canonical(*b)),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Str(a), Self::Str(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Calendar(a), Self::Calendar(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => other.is_null().cmp(&self.is_null()),
        }
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, String => Str);
value_from!(&'a str => Str, Vec<u8> => Bytes, &'a [u8] => Bytes);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Copies lists, but only borrows the strings in them.
impl<'a> From<&'a Value<'a>> for Value<'a> {
    fn from(value: &'a Value<'a>) -> Self {
        match value {
            Self::Str(text) => Self::Str(Cow::Borrowed(text)),
            Self::List(items) => items.iter().collect(),
            other => other.clone(),
        }
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
