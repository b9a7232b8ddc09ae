//! Searching, replacing and splitting by regular expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use fancy_regex::Captures;
use itertools::Itertools;
use parking_lot::Mutex;

use super::call::{Call, Function, invalid_parameter};
use super::java_regex::JavaRegex as Regex;
use super::maps;
use crate::types::kernel::Row;
use crate::types::value::{Value, check_repeats};
use crate::types::{self, Typed};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("rlike regexp regexp_like", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Boolean, |regex, r| Ok(regex.is_match(r.at(0).str())?.into()))
    }),
    ("regexp_count", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Int32, |regex, r| {
            Ok(regex.matches(r.at(0).str()).process_results(|all| all.count())?.into())
        })
    }),
    ("regexp_substr", 2, 2, |c| {
        matching(c.takes(&[Utf8])?, Utf8, |regex, r| {
            let found = regex.matches(r.at(0).str()).next().transpose()?;
            Ok(found.and_then(|it| r.at(0).str().get(it.place)).filter(|s| !s.is_empty()).into())
        })
    }),
    // Spark takes a group as the third argument, and gives the place of the whole match anyway.
    ("regexp_instr", 2, 3, |c| {
        matching(c.takes(&[Utf8, Utf8, Int32])?, Int32, |regex, r| {
            let found = regex.matches(r.at(0).str()).next().transpose()?;
            let before = found.and_then(|found| r.at(0).str().get(..found.place.start));
            Ok(before.map_or(0, |before| before.chars().count() + 1).into())
        })
    }),
    ("regexp_extract", 2, 3, |c| {
        matching(c.or(2, 1).takes(&[Utf8, Utf8, Int32])?, Utf8, |regex, r| {
            let found = regex.matches(r.at(0).str()).next().transpose()?;
            Ok(found.map_or(Ok(""), |found| group(&found.groups, r.at(2).int()))?.into())
        })
    }),
    ("regexp_extract_all", 2, 3, |c| {
        matching(c.or(2, 1).takes(&[Utf8, Utf8, Int32])?, types::array(Utf8), |regex, r| {
            regex.matches(r.at(0).str()).map(|found| group(&found?.groups, r.at(2).int())).collect()
        })
    }),
    ("regexp_replace", 3, 4, |c| {
        matching(c.or(3, 1).takes(&[Utf8, Utf8, Utf8, Int32])?, Utf8, replace)
    }),
    ("split", 2, 3, |c| {
        matching(c.or(2, -1).takes(&[Utf8, Utf8, Int32])?, types::array(Utf8), |regex, r| {
            Ok(split(regex, r.at(0).str(), r.at(2).int())?.into_iter().collect())
        })
    }),
    ("str_to_map", 1, 3, str_to_map),
];

type Translate = dyn Fn(&str) -> Result<String> + Send + Sync;

/// The regular expressions of one argument: compiled once if it is a constant, and otherwise
/// whenever it differs from the last row's.
pub struct Compiler {
    constant: Option<Arc<Regex>>,
    last: Mutex<Option<(String, Arc<Regex>)>>,
    translate: Box<Translate>,
}

impl Compiler {
    pub fn new(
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

    pub fn get(&self, pattern: &str) -> Result<Arc<Regex>> {
        if let Some(constant) = &self.constant {
            return Ok(Arc::clone(constant));
        }
        let mut last = self.last.lock();
        if let Some((_, regex)) = last.as_ref().filter(|(known, _)| known == pattern) {
            return Ok(Arc::clone(regex));
        }
        let regex = Regex::new(&(self.translate)(pattern)?)?;
        Ok(Arc::clone(&last.insert((pattern.to_owned(), Arc::new(regex))).1))
    }
}

/// A function whose second argument is a regular expression.
fn matching(
    call: Call,
    returns: DataType,
    row: for<'a> fn(&Regex, Row<'a>) -> Result<Value<'a>>,
) -> Result<Typed> {
    let compiler = Compiler::new(&call, 1, as_written)?;
    call.try_map(returns, move |r| row(&*compiler.get(r.at(1).str())?, r))
}

fn as_written(pattern: &str) -> Result<String> {
    Ok(pattern.to_owned())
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
    for (found, count) in regex.matches(tail).zip(1..) {
        let found = found?;
        check_repeats(count, r.at(2).bytes().len())?;
        out += tail.get(copied..found.place.start).unwrap_or_default();
        expand(regex, &found.groups, r.at(2).str(), &mut out).ok_or_else(|| {
            let message =
                format!("The replacement '{}' names no group of the pattern.", r.at(2).str());
            Error::new("INVALID_REGEXP_REPLACE", message + r" Write \$ for a dollar sign.")
        })?;
        copied = found.place.end;
    }
    Ok((out + tail.get(copied..).unwrap_or_default()).into())
}

/// Appends a replacement in Java's syntax: `$1` or `${name}` for a group, and `\` to escape.
fn expand(regex: &Regex, found: &Captures, replacement: &str, out: &mut String) -> Option<()> {
    let mut rest = replacement.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\\' => out.push(rest.next()?),
            '$' if rest.next_if_eq(&'{').is_some() => {
                let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
                regex.has_group(&name).then_some(())?;
                *out += found.name(&name).map_or("", |group| group.as_str());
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
fn split<'t>(regex: &Regex, text: &'t str, limit: i64) -> Result<Vec<&'t str>> {
    let cuts = usize::try_from(limit - 1).unwrap_or(usize::MAX);
    let found = regex.matches(text).map_ok(|found| found.place);
    let splits = |at: &std::ops::Range<usize>| {
        at.end > 0 && !(regex.as_str().is_empty() && at.start == text.len())
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in found.filter_ok(splits).take(cuts) {
        let at = at?;
        parts.extend(text.get(start..at.start));
        start = at.end;
    }
    parts.extend(text.get(start..));
    Ok(parts)
}

fn str_to_map(call: Call) -> Result<Typed> {
    let call = call.or(1, ",").or(2, ":").takes(&[Utf8])?;
    let (between, within) =
        (Compiler::new(&call, 1, as_written)?, Compiler::new(&call, 2, as_written)?);
    let keys = maps::Keys::of(&call);
    call.try_map(types::map(Utf8, Utf8), move |r| {
        let (between, within) = (between.get(r.at(1).str())?, within.get(r.at(2).str())?);
        let entries = split(&between, r.at(0).str(), -1)?.into_iter().map(|entry| {
            let mut parts = split(&within, entry, 2)?.into_iter();
            Ok(Value::pair(parts.next().into(), parts.next().into()))
        });
        keys.checked(entries.collect::<Result<Vec<_>>>()?)
    })
}
