//! Delta's own statements: DESCRIBE HISTORY and DETAIL, OPTIMIZE, REORG, VACUUM, RESTORE, GENERATE
//! and CONVERT TO DELTA.

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bayou_catalog::{Entry, TableEntry};
use bayou_sources::delta::version;
use bayou_spark::plan::{AsOf, Expr};
use bayou_table::{Convert, Table, TableDefinition, Vacuum};
use bayou_types::{Name, same_name, schema};

use crate::scope::Scope;
use crate::{Error, Result};

const DELTA_ONLY: &str = "DELTA_ONLY_OPERATION";

pub(super) async fn delta(scope: &Scope<'_>, name: &Name, operation: &str) -> Result<Table> {
    scope.table(name, operation).await?.require_delta(DELTA_ONLY, operation, scope.cx()).await
}

pub async fn history(scope: &Scope<'_>, name: &Name, limit: Option<usize>) -> Result<RecordBatch> {
    bayou_table::history(&delta(scope, name, "DESCRIBE HISTORY").await?.log, limit).await
}

pub async fn optimize(
    scope: &Scope<'_>,
    name: &Name,
    condition: Option<&Expr>,
    zorder_by: &[Name],
    full: bool,
) -> Result<RecordBatch> {
    let (table, condition) = (delta(scope, name, "OPTIMIZE").await?, condition.cloned());
    let zorder_by = zorder_by.iter().map(|column| column.0.clone()).collect();
    let optimize = bayou_table::Optimize { condition, zorder_by, full };
    bayou_table::optimize(&table, &optimize, scope.cx()).await
}

pub async fn purge(
    scope: &Scope<'_>,
    name: &Name,
    condition: Option<&Expr>,
) -> Result<RecordBatch> {
    let table = delta(scope, name, "REORG").await?;
    bayou_table::purge(&table, condition, scope.cx()).await
}

pub async fn vacuum(scope: &Scope<'_>, name: &Name, vacuum: Vacuum) -> Result<RecordBatch> {
    let table = delta(scope, name, "VACUUM").await?;
    let lent = scope.warehouse.catalog.lent_files(table.log.location()).await?;
    bayou_table::vacuum(&table, vacuum, &lent, scope.cx()).await
}

pub async fn restore(scope: &Scope<'_>, name: &Name, as_of: &AsOf) -> Result<RecordBatch> {
    let table = delta(scope, name, "RESTORE").await?;
    let version =
        version(&table.log, scope.cx().resolver().travel(as_of)?).await.map_err(unrestorable)?;
    let timestamp = match as_of {
        AsOf::Version(_) => None,
        AsOf::Timestamp(moment) => Some(moment.to_string().trim_matches('\'').to_owned()),
    };
    let report = bayou_table::restore(&table, version, timestamp, scope.cx()).await;
    report.map_err(unrestorable)
}

/// RESTORE has its own classes for a version that is not there.
fn unrestorable(mut error: Error) -> Error {
    error.class = match &*error.class {
        "DELTA_VERSION_NOT_FOUND" => "DELTA_CANNOT_RESTORE_TABLE_VERSION".into(),
        "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION" => {
            "DELTA_CANNOT_RESTORE_TIMESTAMP_EARLIER".into()
        }
        "DELTA_TIMESTAMP_GREATER_THAN_COMMIT" => "DELTA_CANNOT_RESTORE_TIMESTAMP_GREATER".into(),
        _ => error.class,
    };
    error
}

pub async fn generate(scope: &Scope<'_>, name: &Name, mode: &str) -> Result<()> {
    if !same_name(mode, "symlink_format_manifest") {
        let message = format!("GENERATE makes only a symlink_format_manifest, not `{mode}`.");
        return Err(Error::unsupported("DELTA_MODE_NOT_SUPPORTED", message));
    }
    bayou_table::generate_manifests(&delta(scope, name, "GENERATE").await?.snapshot).await
}

pub async fn convert(
    scope: &Scope<'_>,
    name: &Name,
    statistics: bool,
    partitioned_by: &[Field],
) -> Result<()> {
    let source = scope.table(name, "CONVERT TO DELTA").await?;
    let mut convert =
        Convert { statistics, partitioned_by: partitioned_by.to_vec(), ..Convert::default() };
    match source.definition.format.as_str() {
        "parquet" => declare(&mut convert, &source.definition)?,
        TableDefinition::DELTA if source.is_listed() => return Ok(()),
        // Delta also takes ``delta.`path` `` for a folder that is not yet a Delta table.
        TableDefinition::DELTA => {}
        _ => {
            let message = format!(
                "{} is a {} table. Only Parquet converts.",
                name.quoted(),
                source.source.name()
            );
            return Err(Error::invalid("DELTA_CONVERT_NON_PARQUET_TABLE", message));
        }
    }
    bayou_table::convert(&source.log(scope.cx())?, convert, scope.cx()).await?;
    if !source.is_listed() {
        return Ok(());
    }
    let (key, delta) =
        (scope.key(&source.name)?, TableDefinition::of_format(TableDefinition::DELTA));
    let mark = |entry| {
        let Some(Entry::Table(table)) = entry else { return Ok(None) };
        Ok(Some(Entry::Table(TableEntry { definition: delta.clone(), ..table })))
    };
    scope.catalog(&key.catalog)?.update(&key, &mark).await.map(drop)
}

/// Adds what the catalog knows of the table.
fn declare(convert: &mut Convert, files: &TableDefinition) -> Result<()> {
    let Some(json) = &files.schema else { return Ok(()) };
    convert.columns = schema::from_json(json)?.fields.iter().map(|f| f.as_ref().clone()).collect();
    (convert.comment, convert.properties) =
        (files.notes.comment.clone(), files.notes.properties.clone());
    let is_partition = |field: &&Field| files.partition_columns.contains(field.name());
    let known: Vec<_> = convert.columns.iter().filter(is_partition).cloned().collect();
    let given = &convert.partitioned_by;
    let agree =
        |(a, b): (&Field, &Field)| same_name(a.name(), b.name()) && a.data_type() == b.data_type();
    if !given.is_empty() && (given.len() != known.len() || !given.iter().zip(&known).all(agree)) {
        let message =
            "PARTITIONED BY differs from what the catalog has for the table. Leave it out.";
        return Err(Error::invalid("DELTA_UNEXPECTED_PARTITION_SCHEMA_FROM_USER", message));
    }
    convert.partitioned_by = known;
    Ok(())
}
