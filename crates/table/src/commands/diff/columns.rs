//! Which column of the old version is which of the new, and what happened to the rest.
//!
//! Rows are compared in the new version's columns. An added one is null in old rows, as it is in
//! the files that both versions share, and a dropped one is shown but not compared.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use bayou_log::schema::can_widen;
use bayou_parquet::{adapt, relabel};
use bayou_types::same_name;
use bayou_types::schema::{children, is_variant, position, type_name};
use serde::Serialize;

use crate::schema::Shape;
use crate::{Error, Result};

#[derive(Debug, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum SchemaChange {
    Added { column: String, r#type: String },
    Dropped { column: String, r#type: String },
    Renamed { column: String, from: String },
    Retyped { column: String, from: String, r#type: String },
    Nullability { column: String, nullable: bool },
    Partitioning { from: Vec<String>, columns: Vec<String> },
}

/// Where one version has a column of the result.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Absent,
    /// With the column's own type and that of the result, under the names that match their fields.
    Column(usize, [DataType; 2]),
}

impl Origin {
    pub fn values(&self, read: &RecordBatch, to: &DataType) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Absent => Ok(new_null_array(to, read.num_rows())),
            Self::Column(index, [own, common]) => {
                relabel(&adapt(&relabel(read.column(*index), own)?, common)?, to)
            }
        }
    }

    fn unchanged(index: usize, field: &Field) -> Self {
        Self::Column(index, [field.data_type().clone(), field.data_type().clone()])
    }
}

#[derive(Default)]
pub(super) struct Alignment {
    pub fields: Vec<Field>,
    /// For the old version, and for the new.
    pub origins: [Vec<Origin>; 2],
    pub changes: Vec<SchemaChange>,
}

impl Alignment {
    /// Columns go by their physical names, which outlast a rename. A table that was replaced
    /// whole, and so shares no files, may have new ones for the same columns.
    pub fn of(old: &Shape, new: &Shape, shares_files: bool) -> Self {
        let (mut aligned, mut matched, mut kept) = (Self::default(), Vec::new(), Vec::new());
        let stored_as = |of: &Shape, index: usize, within: &Shape| {
            position(within.physical.fields(), of.physical.field(index).name())
        };
        for (index, field) in new.plain.fields().iter().enumerate() {
            let stored = stored_as(new, index, old);
            let named = position(old.plain.fields(), field.name())
                .filter(|&named| !shares_files && stored_as(old, named, new).is_none());
            let Some(former) = stored.or(named) else {
                let (column, r#type) = (field.name().clone(), type_name(field.data_type()));
                aligned.changes.push(SchemaChange::Added { column, r#type });
                aligned.push(field, [Origin::Absent, Origin::unchanged(index, field)]);
                continue;
            };
            matched.push(former);
            aligned.note_changes(old, former, new, index);
            let names = |shape: &Shape, index| {
                let schema = if stored.is_some() { &shape.physical } else { &shape.plain };
                schema.field(index).data_type().clone()
            };
            let (from, to) = (names(old, former), names(new, index));
            let (shown, common) = if fits(&from, &to) {
                (field.data_type(), to.clone())
            } else if fits(&to, &from) {
                (old.plain.field(former).data_type(), from.clone())
            } else {
                aligned.push(field, [Origin::Absent, Origin::unchanged(index, field)]);
                continue;
            };
            kept.push(former);
            let origins = [
                Origin::Column(former, [from, common.clone()]),
                Origin::Column(index, [to, common]),
            ];
            aligned.push(&Field::new(field.name(), shown.clone(), true), origins);
        }
        for (index, field) in old.plain.fields().iter().enumerate() {
            if !matched.contains(&index) {
                let (column, r#type) = (field.name().clone(), type_name(field.data_type()));
                aligned.changes.push(SchemaChange::Dropped { column, r#type });
            }
            if !kept.contains(&index) {
                let is_taken = position(new.plain.fields(), field.name()).is_some();
                let name = format!("{}{}", field.name(), if is_taken { " (old)" } else { "" });
                let renamed = Field::new(name, field.data_type().clone(), true);
                aligned.push(&renamed, [Origin::unchanged(index, field), Origin::Absent]);
            }
        }
        aligned.note_partitioning(old, new);
        aligned
    }

    fn push(&mut self, field: &Field, origins: [Origin; 2]) {
        self.fields.push(Field::new(field.name(), field.data_type().clone(), true));
        self.origins.iter_mut().zip(origins).for_each(|(side, origin)| side.push(origin));
    }

    fn note_changes(&mut self, old: &Shape, former: usize, new: &Shape, index: usize) {
        let (was, is) = (old.declared.field(former), new.declared.field(index));
        let column = || is.name().clone();
        if was.name() != is.name() {
            self.changes.push(SchemaChange::Renamed { column: column(), from: was.name().clone() });
        }
        let (from, r#type) = (type_name(was.data_type()), type_name(is.data_type()));
        if from != r#type {
            self.changes.push(SchemaChange::Retyped { column: column(), from, r#type });
        }
        if was.is_nullable() != is.is_nullable() {
            let nullable = is.is_nullable();
            self.changes.push(SchemaChange::Nullability { column: column(), nullable });
        }
    }

    fn note_partitioning(&mut self, old: &Shape, new: &Shape) {
        let names = |shape: &Shape, schema: &arrow::datatypes::Schema| -> Vec<String> {
            shape.partition.iter().map(|&index| schema.field(index).name().clone()).collect()
        };
        let (from, columns) = (names(old, &old.plain), names(new, &new.plain));
        if from != columns && names(old, &old.physical) != names(new, &new.physical) {
            self.changes.push(SchemaChange::Partitioning { from, columns });
        }
    }

    /// The columns that the new version has.
    pub fn compared(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|&index| self.has(1, index))
    }

    fn has(&self, side: usize, index: usize) -> bool {
        matches!(self.origins[side][index], Origin::Column(..))
    }

    pub fn key(&self, names: &[String]) -> Result<Vec<usize>> {
        let shared: Vec<_> = self.compared().filter(|&index| self.has(0, index)).collect();
        let find = |name: &String| {
            let found = shared.iter().find(|&&index| same_name(self.fields[index].name(), name));
            found.copied().ok_or_else(|| {
                let names: Vec<_> =
                    shared.iter().map(|&i| self.fields[i].name().as_str()).collect();
                let message = format!(
                    "The key `{name}` is not a column that both versions have. Choose among `{}`.",
                    names.join("`, `")
                );
                Error::invalid("UNRESOLVED_COLUMN.WITH_SUGGESTION", message)
            })
        };
        names.iter().map(find).collect()
    }
}

/// Whether `adapt` gives every value of `from` the type `to`, losing only fields that `to` lacks.
fn fits(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if is_variant(from) != is_variant(to) => from.is_null(),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let pairs = from.iter().filter_map(|old| Some((old, &to[position(to, old.name())?])));
            let pairs: Vec<_> = pairs.collect();
            (from.is_empty() || !pairs.is_empty())
                && pairs.iter().all(|(old, new)| fits(old.data_type(), new.data_type()))
        }
        (DataType::List(_), DataType::List(_)) | (DataType::Map(..), DataType::Map(..)) => {
            let mut parts = children(from).iter().zip(children(to));
            parts.all(|(from, to)| fits(from.data_type(), to.data_type()))
        }
        _ => from == to || from.is_null() || can_widen(from, to),
    }
}
