//! Gives values the type that a reader asks for, without changing what they mean.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, FieldRef, Fields, Int64Type, IntervalUnit, TimeUnit};
use arrow::error::ArrowError;
use bayou_types::schema::position;

/// Struct fields are matched by name: an absent one is null, and an unasked one is dropped.
pub fn adapt(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Null, _) | (_, Null) => Ok(new_null_array(to, array.len())),
        (Struct(_), Struct(fields)) => adapt_struct(array.as_struct(), fields),
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let values = adapt(list.values(), item.data_type())?;
            Ok(Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?))
        }
        (Map(..), Map(entries, sorted)) => adapt_map(array.as_map(), entries, *sorted),
        (Timestamp(unit, _), Timestamp(TimeUnit::Microsecond, _)) => to_micros(array, *unit, to),
        (from, _) if keeps_meaning(from, to) => {
            cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
        }
        (from, _) => Err(mismatch(from, to)),
    }
}

fn mismatch(from: &DataType, to: &DataType) -> ArrowError {
    let name = bayou_types::schema::type_name;
    ArrowError::CastError(format!("values of type {} cannot be read as {}", name(from), name(to)))
}

/// Casts that are exact, or that fail on the value that does not fit.
fn keeps_meaning(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Decimal128(_, from) | Decimal256(_, from), Decimal128(_, to)) => from <= to,
        (Binary | FixedSizeBinary(_) | Utf8, Binary) | (Binary, Utf8) => true,
        (Float16, Float32) | (Float16 | Float32 | Int8 | Int16 | Int32, Float64) => true,
        (Date32, Timestamp(TimeUnit::Microsecond, None)) => true,
        // Spark stores an interval as its microseconds or its months.
        (Int64, Duration(TimeUnit::Microsecond)) | (Int32, Interval(IntervalUnit::YearMonth)) => {
            true
        }
        (_, Decimal128(..)) => from.is_integer(),
        _ => from.is_integer() && to.is_integer(),
    }
}

fn adapt_struct(array: &StructArray, fields: &Fields) -> Result<ArrayRef, ArrowError> {
    let mut absent = HashMap::new();
    let children = fields.iter().map(|field| match position(array.fields(), field.name()) {
        Some(index) => adapt(array.column(index), field.data_type()),
        None => {
            let nulls = absent.entry(field.data_type());
            Ok(nulls.or_insert_with_key(|it| new_null_array(it, array.len())).clone())
        }
    });
    let children = children.collect::<Result<_, _>>()?;
    let nulls = array.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?))
}

/// Writers name a map's two parts as they please, so these go by position.
fn adapt_map(map: &MapArray, entries: &FieldRef, sorted: bool) -> Result<ArrayRef, ArrowError> {
    let Struct(pair) = entries.data_type() else {
        return Err(mismatch(map.data_type(), entries.data_type()));
    };
    let parts = map.entries().columns().iter().zip(pair);
    let parts =
        parts.map(|(part, field)| adapt(part, field.data_type())).collect::<Result<_, _>>()?;
    let parts = StructArray::try_new(pair.clone(), parts, None)?;
    Ok(Arc::new(MapArray::try_new(
        entries.clone(),
        map.offsets().clone(),
        parts,
        map.nulls().cloned(),
        sorted,
    )?))
}

/// The count since the epoch is kept whatever either zone is, as Spark does.
fn to_micros(array: &ArrayRef, unit: TimeUnit, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let counts = cast(array, &Int64)?;
    let micros = counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|count| {
        let micros = match unit {
            TimeUnit::Second => count.checked_mul(1_000_000),
            TimeUnit::Millisecond => count.checked_mul(1000),
            TimeUnit::Microsecond => Some(count),
            TimeUnit::Nanosecond => Some(count.div_euclid(1000)),
        };
        micros
            .ok_or_else(|| ArrowError::CastError(format!("the timestamp {count} is out of range")))
    })?;
    let micros = micros.reinterpret_cast::<arrow::datatypes::TimestampMicrosecondType>();
    Ok(Arc::new(micros.with_data_type(to.clone())))
}

/// The same values under other field names. `to` must match their type field for field.
pub fn relabel(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let part = |(values, field): (&ArrayRef, &FieldRef)| relabel(values, field.data_type());
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (Struct(_), Struct(fields)) => {
            let children = array
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(part)
                .collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                array.len(),
            )?)
        }
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                part((list.values(), item))?,
                nulls,
            )?)
        }
        (Map(..), Map(entries, sorted)) => {
            let map = array.as_map();
            let pairs = part((&(Arc::new(map.entries().clone()) as ArrayRef), entries))?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        (from, _) => return Err(mismatch(from, to)),
    })
}
