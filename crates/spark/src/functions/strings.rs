//! Functions of strings. Positions count characters from 1.

use arrow::datatypes::DataType::*;
use itertools::Itertools;
use memchr::{memchr, memchr_iter, memmem};

use super::call::{Call, Function, MANY};
use super::pool::Pooled;
use super::{arrays, like};
use crate::Result;
use crate::types::kernel::{Closure, Kernel, Written};
use crate::types::value::{Value, check_repeats, generated_length};
use crate::types::{self, TextBuffer, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("concat ||", 0, MANY, concat),
    ("concat_ws", 1, MANY, concat_ws),
    ("upper ucase", 1, 1, |c| cased(c, <[u8]>::make_ascii_uppercase, str::to_uppercase)),
    ("lower lcase", 1, 1, |c| cased(c, <[u8]>::make_ascii_lowercase, str::to_lowercase)),
    ("initcap", 1, 1, |c| {
        cased(c, capitalize_ascii, |text| text.split(' ').map(capitalized).join(" "))
    }),
    ("length len char_length character_length", 1, 1, |c| {
        let (c, unit) = text_or_bytes(c, 1)?;
        c.compute(Int32, move |value: &[u8]| unit.count(value))
    }),
    ("octet_length", 1, 1, |c| text_or_bytes(c, 1)?.0.compute(Int32, |value: &[u8]| value.len())),
    ("bit_length", 1, 1, |c| text_or_bytes(c, 1)?.0.compute(Int32, |value: &[u8]| value.len() * 8)),
    ("substring substr", 2, 3, |c| {
        let (c, unit) = counted(c.or(2, i32::MAX))?;
        c.write(
            unit.data_type(),
            move |out: &mut TextBuffer, whole: &[u8], from: i64, length: i64| {
                out.push(unit.part(whole, from, length));
            },
        )
    }),
    ("left", 2, 2, |c| end(c, |_| 1)),
    ("right", 2, 2, |c| end(c.takes_at(0, &Utf8)?, |length| -length)),
    ("trim", 1, 2, |c| trim(c, true, true)),
    ("ltrim", 1, 2, |c| trim(c, true, false)),
    ("rtrim", 1, 2, |c| trim(c, false, true)),
    ("btrim", 1, 2, |c| c.call("trim", c.args.iter().rev().cloned().collect_vec())),
    ("lpad", 2, 3, |c| pad(c, true)),
    ("rpad", 2, 3, |c| pad(c, false)),
    ("repeat", 2, 2, |c| widening(c.takes(&[Utf8, Int32])?, repeat)),
    ("space", 1, 1, |c| {
        widening(c.takes(&[Int32])?, |out: &mut TextBuffer, times: i64| repeat(out, b" ", times))
    }),
    ("reverse", 1, 1, |c| match c.kind(0) {
        List(_) => arrays::rearrange(c, |row, out| out.extend(row.items(0).rev())),
        Binary => {
            c.write(Binary, |out: &mut TextBuffer, bytes: &[u8]| out.0.extend(bytes.iter().rev()))
        }
        _ => cased(c, <[u8]>::reverse, |text| text.chars().rev().collect()),
    }),
    ("replace", 2, 3, |c| {
        c.or(2, "").takes(&[Utf8])?.apply(Kernel::of("replace", Utf8, replace).infallible())
    }),
    ("translate", 3, 3, translate),
    ("overlay", 3, 4, overlay),
    ("contains", 2, 2, |c| test(c, |whole, part| find(whole, part).is_some())),
    ("startswith", 2, 2, |c| match (c.kind(0), c.constant(1)) {
        // As a pattern it also prunes files.
        (Utf8, Ok(Value::Str(prefix))) => Ok(like::starts_with(c.arg(0), &prefix)),
        _ => test(c, <[u8]>::starts_with),
    }),
    ("endswith", 2, 2, |c| test(c, <[u8]>::ends_with)),
    ("instr", 2, 2, |c| c.call("locate", [c.arg(1), c.arg(0)])),
    ("locate position", 2, 3, |c| c.or(2, 1).takes(&[Utf8, Utf8, Int32])?.compute(Int32, locate)),
    ("find_in_set", 2, 2, |c| {
        c.takes(&[Utf8])?.compute(Int32, |wanted: &[u8], set: &[u8]| {
            set.split(|byte| *byte == b',').position(|item| item == wanted).map_or(0, |at| at + 1)
        })
    }),
    ("substring_index", 3, 3, |c| c.takes(&[Utf8, Utf8, Int32])?.write(Utf8, substring_index)),
    ("split_part", 3, 3, |c| c.takes(&[Utf8, Utf8, Int32])?.write(Utf8, split_part)),
    ("ascii", 1, 1, |c| {
        c.takes(&[Utf8])?.compute(Int32, |text: &str| text.chars().next().map_or(0, u32::from))
    }),
    ("char chr", 1, 1, |c| {
        c.takes(&[Int64])?.write(Utf8, |out: &mut TextBuffer, code: i64| {
            if code >= 0 {
                out.push_char(char::from(code as u8));
            }
        })
    }),
    ("elt", 2, MANY, |c| {
        let kind = if c.kinds().iter().skip(1).all(|kind| *kind == Binary) { Binary } else { Utf8 };
        c.takes(&[Int32, kind.clone()])?.forgiving().map_nulls(kind, |r| match r.at(0) {
            Value::Int(index) if (1..r.list().len() as i64).contains(index) => {
                Ok(r.at(*index as usize).into())
            }
            Value::Int(index) => {
                Err(arrays::out_of_bounds("INVALID_ARRAY_INDEX", *index, r.list().len() - 1))
            }
            _ => Ok(Value::Null),
        })
    }),
    ("format_string printf", 1, MANY, super::printf::format_string),
];

/// What positions count: the characters of a string, or the bytes of a binary value.
#[derive(Clone, Copy, PartialEq)]
enum Counted {
    Characters,
    Bytes,
}

impl Counted {
    fn data_type(self) -> arrow::datatypes::DataType {
        if self == Self::Bytes { Binary } else { Utf8 }
    }

    #[inline]
    fn starts(self, byte: u8) -> bool {
        self == Self::Bytes || byte & 0xC0 != 0x80
    }

    #[inline]
    fn count(self, value: &[u8]) -> usize {
        match self == Self::Bytes || value.is_ascii() {
            true => value.len(),
            false => value.iter().filter(|byte| self.starts(**byte)).count(),
        }
    }

    /// The first `count` units, and the rest.
    #[inline]
    fn split(self, value: &[u8], count: usize) -> (&[u8], &[u8]) {
        value.split_at(match value.get(..count) {
            None => value.len(),
            Some(start) if start.is_ascii() => count,
            _ => {
                value.iter().positions(|byte| self.starts(*byte)).nth(count).unwrap_or(value.len())
            }
        })
    }

    /// A negative position counts from the end.
    #[inline]
    fn part(self, whole: &[u8], position: i64, length: i64) -> &[u8] {
        let start =
            if position < 0 { self.count(whole) as i64 + position } else { (position - 1).max(0) };
        let (_, tail) = self.split(whole, start.max(0) as usize);
        self.split(tail, (length + start.min(0)).max(0) as usize).0
    }
}

/// Casts the first `count` arguments to strings, unless all of them are binary.
fn text_or_bytes(call: Call, count: usize) -> Result<(Call, Counted)> {
    if count > 0 && (0..count).all(|index| call.kind(index) == Binary) {
        return Ok((call, Counted::Bytes));
    }
    Ok(((0..count).try_fold(call, |call, index| call.takes_at(index, &Utf8))?, Counted::Characters))
}

/// For a string or binary value, and one or two numbers of its units.
fn counted(call: Call) -> Result<(Call, Counted)> {
    let (call, unit) = text_or_bytes(call, 1)?;
    Ok((call.takes_at(1, &Int32)?.takes_at(2, &Int32)?, unit))
}

/// Where `part` first starts in `whole`. A searcher takes longer to set up than a short text to search.
#[inline]
pub fn find(whole: &[u8], part: &[u8]) -> Option<usize> {
    match part {
        [] => Some(0),
        [byte] => memchr(*byte, whole),
        [first, ..] if whole.len() < 256 => {
            memchr_iter(*first, whole).find(|at| whole[*at..].starts_with(part))
        }
        _ => memmem::find(whole, part),
    }
}

/// The parts between the occurrences of a `delimiter`. An empty one occurs nowhere.
fn parts<'a>(text: &'a [u8], delimiter: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(at) = find(text, delimiter).filter(|_| !delimiter.is_empty()) else {
            return Some(text);
        };
        rest = text.get(at + delimiter.len()..);
        text.get(..at)
    })
}

fn test(call: Call, holds: fn(&[u8], &[u8]) -> bool) -> Result<Typed> {
    text_or_bytes(call, 2)?.0.compute(Boolean, holds)
}

/// A function that can change ASCII where it lies.
fn cased(call: Call, of_ascii: fn(&mut [u8]), of_any: fn(&str) -> String) -> Result<Typed> {
    call.takes(&[Utf8])?.write(Utf8, move |out: &mut TextBuffer, text: &str| {
        if !text.is_ascii() {
            return out.push(of_any(text));
        }
        let start = out.0.len();
        out.push(text);
        of_ascii(&mut out.0[start..]);
    })
}

fn widening<S: 'static>(call: Call, row: impl Closure<(Written, S)>) -> Result<Typed> {
    let returns = if call.kind(0) == Binary { Binary } else { Utf8 };
    let kernel = Kernel::of(call.name, returns, row);
    call.apply(kernel.widening())
}

fn concat(call: Call) -> Result<Typed> {
    if call.kinds().iter().any(|kind| matches!(kind, List(_))) {
        return arrays::rearrange(call.unify_all()?.0, |row, out| out.extend(row.all_from(0)));
    }
    let count = call.args.len();
    let (call, unit) = text_or_bytes(call, count)?;
    let kernel = Kernel::passing("concat", unit.data_type(), |pass| {
        let parts = (0..pass.batch.columns.len()).map(|at| pass.column::<&[u8]>(at));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        pass.texts(|out, row| {
            parts.iter().map(|part| part.at(row)).for_each(|(part, at)| out.push(part.value(at)));
        })
    });
    call.or(0, "").apply(kernel.infallible())
}

fn concat_ws(call: Call) -> Result<Typed> {
    let wanted = |kind| if let List(_) = kind { types::array(Utf8) } else { Utf8 };
    let kinds = call.kinds().into_iter().map(wanted).collect_vec();
    call.takes(&kinds)?.takes_at(0, &Utf8)?.pooled(Utf8, |pool| {
        let kernel = pool.text(|row: Pooled, out| {
            let parts = row.all_from(1).filter_map(|part| row.text(part));
            row.text(row.item(0)).map(|separator| join(out, parts, separator))
        });
        kernel.seeing_nulls().infallible()
    })
}

#[inline]
pub fn join<'a>(
    out: &mut TextBuffer,
    parts: impl Iterator<Item = &'a str>,
    separator: &str,
) -> Result<()> {
    parts.enumerate().try_for_each(|(index, part)| {
        if index > 0 {
            check_repeats(index, separator.len())?;
            out.push(separator);
        }
        out.push(part);
        Ok(())
    })
}

fn capitalize_ascii(text: &mut [u8]) {
    let mut starts_word = true;
    for byte in text {
        *byte = if starts_word { byte.to_ascii_uppercase() } else { byte.to_ascii_lowercase() };
        starts_word = *byte == b' ';
    }
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    let mut upper = letters.next().into_iter().flat_map(char::to_uppercase);
    let first = upper.next();
    let rest = upper.chain(letters).collect::<String>().to_lowercase();
    first.into_iter().chain(rest.chars()).collect()
}

/// So many units, from the position that `position` gives for that many.
fn end(call: Call, position: fn(i64) -> i64) -> Result<Typed> {
    let (call, unit) = counted(call)?;
    call.write(unit.data_type(), move |out: &mut TextBuffer, whole: &[u8], length: i64| {
        out.push(unit.part(whole, position(length), length));
    })
}

/// With two arguments, the characters to trim come first.
fn trim(mut call: Call, at_start: bool, at_end: bool) -> Result<Typed> {
    call.args.reverse();
    call.or(1, " ").takes(&[Utf8])?.write(
        Utf8,
        move |out: &mut TextBuffer, text: &str, set: &str| {
            let is_trimmed = |letter: char| set.chars().any(|it| it == letter);
            let text = if at_start { text.trim_start_matches(is_trimmed) } else { text };
            out.push(if at_end { text.trim_end_matches(is_trimmed) } else { text });
        },
    )
}

fn pad(call: Call, at_start: bool) -> Result<Typed> {
    let is_binary = call.kind(0) == Binary && (call.args.len() == 2 || call.kind(2) == Binary);
    let (unit, blank) = if is_binary { (Counted::Bytes, "\0") } else { (Counted::Characters, " ") };
    let call = call.or(2, blank).takes(&[unit.data_type(), Int32, unit.data_type()])?;
    widening(call, move |out: &mut TextBuffer, text: &[u8], wanted: i64, filler: &[u8]| {
        generated_length(wanted).map(|wanted| {
            let (kept, _) = unit.split(text, wanted);
            let (missing, each) = (wanted - unit.count(kept), unit.count(filler).max(1));
            out.push(if at_start { &[] } else { kept });
            copies(out, filler, missing / each);
            out.push(unit.split(filler, missing % each).0);
            out.push(if at_start { kept } else { &[] });
        })
    })
}

#[inline]
fn copies(out: &mut TextBuffer, text: &[u8], times: usize) {
    match text {
        [] => {}
        [byte] => out.0.resize(out.0.len() + times, *byte),
        _ => (0..times).for_each(|_| out.push(text)),
    }
}

fn repeat(out: &mut TextBuffer, text: &[u8], times: i64) -> Result<()> {
    generated_length(times.saturating_mul(text.len() as i64))?;
    copies(out, text, times.max(0) as usize);
    Ok(())
}

fn replace(out: &mut TextBuffer, text: &[u8], from: &[u8], to: &[u8]) -> Result<()> {
    // Matches are counted only if there could be too many.
    check_repeats(text.len(), to.len())
        .or_else(|_| check_repeats(parts(text, from).count() - 1, to.len()))?;
    for (index, part) in parts(text, from).enumerate() {
        out.push(if index > 0 { to } else { &[] });
        out.push(part);
    }
    Ok(())
}

fn translate(call: Call) -> Result<Typed> {
    call.takes(&[Utf8])?.write(Utf8, |out: &mut TextBuffer, text: &str, from: &str, to: &str| {
        let translated = |letter: char| match from.chars().position(|from| from == letter) {
            Some(index) => to.chars().nth(index),
            None => Some(letter),
        };
        text.chars().filter_map(translated).for_each(|letter| out.push_char(letter));
    })
}

fn overlay(call: Call) -> Result<Typed> {
    let (call, unit) = text_or_bytes(call, 2)?;
    let call = call.or(3, -1).takes_at(2, &Int32)?.takes_at(3, &Int32)?;
    let row =
        move |out: &mut TextBuffer, whole: &[u8], patch: &[u8], position: i64, length: i64| {
            let replaced = if length < 0 { unit.count(patch) as i64 } else { length };
            out.push(unit.part(whole, 1, position - 1));
            out.push(patch);
            out.push(unit.part(whole, position + replaced, i32::MAX.into()));
        };
    call.write(unit.data_type(), row)
}

fn locate(part: Option<&[u8]>, text: Option<&[u8]>, start: Option<i64>) -> Option<usize> {
    let Some(start) = start else { return Some(0) };
    let (part, text, unit) = (part?, text?, Counted::Characters);
    Some(match usize::try_from(start - 1) {
        Err(_) => 0,
        Ok(_) if part.is_empty() => 1,
        Ok(skipped) => {
            let (_, rest) = unit.split(text, skipped);
            find(rest, part).map_or(0, |at| skipped + unit.count(&rest[..at]) + 1)
        }
    })
}

/// Occurrences of the delimiter may overlap.
fn substring_index(out: &mut TextBuffer, text: &[u8], delimiter: &[u8], count: i64) {
    let (Some(first), Some(skipped)) = (delimiter.first(), count.unsigned_abs().checked_sub(1))
    else {
        return;
    };
    let mut starts = memchr_iter(*first, text).filter(|at| text[*at..].starts_with(delimiter));
    out.push(match count {
        1.. => starts.nth(skipped as usize).map_or(text, |at| &text[..at]),
        _ => starts.nth_back(skipped as usize).map_or(text, |at| &text[at + delimiter.len()..]),
    });
}

fn split_part(out: &mut TextBuffer, text: &[u8], delimiter: &[u8], position: i64) -> Result<()> {
    let count = if position < 0 { parts(text, delimiter).count() } else { 0 };
    let index = arrays::from_either_end(position, count)?;
    out.push(index.and_then(|index| parts(text, delimiter).nth(index)).unwrap_or_default());
    Ok(())
}
