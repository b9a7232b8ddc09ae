//! Functions that read or write one record of a file format, by the rules for its files.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, *};
use bayou_types::quote_if_needed;
use itertools::Itertools;

use super::call::{Call, Function};
use crate::options::OptionSet;
use crate::text::{Csv, Json, Mode, TextContext, Usage};
use crate::types::kernel::Kernel;
use crate::types::{self, Typed};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("from_csv", 2, 3, |c| {
        let Struct(fields) = schema_at(&c, 1)? else {
            return Err(c.wrong_type(1, "a list of columns"));
        };
        let csv = format("csv", Csv::take, &options_at(&c, 2)?, &c)?;
        csv.check_readable(&fields)?;
        converting(c.takes_at(0, &Utf8)?, Struct(fields.clone()), move |texts| {
            csv.structs(texts, &fields)
        })
    }),
    ("to_csv", 1, 2, |c| {
        if !matches!(c.kind(0), Struct(_)) || types::contains(&c.kind(0), types::is_variant) {
            return Err(c.wrong_type(0, "a struct without variants"));
        }
        let csv = format("csv", Csv::take, &options_at(&c, 1)?, &c)?;
        converting(c, Utf8, move |structs| csv.texts(structs))
    }),
    ("schema_of_csv", 1, 2, |c| {
        let (record, options) = (sample(&c)?, options_at(&c, 1)?);
        Ok(Typed::of(ddl(&format("csv", Csv::take, &options, &c)?.record_type(&record)?)))
    }),
    ("schema_of_json", 1, 2, schema_of_json),
];

pub fn from_json(mut call: Call) -> Result<Typed> {
    let (kind, json) =
        (schema_at(&call, 1)?, format("json", Json::take, &options_at(&call, 2)?, &call)?);
    if !kind.is_nested() {
        return Err(
            call.mismatch("INVALID_JSON_SCHEMA", "needs a struct, array or map as its schema")
        );
    }
    let mode = json.mode();
    if mode == Mode::DropMalformed {
        let message = "`from_json` cannot drop rows. Use the mode PERMISSIVE or FAILFAST.";
        return Err(Error::invalid("PARSE_MODE_UNSUPPORTED", message));
    }
    let kernel = Kernel::passing(call.name, kind, move |pass| json.values(pass));
    call.args.truncate(1);
    call.takes(&[Utf8])?.apply(if mode == Mode::FailFast { kernel } else { kernel.infallible() })
}

pub fn to_json(call: Call) -> Result<Typed> {
    let json = format("json", Json::take, &options_at(&call, 1)?, &call)?;
    if !call.kind(0).is_nested() {
        return Err(call.mismatch("INVALID_JSON_SCHEMA", "needs a struct, array or map"));
    }
    converting(call, Utf8, move |values| json.texts(values))
}

fn format<F>(
    name: &str,
    take: fn(TextContext, &mut OptionSet) -> Result<F>,
    given: &[(String, String)],
    call: &Call,
) -> Result<F> {
    let mut options = OptionSet::new(name, given);
    let format = take(TextContext { zone: call.zone(), usage: Usage::Function }, &mut options)?;
    options.refuse_the_rest().map(|()| format)
}

/// The schema and options stay as arguments, since they tell one such call from another.
fn converting(
    call: Call,
    returns: DataType,
    convert: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let kernel = Kernel::columns(call.name, returns, move |batch| {
        convert(batch.columns.first().ok_or_else(|| Error::internal("There is no record."))?)
    });
    call.apply(kernel.fallible())
}

/// An argument that is a constant map of strings, or is absent.
fn options_at(call: &Call, index: usize) -> Result<Vec<(String, String)>> {
    if index >= call.args.len() {
        return Ok(Vec::new());
    }
    let map = call.constant(index)?;
    if call.kind(index) != types::map(Utf8, Utf8)
        && (!map.list().is_empty() || call.entry(index).is_err())
    {
        let message = format!("The options of `{}` are a map of strings to strings.", call.name);
        return Err(Error::new("INVALID_OPTIONS.NON_STRING_TYPE", message));
    }
    Ok(map.list().iter().map(|it| (it.at(0).str().to_owned(), it.at(1).str().to_owned())).collect())
}

/// The type that an argument spells, where a list of columns is a struct.
fn schema_at(call: &Call, index: usize) -> Result<DataType> {
    let schema = call.constant(index)?;
    // A DataFrame gives its schema as the type of a NULL.
    let kind = match call.kind(index) {
        nested if nested.is_nested() && schema.is_null() => nested,
        _ => crate::parse_type(schema.str()).or_else(|_| {
            crate::parse_schema(schema.str()).map(|schema| Struct(schema.fields().clone()))
        })?,
    };
    Ok(types::plain(&kind))
}

fn sample(call: &Call) -> Result<String> {
    match call.clone().takes_at(0, &Utf8)?.constant(0)? {
        text if text.is_null() => Err(call.mismatch("UNEXPECTED_NULL", "needs a record, not NULL")),
        text => Ok(text.str().to_owned()),
    }
}

fn schema_of_json(call: Call) -> Result<Typed> {
    let json = format("json", Json::take, &options_at(&call, 1)?, &call)?;
    let found = json.value_type(&sample(&call)?)?.ok_or_else(|| {
        Error::new(
            "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
            "The sample of `schema_of_json` is not JSON.",
        )
    })?;
    Ok(Typed::of(ddl(&found)))
}

/// A type in words that parse back to it.
fn ddl(kind: &DataType) -> String {
    match kind {
        List(item) => format!("ARRAY<{}>", ddl(item.data_type())),
        Struct(fields) => {
            let mut fields = fields
                .iter()
                .map(|it| format!("{}: {}", quote_if_needed(it.name()), ddl(it.data_type())));
            format!("STRUCT<{}>", fields.join(", "))
        }
        other => types::sql_name(other),
    }
}
