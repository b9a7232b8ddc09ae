//! A table's identity, schema, partitioning and properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::actions::{TextMap, null_as_default};
use crate::properties::{self, Properties};
use crate::{ColumnPath, Error, Result, schema};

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
        self.partition_columns.iter().any(|column| column.eq_ignore_ascii_case(name))
    }

    /// The leaves that get statistics: those that `delta.dataSkippingStatsColumns` names, or else
    /// the first `delta.dataSkippingNumIndexedCols`.
    pub fn indexed_columns(&self) -> Result<Vec<ColumnPath>> {
        let (schema, properties) = (self.schema()?, self.properties()?);
        let is_data = |field: &&FieldRef| !self.is_partition_column(field.name());
        let fields: Fields = schema.fields().iter().filter(is_data).cloned().collect();
        let leaves =
            |(path, field): (ColumnPath, &FieldRef)| schema::leaves(path, field.data_type());
        Ok(match properties.stats_columns {
            Some(named) => {
                let found = named.iter().filter_map(|path| schema::find(&fields, path));
                found.flat_map(leaves).unique().collect()
            }
            None => {
                let all = fields.iter().map(|field| (vec![field.name().clone()], field));
                all.flat_map(leaves).take(properties.indexed_columns).collect()
            }
        })
    }

    /// Applies Delta's rules to whatever differs from `old`, and normalises names. What another
    /// writer put there and we leave alone is not ours to refuse.
    pub(crate) fn validated(mut self, old: Option<&Self>) -> Result<Self> {
        let schema = self.schema()?;
        let is_same_shape = old.is_some_and(|old| {
            old.schema_string == self.schema_string
                && old.partition_columns == self.partition_columns
        });
        if !is_same_shape {
            self.partition_columns = schema::check_partitioning(&schema, &self.partition_columns)?;
            schema::check_columns(&schema)?;
        }
        self.configuration =
            properties::validated(self.configuration, old.map(|old| &old.configuration))?;
        for path in self.properties()?.stats_columns.iter().flatten() {
            self.check_stats_column(&schema, path)?;
        }
        Ok(self)
    }

    fn check_stats_column(&self, schema: &Schema, path: &ColumnPath) -> Result<()> {
        use arrow::datatypes::DataType::{Binary, Boolean, List, Map, Null};
        let (class, cause) = match schema::find(schema.fields(), path).map(|(_, f)| f.data_type()) {
            None => ("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", "is not in the table"),
            Some(_) if path.first().is_some_and(|name| self.is_partition_column(name)) => (
                "DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_PARTITIONED_COLUMN",
                "is a partition column",
            ),
            Some(Binary | Boolean | List(_) | Map(..) | Null) => {
                ("DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_TYPE", "has a type without statistics")
            }
            Some(_) => return Ok(()),
        };
        let name = path.join(".");
        let message =
            format!("delta.dataSkippingStatsColumns names `{name}`, which {cause}. Leave it out.");
        Err(Error::invalid(class, message))
    }
}
