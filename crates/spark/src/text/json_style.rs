//! Rows as JSON objects.

use super::texts::{Texts, Value};

#[derive(Clone, Debug)]
pub struct JsonStyle {
    /// Whether a field that is null is written, or left out.
    pub null_fields: bool,
    pub line_end: String,
}

impl JsonStyle {
    pub fn lines(&self, rows: &Texts) -> String {
        let mut out = String::new();
        for row in 0..rows.len {
            self.value(rows, row, &mut out);
            out.push_str(&self.line_end);
        }
        out
    }

    fn value(&self, column: &Texts, row: usize, out: &mut String) {
        match column.value(row) {
            Value::Null => out.push_str("null"),
            // JSON has no number for these three.
            Value::Text(text) | Value::Literal(text @ ("NaN" | "Infinity" | "-Infinity")) => {
                string(text, out);
            }
            Value::Literal(text) => out.push_str(text),
            Value::List(items, span) => {
                enclosed(['[', ']'], span, out, |at, out| self.value(items, at, out));
            }
            Value::Map(keys, values, span) => enclosed(['{', '}'], span, out, |at, out| {
                self.member(&keys.shown(at), values, at, out);
            }),
            Value::Struct(fields) => {
                let kept = fields.iter().filter(|(_, f)| self.null_fields || !f.is_null(row));
                enclosed(['{', '}'], kept, out, |(name, f), out| self.member(name, f, row, out));
            }
        }
    }

    fn member(&self, key: &str, column: &Texts, row: usize, out: &mut String) {
        string(key, out);
        out.push(':');
        self.value(column, row, out);
    }
}

fn string(text: &str, out: &mut String) {
    use std::fmt::Write;
    // Writing to a `String` cannot fail.
    let _ = write!(out, "{}", serde_json::Value::from(text));
}

fn enclosed<T>(
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}
