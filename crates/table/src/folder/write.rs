//! Writing to a folder. New files come first and old ones go after, so a failure loses nothing.

use std::collections::HashSet;
use std::sync::Arc;

use bayou_log::Add;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::FolderTable;
use crate::scan::DataFile;
use crate::schema::Shape;
use crate::sink::{self, SinkExec};
use crate::write::{Constant, Destination, conform, evolve_for_insert, static_values};
use crate::{Engine, Error, Insert, InsertMode, Matching, Result, Rows};

/// Scripts wait for this file, which Spark leaves in a folder that it has finished writing.
const SUCCESS: &str = "_SUCCESS";

impl FolderTable {
    /// Runs an INSERT. `name` is for messages.
    pub async fn insert(&self, name: &str, insert: Insert, engine: Engine<'_>) -> Result<()> {
        let Insert { mode, matching, partition, source } = insert;
        let (shape, zone) = (self.shape()?, engine.options.time_zone);
        if matches!(mode, InsertMode::ReplaceWhere(_)) {
            let message = format!("REPLACE WHERE needs a Delta table, and {name} is not one.");
            return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let constants = static_values(&partition, &shape, engine).await?;
        if evolve_for_insert(&source, &shape.declared, &matching, &constants, false)?.is_some() {
            let class = "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS";
            let message = format!("The rows have columns or fields that {name} does not have.");
            return Err(Error::invalid(class, message));
        }
        let old = self.data_files(&shape, zone)?;
        let plan = conformed(&source, &shape, &matching, &constants, engine)?;
        let added = self.write(&plan, &shape, engine).await?;
        if matches!(mode, InsertMode::Append) {
            return Ok(());
        }

        let dynamic = engine.options.dynamic_overwrite && constants.len() < shape.partition.len();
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
        self.delete(old.iter().filter(is_replaced).map(|file| file.path.clone()).collect()).await
    }

    /// `DataFrameWriter.save`. The files that are there need have nothing in common with the rows.
    pub async fn save(&self, rows: &Rows, overwrite: bool, engine: Engine<'_>) -> Result<()> {
        let (shape, location) = (self.shape()?, &self.folder.location);
        let plan = conformed(rows, &shape, &Matching::ByName, &[], engine)?;
        let added = self.write(&plan, &shape, engine).await?;
        if added.is_empty() && shape.partition.is_empty() {
            self.write_empty_file(&shape).await?;
        }
        if overwrite {
            let dynamic = engine.options.dynamic_overwrite && !shape.partition.is_empty();
            let written = added.iter().map(|add| Ok(location.resolve(&add.path)?.parent()));
            let written: HashSet<_> = written.collect::<Result<_>>()?;
            let old = self.folder.files.iter().map(|file| file.meta.location.clone());
            self.delete(old.filter(|path| !dynamic || written.contains(&path.parent())).collect())
                .await?;
        }
        location.store().put(location.child(SUCCESS).root(), Bytes::new().into()).await?;
        Ok(())
    }

    async fn write(
        &self,
        plan: &LogicalPlan,
        shape: &Arc<Shape>,
        engine: Engine<'_>,
    ) -> Result<Vec<Add>> {
        let (location, format) = (self.folder.location.clone(), self.format.clone());
        let destination = Destination::new(location, shape.clone(), format, engine.options);
        let staged = destination.staged.clone();
        // With no log to leave them out, the files of a cancelled write would be read as rows.
        let cancelled = staged.clone();
        let unfinished = engine.cleanups.on_drop(async move { cancelled.discard().await });
        let rows = sink::input(plan, false, engine).await?;
        let write = Arc::new(SinkExec::new(rows, Arc::new(destination)));
        let outcome = sink::run(vec![write], 1, &staged, engine).await;
        unfinished.dismiss();
        Ok(outcome?.added)
    }

    /// A folder has only its files to tell a reader its columns.
    async fn write_empty_file(&self, shape: &Shape) -> Result<()> {
        let name = format!("part-00000-{}-c000{}", uuid::Uuid::new_v4(), self.format.extension());
        let bytes = self.format.encoder(&shape.plain)?.finish(&[]).await?.bytes;
        let file = self.folder.location.child(&name);
        file.store().put(file.root(), bytes.into()).await?;
        Ok(())
    }

    /// Runs as a task of its own: cancelled halfway, it would leave old rows among the new.
    async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let location = self.folder.location.clone();
        let task = tokio::spawn(async move {
            location.delete(paths).await?;
            Ok(location.remove_empty_folders().await?)
        });
        task.await?
    }
}

fn conformed(
    rows: &Rows,
    shape: &Shape,
    matching: &Matching,
    constants: &[Constant],
    engine: Engine<'_>,
) -> Result<LogicalPlan> {
    let rows = conform(rows, &shape.declared, matching, constants, &Default::default(), engine)?;
    Ok(rows.plan.build()?)
}
