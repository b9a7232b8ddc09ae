//! Binary values in JSON, which are Base64 text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::functions::encoding;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::Result;

pub(crate) fn encode(bytes: &ArrayRef) -> Result<ArrayRef> {
    call(&encoding::encode(), Arc::clone(bytes), DataType::Utf8)
}

/// Gives a null for each text that is not Base64.
pub(super) fn decode(texts: &StringArray) -> ArrayRef {
    let all = |texts: StringArray| {
        call(&encoding::decode(), Arc::new(BinaryArray::from(texts)), DataType::Binary)
    };
    let one = |row| {
        let decoded = all(texts.slice(row, 1)).ok()?;
        decoded.as_binary_opt::<i32>()?.iter().next()?.map(<[u8]>::to_vec)
    };
    all(texts.clone())
        .unwrap_or_else(|_| Arc::new((0..texts.len()).map(one).collect::<BinaryArray>()))
}

fn call(function: &ScalarUDF, input: ArrayRef, output: DataType) -> Result<ArrayRef> {
    let field = |data_type| Arc::new(Field::new("", data_type, true));
    let number_rows = input.len();
    let arguments = ScalarFunctionArgs {
        args: vec![ColumnarValue::Array(input), ScalarValue::from("base64pad").into()],
        arg_fields: vec![field(DataType::Binary), field(DataType::Utf8)],
        number_rows,
        return_field: field(output),
        config_options: Arc::default(),
    };
    Ok(function.invoke_with_args(arguments)?.into_array(number_rows)?)
}
