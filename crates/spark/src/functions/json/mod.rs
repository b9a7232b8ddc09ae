//! JSON text to and from values.

mod options;
mod path;
mod read;
mod write;

use arrow::datatypes::DataType::*;
use indexmap::IndexMap;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

pub use self::options::Leniency;
use super::call::Function;
use crate::types;
use crate::types::value::Value;

pub const FUNCTIONS: &[Function] = &[
    ("to_json", 1, 2, write::to_json),
    ("from_json", 2, 3, read::from_json),
    ("get_json_object", 2, 2, |c| {
        c.takes(&[Utf8])?.map(Utf8, |r| {
            let start = document(r.at(0).str()).zip(r.at(1).str().strip_prefix('$'));
            start.and_then(|(json, path)| path::follow(&json, path, 0)).into()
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
                .and_then(|json| {
                    Some(pairs(&json)?.into_iter().map(|(key, _)| key).collect::<Value>())
                })
                .into()
        })
    }),
];

/// The first JSON value in a text. As in Spark, its strings may be in single quotes and hold
/// control characters, and NaN and Infinity need no quotes.
pub fn document(text: &str) -> Option<Box<RawValue>> {
    Leniency::default().document(text)
}

impl Leniency {
    pub fn document(self, text: &str) -> Option<Box<RawValue>> {
        let first = |text: &str| serde_json::Deserializer::from_str(text).into_iter().next()?.ok();
        first(text).or_else(|| first(&self.strict(text)?))
    }

    /// The text in JSON's own form, as far as it differs only in ways that are allowed.
    pub fn strict(self, text: &str) -> Option<String> {
        let (mut strict, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let in_word = |c: char| c.is_alphanumeric() || "_$@#*+-.".contains(c);
            let (word, tail) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
            rest = match next {
                '\'' if !self.single_quotes => return None,
                '"' | '\'' => self.requoted(rest.get(1..)?, next, &mut strict)?,
                '/' if self.comments && rest.starts_with("/*") => rest.split_once("*/")?.1,
                '/' if self.comments && rest.starts_with("//") => {
                    rest.split_once('\n').map_or("", |(_, tail)| tail)
                }
                _ if word.is_empty() => {
                    strict.push(next);
                    rest.get(next.len_utf8()..)?
                }
                _ => {
                    let is_name = self.bare_names && tail.trim_start().starts_with(':');
                    let is_special = self.named_numbers
                        && matches!(word, "NaN" | "Infinity" | "+Infinity" | "-Infinity");
                    let mut word =
                        if is_name || is_special { quoted(word) } else { word.to_owned() };
                    let sign = usize::from(word.starts_with('-'));
                    let is_padded = |word: &str| {
                        matches!(word.as_bytes().get(sign..), Some([b'0', b'0'..=b'9', ..]))
                    };
                    while self.leading_zeros && is_padded(&word) {
                        word.remove(sign);
                    }
                    strict += &word;
                    tail
                }
            };
        }
        Some(strict)
    }

    /// Copies a string up to its closing `quote` in JSON's own form, and gives what follows it.
    fn requoted<'a>(self, text: &'a str, quote: char, strict: &mut String) -> Option<&'a str> {
        let mut rest = text.chars();
        strict.push('"');
        loop {
            match rest.next()? {
                '\\' => match rest.next()? {
                    '\'' => strict.push('\''),
                    other if self.any_escape && !r#""\/bfnrtu"#.contains(other) => {
                        strict.push(other)
                    }
                    escaped => strict.extend(['\\', escaped]),
                },
                closing if closing == quote => break,
                ..' ' if !self.control_characters => return None,
                raw @ ('"' | ..' ') => *strict += &format!("\\u{:04x}", u32::from(raw)),
                other => strict.push(other),
            }
        }
        strict.push('"');
        Some(rest.as_str())
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An object's members. A key that is repeated has its last value.
pub fn members(json: &RawValue) -> Option<IndexMap<String, &RawValue>> {
    Some(pairs(json)?.into_iter().collect())
}

/// An object's members as they are written.
fn pairs(json: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    struct Pairs;
    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(json.get()).deserialize_map(Pairs).ok()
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
