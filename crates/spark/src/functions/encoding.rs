//! Bytes and numbers as text, and back.

use arrow::datatypes::DataType::*;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD};
use base64::{Engine, alphabet};
use itertools::Itertools;

use super::arithmetic::overflow;
use super::call::{Call, Function};
use crate::types::kernel::Row;
use crate::types::value::Value;
use crate::types::{TextBuffer, Typed};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("base64", 1, 1, |c| {
        c.takes(&[Binary])?.write(Utf8, |out: &mut TextBuffer, bytes: &[u8]| {
            let mut line = [0; BYTES_PER_LINE / 3 * 4];
            for (number, bytes) in bytes.chunks(BYTES_PER_LINE).enumerate() {
                let length = STANDARD.encode_slice(bytes, &mut line).unwrap_or(0);
                out.push(if number > 0 { "\r\n" } else { "" });
                out.push(&line[..length]);
            }
        })
    }),
    ("unbase64", 1, 1, |c| {
        c.takes(&[Utf8])?.try_map(Binary, |r| {
            let malformed =
                || Error::new("CONVERSION_INVALID_INPUT", "The text is not whole base64.");
            Ok(unbase64(r.at(0).str()).ok_or_else(malformed)?.into())
        })
    }),
    ("hex", 1, 1, hex),
    ("unhex", 1, 1, |c| c.takes(&[Utf8])?.map(Binary, |r| unhex(r.at(0).str()).into())),
    ("bin", 1, 1, |c| {
        c.takes(&[Int64])?
            .write(Utf8, |out: &mut TextBuffer, number: i64| out.show(format_args!("{number:b}")))
    }),
    ("conv", 3, 3, |c| {
        let saturates = c.wraps();
        c.takes(&[Utf8, Int32])?.try_map(Utf8, move |r| conv(r, saturates))
    }),
    ("to_binary try_to_binary", 1, 2, to_binary),
];

/// Spark breaks base64 into lines as MIME does.
const BYTES_PER_LINE: usize = 57;
/// As Java's decoder, it passes over the spare bits of the last digit.
const UNPADDED: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

pub fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// Skips whatever is not in the alphabet, as MIME does.
pub fn unbase64(text: &str) -> Option<Vec<u8>> {
    let digits = text.bytes().filter(|it| it.is_ascii_alphanumeric() || b"+/".contains(it));
    UNPADDED.decode(digits.collect_vec()).ok()
}

fn hex(call: Call) -> Result<Typed> {
    match call.kind(0) {
        Utf8 | Binary => {
            call.write(Utf8, |out: &mut TextBuffer, bytes: &[u8]| out.push_hex(bytes, b'A'))
        }
        _ => call
            .takes(&[Int64])?
            .write(Utf8, |out: &mut TextBuffer, number: i64| out.show(format_args!("{number:X}"))),
    }
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| {
        pair.iter()
            .try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as u8))
    };
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}

/// Unlike `unhex` and `unbase64`, this refuses a text with anything else in it.
fn to_binary(call: Call) -> Result<Typed> {
    let call = call.or(1, "hex").takes(&[Utf8])?;
    let format = call.constant(1)?;
    let read: fn(&str) -> Option<Vec<u8>> = match format.str().to_lowercase().as_str() {
        "hex" => unhex,
        "utf-8" | "utf8" => |text| Some(text.into()),
        "base64" => |text| {
            let dense: String = text.split_whitespace().collect();
            let digits = dense.trim_end_matches('=');
            let is_padded =
                dense.len() == digits.len() || dense.len() == digits.len().next_multiple_of(4);
            UNPADDED.decode(digits).ok().filter(|_| is_padded)
        },
        _ if format.is_null() || call.is_try() => |_| None,
        _ => return Err(call.mismatch("INVALID_ARG_VALUE", "reads 'hex', 'utf-8' or 'base64'")),
    };
    call.try_map(Binary, move |r| {
        read(r.at(0).str()).map(Value::from).ok_or_else(|| {
            let (text, format) = (r.at(0).str(), r.at(1).str());
            let help = "Use `try_to_binary` to get NULL instead.";
            Error::new("CONVERSION_INVALID_INPUT", format!("'{text}' is not {format}. {help}"))
        })
    })
}

/// Numbers are unsigned 64-bit, and are written signed only for a negative target base.
fn conv(r: Row<'_>, saturates: bool) -> Result<Value<'_>> {
    let (text, from, to) = (r.at(0).str().trim_matches(' '), r.at(1).int(), r.at(2).int());
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.abs()) {
        return Ok(Value::Null);
    }
    let unsigned = text.strip_prefix('-');
    let mut digits = unsigned.unwrap_or(text).chars().map_while(|c| c.to_digit(from as u32));
    let number =
        digits.try_fold(0_u64, |sum, d| sum.checked_mul(from as u64)?.checked_add(d.into()));
    let number = number.or(saturates.then_some(u64::MAX)).ok_or_else(|| overflow(text, &Int64))?;
    let (negative, magnitude) = match (to < 0, unsigned.is_some(), (number as i64) < 0) {
        (true, minus, high) => (minus || high, (number as i64).unsigned_abs()),
        (false, true, true) => (false, u64::MAX),
        (false, true, false) => (false, number.wrapping_neg()),
        (false, false, _) => (false, number),
    };
    let base = to.unsigned_abs();
    let rests = std::iter::successors(Some(magnitude), |rest| Some(rest / base).filter(|r| *r > 0));
    let digits = rests.filter_map(|rest| char::from_digit((rest % base) as u32, base as u32));
    let reversed: String = digits.chain(negative.then_some('-')).collect();
    Ok(reversed.chars().rev().collect::<String>().to_uppercase().into())
}
