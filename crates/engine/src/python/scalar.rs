//! A UDF that gives a value for each row.

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

use super::Function;
use crate::nodes;

/// A volatile call is never folded, copied or moved by the optimizer.
pub fn scalar(function: Function, args: Vec<Expr>, is_volatile: bool) -> Expr {
    let any = TypeSignature::OneOf(vec![TypeSignature::Nullary, TypeSignature::VariadicAny]);
    let volatility = if is_volatile { Volatility::Volatile } else { Volatility::Immutable };
    let call = Scalar { function, signature: Signature::new(any, volatility) };
    ScalarUDF::new_from_impl(call).call(args)
}

pub fn calls_python(expr: &Expr) -> bool {
    nodes::contains(expr, |part| function_of(part).is_some())
}

pub fn is_varying_call(expr: &Expr) -> bool {
    function_of(expr).is_some_and(|function| !function.used.udf.is_deterministic)
}

fn function_of(expr: &Expr) -> Option<&Function> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<Scalar>().map(|scalar| &scalar.function)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Scalar {
    function: Function,
    signature: Signature,
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        &self.function.label
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.function.used.udf.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        if rows == 0 {
            return Ok(new_empty_array(&self.function.used.udf.returns).into());
        }
        let arguments = call.args.into_iter().map(|arg| arg.into_array(rows));
        Ok(self.function.call(arguments.collect::<Result<_>>()?, rows)?.into())
    }
}
