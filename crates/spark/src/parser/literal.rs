//! Numbers, strings, and literals that start with a type's name.

use std::str::{Chars, FromStr};

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::cursor::{Parser, unquoted};
use super::lexer::Kind;
use crate::plan::Expr;
use crate::{Result, types};

const MAX_DECIMAL_DIGITS: usize = 38;

impl Parser<'_> {
    /// Parses a literal if one comes next.
    pub fn literal(&mut self) -> Result<Option<Expr>> {
        let (token, next) = (self.peek(), self.ahead(1));
        Ok(Some(match token.kind {
            Kind::String => Expr::string(self.string()?),
            Kind::Number => Expr::Literal(self.number()?),
            Kind::Symbol if token.is("-") && next.kind == Kind::Number => {
                Expr::Literal(self.number()?)
            }
            Kind::Word if self.at_interval() => self.interval()?,
            Kind::Word if self.eat("NULL") => Expr::Literal(ScalarValue::Null),
            Kind::Word if self.eat("TRUE") => Expr::Literal(true.into()),
            Kind::Word if self.eat("FALSE") => Expr::Literal(false.into()),
            Kind::Word if next.kind == Kind::String && !token.is("CASE") => self.typed_literal()?,
            _ => return Ok(None),
        }))
    }

    /// One string, or several in a row, which join.
    pub fn string(&mut self) -> Result<String> {
        if self.peek().kind != Kind::String {
            return Err(self.expected("a string in quotes"));
        }
        let mut joined = String::new();
        while self.peek().kind == Kind::String {
            joined.push_str(&self.single_string());
        }
        Ok(joined)
    }

    /// The value of the next token, which is a string.
    pub fn single_string(&mut self) -> String {
        string_value(self.advance().text)
    }

    /// A number with no sign or suffix, such as a length or a version.
    pub fn unsigned<T: FromStr>(&mut self) -> Result<T> {
        let token = self.peek();
        let value = token.text.parse().ok().filter(|_| token.kind == Kind::Number);
        let value = value.ok_or_else(|| self.expected("a number that fits here"))?;
        self.advance();
        Ok(value)
    }

    /// The sign is part of the literal, so that `-2147483648` is an INT.
    fn number(&mut self) -> Result<ScalarValue> {
        let sign = if self.eat("-") { "-" } else { "" };
        let token = self.advance();
        let digits = token.text.trim_end_matches(char::is_alphabetic);
        let suffix = token.text.get(digits.len()..).unwrap_or_default().to_ascii_uppercase();
        let text = format!("{sign}{digits}");
        let suffix = if suffix.is_empty() && digits.contains(['e', 'E']) { "D" } else { &suffix };
        let value = match suffix {
            "Y" => text.parse::<i8>().ok().map(Into::into),
            "S" => text.parse::<i16>().ok().map(Into::into),
            "L" => text.parse::<i64>().ok().map(Into::into),
            "F" => text.parse::<f32>().ok().filter(|n| n.is_finite()).map(Into::into),
            "D" => text.parse::<f64>().ok().filter(|n| n.is_finite()).map(Into::into),
            "BD" => decimal(&text),
            _ => (text.parse::<i32>().ok().map(Into::into))
                .or_else(|| text.parse::<i64>().ok().map(Into::into))
                .or_else(|| decimal(&text)),
        };
        value.ok_or_else(|| match suffix {
            "" | "BD" => {
                let message = format!("A decimal has at most {MAX_DECIMAL_DIGITS} digits");
                self.error_at(token, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", &message)
            }
            _ => {
                let message = "This number does not fit the type that its form gives it";
                self.error_at(token, "INVALID_NUMERIC_LITERAL_RANGE", message)
            }
        })
    }

    fn typed_literal(&mut self) -> Result<Expr> {
        let keyword = self.advance();
        let text = self.string()?;
        let data_type = match keyword.text.to_ascii_uppercase().as_str() {
            "DATE" => DataType::Date32,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => types::timestamp(),
            "TIMESTAMP_NTZ" => types::TIMESTAMP_NTZ,
            "TIME" => types::TIME,
            "X" => {
                let message = "X'..' takes only hexadecimal digits";
                let bytes = hex_bytes(&text)
                    .ok_or_else(|| self.error_at(keyword, "INVALID_TYPED_LITERAL", message))?;
                return Ok(Expr::Literal(ScalarValue::Binary(Some(bytes))));
            }
            other => {
                let message = format!(
                    "{other} cannot start a literal. DATE, TIME, TIMESTAMP, TIMESTAMP_NTZ, \
                     TIMESTAMP_LTZ, INTERVAL and X can"
                );
                return Err(self.error_at(keyword, "UNSUPPORTED_TYPED_LITERAL", &message));
            }
        };
        Ok(Expr::TypedLiteral { data_type, text })
    }
}

/// The narrowest decimal that holds every digit written.
fn decimal(text: &str) -> Option<ScalarValue> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = i64::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let zeros = u32::try_from(scale.min(0).unsigned_abs()).ok()?;
    let value = format!("{whole}{fraction}").parse::<i128>().ok()?;
    let value = value.checked_mul(10_i128.checked_pow(zeros)?)?;
    let scale = usize::try_from(scale.max(0)).ok()?;
    let precision = value.unsigned_abs().to_string().len().max(scale);
    (precision <= MAX_DECIMAL_DIGITS).then_some(ScalarValue::Decimal128(
        Some(value),
        precision as u8,
        scale as i8,
    ))
}

/// An odd count of digits has a zero in front.
fn hex_bytes(text: &str) -> Option<Vec<u8>> {
    let digits: Option<Vec<_>> = text.chars().map(|c| c.to_digit(16)).collect();
    let byte = |pair: &[u32]| pair.iter().fold(0, |high, low| high * 16 + *low as u8);
    Some(digits?.rchunks(2).rev().map(byte).collect())
}

fn string_value(token: &str) -> String {
    if let Some(raw) = token.strip_prefix(['r', 'R']) {
        return unquoted(raw).to_owned();
    }
    let mut value = String::with_capacity(token.len());
    let mut chars = unquoted(token).chars();
    while let Some(c) = chars.next() {
        if c == '\\' {
            unescape(&mut chars, &mut value);
            continue;
        }
        if token.starts_with(c) {
            chars.next();
        }
        value.push(c);
    }
    value
}

/// Reads what follows a backslash.
fn unescape(chars: &mut Chars<'_>, value: &mut String) {
    if let Some((c, rest)) = numeric_escape(chars.as_str()) {
        value.push(c);
        *chars = rest.chars();
        return;
    }
    match chars.next() {
        Some('0') => value.push('\0'),
        Some('b') => value.push('\u{8}'),
        Some('n') => value.push('\n'),
        Some('r') => value.push('\r'),
        Some('t') => value.push('\t'),
        Some('Z') => value.push('\u{1a}'),
        // These keep their backslash, for LIKE to see.
        Some(c @ ('%' | '_')) => value.extend(['\\', c]),
        other => value.extend(other),
    }
}

/// `uXXXX` (two of them for a surrogate pair), `UXXXXXXXX`, or three octal digits.
fn numeric_escape(text: &str) -> Option<(char, &str)> {
    let (code, rest) = match text.split_at_checked(1)? {
        ("u", rest) => leading_digits(rest, 4, 16)?,
        ("U", rest) => leading_digits(rest, 8, 16)?,
        ("0" | "1", _) => leading_digits(text, 3, 8)?,
        _ => return None,
    };
    if let Some(c) = char::from_u32(code) {
        return Some((c, rest));
    }
    let pair = rest.strip_prefix("\\u").and_then(|rest| leading_digits(rest, 4, 16));
    let joined = pair.and_then(|(low, rest)| {
        let units = [u16::try_from(code).ok()?, u16::try_from(low).ok()?];
        Some((char::decode_utf16(units).next()?.ok()?, rest))
    });
    // Java writes half a surrogate pair as a question mark.
    Some(joined.unwrap_or(('?', rest)))
}

fn leading_digits(text: &str, count: usize, radix: u32) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at_checked(count)?;
    let code = digits.chars().try_fold(0, |code, c| Some(code * radix + c.to_digit(radix)?))?;
    Some((code, rest))
}
