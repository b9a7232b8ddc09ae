//! Functions that turn one row into several. Each gives a list of structs, to be unnested.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::call::{Call, Function, MANY};
use super::json;
use crate::Result;
use crate::types::json::JsonScanner;
use crate::types::value::{Value, generated_length};
use crate::types::{self, Typed, array, structure};

pub const FUNCTIONS: &[Function] = &[
    ("explode explode_outer", 1, 1, |c| explode(c, false)),
    ("posexplode posexplode_outer", 1, 1, |c| explode(c, true)),
    ("inline inline_outer", 1, 1, |c| match c.item(0)? {
        item @ Struct(_) if !types::is_variant(&item) => Ok(c.arg(0)),
        _ => Err(c.wrong_type(0, "an array of structs")),
    }),
    ("variant_explode variant_explode_outer", 1, 1, super::variant::explode),
    ("stack", 2, MANY, stack),
    ("json_tuple", 2, MANY, json_tuple),
];

pub fn column_names(rows: &Typed) -> Vec<String> {
    let List(item) = &rows.data_type else { return Vec::new() };
    let Struct(fields) = item.data_type() else { return Vec::new() };
    fields.iter().map(|field| field.name().clone()).collect()
}

fn explode(call: Call, numbered: bool) -> Result<Typed> {
    let (columns, is_map) = match (call.kind(0), call.entry(0)) {
        (List(item), _) => (vec![("col", item.data_type().clone())], false),
        (_, Ok((key, value))) => (vec![("key", key), ("value", value)], true),
        _ => return Err(call.wrong_type(0, "an array or a map")),
    };
    let kind = array(structure(numbered.then_some(("pos", Int32)).into_iter().chain(columns)));
    call.over_elements(kind, move |all, to| {
        let values =
            if is_map { vec![all.field(0)?, all.field(1)?] } else { vec![all.values.clone()] };
        let fields = numbered.then(|| all.positions()).into_iter().chain(values).collect();
        all.holding_fields(fields, to)
    })
}

/// Lays the values out in as many rows as the first argument says.
fn stack(call: Call) -> Result<Typed> {
    let rows = generated_length(call.clone().takes_at(0, &Int32)?.constant(0)?.int())?;
    if rows == 0 {
        return Err(call.mismatch("VALUE_OUT_OF_RANGE", "needs a positive number of rows"));
    }
    let width = (call.args.len() - 1).div_ceil(rows);
    let column = |index: usize| {
        let kinds: Vec<DataType> =
            call.kinds().into_iter().skip(1 + index).step_by(width).collect();
        let common = call.common(&kinds).filter(|c| kinds.iter().all(|k| k == c || *k == Null));
        Ok((
            format!("col{index}"),
            common.ok_or_else(|| call.differing("STACK_COLUMN_DIFF_TYPES"))?,
        ))
    };
    let kind = array(structure((0..width).map(column).collect::<Result<Vec<_>>>()?));
    call.map_nulls(kind, move |r| {
        Ok((0..rows)
            .map(|row| (0..width).map(|at| r.at(1 + row * width + at)).collect::<Value>())
            .collect())
    })
}

fn json_tuple(call: Call) -> Result<Typed> {
    let kind = array(structure((0..call.args.len() - 1).map(|index| (format!("c{index}"), Utf8))));
    json::of_document(call)?.map_nulls(kind, |r| {
        let members = JsonScanner::new(r.at(0).str()).members().unwrap_or_default();
        let field = |name: &Value| {
            let (_, json) =
                members.iter().rfind(|(key, _)| !name.is_null() && key == name.str())?;
            json::unquoted(json).map(Value::Str)
        };
        Ok(Value::List(vec![r.list().iter().skip(1).map(field).collect()]))
    })
}
