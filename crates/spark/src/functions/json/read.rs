//! `from_json`.

use std::cell::Cell;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use serde_json::value::RawValue;

use super::options::JsonOptions;
use super::{compact, elements, members, string};
use crate::functions::call::Call;
use crate::functions::encoding::unbase64;
use crate::functions::formats::schema_at;
use crate::types::calendar::{DAY, SECOND};
use crate::types::value::Value;
use crate::types::variant::Variant;
use crate::types::{self, Typed, cast_value, map_parts};
use crate::{Error, Result};

pub fn from_json(mut call: Call) -> Result<Typed> {
    let (kind, options) = (schema_at(&call, 1)?, JsonOptions::at(&call, 2)?);
    if !kind.is_nested() {
        let problem = "needs a struct, array or map as its schema";
        return Err(call.mismatch("INVALID_JSON_SCHEMA", problem));
    }
    let (returns, fails_fast) = (kind.clone(), options.fails_fast);
    let kernel = types::kernel::Kernel::rows(call.name, returns, move |r| {
        record(r.at(0).str(), &kind, &options)
    });
    // The options stay an argument, since they tell one such call from another.
    call.args.remove(1);
    call.takes_at(0, &Utf8)?.apply(if fails_fast { kernel } else { kernel.infallible() })
}

fn record(text: &str, kind: &DataType, options: &JsonOptions) -> Result<Value<'static>> {
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let reader = JsonReader { options, is_partial: Cell::new(false) };
    let value = options.leniency.document(text).and_then(|json| match kind {
        List(item) if matches!(item.data_type(), Struct(_)) && json.get().starts_with('{') => {
            Some(Value::List(vec![reader.read(&json, item.data_type())?]))
        }
        _ => reader.read(&json, kind).filter(|value| !value.is_null()),
    });
    if value.is_some() && !reader.is_partial.get() {
        return Ok(value.into());
    }
    if options.fails_fast {
        let start: String = text.chars().take(100).collect();
        let message = format!("'{start}' does not fit the schema, and the mode is FAILFAST.");
        return Err(Error::new("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", message));
    }
    let (Struct(fields), false) = (kind, types::is_variant(kind)) else { return Ok(value.into()) };
    // A malformed record is a struct of what could be read, and of its own text if a field asks.
    let read = Value::from(value);
    let field = |(at, field): (usize, &arrow::datatypes::FieldRef)| match *field.name()
        == options.corrupt_field
        && *field.data_type() == Utf8
    {
        true => text.to_owned().into(),
        false => read.at(at).clone(),
    };
    Ok(Value::List(fields.iter().enumerate().map(field).collect()))
}

struct JsonReader<'o> {
    options: &'o JsonOptions,
    /// Whether some field was of another type, and is NULL.
    is_partial: Cell<bool>,
}

impl JsonReader<'_> {
    /// Gives `None` for JSON of another type. A struct keeps the fields it can read.
    fn read(&self, json: &RawValue, kind: &DataType) -> Option<Value<'static>> {
        let zone = self.options.zone;
        let cast =
            |text: &str| Some(cast_value(&text.into(), &Utf8, kind, zone).ok()?.into_owned());
        match (kind, string(json)) {
            _ if types::is_variant(kind) => {
                Variant::from_json(json.get()).and_then(|v| v.encode()).ok()
            }
            _ if json.get() == "null" => Some(Value::Null),
            (Utf8, text) => text.or_else(|| compact(json)).map(Value::from),
            (Struct(fields), _) => {
                let members = members(json)?;
                let field = |field: &arrow::datatypes::FieldRef| {
                    let value = self.read(members.get(field.name())?, field.data_type());
                    self.is_partial.set(self.is_partial.get() || value.is_none());
                    value
                };
                Some(fields.iter().map(field).collect())
            }
            (List(item), _) => {
                elements(json)?.iter().map(|json| self.read(json, item.data_type())).collect()
            }
            (Map(..), _) => {
                let (key, value) = map_parts(kind)?;
                let entry = |(name, json): (String, _)| {
                    Some(Value::pair(name.into(), self.read(json, value)?))
                };
                members(json).filter(|_| *key == Utf8)?.into_iter().map(entry).collect()
            }
            (Boolean, None) => json.get().parse::<bool>().ok().map(Value::Bool),
            (Timestamp(_, Some(_)), None) => {
                json.get().parse::<i64>().ok()?.checked_mul(SECOND).map(Value::Int)
            }
            (_, None) if kind.is_numeric() => cast(json.get()),
            (_, Some(text)) if let Some((pattern, zone)) = self.options.pattern(kind) => {
                let local = || Some(pattern.parse_local(&text)?.0);
                match kind {
                    Date32 => local().map(|local| local.div_euclid(DAY)),
                    Timestamp(_, None) => local(),
                    _ => pattern.parse(&text, zone),
                }
                .map(Value::Int)
            }
            (Float32 | Float64, Some(text)) => cast(&text).filter(|it| !it.float().is_finite()),
            (Decimal128(..), Some(text)) => cast(&text.replace(',', "")),
            (_, Some(text)) if kind.is_temporal() => cast(&text),
            (Binary, Some(text)) => unbase64(&text).map(Value::from),
            _ => None,
        }
    }
}
