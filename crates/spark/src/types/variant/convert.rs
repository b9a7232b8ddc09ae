//! Variants to and from values of a known type.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::Variant;
use crate::types::cast::{CastMode, cast_value, castable};
use crate::types::value::Value;
use crate::types::{Zone, is_variant, map_parts, sql_name};
use crate::{Error, Result};

fn is_scalar(kind: &DataType) -> bool {
    kind.is_numeric() || matches!(kind, Boolean | Utf8 | Binary | Date32 | Timestamp(..))
}

pub fn can_read_as(kind: &DataType) -> bool {
    match (kind, map_parts(kind)) {
        (_, Some((key, value))) => *key == Utf8 && can_read_as(value),
        (List(item), _) => can_read_as(item.data_type()),
        (Struct(fields), _) => fields.iter().all(|field| can_read_as(field.data_type())),
        _ => is_scalar(kind),
    }
}

/// Whether CAST makes a variant of the type. An object has no order, so a struct or a map needs
/// `to_variant_object`.
pub fn can_wrap(kind: &DataType) -> bool {
    match kind {
        List(item) => can_wrap(item.data_type()),
        _ => is_scalar(kind) || is_variant(kind) || kind.is_null(),
    }
}

impl Variant {
    pub fn wrap(value: &Value, kind: &DataType) -> Result<Self> {
        let member = |name: &str, value, kind| Ok((name.to_owned(), Self::wrap(value, kind)?));
        let items = value.list().iter();
        Ok(match (kind, map_parts(kind)) {
            _ if value.is_null() => Self::Null,
            _ if is_variant(kind) => Self::decode(value)?,
            (_, Some((_, inner))) => Self::Object(
                items
                    .map(|entry| member(entry.at(0).str(), entry.at(1), inner))
                    .collect::<Result<_>>()?,
            ),
            (Struct(fields), _) => Self::Object(
                items
                    .zip(fields)
                    .map(|(v, f)| member(f.name(), v, f.data_type()))
                    .collect::<Result<_>>()?,
            ),
            (List(item), _) => {
                Self::Array(items.map(|v| Self::wrap(v, item.data_type())).collect::<Result<_>>()?)
            }
            (Decimal128(_, scale), _) => Self::decimal(value.digits(), *scale),
            _ if kind.is_integer() => Self::Scalar(value.int().into(), Int64),
            _ => Self::Scalar(value.clone().into_owned(), kind.clone()),
        })
    }

    pub fn read_as(&self, to: &DataType, mode: CastMode, zone: Zone) -> Result<Value<'static>> {
        let part = |part: &Self, to| part.read_as(to, mode, zone);
        let value = match (self, to, map_parts(to)) {
            _ if is_variant(to) => return self.encode(),
            (Self::Null, ..) => return Ok(Value::Null),
            (Self::Scalar(value, from), ..) if castable(from, to, CastMode::Ansi) => {
                cast_value(value, from, to, zone).ok().map(Value::into_owned)
            }
            (_, Utf8, _) => return Ok(self.to_json(zone)?.into()),
            (Self::Array(items), List(item), _) => {
                return items.iter().map(|each| part(each, item.data_type())).collect();
            }
            (Self::Object(members), _, Some((_, inner))) => {
                let entry = |(name, value): (&String, _)| {
                    Ok(Value::pair(name.clone().into(), part(value, inner)?))
                };
                return members.iter().map(entry).collect();
            }
            (Self::Object(members), Struct(fields), _) => {
                let found =
                    fields.iter().map(|field| (members.get(field.name()), field.data_type()));
                return found
                    .map(|(member, to)| member.map_or(Ok(Value::Null), |it| part(it, to)))
                    .collect();
            }
            _ => None,
        };
        value.or((mode == CastMode::Try).then_some(Value::Null)).ok_or_else(|| {
            let message = format!(
                "The variant {} is not a valid {}. Use `try_variant_get` or `try_cast` to get NULL instead.",
                self.to_json(zone).unwrap_or_default(),
                sql_name(to)
            );
            Error::new("INVALID_VARIANT_CAST", message)
        })
    }
}
