//! `DataFrameWriter.save`: like INSERT, but columns go by name and are never cast, and the table
//! is created if there is none.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, Fields};
use bayou_log::schema::type_name;
use bayou_log::{Log, Metadata, Snapshot};
use serde_json::json;

use super::create::{check_vacant, partition_columns};
use super::insert::{Insert, InsertMode, Matching, write};
use crate::job::Job;
use crate::schema::{children, find, same_names};
use crate::{Clause, Engine, Error, Result, Rows};

#[derive(Clone, Debug)]
pub struct Save {
    pub source: Rows,
    pub mode: SaveMode,
    /// Empty keeps the partitioning of an existing table.
    pub partitioned_by: Vec<String>,
    pub replace_where: Option<Clause>,
    pub overwrite_schema: bool,
    /// For a table that this creates.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveMode {
    ErrorIfExists,
    Ignore,
    Append,
    Overwrite,
}

/// `mergeSchema`, `partitionOverwriteMode`, `userMetadata` and `txnAppId` come as [`crate::Options`].
pub async fn save(log: &Log, save: Save, engine: Engine<'_>) -> Result<()> {
    let existing = if log.exists().await? { Some(log.snapshot().await?) } else { None };
    let mode = match (save.mode, &save.replace_where) {
        (SaveMode::Ignore, _) if existing.is_some() => return Ok(()),
        (SaveMode::ErrorIfExists, _) if existing.is_some() => {
            let message = format!(
                "There is a table at {}. Use mode(\"append\") or mode(\"overwrite\").",
                log.location()
            );
            return Err(Error::invalid("DELTA_PATH_EXISTS", message));
        }
        (SaveMode::Overwrite, Some(condition)) => InsertMode::ReplaceWhere(condition.clone()),
        (SaveMode::Overwrite, None) => InsertMode::Overwrite,
        _ => InsertMode::Append,
    };
    let fields = save.source.fields();
    let schema = arrow::datatypes::Schema::new(fields.clone());
    let job = match existing {
        None => {
            check_vacant(log).await?;
            let partitions = partition_columns(&save.partitioned_by, &fields)?;
            Job::redefine(
                log,
                None,
                Metadata::new(&schema, partitions, save.properties, log.now()),
                engine,
            )?
        }
        Some(snapshot) if save.overwrite_schema && matches!(mode, InsertMode::Overwrite) => {
            if engine.options.dynamic_overwrite {
                let message = "overwriteSchema replaces every partition, so partitionOverwriteMode cannot be dynamic.";
                return Err(Error::invalid(
                    "DELTA_OVERWRITE_SCHEMA_WITH_DYNAMIC_PARTITION_OVERWRITE",
                    message,
                ));
            }
            let partition_columns = partition_columns(&save.partitioned_by, &fields)?;
            let metadata =
                Metadata { partition_columns, ..snapshot.metadata().with_schema(&schema) };
            Job::redefine(log, Some(snapshot), metadata, engine)?
        }
        Some(snapshot) => {
            check_types(snapshot.schema().fields(), &fields)?;
            check_partitioning(&snapshot, &save.partitioned_by)?;
            Job::on(log, snapshot, engine)?
        }
    };
    let name = match save.mode {
        SaveMode::ErrorIfExists => "ErrorIfExists",
        SaveMode::Ignore => "Ignore",
        SaveMode::Append => "Append",
        SaveMode::Overwrite => "Overwrite",
    };
    let parameters =
        vec![("mode", name.into()), ("partitionBy", json!(save.partitioned_by).to_string().into())];
    let insert = Insert {
        mode,
        matching: Matching::ByNameThroughout,
        partition: Vec::new(),
        source: save.source,
    };
    write(job, insert, &[], parameters).await
}

fn check_partitioning(snapshot: &Snapshot, given: &[String]) -> Result<()> {
    let found = &snapshot.metadata().partition_columns;
    if given.is_empty() || same_names(given, found) {
        return Ok(());
    }
    let message = format!(
        "Partition columns do not match the partition columns of the table: [{}] were given, and \
         it has [{}]. Leave partitionBy out, or overwrite with the option overwriteSchema.",
        given.join(", "),
        found.join(", ")
    );
    Err(Error::invalid("DELTA_METADATA_MISMATCH", message))
}

fn check_types(table: &Fields, rows: &Fields) -> Result<()> {
    let differs = |field: &&std::sync::Arc<Field>| {
        find(table, field.name())
            .is_some_and(|(_, ours)| !fits(ours.data_type(), field.data_type()))
    };
    let Some((theirs, ours)) =
        rows.iter().filter(differs).find_map(|f| Some((f, find(table, f.name())?.1)))
    else {
        return Ok(());
    };
    let message = format!(
        "`{}` is {} in the table and {} in the rows. Cast the column, or overwrite the table with \
         the option overwriteSchema.",
        ours.name(),
        type_name(ours.data_type()),
        type_name(theirs.data_type())
    );
    Err(Error::invalid("DELTA_FAILED_TO_MERGE_FIELDS", message))
}

fn fits(ours: &DataType, theirs: &DataType) -> bool {
    use DataType::{Int8, Int16, Int32, List, Map, Null, Struct};
    match (ours, theirs) {
        (Null, _) | (_, Null) | (Int16 | Int32, Int8) | (Int32, Int16) => true,
        (Struct(ours), Struct(theirs)) => check_types(ours, theirs).is_ok(),
        (List(_), List(_)) | (Map(..), Map(..)) => children(ours)
            .iter()
            .zip(children(theirs))
            .all(|(a, b)| fits(a.data_type(), b.data_type())),
        _ => ours == theirs,
    }
}
