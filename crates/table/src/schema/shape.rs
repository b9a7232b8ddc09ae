//! A schema, with its columns sorted into those that folders hold and those that files do.
//!
//! Plans know columns by their logical names. Files, statistics and partition values know them by
//! physical names, which differ under column mapping. The two schemas match field for field, so
//! values cross between them by position.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use bayou_log::{Mapping, Metadata};
use bayou_parquet::FieldNames;
use bayou_spark::Binding;
use bayou_types::ColumnPath;
use bayou_types::schema::{children, find, plain_schema, position};
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use super::{column_name, quoted};
use crate::portable::fields;
use crate::{Error, Result, Table};

#[derive(Debug, Serialize, Deserialize)]
pub struct Shape {
    #[serde(with = "fields::schema")]
    pub declared: SchemaRef,
    #[serde(with = "fields::schema")]
    pub plain: SchemaRef,
    #[serde(with = "fields::schema")]
    pub physical: SchemaRef,
    /// Indices of the partition columns, outermost first.
    pub partition: Vec<usize>,
    /// Indices of the other columns, and their physical schema.
    pub data: Vec<usize>,
    #[serde(with = "fields::schema")]
    pub data_schema: SchemaRef,
    /// Set if a file's columns are to be found by their ids, whatever it calls them.
    pub field_names: Option<FieldNames>,
    /// The column of row ids, which that of row commit versions follows.
    pub row_id: Option<usize>,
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
        let partition = partition_columns.iter().map(index).try_collect()?;
        Self::from_parts(declared.clone(), plain_schema(&declared).into(), partition)
    }

    pub fn of(metadata: &Metadata) -> Result<Self> {
        let Self { declared, partition, .. } =
            Self::new(metadata.schema()?, &metadata.partition_columns)?;
        let physical = metadata.physical_schema()?;
        let field_names = (metadata.mapping() == Mapping::Id).then(|| {
            let mut names = HashMap::new();
            collect_names(physical.fields(), &mut names);
            Arc::new(names)
        });
        Ok(Self { field_names, ..Self::from_parts(declared, physical, partition)? })
    }

    fn from_parts(declared: SchemaRef, physical: SchemaRef, partition: Vec<usize>) -> Result<Self> {
        let data =
            (0..declared.fields().len()).filter(|index| !partition.contains(index)).collect_vec();
        let (plain, data_schema) =
            (plain_schema(&declared).into(), Arc::new(physical.project(&data)?));
        Ok(Self {
            declared,
            plain,
            physical,
            partition,
            data,
            data_schema,
            field_names: None,
            row_id: None,
        })
    }

    /// The shape with further columns, which are not mapped: `stored` in files, then `constant`
    /// for each file as partition columns are.
    pub fn extended(&self, stored: &[Field], constant: &[Field]) -> Result<Self> {
        let extend = |schema: &Schema| {
            let more = stored.iter().chain(constant).cloned().map(Arc::new);
            Arc::new(Schema::new(schema.fields().iter().cloned().chain(more).collect::<Fields>()))
        };
        let first = self.plain.fields().len() + stored.len();
        let partition =
            self.partition.iter().copied().chain(first..first + constant.len()).collect();
        let shape = Self::from_parts(extend(&self.declared), extend(&self.physical), partition)?;
        Ok(Self { field_names: self.field_names.clone(), ..shape })
    }

    /// The shape in which rows that are written again keep their identity, if the table tracks it.
    pub fn with_row_ids(self: &Arc<Self>, metadata: &Metadata) -> Result<Arc<Self>> {
        let Some((id, version)) = metadata.row_id_columns() else { return Ok(self.clone()) };
        let columns = [id, version].map(|name| Field::new(name, DataType::Int64, true));
        Ok(Arc::new(Self {
            row_id: Some(self.plain.fields().len()),
            ..self.extended(&columns, &[])?
        }))
    }

    /// Whether a column is one of the table's, with the values that are stored. A row id may be
    /// computed instead, so no statistics hold for it.
    pub fn is_stored(&self, column: usize) -> bool {
        column < self.plain.fields().len()
            && self.row_id.is_none_or(|first| !(first..first + 2).contains(&column))
    }

    /// The physical path and the plain type of a logical path through structs.
    pub fn locate(&self, path: &[String]) -> Option<(ColumnPath, &DataType)> {
        let (mut logical, mut physical) =
            (Some(self.plain.fields()), self.physical.fields().as_ref());
        let (mut located, mut data_type) = (ColumnPath::new(), None);
        for name in path {
            let (index, field) = find(logical?, name)?;
            located.push(physical.get(index)?.name().clone());
            physical = children(physical.get(index)?.data_type());
            data_type = Some(field.data_type());
            logical =
                if let DataType::Struct(fields) = field.data_type() { Some(fields) } else { None };
        }
        Some((located, data_type?))
    }

    /// The plain columns under the names that they have in a command's plan.
    pub fn plan_fields(&self) -> Vec<Field> {
        let rename = |(index, field): (usize, &FieldRef)| {
            field.as_ref().clone().with_name(column_name(index))
        };
        self.plain.fields().iter().enumerate().map(rename).collect()
    }

    pub fn bindings(&self, table: &Table) -> Vec<Binding> {
        self.bindings_under(&table.qualifier)
    }

    /// For constraints and generated columns, which see a value as it is written.
    pub fn stored_bindings(&self) -> Vec<Binding> {
        let bindings = self.bindings_under(&[]).into_iter();
        bindings.map(|binding| Binding { declared: None, ..binding }).collect()
    }

    pub fn bindings_under(&self, qualifier: &[String]) -> Vec<Binding> {
        let binding = |(index, field): (usize, &FieldRef)| Binding {
            qualifier: qualifier.to_vec(),
            name: field.name().clone(),
            column: column_name(index),
            data_type: field.data_type().clone(),
            declared: self.declared.fields().get(index).cloned(),
        };
        self.plain.fields().iter().enumerate().map(binding).collect()
    }
}

fn collect_names(fields: &[FieldRef], names: &mut HashMap<String, String>) {
    for field in fields {
        if let Some(id) = field.metadata().get(PARQUET_FIELD_ID_META_KEY) {
            names.insert(id.clone(), field.name().clone());
        }
        collect_names(children(field.data_type()), names);
    }
}
