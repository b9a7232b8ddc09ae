//! ALTER TABLE and COMMENT ON TABLE.

mod columns;
mod constraints;
mod features;
mod paths;

use std::collections::BTreeMap;

use bayou_log::properties::canonical_name;
use bayou_log::{Mapping, Metadata};
use bayou_types::ColumnPath;
use serde_json::json;

pub use self::columns::{
    ColumnChange, NewColumn, Position, add_columns, change_columns, drop_columns, rename_column,
};
pub use self::constraints::{add_constraint, drop_constraint};
pub use self::features::drop_feature;
use crate::job::{Job, Parameters};
use crate::{Engine, Error, Result, Table};

pub async fn set_properties(
    table: &Table,
    properties: &[(String, String)],
    engine: Engine<'_>,
) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    for (key, value) in properties {
        if key == "comment" {
            metadata.description = Some(value.clone());
        } else if key.to_lowercase().starts_with(constraints::PREFIX) {
            let message = format!(
                "{key} would not check the rows that are there. Use ALTER TABLE ... ADD CONSTRAINT."
            );
            return Err(Error::invalid("DELTA_ADD_CONSTRAINTS", message));
        } else {
            metadata.configuration.retain(|old, _| canonical_name(old) != canonical_name(key));
            metadata.configuration.insert(canonical_name(key), value.clone());
        }
    }
    let logged = json!(properties.iter().cloned().collect::<BTreeMap<_, _>>()).to_string();
    commit(table, metadata, "SET TBLPROPERTIES", vec![("properties", logged.into())], engine).await
}

/// A key that is not set is passed over, as in Spark 4.
pub async fn unset_properties(table: &Table, keys: &[String], engine: Engine<'_>) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    metadata
        .configuration
        .retain(|old, _| !keys.iter().any(|key| canonical_name(old) == canonical_name(key)));
    metadata.description.take_if(|_| keys.iter().any(|key| key == "comment"));
    let parameters =
        vec![("properties", json!(keys).to_string().into()), ("ifExists", true.into())];
    commit(table, metadata, "UNSET TBLPROPERTIES", parameters, engine).await
}

pub async fn set_comment(table: &Table, comment: Option<String>, engine: Engine<'_>) -> Result<()> {
    match comment {
        Some(comment) => set_properties(table, &[("comment".into(), comment)], engine).await,
        None => unset_properties(table, &["comment".into()], engine).await,
    }
}

/// Changes the columns that the next OPTIMIZE clusters by. No column is `CLUSTER BY NONE`.
pub async fn cluster_by(table: &Table, columns: &[ColumnPath], engine: Engine<'_>) -> Result<()> {
    let mut job = Job::begin(table, engine)?;
    if !job.shape.partition.is_empty() {
        let message =
            "A partitioned table cannot be clustered. Create a new table with CLUSTER BY.";
        return Err(Error::invalid(
            "DELTA_ALTER_TABLE_CLUSTER_BY_ON_PARTITIONED_TABLE_NOT_ALLOWED",
            message,
        ));
    }
    job.transaction.set_clustering(columns)?;
    let names = |paths: &[ColumnPath]| {
        paths.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(",")
    };
    let old = table.snapshot.clustering_columns()?.unwrap_or_default();
    let parameters = vec![
        ("oldClusteringColumns", names(&old).into()),
        ("newClusteringColumns", names(columns).into()),
    ];
    job.record("CLUSTER BY", parameters, vec![], vec![]).await
}

async fn commit(
    table: &Table,
    metadata: Metadata,
    operation: &str,
    parameters: Parameters,
    engine: Engine<'_>,
) -> Result<()> {
    if table.snapshot.metadata().mapping() != Mapping::None && metadata.mapping() == Mapping::None {
        return features::remove_mapping(table, metadata, engine).await;
    }
    let mut job = Job::begin(table, engine)?;
    job.update_metadata(metadata)?;
    job.commit(operation, parameters, vec![], vec![]).await
}
