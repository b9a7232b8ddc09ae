//! ALTER TABLE and COMMENT ON TABLE.

mod columns;
mod constraints;
mod features;
mod paths;

use std::collections::BTreeMap;

use bayou_log::properties::canonical_name;
use bayou_log::{Mapping, Metadata};
use bayou_spark::plan::{Alteration, Constraint};
use bayou_types::{ColumnPath, Name};
use serde_json::json;

use crate::job::{Job, Parameters};
use crate::{CommandContext, Error, Result, Table};

pub async fn alter(table: &Table, change: &Alteration, cx: CommandContext<'_>) -> Result<()> {
    match change {
        Alteration::AddColumns(new) => columns::add_columns(table, new, cx).await,
        Alteration::SetProperties(pairs) => set_properties(table, pairs, cx).await,
        Alteration::UnsetProperties { keys, .. } => unset_properties(table, keys, cx).await,
        Alteration::RenameColumn { column, name } => {
            columns::rename_column(table, &column.0, name, cx).await
        }
        Alteration::DropColumns { columns, if_exists } => {
            columns::drop_columns(table, &Name::paths(columns), *if_exists, cx).await
        }
        Alteration::ChangeColumns(changes) => columns::change_columns(table, changes, cx).await,
        Alteration::AddConstraint(Constraint { name, condition }) => {
            constraints::add_constraint(table, name, condition, cx).await
        }
        Alteration::DropConstraint { name, if_exists } => {
            constraints::drop_constraint(table, name, *if_exists, cx).await
        }
        Alteration::ClusterBy(columns) => cluster_by(table, &Name::paths(columns), cx).await,
        Alteration::DropFeature { name, truncate_history } => {
            features::drop_feature(table, name, *truncate_history, cx).await
        }
    }
}

async fn set_properties(
    table: &Table,
    properties: &[(String, String)],
    cx: CommandContext<'_>,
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
    commit(table, metadata, "SET TBLPROPERTIES", vec![("properties", logged.into())], cx).await
}

/// A key that is not set is passed over, as in Spark 4.
async fn unset_properties(table: &Table, keys: &[String], cx: CommandContext<'_>) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    metadata
        .configuration
        .retain(|old, _| !keys.iter().any(|key| canonical_name(old) == canonical_name(key)));
    metadata.description.take_if(|_| keys.iter().any(|key| key == "comment"));
    let parameters =
        vec![("properties", json!(keys).to_string().into()), ("ifExists", true.into())];
    commit(table, metadata, "UNSET TBLPROPERTIES", parameters, cx).await
}

/// Changes the columns that the next OPTIMIZE clusters by. No column is `CLUSTER BY NONE`.
async fn cluster_by(table: &Table, columns: &[ColumnPath], cx: CommandContext<'_>) -> Result<()> {
    let mut job = Job::begin(table, cx)?;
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
    cx: CommandContext<'_>,
) -> Result<()> {
    if table.snapshot.metadata().mapping() != Mapping::None && metadata.mapping() == Mapping::None {
        return features::remove_mapping(table, metadata, cx).await;
    }
    let mut job = Job::begin(table, cx)?;
    job.update_metadata(metadata)?;
    job.commit(operation, parameters, vec![], vec![]).await
}
