//! SHALLOW and DEEP CLONE: a table that starts as one version of another.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use bayou_log::properties::canonical_name;
use bayou_log::{Add, DeletionVector, Log, Metadata, Snapshot, Transaction};
use bayou_storage::{Location, is_credential};
use bayou_types::schema::{field_metadata, is_variant, with_field_metadata};
use futures::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::report;
use super::restore::replacing;
use super::vacancy::check_vacant;
use crate::job::{Job, total_size};
use crate::write::HIGH_WATER_MARK;
use crate::{CommandContext, Error, Result, limits};

#[derive(Clone, Debug, Default)]
pub struct Cloning {
    /// Copies the data files. A shallow clone points at the source's.
    pub deep: bool,
    pub replace: bool,
    pub properties: BTreeMap<String, String>,
}

/// Properties that describe the source's own history, and would be false of the clone's.
const NOT_CLONED: [&str; 3] = [
    "delta.inCommitTimestampEnablement",
    "delta.rowTracking.materialized",
    "delta.requireCheckpointProtection",
];

/// What an empty table needs to be like another: all that does not describe the other's files.
pub struct Definition {
    pub columns: Vec<Field>,
    pub properties: BTreeMap<String, String>,
}

impl Definition {
    pub fn of(source: &Snapshot) -> Result<Self> {
        let mut properties = source.metadata().configuration.clone();
        properties.retain(|key, _| is_cloned(key) && key != "delta.columnMapping.maxColumnId");
        let features = source
            .protocol()
            .writer_features
            .iter()
            .flatten()
            .filter(|name| !["clustering", "checkpointProtection"].contains(&name.as_str()));
        properties
            .extend(features.map(|name| (format!("delta.feature.{name}"), "supported".into())));
        let columns = source.schema().fields().iter().map(|field| without_past(field)).collect();
        Ok(Self { columns, properties })
    }
}

fn without_past(field: &Field) -> Field {
    let mut keys = field_metadata(field);
    let past = ["delta.columnMapping.", "delta.typeChanges", HIGH_WATER_MARK];
    keys.retain(|key, _| !past.iter().any(|prefix| key.starts_with(prefix)));
    let data_type = match field.data_type() {
        variant if is_variant(variant) => variant.clone(),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|f| without_past(f)).collect())
        }
        DataType::List(item) => DataType::List(without_past(item).into()),
        DataType::Map(entries, sorted) => DataType::Map(without_past(entries).into(), *sorted),
        leaf => leaf.clone(),
    };
    with_field_metadata(field, keys).with_data_type(data_type)
}

fn is_cloned(property: &str) -> bool {
    !NOT_CLONED.iter().any(|prefix| property.starts_with(prefix)) && !is_credential(property)
}

pub async fn clone_table(
    log: &Log,
    source: &Snapshot,
    cloning: Cloning,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let (from, to) = (source.location(), log.location());
    let existing = if log.exists().await? { Some(log.snapshot().await?) } else { None };
    if from.is_same_place(to) || (existing.is_some() && !cloning.replace) {
        let message = format!(
            "There is a table at {to}. CREATE OR REPLACE replaces it, unless it is the source."
        );
        return Err(Error::invalid("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", message));
    }
    if existing.is_none() {
        check_vacant(log).await?;
    }
    source.check_writable()?;
    let id = existing
        .as_ref()
        .map_or_else(|| Uuid::new_v4().to_string(), |old| old.metadata().id.clone());
    let mut metadata =
        Metadata { id, name: None, created_time: Some(log.now()), ..source.metadata().clone() };
    metadata.configuration.retain(|key, _| is_cloned(key));

    let mut transaction = Transaction::new(log, existing)?;
    transaction.require_protocol(source.protocol())?;
    transaction.adopt_metadata(metadata)?;
    transaction.rewind_app_versions(None);
    transaction.set_clustering(&source.clustering_columns()?.unwrap_or_default())?;
    let mut job = Job::new(log, transaction, cx)?;
    if !cloning.properties.is_empty() {
        let mut metadata = job.metadata.clone();
        let properties = cloning.properties.into_iter();
        metadata.configuration.extend(properties.map(|(key, value)| (canonical_name(&key), value)));
        if metadata.mapping() != source.metadata().mapping() {
            let message = "A clone has the column mapping of its source. Change it afterwards.";
            return Err(Error::invalid("DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", message));
        }
        if metadata.constraints() != source.metadata().constraints() {
            let message = "A clone has the constraints of its source. Add others afterwards.";
            return Err(Error::invalid("DELTA_ADD_CONSTRAINTS", message));
        }
        job.update_metadata(metadata)?;
    }

    let files = source.files(None).await?;
    let (count, size, deep) = (files.len() as i64, total_size(&files), cloning.deep);
    if deep {
        job.announce().await?;
    }
    let cloned = stream::iter(files).map(|add| clone_file(add, from, deep, &job));
    let cloned = job
        .staged
        .or_discard(cloned.buffered(limits::CONCURRENT_REQUESTS).try_collect().await)
        .await?;
    let outcome = replacing(job.files(None).await?, cloned, to)?;
    let metrics = [
        ("sourceTableSize", "source_table_size", size),
        ("sourceNumOfFiles", "source_num_of_files", count),
        ("numRemovedFiles", "num_removed_files", outcome.removed.len() as i64),
        ("numCopiedFiles", "num_copied_files", if deep { count } else { 0 }),
        ("removedFilesSize", "removed_files_size", total_size(&outcome.removed)),
        ("copiedFilesSize", "copied_files_size", if deep { size } else { 0 }),
    ];
    let parameters = vec![
        ("source", format!("delta.`{from}`").into()),
        ("sourceVersion", source.version().0.into()),
    ];
    let logged = metrics.map(|(name, _, value)| (name, value)).to_vec();
    job.record("CLONE", parameters, logged, outcome.into_actions(log.now())).await?;
    report::counts(metrics.map(|(_, column, value)| (column, value)))
}

/// The clone's rows get ids of their own.
async fn clone_file(add: Add, from: &Location, deep: bool, job: &Job<'_>) -> Result<Add> {
    let (add, to) =
        (Add { base_row_id: None, default_row_commit_version: None, ..add }, job.log.location());
    let path = from.resolve(&add.path)?;
    if !deep {
        let vector =
            add.deletion_vector.as_ref().map(|vector| vector.made_absolute(from)).transpose()?;
        let path = from.uri(&path);
        to.resolve(&path)?;
        return Ok(Add { path, deletion_vector: vector.map(Box::new), ..add });
    }
    let copy = to.root().clone().join(format!("part-00000-{}-c000.parquet", job.staged.new_id()));
    job.staged.copy(from.store(), &path, copy.clone()).await?;
    let mut deletion_vector = None;
    if let Some(vector) = &add.deletion_vector {
        let (name, bytes, mut vectors) =
            DeletionVector::encode(job.staged.new_id(), &[vector.read(from).await?])?;
        job.staged.put(to.root().clone().join(name), bytes).await?;
        deletion_vector = vectors.pop().map(Box::new);
    }
    Ok(Add { path: to.logged_path(&copy), deletion_vector, ..add })
}
