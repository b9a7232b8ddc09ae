//! Columns as the plain values that closures take and give.
//!
//! Types of one shape share a Rust type, as they share a variant of [`Value`]: every integer, date,
//! timestamp and simple interval is an `i64`, both floats are `f64`, and a decimal's digits are `i128`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray, make_array,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::types::value::Value;
use crate::{Error, Result};

/// The type of a closure's parameter.
pub trait Argument {
    type Value<'a>;
    type Column;
    const SEES_NULLS: bool = false;

    fn column(array: &ArrayRef) -> Result<Self::Column>;

    fn value(column: &Self::Column, row: usize) -> Self::Value<'_>;
}

/// A column, or a constant that stands for one.
pub struct Spread<C> {
    values: C,
    /// Turns each row into row 0 if there is no other.
    mask: usize,
}

impl<C> Spread<C> {
    pub fn new(values: C, length: usize) -> Self {
        Self { values, mask: if length == 1 { 0 } else { usize::MAX } }
    }

    #[inline]
    pub fn at(&self, row: usize) -> (&C, usize) {
        (&self.values, row & self.mask)
    }
}

fn misfit(data_type: &DataType) -> Error {
    Error::internal(format!("A function was not made for the type {data_type}."))
}

fn stored<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    let buffer = data.buffers().first().cloned();
    buffer.map(|it| ScalarBuffer::new(it, data.offset(), data.len())).unwrap_or_default()
}

fn widened<T: ArrowNativeType, W: ArrowNativeType + From<T>>(array: &ArrayRef) -> ScalarBuffer<W> {
    stored::<T>(array).iter().map(|value| W::from(*value)).collect()
}

fn is_whole(data_type: &DataType) -> bool {
    !data_type.is_floating() && data_type.primitive_width().is_some_and(|width| width <= 8)
}

macro_rules! number {
    ($type:ty, $($is_such:pat $(if $guard:expr)? => $read:expr),*) => {
        impl Argument for $type {
            type Value<'a> = Self;
            type Column = Spread<ScalarBuffer<Self>>;

            fn column(array: &ArrayRef) -> Result<Self::Column> {
                let values = match (array.data_type(), array.data_type().primitive_width()) {
                    (DataType::Null, _) => vec![Self::default()].into(),
                    $($is_such $(if $guard)? => $read(array),)*
                    (other, _) => return Err(misfit(other)),
                };
                let length = values.len();
                Ok(Spread::new(values, length))
            }

            #[inline]
            fn value(column: &Self::Column, row: usize) -> Self {
                let (values, row) = column.at(row);
                values[row]
            }
        }
    };
}

number!(f64, (DataType::Float32, _) => widened::<f32, _>, (DataType::Float64, _) => stored);
number!(i64,
    (_, Some(1)) => widened::<i8, _>,
    (_, Some(2)) => widened::<i16, _>,
    (kind, Some(4)) if is_whole(kind) => widened::<i32, _>,
    (kind, Some(8)) if is_whole(kind) => stored
);
number!(i128,
    (_, Some(1)) => widened::<i8, _>,
    (_, Some(2)) => widened::<i16, _>,
    (kind, Some(4)) if is_whole(kind) => widened::<i32, _>,
    (kind, Some(8)) if is_whole(kind) => widened::<i64, _>,
    (DataType::Decimal128(..), _) => stored
);

/// The array, or one NULL of `data_type` in place of an array without a type.
fn typed(array: &ArrayRef, data_type: &DataType) -> ArrayRef {
    if array.data_type().is_null() { new_null_array(data_type, 1) } else { Arc::clone(array) }
}

impl Argument for bool {
    type Value<'a> = Self;
    type Column = Spread<BooleanBuffer>;

    fn column(array: &ArrayRef) -> Result<Self::Column> {
        let array = typed(array, &DataType::Boolean);
        let flags = array.as_boolean_opt().ok_or_else(|| misfit(array.data_type()))?;
        Ok(Spread::new(flags.values().clone(), flags.len()))
    }

    #[inline]
    fn value(column: &Self::Column, row: usize) -> Self {
        let (flags, row) = column.at(row);
        flags.value(row)
    }
}

impl Argument for &str {
    type Value<'a> = &'a str;
    type Column = Spread<StringArray>;

    fn column(array: &ArrayRef) -> Result<Self::Column> {
        let array = typed(array, &DataType::Utf8);
        let texts = array.as_string_opt().ok_or_else(|| misfit(array.data_type()))?;
        Ok(Spread::new(texts.clone(), array.len()))
    }

    #[inline]
    fn value(column: &Self::Column, row: usize) -> &str {
        let (texts, row) = column.at(row);
        texts.value(row)
    }
}

/// A binary value, or the bytes of a string.
impl Argument for &[u8] {
    type Value<'a> = &'a [u8];
    type Column = Spread<BinaryArray>;

    fn column(array: &ArrayRef) -> Result<Self::Column> {
        let array = typed(array, &DataType::Binary);
        let of_texts = || array.as_string_opt().cloned().map(BinaryArray::from);
        let values = array.as_binary_opt().cloned().or_else(of_texts);
        Ok(Spread::new(values.ok_or_else(|| misfit(array.data_type()))?, array.len()))
    }

    #[inline]
    fn value(column: &Self::Column, row: usize) -> &[u8] {
        let (values, row) = column.at(row);
        values.value(row)
    }
}

/// A closure that takes one of these sees every row, so all of its parameters must be such.
impl<A: Argument> Argument for Option<A> {
    type Value<'a> = Option<A::Value<'a>>;
    type Column = (A::Column, Spread<Option<NullBuffer>>);
    const SEES_NULLS: bool = true;

    fn column(array: &ArrayRef) -> Result<Self::Column> {
        Ok((A::column(array)?, Spread::new(array.logical_nulls(), array.len())))
    }

    #[inline]
    fn value((values, nulls): &Self::Column, row: usize) -> Self::Value<'_> {
        let (nulls, at) = nulls.at(row);
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)).then(|| A::value(values, row))
    }
}

/// A column of any type, whose type has been looked at once for all of its values.
pub enum Column<'a> {
    Int(<Option<i64> as Argument>::Column),
    Float(<Option<f64> as Argument>::Column),
    Decimal(<Option<i128> as Argument>::Column),
    Str(<Option<&'static str> as Argument>::Column),
    Other(Spread<&'a ArrayRef>),
}

impl<'a> Column<'a> {
    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Utf8 => Self::Str(<Option<&str>>::column(array)?),
            DataType::Decimal128(..) => Self::Decimal(<Option<i128>>::column(array)?),
            DataType::Float32 | DataType::Float64 => Self::Float(<Option<f64>>::column(array)?),
            kind if is_whole(kind) => Self::Int(<Option<i64>>::column(array)?),
            _ => Self::Other(Spread::new(array, array.len())),
        })
    }

    #[inline]
    pub fn value(&self, row: usize) -> Result<Value<'_>> {
        Ok(match self {
            Self::Int(column) => <Option<i64>>::value(column, row).into(),
            Self::Float(column) => <Option<f64>>::value(column, row).into(),
            Self::Decimal(column) => <Option<i128>>::value(column, row).map(Value::Decimal).into(),
            Self::Str(column) => <Option<&str>>::value(column, row).into(),
            Self::Other(column) => {
                let (array, row) = column.at(row);
                return Value::read(array.as_ref(), row);
            }
        })
    }
}

/// What a closure gives for a row: a value, which may be in an `Option`, a `Result`, or both.
pub trait Outcome {
    type Value: Copy + Default;
    const CAN_FAIL: bool = false;

    fn settle(self) -> Result<Option<Self::Value>>;
}

macro_rules! outcome {
    ($($given:ty => $value:ty),*) => {$(
        impl Outcome for $given {
            type Value = $value;

            #[inline]
            fn settle(self) -> Result<Option<$value>> {
                Ok(Some(self as $value))
            }
        }
    )*};
}

outcome!(i64 => i64, i32 => i64, u32 => i64, usize => i64, i128 => i128, f64 => f64, bool => bool);

impl Outcome for () {
    type Value = ();

    #[inline]
    fn settle(self) -> Result<Option<()>> {
        Ok(Some(()))
    }
}

impl<T: Outcome> Outcome for Option<T> {
    type Value = T::Value;
    const CAN_FAIL: bool = T::CAN_FAIL;

    #[inline]
    fn settle(self) -> Result<Option<T::Value>> {
        self.map_or(Ok(None), T::settle)
    }
}

impl<T: Outcome> Outcome for Result<T> {
    type Value = T::Value;
    const CAN_FAIL: bool = true;

    #[inline]
    fn settle(self) -> Result<Option<T::Value>> {
        self?.settle()
    }
}

/// Values of a fixed width, which their maker has already checked to fit the column's type.
pub trait Stored: Sized {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, to: &DataType) -> Result<ArrayRef>;
}

fn primitive<T: ArrowNativeType>(
    values: Vec<T>,
    nulls: Option<NullBuffer>,
    to: &DataType,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(to.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

impl Stored for i64 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, to: &DataType) -> Result<ArrayRef> {
        match to.primitive_width() {
            Some(1) => primitive(values.iter().map(|it| *it as i8).collect(), nulls, to),
            Some(2) => primitive(values.iter().map(|it| *it as i16).collect(), nulls, to),
            Some(4) => primitive(values.iter().map(|it| *it as i32).collect(), nulls, to),
            Some(16) => primitive(values.iter().map(|it| i128::from(*it)).collect(), nulls, to),
            _ => primitive(values, nulls, to),
        }
    }
}

impl Stored for i128 {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, to: &DataType) -> Result<ArrayRef> {
        match to {
            DataType::Decimal128(..) => primitive(values, nulls, to),
            _ => i64::array(values.iter().map(|it| *it as i64).collect(), nulls, to),
        }
    }
}

impl Stored for f64 {
    fn array(mut values: Vec<Self>, nulls: Option<NullBuffer>, to: &DataType) -> Result<ArrayRef> {
        // The processor's own NaN has its sign bit set, which Arrow would sort lowest.
        values.iter_mut().for_each(|it| *it = if it.is_nan() { f64::NAN } else { *it });
        match to {
            DataType::Float32 => primitive(values.iter().map(|it| *it as f32).collect(), nulls, to),
            _ => primitive(values, nulls, to),
        }
    }
}

impl Stored for bool {
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>, _: &DataType) -> Result<ArrayRef> {
        let flags = BooleanBuffer::collect_bool(values.len(), |row| values[row]);
        Ok(Arc::new(BooleanArray::new(flags, nulls)))
    }
}
