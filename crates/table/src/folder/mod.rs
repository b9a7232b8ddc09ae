//! Tables that are only a folder of files, with partition values in the names of subfolders.
//!
//! They share the scan and the write path with Delta tables. They have no log, so a write goes by
//! way of a hidden folder (`staging`).

pub(crate) mod contents;
mod globs;
mod listing;
mod partitions;
mod sink_log;
mod staging;
mod write;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{Schema, SchemaRef};
use bayou_parquet::{merged_schema, open_all};
use bayou_types::same_name;
use datafusion::catalog::TableProvider;

pub use self::contents::managed_files;
pub use self::globs::Glob;
pub use self::listing::{Folder, FolderFile};
pub use self::staging::finish_writes;
use crate::scan::{DataFile, Scan, partition_rows};
use crate::schema::Shape;
use crate::{Error, Format, Result};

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
        merged_schema(&open_all(&self.location, self.files.iter().map(|file| &file.meta)).await?)
    }
}

impl FolderTable {
    pub fn provider(&self, time_zone: Tz) -> Result<Arc<dyn TableProvider>> {
        let shape = self.shape()?;
        let files = self.data_files(&shape, time_zone)?;
        let location = self.folder.location.clone();
        Ok(Arc::new(Scan::of_folder(location, shape, files, self.format.clone(), time_zone)))
    }

    fn shape(&self) -> Result<Arc<Shape>> {
        Shape::new(self.schema.clone(), &self.partition_columns).map(Arc::new)
    }

    fn data_files(&self, shape: &Shape, time_zone: Tz) -> Result<Vec<DataFile>> {
        let files = &self.folder.files;
        let text = |file: usize, name: &str| {
            let FolderFile { meta, partition, .. } = &files[file];
            match partition.iter().find(|(found, _)| same_name(found, name)) {
                Some((_, value)) => Ok(value.as_deref()),
                None => Err(Error::invalid(
                    "CONFLICTING_PARTITION_COLUMN_NAMES",
                    format!(
                        "{} is in no folder for the partition column `{name}`.",
                        bayou_storage::shown(&meta.location)
                    ),
                )),
            }
        };
        let partitions = partition_rows(files.len(), text, shape, time_zone)?;
        let file = |(id, (file, partition)): (usize, (&FolderFile, _))| DataFile {
            id: id as u32,
            path: file.meta.location.clone(),
            size: file.meta.size,
            modified_millis: file.meta.last_modified.timestamp_millis(),
            partition,
            ..DataFile::default()
        };
        Ok(files.iter().zip(partitions).enumerate().map(file).collect())
    }
}
