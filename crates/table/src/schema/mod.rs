//! A table's columns: how they are found by name, laid out, named in plans, and merged.

mod adapt;
pub mod expr;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef, TimeUnit};
use bayou_log::schema::{plain, plain_schema};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, ident};
use itertools::Itertools;

pub use self::adapt::adapt;
use crate::{Binding, Error, Result, Table};

/// A schema, with its columns sorted into those that folders hold and those that files do.
#[derive(Debug)]
pub struct Shape {
    pub declared: SchemaRef,
    pub plain: SchemaRef,
    /// Indices of the partition columns, outermost first.
    pub partition: Vec<usize>,
    /// Indices of the other columns, and their plain schema.
    pub data: Vec<usize>,
    pub data_schema: SchemaRef,
}

impl Shape {
    pub fn new(declared: SchemaRef, partition_columns: &[String]) -> Result<Self> {
        let index = |name: &String| {
            position(declared.fields(), name).ok_or_else(|| {
                let message = format!(
                    "The partition column `{name}` is not one of {}.",
                    quoted(declared.fields())
                );
                Error::invalid("DELTA_PARTITION_COLUMN_NOT_FOUND", message)
            })
        };
        let partition: Vec<_> = partition_columns.iter().map(index).try_collect()?;
        let plain = SchemaRef::from(plain_schema(&declared));
        let data: Vec<_> =
            (0..plain.fields().len()).filter(|index| !partition.contains(index)).collect();
        let data_schema = Arc::new(plain.project(&data)?);
        Ok(Self { declared, plain, partition, data, data_schema })
    }

    /// The plain columns under the names that they have in a command's plan.
    pub fn plan_fields(&self) -> Vec<Field> {
        let rename = |(index, field): (usize, &FieldRef)| {
            field.as_ref().clone().with_name(column_name(index))
        };
        self.plain.fields().iter().enumerate().map(rename).collect()
    }

    pub fn bindings(&self, table: &Table) -> Vec<Binding> {
        let binding = |(index, field): (usize, &FieldRef)| Binding {
            qualifier: table.qualifier.clone(),
            name: field.name().clone(),
            column: column_name(index),
            data_type: field.data_type().clone(),
        };
        self.plain.fields().iter().enumerate().map(binding).collect()
    }
}

pub fn column_name(index: usize) -> String {
    format!("t{index}")
}

/// The table's column `index` in a command's plan.
pub fn column(index: usize) -> Expr {
    ident(column_name(index))
}

pub fn column_index(column: &Column) -> Option<usize> {
    column.name.strip_prefix('t')?.parse().ok()
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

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

/// The fields' names, for a message.
pub fn quoted(fields: &Fields) -> String {
    format!("[{}]", fields.iter().map(|field| format!("`{}`", field.name())).join(", "))
}

pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn map_type(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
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

/// `fields`, followed at every depth by what only `incoming` has. A field keeps its type unless
/// that is void: whether the incoming values fit is for the cast to say.
pub fn merge_fields(fields: &Fields, incoming: &Fields) -> Fields {
    if fields == incoming {
        return fields.clone();
    }
    let merge = |field: &FieldRef| match find(incoming, field.name()) {
        Some((_, other)) => with_type(field, merge_types(field.data_type(), other.data_type())),
        None => field.clone(),
    };
    let new = incoming.iter().filter(|field| find(fields, field.name()).is_none());
    let new = new.map(|field| Arc::new(Field::new(field.name(), plain(field.data_type()), true)));
    fields.iter().map(merge).chain(new).collect()
}

fn merge_types(current: &DataType, incoming: &DataType) -> DataType {
    let inner =
        |a: &FieldRef, b: &FieldRef| with_type(a, merge_types(a.data_type(), b.data_type()));
    match (current, incoming) {
        (DataType::Null, _) => plain(incoming),
        (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(merge_fields(a, b)),
        (DataType::List(a), DataType::List(b)) => DataType::List(inner(a, b)),
        (DataType::Map(a, sorted), DataType::Map(b, _)) => DataType::Map(inner(a, b), *sorted),
        _ => current.clone(),
    }
}
