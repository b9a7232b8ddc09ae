//! The clustering columns, which the `delta.clustering` domain lists by their physical paths.

use bayou_types::{ColumnPath, schema};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use crate::schema::find;
use crate::{Error, Metadata, Result, limits, stats};

pub(crate) const DOMAIN: &str = "delta.clustering";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    clustering_columns: Vec<Column>,
}

/// Delta writes paths, and the protocol's example has bare names.
#[derive(Deserialize)]
#[serde(untagged)]
enum Column {
    Path(ColumnPath),
    Name(String),
}

fn physical_columns(configuration: &str) -> Result<Vec<ColumnPath>> {
    let Configuration { clustering_columns } = serde_json::from_str(configuration)?;
    let path = |column| match column {
        Column::Path(path) => path,
        Column::Name(name) => vec![name],
    };
    Ok(clustering_columns.into_iter().map(path).collect())
}

/// The columns of a domain's configuration, as users name them.
pub(crate) fn columns(configuration: &str, metadata: &Metadata) -> Result<Vec<ColumnPath>> {
    let schema = metadata.schema()?;
    let logical = |path: ColumnPath| {
        metadata.mapping().logical_path(schema.fields(), &path).ok_or_else(|| {
            Error::corrupt(
                "DELTA_COLUMN_NOT_FOUND_IN_SCHEMA",
                format!(
                    "The table is clustered by `{}`, which is not in its schema. Run ALTER TABLE \
                     ... CLUSTER BY again.",
                    path.join(".")
                ),
            )
        })
    };
    physical_columns(configuration)?.into_iter().map(logical).collect()
}

/// The domain's configuration for clustering by `columns`.
pub(crate) fn configuration(columns: &[ColumnPath], metadata: &Metadata) -> Result<String> {
    if !columns.is_empty() && !metadata.partition_columns.is_empty() {
        return Err(Error::invalid(
            "DELTA_ALTER_TABLE_CLUSTER_BY_ON_PARTITIONED_TABLE_NOT_ALLOWED",
            "A partitioned table cannot be clustered too. Copy its rows into a clustered table.",
        ));
    }
    if columns.len() > limits::CLUSTERING_COLUMNS {
        let (count, most) = (columns.len(), limits::CLUSTERING_COLUMNS);
        let message = format!("CLUSTER BY names {count} columns. Keep at most {most}.");
        return Err(Error::invalid("DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS", message));
    }
    let paths: Vec<_> = columns.iter().map(|path| checked(path, metadata)).try_collect()?;
    if let Some((name, _)) = columns.iter().zip(&paths).duplicates_by(|(_, path)| *path).next() {
        let message = format!("CLUSTER BY names `{}` twice. Leave one out.", name.join("."));
        return Err(Error::invalid("COLUMN_ALREADY_EXISTS", message));
    }
    Ok(json!({ "clusteringColumns": paths, "domainName": DOMAIN }).to_string())
}

/// The physical path of a column that files can be skipped by.
fn checked(column: &ColumnPath, metadata: &Metadata) -> Result<ColumnPath> {
    let (schema, name) = (metadata.schema()?, column.join("."));
    let path = metadata.mapping().physical_path(schema.fields(), column);
    let (Some(path), Some((_, field))) = (path, find(schema.fields(), column)) else {
        let message = format!("The clustering column `{name}` is not in the table.");
        return Err(Error::invalid("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", message));
    };
    let data_type = field.data_type();
    if !stats::has_bounds(data_type) {
        return Err(Error::invalid(
            "DELTA_CLUSTERING_COLUMNS_DATATYPE_NOT_SUPPORTED",
            format!(
                "`{name}` has the type {}, which has no minimum and maximum in statistics. \
                 Cluster by a number, a string, a date or a timestamp.",
                schema::type_name(data_type)
            ),
        ));
    }
    if metadata.indexed_columns()?.contains(&path) { Ok(path) } else { Err(lacks_stats(&name)) }
}

fn lacks_stats(name: &str) -> Error {
    Error::invalid(
        "DELTA_CLUSTERING_COLUMN_MISSING_STATS",
        format!(
            "The clustering column `{name}` would get no statistics. Name it in the table \
             property delta.dataSkippingStatsColumns."
        ),
    )
}

/// Refuses new metadata that takes away a clustering column, or its statistics.
pub(crate) fn check_kept(configuration: &str, old: &Metadata, new: &Metadata) -> Result<()> {
    let (before, after) = (old.indexed_columns()?, new.indexed_columns()?);
    for path in physical_columns(configuration)? {
        let Some(name) = old.logical_path(&path)?.map(|path| path.join(".")) else { continue };
        if new.logical_path(&path)?.is_none() {
            return Err(Error::invalid(
                "DELTA_UNSUPPORTED_DROP_CLUSTERING_COLUMN",
                format!(
                    "The table is clustered by `{name}`. Change CLUSTER BY before dropping it."
                ),
            ));
        }
        if before.contains(&path) && !after.contains(&path) {
            return Err(lacks_stats(&name));
        }
    }
    Ok(())
}
