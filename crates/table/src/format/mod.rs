//! What the scan and the write path ask of a file format.

mod binary;
mod files;
mod sequential;
mod text;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_parquet::{
    FieldNames, FileLayout, Finished, Opening, PageFilter, Parquet, ParquetEncoder, ParquetFile,
    ReadAhead, RowFilters, RowGroupScan,
};
use bayou_storage::{Immutable, Location};
use bayou_types::ColumnPath;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::path::Path;

use crate::Result;
use crate::scan::Pruner;

pub use self::files::{Description, FileFormat, FileKind};

#[async_trait]
pub trait Format: Debug + Send + Sync {
    /// How the names of new files end, such as `.csv.gz`.
    fn extension(&self) -> String;

    /// What another process needs to read and write the same way.
    fn description(&self) -> Description;

    /// Whether [`Format::read`] honours [`FileRead::share`]. If not, it is always the whole file.
    fn is_splittable(&self) -> bool {
        false
    }

    /// Whether [`Format::read`] applies the filters of a [`FileRead`], and reads only those fields
    /// of a struct that its schema has.
    fn is_columnar(&self) -> bool {
        false
    }

    /// Batches with the projected columns, in the projection's order. There may be no column.
    async fn read(&self, read: FileRead) -> Result<BoxStream<'static, Result<RecordBatch>>>;

    /// Starts a file with these plain columns.
    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>>;
}

/// A request for the rows of one file.
pub struct FileRead {
    /// Any folder of the file's store.
    pub location: Location,
    pub path: Path,
    pub url: String,
    pub size: u64,
    pub modified_millis: i64,
    /// The table's plain columns, without the partition columns.
    pub schema: SchemaRef,
    pub projection: Vec<usize>,
    /// The bytes of the file whose rows are wanted; other tasks read the rest.
    pub share: Range<u64>,
    /// The most rows for a batch, which are fewer under a low memory limit.
    pub batch_rows: usize,
    /// The session's.
    pub time_zone: Tz,
    pub(crate) field_names: Option<FieldNames>,
    pub(crate) pruner: Option<Arc<Pruner>>,
    pub(crate) filters: Option<RowFilters>,
    /// Asks for a last column with each row's position in the file.
    pub(crate) positions: bool,
    pub(crate) ahead: Option<Arc<ReadAhead>>,
    pub(crate) immutable: Option<Immutable>,
}

/// Turns batches into the bytes of one file.
#[async_trait]
pub trait Encoder: Send {
    /// Returns the bytes that are ready to be stored, which may be none.
    async fn write(&mut self, batch: RecordBatch) -> Result<Vec<Bytes>>;

    /// Ends the file. `indexed` names the columns that the log wants statistics for.
    async fn finish(self: Box<Self>, indexed: &[ColumnPath]) -> Result<Finished>;
}

#[async_trait]
impl Format for Parquet {
    fn extension(&self) -> String {
        self.extension()
    }

    fn description(&self) -> Description {
        Description::Parquet(*self)
    }

    fn is_splittable(&self) -> bool {
        true
    }

    fn is_columnar(&self) -> bool {
        true
    }

    async fn read(&self, read: FileRead) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let FileRead {
            location,
            path,
            size,
            share,
            batch_rows,
            time_zone,
            field_names,
            positions,
            filters,
            ahead,
            immutable,
            ..
        } = read;
        let page_index = read.pruner.is_some() || share.start > 0 || share.end < size;
        let opening = Opening { time_zone, field_names, page_index, immutable };
        let pruner =
            read.pruner.map(|test| Arc::new(PageFilter { columns: test.columns.clone(), test }));
        let schema = Arc::new(read.schema.project(&read.projection)?);
        let file = ParquetFile::open(location.store().clone(), path, size, opening).await?;
        file.scan(RowGroupScan { schema, share, batch_rows, pruner, filters, positions, ahead })
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let layout = Arc::new(FileLayout::new(schema, self.codec, |_| false)?);
        Ok(Box::new(ParquetEncoder::new(*self, layout)?))
    }
}

#[async_trait]
impl Encoder for ParquetEncoder {
    async fn write(&mut self, batch: RecordBatch) -> Result<Vec<Bytes>> {
        self.write(batch).await
    }

    async fn finish(self: Box<Self>, indexed: &[ColumnPath]) -> Result<Finished> {
        (*self).finish(indexed).await
    }
}
