//! Functions that look into JSON text without a schema.

mod path;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType::*;

use super::call::{Call, Function};
use super::formats;
use super::prepared::Prepared;
use crate::Result;
use crate::recipe::Builder;
use crate::text::Leniency;
use crate::types::json::{JsonScanner, compact};
use crate::types::kernel::{Argument, Kernel};
use crate::types::value::Value;
use crate::types::{self, TextBuffer, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("to_json", 1, 2, formats::to_json),
    ("from_json", 2, 3, formats::from_json),
    ("get_json_object", 2, 2, |c| {
        let mut paths = Prepared::new(|text| Ok(path::parse(text)));
        of_document(c)?.write(Utf8, move |out: &mut TextBuffer, json: &str, text: &str| {
            path::follow(out, JsonScanner::new(json), paths.get(text).ok()?.as_ref()?, 0)
        })
    }),
    ("json_array_length", 1, 1, |c| of_document(c)?.compute(Int32, array_length)),
    ("json_object_keys", 1, 1, |c| {
        of_document(c)?.map(types::array(Utf8), |r| {
            let members = JsonScanner::new(r.at(0).str()).members();
            members
                .map(|all| all.into_iter().map(|(key, _)| Value::Str(key)).collect::<Value>())
                .into()
        })
    }),
];

/// For a function of strings, the first of which is to hold JSON.
pub fn of_document(call: Call) -> Result<Call> {
    let mut call = call.takes(&[Utf8])?;
    if let Some(text) = call.args.first_mut() {
        *text = document(text.clone());
    }
    Ok(call)
}

/// Well-formed JSON, or else NULL. As in Spark, its strings may be in single quotes and hold control
/// characters, NaN and Infinity need no quotes, and anything may follow it.
///
/// This is a call of its own, so that a text is checked once however many functions look into it.
pub(crate) fn document(text: Typed) -> Typed {
    let recipe = Builder::JsonDocument.recipe([&text], None);
    let kernel = Kernel::passing("json_document", Utf8, |pass| {
        let (texts, mut is_changed) = (pass.column::<&str>(0)?, false);
        let document = |row| Leniency::default().document(<&str>::value(&texts, row));
        let (_, nulls) =
            pass.slots(|row| document(row).map(|it| is_changed |= matches!(it, Cow::Owned(_))))?;
        match pass.batch.columns.first().and_then(|it| it.as_string_opt::<i32>()) {
            Some(texts) if !is_changed => Ok(Arc::new(StringArray::try_new(
                texts.offsets().clone(),
                texts.values().clone(),
                nulls,
            )?)),
            _ => pass.texts(|out, row| document(row).map(|json| out.push(&*json))),
        }
    });
    kernel.infallible().call(vec![text], &recipe)
}

fn array_length(json: &str) -> Option<usize> {
    let mut scanner = JsonScanner::new(json);
    let mut length = scanner.eat(b'[').then_some(0)?;
    while scanner.has_item(length == 0)? {
        length += scanner.value().map(|_| 1)?;
    }
    Some(length)
}

/// A string without its quotes, or any other well-formed value but `null` as compact JSON.
pub fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    if let Some(text) = JsonScanner::new(json).string().map(|it| it.text()) {
        return Some(text);
    }
    compact(json).filter(|_| json != "null").map(Cow::Owned)
}
