//! Variants to and from JSON text.

use std::collections::BTreeMap;

use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::Variant;
use crate::functions::base64;
use crate::limits::MAX_NESTING;
use crate::types::json::JsonScanner;
use crate::types::text::text;
use crate::types::value::Value;
use crate::types::{Pattern, Zone};
use crate::{Error, Result};

impl Variant {
    /// As in Spark, what follows the first value is passed over, and a key cannot repeat.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut json = JsonScanner::new(text);
        parse(&mut json, 0).filter(|_| json.ends_document()).ok_or_else(|| {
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

/// Numbers are read from their text, to keep every digit. A key may not be repeated.
fn parse(json: &mut JsonScanner, depth: usize) -> Option<Variant> {
    (depth <= MAX_NESTING).then_some(())?;
    if json.eat(b'[') {
        let mut items = Vec::new();
        while json.has_item(items.is_empty())? {
            items.push(parse(json, depth + 1)?);
        }
        return Some(Variant::Array(items));
    }
    if json.eat(b'{') {
        let mut members = BTreeMap::new();
        while let Some(key) = json.key(members.is_empty())? {
            members
                .insert(key.text().into_owned(), parse(json, depth + 1)?)
                .is_none()
                .then_some(())?;
        }
        return Some(Variant::Object(members));
    }
    Some(match json.peek() {
        b'"' => Variant::Scalar(json.string()?.text().into_owned().into(), Utf8),
        b'n' => json.value().map(|_| Variant::Null)?,
        b't' | b'f' => Variant::Scalar((json.value()? == "true").into(), Boolean),
        _ => number(json.value()?)?,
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
