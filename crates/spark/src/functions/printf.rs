//! `format_string`, for the conversions of Java's formatter that have to do with text and numbers.

use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, i256};

use super::call::{Call, invalid_parameter};
use super::round::grouped;
use crate::types::decimal::{self, Decimal, Rounding, wide};
use crate::types::parse::Cursor;
use crate::types::value::{Value, generated_length};
use crate::types::{Typed, Zone, text};
use crate::{Error, Result};

/// `%[position$][flags][width][.precision]conversion`
struct Specifier<'a> {
    position: Option<usize>,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

pub fn format_string(call: Call) -> Result<Typed> {
    let call = call.takes_at(0, &Utf8)?;
    let kinds = call.kinds();
    if kinds.iter().any(|kind| kind.is_nested() || kind.is_temporal() || *kind == Binary) {
        return Err(Error::lacking(
            "`format_string` of anything but strings, numbers and booleans",
        ));
    }
    call.map_nulls(Utf8, move |r| {
        if r.at(0).is_null() { Ok(Value::Null) } else { Ok(format(r, &kinds)?.into()) }
    })
}

fn format(args: &Value, kinds: &[DataType]) -> Result<String> {
    let format = args.at(0).str();
    let misfit = || {
        invalid_parameter("FORMAT", format!("The format '{format}' does not fit its arguments."))
    };
    let (mut out, mut rest, mut unnumbered) = (String::new(), Cursor(format), 1..);
    let mut position = None;
    while let Some((literal, tail)) = rest.0.split_once('%') {
        out += literal;
        rest.0 = tail;
        let specifier = Specifier::read(&mut rest).ok_or_else(misfit)?;
        generated_length(specifier.width.max(specifier.precision.unwrap_or(0)) as i64)?;
        out += &match specifier.conversion {
            '%' => "%".to_owned(),
            'n' => "\n".to_owned(),
            's' | 'S' | 'b' | 'B' | 'd' | 'o' | 'x' | 'X' | 'f' | 'e' | 'E' | 'g' | 'G' | 'c' => {
                if !specifier.flags.contains('<') {
                    position =
                        specifier.position.or_else(|| unnumbered.next()).filter(|at| *at > 0);
                }
                let written = position.and_then(|at| specifier.write(args.at(at), kinds.get(at)?));
                written.ok_or_else(misfit)?
            }
            other => return Err(Error::lacking(format!("`%{other}` in `format_string`"))),
        };
    }
    Ok(out + rest.0)
}

impl<'a> Specifier<'a> {
    fn read(text: &mut Cursor<'a>) -> Option<Self> {
        let number = |text: &mut Cursor| text.digits(1, 9)?.parse::<usize>().ok();
        let mut ahead = *text;
        let position = number(&mut ahead).filter(|_| ahead.eat('$')).inspect(|_| *text = ahead);
        let (flags, rest) = text.0.split_at(text.0.find(|c| !"-+ 0,(#<".contains(c))?);
        text.0 = rest;
        let width = number(text).unwrap_or(0);
        let precision = if text.eat('.') { Some(number(text)?) } else { None };
        let conversion = text.0.chars().next().filter(|next| text.eat(*next))?;
        Some(Self { position, flags, width, precision, conversion })
    }

    /// Gives `None` for a value of the wrong type.
    fn write(&self, value: &Value, kind: &DataType) -> Option<String> {
        let bits = || {
            value.int().cast_unsigned()
                & (u64::MAX >> (64 - 8 * kind.primitive_width().unwrap_or(8)))
        };
        let written = match (self.conversion.to_ascii_lowercase(), value) {
            ('b', _) => {
                self.cut(&(!value.is_null() && (*kind != Boolean || value.is_true())).to_string())
            }
            ('s', Value::Decimal(digits)) => {
                self.cut(&text::java_decimal(*digits, Decimal::of(kind)?.scale))
            }
            ('s', _) | (_, Value::Null) => self.cut(&text::text(value, kind, Zone::UTC).ok()?),
            ('d', Value::Int(number)) => {
                self.number(*number < 0, &number.unsigned_abs().to_string(), 0)
            }
            ('x', Value::Int(_)) => self.prefixed("0x", &format!("{:x}", bits())),
            ('o', Value::Int(_)) => self.prefixed("0", &format!("{:o}", bits())),
            ('c', Value::Int(code)) if *kind != Int64 => {
                char::from_u32((*code).try_into().ok()?)?.to_string()
            }
            ('f' | 'e' | 'g', Value::Float(number)) => match decimal::from_double(number.abs()) {
                Some(exact) => self.real(number.is_sign_negative(), exact)?,
                None => text::float(*number),
            },
            ('f' | 'e' | 'g', Value::Decimal(digits)) => {
                self.real(*digits < 0, (wide(digits.abs()), Decimal::of(kind)?.scale))?
            }
            _ => return None,
        };
        let written = if self.conversion.is_uppercase() { written.to_uppercase() } else { written };
        let spaces = " ".repeat(self.width.saturating_sub(written.chars().count()));
        Some(if self.flags.contains('-') { written + &spaces } else { spaces + &written })
    }

    fn cut(&self, text: &str) -> String {
        text.chars().take(self.precision.unwrap_or(usize::MAX)).collect()
    }

    fn prefixed(&self, prefix: &str, digits: &str) -> String {
        self.padded(if self.flags.contains('#') { prefix } else { "" }, digits, "")
    }

    /// Java rounds a double's shortest digits half up, and not its exact value.
    fn real(&self, negative: bool, (digits, scale): (i256, i32)) -> Option<String> {
        let (form, precision) = (self.conversion.to_ascii_lowercase(), self.precision.unwrap_or(6));
        if form == 'f' {
            return self.fixed(negative, (digits, scale), precision);
        }
        let places = if form == 'g' { precision.saturating_sub(1) } else { precision };
        let length = |digits: i256| digits.to_string().len() as i32;
        let excess = (length(digits) - 1 - places as i32).max(0);
        let (digits, scale) =
            (decimal::rescale(digits, excess, 0, Rounding::HalfUp)?, scale - excess);
        let exponent = if digits == i256::ZERO { 0 } else { length(digits) - 1 - scale };
        if form == 'g' && (-4..=places as i32).contains(&exponent) {
            return self.fixed(negative, (digits, scale), (places as i32 - exponent) as usize);
        }
        let mantissa = text::decimal(digits, length(digits) - 1);
        let mantissa = grouped(mantissa.get(..places + 2).unwrap_or(&mantissa), places, "");
        Some(self.signed(negative, &format!("{mantissa}e{exponent:+03}")))
    }

    fn fixed(&self, negative: bool, (digits, scale): (i256, i32), places: usize) -> Option<String> {
        let kept = scale.min(places.try_into().ok()?);
        let digits = decimal::rescale(digits, scale, kept, Rounding::HalfUp)?;
        let zeros = "0".repeat(kept.min(0).unsigned_abs() as usize);
        Some(self.number(negative, &(text::decimal(digits, kept.max(0)) + &zeros), places))
    }

    fn number(&self, negative: bool, digits: &str, places: usize) -> String {
        self.signed(
            negative,
            &grouped(digits, places, if self.flags.contains(',') { "," } else { "" }),
        )
    }

    fn signed(&self, negative: bool, digits: &str) -> String {
        let has = |flag: &&str| self.flags.contains(flag);
        match negative {
            true if has(&"(") => self.padded("(", digits, ")"),
            true => self.padded("-", digits, ""),
            false => self.padded(["+", " "].into_iter().find(has).unwrap_or(""), digits, ""),
        }
    }

    fn padded(&self, before: &str, digits: &str, after: &str) -> String {
        let missing = self.width.saturating_sub(before.len() + digits.len() + after.len());
        let zeros = if self.flags.contains('0') { missing } else { 0 };
        [before, &"0".repeat(zeros), digits, after].concat()
    }
}
