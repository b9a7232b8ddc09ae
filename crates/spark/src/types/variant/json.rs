//! Variants to and from JSON text.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::DataType::*;
use itertools::Itertools;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Variant;
use crate::functions::base64;
use crate::limits::MAX_NESTING;
use crate::types::text::text;
use crate::types::value::Value;
use crate::types::{Pattern, Zone};
use crate::{Error, Result};

impl Variant {
    /// As in Spark, what follows the first value is passed over, and a key cannot repeat.
    pub fn from_json(text: &str) -> Result<Self> {
        let first = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().next();
        first.and_then(|json| parse(json.ok()?.get(), 0)).ok_or_else(|| {
            let start: String = text.chars().take(100).collect();
            let message = format!(
                "'{start}' is not JSON, repeats a key or nests too deep. Use `try_parse_json` to \
                 get NULL instead."
            );
            Error::new("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", message)
        })
    }

    pub fn to_json(&self, zone: Zone) -> Result<String> {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        Ok(match self {
            Self::Null => "null".to_owned(),
            Self::Array(items) => {
                let items = items.iter().map(|item| item.to_json(zone));
                format!("[{}]", items.process_results(|mut items| items.join(","))?)
            }
            Self::Object(members) => {
                let members = members.iter().map(|(name, value)| {
                    value.to_json(zone).map(|value| format!("{}:{value}", quoted(name)))
                });
                format!("{{{}}}", members.process_results(|mut members| members.join(","))?)
            }
            Self::Scalar(value, Binary) => quoted(&base64(value.bytes())),
            Self::Scalar(value, kind @ Timestamp(_, Some(_))) => {
                let offset = Pattern::new("xxx")?.format(value.int(), zone)?;
                quoted(&(text(value, kind, zone)? + &offset))
            }
            Self::Scalar(value, kind) => {
                let is_bare = *kind == Boolean || (kind.is_numeric() && value.float().is_finite());
                let text = text(value, kind, zone)?;
                if is_bare { text } else { quoted(&text) }
            }
        })
    }
}

/// `json` is one well-formed value. Numbers are read from their text, to keep every digit.
fn parse(json: &str, depth: usize) -> Option<Variant> {
    Some(match json.bytes().next().filter(|_| depth <= MAX_NESTING)? {
        b'n' => Variant::Null,
        first @ (b't' | b'f') => Variant::Scalar((first == b't').into(), Boolean),
        b'"' => Variant::Scalar(serde_json::from_str::<String>(json).ok()?.into(), Utf8),
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            Variant::Array(
                items.iter().map(|item| parse(item.get(), depth + 1)).collect::<Option<_>>()?,
            )
        }
        b'{' => serde_json::Deserializer::from_str(json).deserialize_map(Members { depth }).ok()?,
        _ => number(json)?,
    })
}

fn number(text: &str) -> Option<Variant> {
    if let Ok(integer) = text.parse() {
        return Some(Variant::Scalar(Value::Int(integer), Int64));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{whole}{fraction}").parse::<i128>().ok();
    match digits.filter(|digits| digits.unsigned_abs() < 10_u128.pow(38) && fraction.len() <= 38) {
        Some(digits) => Some(Variant::decimal(digits, fraction.len().try_into().ok()?)),
        None => Some(Variant::Scalar(Value::Float(text.parse().ok()?), Float64)),
    }
}

struct Members {
    depth: usize,
}

impl<'de> Visitor<'de> for Members {
    type Value = Variant;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Variant, A::Error> {
        let mut members = BTreeMap::new();
        while let Some((name, json)) = map.next_entry::<String, &RawValue>()? {
            let is_new = |value| members.insert(name, value).is_none();
            if !parse(json.get(), self.depth + 1).is_some_and(is_new) {
                return Err(serde::de::Error::custom("a repeated key or a bad value"));
            }
        }
        Ok(Variant::Object(members))
    }
}
