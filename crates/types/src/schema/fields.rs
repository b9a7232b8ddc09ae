//! Finding fields by name, and merging two lists of them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use itertools::Itertools;

use super::{is_variant, plain};
use crate::same_name;

/// The field of exactly this name, or else the first that differs only in case.
pub fn find<'a>(fields: &'a Fields, name: &str) -> Option<(usize, &'a FieldRef)> {
    fields.find(name).or_else(|| fields.iter().find_position(|field| same_name(field.name(), name)))
}

pub fn position(fields: &Fields, name: &str) -> Option<usize> {
    find(fields, name).map(|(index, _)| index)
}

/// The type at the end of a path through structs.
pub fn type_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a DataType> {
    let (name, rest) = path.split_first()?;
    match (find(fields, name)?.1.data_type(), rest) {
        (data_type, []) => Some(data_type),
        (DataType::Struct(inner), _) => type_at(inner, rest),
        _ => None,
    }
}

/// The fields that a struct, an array or a map is made of.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

pub fn with_type(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

/// Whether a column of the first type may take on the second.
pub type Widening = fn(&DataType, &DataType) -> bool;

/// `fields`, followed at every depth by what only `incoming` has. A field keeps its type unless
/// that is void, or `widens`: whether the incoming values fit is for the cast to say.
pub fn merge_fields(fields: &Fields, incoming: &Fields, widens: Widening) -> Fields {
    if fields == incoming {
        return fields.clone();
    }
    let merge = |field: &FieldRef| match find(incoming, field.name()) {
        Some((_, other)) => {
            with_type(field, merge_types(field.data_type(), other.data_type(), widens))
        }
        None => field.clone(),
    };
    let new = incoming.iter().filter(|field| find(fields, field.name()).is_none());
    let new = new.map(|field| Arc::new(Field::new(field.name(), plain(field.data_type()), true)));
    fields.iter().map(merge).chain(new).collect()
}

fn merge_types(current: &DataType, incoming: &DataType, widens: Widening) -> DataType {
    let inner = |a: &FieldRef, b: &FieldRef| {
        with_type(a, merge_types(a.data_type(), b.data_type(), widens))
    };
    match (current, incoming) {
        (DataType::Null, _) => plain(incoming),
        _ if is_variant(current) || is_variant(incoming) => current.clone(),
        (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(merge_fields(a, b, widens)),
        (DataType::List(a), DataType::List(b)) => DataType::List(inner(a, b)),
        (DataType::Map(a, sorted), DataType::Map(b, _)) => DataType::Map(inner(a, b), *sorted),
        _ if widens(current, incoming) => incoming.clone(),
        _ => current.clone(),
    }
}
