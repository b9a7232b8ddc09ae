//! Tables that are only a folder of files, with partition values in the names of subfolders.
//!
//! They share the scan and the write path with Delta tables. They have no log, so a write is not
//! atomic: new files appear first, and replaced ones are deleted after.

mod listing;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use object_store::ObjectStoreExt;

pub(crate) use self::listing::parts;
pub use self::listing::{Folder, FolderFile};
use crate::parquet::{merged_schema, open_all};
use crate::scan::{DataFile, Scan, partition_rows};
use crate::schema::{Shape, same_name};
use crate::sink::{self, SinkExec};
use crate::write::{Destination, conform, evolve_for_insert, static_values};
use crate::{Engine, Error, Format, Insert, InsertMode, Result};

/// A folder's files, read as rows of a known schema.
#[derive(Clone, Debug)]
pub struct FolderTable {
    pub folder: Folder,
    /// Declared fields, the partition columns among them.
    pub schema: SchemaRef,
    pub partition_columns: Vec<String>,
    pub format: Arc<dyn Format>,
}

impl Folder {
    /// The columns of the Parquet files, without those that only the folders hold. Every footer
    /// is read, so that a column which only some files have is not lost.
    pub async fn parquet_schema(&self) -> Result<Schema> {
        merged_schema(&open_all(&self.location, &self.files).await?)
    }
}

impl FolderTable {
    pub fn provider(&self, time_zone: Tz) -> Result<Arc<dyn TableProvider>> {
        let shape = self.shape()?;
        let files = self.data_files(&shape, time_zone)?;
        let location = self.folder.location.clone();
        Ok(Arc::new(Scan::of_folder(location, shape, files, self.format.clone(), time_zone)))
    }

    /// Runs an INSERT. `name` is for messages.
    pub async fn insert(&self, name: &str, insert: Insert, engine: Engine<'_>) -> Result<()> {
        let Insert { mode, matching, partition, source } = insert;
        let shape = self.shape()?;
        if matches!(mode, InsertMode::ReplaceWhere(_)) {
            let message = format!("REPLACE WHERE needs a Delta table, and {name} is not one.");
            return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let constants = static_values(&partition, &shape, engine).await?;
        if evolve_for_insert(&source, &shape.declared, &matching, &constants, false)?.is_some() {
            let message = format!("The rows have columns or fields that {name} does not have.");
            return Err(Error::invalid(
                "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
                message,
            ));
        }
        let plan =
            conform(&source, &shape.declared, &matching, &constants, &Default::default(), engine)?
                .plan
                .build()?;
        let old = self.data_files(&shape, engine.options.time_zone)?;
        let location = self.folder.location.clone();
        let destination =
            Destination::new(location, shape.clone(), self.format.clone(), engine.options);
        let staged = destination.staged.clone();
        let rows = sink::input(&plan, false, engine).await?;
        let write = Arc::new(SinkExec::new(rows, Arc::new(destination)));
        let added = sink::run(vec![write], 1, &staged, engine).await?.added;
        if matches!(mode, InsertMode::Append) {
            return Ok(());
        }

        let dynamic = engine.options.dynamic_overwrite && constants.len() < shape.partition.len();
        let written =
            DataFile::of_adds(&added, &self.folder.location, &shape, engine.options.time_zone)?;
        let written: HashSet<&[ScalarValue]> =
            written.iter().map(|file| file.partition.as_slice()).collect();
        let is_named = |file: &DataFile| {
            let mut values = shape.partition.iter().zip(&file.partition);
            values.all(|(column, value)| {
                constants.iter().all(|c| c.column != *column || c.value == *value)
            })
        };
        for file in old.iter().filter(|file| {
            if dynamic { written.contains(file.partition.as_slice()) } else { is_named(file) }
        }) {
            self.folder.location.store().delete(&file.path).await?;
        }
        Ok(())
    }

    fn shape(&self) -> Result<Arc<Shape>> {
        Shape::new(self.schema.clone(), &self.partition_columns).map(Arc::new)
    }

    fn data_files(&self, shape: &Shape, time_zone: Tz) -> Result<Vec<DataFile>> {
        let files = &self.folder.files;
        let text = |file: usize, name: &str| {
            let FolderFile { meta, partition } = &files[file];
            match partition.iter().find(|(found, _)| same_name(found, name)) {
                Some((_, value)) => Ok(value.as_deref()),
                None => Err(Error::invalid(
                    "CONFLICTING_PARTITION_COLUMN_NAMES",
                    format!(
                        "/{} is in no folder for the partition column `{name}`.",
                        meta.location
                    ),
                )),
            }
        };
        let partitions = partition_rows(files.len(), text, shape, time_zone)?;
        let file = |(id, (file, partition)): (usize, (&FolderFile, _))| DataFile {
            id: id as u32,
            path: file.meta.location.clone(),
            size: file.meta.size,
            partition,
            ..DataFile::default()
        };
        Ok(files.iter().zip(partitions).enumerate().map(file).collect())
    }
}
