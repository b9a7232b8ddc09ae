//! The lines of a commit. Fields that we do not know are ignored, as the protocol asks.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::{DeletionVector, Metadata, Protocol, stats};

/// The number of a commit, and of the table's state after it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Version(pub i64);

impl Version {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// This version and each later one up to `last`.
    pub(crate) fn through(self, last: Self) -> impl Iterator<Item = Self> + Send {
        (self.0..=last.0).map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Add(Add),
    Remove(Remove),
    #[serde(rename = "metaData")]
    Metadata(Metadata),
    Protocol(Protocol),
    #[serde(rename = "txn")]
    AppVersion(AppVersion),
    DomainMetadata(DomainMetadata),
    Cdc(Cdc),
}

impl Action {
    pub fn as_add(&self) -> Option<&Add> {
        if let Self::Add(file) = self { Some(file) } else { None }
    }

    pub fn as_remove(&self) -> Option<&Remove> {
        if let Self::Remove(file) = self { Some(file) } else { None }
    }
}

pub(crate) type TextMap = BTreeMap<String, Option<String>>;

/// A data file joins the table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    /// A URI, usually relative to the table: see [`bayou_storage::Location::resolve`].
    pub path: String,
    /// By physical name.
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_values: TextMap,
    pub size: i64,
    #[serde(default, deserialize_with = "null_as_default")]
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

impl Add {
    /// The file's rows, deleted ones included, if its statistics say.
    pub fn num_records(&self) -> Option<i64> {
        stats::num_records(self.stats.as_deref()?)
    }

    /// The rows that the deletion vector leaves.
    pub fn live_records(&self) -> Option<i64> {
        let deleted = self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        self.num_records()?.checked_sub(deleted).filter(|rows| *rows >= 0)
    }

    /// The same file with more of its `physical_rows` deleted. It keeps its row ids, and its
    /// bounds, which no remaining row need reach any more.
    pub fn with_deletion_vector(&self, vector: DeletionVector, physical_rows: i64) -> Self {
        Self {
            stats: Some(stats::loosened(self.stats.as_deref(), physical_rows)),
            deletion_vector: Some(Box::new(vector)),
            data_change: true,
            ..self.clone()
        }
    }

    /// The logged value of a partition column, whose name some writers log in another case.
    pub fn partition_value(&self, column: &str) -> Option<&str> {
        let values = &self.partition_values;
        let in_any_case =
            || values.iter().find(|(name, _)| name.to_lowercase() == column.to_lowercase());
        values.get_key_value(column).or_else(in_any_case)?.1.as_deref()
    }

    /// The action that cancels this one.
    pub fn remove(&self, now_millis: i64, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now_millis),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            stats: self.stats.clone(),
            tags: self.tags.clone(),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        }
    }
}

/// A data file leaves the table. The action lives on as a tombstone, for VACUUM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<i64>,
    /// Written to commits, but not kept in tombstones; nor are `tags`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

/// A file of changed rows, for the change data feed. It is never part of the table's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cdc {
    pub path: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_values: TextMap,
    pub size: i64,
}

impl Serialize for Cdc {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { path, partition_values, size } = self;
        json!({ "path": path, "partitionValues": partition_values, "size": size, "dataChange": false })
            .serialize(serializer)
    }
}

/// How far an application has got, so that it can skip a batch that it wrote before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppVersion {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

/// The state that a feature or an application keeps under its own name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DomainMetadata {
    pub domain: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub configuration: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub removed: bool,
}

pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
