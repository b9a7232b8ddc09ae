//! Making variants, and reaching into them.

use arrow::datatypes::DataType::*;

use super::aggregate::{Aggregate, gather, present};
use super::call::{Call, Function};
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::types::variant::{Schema, Variant, can_read_as};
use crate::types::{self, CastMode, Typed, is_variant, sql_name, variant};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("parse_json try_parse_json", 1, 1, |c| {
        c.takes(&[Utf8])?.try_map(variant(), |r| Variant::from_json(r.at(0).str())?.encode())
    }),
    ("variant_get try_variant_get", 2, 3, get),
    ("is_variant_null", 1, 1, |c| {
        c.takes(&[variant()])?.map_nulls(Boolean, |r| {
            Ok((!r.at(0).is_null() && matches!(Variant::decode(r.at(0))?, Variant::Null)).into())
        })
    }),
    ("is_valid_variant", 1, 1, |c| {
        c.takes(&[variant()])?.map(Boolean, |r| Variant::decode(r.at(0)).is_ok().into())
    }),
    ("schema_of_variant", 1, 1, |c| {
        c.takes(&[variant()])?.try_map(Utf8, |r| schema(r.list().iter()))
    }),
    ("to_variant_object", 1, 1, |c| match c.kind(0) {
        kind if kind.is_nested() && !is_variant(&kind) && can_read_as(&kind) => {
            c.try_map(variant(), move |r| Variant::wrap(r.at(0), &kind)?.encode())
        }
        _ => Err(c.wrong_type(0, "a struct, an array, or a map with strings as keys")),
    }),
];

pub const AGGREGATES: &[Aggregate] = &[("schema_of_variant_agg", 1, 1, |c, m| {
    gather(c.takes(&[variant()])?, m, Utf8, |rows| schema(present(rows)))
})];

fn schema<'a>(mut values: impl Iterator<Item = &'a Value<'a>>) -> Result<Value<'a>> {
    let merge = |all: Schema, next| Variant::decode(next).map(|next| all.merge(Schema::of(&next)));
    Ok(values.try_fold(Schema::VOID, merge)?.to_string().into())
}

/// The position, the key if it has one, and the value of each part of an array or object.
pub fn explode(call: Call) -> Result<Typed> {
    let row = types::structure([("pos", Int32), ("key", Utf8), ("value", variant())]);
    call.takes(&[variant()])?.try_map(types::array(row), |r| {
        let parts: Vec<_> = match Variant::decode(r.at(0))? {
            Variant::Array(items) => items.into_iter().map(|item| (None, item)).collect(),
            Variant::Object(members) => {
                members.into_iter().map(|(key, it)| (Some(key), it)).collect()
            }
            _ => Vec::new(),
        };
        let rows = parts.into_iter().zip(0_i32..);
        rows.map(|((key, part), at)| Ok(Value::List(vec![at.into(), key.into(), part.encode()?])))
            .collect()
    })
}

fn get(call: Call) -> Result<Typed> {
    let call = call.or(2, "variant").takes(&[variant(), Utf8])?;
    let to = types::plain(&crate::parse_type(call.constant(2)?.str())?);
    if !can_read_as(&to) {
        let problem = format!("cannot give a {}", sql_name(&to));
        return Err(call.mismatch("CAST_WITHOUT_SUGGESTION", problem));
    }
    let (zone, mode) = (call.zone(), if call.is_try() { CastMode::Try } else { CastMode::Ansi });
    // A bad path is an error even for `try_variant_get`.
    let kernel = Kernel::rows(call.name, to.clone(), move |r| {
        let (steps, whole) = (path(r.at(1).str())?, Variant::decode(r.at(0))?);
        let found = steps.iter().try_fold(&whole, |parent, step| match (parent, step) {
            (Variant::Object(members), Step::Key(key)) => members.get(*key),
            (Variant::Array(items), Step::Index(index)) => items.get(*index),
            _ => None,
        });
        found.map_or(Ok(Value::Null), |found| found.read_as(&to, mode, zone))
    });
    Ok(kernel.call(call.args, &call.recipe))
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

fn path(text: &str) -> Result<Vec<Step<'_>>> {
    let steps = text.strip_prefix('$').and_then(|mut rest| {
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (next, tail) = step(rest)?;
            steps.push(next);
            rest = tail;
        }
        Some(steps)
    });
    steps.ok_or_else(|| {
        let message = format!("'{text}' is not a path. Write one as in `$.a['b c'][0]`.");
        Error::new("INVALID_VARIANT_GET_PATH", message)
    })
}

fn step(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!key.is_empty()).then_some((Step::Key(key), rest));
    }
    let inside = text.strip_prefix('[')?;
    let Some(quote) = inside.chars().next().filter(|first| matches!(first, '\'' | '"')) else {
        let (index, rest) = inside.split_once(']')?;
        return Some((Step::Index(index.parse().ok()?), rest));
    };
    let (key, rest) = inside.strip_prefix(quote)?.split_once(quote)?;
    Some((Step::Key(key), rest.strip_prefix(']')?))
}
