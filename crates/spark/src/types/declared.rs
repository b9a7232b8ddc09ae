//! What a column's declaration says of its strings that their type does not: lengths and
//! collations.
//!
//! A CHAR is stored as given and padded when it is read, and what it is compared with is padded to
//! match. We know no collation but that of bytes, so a collated string can only be passed along.

use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_types::same_name;
use bayou_types::schema::METADATA_KEY;
use serde::{Deserialize, Serialize};

use super::Typed;
use super::kernel::Kernel;
use super::value::{Value, generated_length};
use crate::{Error, Result};

fn entry(field: &Field, key: &str) -> Option<serde_json::Value> {
    let json = field.metadata().get(METADATA_KEY).filter(|json| json.contains(key))?;
    Some(serde_json::from_str::<serde_json::Value>(json).ok()?.get_mut(key)?.take())
}

/// The column, if expressions must know more of it than its type.
pub fn if_special(column: &FieldRef) -> Option<FieldRef> {
    (is_collated(column) || Limit::of(column).any(|_| true)).then(|| column.clone())
}

pub fn is_collated(field: &Field) -> bool {
    let is_other = |name: &serde_json::Value| name.as_str() != Some("spark.UTF8_BINARY");
    let collations = entry(field, "__COLLATIONS");
    collations.is_some_and(|all| all.as_object().is_some_and(|all| all.values().any(is_other)))
        || match field.data_type() {
            DataType::List(inner) | DataType::Map(inner, _) => is_collated(inner),
            DataType::Struct(fields) => fields.iter().any(|field| is_collated(field)),
            _ => false,
        }
}

/// What is still to be known of `whole[key]`. Spark pads nothing to match a nested CHAR.
pub fn part(whole: &FieldRef, key: &Typed) -> Option<FieldRef> {
    let name = key.constant().and_then(|key| key.try_as_str().flatten());
    let part = match (whole.data_type(), name) {
        (DataType::Struct(fields), Some(name)) => fields.iter().find(|f| same_name(f.name(), name)),
        _ => None,
    };
    Some(part.unwrap_or(whole).clone()).filter(|part| is_collated(part))
}

/// The value, for a `purpose` that would depend on its collation.
pub fn uncollated(value: Typed, purpose: impl std::fmt::Display) -> Result<Typed> {
    let Some(column) = value.declared.as_ref().filter(|column| is_collated(column)) else {
        return Ok(Typed { declared: None, ..value });
    };
    let message = format!(
        "`{}` has a collation, which is not supported in {purpose}. CAST it AS STRING to go by \
         its bytes.",
        column.name()
    );
    Err(Error::new("UNSUPPORTED_FEATURE.COLLATION", message))
}

/// A stored value as it is read.
pub fn padded(value: Typed) -> Typed {
    let limit = value.declared.as_deref().map(Limit::of);
    match limit.filter(|limit| limit.any(|length| length.is_fixed)) {
        Some(limit) => Typed { declared: value.declared.clone(), ..limit.padding(value) },
        None => value,
    }
}

/// The operands of a comparison or of IN, padded to one length if they are CHAR columns, or one
/// such column and constants.
pub fn padded_alike(operands: Vec<Typed>, is_list: bool) -> Vec<Typed> {
    let declared = |operand: &Typed| match Limit::of(operand.declared.as_ref()?) {
        Limit::Characters(Length { most, is_fixed: true }) => Some(most),
        _ => None,
    };
    let length = |(position, operand): (usize, &Typed)| match operand.constant() {
        Some(text) => Some(text.try_as_str()?.unwrap_or_default().chars().count()),
        None => declared(operand).filter(|_| position == 0 || !is_list),
    };
    if !operands.iter().any(|operand| declared(operand).is_some()) {
        return operands;
    }
    let lengths: Option<Vec<_>> = operands.iter().enumerate().map(length).collect();
    let Some(&most) = lengths.iter().flatten().max() else { return operands };
    let pad = |(operand, length): (Typed, usize)| match length < most {
        true => Typed {
            declared: operand.declared.clone(),
            ..Limit::Characters(Length { most, is_fixed: true }).padding(operand)
        },
        false => operand,
    };
    operands.into_iter().zip(lengths.into_iter().flatten()).map(pad).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Length {
    most: usize,
    /// CHAR, and not VARCHAR.
    is_fixed: bool,
}

/// The type of a CHAR or VARCHAR column, as it was declared.
pub fn type_with_lengths(field: &Field) -> Option<String> {
    let declared = entry(field, LENGTHS_KEY).filter(|_| !field.data_type().is_nested())?;
    declared.as_str().map(str::to_owned)
}

const LENGTHS_KEY: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// The length of each string in a field's declared type, such as `map<string,char(2)>`, in order.
fn declared_lengths(field: &Field) -> Option<Vec<Option<Length>>> {
    let declared = entry(field, LENGTHS_KEY)?.as_str()?.to_lowercase();
    let leaves = declared.split(['<', '>', ',']).filter_map(|part| part.rsplit(':').next());
    let length = |leaf: &str| match leaf.trim_end_matches(')').split_once('(') {
        Some((name @ ("char" | "varchar"), most)) => {
            Some(most.parse().ok().map(|most| Length { most, is_fixed: name == "char" }))
        }
        _ => (leaf == "string").then_some(None),
    };
    Some(leaves.map(str::trim).filter_map(length).collect())
}

/// The lengths in a type, in the shape of its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Free,
    Characters(Length),
    Items(Box<Limit>),
    Fields(Vec<Limit>),
}

impl Limit {
    pub fn of(field: &Field) -> Self {
        Self::within(field, &mut Vec::new().into_iter())
    }

    /// `inherited` is what an enclosing field declared for the strings from here on.
    fn within(field: &Field, inherited: &mut std::vec::IntoIter<Option<Length>>) -> Self {
        let mut own = declared_lengths(field).filter(|_| inherited.len() == 0).map(Vec::into_iter);
        let lengths = own.as_mut().unwrap_or(inherited);
        match field.data_type() {
            DataType::List(item) | DataType::Map(item, _) => {
                Self::Items(Box::new(Self::within(item, lengths)))
            }
            DataType::Struct(fields) => {
                Self::Fields(fields.iter().map(|f| Self::within(f, lengths)).collect())
            }
            DataType::Utf8 => lengths.next().flatten().map_or(Self::Free, Self::Characters),
            _ => Self::Free,
        }
    }

    pub fn any(&self, test: fn(&Length) -> bool) -> bool {
        match self {
            Self::Free => false,
            Self::Characters(length) => test(length),
            Self::Items(item) => item.any(test),
            Self::Fields(fields) => fields.iter().any(|field| field.any(test)),
        }
    }

    pub fn padding(self, value: Typed) -> Typed {
        let recipe = crate::recipe::Builder::Pad(self.clone()).recipe([&value], None);
        let name = format!("pad_{self:?}");
        Kernel::rows(name, value.data_type.clone(), move |r| self.pad(r.at(0)))
            .call(vec![value], &recipe)
    }

    fn pad<'a>(&self, value: &'a Value<'a>) -> Result<Value<'a>> {
        match (self, value) {
            (Self::Characters(Length { most, is_fixed: true }), Value::Str(text)) => {
                let missing = most.saturating_sub(text.chars().count());
                Ok(format!("{text}{}", " ".repeat(generated_length(missing as i64)?)).into())
            }
            (Self::Items(limit), Value::List(items)) => {
                items.iter().map(|item| limit.pad(item)).collect()
            }
            (Self::Fields(limits), Value::List(fields)) => {
                limits.iter().zip(fields).map(|(limit, field)| limit.pad(field)).collect()
            }
            _ => Ok(value.into()),
        }
    }

    pub fn check(&self, value: &Value, column: &str) -> Result<()> {
        match self {
            Self::Characters(Length { most, .. }) if value.str().chars().count() > *most => {
                let message = format!(
                    "'{}' is longer than the {most} characters of `{column}`.",
                    value.str()
                );
                Err(Error::new("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", message))
            }
            Self::Items(limit) => {
                value.list().iter().try_for_each(|item| limit.check(item, column))
            }
            Self::Fields(limits) => limits
                .iter()
                .zip(value.list())
                .try_for_each(|(limit, field)| limit.check(field, column)),
            _ => Ok(()),
        }
    }
}
