//! The functions of a command's own plan. Most take structs apart and put them together, with
//! exact types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use bayou_engine::function::{self, Batch, Function};
use bayou_parquet::adapt;
use bayou_spark::types::Typed;
use bayou_types::schema::find;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::{Shape, column};
use crate::Result;
use crate::portable::fields;

pub fn null(data_type: &DataType) -> Result<Typed> {
    Ok(Typed::new(lit(ScalarValue::try_new_null(data_type)?), data_type.clone()))
}

/// The table's column, or struct field, at `path`.
pub fn at(shape: &Shape, path: &[String]) -> Option<Typed> {
    let (first, rest) = path.split_first()?;
    let (index, field) = find(shape.plain.fields(), first)?;
    let whole = Typed::new(column(index), field.data_type().clone());
    rest.iter().try_fold(whole, |parent, name| child(&parent, name))
}

/// A field of a struct, which is null wherever the struct is.
pub fn child(parent: &Typed, name: &str) -> Option<Typed> {
    let DataType::Struct(fields) = &parent.data_type else { return None };
    let (index, field) = find(fields, name)?;
    Some(call(
        &format!("field_{index}"),
        Task::Field(index),
        vec![parent.clone()],
        field.data_type(),
    ))
}

/// A struct of these plain fields, which is never null.
pub fn assemble(fields: &Fields, values: Vec<Typed>) -> Typed {
    call("struct", Task::Struct, values, &DataType::Struct(fields.clone()))
}

/// The value with its struct fields in the order of `to`, and null for those that it lacks.
pub fn rearrange(value: Typed, to: &DataType) -> Typed {
    if value.data_type == *to { value } else { call("by_name", Task::ByName, vec![value], to) }
}

/// The key that sorts rows with these `values` along the curve.
pub fn along(curve: Curve, values: Vec<Typed>) -> Typed {
    call("z_order", Task::Key(curve), values, &DataType::UInt64)
}

fn call(name: &str, task: Task, arguments: Vec<Typed>, returns: &DataType) -> Typed {
    let helper = Helper { name: name.to_owned(), task, returns: returns.clone() };
    let arguments = arguments.into_iter().map(|typed| typed.expr).collect();
    Typed::new(function::call(helper, arguments), returns.clone())
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Helper {
    name: String,
    task: Task,
    #[serde(with = "fields::data_type")]
    returns: DataType,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Task {
    Field(usize),
    Struct,
    ByName,
    Key(Curve),
}

impl Function for Helper {
    fn name(&self) -> &str {
        &self.name
    }

    fn returns(&self) -> &DataType {
        &self.returns
    }

    fn lenient(self: Arc<Self>) -> Arc<dyn Function> {
        self
    }

    fn run(&self, batch: &Batch, _: Option<&BooleanArray>) -> Result<ArrayRef> {
        let arguments = &batch.expanded()?[..];
        let values: Result<ArrayRef, ArrowError> = match (&self.task, arguments, &self.returns) {
            (Task::Field(index), [parent], _) => match parent.as_struct().column(*index) {
                child if parent.null_count() == 0 || child.data_type().is_null() => {
                    Ok(child.clone())
                }
                child => nullif(child, &is_null(parent)?),
            },
            (Task::Struct, _, DataType::Struct(fields)) => {
                Ok(Arc::new(StructArray::try_new(fields.clone(), arguments.to_vec(), None)?))
            }
            (Task::ByName, [value], returns) => adapt(value, returns),
            (Task::Key(curve), ..) => curve.keys(arguments),
            _ => Err(ArrowError::InvalidArgumentError(format!("a call of {}", self.name))),
        };
        Ok(values?)
    }
}
