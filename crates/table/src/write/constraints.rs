//! What every new row must satisfy.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field};

use crate::schema::children;
use crate::{Error, Result};

/// A condition that the plan evaluates for each row, and what to say when it is not true.
#[derive(Clone, Debug)]
pub struct Check {
    pub class: &'static str,
    pub message: String,
}

impl Check {
    pub fn enforce(&self, passes: &ArrayRef) -> Result<()> {
        match passes.as_boolean_opt() {
            Some(passes) if passes.true_count() == passes.len() => Ok(()),
            _ => Err(Error::invalid(self.class, self.message.clone())),
        }
    }
}

/// Holds `values` to the NOT NULL constraints of the declared `field`, at any depth.
pub fn check_not_null(field: &Field, values: &ArrayRef) -> Result<()> {
    match violation(field, values, false)? {
        None => Ok(()),
        Some(path) => Err(Error::invalid(
            "DELTA_NOT_NULL_CONSTRAINT_VIOLATED",
            format!("The column {path} is NOT NULL, but a row has no value for it."),
        )),
    }
}

fn is_constrained(field: &Field) -> bool {
    let inner = match field.data_type() {
        // Arrow itself keeps nulls out of a map's entries and keys.
        DataType::Map(entries, _) => {
            children(entries.data_type()).last().is_some_and(|value| is_constrained(value))
        }
        other => children(other).iter().any(|child| is_constrained(child)),
    };
    inner || !field.is_nullable()
}

/// The path of a field that is null and must not be. As in Delta, a null struct leaves its fields
/// null too; `orphans` says that there was one.
fn violation(field: &Field, values: &ArrayRef, orphans: bool) -> Result<Option<String>> {
    if !is_constrained(field) {
        return Ok(None);
    }
    let has_nulls = values.logical_null_count() > 0;
    if (has_nulls || orphans) && !field.is_nullable() {
        return Ok(Some(field.name().clone()));
    }
    let values = if has_nulls { filter(values, &is_not_null(values)?)? } else { values.clone() };
    let within = |parts: &ArrayRef, offsets: &[i32]| match offsets {
        [first, .., last] => parts.slice(*first as usize, (last - first) as usize),
        _ => parts.slice(0, 0),
    };
    let parts = match (field.data_type(), values.data_type()) {
        (DataType::Struct(fields), DataType::Struct(_)) => {
            let parts = fields.iter().zip(values.as_struct().columns());
            parts.map(|(field, part)| (field, part.clone(), has_nulls || orphans)).collect()
        }
        (DataType::List(item), DataType::List(_)) => {
            let list = values.as_list::<i32>();
            vec![(item, within(list.values(), list.value_offsets()), false)]
        }
        (DataType::Map(entries, _), DataType::Map(..)) => {
            let map = values.as_map();
            let value = children(entries.data_type()).last();
            value
                .map(|value| (value, within(map.values(), map.value_offsets()), false))
                .into_iter()
                .collect()
        }
        _ => Vec::new(),
    };
    for (inner, part, orphans) in parts {
        if let Some(path) = violation(inner, &part, orphans)? {
            return Ok(Some(format!("{}.{path}", field.name())));
        }
    }
    Ok(None)
}
