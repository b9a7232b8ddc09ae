//! CREATE and REPLACE TABLE, with or without AS SELECT.

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Fields, Schema};
use bayou_log::{Log, Metadata, Snapshot};
use bayou_spark::plan::{CreateMode, InsertColumns};
use bayou_types::schema::{find, plain_schema, tree_string};
use bayou_types::{ColumnPath, same_names};
use serde_json::json;

use super::insert::{confine, write_metrics};
use super::vacancy::check_vacant;
use crate::job::{Job, Parameters, total_size};
use crate::scan::reads;
use crate::schema::quoted;
use crate::sink::Outcome;
use crate::{CommandContext, Error, InputRows, Result};

#[derive(Clone, Debug)]
pub struct NewTable {
    pub mode: CreateMode,
    /// Declared fields. Empty takes those of `source`, or of a table already at the location.
    pub columns: Vec<Field>,
    pub partitioned_by: Vec<String>,
    pub clustered_by: Vec<ColumnPath>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    /// Whether the catalog owns the files. Only the history says so.
    pub managed: bool,
    pub source: Option<InputRows>,
}

pub async fn create(log: &Log, create: NewTable, cx: CommandContext<'_>) -> Result<()> {
    let existing = cx.existing(log).await?;
    match &existing {
        // A table that is already at the location is accepted as it is, if it fits the statement.
        Some(snapshot) if !create.mode.replaces() => return adopt(snapshot, &create),
        Some(_) => {}
        None if !create.managed && create.columns.is_empty() && create.source.is_none() => {
            let message = format!(
                "There is no Delta table at {}. Give columns or AS SELECT to make one, or use CONVERT \
         TO DELTA on Parquet files.",
                log.location()
            );
            return Err(Error::invalid("DELTA_CREATE_EXTERNAL_TABLE_WITHOUT_TXN_LOG", message));
        }
        None => check_vacant(log).await?,
    }
    let mut metadata = new_metadata(log, &create, cx)?;
    if let Some(old) = existing.as_ref().map(|snapshot| snapshot.metadata()) {
        (metadata.id, metadata.created_time) = (old.id.clone(), old.created_time);
    }
    let parameters = parameters(&metadata, &create.clustered_by, create.managed);
    let replaces = existing.is_some();
    let mut job = Job::redefine(log, existing, metadata, cx)?;
    // A table that is rebuilt from its own rows still has its batches.
    if !create.source.as_ref().is_some_and(|rows| reads(&rows.plan, log.location())) {
        job.transaction.rewind_app_versions(None);
    }
    if !create.clustered_by.is_empty() {
        job.transaction.set_clustering(&create.clustered_by)?;
    }
    super::definition::check_table(&job).await?;
    let removed = if replaces { job.files(None).await? } else { Vec::new() };

    let mut operation = String::from(match create.mode {
        CreateMode::Create | CreateMode::IfNotExists => "CREATE TABLE",
        CreateMode::Replace => "REPLACE TABLE",
        CreateMode::OrReplace => "CREATE OR REPLACE TABLE",
    });
    let (mut written, mut metrics) = (Outcome::default(), Vec::new());
    if let Some(rows) = &create.source {
        if job.skips_batch()? {
            return Ok(());
        }
        operation += " AS SELECT";
        let mut rows = job.conform(rows, &InsertColumns::ByPosition, &[]).await?;
        if let Some(text) = &cx.options.replace_where {
            (rows, _) = confine(&job, rows, &cx.parse(text)?, &[]).await?;
        }
        written = job.write(rows, false).await?;
        metrics = write_metrics(&written);
        if replaces {
            metrics.push(("numRemovedFiles", removed.len() as i64));
            metrics.push(("numRemovedBytes", total_size(&removed)));
        }
    }
    job.commit(
        &operation,
        parameters,
        metrics,
        Outcome { removed, ..written }.into_actions(log.now()),
    )
    .await
}

/// Checks that what the statement says of the table is true of the one already there.
fn adopt(snapshot: &Snapshot, create: &NewTable) -> Result<()> {
    let (location, metadata) = (snapshot.location(), snapshot.metadata());
    let differs = |class, what: &str, given: String, found: String| {
        let message = format!(
            "The {what} of the table at {location} and of the statement differ. Leave them out \
             to take the table as it is.\nGiven: {given}\nFound: {found}"
        );
        Err(Error::invalid(class, message))
    };
    if create.source.is_some() {
        let message = format!("There is a table at {location}. CREATE OR REPLACE replaces it.");
        return Err(Error::invalid("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", message));
    }
    let (given, found) = (Schema::new(create.columns.clone()), snapshot.schema());
    let (plain_given, plain_found) = (plain_schema(&given), plain_schema(found));
    let is_found = |field: &Field| {
        let plain = |schema: &Schema| find(schema.fields(), field.name()).map(|f| f.1.clone());
        plain(&plain_given).map(|f| f.data_type().clone())
            == plain(&plain_found).map(|f| f.data_type().clone())
            && plain(found).is_some_and(|found| field.is_nullable() || !found.is_nullable())
    };
    let same_columns =
        given.fields().len() == found.fields().len() && create.columns.iter().all(is_found);
    if !create.columns.is_empty() && !same_columns {
        let (given, found) = (tree_string(&given), tree_string(found));
        return differs("DELTA_CREATE_TABLE_SCHEME_MISMATCH", "columns", given, found);
    }
    let (given, found) = (&create.partitioned_by, &metadata.partition_columns);
    if !same_names(given, found) && (!create.columns.is_empty() || !given.is_empty()) {
        let class = "DELTA_CREATE_TABLE_WITH_DIFFERENT_PARTITIONING";
        return differs(class, "partition columns", given.join(", "), found.join(", "));
    }
    let (given, found) = (&create.clustered_by, snapshot.clustering_columns()?.unwrap_or_default());
    let names = |paths: &[Vec<String>]| paths.iter().map(|path| path.join(".")).collect::<Vec<_>>();
    if !given.is_empty() && !same_names(&names(given), &names(&found)) {
        let class = "DELTA_CREATE_TABLE_WITH_DIFFERENT_CLUSTERING";
        return differs(
            class,
            "clustering columns",
            names(given).join(", "),
            names(&found).join(", "),
        );
    }
    let (given, found) = (&create.properties, &metadata.configuration);
    let is_set = |(key, value): (&String, &String)| {
        found.iter().any(|found| found.0.eq_ignore_ascii_case(key) && found.1 == value)
    };
    if !given.iter().all(is_set) {
        let class = "DELTA_CREATE_TABLE_WITH_DIFFERENT_PROPERTY";
        return differs(class, "properties", json!(given).to_string(), json!(found).to_string());
    }
    Ok(())
}

fn new_metadata(log: &Log, create: &NewTable, cx: CommandContext<'_>) -> Result<Metadata> {
    let schema = Schema::new(match &create.source {
        Some(rows) if create.columns.is_empty() => rows.fields(),
        _ => create.columns.clone().into(),
    });
    // A managed table may start without columns, and get them from its first write.
    if schema.fields().is_empty() && create.mode.replaces() {
        let message = "The new table has no columns. Give a list of columns, or AS SELECT.";
        return Err(Error::invalid("DELTA_SCHEMA_NOT_PROVIDED", message));
    }
    let partition_columns = partition_columns(&create.partitioned_by, schema.fields())?;
    let mut properties = BTreeMap::from_iter(cx.options.default_properties.clone());
    properties.retain(|key, _| !create.properties.keys().any(|own| own.eq_ignore_ascii_case(key)));
    properties.extend(create.properties.clone());
    let description = create.comment.clone().or(properties.remove("comment"));
    Ok(Metadata { description, ..Metadata::new(&schema, partition_columns, properties, log.now()) })
}

/// The partition columns, spelt as `fields` spells them.
pub(super) fn partition_columns(names: &[String], fields: &Fields) -> Result<Vec<String>> {
    let as_declared = |name: &String| match find(fields, name) {
        Some((_, field)) => Ok(field.name().clone()),
        None => Err(Error::invalid(
            "COLUMN_NOT_DEFINED_IN_TABLE",
            format!("The partition column `{name}` is not one of {}.", quoted(fields)),
        )),
    };
    names.iter().map(as_declared).collect()
}

pub(super) fn parameters(
    metadata: &Metadata,
    clustered_by: &[ColumnPath],
    managed: bool,
) -> Parameters {
    vec![
        ("partitionBy", json!(metadata.partition_columns).to_string().into()),
        (
            "clusterBy",
            json!(clustered_by.iter().map(|path| path.join(".")).collect::<Vec<_>>())
                .to_string()
                .into(),
        ),
        ("description", metadata.description.clone().into()),
        ("isManaged", managed.to_string().into()),
        ("properties", json!(metadata.configuration).to_string().into()),
    ]
}
