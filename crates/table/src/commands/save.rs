//! `DataFrameWriter.save`: like INSERT, but columns go by name and are never cast, and the table
//! is created if there is none.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema};
use bayou_log::schema::can_widen_automatically;
use bayou_log::{Log, Metadata, Snapshot};
use bayou_spark::plan::{InsertColumns, InsertMode, Loader, SaveMode};
use bayou_types::schema::{children, find, type_name};
use bayou_types::{ColumnPath, same_names};
use itertools::Itertools;
use serde_json::json;

use super::create::{self, partition_columns};
use super::insert::{Insertion, write};
use super::vacancy::check_vacant;
use crate::job::Job;
use crate::{CommandContext, Error, InputRows, Result};

#[derive(Clone, Debug)]
pub struct Saving {
    pub source: InputRows,
    pub mode: SaveMode,
    /// Empty keeps the partitioning of an existing table.
    pub partitioned_by: Vec<String>,
    pub clustered_by: Vec<ColumnPath>,

    /// For a table that this creates.
    pub properties: BTreeMap<String, String>,
    /// For `saveAsTable`, which the history shows as a replacement: whether the table is managed.
    pub as_table: Option<bool>,
}

/// `mergeSchema`, `partitionOverwriteMode`, `userMetadata` and `txnAppId` come as [`crate::TableOptions`].
pub async fn save(log: &Log, save: Saving, cx: CommandContext<'_>) -> Result<()> {
    let existing = cx.existing(log).await?;
    let mode = match (save.mode, &cx.options.replace_where) {
        (SaveMode::Ignore, _) if existing.is_some() => return Ok(()),
        (SaveMode::ErrorIfExists, _) if existing.is_some() => {
            let message = format!(
                "There is a table at {}. Use mode(\"append\") or mode(\"overwrite\").",
                log.location()
            );
            return Err(Error::invalid("DELTA_PATH_EXISTS", message));
        }
        (SaveMode::Overwrite, Some(condition)) => InsertMode::ReplaceWhere(cx.parse(condition)?),
        (SaveMode::Overwrite, None) => InsertMode::Overwrite,
        _ => InsertMode::Append,
    };
    let redefines = cx.options.overwrite_schema && matches!(mode, InsertMode::Overwrite);
    let job = match existing {
        Some(snapshot) if !redefines || is_defined_as(&snapshot, &save) => {
            let widens = snapshot.metadata().properties()?.type_widening;
            let types = Types { widens, evolves: widens && cx.options.auto_merge };
            // As in Delta, a stream's values are cast to the table's types, unless that cuts them.
            if cx.options.loader != Some(Loader::Stream) {
                types.check(snapshot.schema().fields(), &save.source.fields())?;
            }
            check_layout(&snapshot, &save.partitioned_by, &save.clustered_by)?;
            Job::on(log, snapshot, cx)?
        }
        Some(snapshot) => define(log, Some(snapshot), &save, cx)?,
        None => {
            check_vacant(log).await?;
            define(log, None, &save, cx)?
        }
    };
    let (operation, parameters) = match save.as_table {
        Some(managed) => (
            "CREATE OR REPLACE TABLE AS SELECT",
            create::parameters(&job.metadata, &save.clustered_by, managed),
        ),
        None => {
            let partitions = json!(save.partitioned_by).to_string();
            (
                "WRITE",
                vec![
                    ("mode", format!("{:?}", save.mode).into()),
                    ("partitionBy", partitions.into()),
                ],
            )
        }
    };
    let matching = InsertColumns::ByNameThroughout;
    let insert = Insertion { mode, matching, partition: Vec::new(), source: save.source };
    write(job, insert, &[], operation, parameters).await
}

/// Jobs that always pass `overwriteSchema` should not make other writers fail when nothing changes.
fn is_defined_as(snapshot: &Snapshot, save: &Saving) -> bool {
    *snapshot.schema().fields() == save.source.fields()
        && same_names(&save.partitioned_by, &snapshot.metadata().partition_columns)
        && save.clustered_by.is_empty()
}

/// Starts a job that gives the table the columns of the rows.
fn define<'a>(
    log: &Log,
    existing: Option<Arc<Snapshot>>,
    save: &Saving,
    cx: CommandContext<'a>,
) -> Result<Job<'a>> {
    let schema = Schema::new(save.source.fields());
    if schema.fields().is_empty() {
        return Err(Error::invalid("DELTA_EMPTY_DATA", "The rows have no columns to store."));
    }
    let partition_columns = partition_columns(&save.partitioned_by, schema.fields())?;
    let mut clustered_by = save.clustered_by.clone();
    let metadata = match &existing {
        None => Metadata::new(&schema, partition_columns, save.properties.clone(), log.now()),
        Some(_) if cx.options.dynamic_overwrite && !partition_columns.is_empty() => {
            return Err(Error::invalid(
                "DELTA_OVERWRITE_SCHEMA_WITH_DYNAMIC_PARTITION_OVERWRITE",
                "overwriteSchema replaces every partition, so partitionOverwriteMode cannot be \
                 dynamic.",
            ));
        }
        Some(old) => {
            if clustered_by.is_empty() {
                clustered_by = old.clustering_columns()?.unwrap_or_default();
            }
            Metadata { partition_columns, ..old.metadata().with_schema(&schema) }
        }
    };
    let mut job = Job::redefine(log, existing, metadata, cx)?;
    if !clustered_by.is_empty() {
        job.transaction.set_clustering(&clustered_by)?;
    }
    Ok(job)
}

/// Checks that a writer's `partitionBy` and `clusterBy`, if it has them, are the table's.
pub fn check_layout(
    snapshot: &Snapshot,
    partitioned_by: &[String],
    clustered_by: &[ColumnPath],
) -> Result<()> {
    let names = |paths: &[ColumnPath]| paths.iter().map(|path| path.join(".")).collect_vec();
    let clustering = names(&snapshot.clustering_columns()?.unwrap_or_default());
    let layouts = [
        ("Partition", partitioned_by, &snapshot.metadata().partition_columns),
        ("Clustering", &names(clustered_by), &clustering),
    ];
    let Some((kind, given, found)) =
        layouts.iter().find(|(_, given, found)| !given.is_empty() && !same_names(given, found))
    else {
        return Ok(());
    };
    let message = format!(
        "{kind} columns do not match those of the table: [{}] were given, and it has [{}]. Leave \
         them out, or overwrite with the option overwriteSchema.",
        given.join(", "),
        found.join(", ")
    );
    Err(Error::invalid("DELTA_METADATA_MISMATCH", message))
}

/// Which differences of type between the rows and the table are allowed.
#[derive(Clone, Copy)]
struct Types {
    /// The table's type may be the wider one.
    widens: bool,
    /// The table may take a wider type from the rows.
    evolves: bool,
}

impl Types {
    fn check(self, table: &Fields, rows: &Fields) -> Result<()> {
        let mut pairs = rows.iter().filter_map(|field| Some((find(table, field.name())?.1, field)));
        let Some((ours, theirs)) = pairs.find(|(a, b)| !self.fit(a.data_type(), b.data_type()))
        else {
            return Ok(());
        };
        let message = format!(
            "`{}` is {} in the table and {} in the rows. Cast the column, or overwrite the table \
             with the option overwriteSchema.",
            ours.name(),
            type_name(ours.data_type()),
            type_name(theirs.data_type())
        );
        Err(Error::invalid("DELTA_FAILED_TO_MERGE_FIELDS", message))
    }

    fn fit(self, ours: &DataType, theirs: &DataType) -> bool {
        use DataType::{Int8, Int16, Int32, List, Map, Null, Struct};
        match (ours, theirs) {
            (Null, _) | (_, Null) | (Int16 | Int32, Int8) | (Int32, Int16) => true,
            (Struct(ours), Struct(theirs)) => self.check(ours, theirs).is_ok(),
            (List(_), List(_)) | (Map(..), Map(..)) => (children(ours).iter())
                .zip(children(theirs))
                .all(|(a, b)| self.fit(a.data_type(), b.data_type())),
            _ => {
                ours == theirs
                    || self.widens && can_widen_automatically(theirs, ours)
                    || self.evolves && can_widen_automatically(ours, theirs)
            }
        }
    }
}
