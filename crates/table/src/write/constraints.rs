//! What every new row must satisfy.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bayou_types::schema::children;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::schema::Shape;
use crate::{Error, Result};

/// A condition that the plan evaluates for each row, and what to say when it is not true.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    class: String,
    rule: String,
    /// The table's columns that the condition reads, and their names.
    columns: Vec<(usize, String)>,
}

impl Check {
    pub fn showing(class: &'static str, rule: &str, condition: &Expr, shape: &Shape) -> Self {
        let named =
            |column: usize| Some((column, shape.plain.fields().get(column)?.name().clone()));
        Self {
            class: class.to_owned(),
            rule: rule.to_owned(),
            columns: super::inputs(condition).into_iter().filter_map(named).collect(),
        }
    }

    /// `values` finds a column of the table among the rows that `passes` is about.
    pub fn enforce<'a>(
        &self,
        passes: &ArrayRef,
        values: impl Fn(usize) -> Option<&'a ArrayRef>,
    ) -> Result<()> {
        let passes =
            passes.as_boolean_opt().ok_or_else(|| Error::internal("a check is not boolean"))?;
        let Some(row) = passes.iter().position(|passes| passes != Some(true)) else {
            return Ok(());
        };
        let options = FormatOptions::new().with_null("NULL");
        let show = |(column, name): &(usize, String)| {
            Some(format!(
                "\n - {name} : {}",
                ArrayFormatter::try_new(values(*column)?, &options).ok()?.value(row)
            ))
        };
        let shown: String = self.columns.iter().filter_map(show).collect();
        let message = format!("A new row does not satisfy {}.{shown}", self.rule);
        Err(Error::invalid(self.class.clone(), message))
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
        other if bayou_types::schema::is_variant(other) => false,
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
        (DataType::Struct(fields), DataType::Struct(_))
            if !bayou_types::schema::is_variant(field.data_type()) =>
        {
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
