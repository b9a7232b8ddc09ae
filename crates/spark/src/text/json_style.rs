//! Rows as JSON objects.

use super::texts::{Shape, Texts, Value, span};
use crate::types::TextBuffer;
use crate::types::json::{needs_escapes, write_quoted};

#[derive(Clone, Debug)]
pub struct JsonStyle {
    /// Whether a field that is null is written, or left out.
    pub null_fields: bool,
    /// Whether all else is written as `\uXXXX`.
    pub is_ascii: bool,
    pub line_end: String,
}

impl JsonStyle {
    pub fn lines(&self, rows: &Texts) -> TextBuffer {
        let (mut out, writer) = (TextBuffer::default(), self.writer(rows));
        for row in 0..rows.len {
            writer.write(&mut out, row);
            out.push(&self.line_end);
            rows.reserve_after(row, &mut out);
        }
        out
    }

    pub(super) fn writer<'a>(&'a self, column: &'a Texts) -> JsonWriter<'a> {
        let parts = match &column.shape {
            Shape::Leaf { .. } => Vec::new(),
            Shape::List { items, .. } | Shape::Map { values: items, .. } => {
                vec![(Vec::new(), self.writer(items))]
            }
            Shape::Struct(fields) => {
                let keyed = |(name, field): &'a (String, Texts)| {
                    let mut key = TextBuffer(b",".into());
                    write_quoted(&mut key, name);
                    key.push(":");
                    (key.0, self.writer(field))
                };
                fields.iter().map(keyed).collect()
            }
        };
        JsonWriter { style: self, column, is_plain: !needs_escapes(column.leaf_bytes()), parts }
    }
}

/// A column, with what holds for all of its values.
pub(super) struct JsonWriter<'a> {
    style: &'a JsonStyle,
    column: &'a Texts,
    /// Whether no value needs an escape.
    is_plain: bool,
    /// Each with its key, if it is a field, between a comma and a colon.
    parts: Vec<(Vec<u8>, JsonWriter<'a>)>,
}

impl JsonWriter<'_> {
    pub fn write(&self, out: &mut TextBuffer, row: usize) {
        let start = out.0.len();
        self.value(out, row);
        if self.style.is_ascii && !out.0[start..].is_ascii() {
            for unit in String::from_utf8_lossy(&out.0.split_off(start)).encode_utf16() {
                match u8::try_from(unit).ok().filter(u8::is_ascii) {
                    Some(byte) => out.push([byte]),
                    None => out.show(format_args!("\\u{unit:04X}")),
                }
            }
        }
    }

    #[inline(always)]
    fn value(&self, out: &mut TextBuffer, row: usize) {
        let Shape::Leaf { texts, is_literal } = &self.column.shape else {
            return self.nested(out, row);
        };
        match texts.value(row) {
            _ if self.column.is_null(row) => out.push("null"),
            // JSON has no number for these three.
            text if *is_literal && !matches!(text, "NaN" | "Infinity" | "-Infinity") => {
                out.push(text)
            }
            text if self.is_plain => {
                out.push("\"");
                out.push(text);
                out.push("\"");
            }
            text => write_quoted(out, text),
        }
    }

    fn nested(&self, out: &mut TextBuffer, row: usize) {
        if self.column.is_null(row) {
            return out.push("null");
        }
        // Each part follows a comma, and the first of those then becomes the opening bracket.
        let (start, mut brackets) = (out.0.len(), *b"{}");
        match (&self.column.shape, self.parts.first()) {
            (Shape::List { offsets, .. }, Some((_, items))) => {
                brackets = *b"[]";
                for at in span(offsets, row) {
                    out.push(",");
                    items.value(out, at);
                }
            }
            (Shape::Map { offsets, keys, .. }, Some((_, values))) => {
                for at in span(offsets, row) {
                    out.push(",");
                    write_quoted(out, &key(keys, at));
                    out.push(":");
                    values.value(out, at);
                }
            }
            _ => {
                for (key, field) in &self.parts {
                    if self.style.null_fields || !field.column.is_null(row) {
                        out.push(key);
                        field.value(out, row);
                    }
                }
            }
        }
        match out.0.get_mut(start) {
            Some(comma) => *comma = brackets[0],
            None => out.push([brackets[0]]),
        }
        out.push([brackets[1]]);
    }
}

/// Spark writes a struct or an array that is a map's key as its values in square brackets.
fn key(keys: &Texts, row: usize) -> std::borrow::Cow<'_, str> {
    let parts: Vec<_> = match keys.value(row) {
        Value::Null => return "null".into(),
        Value::Struct(fields) => fields.iter().map(|(_, field)| key(field, row)).collect(),
        Value::List(items, span) => span.map(|at| key(items, at)).collect(),
        _ => return keys.shown(row),
    };
    format!("[{}]", parts.join(",")).into()
}
