//! The ways that DataFusion runs a lambda for us: on every element, as a fold or a comparator, and
//! once for a row.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{concat, filter, interleave, not, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_engine::function::BIND;
use bayou_engine::turn::pause;
use bayou_types::batch::size_of_rows;
use datafusion::common::cast::as_int32_array;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::expr::{self, HigherOrderFunction};
use datafusion::logical_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda,
    Volatility, try_cast,
};
use itertools::Itertools;

use super::elements::Elements;
use super::{Lambda, merge_sort};
use crate::limits::LAMBDA_CAPTURE_BYTES;
use crate::recipe::{Builder, Identity, Recipe};
use crate::types::{self, Typed};

const SORT: &str = "sort";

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

/// Sorts each list into one of structs: an item, and whether a comparison of it gave NULL.
pub fn sort(list: Typed, item: DataType, comparator: Lambda, recipe: &Recipe) -> Typed {
    let returns = layout(&[item.clone(), DataType::Boolean]);
    Apply::call(SORT, vec![list], vec![item; 2], returns, comparator, recipe)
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

    fn each(&self, calls: Elements, lambda: &LambdaArgument) -> Result<ArrayRef> {
        let mut columns = calls.values.as_struct().columns().to_vec();
        columns.push(match calls.values.is_empty() {
            true => result_type(&self.returns)
                .map_or_else(|| internal_err!("no result"), |kind| Ok(new_empty_array(kind)))?,
            false => evaluate(lambda, &columns, calls.owners())?,
        });
        Ok(calls.holding_fields(columns, &self.returns)?)
    }

    fn sort(&self, all: Elements, comparator: &LambdaArgument) -> Result<ArrayRef> {
        let rows = all.owners();
        let values = |items: Vec<usize>| {
            take(
                &all.values,
                &UInt32Array::from_iter_values(items.iter().map(|at| *at as u32)),
                None,
            )
        };
        let lists = (0..all.rows()).map(|row| all.of_row(row));
        let mut undecided = vec![false; rows.len()];
        let order = merge_sort::sorted(&lists.collect_vec(), |pairs| -> Result<_> {
            let side = |side: usize| values(pairs.iter().map(|pair| pair[side]).collect());
            let rows = pairs.iter().map(|[later, _]| rows[*later]).collect();
            let signs = evaluate(comparator, &[side(0)?, side(1)?], rows)?;
            let precedes = as_int32_array(&signs)?.iter().zip(pairs).map(|(sign, [later, _])| {
                undecided[*later] |= sign.is_none();
                sign.is_some_and(i32::is_negative)
            });
            Ok(precedes.collect())
        })?;
        let undecided: BooleanArray = order.iter().map(|item| undecided[*item]).collect();
        let fields = vec![values(order)?, Arc::new(undecided)];
        Ok(all.holding_fields(fields, &self.returns)?)
    }

    /// Takes one step for all rows at once, until the longest list has ended.
    fn fold(
        &self,
        all: Elements,
        mut totals: ArrayRef,
        lambda: &LambdaArgument,
    ) -> Result<ArrayRef> {
        // `totals` are those of the `active` rows. Each row's last is among those that have `ended`.
        let mut active = (0..all.rows() as u32).collect_vec();
        let (mut ended, mut places) = (Vec::new(), vec![(0, 0); all.rows()]);
        for step in 0.. {
            let goes_on = |at: usize| all.of_row(active[at] as usize).len() > step;
            let going = BooleanArray::new(BooleanBuffer::collect_bool(active.len(), goes_on), None);
            if going.false_count() > 0 {
                for (place, at) in (!going.values()).set_indices().enumerate() {
                    places[active[at] as usize] = (ended.len(), place);
                }
                ended.push(filter(&totals, &not(&going)?)?);
                totals = filter(&totals, &going)?;
                active = going.values().set_indices().map(|at| active[at]).collect();
            }
            if active.is_empty() {
                break;
            }
            let items = active.iter().map(|row| (all.of_row(*row as usize).start + step) as u32);
            let next = take(&all.values, &UInt32Array::from_iter_values(items), None)?;
            totals = evaluate(lambda, &[totals, next], active.clone())?;
        }
        if !ended.is_empty() {
            totals = interleave(&ended.iter().map(AsRef::as_ref).collect_vec(), &places)?;
        }
        let offsets = OffsetBuffer::from_repeated_length(1, all.rows());
        let results = Elements { offsets, values: totals.clone(), nulls: all.nulls };
        Ok(results.holding_fields(vec![totals], &self.returns)?)
    }
}

fn result_type(layout: &DataType) -> Option<&DataType> {
    let DataType::List(item) = layout else { return None };
    let DataType::Struct(fields) = item.data_type() else { return None };
    Some(fields.last()?.data_type())
}

/// `rows` says which row of the input each call belongs to. The columns that the lambda uses are
/// copied for each call, so large ones leave room for only some calls at a time.
fn evaluate(lambda: &LambdaArgument, parameters: &[ArrayRef], rows: Vec<u32>) -> Result<ArrayRef> {
    let (rows, mut results, mut start) = (UInt32Array::from(rows), Vec::new(), 0);
    while start < rows.len() {
        // DataFusion shows those columns only here, before it asks for the parameters.
        let end = Cell::new(rows.len());
        let spread = |captured: &[ArrayRef]| {
            end.set(start + fitting_calls(captured, &rows.values()[start..]));
            Ok(take_arrays(captured, &rows.slice(start, end.get() - start), None)?)
        };
        results.push(evaluate_with(lambda, parameters, || start..end.get(), spread)?);
        start = end.get();
    }
    Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
}

/// For how many of the first `rows` there is room, which is at least one.
fn fitting_calls(captured: &[ArrayRef], rows: &[u32]) -> usize {
    let large = captured.iter().filter(|it| !it.data_type().is_primitive()).collect_vec();
    if large.is_empty() {
        return rows.len();
    }
    let (mut room, mut calls) = (LAMBDA_CAPTURE_BYTES, 0);
    for same in rows.chunk_by(PartialEq::eq) {
        let row = same[0] as usize;
        let size: usize = large.iter().map(|column| size_of_rows(*column, row..row + 1)).sum();
        let Some(left) = room.checked_sub(size * same.len()) else {
            return (calls + room / size).max(1);
        };
        (room, calls) = (left, calls + same.len());
    }
    calls
}

fn evaluate_with(
    lambda: &LambdaArgument,
    parameters: &[ArrayRef],
    calls: impl Fn() -> Range<usize>,
    spread: impl FnOnce(&[ArrayRef]) -> Result<Vec<ArrayRef>>,
) -> Result<ArrayRef> {
    pause()?;
    let part = |column: &ArrayRef| Ok(column.slice(calls().start, calls().len()));
    let getters: Vec<_> = parameters.iter().map(|column| move || part(column)).collect();
    let getters: Vec<_> = getters.iter().map(|get| get as &dyn Fn() -> Result<ArrayRef>).collect();
    lambda.evaluate(&getters, spread)?.into_array(calls().len())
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
        let elements =
            |list: &ColumnarValue| -> Result<_> { Ok(Elements::of(&list.to_array(rows)?)?) };
        Ok(ColumnarValue::Array(match call.args.as_slice() {
            [values @ .., Lambda(lambda)] if self.identity.name.as_str() == BIND => {
                let values = values.iter().filter_map(|value| match value {
                    Value(value) => Some(value.to_array(rows)),
                    Lambda(_) => None,
                });
                let values = values.collect::<Result<Vec<_>>>()?;
                evaluate_with(lambda, &values, || 0..rows, |captured| Ok(captured.to_vec()))?
            }
            [Value(list), Lambda(lambda)] if self.identity.name.as_str() == SORT => {
                self.sort(elements(list)?, lambda)?
            }
            [Value(list), Lambda(lambda)] => self.each(elements(list)?, lambda)?,
            [Value(list), Value(start), Lambda(lambda)] => {
                self.fold(elements(list)?, start.to_array(rows)?, lambda)?
            }
            _ => return internal_err!("{} takes a list and a lambda", self.identity.name.as_str()),
        }))
    }
}
