//! VARIANT: a value that carries its own type, as JSON does, but with SQL's scalars too.
//!
//! A column holds each value as two byte strings (`binary`). Functions decode them to a
//! [`Variant`] tree, which `convert` turns to and from typed values, and `json` to and from text.

mod binary;
mod convert;
mod json;
mod schema;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bayou_engine::function::{Batch, Function as _};

use super::Zone;
use super::kernel::Kernel;
use super::value::Value;
use crate::Result;

pub(crate) use convert::{can_read_as, can_wrap};
pub(crate) use schema::Schema;

#[derive(Clone, Debug)]
pub(crate) enum Variant {
    Null,
    /// Never NULL. An integer is a BIGINT, and a decimal has no trailing zeros.
    Scalar(Value<'static>, DataType),
    Array(Vec<Variant>),
    Object(BTreeMap<String, Variant>),
}

impl Variant {
    fn decimal(mut digits: i128, mut scale: i8) -> Self {
        while scale > 0 && digits % 10 == 0 {
            (digits, scale) = (digits / 10, scale - 1);
        }
        Self::Scalar(Value::Decimal(digits), DataType::Decimal128(38, scale))
    }
}

/// Each value of a column of variants as JSON.
pub fn variants_as_json(array: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let kernel = Kernel::rows("to_json", DataType::Utf8, move |r| {
        Ok(Variant::decode(r.at(0))?.to_json(zone)?.into())
    });
    kernel.run(&Batch { columns: std::slice::from_ref(array), rows: array.len() }, None)
}
