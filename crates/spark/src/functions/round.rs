//! Rounding, which Spark does in decimal even for doubles.

use arrow::datatypes::DataType::*;

use super::arithmetic::{fitted, overflow};
use super::call::{Call, Function};
use crate::types::decimal::{self, Decimal, Rounding, rescale, wide};
use crate::types::value::Value;
use crate::types::{Typed, text};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("round", 1, 2, |c| round(c, Rounding::HalfUp)),
    ("bround", 1, 2, |c| round(c, Rounding::HalfEven)),
    ("ceil ceiling", 1, 2, |c| directed(c, Rounding::Ceiling, f64::ceil)),
    ("floor", 1, 2, |c| directed(c, Rounding::Floor, f64::floor)),
    ("format_number", 2, 2, format_number),
];

/// No double or decimal has a digit further than this from its point.
const FURTHEST_PLACE: i64 = 400;

fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let call = call.or(1, 0).number_at(0)?.takes_at(1, &Int32)?;
    let places = call.constant(1)?.int().clamp(-FURTHEST_PLACE, FURTHEST_PLACE) as i32;
    let wraps = call.wraps();
    match (call.kind(0), Decimal::of(&call.kind(0))) {
        (Decimal128(..), Some(from)) => {
            let (whole, scale) = (from.whole() + 1, places.clamp(0, from.scale));
            let to = Decimal::bounded((whole + scale).max(1 - places), scale);
            round_decimal(call, [from, to], places, rounding)
        }
        (kind, Some(_)) => call.compute(kind.clone(), move |number: i128| {
            let rounded = rescale(wide(number), 0, places.min(0), rounding);
            let whole = rounded.and_then(|digits| rescale(digits, places.min(0), 0, rounding));
            let fitting = whole.and_then(|digits| fitted(digits.to_i128()?, &kind, wraps));
            fitting.ok_or_else(|| overflow("The rounded value", &kind))
        }),
        (kind, None) => {
            call.compute(kind, move |number: f64| round_double(number, places, rounding))
        }
    }
}

fn round_decimal(
    call: Call,
    [from, to]: [Decimal; 2],
    places: i32,
    rounding: Rounding,
) -> Result<Typed> {
    let places = places.min(from.scale);
    call.compute(to.data_type(), move |digits: i128| {
        let rounded = rescale(wide(digits), from.scale, places, rounding);
        to.fit(rounded.ok_or_else(|| to.out_of_range("The rounded value"))?, places)
    })
}

/// `rounding` is to the nearest.
#[inline]
fn round_double(value: f64, places: i32, rounding: Rounding) -> f64 {
    // Below 2^40 the product is off by less than 2^-11, so unless it is near a half, it is on the
    // same side of that as the decimal is.
    let (unit, scaled) = (decimal::unit(places), value * decimal::unit(places));
    let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64 as f64;
    if scaled.abs() < (1_u64 << 40) as f64 && (scaled - nearest).abs() < 0.499 {
        return nearest / unit;
    }
    let Some((digits, scale)) = decimal::from_double(value) else { return value };
    let places = places.min(scale);
    let rounded = rescale(digits, scale, places, rounding).and_then(|digits| digits.to_i128());
    rounded.map_or(value, |digits| decimal::to_double(digits, places))
}

/// `ceil` and `floor`. Given a number of places, they round a decimal as `round` does.
fn directed(call: Call, rounding: Rounding, on_double: fn(f64) -> f64) -> Result<Typed> {
    let call = call.number_at(0)?;
    let exact = Decimal::of(&call.kind(0));
    if call.args.len() == 2 {
        let inexact = if call.kind(0) == Float32 { Decimal128(14, 7) } else { Decimal128(30, 15) };
        return round(call.cast_at(0, &exact.map_or(inexact, Decimal::data_type))?, rounding);
    }
    match (call.kind(0), exact) {
        (Decimal128(_, 0), _) => Ok(call.arg(0)),
        (Decimal128(..), Some(from)) => {
            round_decimal(call, [from, Decimal::bounded(from.whole() + 1, 0)], 0, rounding)
        }
        (_, Some(_)) => call.cast(call.arg(0), &Int64),
        _ => call.compute(Int64, move |number: f64| on_double(number) as i64),
    }
}

fn format_number(call: Call) -> Result<Typed> {
    let call = call.number_at(0)?;
    let call = if call.kind(1) == Utf8 { call } else { call.takes_at(1, &Int32)? };
    let scale = Decimal::of(&call.kind(0)).map_or(0, |exact| exact.scale);
    call.try_map(Utf8, move |r| {
        let layout = match r.at(1) {
            Value::Int(..0) => return Ok(Value::Null),
            Value::Int(places) => DigitLayout::grouped(*places.min(&FURTHEST_PLACE) as usize),
            pattern => DigitLayout::of(pattern.str())?,
        };
        Ok(layout.write(r.at(0), scale).into())
    })
}

/// One of Java's decimal patterns, such as `$#,##0.00`.
struct DigitLayout<'a> {
    prefix: &'a str,
    suffix: &'a str,
    least_digits: usize,
    is_grouped: bool,
    places: std::ops::RangeInclusive<usize>,
}

impl<'a> DigitLayout<'a> {
    fn grouped(places: usize) -> Self {
        Self { prefix: "", suffix: "", least_digits: 1, is_grouped: true, places: places..=places }
    }

    fn of(pattern: &'a str) -> Result<Self> {
        let is_digits = |c: char| "#0,.".contains(c);
        let (prefix, rest) = pattern.split_at(pattern.find(is_digits).unwrap_or(pattern.len()));
        let (digits, suffix) = rest.split_at(rest.find(|c| !is_digits(c)).unwrap_or(rest.len()));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let group = whole.rsplit_once(',').map(|(_, last)| last.len());
        if pattern.contains(['E', ';', '\'', '‰', '¤'])
            || suffix.contains(is_digits)
            || fraction.contains([',', '.'])
            || group.is_some_and(|size| size != 3)
        {
            return Err(Error::lacking(format!("The pattern '{pattern}' of `format_number`")));
        }
        if pattern.is_empty() {
            return Ok(Self::grouped(0));
        }
        let least_digits = whole.matches('0').count().max(usize::from(!digits.contains('0')));
        let places = fraction.matches('0').count()..=fraction.len();
        Ok(Self { prefix, suffix, least_digits, is_grouped: group.is_some(), places })
    }

    fn write(&self, number: &Value, scale: i32) -> String {
        let Self { prefix, suffix, least_digits, .. } = *self;
        let factor = if prefix.contains('%') || suffix.contains('%') { 100 } else { 1 };
        let is_negative = number.digits() < 0 || number.float().is_sign_negative();
        let sign = if is_negative { "-" } else { "" };
        let plain = match number {
            Value::Float(x) if x.is_nan() => return "NaN".to_owned(),
            Value::Float(x) if x.is_infinite() => return format!("{sign}{prefix}∞{suffix}"),
            Value::Float(x) => double_places(x.abs() * f64::from(factor), *self.places.end()),
            exact => {
                let kept = scale.min(*self.places.end() as i32);
                let digits = wide(exact.digits().abs()) * wide(factor.into());
                text::decimal(
                    rescale(digits, scale, kept, Rounding::HalfEven).unwrap_or_default(),
                    kept,
                )
            }
        };
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let padding = "0".repeat(least_digits.saturating_sub(whole.len()));
        let places = fraction.len().max(*self.places.start());
        let separator = if self.is_grouped { "," } else { "" };
        let digits = grouped(&format!("{padding}{whole}.{fraction}"), places, separator);
        format!("{sign}{prefix}{}{suffix}", if digits.is_empty() { "0" } else { &digits })
    }
}

/// The shortest digits if they all fit, and otherwise the exact value rounded half to even.
fn double_places(value: f64, places: usize) -> String {
    let shortest = value.to_string();
    let fits = shortest.split_once('.').is_none_or(|(_, fraction)| fraction.len() <= places);
    if fits { shortest } else { format!("{value:.places$}") }
}

/// Separates the thousands of a number, and pads its fraction with zeros.
pub fn grouped(plain: &str, places: usize, separator: &str) -> String {
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    let mut out = String::new();
    for (index, digit) in whole.char_indices() {
        if (whole.len() - index).is_multiple_of(3) && out.ends_with(|c: char| c.is_ascii_digit()) {
            out += separator;
        }
        out.push(digit);
    }
    if places == 0 {
        out
    } else {
        format!("{out}.{fraction}{}", "0".repeat(places.saturating_sub(fraction.len())))
    }
}
