//! What Delta demands of a new schema.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use bayou_types::schema::{MAX_DEPTH, is_variant, too_deep, type_name};
use itertools::Itertools;

use super::{Mapping, any_field, children, find};
use crate::{Error, Result};

/// Old Parquet readers cannot take these in a name, so Delta asks for column mapping.
const FORBIDDEN: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];
const FORBIDDEN_TEXT: &str = r"' ,;{}()\n\t='";

/// Where in a schema a check has got to.
#[derive(Clone, Default)]
struct Place {
    name: String,
    depth: usize,
    in_collection: bool,
    mapping: Mapping,
}

impl Place {
    fn enter(&self, field: &Field, is_element: bool) -> Self {
        let dot = if self.depth == 0 { "" } else { "." };
        Self {
            name: format!("{}{dot}{}", self.name, field.name()),
            depth: self.depth + 1,
            in_collection: self.in_collection || is_element,
            mapping: self.mapping,
        }
    }
}

pub(crate) fn check_columns(schema: &Schema, mapping: Mapping) -> Result<()> {
    check_fields(schema.fields(), &Place { mapping, ..Place::default() })
}

fn check_fields(fields: &Fields, parent: &Place) -> Result<()> {
    let mut seen = HashSet::new();
    for field in fields {
        let place = parent.enter(field, false);
        let name = &place.name;
        if !seen.insert(field.name().to_lowercase()) {
            return Err(duplicate(name));
        }
        if place.mapping == Mapping::None && field.name().contains(FORBIDDEN) {
            return Err(Error::invalid(
                "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
                format!(
                    "The column name `{name}` has one of the characters {FORBIDDEN_TEXT}, which \
                     need column mapping. Rename the column, or set the table property \
                     delta.columnMapping.mode to 'name'."
                ),
            ));
        }
        if place.in_collection && !field.is_nullable() {
            return Err(Error::invalid(
                "DELTA_NESTED_NOT_NULL_CONSTRAINT",
                format!(
                    "`{name}` is NOT NULL inside an array or a map, where Delta cannot enforce \
                     it. Make it nullable."
                ),
            ));
        }
        check_type(field.data_type(), &place)?;
    }
    Ok(())
}

fn check_type(data_type: &DataType, place: &Place) -> Result<()> {
    use DataType::*;
    if place.depth > MAX_DEPTH {
        return Err(too_deep(&format!("`{}`", place.name)));
    }
    match data_type {
        _ if is_variant(data_type) => Ok(()),
        Struct(fields) => check_fields(fields, place),
        List(_) | Map(..) => children(data_type)
            .into_iter()
            .try_for_each(|element| check_type(element.data_type(), &place.enter(element, true))),
        Null
        | Boolean
        | Int8
        | Int16
        | Int32
        | Int64
        | Float32
        | Float64
        | Decimal128(..)
        | Utf8
        | Binary
        | Date32
        | Timestamp(TimeUnit::Microsecond, _) => Ok(()),
        other => Err(Error::unsupported(
            "DELTA_UNSUPPORTED_DATA_TYPES",
            format!(
                "`{}` has the type {}, which a Delta table cannot hold. Cast it to another type.",
                place.name,
                type_name(other)
            ),
        )),
    }
}

/// Checks the partition columns, and returns them as the schema spells them.
pub(crate) fn check_partitioning(
    schema: &Schema,
    columns: &[String],
    mapping: Mapping,
) -> Result<Vec<String>> {
    let names: Vec<_> =
        columns.iter().map(|name| check_partition_column(schema, name, mapping)).try_collect()?;
    if let Some(name) = names.iter().duplicates().next() {
        return Err(duplicate(name));
    }
    if !names.is_empty() && names.len() == schema.fields().len() {
        return Err(Error::invalid(
            "ALL_PARTITION_COLUMNS_NOT_ALLOWED",
            "Every column is a partition column, which leaves nothing for the data files. \
             Partition by fewer.",
        ));
    }
    Ok(names)
}

fn check_partition_column(schema: &Schema, name: &String, mapping: Mapping) -> Result<String> {
    let Some((_, field)) = find(schema.fields(), std::slice::from_ref(name)) else {
        let known = schema.fields().iter().map(|field| field.name()).join(", ");
        return Err(Error::invalid(
            "DELTA_PARTITION_COLUMN_NOT_FOUND",
            format!("The partition column `{name}` is not in the table. Its columns are {known}."),
        ));
    };
    if field.data_type().is_nested() || field.data_type().is_null() {
        return Err(Error::invalid(
            "INVALID_PARTITION_COLUMN_DATA_TYPE",
            format!(
                "The partition column `{name}` has the type {}, which cannot name a folder. \
                 Partition by a simple column.",
                type_name(field.data_type())
            ),
        ));
    }
    if mapping == Mapping::None && name.contains(FORBIDDEN) {
        return Err(Error::invalid(
            "DELTA_INVALID_PARTITION_COLUMN_NAME",
            format!(
                "The partition column `{name}` has one of the characters {FORBIDDEN_TEXT}. \
                 Rename the column."
            ),
        ));
    }
    Ok(field.name().clone())
}

fn duplicate(name: &str) -> Error {
    Error::invalid(
        "COLUMN_ALREADY_EXISTS",
        format!("The column `{name}` appears twice, and names ignore case. Rename one of them."),
    )
}

/// Checks that data files can be written for a schema. They leave `void` columns out, so a table
/// may have shapes that no file can.
pub fn check_storable(schema: &Schema) -> Result<()> {
    let is_void = |field: &Field| field.data_type().is_null();
    if schema.fields().iter().all(|field| is_void(field)) {
        return Err(Error::invalid(
            "DELTA_EMPTY_DATA",
            "The table has no column that a data file could hold. Add one whose type is not void.",
        ));
    }
    let is_hollow = |field: &Field| match field.data_type() {
        DataType::Struct(fields) => fields.iter().all(|field| is_void(field)),
        other => any_field(children(other), is_void),
    };
    match schema.fields().iter().find(|column| any_field([*column], is_hollow)) {
        None => Ok(()),
        Some(column) => Err(Error::invalid(
            "DELTA_COMPLEX_TYPE_COLUMN_CONTAINS_NULL_TYPE",
            format!(
                "`{}` has the type {}, and no data file can hold void in an array or a map, or a \
                 struct with nothing else. Cast it to another type.",
                column.name(),
                type_name(column.data_type())
            ),
        )),
    }
}
