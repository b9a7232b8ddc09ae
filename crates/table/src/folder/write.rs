//! Writing to a folder. Old files go only once all the new ones are stored.

use std::collections::HashSet;
use std::sync::Arc;

use bayou_log::Add;
use bayou_spark::plan::{InsertColumns, InsertMode};
use bayou_storage::{Location, shown};
use bytes::Bytes;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::contents::{SUCCESS, is_data_file, is_part_file};
use super::staging::Staging;
use super::{FolderFile, FolderTable};
use crate::scan::DataFile;
use crate::schema::Shape;
use crate::sink::{self, SinkExec};
use crate::write::{Constant, Destination, conform, evolve_for_insert, static_values};
use crate::{CommandContext, Error, InputRows, Insertion, Result};

impl FolderTable {
    /// Runs an INSERT. `name` is for messages.
    pub async fn insert(
        &self,
        name: &str,
        insert: Insertion,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        let Insertion { mode, matching, partition, source } = insert;
        let (shape, zone) = (self.shape()?, cx.options.time_zone);
        if matches!(mode, InsertMode::ReplaceWhere(_)) {
            let message = format!("REPLACE WHERE needs a Delta table, and {name} is not one.");
            return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let constants = static_values(&partition, &shape, cx).await?;
        if evolve_for_insert(&source, &shape.declared, &matching, &constants, false)?.is_some() {
            let class = "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS";
            let message = format!("The rows have columns or fields that {name} does not have.");
            return Err(Error::invalid(class, message));
        }
        let old = self.data_files(&shape, zone)?;
        let plan = conformed(&source, &shape, &matching, &constants, cx)?;
        let overwrites = !matches!(mode, InsertMode::Append);
        let staging = self.staging(overwrites)?;
        let added = self.write(&plan, &shape, staging.as_ref(), cx).await?;

        let dynamic = cx.options.dynamic_overwrite && constants.len() < shape.partition.len();
        let written = DataFile::of_adds(&added, &self.folder.location, &shape, zone)?;
        let written: HashSet<&[ScalarValue]> =
            written.iter().map(|file| file.partition.as_slice()).collect();
        let is_replaced = |file: &&DataFile| {
            if dynamic {
                return written.contains(file.partition.as_slice());
            }
            shape.partition.iter().zip(&file.partition).all(|(column, value)| {
                constants.iter().all(|given| given.column != *column || given.value == *value)
            })
        };
        let old = old.iter().filter(|_| overwrites).filter(is_replaced);
        publish(staging, old.map(|file| file.path.clone()).collect()).await
    }

    /// `DataFrameWriter.save`. The files that are there need have nothing in common with the rows.
    pub async fn save(
        &self,
        rows: &InputRows,
        overwrite: bool,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        let (shape, location) = (self.shape()?, &self.folder.location);
        let plan = conformed(rows, &shape, &InsertColumns::ByName, &[], cx)?;
        let staging = self.staging(overwrite)?;
        let added = self.write(&plan, &shape, staging.as_ref(), cx).await?;
        if added.is_empty() && shape.partition.is_empty() {
            self.write_empty_file(&shape, staging.as_ref()).await?;
        }
        let dynamic = cx.options.dynamic_overwrite && !shape.partition.is_empty();
        let written = added.iter().map(|add| Ok(location.resolve(&add.path)?.parent()));
        let written: HashSet<_> = written.collect::<Result<_>>()?;
        let old = self.folder.files.iter().filter(|_| overwrite).map(|it| it.meta.location.clone());
        publish(staging, old.filter(|it| !dynamic || written.contains(&it.parent())).collect())
            .await?;
        location.store().put(location.child(SUCCESS).root(), Bytes::new().into()).await?;
        Ok(())
    }

    /// A cloud can only move a file by copying it, so there new rows that replace none go straight in.
    fn staging(&self, overwrites: bool) -> Result<Option<Staging>> {
        let (location, files) = (&self.folder.location, &self.folder.files);
        let is_own = |file: &&FolderFile| {
            let name = file.meta.location.filename().unwrap_or_default();
            match self.folder.is_listed {
                true => is_data_file(name),
                false => is_part_file(name) && !file.is_in_subfolder,
            }
        };
        if let Some(other) = files.iter().find(|file| overwrites && !is_own(file)) {
            let message = format!(
                "Overwriting {location} would delete {}, which is not a part of a data set there. \
                 Move or delete that file, or choose another folder.",
                shown(&other.meta.location)
            );
            return Err(Error::invalid("UNSUPPORTED_OVERWRITE.PATH", message));
        }
        let is_staged = location.local_path().is_some() || (overwrites && !files.is_empty());
        Ok(is_staged.then(|| Staging::new(location)))
    }

    fn target(&self, staging: Option<&Staging>) -> Location {
        staging.map_or_else(|| self.folder.location.clone(), Staging::location)
    }

    async fn write(
        &self,
        plan: &LogicalPlan,
        shape: &Arc<Shape>,
        staging: Option<&Staging>,
        cx: CommandContext<'_>,
    ) -> Result<Vec<Add>> {
        let (location, format) = (self.target(staging), self.format.clone());
        let destination = Destination::new(location, shape.clone(), format, cx.options);
        let staged = destination.staged.clone();
        let (files, staging) = (staged.clone(), staging.cloned());
        let unfinished = cx.cleanups.on_drop(async move {
            files.discard().await;
            if let Some(staging) = staging {
                staging.tidy().await;
            }
        });
        let rows = sink::input(plan, false, cx).await?;
        let write = SinkExec::over(rows, Arc::new(destination))?;
        let outcome = sink::run(vec![write], 1, &staged, cx).await?;
        unfinished.dismiss();
        Ok(outcome.added)
    }

    /// A folder has only its files to tell a reader its columns.
    async fn write_empty_file(&self, shape: &Shape, staging: Option<&Staging>) -> Result<()> {
        let name = format!("part-00000-{}-c000{}", uuid::Uuid::new_v4(), self.format.extension());
        let bytes = self.format.encoder(&shape.plain)?.finish(&[]).await?.bytes;
        let file = self.target(staging).child(&name);
        file.store().put(file.root(), bytes.into_iter().collect()).await?;
        Ok(())
    }
}

/// Runs as a task of its own, so that a cancelled statement still sees it through.
async fn publish(staging: Option<Staging>, old: Vec<Path>) -> Result<()> {
    let Some(staging) = staging else { return Ok(()) };
    tokio::spawn(async move { staging.publish(&old).await }).await?
}

fn conformed(
    rows: &InputRows,
    shape: &Shape,
    matching: &InsertColumns,
    constants: &[Constant],
    cx: CommandContext<'_>,
) -> Result<LogicalPlan> {
    let rows = conform(rows, &shape.declared, matching, constants, &Default::default(), cx)?;
    Ok(rows.plan.build()?)
}
