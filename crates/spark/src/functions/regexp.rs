//! `LIKE` and regular expressions. Java's syntax is translated to the `regex` crate's, which has
//! no look-around and no back-references; a pattern with those is refused.

use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::logical_expr::lit;
use regex::{Captures, Regex};

use super::call::{Call, Function, invalid_parameter};
use super::compare::boolean;
use super::maps;
use crate::error::{Error, Result};
use crate::types::kernel::Row;
use crate::types::value::Value;
use crate::types::{self, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("like", 2, 3, like),
    ("ilike", 2, 3, |c| {
        let lowered = c.args.iter().map(|arg| c.call("lower", [arg.clone()]));
        like(c.with(lowered.collect::<Result<_>>()?))
    }),
    ("rlike regexp regexp_like", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Boolean, |regex, r| Ok(regex.is_match(r.at(0).str()).into()))
    }),
    ("regexp_count", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Int32, |regex, r| {
            Ok(matches(regex, r.at(0).str()).count().into())
        })
    }),
    ("regexp_substr", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Utf8, |regex, r| {
            Ok(regex
                .find(r.at(0).str())
                .map(|found| found.as_str())
                .filter(|s| !s.is_empty())
                .into())
        })
    }),
    ("regexp_instr", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Int32, |regex, r| {
            let before =
                regex.find(r.at(0).str()).and_then(|found| r.at(0).str().get(..found.start()));
            Ok(before.map_or(0, |before| before.chars().count() + 1).into())
        })
    }),
    ("regexp_extract", 2, 3, |c| {
        matching(c.or(2, 1).takes(&[Utf8, Utf8, Int32])?, Utf8, |regex, r| {
            let found = regex.captures(r.at(0).str());
            Ok(found.map_or(Ok(""), |found| group(&found, r.at(2).int()))?.into())
        })
    }),
    ("regexp_extract_all", 2, 3, |c| {
        matching(c.or(2, 1).takes(&[Utf8, Utf8, Int32])?, types::array(Utf8), |regex, r| {
            matches(regex, r.at(0).str()).map(|found| group(&found, r.at(2).int())).collect()
        })
    }),
    ("regexp_replace", 3, 4, |c| {
        matching(c.or(3, 1).takes(&[Utf8, Utf8, Utf8, Int32])?, Utf8, replace)
    }),
    ("split", 2, 3, |c| {
        matching(c.or(2, -1).takes(&[Utf8, Utf8, Int32])?, types::array(Utf8), |regex, r| {
            Ok(split(regex, r.at(0).str(), r.at(2).int()).into_iter().collect())
        })
    }),
    ("str_to_map", 1, 3, str_to_map),
];

type Translate = dyn Fn(&str) -> Result<String> + Send + Sync;

/// The regular expressions of one argument: compiled once if it is a constant, and otherwise
/// whenever it differs from the last row's.
struct Compiler {
    constant: Option<Arc<Regex>>,
    last: Mutex<Option<(String, Arc<Regex>)>>,
    translate: Box<Translate>,
}

impl Compiler {
    fn new(
        call: &Call,
        index: usize,
        translate: impl Fn(&str) -> Result<String> + Send + Sync + 'static,
    ) -> Result<Self> {
        let compiler =
            Self { constant: None, last: Mutex::default(), translate: Box::new(translate) };
        let constant =
            call.constant(index).ok().map(|text| compiler.get(text.str())).transpose()?;
        Ok(Self { constant, ..compiler })
    }

    fn get(&self, pattern: &str) -> Result<Arc<Regex>> {
        if let Some(constant) = &self.constant {
            return Ok(Arc::clone(constant));
        }
        let mut last = self.last.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, regex)) = last.as_ref().filter(|(known, _)| known == pattern) {
            return Ok(Arc::clone(regex));
        }
        let regex = Regex::new(&(self.translate)(pattern)?).map_err(|error| {
            let reason = error.to_string();
            let reason = reason.rsplit("error: ").next().unwrap_or_default();
            invalid_parameter("PATTERN", format!("Cannot use the pattern '{pattern}': {reason}."))
        })?;
        Ok(Arc::clone(&last.insert((pattern.to_owned(), Arc::new(regex))).1))
    }
}

/// A function whose second argument is a regular expression.
fn matching(
    call: Call,
    returns: DataType,
    row: for<'a> fn(&Regex, Row<'a>) -> Result<Value<'a>>,
) -> Result<Typed> {
    let compiler = Compiler::new(&call, 1, from_java)?;
    call.try_map(returns, move |r| row(&*compiler.get(r.at(1).str())?, r))
}

/// Java's classes are ASCII, its `.` skips `\r` too, and any punctuation may be escaped.
fn from_java(pattern: &str) -> Result<String> {
    let (mut out, mut rest, mut depth) = (String::new(), pattern.chars(), 0_usize);
    let dot_is_all = pattern.contains("(?s") || pattern.contains("s)");
    while let Some(next) = rest.next() {
        match next {
            '\\' => out += &escape_from_java(&mut rest),
            '.' if depth == 0 && !dot_is_all => out += r"[^\n\r\u{85}\u{2028}\u{2029}]",
            '-' if depth > 0 && out.ends_with('-') => out += r"\x2d",
            '~' => out += r"\x7e",
            _ => out.push(next),
        }
        depth = (depth + usize::from(next == '[')).saturating_sub(usize::from(next == ']'));
    }
    Ok(out)
}

fn escape_from_java(rest: &mut std::str::Chars) -> String {
    const POSIX: [&str; 12] = [
        "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct",
        "Space", "Upper",
    ];
    let Some(escaped) = rest.next() else { return "\\".to_owned() };
    let class = |name: &str| {
        format!("[[:{}{}:]]", if escaped.is_uppercase() { "^" } else { "" }, name.to_lowercase())
    };
    let braced = rest.as_str().strip_prefix('{').and_then(|tail| tail.split_once('}'));
    match (escaped, braced) {
        ('d' | 'D', _) => class("digit"),
        ('h', _) => r"[\t\p{Zs}]".to_owned(),
        ('w' | 'W', _) => class("word"),
        ('s' | 'S', _) => class("space"),
        ('p' | 'P', Some((name, tail))) if POSIX.contains(&name) => {
            *rest = tail.chars();
            class(name)
        }
        ('Q', _) => {
            let (quoted, tail) = rest.as_str().split_once("\\E").unwrap_or((rest.as_str(), ""));
            *rest = tail.chars();
            regex::escape(quoted)
        }
        _ if escaped.is_ascii_alphanumeric() => format!("\\{escaped}"),
        _ => regex::escape(&escaped.to_string()),
    }
}

/// Java, unlike the `regex` crate, finds an empty match where the previous match ended.
fn matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Captures<'t>> {
    let mut start = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_at(text, start?)?;
        let whole = found.get_match();
        let step = if whole.is_empty() {
            text.get(whole.end()..)?.chars().next().map(char::len_utf8)
        } else {
            Some(0)
        };
        start = step.map(|step| whole.end() + step);
        Some(found)
    })
}

fn group<'t>(found: &Captures<'t>, index: i64) -> Result<&'t str> {
    let valid =
        usize::try_from(index).ok().filter(|index| *index < found.len()).ok_or_else(|| {
            let message = format!("The pattern has groups 0 to {}, not {index}.", found.len() - 1);
            invalid_parameter("REGEX_GROUP_INDEX", message)
        })?;
    Ok(found.get(valid).map_or("", |group| group.as_str()))
}

fn replace<'a>(regex: &Regex, r: Row<'a>) -> Result<Value<'a>> {
    let skipped = usize::try_from(r.at(3).int() - 1).map_err(|_| {
        Error::new(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "`regexp_replace` counts positions from 1.",
        )
    })?;
    let text = r.at(0).str();
    let start = text.char_indices().nth(skipped).map(|(offset, _)| offset);
    let Some(start) = start.or((skipped == 0).then_some(0)) else { return Ok(text.into()) };
    let (head, tail) = text.split_at(start);
    let (mut out, mut copied) = (head.to_owned(), 0);
    for found in matches(regex, tail) {
        out += tail.get(copied..found.get_match().start()).unwrap_or_default();
        expand(&found, r.at(2).str(), &mut out).ok_or_else(|| {
            let message =
                format!("The replacement '{}' names no group of the pattern.", r.at(2).str());
            Error::new("INVALID_REGEXP_REPLACE", message + r" Write \$ for a dollar sign.")
        })?;
        copied = found.get_match().end();
    }
    Ok((out + tail.get(copied..).unwrap_or_default()).into())
}

/// Appends a replacement in Java's syntax: `$1` or `${name}` for a group, and `\` to escape.
fn expand(found: &Captures, replacement: &str, out: &mut String) -> Option<()> {
    let mut rest = replacement.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\\' => out.push(rest.next()?),
            '$' if rest.next_if_eq(&'{').is_some() => {
                let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
                *out += found.name(&name)?.as_str();
            }
            '$' => {
                let mut index = i64::from(rest.next()?.to_digit(10)?);
                let longer = |index: i64, c: &char| Some(index * 10 + i64::from(c.to_digit(10)?));
                while let Some(next) =
                    rest.peek().and_then(|c| longer(index, c)).filter(|n| *n < found.len() as i64)
                {
                    (index, _) = (next, rest.next());
                }
                *out += group(found, index).ok()?;
            }
            literal => out.push(literal),
        }
    }
    Some(())
}

/// Splits into at most `limit` parts if that is positive. An empty match at the start splits
/// nothing off, and neither does the empty pattern at the end.
fn split<'t>(regex: &Regex, text: &'t str, limit: i64) -> Vec<&'t str> {
    let cuts = usize::try_from(limit - 1).unwrap_or(usize::MAX);
    let found = matches(regex, text).map(|found| found.get_match().range());
    let splits = |at: &std::ops::Range<usize>| {
        at.end > 0 && !(regex.as_str().is_empty() && at.start == text.len())
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in found.filter(splits).take(cuts) {
        parts.extend(text.get(start..at.start));
        start = at.end;
    }
    parts.extend(text.get(start..));
    parts
}

fn str_to_map(call: Call) -> Result<Typed> {
    let call = call.or(1, ",").or(2, ":").takes(&[Utf8])?;
    let (between, within) =
        (Compiler::new(&call, 1, from_java)?, Compiler::new(&call, 2, from_java)?);
    call.try_map(types::map(Utf8, Utf8), move |r| {
        let (between, within) = (between.get(r.at(1).str())?, within.get(r.at(2).str())?);
        maps::checked(split(&between, r.at(0).str(), -1).into_iter().map(|entry| {
            let mut parts = split(&within, entry, 2).into_iter();
            Value::pair(parts.next().into(), parts.next().into())
        }))
    })
}

fn like(call: Call) -> Result<Typed> {
    let call = call.or(2, "\\").takes(&[Utf8])?;
    let escape: char = call.constant(2)?.str().parse().map_err(|_| {
        Error::new("INVALID_ESCAPE_CHAR", "The escape of LIKE must be exactly one character.")
    })?;
    if let Ok(Value::Str(pattern)) = call.constant(1) {
        let literal = |c: char| if "%_\\".contains(c) { format!("\\{c}") } else { c.to_string() };
        let native = rewrite_like(&pattern, escape, ["%", "_"], literal)?;
        return Ok(boolean(call.arg(0).expr.like(lit(native))));
    }
    let compiler = Compiler::new(&call, 1, move |pattern| {
        let body = rewrite_like(pattern, escape, [".*", "."], |c| regex::escape(&c.to_string()))?;
        Ok(format!("(?s)^{body}$"))
    })?;
    call.try_map(Boolean, move |r| Ok(compiler.get(r.at(1).str())?.is_match(r.at(0).str()).into()))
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
