//! The type of what a variant holds.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use bayou_types::quote_if_needed;
use itertools::Itertools;

use super::Variant;
use crate::types::decimal::{Decimal, MAX_PRECISION};
use crate::types::{sql_name, timestamp};

#[derive(Clone)]
pub enum Schema {
    Scalar(DataType),
    Array(Box<Schema>),
    Object(BTreeMap<String, Schema>),
    /// Values whose types have nothing in common.
    Mixed,
}

impl Schema {
    pub const VOID: Self = Self::Scalar(Null);

    pub fn of(variant: &Variant) -> Self {
        match variant {
            Variant::Null => Self::VOID,
            Variant::Scalar(value, Decimal128(_, scale)) => {
                let digits = value.digits().unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
                Self::Scalar(Decimal128(digits.max(scale.unsigned_abs()), *scale))
            }
            Variant::Scalar(_, kind) => Self::Scalar(kind.clone()),
            Variant::Array(items) => {
                Self::Array(Box::new(items.iter().map(Self::of).fold(Self::VOID, Self::merge)))
            }
            Variant::Object(members) => Self::Object(
                members.iter().map(|(name, it)| (name.clone(), Self::of(it))).collect(),
            ),
        }
    }

    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Scalar(Null), only) | (only, Self::Scalar(Null)) => only,
            (Self::Scalar(a), Self::Scalar(b)) => wider(a, b).map_or(Self::Mixed, Self::Scalar),
            (Self::Array(a), Self::Array(b)) => Self::Array(Box::new(a.merge(*b))),
            (Self::Object(mut all), Self::Object(more)) => {
                for (name, schema) in more {
                    let merged = all.remove(&name).unwrap_or(Self::VOID).merge(schema);
                    all.insert(name, merged);
                }
                Self::Object(all)
            }
            _ => Self::Mixed,
        }
    }
}

fn wider(a: DataType, b: DataType) -> Option<DataType> {
    let is_time = |kind: &DataType| matches!(kind, Date32 | Timestamp(..));
    Some(match Decimal::of(&a).zip(Decimal::of(&b)) {
        _ if a == b => a,
        Some((a, b)) if a.whole().max(b.whole()) + a.scale.max(b.scale) <= MAX_PRECISION => {
            a.wider(b).data_type()
        }
        _ if a.is_numeric() && b.is_numeric() => Float64,
        _ if is_time(&a) && is_time(&b) => timestamp(),
        _ => return None,
    })
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(kind) => f.write_str(&sql_name(kind)),
            Self::Array(item) => write!(f, "ARRAY<{item}>"),
            Self::Object(members) => {
                let members =
                    members.iter().map(|(name, it)| format!("{}: {it}", quote_if_needed(name)));
                write!(f, "OBJECT<{}>", members.format(", "))
            }
            Self::Mixed => f.write_str("VARIANT"),
        }
    }
}
