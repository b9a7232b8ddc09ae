//! Which types can be cast to which.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::CastMode;
use crate::types::decimal::Decimal;
use crate::types::variant::{can_read_as, can_wrap};
use crate::types::{Units, is_variant, sql_name};
use crate::{Error, Result};

pub fn check(from: &DataType, to: &DataType, mode: CastMode) -> Result<()> {
    let (class, help) = match (from, to) {
        _ if castable(from, to, mode) => return Ok(()),
        (Date32, _) if to.is_numeric() => ("CAST_WITH_FUNC_SUGGESTION", " Use `unix_date`."),
        (_, Date32) if from.is_numeric() => {
            ("CAST_WITH_FUNC_SUGGESTION", " Use `date_from_unix_date`.")
        }
        _ if castable(from, to, CastMode::Legacy) => {
            ("CAST_WITH_CONF_SUGGESTION", " ANSI mode forbids it.")
        }
        _ => ("CAST_WITHOUT_SUGGESTION", ""),
    };
    let message = format!("Cannot cast {} to {}.{help}", sql_name(from), sql_name(to));
    Err(Error::new(format!("DATATYPE_MISMATCH.{class}"), message))
}

pub fn castable(from: &DataType, to: &DataType, mode: CastMode) -> bool {
    let number_like = |kind: &DataType| kind.is_numeric() || *kind == Boolean;
    let is_legacy = mode == CastMode::Legacy;
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (_, Utf8) => true,
        _ if is_variant(from) => can_read_as(to),
        _ if is_variant(to) => can_wrap(from),
        (Utf8, _) => !to.is_nested() && *to != Null,
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Timestamp(_, Some(_)), other) | (other, Timestamp(_, Some(_))) => {
            other.is_numeric() || (is_legacy && *other == Boolean)
        }
        (Date32, _) => is_legacy && number_like(to),
        (_, Binary) => is_legacy && from.is_integer(),
        (interval, exact) | (exact, interval) if Units::of(interval).is_some() => {
            Decimal::of(exact).is_some()
        }
        (List(from), List(to)) => castable(from.data_type(), to.data_type(), mode),
        (Map(from, _), Map(to, _)) => {
            // Where a malformed string becomes NULL, it cannot be a key.
            let (from, to) = (from.data_type(), to.data_type());
            let is_lenient = is_legacy || mode == CastMode::Try;
            !(is_lenient && has_text_keys(from) && !has_text_keys(to)) && castable(from, to, mode)
        }
        (Struct(from), Struct(to)) => {
            let mut pairs = from.iter().zip(to);
            from.len() == to.len()
                && pairs.all(|(a, b)| castable(a.data_type(), b.data_type(), mode))
        }
        _ => number_like(from) && number_like(to),
    }
}

fn has_text_keys(entry: &DataType) -> bool {
    matches!(entry, Struct(fields) if fields.first().is_some_and(|key| *key.data_type() == Utf8))
}
