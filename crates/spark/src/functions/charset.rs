//! Strings to and from bytes in a character set.

use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::call::{Call, Function, MANY, invalid_parameter};
use crate::types::value::Value;
use crate::types::{TextBuffer, Typed};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("encode", 2, 2, |c| {
        c.takes(&[Utf8])?.try_map(Binary, |r| {
            Ok(encode(r.at(0).str(), Charset::named(r.at(1))?)
                .ok_or_else(|| malformed(r.at(1)))?
                .into())
        })
    }),
    ("decode", 2, MANY, |c| match c.args.len() {
        2 => c.takes(&[Binary, Utf8])?.try_map(Utf8, |r| {
            let text = decode(r.at(0).bytes(), Charset::named(r.at(1))?);
            Ok(text.ok_or_else(|| malformed(r.at(1)))?.into())
        }),
        _ => choose(c),
    }),
    ("is_valid_utf8", 1, 1, |c| {
        raw(c)?.compute(Boolean, |bytes: &[u8]| str::from_utf8(bytes).is_ok())
    }),
    ("make_valid_utf8", 1, 1, |c| {
        raw(c)?.write(Utf8, |out: &mut TextBuffer, bytes: &[u8]| {
            out.push(String::from_utf8_lossy(bytes).as_bytes());
        })
    }),
    ("validate_utf8 try_validate_utf8", 1, 1, |c| {
        raw(c)?.write(Utf8, |out: &mut TextBuffer, bytes: &[u8]| {
            str::from_utf8(bytes).map(|text| out.push(text)).map_err(|cause| {
                Error::new("INVALID_UTF8_STRING", format!("The bytes are not UTF-8: {cause}."))
            })
        })
    }),
];

/// Our strings are always UTF-8, so bytes must be looked at before they become one.
fn raw(call: Call) -> Result<Call> {
    if call.kind(0) == Binary { Ok(call) } else { call.takes(&[Utf8]) }
}

/// `decode(value, search, result, .., default)`, a `CASE` in which NULL finds NULL.
fn choose(call: Call) -> Result<Typed> {
    let branch = |branch: &[Typed]| match branch {
        [search, result] => {
            Ok(vec![call.call("<=>", [call.arg(0), search.clone()])?, result.clone()])
        }
        default => Ok(default.to_vec()),
    };
    let branches = call.args.get(1..).unwrap_or_default().chunks(2).map(branch);
    call.call("when", branches.flatten_ok().collect::<Result<Vec<_>>>()?)
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// The first so many code points, a byte for each.
    Bytes(u32),
    /// Big-endian, and led by a byte order mark.
    Utf16,
    Utf16Be,
    Utf16Le,
    Utf32,
}

impl Charset {
    fn named(name: &Value) -> Result<Self> {
        const NAMES: [(&str, Charset); 7] = [
            ("UTF-8", Charset::Utf8),
            ("US-ASCII", Charset::Bytes(128)),
            ("ISO-8859-1", Charset::Bytes(256)),
            ("UTF-16", Charset::Utf16),
            ("UTF-16BE", Charset::Utf16Be),
            ("UTF-16LE", Charset::Utf16Le),
            ("UTF-32", Charset::Utf32),
        ];
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.str()));
        found.map(|(_, charset)| *charset).ok_or_else(|| {
            let known = NAMES.map(|(known, _)| known).join(", ");
            invalid_parameter("CHARSET", format!("'{}' is not one of {known}.", name.str()))
        })
    }
}

fn malformed(charset: &Value) -> Error {
    Error::new("MALFORMED_CHARACTER_CODING", format!("A value does not fit {}.", charset.str()))
}

fn encode(text: &str, charset: Charset) -> Option<Vec<u8>> {
    let units = text.encode_utf16();
    Some(match charset {
        Charset::Utf8 => text.into(),
        Charset::Bytes(count) => {
            return text.chars().map(|c| (u32::from(c) < count).then_some(c as u8)).collect();
        }
        Charset::Utf16 if !text.is_empty() => {
            [0xfeff].into_iter().chain(units).flat_map(u16::to_be_bytes).collect()
        }
        Charset::Utf16 | Charset::Utf16Be => units.flat_map(u16::to_be_bytes).collect(),
        Charset::Utf16Le => units.flat_map(u16::to_le_bytes).collect(),
        Charset::Utf32 => text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
    })
}

fn decode(bytes: &[u8], charset: Charset) -> Option<String> {
    fn units<const N: usize, T>(bytes: &[u8], read: fn([u8; N]) -> T) -> Option<Vec<T>> {
        let (units, rest) = bytes.as_chunks();
        rest.is_empty().then(|| units.iter().copied().map(read).collect())
    }
    let utf16 = |bytes, read| String::from_utf16(&units(bytes, read)?).ok();
    let utf32 = |bytes, read| units(bytes, read)?.into_iter().map(char::from_u32).collect();
    match (charset, bytes) {
        (Charset::Utf8, _) => String::from_utf8(bytes.to_vec()).ok(),
        (Charset::Bytes(count), _) => bytes
            .iter()
            .map(|byte| (u32::from(*byte) < count).then_some(char::from(*byte)))
            .collect(),
        (Charset::Utf16, [0xff, 0xfe, rest @ ..]) | (Charset::Utf16Le, rest) => {
            utf16(rest, u16::from_le_bytes as fn(_) -> _)
        }
        (Charset::Utf16, [0xfe, 0xff, rest @ ..]) | (Charset::Utf16 | Charset::Utf16Be, rest) => {
            utf16(rest, u16::from_be_bytes)
        }
        (Charset::Utf32, [0xff, 0xfe, 0, 0, rest @ ..]) => {
            utf32(rest, u32::from_le_bytes as fn(_) -> _)
        }
        (Charset::Utf32, [0, 0, 0xfe, 0xff, rest @ ..] | rest) => utf32(rest, u32::from_be_bytes),
    }
}
