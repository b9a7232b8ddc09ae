//! Higher-order functions.
//!
//! Each but `aggregate` and `array_sort` is three steps: a kernel lays out one struct of parameters
//! for each call of the lambda, `lambda_udf::each` adds the lambda's result to those structs as a
//! last field, and another kernel makes the answer of them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array};
use arrow::compute::take;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Field};
use bayou_types::schema::children;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::LambdaVariable;

use super::arrays::{distinct, zipped};
use super::call::{Call, Function};
use super::elements::Elements;
use super::{Lambda, lambda_udf, maps};
use crate::recipe::Builder;
use crate::settings::Settings;
use crate::types::kernel::Row;
use crate::types::value::Value;
use crate::types::{self, Typed, array, map};
use crate::{Error, Result};

/// What a call without a lambda resolves to.
pub const FUNCTIONS: &[Function] = &[
    ("transform filter exists forall aggregate reduce zip_with", 2, 4, lacks_lambda),
    ("map_filter transform_keys transform_values map_zip_with", 2, 3, lacks_lambda),
];

fn lacks_lambda(call: Call) -> Result<Typed> {
    Err(call.wrong_type(call.args.len() - 1, "a lambda such as `x -> x + 1`"))
}

pub fn lambda_variable(id: &str, data_type: DataType) -> Typed {
    let field = Arc::new(Field::new(id, data_type.clone(), true));
    Typed::new(Expr::LambdaVariable(LambdaVariable::new(id.to_owned(), Some(field))), data_type)
}

/// The types of the `count` parameters of a call's `index`th lambda.
pub fn lambda_parameters(
    name: &str,
    values: &[Typed],
    index: usize,
    count: usize,
) -> Result<Vec<DataType>> {
    let settings = Settings::default();
    let call = find(name, values.to_vec(), &settings)?;
    let mut kinds = parameters(&call, index)?;
    if count == 1 && matches!(call.name, "transform" | "filter") {
        kinds.pop();
    }
    if kinds.len() != count {
        let message =
            format!("The lambda of `{}` takes {} parameters, not {count}.", call.name, kinds.len());
        return Err(Error::new("INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH", message));
    }
    Ok(kinds)
}

fn find<'s>(name: &str, args: Vec<Typed>, settings: &'s Settings) -> Result<Call<'s>> {
    let mut known = FUNCTIONS.iter().flat_map(|row| row.0.split(' ')).chain(["array_sort"]);
    let name =
        known.find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            match super::kind(name) {
                Some(_) => Error::new(
                    "INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
                    format!("`{name}` takes no lambda."),
                ),
                None => super::unknown(name),
            }
        })?;
    let call = Call::new(name, args, settings)?;
    let values =
        if matches!(name, "aggregate" | "reduce" | "zip_with" | "map_zip_with") { 2 } else { 1 };
    if call.args.len() == values {
        Ok(call)
    } else {
        Err(call.wrong_count(format!("a lambda and {values} other")))
    }
}

/// Every parameter that a lambda is offered.
fn parameters(call: &Call, index: usize) -> Result<Vec<DataType>> {
    Ok(match (call.name, index) {
        ("transform" | "filter", 0) => vec![call.item(0)?, Int32],
        ("exists" | "forall", 0) => vec![call.item(0)?],
        ("array_sort", 0) => vec![call.item(0)?, call.item(0)?],
        ("zip_with", 0) => vec![call.item(0)?, call.item(1)?],
        ("aggregate" | "reduce", 0) => vec![call.kind(1), call.item(0)?],
        ("aggregate" | "reduce", 1) => vec![call.kind(1)],
        ("map_zip_with", 0) => {
            let (left, right) = (call.entry(0)?, call.entry(1)?);
            let key = call.common(&[left.0, right.0]);
            vec![key.ok_or_else(|| call.differing("MAP_ZIP_WITH_DIFF_TYPES"))?, left.1, right.1]
        }
        (_, 0) => <[DataType; 2]>::from(call.entry(0)?).into(),
        _ => return Err(call.wrong_count("fewer")),
    })
}

pub fn higher_order(
    name: &str,
    values: Vec<Typed>,
    lambdas: Vec<Lambda>,
    settings: &Settings,
) -> Result<Typed> {
    let arguments = values.iter().chain(lambdas.iter().map(|lambda| &lambda.body));
    let recipe = Builder::HigherOrder(name.into(), lambdas.len()).recipe(arguments, Some(settings));
    let call = find(name, values, settings)?.following(recipe);
    let plain = |Lambda { parameters, body }| {
        Ok(Lambda { parameters, body: types::declared::uncollated(body, "a lambda")? })
    };
    let mut lambdas = lambdas.into_iter().map(plain).collect::<Result<Vec<_>>>()?.into_iter();
    let mut lambda = lambdas.next().ok_or_else(|| call.wrong_count("more"))?;
    let wanted = match call.name {
        "aggregate" | "reduce" => return aggregate(call, lambda, lambdas.next()),
        "filter" | "exists" | "forall" | "map_filter" => Boolean,
        "array_sort" => return array_sort(call, lambda),
        _ => lambda.body.data_type.clone(),
    };
    lambda.body = returning(&call, lambda.body, &wanted)?;
    let kinds = parameters(&call, 0)?;
    let results = call.with(vec![lambda_udf::each(
        lay_out(call.clone(), &kinds)?,
        &kinds,
        lambda,
        &call.recipe,
    )]);
    let key = kinds.first().cloned().unwrap_or(Null);
    match call.name {
        "transform" | "zip_with" => results.field_of_each(2, wanted),
        "filter" => results.over_elements(array(key), |all, to| {
            let (values, passes) = (all.field(0)?, all.field(2)?);
            let kept = Elements { values, ..all }.retain(passes.as_boolean())?;
            kept.clone().holding(kept.values, to)
        }),
        "exists" => results.over_elements(Boolean, |all, _| quantify(all, true)),
        "forall" => results.over_elements(Boolean, |all, _| quantify(all, false)),
        "map_filter" => results.over_elements(call.kind(0), |all, to| {
            let passes = all.field(2)?;
            maps::entries(all.retain(passes.as_boolean())?, to)
        }),
        "transform_values" | "map_zip_with" => {
            results.over_elements(map(key, wanted), move |all, to| {
                let fields = vec![all.field(0)?, all.field(kinds.len())?];
                all.holding_fields(fields, to)
            })
        }
        _ => {
            let kind = maps::map_type(&call, wanted, call.entry(0)?.1)?;
            maps::from_fields(results, [2, 1], kind)
        }
    }
}

fn returning(call: &Call, body: Typed, wanted: &DataType) -> Result<Typed> {
    if call.common(&[body.data_type.clone(), wanted.clone()]).as_ref() != Some(wanted) {
        let (wanted, given) = (types::sql_name(wanted), types::sql_name(&body.data_type));
        return Err(call.mismatch(
            "UNEXPECTED_INPUT_TYPE",
            format!("needs a lambda that gives {wanted}, not {given}"),
        ));
    }
    call.cast(body, wanted)
}

/// A list with the parameters of each call of the lambda.
fn lay_out(call: Call, kinds: &[DataType]) -> Result<Typed> {
    let (name, layout) = (call.name, lambda_udf::layout(kinds));
    match name {
        "transform" | "filter" | "exists" | "forall" => {
            call.named("elements").over_elements(layout, |all, to| {
                let with_position =
                    matches!(to, List(call) if children(call.data_type()).len() == 2);
                let fields =
                    [all.values.clone()].into_iter().chain(with_position.then(|| all.positions()));
                let fields = fields.collect();
                all.holding_fields(fields, to)
            })
        }
        "zip_with" => zipped(call.named("side_by_side"), layout),
        "map_zip_with" => {
            let key = kinds.first().cloned().unwrap_or(Null);
            let (left, right) = (map(key.clone(), call.entry(0)?.1), map(key, call.entry(1)?.1));
            call.cast_at(0, &left)?.cast_at(1, &right)?.named("by_key").map(layout, by_key)
        }
        _ => call.named("entries").over_elements(layout, maps::entries),
    }
}

fn by_key(r: Row<'_>) -> Value<'_> {
    let keys = distinct(r.list().iter().flat_map(Value::list).map(|entry| entry.at(0)));
    let row = |key: &Value<'_>| {
        let find =
            |map: usize| r.at(map).list().iter().find(|e| e.at(0) == key).map(|e| e.at(1)).into();
        Value::List(vec![key.clone().into_owned(), find(0), find(1)])
    };
    keys.list().iter().map(row).collect()
}

fn calls(r: Row<'_>) -> std::slice::Iter<'_, Value<'_>> {
    r.at(0).list().iter()
}

/// One result equal to `decisive` decides. Failing that, a NULL result makes the answer NULL.
fn quantify(calls: Elements, decisive: bool) -> Result<ArrayRef> {
    let results = calls.field(1)?;
    let results = results.as_boolean();
    let answer = |row: usize| {
        let has = |wanted| {
            calls.of_row(row).any(|at| results.is_valid(at).then(|| results.value(at)) == wanted)
        };
        calls.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(())?;
        if has(Some(decisive)) { Some(decisive) } else { (!has(None)).then_some(!decisive) }
    };
    Ok(Arc::new((0..calls.rows()).map(answer).collect::<BooleanArray>()))
}

/// A field of the one element that each list has, unless it is NULL.
fn only(all: &Elements, field: usize) -> Result<ArrayRef> {
    let values = all.field(field)?;
    if values.len() == all.rows() {
        return Ok(values);
    }
    let places: Int32Array =
        (0..all.rows()).map(|row| all.of_row(row).next().map(|at| at as i32)).collect();
    Ok(take(&values, &places, None)?)
}

fn array_sort(call: Call, mut comparator: Lambda) -> Result<Typed> {
    comparator.body = returning(&call, comparator.body, &Int32)?;
    let item = call.item(0)?;
    let list = call.cast(call.arg(0), &array(item.clone()))?;
    let sorted = lambda_udf::sort(list, item.clone(), comparator, &call.recipe);
    call.with(vec![sorted]).try_map(array(item), |r| {
        if calls(r).any(|item| item.at(1).is_true()) {
            let message = "The lambda of `array_sort` gave NULL.";
            return Err(Error::new("COMPARATOR_RETURNS_NULL", message));
        }
        Ok(calls(r).map(|item| item.at(0)).collect())
    })
}

fn aggregate(call: Call, mut merge: Lambda, finish: Option<Lambda>) -> Result<Typed> {
    let kind = call.kind(1);
    merge.body = returning(&call, merge.body, &kind)?;
    let list = call.cast(call.arg(0), &array(call.item(0)?))?;
    // A list of the one result, or NULL for a NULL array.
    let folded =
        lambda_udf::fold(list, call.arg(1), [kind.clone(), call.item(0)?], merge, &call.recipe);
    let Some(finish) = finish else {
        return call.with(vec![folded]).named("folded").over_elements(kind, |all, _| only(&all, 0));
    };
    let returns = finish.body.data_type.clone();
    let finished = lambda_udf::each(folded, &[kind], finish, &call.recipe);
    call.with(vec![finished]).named("finished").over_elements(returns, |all, _| only(&all, 1))
}
