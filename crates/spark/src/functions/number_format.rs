//! `to_char` and `to_number`, whose formats picture a number, as `$9,999.00` does.

use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::call::{Call, Function, invalid_parameter};
use crate::types::decimal::{Decimal, MAX_PRECISION};
use crate::types::parse::{self, Cursor};
use crate::types::value::Value;
use crate::types::{Typed, text};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] =
    &[("to_char to_varchar", 2, 2, to_char), ("to_number try_to_number", 2, 2, to_number)];

/// The marks before and after the digits are `$`, `S`, `M` for `MI`, and `<` and `>` for `PR`.
struct Format {
    before: String,
    /// `0`, `9` and `,`.
    whole: String,
    /// The digits after the point, if there is a point.
    places: Option<usize>,
    after: String,
}

impl Format {
    fn new(written: &str) -> Result<Self> {
        let invalid = |subclass: &str, rule: &str| {
            let message = format!("The number format '{written}' is invalid: {rule}.");
            Err(Error::new(format!("INVALID_FORMAT.{subclass}"), message))
        };
        let upper = written.to_uppercase();
        let spelled = [("MI", "m"), ("PR", "p"), ("G", ","), ("D", "."), ("L", "$")];
        let marks = spelled.iter().fold(upper, |text, (long, short)| text.replace(long, short));
        let is_digits = |c: char| "09,.".contains(c);
        let (before, rest) = marks.split_at(marks.find(is_digits).unwrap_or(marks.len()));
        let (digits, after) = rest.split_at(rest.find(|c| !is_digits(c)).unwrap_or(rest.len()));
        let (whole, fraction) =
            digits.split_once('.').map_or((digits, None), |(a, b)| (a, Some(b)));
        if !(1..=MAX_PRECISION as usize).contains(&digits.matches(['0', '9']).count()) {
            return invalid("WRONG_NUM_DIGIT", "it needs 1 to 38 digits, each written 0 or 9");
        }
        if whole.contains(',') && whole.split(',').any(str::is_empty) {
            return invalid(
                "CONT_THOUSANDS_SEPS",
                "a separator of thousands stands between digits",
            );
        }
        let is_sound = before.chars().all(|c| "$Sm".contains(c))
            && after.strip_suffix('p').unwrap_or(after).chars().all(|c| "Sm".contains(c))
            && before.chars().chain(after.chars()).all_unique()
            && !fraction.is_some_and(|fraction| fraction.contains([',', '.']));
        if !is_sound {
            return invalid("UNEXPECTED_TOKEN", "it must look like [MI|S][$]9,999[.99][MI|S|PR]");
        }
        let opening = if after.ends_with('p') { "<" } else { "" };
        Ok(Self {
            before: [opening, before].concat().to_uppercase(),
            whole: whole.to_owned(),
            places: fraction.map(str::len),
            after: after.replace('p', ">").to_uppercase(),
        })
    }

    fn of(call: &Call) -> Result<Self> {
        let written = call.constant(1)?;
        // The result is NULL, whatever stands in for the format.
        Self::new(if written.is_null() { "9" } else { written.str() })
    }

    fn decimal(&self) -> Decimal {
        let scale = self.places.unwrap_or(0) as i32;
        Decimal { precision: self.whole.matches(['0', '9']).count() as i32 + scale, scale }
    }

    /// A number with too many digits on either side of the point is written as `#`s.
    fn write(&self, digits: i128, scale: i32) -> String {
        let plain = text::decimal(digits.unsigned_abs(), scale);
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let (width, places) = (self.decimal().whole() as usize, self.places.unwrap_or(0));
        let (whole, fraction) = match whole.len() > width || fraction.len() > places {
            true => ("#".repeat(width), "#".repeat(places)),
            false => (format!("{whole:>width$}"), format!("{fraction:0<places$}")),
        };
        let mut out = String::new();
        let marks = |marks: &str, out: &mut String| {
            for mark in marks.chars() {
                match (mark, digits < 0) {
                    ('S' | 'M', true) => out.push('-'),
                    ('S', false) => out.push('+'),
                    ('M', false) => pad(out),
                    ('<', false) => {}
                    ('>', false) => out.push_str("  "),
                    _ => out.push(mark),
                }
            }
        };
        marks(&self.before, &mut out);
        let mut whole = whole.chars();
        for (position, group) in self.whole.split(',').enumerate() {
            match position {
                0 => {}
                _ if out.ends_with(|c: char| c.is_ascii_digit()) => out.push(','),
                _ => pad(&mut out),
            }
            for digit in whole.by_ref().take(group.len()) {
                match digit {
                    ' ' if group.starts_with('0') => out.push('0'),
                    ' ' => pad(&mut out),
                    digit => out.push(digit),
                }
            }
        }
        if self.places.is_some() {
            // A blank before the point becomes a zero, which follows any sign.
            let sign = out.len() - usize::from(out.ends_with(['+', '-', '<']));
            if out.get(..sign).is_some_and(|start| start.ends_with(' ')) {
                out.remove(sign - 1);
                out.push('0');
            }
            out.push(if places == 0 { ' ' } else { '.' });
            out += &fraction;
        }
        marks(&self.after, &mut out);
        out
    }

    /// The number as a cast would read it.
    fn read(&self, text: &str) -> Option<String> {
        let (mut rest, mut negative, mut opened) = (Cursor(text), false, false);
        let mut marks = |marks: &str, rest: &mut Cursor| {
            marks.chars().all(|mark| match mark {
                '$' => rest.eat('$'),
                '>' => !opened || rest.eat('>'),
                _ => {
                    let is_there = rest.eat(if mark == '<' { '<' } else { '-' });
                    (negative, opened) = (negative ^ is_there, opened || (is_there && mark == '<'));
                    let _ = is_there || (mark == 'S' && rest.eat('+'));
                    true
                }
            })
        };
        let run = |rest: &mut Cursor| {
            let is_other = |c: char| !(c.is_ascii_digit() || c == ',' || c.is_whitespace());
            let (run, tail) = rest.0.split_at(rest.0.find(is_other).unwrap_or(rest.0.len()));
            *rest = Cursor(tail);
            run.split_whitespace().collect::<String>()
        };
        marks(&self.before, &mut rest).then_some(())?;
        let whole = run(&mut rest);
        let fraction =
            if self.places.is_some() && rest.eat('.') { run(&mut rest) } else { String::new() };
        marks(&self.after, &mut rest).then_some(())?;
        let mut groups = whole.rsplit(',');
        let fits = self.whole.rsplit(',').all(|pictured| {
            let length = groups.next().map_or(0, str::len);
            length == pictured.len() || (length < pictured.len() && !pictured.starts_with('0'))
        });
        let fits = fits && groups.next().is_none() && fraction.len() <= self.places.unwrap_or(0);
        let sign = if negative { "-" } else { "" };
        (fits && rest.0.is_empty()).then(|| format!("{sign}{}.{fraction}", whole.replace(',', "")))
    }
}

/// Adds a blank. A sign moves past it, to stay beside the digits.
fn pad(out: &mut String) {
    out.insert(out.len() - usize::from(out.ends_with(['+', '-', '<'])), ' ');
}

fn to_char(call: Call) -> Result<Typed> {
    let call = call.takes_at(1, &Utf8)?;
    let exact = match call.kind(0) {
        Date32 | Timestamp(..) | Time64(_) => return call.call("date_format", call.args.clone()),
        Binary => return bytes_to_char(call),
        Float32 => Decimal { precision: 14, scale: 7 },
        Float64 => Decimal { precision: 30, scale: 15 },
        other => Decimal::of(&other).unwrap_or(Decimal { precision: 38, scale: 18 }),
    };
    let format = Format::of(&call)?;
    call.takes_at(0, &exact.data_type())?
        .map(Utf8, move |r| format.write(r.at(0).digits(), exact.scale).into())
}

fn bytes_to_char(call: Call) -> Result<Typed> {
    match call.constant(1)?.str().trim().to_lowercase().as_str() {
        name @ ("hex" | "base64") => call.call(name, [call.arg(0)]),
        "utf-8" => call.call("decode", [call.arg(0), Typed::of("UTF-8")]),
        other => {
            let message =
                format!("Bytes are written as 'hex', 'base64' or 'utf-8', not '{other}'.");
            Err(invalid_parameter("BINARY_FORMAT", message))
        }
    }
}

fn to_number(call: Call) -> Result<Typed> {
    let call = call.takes(&[Utf8])?;
    let format = Format::of(&call)?;
    call.try_map(format.decimal().data_type(), move |r| {
        let (digits, scale) =
            format.read(r.at(0).str()).and_then(|it| parse::decimal(&it)).ok_or_else(|| {
                let (text, format) = (r.at(0).str(), r.at(1).str());
                let help = "Use `try_to_number` to get NULL instead.";
                Error::new(
                    "INVALID_FORMAT.MISMATCH_INPUT",
                    format!("'{text}' does not fit '{format}'. {help}"),
                )
            })?;
        format.decimal().fit(digits, scale).map(Value::Decimal)
    })
}
