//! Functions of strings. Positions count characters from 1.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::concat_elements::concat_elements_utf8_many;
use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::call::{Call, Function, MANY};
use super::{arrays, like};
use crate::Result;
use crate::types::kernel::{Kernel, Row};
use crate::types::value::{Value, check_repeats, generated_length};
use crate::types::{self, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("concat ||", 0, MANY, concat),
    ("concat_ws", 1, MANY, concat_ws),
    ("upper ucase", 1, 1, |c| text(c, |r| r.at(0).str().to_uppercase().into())),
    ("lower lcase", 1, 1, |c| text(c, |r| r.at(0).str().to_lowercase().into())),
    ("initcap", 1, 1, |c| text(c, |r| r.at(0).str().split(' ').map(capitalized).join(" ").into())),
    ("length len char_length character_length", 1, 1, |c| {
        text_or_bytes(c, 1)?.map(Int32, |r| length(r.at(0)).into())
    }),
    ("octet_length", 1, 1, |c| text_or_bytes(c, 1)?.map(Int32, |r| r.at(0).bytes().len().into())),
    ("bit_length", 1, 1, |c| {
        text_or_bytes(c, 1)?.map(Int32, |r| (r.at(0).bytes().len() * 8).into())
    }),
    ("substring substr", 2, 3, |c| cut(c.or(2, i32::MAX), |r| (r.at(1).int(), r.at(2).int()))),
    ("left", 2, 2, |c| cut(c, |r| (1, r.at(1).int()))),
    ("right", 2, 2, |c| cut(c.takes_at(0, &Utf8)?, |r| (-r.at(1).int(), r.at(1).int()))),
    ("trim", 1, 2, |c| trim(c, |text, set| text.trim_matches(|c| set.contains(c)))),
    ("ltrim", 1, 2, |c| trim(c, |text, set| text.trim_start_matches(|c| set.contains(c)))),
    ("rtrim", 1, 2, |c| trim(c, |text, set| text.trim_end_matches(|c| set.contains(c)))),
    ("btrim", 1, 2, |c| c.call("trim", c.args.iter().rev().cloned().collect_vec())),
    ("lpad", 2, 3, |c| pad(c, true)),
    ("rpad", 2, 3, |c| pad(c, false)),
    ("repeat", 2, 2, |c| {
        c.takes(&[Utf8, Int32])?.try_map(Utf8, |r| repeat(r.at(0).str(), r.at(1).int()))
    }),
    ("space", 1, 1, |c| c.takes(&[Int32])?.try_map(Utf8, |r| repeat(" ", r.at(0).int()))),
    ("reverse", 1, 1, |c| match c.kind(0) {
        kind @ List(_) => c.map(kind, |r| r.at(0).list().iter().rev().collect()),
        Binary => c.map(Binary, |r| r.at(0).bytes().iter().rev().copied().collect_vec().into()),
        _ => text(c, |r| r.at(0).str().chars().rev().collect::<String>().into()),
    }),
    ("replace", 2, 3, |c| c.or(2, "").takes(&[Utf8])?.map_limited(Utf8, replace)),
    ("translate", 3, 3, |c| text(c, translate)),
    ("overlay", 3, 4, overlay),
    ("contains", 2, 2, |c| {
        text_or_bytes(c, 2)?.map(Boolean, |r| match (r.at(0), r.at(1).bytes()) {
            (Value::Str(text), _) => text.contains(r.at(1).str()).into(),
            (_, []) => true.into(),
            (whole, part) => whole.bytes().windows(part.len()).contains(part).into(),
        })
    }),
    ("startswith", 2, 2, |c| match (c.kind(0), c.constant(1)) {
        // As a pattern it also prunes files.
        (Utf8, Ok(Value::Str(prefix))) => Ok(like::starts_with(c.arg(0), &prefix)),
        _ => test(c, <[u8]>::starts_with),
    }),
    ("endswith", 2, 2, |c| test(c, <[u8]>::ends_with)),
    ("instr", 2, 2, |c| c.call("locate", [c.arg(1), c.arg(0)])),
    ("locate position", 2, 3, |c| c.or(2, 1).takes(&[Utf8, Utf8, Int32])?.map_nulls(Int32, locate)),
    ("find_in_set", 2, 2, |c| {
        c.takes(&[Utf8])?.map(Int32, |r| {
            let found = r.at(1).str().split(',').position(|item| item == r.at(0).str());
            found.map_or(0, |index| index + 1).into()
        })
    }),
    ("substring_index", 3, 3, |c| c.takes(&[Utf8, Utf8, Int32])?.map(Utf8, substring_index)),
    ("split_part", 3, 3, |c| c.takes(&[Utf8, Utf8, Int32])?.try_map(Utf8, split_part)),
    ("ascii", 1, 1, |c| {
        c.takes(&[Utf8])?.map(Int32, |r| r.at(0).str().chars().next().map_or(0, u32::from).into())
    }),
    ("char chr", 1, 1, |c| {
        c.takes(&[Int64])?.map(Utf8, |r| match r.at(0).int() {
            ..0 => "".into(),
            code => char::from(code as u8).to_string().into(),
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

fn text(call: Call, row: for<'a> fn(Row<'a>) -> Value<'a>) -> Result<Typed> {
    call.takes(&[Utf8])?.map(Utf8, row)
}

fn test(call: Call, holds: fn(&[u8], &[u8]) -> bool) -> Result<Typed> {
    text_or_bytes(call, 2)?.map(Boolean, move |r| holds(r.at(0).bytes(), r.at(1).bytes()).into())
}

/// Casts the first `count` arguments to strings, unless all of them are binary.
fn text_or_bytes(call: Call, count: usize) -> Result<Call> {
    let all_binary = count > 0 && (0..count).all(|index| call.kind(index) == Binary);
    (0..count).filter(|_| !all_binary).try_fold(call, |call, index| call.takes_at(index, &Utf8))
}

fn concat(call: Call) -> Result<Typed> {
    if call.kinds().iter().any(|kind| matches!(kind, List(_))) {
        let (call, kind) = call.unify_all()?;
        return call.map(kind, |r| r.list().iter().flat_map(Value::list).collect());
    }
    let count = call.args.len();
    let call = text_or_bytes(call, count)?.or(0, "");
    let kernel = Kernel::rows("concat", call.kind(0), |r| {
        Ok(r.list().iter().map(Value::bytes).collect_vec().concat().into())
    });
    call.apply(kernel.infallible().shortcut(|batch| {
        let columns = batch.expanded().ok()?;
        let strings = columns.iter().map(|column| column.as_string_opt::<i32>());
        Some(Arc::new(concat_elements_utf8_many(&strings.collect::<Option<Vec<_>>>()?).ok()?))
    }))
}

fn concat_ws(call: Call) -> Result<Typed> {
    let wanted = |kind| if let List(_) = kind { types::array(Utf8) } else { Utf8 };
    let kinds = call.kinds().into_iter().map(wanted).collect_vec();
    call.takes(&kinds)?.takes_at(0, &Utf8)?.map_nulls(Utf8, |r| {
        let parts = r.list().iter().skip(1).flat_map(|part| match part {
            Value::List(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        });
        let mut parts = parts.filter(|part| !part.is_null()).map(Value::str);
        check_repeats(r.list().iter().map(|it| it.list().len()).sum(), r.at(0).bytes().len())?;
        Ok((!r.at(0).is_null()).then(|| parts.join(r.at(0).str())).into())
    })
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    let mut upper = letters.next().into_iter().flat_map(char::to_uppercase);
    let first = upper.next();
    let rest = upper.chain(letters).collect::<String>().to_lowercase();
    first.into_iter().chain(rest.chars()).collect()
}

/// Takes the part of a string or binary value at the position and length that `span` gives.
fn cut(call: Call, span: fn(&Value) -> (i64, i64)) -> Result<Typed> {
    let call = text_or_bytes(call, 1)?.takes_at(1, &Int32)?.takes_at(2, &Int32)?;
    let kind = call.kind(0);
    call.map(kind, move |r| part(r.at(0), span(r)))
}

fn part<'a>(whole: &'a Value, (position, length): (i64, i64)) -> Value<'a> {
    if let Value::Str(text) = whole {
        return substring(text, position, length).into();
    }
    let (start, count) = window(position, length, || whole.bytes().len());
    let tail = whole.bytes().get(start..).unwrap_or_default();
    tail.get(..count).unwrap_or(tail).into()
}

/// The characters of a string, or the bytes of a binary value.
fn length(value: &Value) -> usize {
    if let Value::Str(text) = value { text.chars().count() } else { value.bytes().len() }
}

/// How many units to skip and to take. A negative position counts from the end.
fn window(position: i64, length: i64, total: impl Fn() -> usize) -> (usize, usize) {
    let start = if position < 0 { total() as i64 + position } else { (position - 1).max(0) };
    (start.max(0) as usize, (length + start.min(0)).max(0) as usize)
}

fn substring(text: &str, position: i64, length: i64) -> &str {
    let (start, count) = window(position, length, || text.chars().count());
    split_chars(split_chars(text, start).1, count).0
}

fn split_chars(text: &str, count: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset))
}

/// With two arguments, the characters to trim come first.
fn trim(mut call: Call, trim: for<'a> fn(&'a str, &str) -> &'a str) -> Result<Typed> {
    call.args.reverse();
    call.or(1, " ").takes(&[Utf8])?.map(Utf8, move |r| trim(r.at(0).str(), r.at(1).str()).into())
}

fn pad(call: Call, at_start: bool) -> Result<Typed> {
    let is_binary = call.kind(0) == Binary && (call.args.len() == 2 || call.kind(2) == Binary);
    let (kind, blank) = if is_binary { (Binary, "\0") } else { (Utf8, " ") };
    call.or(2, blank).takes(&[kind.clone(), Int32, kind.clone()])?.try_map(kind, move |r| {
        let (wanted, filler) = (generated_length(r.at(1).int())?, r.at(2));
        let kept = part(r.at(0), (1, wanted as i64));
        let (missing, each) = (wanted - length(&kept), length(filler).max(1));
        let mut padding = filler.bytes().repeat(missing / each);
        padding.extend(part(filler, (1, (missing % each) as i64)).bytes());
        Ok(if at_start { [&padding, kept.bytes()] } else { [kept.bytes(), &padding] }
            .concat()
            .into())
    })
}

fn repeat<'a>(text: &str, times: i64) -> Result<Value<'a>> {
    generated_length(times.saturating_mul(text.len() as i64))?;
    Ok(text.repeat(times.max(0) as usize).into())
}

fn replace(r: Row<'_>) -> Result<Value<'_>> {
    let (text, from, to) = (r.at(0).str(), r.at(1).str(), r.at(2).str());
    if from.is_empty() {
        return Ok(text.into());
    }
    // Matches are counted only if there could be too many.
    check_repeats(text.len(), to.len())
        .or_else(|_| check_repeats(text.matches(from).count(), to.len()))?;
    Ok(text.replace(from, to).into())
}

fn translate(r: Row<'_>) -> Value<'_> {
    let translated = |letter: char| match r.at(1).str().chars().position(|from| from == letter) {
        Some(index) => r.at(2).str().chars().nth(index),
        None => Some(letter),
    };
    r.at(0).str().chars().filter_map(translated).collect::<String>().into()
}

fn overlay(call: Call) -> Result<Typed> {
    let call = text_or_bytes(call, 2)?.or(3, -1).takes_at(2, &Int32)?.takes_at(3, &Int32)?;
    let kind = call.kind(0);
    call.map(kind, |r| {
        let (whole, patch, position) = (r.at(0), r.at(1), r.at(2).int());
        let replaced = if r.at(3).int() < 0 { length(patch) as i64 } else { r.at(3).int() };
        let head = part(whole, (1, position - 1));
        let tail = part(whole, (position + replaced, i32::MAX.into()));
        [head.bytes(), patch.bytes(), tail.bytes()].concat().into()
    })
}

fn locate(r: Row<'_>) -> Result<Value<'_>> {
    let (part, text, start) = (r.at(0), r.at(1), r.at(2));
    Ok(match usize::try_from(start.int() - 1) {
        _ if !start.is_null() && (part.is_null() || text.is_null()) => Value::Null,
        Err(_) => Value::Int(0),
        Ok(_) if part.str().is_empty() => Value::Int(1),
        Ok(skipped) => {
            let before = split_chars(text.str(), skipped).1.split_once(part.str());
            before.map_or(0, |(before, _)| skipped + before.chars().count() + 1).into()
        }
    })
}

/// Occurrences of the delimiter may overlap.
fn substring_index(r: Row<'_>) -> Value<'_> {
    let (text, delimiter, count) = (r.at(0).str(), r.at(1).str(), r.at(2).int());
    let splits = text.char_indices().map(|(offset, _)| text.split_at(offset));
    let mut splits = splits.filter_map(|(head, tail)| Some((head, tail.strip_prefix(delimiter)?)));
    let skipped = (count.unsigned_abs() as usize).saturating_sub(1);
    match count {
        _ if count == 0 || delimiter.is_empty() => "",
        1.. => splits.nth(skipped).map_or(text, |(head, _)| head),
        _ => splits.nth_back(skipped).map_or(text, |(_, tail)| tail),
    }
    .into()
}

fn split_part(r: Row<'_>) -> Result<Value<'_>> {
    let (text, delimiter) = (r.at(0).str(), r.at(1).str());
    let parts = if delimiter.is_empty() { vec![text] } else { text.split(delimiter).collect() };
    let index = arrays::from_either_end(r.at(2).int(), parts.len())?;
    Ok(index.and_then(|index| parts.get(index).copied()).unwrap_or("").into())
}
