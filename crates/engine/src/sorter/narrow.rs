//! Whole numbers in the fewest bytes that hold them, for rows that wait in memory.
//!
//! A decimal takes 16 bytes, and most need 4. Dates and timestamps count as whole numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};

/// A type whose values can be cut to any narrower one, and made again.
trait Whole: Copy + Into<i128> {
    fn cut(value: i128) -> Self;
}

macro_rules! whole {
    ($($native:ty),*) => {$(
        impl Whole for $native {
            fn cut(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}

whole!(i8, i16, i32, i64, i128);

/// Calls `$function` for the type of a column that can be narrowed, or gives `$column`.
macro_rules! for_type {
    ($data_type:expr, $function:ident($column:ident $(, $more:expr)?)) => {
        match $data_type {
            DataType::Int32 => $function::<Int32Type>($column $(, $more)?),
            DataType::Int64 => $function::<Int64Type>($column $(, $more)?),
            DataType::Date32 => $function::<Date32Type>($column $(, $more)?),
            DataType::Decimal128(..) => $function::<Decimal128Type>($column $(, $more)?),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                $function::<TimestampMicrosecondType>($column $(, $more)?)
            }
            _ => $column,
        }
    };
}

pub fn narrowed(column: ArrayRef) -> ArrayRef {
    for_type!(column.data_type(), narrowed_from(column))
}

/// The column that had this type before it was [`narrowed`], if it was.
pub fn widened(column: ArrayRef, data_type: &DataType) -> ArrayRef {
    match column.data_type() == data_type {
        true => column,
        false => for_type!(data_type, widened_to(column, data_type)),
    }
}

fn narrowed_from<T: ArrowPrimitiveType<Native: Whole>>(column: ArrayRef) -> ArrayRef {
    // Every bit that differs from its number's sign, in any number.
    let numbers = column.as_primitive::<T>().values().iter().map(|&number| number.into());
    let used = numbers.fold(0, |used: i128, number: i128| used | (number ^ (number >> 127)));
    match (129 - used.leading_zeros() as usize).div_ceil(8).next_power_of_two() {
        bytes if bytes >= size_of::<T::Native>() => column,
        1 => Arc::new(converted::<T, Int8Type>(&column)),
        2 => Arc::new(converted::<T, Int16Type>(&column)),
        4 => Arc::new(converted::<T, Int32Type>(&column)),
        _ => Arc::new(converted::<T, Int64Type>(&column)),
    }
}

fn widened_to<T: ArrowPrimitiveType<Native: Whole>>(column: ArrayRef, to: &DataType) -> ArrayRef {
    let wide = match column.data_type() {
        DataType::Int8 => converted::<Int8Type, T>(&column),
        DataType::Int16 => converted::<Int16Type, T>(&column),
        DataType::Int32 => converted::<Int32Type, T>(&column),
        DataType::Int64 => converted::<Int64Type, T>(&column),
        _ => return column,
    };
    Arc::new(wide.with_data_type(to.clone()))
}

fn converted<From, To>(column: &dyn Array) -> PrimitiveArray<To>
where
    From: ArrowPrimitiveType<Native: Whole>,
    To: ArrowPrimitiveType<Native: Whole>,
{
    column.as_primitive::<From>().unary(|number| Whole::cut(number.into()))
}
