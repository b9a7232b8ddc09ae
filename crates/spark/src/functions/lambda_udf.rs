//! The ways that DataFusion runs a lambda for us: on every element, as a fold, and once for a row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_engine::function::BIND;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::expr::{self, HigherOrderFunction};
use datafusion::logical_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda,
    Volatility, try_cast,
};

use super::Lambda;
use crate::recipe::{Builder, Identity, Recipe};
use crate::types::{self, Typed};

/// The type of a list of structs with fields of these types.
pub fn layout(kinds: &[DataType]) -> DataType {
    types::array(types::structure(
        kinds.iter().enumerate().map(|(at, kind)| (at.to_string(), kind.clone())),
    ))
}

/// Calls the lambda with the fields of each struct in a list, and adds its result as a last field.
pub fn each(calls: Typed, parameters: &[DataType], lambda: Lambda, recipe: &Recipe) -> Typed {
    let columns = [parameters, std::slice::from_ref(&lambda.body.data_type)].concat();
    Apply::call("each", vec![calls], parameters.to_vec(), layout(&columns), lambda, recipe)
}

/// Folds each list into a list of one struct, whose field is the result.
pub fn fold(
    list: Typed,
    start: Typed,
    parameters: [DataType; 2],
    lambda: Lambda,
    recipe: &Recipe,
) -> Typed {
    let returns = layout(std::slice::from_ref(&start.data_type));
    Apply::call("fold", vec![list, start], parameters.into(), returns, lambda, recipe)
}

/// Calls the lambda once for each row, with these values.
pub fn bind(values: Vec<Typed>, lambda: Lambda) -> Typed {
    let recipe = Builder::Bind.recipe(values.iter().chain([&lambda.body]), None);
    let parameters = values.iter().map(|value| value.data_type.clone()).collect();
    let (returns, units) = (lambda.body.data_type.clone(), lambda.body.units);
    Typed { units, ..Apply::call(BIND, values, parameters, returns, lambda, &recipe) }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Apply {
    pub identity: Identity,
    parameters: Vec<DataType>,
    returns: DataType,
    signature: HigherOrderSignature,
}

impl Apply {
    fn call(
        name: &'static str,
        values: Vec<Typed>,
        parameters: Vec<DataType>,
        returns: DataType,
        lambda: Lambda,
        recipe: &Recipe,
    ) -> Typed {
        let signature = HigherOrderSignature::variadic_any(Volatility::Immutable);
        let function = HigherOrderUDF::new_from_impl(Self {
            identity: recipe.identify(Identity::named(name), &values),
            parameters,
            returns: returns.clone(),
            signature,
        });
        // DataFusion would walk the body twice for its type, at each level of nested lambdas. This
        // cast changes nothing, and states the type.
        let body = try_cast(lambda.body.expr, lambda.body.data_type);
        let lambda = Expr::Lambda(expr::Lambda::new(lambda.parameters, body));
        let args = values.into_iter().map(|value| value.expr).chain([lambda]).collect();
        Typed::new(
            Expr::HigherOrderFunction(HigherOrderFunction::new(Arc::new(function), args)),
            returns,
        )
    }

    fn list(
        &self,
        lengths: impl Iterator<Item = usize>,
        columns: Vec<ArrayRef>,
        nulls: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let DataType::List(item) = &self.returns else { return internal_err!("not a list") };
        let DataType::Struct(fields) = item.data_type() else {
            return internal_err!("not a struct");
        };
        let structs = Arc::new(StructArray::try_new(fields.clone(), columns, None)?);
        Ok(Arc::new(ListArray::try_new(
            Arc::clone(item),
            OffsetBuffer::from_lengths(lengths),
            structs,
            nulls.cloned(),
        )?))
    }

    fn each(&self, list: &ListArray, lambda: &LambdaArgument) -> Result<ArrayRef> {
        let items =
            (0..list.len()).flat_map(|row| items(list, row).map(move |item| (row as u32, item)));
        let (rows, items): (Vec<u32>, Vec<u32>) = items.unzip();
        let calls = take(list.values(), &UInt32Array::from(items), None)?;
        let mut columns = calls.as_struct().columns().to_vec();
        columns.push(match rows.is_empty() {
            true => result_type(&self.returns)
                .map_or_else(|| internal_err!("no result"), |kind| Ok(new_empty_array(kind)))?,
            false => evaluate(lambda, &columns, rows)?,
        });
        self.list((0..list.len()).map(|row| self::items(list, row).len()), columns, list.nulls())
    }

    /// Takes one step for all rows at once, until the longest list has ended.
    fn fold(
        &self,
        list: &ListArray,
        mut totals: ArrayRef,
        lambda: &LambdaArgument,
    ) -> Result<ArrayRef> {
        for step in 0.. {
            let active =
                (0..list.len()).filter_map(|row| Some((row as u32, items(list, row).nth(step)?)));
            let (rows, items): (Vec<u32>, Vec<u32>) = active.unzip();
            if rows.is_empty() {
                break;
            }
            let so_far = take(&totals, &UInt32Array::from(rows.clone()), None)?;
            let next = take(list.values(), &UInt32Array::from(items), None)?;
            let source = |row| rows.binary_search(&(row as u32)).map_or((0, row), |at| (1, at));
            let sources: Vec<_> = (0..list.len()).map(source).collect();
            totals = interleave(&[&totals, &evaluate(lambda, &[so_far, next], rows)?], &sources)?;
        }
        self.list(std::iter::repeat_n(1, list.len()), vec![totals], list.nulls())
    }
}

fn result_type(layout: &DataType) -> Option<&DataType> {
    let DataType::List(item) = layout else { return None };
    let DataType::Struct(fields) = item.data_type() else { return None };
    Some(fields.last()?.data_type())
}

/// Where a row's elements are. A NULL list has none, whatever its offsets say.
fn items(list: &ListArray, row: usize) -> std::ops::Range<u32> {
    let offset = |row: usize| list.value_offsets().get(row).map_or(0, |offset| *offset as u32);
    if list.is_null(row) { 0..0 } else { offset(row)..offset(row + 1) }
}

/// `rows` says which row of the input each call belongs to, for the columns that the lambda uses.
fn evaluate(lambda: &LambdaArgument, parameters: &[ArrayRef], rows: Vec<u32>) -> Result<ArrayRef> {
    let rows = UInt32Array::from(rows);
    evaluate_with(lambda, parameters, rows.len(), |captured| {
        Ok(take_arrays(captured, &rows, None)?)
    })
}

fn evaluate_with(
    lambda: &LambdaArgument,
    parameters: &[ArrayRef],
    calls: usize,
    spread: impl FnOnce(&[ArrayRef]) -> Result<Vec<ArrayRef>>,
) -> Result<ArrayRef> {
    let getters: Vec<_> = parameters.iter().map(|column| move || Ok(Arc::clone(column))).collect();
    let getters: Vec<_> = getters.iter().map(|get| get as &dyn Fn() -> Result<ArrayRef>).collect();
    lambda.evaluate(&getters, spread)?.into_array(calls)
}

impl HigherOrderUDFImpl for Apply {
    fn name(&self) -> &str {
        self.identity.name.as_str()
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn lambda_parameters(
        &self,
        _: usize,
        _: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let fields =
            self.parameters.iter().map(|kind| Arc::new(Field::new("", kind.clone(), true)));
        Ok(LambdaParametersProgress::Complete(vec![fields.collect()]))
    }

    fn return_field_from_args(&self, _: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(self.identity.name.as_str(), self.returns.clone(), true)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        use ValueOrLambda::{Lambda, Value};
        let rows = call.number_rows;
        Ok(ColumnarValue::Array(match call.args.as_slice() {
            [values @ .., Lambda(lambda)] if self.identity.name.as_str() == BIND => {
                let values = values.iter().filter_map(|value| match value {
                    Value(value) => Some(value.to_array(rows)),
                    Lambda(_) => None,
                });
                let values = values.collect::<Result<Vec<_>>>()?;
                evaluate_with(lambda, &values, rows, |captured| Ok(captured.to_vec()))?
            }
            [Value(list), Lambda(lambda)] => self.each(list.to_array(rows)?.as_list(), lambda)?,
            [Value(list), Value(start), Lambda(lambda)] => {
                self.fold(list.to_array(rows)?.as_list(), start.to_array(rows)?, lambda)?
            }
            _ => return internal_err!("{} takes a list and a lambda", self.identity.name.as_str()),
        }))
    }
}
