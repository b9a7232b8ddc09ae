//! Searching, replacing and splitting by regular expressions.

use arrow::datatypes::DataType::{self, *};

use super::call::{Call, Function, invalid_parameter};
use super::elements::Elements;
use super::java_regex::{JavaRegex, Search};
use super::lambda_udf::layout;
use super::maps;
use super::prepared::Prepared;
use crate::types::kernel::{Argument, Kernel, Runs, text_array};
use crate::types::value::{Value, check_repeats};
use crate::types::{self, TextBuffer, Typed};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("rlike regexp regexp_like", 2, 2, |c| {
        let (c, mut patterns) = matching(c, &[Utf8])?;
        c.compute(Boolean, move |text: &str, pattern: &str| patterns.get(pattern)?.is_match(text))
    }),
    ("regexp_count", 2, 2, |c| {
        let (c, mut patterns) = matching(c, &[Utf8])?;
        c.compute(Int32, move |text: &str, pattern: &str| {
            let regex = patterns.get(pattern)?;
            let mut search = regex.search(text, 1);
            std::iter::from_fn(|| regex.next(&mut search).transpose())
                .try_fold(0, |sum: i64, it| it.map(|_| sum + 1))
        })
    }),
    ("regexp_substr", 2, 2, |c| {
        let (c, mut patterns) = matching(c, &[Utf8])?;
        c.write(Utf8, move |out: &mut TextBuffer, text: &str, pattern: &str| {
            let regex = patterns.get(pattern)?;
            let found = regex.next(&mut regex.search(text, 1));
            found.map(|place| text.get(place?).filter(|it| !it.is_empty()).map(|it| out.push(it)))
        })
    }),
    // Spark takes a group as the third argument, and gives the place of the whole match anyway.
    ("regexp_instr", 2, 3, |c| {
        let (c, mut patterns) = matching(c, &[Utf8, Utf8, Int32])?;
        c.compute(Int32, move |text: &str, pattern: &str| -> Result<usize> {
            let regex = patterns.get(pattern)?;
            let before =
                regex.next(&mut regex.search(text, 1))?.and_then(|it| text.get(..it.start));
            Ok(before.map_or(0, |before| before.chars().count() + 1))
        })
    }),
    ("regexp_extract", 2, 3, |c| {
        let (c, mut patterns) = matching(c.or(2, 1), &[Utf8, Utf8, Int32])?;
        c.write(Utf8, move |out: &mut TextBuffer, text: &str, pattern: &str, group: i64| {
            extract(patterns.get(pattern)?, text, group, 1, |found| out.push(found))
        })
    }),
    ("regexp_extract_all", 2, 3, |c| {
        listing(c.or(2, 1), |regex, text, group, out| {
            extract(regex, text, group, usize::MAX, |it| out.push(it))
        })
    }),
    ("regexp_replace", 3, 4, |c| {
        let (c, mut patterns) = matching(c.or(3, 1), &[Utf8, Utf8, Utf8, Int32])?;
        c.write(
            Utf8,
            move |out: &mut TextBuffer, text: &str, pattern: &str, with: &str, from: i64| {
                replace(out, patterns.get(pattern)?, text, with, from)
            },
        )
    }),
    ("split", 2, 3, |c| {
        listing(c.or(2, -1), |regex, text, limit, out| split(regex, text, limit, |it| out.push(it)))
    }),
    ("str_to_map", 1, 3, str_to_map),
];

/// For a function whose second argument is a regular expression.
fn matching<'s>(call: Call<'s>, takes: &[DataType]) -> Result<(Call<'s>, Prepared<JavaRegex>)> {
    let call = call.takes(takes)?;
    let patterns = Prepared::new(JavaRegex::new).ahead(&call, 1)?;
    Ok((call, patterns))
}

/// The strings of a column of lists.
#[derive(Default)]
struct Pieces {
    text: TextBuffer,
    ends: Vec<usize>,
}

impl Pieces {
    #[inline]
    fn push(&mut self, piece: &str) {
        self.text.push(piece);
        self.ends.push(self.text.count());
    }
}

impl Runs for Pieces {
    fn count(&self) -> usize {
        self.ends.len()
    }

    fn truncate(&mut self, count: usize) {
        self.ends.truncate(count);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }
}

/// A function from a text, a regular expression and a number to a list of strings.
fn listing(
    call: Call,
    row: fn(&mut JavaRegex, &str, i64, &mut Pieces) -> Result<()>,
) -> Result<Typed> {
    let (call, patterns) = matching(call, &[Utf8, Utf8, Int32])?;
    let kernel = Kernel::passing(call.name, types::array(Utf8), move |pass| {
        let (texts, given, numbers) =
            (pass.column::<&str>(0)?, pass.column::<&str>(1)?, pass.column::<i64>(2)?);
        let mut patterns = patterns.clone();
        let (offsets, Pieces { text, ends }, nulls) = pass.runs(|out, at| {
            let regex = patterns.get(<&str>::value(&given, at))?;
            row(regex, <&str>::value(&texts, at), i64::value(&numbers, at), out)
        })?;
        let ends = [0].into_iter().chain(ends.into_iter().map(|end| end as i32)).collect();
        let values = text_array(types::kernel::offsets(ends, text.count())?, text, None, &Utf8)?;
        Elements { offsets, values: values.clone(), nulls }.holding(values, pass.returns)
    });
    call.apply(kernel)
}

/// Gives `each` one group of the first matches, which are at `most` so many.
#[inline]
fn extract(
    regex: &mut JavaRegex,
    text: &str,
    group: i64,
    most: usize,
    mut each: impl FnMut(&str),
) -> Result<()> {
    let index = usize::try_from(group).ok().filter(|index| *index < regex.groups());
    let mut search = regex.search(text, index.map_or(1, |index| index + 1));
    for _ in 0..most {
        if regex.next(&mut search)?.is_none() {
            break;
        }
        each(regex.group(
            &search,
            index.ok_or_else(|| {
                let message =
                    format!("The pattern has groups 0 to {}, not {group}.", regex.groups() - 1);
                invalid_parameter("REGEX_GROUP_INDEX", message)
            })?,
        ));
    }
    Ok(())
}

fn replace(
    out: &mut TextBuffer,
    regex: &mut JavaRegex,
    text: &str,
    with: &str,
    from: i64,
) -> Result<()> {
    let skipped = usize::try_from(from - 1).map_err(|_| {
        Error::new(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "`regexp_replace` counts positions from 1.",
        )
    })?;
    let start =
        if skipped == 0 { Some(0) } else { text.char_indices().nth(skipped).map(|it| it.0) };
    let (head, tail) = text.split_at(start.unwrap_or(text.len()));
    out.push(head);
    let is_plain = !with.bytes().any(|byte| matches!(byte, b'$' | b'\\'));
    let (mut search, mut copied, mut count) =
        (regex.search(tail, if is_plain { 1 } else { usize::MAX }), 0, 0);
    while start.is_some()
        && let Some(place) = regex.next(&mut search)?
    {
        count += 1;
        check_repeats(count, with.len())?;
        out.push(tail.get(copied..place.start).unwrap_or_default());
        copied = place.end;
        if is_plain {
            out.push(with);
        } else if expand(out, regex, &search, with).is_none() {
            let message = format!("The replacement '{with}' names no group of the pattern.");
            return Err(Error::new(
                "INVALID_REGEXP_REPLACE",
                message + r" Write \$ for a dollar sign.",
            ));
        }
    }
    out.push(tail.get(copied..).unwrap_or_default());
    Ok(())
}

/// Appends a replacement in Java's syntax: `$1` or `${name}` for a group, and `\` to escape.
fn expand(
    out: &mut TextBuffer,
    regex: &JavaRegex,
    search: &Search,
    replacement: &str,
) -> Option<()> {
    let mut rest = replacement.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\\' => out.push_char(rest.next()?),
            '$' if rest.next_if_eq(&'{').is_some() => {
                let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
                out.push(regex.group(search, regex.group_named(&name)?));
            }
            '$' => {
                let longer = |index: usize, c: &char| {
                    Some(index * 10 + c.to_digit(10)? as usize).filter(|it| *it < regex.groups())
                };
                let mut index = longer(0, &rest.next()?)?;
                while let Some(next) = rest.peek().and_then(|c| longer(index, c)) {
                    (index, _) = (next, rest.next());
                }
                out.push(regex.group(search, index));
            }
            literal => out.push_char(literal),
        }
    }
    Some(())
}

/// Splits into at most `limit` parts if that is positive. An empty match at the start splits
/// nothing off, and neither does the empty pattern at the end.
#[inline]
fn split<'t>(
    regex: &mut JavaRegex,
    text: &'t str,
    limit: i64,
    mut each: impl FnMut(&'t str),
) -> Result<()> {
    let mut cuts = usize::try_from(limit - 1).unwrap_or(usize::MAX);
    let (mut search, mut start) = (regex.search(text, 1), 0);
    while cuts > 0
        && let Some(at) = regex.next(&mut search)?
    {
        if at.end > 0 && !(regex.as_str().is_empty() && at.start == text.len()) {
            each(text.get(start..at.start).unwrap_or_default());
            (start, cuts) = (at.end, cuts - 1);
        }
    }
    each(text.get(start..).unwrap_or_default());
    Ok(())
}

fn str_to_map(call: Call) -> Result<Typed> {
    let (call, between) = matching(call.or(1, ",").or(2, ":"), &[Utf8])?;
    let within = Prepared::new(JavaRegex::new).ahead(&call, 2)?;
    let kernel = Kernel::passing(call.name, layout(&[Utf8, Utf8]), move |pass| {
        let (mut between, mut within) = (between.clone(), within.clone());
        pass.boxed(&mut |r| {
            let (between, within) = (between.get(r.at(1).str())?, within.get(r.at(2).str())?);
            let mut entries = Vec::new();
            split(between, r.at(0).str(), -1, |entry| entries.push(entry))?;
            let entries = entries.into_iter().map(|entry| {
                let mut parts = Vec::with_capacity(2);
                split(within, entry, 2, |part| parts.push(part.into()))?;
                parts.resize(2, Value::Null);
                Ok(Value::List(parts))
            });
            entries.collect()
        })
    });
    maps::from_fields(call.with(vec![call.clone().apply(kernel)?]), [0, 1], types::map(Utf8, Utf8))
}
