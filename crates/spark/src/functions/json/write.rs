//! `to_json`.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::options::JsonOptions;
use super::quoted;
use crate::Result;
use crate::functions::call::Call;
use crate::functions::encoding::base64;
use crate::types::text::{java_decimal, text};
use crate::types::value::Value;
use crate::types::{self, Typed, calendar, map_parts};

pub fn to_json(call: Call) -> Result<Typed> {
    let (kind, options) = (call.kind(0), JsonOptions::at(&call, 1)?.for_writing()?);
    if !kind.is_nested() {
        return Err(call.mismatch("INVALID_JSON_SCHEMA", "needs a struct, array or map"));
    }
    call.try_map(Utf8, move |r| Ok(write(r.at(0), &kind, &options)?.into()))
}

fn write(value: &Value, kind: &DataType, options: &JsonOptions) -> Result<String> {
    let member =
        |name: &str, value, kind| Ok(format!("{}:{}", quoted(name), write(value, kind, options)?));
    let joined = |parts: Result<Vec<String>>| parts.map(|parts| parts.join(","));
    let plain = |value, kind| text(value, kind, options.zone);
    Ok(match (value, kind, map_parts(kind)) {
        _ if types::is_variant(kind) => plain(value, kind)?,
        (Value::List(entries), _, Some((key, inner))) => {
            let entry =
                |entry| member(&key_text(Value::at(entry, 0), key, options)?, entry.at(1), inner);
            format!("{{{}}}", joined(entries.iter().map(entry).collect())?)
        }
        (Value::List(values), Struct(fields), _) => {
            let kept =
                values.iter().zip(fields).filter(|it| options.writes_nulls || !it.0.is_null());
            let members = kept.map(|(value, field)| member(field.name(), value, field.data_type()));
            format!("{{{}}}", joined(members.collect())?)
        }
        (Value::List(items), List(item), _) => {
            let items = items.iter().map(|value| write(value, item.data_type(), options));
            format!("[{}]", joined(items.collect())?)
        }
        (Value::Int(count), ..) if let Some((pattern, zone)) = options.pattern(kind) => {
            let micros = if *kind == Date32 { calendar::midnight(*count)? } else { *count };
            quoted(&pattern.format(micros, zone)?)
        }
        (Value::Bytes(bytes), ..) => quoted(&base64(bytes)),
        (Value::Decimal(digits), Decimal128(_, scale), _) => java_decimal(*digits, (*scale).into()),
        (Value::Null | Value::Bool(_), ..) => plain(value, kind)?,
        _ if kind.is_numeric() && value.float().is_finite() => plain(value, kind)?,
        _ => quoted(&plain(value, kind)?),
    })
}

/// Spark writes a struct or an array that is a map's key as its values in square brackets.
fn key_text(key: &Value, kind: &DataType, options: &JsonOptions) -> Result<String> {
    let kinds: Vec<_> = match (key, kind) {
        (Value::List(_), Struct(fields)) => fields.iter().map(|field| field.data_type()).collect(),
        (Value::List(items), List(item)) => vec![item.data_type(); items.len()],
        _ => return text(key, kind, options.zone),
    };
    let parts = key.list().iter().zip(kinds).map(|(part, kind)| key_text(part, kind, options));
    Ok(format!("[{}]", parts.collect::<Result<Vec<_>>>()?.join(",")))
}
