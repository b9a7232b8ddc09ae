//! What Delta adds to a schema: column mapping, type widening, and the rules for a new one.

pub(crate) mod mapping;
mod rules;
pub(crate) mod widening;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bayou_types::ColumnPath;
use bayou_types::schema::{declared_map, map_entry, struct_fields};

use crate::Result;
pub use mapping::Mapping;
pub use rules::check_storable;
pub(crate) use rules::{check_columns, check_partitioning};
pub use widening::{can_widen, can_widen_automatically, without_type_changes};

/// The fields directly inside a type: a struct's own, an array's item, a map's key and value.
fn children(data_type: &DataType) -> Vec<&FieldRef> {
    match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => vec![key, value],
        (DataType::List(item), _) => vec![item],
        _ => struct_fields(data_type).into_iter().flatten().collect(),
    }
}

/// The type with the fields of its outermost structs, through arrays and maps, replaced. `change`
/// also sees the fields at the same place in `other`.
fn map_structs(
    data_type: &DataType,
    other: Option<&DataType>,
    change: &mut dyn FnMut(&Fields, Option<&Fields>) -> Result<Fields>,
) -> Result<DataType> {
    if let Some(fields) = struct_fields(data_type) {
        return change(fields, other.and_then(struct_fields)).map(DataType::Struct);
    }
    let mut others = other.map(children).unwrap_or_default().into_iter();
    let mut inner = |field: &FieldRef| {
        map_structs(field.data_type(), others.next().map(|other| other.data_type()), change)
    };
    Ok(match (data_type, map_entry(data_type)) {
        (_, Some((key, value))) => declared_map(inner(key)?, inner(value)?, value.is_nullable()),
        (DataType::List(item), _) => DataType::new_list(inner(item)?, item.is_nullable()),
        (leaf, _) => leaf.clone(),
    })
}

/// Whether `test` holds for one of `fields`, or for a field at any depth inside one.
pub(crate) fn any_field<'a>(
    fields: impl IntoIterator<Item = &'a FieldRef>,
    test: impl Fn(&Field) -> bool,
) -> bool {
    let mut pending: Vec<_> = fields.into_iter().collect();
    while let Some(field) = pending.pop() {
        if test(field) {
            return true;
        }
        pending.extend(children(field.data_type()));
    }
    false
}

/// The field that `path` leads to through structs, and the path in the schema's own spelling.
pub(crate) fn find<'a>(fields: &'a Fields, path: &[String]) -> Option<(ColumnPath, &'a FieldRef)> {
    let (name, rest) = path.split_first()?;
    let field = fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase())?;
    let (below, found) = match rest {
        [] => (Vec::new(), field),
        _ => find(struct_fields(field.data_type())?, rest)?,
    };
    Some(([field.name().clone()].into_iter().chain(below).collect(), found))
}

/// The paths at or below `path` that are not structs. An array or a map is one leaf.
pub(crate) fn leaves(path: ColumnPath, data_type: &DataType) -> Vec<ColumnPath> {
    let Some(fields) = struct_fields(data_type) else { return vec![path] };
    let below = |field: &FieldRef| [path.as_slice(), &[field.name().clone()]].concat();
    fields.iter().flat_map(|field| leaves(below(field), field.data_type())).collect()
}
