//! Expressions that take structs apart and put them together, with exact types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf, lit};

use super::{Shape, adapt, column, find};
use crate::{Result, Typed};

pub fn null(data_type: &DataType) -> Result<Typed> {
    Ok(Typed { expr: lit(ScalarValue::try_new_null(data_type)?), data_type: data_type.clone() })
}

/// The table's column, or struct field, at `path`.
pub fn at(shape: &Shape, path: &[String]) -> Option<Typed> {
    let (first, rest) = path.split_first()?;
    let (index, field) = find(shape.plain.fields(), first)?;
    let whole = Typed { expr: column(index), data_type: field.data_type().clone() };
    rest.iter().try_fold(whole, |parent, name| child(&parent, name))
}

/// A field of a struct, which is null wherever the struct is.
pub fn child(parent: &Typed, name: &str) -> Option<Typed> {
    let DataType::Struct(fields) = &parent.data_type else { return None };
    let (index, field) = find(fields, name)?;
    Some(call(
        &format!("field_{index}"),
        vec![parent.clone()],
        field.data_type(),
        move |arguments| {
            let parent = arguments[0].as_struct();
            match parent.column(index) {
                child if parent.null_count() == 0 || child.data_type().is_null() => {
                    Ok(child.clone())
                }
                child => nullif(child, &is_null(parent)?),
            }
        },
    ))
}

/// A struct of these plain fields, which is never null.
pub fn assemble(fields: &Fields, values: Vec<Typed>) -> Typed {
    let (data_type, fields) = (DataType::Struct(fields.clone()), fields.clone());
    call("struct", values, &data_type, move |arguments| {
        Ok(Arc::new(StructArray::try_new(fields.clone(), arguments.to_vec(), None)?))
    })
}

/// The value with its struct fields in the order of `to`, and null for those that it lacks.
pub fn rearrange(value: Typed, to: &DataType) -> Typed {
    if value.data_type == *to {
        return value;
    }
    let data_type = to.clone();
    call("by_name", vec![value], to, move |arguments| adapt(&arguments[0], &data_type))
}

fn call(
    name: &str,
    arguments: Vec<Typed>,
    returns: &DataType,
    kernel: impl Fn(&[ArrayRef]) -> Result<ArrayRef, ArrowError> + Send + Sync + 'static,
) -> Typed {
    let (arguments, types) =
        arguments.into_iter().map(|typed| (typed.expr, typed.data_type)).unzip();
    let body = move |values: &[ColumnarValue]| {
        let array = kernel(&ColumnarValue::values_to_arrays(values)?)?;
        if values.iter().all(|value| matches!(value, ColumnarValue::Scalar(_))) {
            return ScalarValue::try_from_array(&array, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(array))
    };
    let function = create_udf(name, types, returns.clone(), Volatility::Immutable, Arc::new(body));
    Typed { expr: function.call(arguments), data_type: returns.clone() }
}
