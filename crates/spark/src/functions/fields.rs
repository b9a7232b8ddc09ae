//! Changing which fields a struct has, without taking its rows apart.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_empty_array, new_null_array,
};
use arrow::datatypes::{DataType, Field};
use bayou_types::same_name;
use itertools::Itertools;

use super::structs::find_field;
use crate::recipe::{Argument, Builder, Recipe};
use crate::types::kernel::Kernel;
use crate::types::{self, Typed};
use crate::{Error, Result};

/// `value` with the field at `path` set to `new`, or else dropped.
pub fn update_field(value: Typed, path: &[String], new: Option<Typed>) -> Result<Typed> {
    let recipe = Builder::UpdateField(path.to_vec()).recipe([&value].into_iter().chain(&new), None);
    let (name, path) = (format!("update_field_{path:?}"), path.to_vec());
    rearranging(name, &recipe, std::iter::once(value).chain(new).collect(), move |value, rest| {
        updated(value, &path, rest.first())
    })
}

/// `value` with the structs in it given the fields of those in `shape`, by name. A field that it
/// lacks is NULL. Its leaves keep their types.
pub fn fields_by_name(value: Typed, shape: &DataType) -> Result<Typed> {
    if value.data_type == *shape || !shape.is_nested() {
        return Ok(value);
    }
    let recipe = Builder::FieldsByName.recipe([Argument::from(&value), shape.into()], None);
    let shape = shape.clone();
    rearranging("fields_by_name".to_owned(), &recipe, vec![value], move |value, _| {
        arranged(value, &shape)
    })
}

/// A trial on no rows gives the result's type, or the error.
fn rearranging(
    name: String,
    recipe: &Recipe,
    args: Vec<Typed>,
    change: impl Fn(&ArrayRef, &[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Typed> {
    let run = move |columns: Vec<ArrayRef>| match columns.split_first() {
        Some((value, rest)) => change(value, rest),
        None => Err(Error::internal("there is no struct to change")),
    };
    let trial = run(args.iter().map(|arg| new_empty_array(&arg.data_type)).collect())?;
    let returns = trial.data_type().clone();
    Ok(Kernel::columns(name, returns, move |batch| run(batch.expanded()?)).call(args, recipe))
}

fn updated(value: &ArrayRef, path: &[String], new: Option<&ArrayRef>) -> Result<ArrayRef> {
    let (Some(value), Some((name, rest))) = (value.as_struct_opt(), path.split_first()) else {
        let found = types::sql_name(value.data_type());
        let message = format!("Only a struct has fields to set or drop, not {found}.");
        return Err(Error::new("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message));
    };
    let new = match rest {
        [] => new.cloned(),
        _ => Some(updated(value.column(find_field(value.fields(), name)?.0), rest, new)?),
    };
    let new = new.map(|new| (name.as_str(), new));
    let names = value.column_names();
    let is_there = names.iter().any(|own| same_name(own, name));
    let members = names.into_iter().zip(value.columns()).filter_map(|(own, column)| {
        if same_name(own, name) { new.clone() } else { Some((own, Arc::clone(column))) }
    });
    let members = members.chain(new.clone().filter(|_| !is_there)).collect_vec();
    if members.is_empty() {
        let message = format!("`{name}` is the struct's last field. Drop the struct instead.");
        return Err(Error::new("DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS", message));
    }
    with_members(value, members)
}

fn with_members(like: &StructArray, members: Vec<(&str, ArrayRef)>) -> Result<ArrayRef> {
    let field =
        |(name, column): &(&str, ArrayRef)| Field::new(*name, column.data_type().clone(), true);
    let fields = members.iter().map(field).collect();
    let columns = members.into_iter().map(|(_, column)| column).collect();
    let nulls = like.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, like.len())?))
}

fn arranged(value: &ArrayRef, shape: &DataType) -> Result<ArrayRef> {
    match (value.data_type(), shape) {
        (DataType::Struct(own), DataType::Struct(wanted)) if value.data_type() != shape => {
            let members = wanted.iter().map(|field| {
                let column = match own.iter().any(|own| same_name(own.name(), field.name())) {
                    true => value.as_struct().column(find_field(own, field.name())?.0),
                    false => &new_null_array(field.data_type(), value.len()),
                };
                Ok((field.name().as_str(), arranged(column, field.data_type())?))
            });
            with_members(value.as_struct(), members.collect::<Result<_>>()?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, items, nulls) = value.as_list::<i32>().clone().into_parts();
            let items = arranged(&items, item.data_type())?;
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
        }
        (DataType::Map(..), _) if let Some((key, item)) = types::map_parts(shape) => {
            arranged_map(value.as_map(), key, item)
        }
        _ => Ok(Arc::clone(value)),
    }
}

fn arranged_map(map: &MapArray, key: &DataType, value: &DataType) -> Result<ArrayRef> {
    let (keys, values) = (arranged(map.keys(), key)?, arranged(map.values(), value)?);
    let pair = vec![
        Field::new("key", keys.data_type().clone(), false),
        Field::new("value", values.data_type().clone(), true),
    ];
    let entries = StructArray::try_new(pair.into(), vec![keys, values], None)?;
    let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}
