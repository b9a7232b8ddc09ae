//! DROP FEATURE: clears the data files of a feature, so that the log can let go of it.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_log::schema::without_type_changes;
use bayou_log::{Mapping, Metadata};

use super::unset_properties;
use crate::commands::purge;
use crate::job::Job;
use crate::scan::Scan;
use crate::sink::{Outcome, SinkExec};
use crate::write::Destination;
use crate::{CommandContext, Result, Table};

pub async fn drop_feature(
    table: &Table,
    name: &str,
    truncate_history: bool,
    cx: CommandContext<'_>,
) -> Result<()> {
    let name = table.snapshot.check_droppable(name, truncate_history)?;
    let metadata = table.snapshot.metadata();
    let switch = match name {
        "deletionVectors" => Some("delta.enableDeletionVectors"),
        "typeWidening" | "typeWidening-preview" => Some("delta.enableTypeWidening"),
        "columnMapping" if metadata.mapping() != Mapping::None => Some("delta.columnMapping.mode"),
        _ => None,
    };
    if let Some(key) = switch.filter(|key| metadata.configuration.contains_key(*key)) {
        unset_properties(table, &[key.to_owned()], cx).await?;
    }
    if switch.is_some() && name != "columnMapping" {
        purge(&table.latest().await?, None, cx).await?;
    }
    if name.starts_with("typeWidening") {
        forget_type_changes(&table.latest().await?, cx).await?;
    }
    table.log.drop_feature(name, truncate_history).await?;
    Ok(())
}

async fn forget_type_changes(table: &Table, cx: CommandContext<'_>) -> Result<()> {
    let fields = without_type_changes(table.snapshot.schema().fields())?;
    if fields == *table.snapshot.schema().fields() {
        return Ok(());
    }
    let mut job = Job::begin(table, cx)?;
    job.transaction.adopt_metadata(job.metadata.with_schema(&Schema::new(fields)))?;
    job.record("UPDATE COLUMN METADATA", vec![], vec![], vec![]).await
}

/// Turns column mapping off, which takes writing every file again under the logical names.
pub async fn remove_mapping(
    table: &Table,
    mut metadata: Metadata,
    cx: CommandContext<'_>,
) -> Result<()> {
    metadata.configuration.remove("delta.columnMapping.mode");
    let old = Job::begin(table, cx)?;
    let mut job = Job::redefine(&table.log, Some(table.snapshot.clone()), metadata, cx)?;
    job.transaction.set_clustering(&table.snapshot.clustering_columns()?.unwrap_or_default())?;
    let removed = job.files(None).await?;
    let rows =
        Scan::of_files(&old, old.shape.with_row_ids(&old.metadata)?, old.data_files(&removed)?)
            .in_order()?;
    let destination =
        Destination { shape: job.shape.with_row_ids(&job.metadata)?, ..job.destination()? };
    let written = job.run(vec![SinkExec::over(rows, Arc::new(destination))?], 1).await?;
    let actions = Outcome { removed, ..written }.into_actions(table.log.now());
    job.commit("REMOVE COLUMN MAPPING", vec![], vec![], actions).await
}
