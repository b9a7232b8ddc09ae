//! Editing a schema at a path, which goes through structs by name, into an array by `element`, and
//! into a map by `key` or `value`.

use arrow::datatypes::{DataType, FieldRef, Fields};
use bayou_spark::plan::ColumnPosition;
use bayou_types::schema::{children, find, position, with_type};

use crate::schema::quoted;
use crate::{Error, Result};

pub const NO_COLUMN: &str = "UNRESOLVED_COLUMN.WITH_SUGGESTION";
pub const NO_FIELD: &str = "FIELD_NOT_FOUND";

fn index_of(siblings: &[FieldRef], name: &str) -> Result<usize> {
    let siblings = Fields::from(siblings);
    position(&siblings, name).ok_or_else(|| {
        Error::invalid(NO_FIELD, format!("There is no field `{name}` among {}.", quoted(&siblings)))
    })
}

pub fn check_free(siblings: &[FieldRef], name: &str) -> Result<()> {
    let siblings = Fields::from(siblings);
    match find(&siblings, name) {
        Some(_) => Err(Error::invalid(
            "FIELD_ALREADY_EXISTS",
            format!("`{name}` is already one of {}.", quoted(&siblings)),
        )),
        None => Ok(()),
    }
}

pub fn place(
    siblings: &mut Vec<FieldRef>,
    field: FieldRef,
    position: &ColumnPosition,
) -> Result<()> {
    check_free(siblings, field.name())?;
    let index = match position {
        ColumnPosition::First => 0,
        ColumnPosition::After(name) => index_of(siblings, name)? + 1,
        ColumnPosition::Last => siblings.len(),
    };
    siblings.insert(index, field);
    Ok(())
}

type Edit<'a> = &'a mut dyn FnMut(&mut Vec<FieldRef>) -> Result<()>;
type FieldEdit<'a> = &'a mut dyn FnMut(&mut Vec<FieldRef>, usize) -> Result<()>;

/// Lets `change` at the field at `path`, among its siblings.
pub fn edit_field(fields: &Fields, path: &[String], change: FieldEdit<'_>) -> Result<Fields> {
    let (name, parent) =
        path.split_last().ok_or_else(|| Error::internal("a column has no name"))?;
    if let Some(column) = path.first().filter(|column| position(fields, column).is_none()) {
        let message = format!("There is no column `{column}` among {}.", quoted(fields));
        return Err(Error::invalid(NO_COLUMN, message));
    }
    edit(fields, parent, &mut |siblings| {
        let index = index_of(siblings, name)?;
        change(siblings, index)
    })
}

/// Lets `change` at the parts of what `parent` leads to.
pub fn edit(fields: &Fields, parent: &[String], change: Edit<'_>) -> Result<Fields> {
    let mut siblings = fields.to_vec();
    let [name, rest @ ..] = parent else { return change(&mut siblings).map(|()| siblings.into()) };
    let index = index_of(&siblings, name)?;
    let field = siblings[index].clone();
    let refuse = || {
        Error::invalid(
            "DELTA_ADD_COLUMN_PARENT_NOT_STRUCT",
            format!("`{name}` is not a struct, so its parts are fixed."),
        )
    };
    // The parts of an array or a map may change in themselves, but not in name or number.
    let mut fixed = |parts: Vec<FieldRef>| {
        let edited = edit(&parts.clone().into(), rest, change)?;
        edited
            .iter()
            .map(|part| part.name())
            .eq(parts.iter().map(|part| part.name()))
            .then_some(edited)
            .ok_or_else(refuse)
    };
    let data_type = match field.data_type() {
        DataType::List(item) => {
            let element = fixed(vec![item.as_ref().clone().with_name("element").into()])?;
            DataType::List(element[0].as_ref().clone().with_name(item.name()).into())
        }
        DataType::Map(entries, sorted) => DataType::Map(
            with_type(entries, DataType::Struct(fixed(children(entries.data_type()).to_vec())?)),
            *sorted,
        ),
        DataType::Struct(inner) if !bayou_types::schema::is_variant(field.data_type()) => {
            DataType::Struct(edit(inner, rest, change)?)
        }
        _ => return Err(refuse()),
    };
    siblings[index] = with_type(&field, data_type);
    Ok(siblings.into())
}
