//! JSON text to and from values.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;

use super::call::{Call, Function};
use super::encoding::{base64, unbase64};
use crate::error::{Error, Result};
use crate::limits::MAX_NESTING;
use crate::types::text::text;
use crate::types::value::Value;
use crate::types::variant::Variant;
use crate::types::{self, Pattern, Typed, Zone, cast_value, map_parts};

pub const FUNCTIONS: &[Function] = &[
    ("to_json", 1, 2, to_json),
    ("from_json", 2, 3, from_json),
    ("get_json_object", 2, 2, |c| {
        c.takes(&[Utf8])?.map(Utf8, |r| {
            let start = document(r.at(0).str()).zip(r.at(1).str().strip_prefix('$'));
            start.and_then(|(json, path)| follow(&json, path, 0)).into()
        })
    }),
    ("json_array_length", 1, 1, |c| {
        c.takes(&[Utf8])?.map(Int32, |r| {
            document(r.at(0).str()).and_then(|json| Some(elements(&json)?.len())).into()
        })
    }),
    ("json_object_keys", 1, 1, |c| {
        c.takes(&[Utf8])?.map(types::array(Utf8), |r| {
            document(r.at(0).str())
                .and_then(|json| Some(members(&json)?.into_keys().collect::<Value>()))
                .into()
        })
    }),
];

/// The first JSON value in a text. As in Spark, its strings may be in single quotes and hold
/// control characters, and NaN and Infinity need no quotes.
pub fn document(text: &str) -> Option<Box<RawValue>> {
    let (mut strict, mut rest, mut open) = (String::new(), text.chars(), None);
    loop {
        let bare = ["NaN", "Infinity", "-Infinity"].iter().filter(|_| open.is_none());
        if let Some((word, tail)) =
            bare.filter_map(|word| Some((word, rest.as_str().strip_prefix(word)?))).next()
        {
            strict += &quoted(word);
            rest = tail.chars();
        }
        match (rest.next(), open) {
            (None, _) => {
                return serde_json::Deserializer::from_str(&strict).into_iter().next()?.ok();
            }
            (Some('\\'), Some(_)) => match rest.next()? {
                '\'' => strict.push('\''),
                escaped => strict.extend(['\\', escaped]),
            },
            (Some(quote @ ('"' | '\'')), _) if open.is_none_or(|open| open == quote) => {
                open = open.xor(Some(quote));
                strict.push('"');
            }
            (Some(raw @ ('"' | ..' ')), Some(_)) => strict += &format!("\\u{:04x}", u32::from(raw)),
            (Some(other), _) => strict.push(other),
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn members(json: &RawValue) -> Option<IndexMap<String, &RawValue>> {
    serde_json::from_str(json.get()).ok()
}

fn elements(json: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json.get()).ok()
}

fn string(json: &RawValue) -> Option<String> {
    serde_json::from_str(json.get()).ok()
}

/// A string without its quotes, or any other value but `null` as compact JSON.
pub fn unquoted(json: &RawValue) -> Option<String> {
    string(json).or_else(|| compact(json)).filter(|_| json.get() != "null")
}

/// Rewrites a value without spaces, and with its fractions as Java writes doubles.
fn compact(json: &RawValue) -> Option<String> {
    let (mut out, mut rest) = (String::new(), json.get());
    while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        let (between, tail) = rest.split_at(start);
        let token =
            serde_json::Deserializer::from_str(tail).into_iter::<&RawValue>().next()?.ok()?;
        out.extend(between.split_whitespace());
        out += &match (string(token), token.get()) {
            (Some(text), _) => quoted(&text),
            (None, number) if number.contains(['.', 'e', 'E']) => {
                types::text::float(number.parse::<f64>().ok()?)
            }
            (None, integer) => integer.to_owned(),
        };
        rest = tail.get(token.get().len()..)?;
    }
    out.extend(rest.split_whitespace());
    Some(out)
}

/// Follows a path such as `$.a['b'][0]`. At each `[*]` it follows the rest in every element, and
/// gives what it finds as an array; but the outermost gives a single find as it is.
fn follow(mut json: &RawValue, mut path: &str, depth: usize) -> Option<String> {
    while !path.is_empty() {
        let (step, rest) = match path.strip_prefix('.') {
            Some(name) => name.split_at(name.find(['.', '[']).unwrap_or(name.len())),
            None => path.strip_prefix('[')?.split_once(']')?,
        };
        json = if path.starts_with('.') || path.starts_with("['") {
            members(json)?
                .get(step.trim_matches('\''))
                .copied()
                .filter(|json| json.get() != "null")?
        } else if step == "*" && depth < MAX_NESTING {
            let found =
                elements(json)?.into_iter().filter_map(|item| follow(item, rest, depth + 1));
            return match found.collect_vec().as_slice() {
                [] => None,
                [only] if depth == 0 => Some(only.clone()),
                all => Some(format!("[{}]", all.join(","))),
            };
        } else {
            elements(json)?.get(step.parse::<usize>().ok()?)?
        };
        path = rest;
    }
    string(json).filter(|_| depth == 0).or_else(|| compact(json))
}

fn refuse_options(call: &Call, index: usize) -> Result<()> {
    match call.args.len() <= index || call.constant(index)?.list().is_empty() {
        true => Ok(()),
        false => Err(Error::unsupported(format!("`{}` with options", call.name))),
    }
}

fn from_json(call: Call) -> Result<Typed> {
    refuse_options(&call, 2)?;
    let schema = call.constant(1)?;
    // A DataFrame gives its schema as the type of a NULL.
    let kind = match call.kind(1) {
        nested if nested.is_nested() && schema.is_null() => nested,
        _ => crate::parse_type(schema.str()).or_else(|_| {
            crate::parse_schema(schema.str()).map(|schema| Struct(schema.fields().clone()))
        })?,
    };
    if !kind.is_nested() {
        return Err(
            call.mismatch("INVALID_JSON_SCHEMA", "needs a struct, array or map as its schema")
        );
    }
    let (kind, zone) = (types::plain(&kind), call.zone());
    call.with(vec![call.arg(0)]).takes(&[Utf8])?.map(kind.clone(), move |r| {
        let json = document(r.at(0).str());
        let lone_struct = |json: &RawValue| match &kind {
            List(item) if matches!(item.data_type(), Struct(_)) => {
                Some(Value::List(vec![read(json, item.data_type(), zone)?]))
            }
            _ => None,
        };
        let value = json.and_then(|json| read(&json, &kind, zone).or_else(|| lone_struct(&json)));
        // A malformed record is a struct of NULLs.
        let is_record = matches!(kind, Struct(_))
            && !types::is_variant(&kind)
            && !r.at(0).str().trim().is_empty();
        value.filter(|value| !value.is_null()).or(is_record.then(|| Value::List(Vec::new()))).into()
    })
}

/// Reads JSON as a type, giving `None` if it is of another. A struct keeps the fields it can read.
fn read(json: &RawValue, kind: &DataType, zone: Zone) -> Option<Value<'static>> {
    let cast = |text: &str| Some(cast_value(&text.into(), &Utf8, kind, zone).ok()?.into_owned());
    match (kind, string(json)) {
        _ if types::is_variant(kind) => {
            Variant::from_json(json.get()).and_then(|v| v.encode()).ok()
        }
        _ if json.get() == "null" => Some(Value::Null),
        (Utf8, text) => text.or_else(|| compact(json)).map(Value::from),
        (Struct(fields), _) => {
            let members = members(json)?;
            Some(fields.iter().map(|f| read(members.get(f.name())?, f.data_type(), zone)).collect())
        }
        (List(item), _) => {
            elements(json)?.iter().map(|json| read(json, item.data_type(), zone)).collect()
        }
        (Map(..), _) => {
            let (key, value) = map_parts(kind)?;
            let entry = |(name, json): (String, _)| {
                Some(Value::pair(name.into(), read(json, value, zone)?))
            };
            members(json).filter(|_| *key == Utf8)?.into_iter().map(entry).collect()
        }
        (Boolean, None) => json.get().parse::<bool>().ok().map(Value::Bool),
        (Timestamp(_, Some(_)), None) => {
            json.get().parse::<i64>().ok()?.checked_mul(1_000_000).map(Value::Int)
        }
        (_, None) if kind.is_numeric() => cast(json.get()),
        (Float32 | Float64, Some(text)) => cast(&text).filter(|value| !value.float().is_finite()),
        (Date32 | Timestamp(..) | Decimal128(..), Some(text)) => cast(&text),
        (Binary, Some(text)) => unbase64(&text).map(Value::from),
        _ => None,
    }
}

fn to_json(call: Call) -> Result<Typed> {
    refuse_options(&call, 1)?;
    let kind = call.kind(0);
    if !kind.is_nested() {
        return Err(call.mismatch("INVALID_JSON_SCHEMA", "needs a struct, array or map"));
    }
    let writer = Writer {
        zone: call.zone(),
        zoned: Pattern::new("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?,
        local: Pattern::new("yyyy-MM-dd'T'HH:mm:ss.SSS")?,
    };
    call.try_map(Utf8, move |r| Ok(writer.write(r.at(0), &kind)?.into()))
}

struct Writer {
    zone: Zone,
    zoned: Pattern,
    local: Pattern,
}

impl Writer {
    fn write(&self, value: &Value, kind: &DataType) -> Result<String> {
        let member =
            |name: &str, value, kind| Ok(format!("{}:{}", quoted(name), self.write(value, kind)?));
        let joined = |parts: Result<Vec<String>>| parts.map(|parts| parts.join(","));
        Ok(match (value, kind, map_parts(kind)) {
            _ if types::is_variant(kind) => text(value, kind, self.zone)?,
            (Value::List(entries), _, Some((key, inner))) => {
                let entry =
                    |entry| member(&text(Value::at(entry, 0), key, self.zone)?, entry.at(1), inner);
                format!("{{{}}}", joined(entries.iter().map(entry).collect())?)
            }
            (Value::List(values), Struct(fields), _) => {
                let present = values.iter().zip(fields).filter(|(value, _)| !value.is_null());
                format!(
                    "{{{}}}",
                    joined(present.map(|(v, f)| member(f.name(), v, f.data_type())).collect())?
                )
            }
            (Value::List(items), List(item), _) => {
                format!(
                    "[{}]",
                    joined(items.iter().map(|v| self.write(v, item.data_type())).collect())?
                )
            }
            (Value::Int(micros), Timestamp(_, None), _) => {
                quoted(&self.local.format(*micros, Zone::UTC)?)
            }
            (Value::Int(micros), Timestamp(..), _) => {
                quoted(&self.zoned.format(*micros, self.zone)?)
            }
            (Value::Bytes(bytes), ..) => quoted(&base64(bytes)),
            (Value::Decimal(digits), Decimal128(_, scale), _) => {
                types::text::java_decimal(*digits, (*scale).into())
            }
            (Value::Null | Value::Bool(_), ..) => text(value, kind, self.zone)?,
            _ if kind.is_numeric() && value.float().is_finite() => text(value, kind, self.zone)?,
            _ => quoted(&text(value, kind, self.zone)?),
        })
    }
}
