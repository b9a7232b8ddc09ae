//! `LIKE`.

use arrow::datatypes::DataType::*;
use datafusion::logical_expr::lit;

use super::call::{Call, Function};
use super::compare::boolean;
use super::java_regex::JavaRegex;
use super::prepared::Prepared;
use crate::types::Typed;
use crate::types::value::Value;
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("like", 2, 3, like),
    ("ilike", 2, 3, |c| {
        let lowered = c.args.iter().map(|arg| c.call("lower", [arg.clone()]));
        like(c.with(lowered.collect::<Result<_>>()?))
    }),
];

fn escaped(c: char) -> String {
    if "%_\\".contains(c) { format!("\\{c}") } else { c.to_string() }
}

pub fn starts_with(text: Typed, prefix: &str) -> Typed {
    boolean(text.expr.like(lit(prefix.chars().map(escaped).collect::<String>() + "%")))
}

fn like(call: Call) -> Result<Typed> {
    let call = call.or(2, "\\").takes(&[Utf8])?;
    let escape: char = call.constant(2)?.str().parse().map_err(|_| {
        Error::new("INVALID_ESCAPE_CHAR", "The escape of LIKE must be exactly one character.")
    })?;
    if let Ok(Value::Str(pattern)) = call.constant(1) {
        let native = rewrite_like(&pattern, escape, ["%", "_"], escaped)?;
        return Ok(boolean(call.arg(0).expr.like(lit(native))));
    }
    let mut patterns = Prepared::new(move |pattern| {
        let body = rewrite_like(pattern, escape, [".*", "."], |c| regex::escape(&c.to_string()))?;
        JavaRegex::new(&format!(r"(?s)\A{body}\z"))
    });
    call.compute(Boolean, move |text: &str, pattern: &str| patterns.get(pattern)?.is_match(text))
}

/// Spells a `LIKE` pattern's two wildcards and its literal characters in another syntax.
fn rewrite_like(
    pattern: &str,
    escape: char,
    [any, one]: [&str; 2],
    literal: impl Fn(char) -> String,
) -> Result<String> {
    let misplaced = |subclass: &str| {
        let message = format!("In '{pattern}', `{escape}` must come before `%`, `_` or itself.");
        Error::new(format!("INVALID_FORMAT.{subclass}"), message)
    };
    let (mut out, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match next {
            _ if next == escape => match rest.next() {
                Some(c) if c == '%' || c == '_' || c == escape => out += &literal(c),
                Some(_) => return Err(misplaced("ESC_IN_THE_MIDDLE")),
                None => return Err(misplaced("ESC_AT_THE_END")),
            },
            '%' => out += any,
            '_' => out += one,
            other => out += &literal(other),
        }
    }
    Ok(out)
}
