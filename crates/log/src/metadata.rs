//! A table's identity, schema, partitioning and properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use bayou_types::{ColumnPath, schema};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::actions::{TextMap, null_as_default};
use crate::properties::{self, CONSTRAINT_PREFIX, Properties};
use crate::schema::find;
use crate::schema::leaves;
use crate::{Mapping, Result, row_tracking};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub format: Format,
    /// Early writers logged a table before it had a schema, which leaves this empty.
    #[serde(default, deserialize_with = "null_as_default")]
    pub schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_columns: Vec<String>,
    #[serde(default, deserialize_with = "without_nulls")]
    pub configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    pub provider: String,
    #[serde(deserialize_with = "without_nulls")]
    pub options: BTreeMap<String, String>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

fn without_nulls<'de, D: Deserializer<'de>>(map: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries: TextMap = null_as_default(map)?;
    Ok(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

impl Metadata {
    /// A new table's metadata. [`crate::Transaction::update_metadata`] checks it.
    pub fn new(
        schema: &Schema,
        partition_columns: Vec<String>,
        configuration: BTreeMap<String, String>,
        now_millis: i64,
    ) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: Format::default(),
            schema_string: schema::to_json(schema),
            partition_columns,
            configuration,
            created_time: Some(now_millis),
        }
    }

    /// The declared schema, partition columns included.
    pub fn schema(&self) -> Result<SchemaRef> {
        if self.schema_string.is_empty() {
            return Ok(Arc::new(Schema::empty()));
        }
        schema::from_json(&self.schema_string).map(Arc::new)
    }

    pub fn with_schema(&self, schema: &Schema) -> Self {
        Self { schema_string: schema::to_json(schema), ..self.clone() }
    }

    pub fn properties(&self) -> Result<Properties> {
        Properties::from_configuration(&self.configuration)
    }

    pub(crate) fn is_partition_column(&self, name: &str) -> bool {
        self.partition_columns.iter().any(|column| column.to_lowercase() == name.to_lowercase())
    }

    pub fn mapping(&self) -> Mapping {
        let mode = self.configuration.get("delta.columnMapping.mode");
        let is_set =
            |mapping: &Mapping| mode.is_some_and(|m| m.eq_ignore_ascii_case(mapping.name()));
        [Mapping::Name, Mapping::Id].into_iter().find(is_set).unwrap_or_default()
    }

    /// The plain schema as data files have it, field for field. Mapped fields have their physical
    /// names and their Parquet field ids.
    pub fn physical_schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(self.mapping().physical(self.schema()?.fields())?)))
    }

    /// What files call the column or struct field that users call `logical`.
    pub fn physical_path(&self, logical: &[String]) -> Result<Option<ColumnPath>> {
        Ok(self.mapping().physical_path(self.schema()?.fields(), logical))
    }

    pub fn logical_path(&self, physical: &[String]) -> Result<Option<ColumnPath>> {
        Ok(self.mapping().logical_path(self.schema()?.fields(), physical))
    }

    /// The declared fields of `schema` under their physical names: those of the partition columns,
    /// and the others.
    pub(crate) fn physical_fields(&self, schema: &Schema) -> Result<(Fields, Fields)> {
        let fields = schema.fields().iter().cloned();
        let (partition, data): (Vec<_>, Vec<_>) =
            fields.partition(|field| self.is_partition_column(field.name()));
        Ok((self.mapping().renamed(&partition.into())?, self.mapping().renamed(&data.into())?))
    }

    /// The physical paths of the leaves that get statistics: those that
    /// `delta.dataSkippingStatsColumns` names, or else the first `delta.dataSkippingNumIndexedCols`.
    pub fn indexed_columns(&self) -> Result<Vec<ColumnPath>> {
        let (schema, properties) = (self.schema()?, self.properties()?);
        let (_, fields) = self.physical_fields(&schema)?;
        let leaves = |(path, field): (ColumnPath, &FieldRef)| leaves(path, field.data_type());
        Ok(match properties.stats_columns {
            Some(named) => {
                let found = named.iter().filter_map(|path| {
                    find(&fields, &self.mapping().physical_path(schema.fields(), path)?)
                });
                found.flat_map(leaves).unique().collect()
            }
            None => {
                let all = fields.iter().map(|field| (vec![field.name().clone()], field));
                all.flat_map(leaves).take(properties.indexed_columns).collect()
            }
        })
    }

    /// Each CHECK constraint's name and SQL.
    pub fn constraints(&self) -> Vec<(String, String)> {
        let constraint = |(key, sql): (&String, &String)| {
            let (prefix, name) = key.split_at_checked(CONSTRAINT_PREFIX.len())?;
            prefix.eq_ignore_ascii_case(CONSTRAINT_PREFIX).then(|| (name.to_owned(), sql.clone()))
        };
        self.configuration.iter().filter_map(constraint).collect()
    }

    /// The hidden columns for row ids and row commit versions, if row tracking is enabled.
    pub fn row_id_columns(&self) -> Option<(String, String)> {
        let name = |key| self.configuration.get(key).cloned();
        let names = name(row_tracking::ID_COLUMN).zip(name(row_tracking::VERSION_COLUMN));
        names.filter(|_| properties::is_on(&self.configuration, row_tracking::ENABLED))
    }
}
