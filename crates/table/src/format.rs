//! What the scan and the write path ask of a file format.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_types::{ColumnPath, LeafStats};
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::ObjectStore;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::scan::Pruner;
use crate::{Parquet, Result};

#[async_trait]
pub trait Format: Debug + Send + Sync {
    /// How the names of new files end, such as `.csv.gz`.
    fn extension(&self) -> String;

    /// What another process needs to read and write the same way.
    fn description(&self) -> Description;

    /// Whether [`Format::read`] honours [`Read::share`]. If not, it is always the whole file.
    fn is_splittable(&self) -> bool {
        false
    }

    /// Batches with the projected columns, in the projection's order. There may be no column.
    async fn read(&self, read: Read) -> Result<BoxStream<'static, Result<RecordBatch>>>;

    /// Starts a file with these plain columns.
    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>>;
}

#[derive(Serialize, Deserialize)]
pub enum Description {
    Parquet(Parquet),
    /// Of a format that another crate defines.
    Foreign(String),
}

/// A request for the rows of one file.
pub struct Read {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
    pub url: String,
    pub size: u64,
    pub modified_millis: i64,
    /// The table's plain columns, without the partition columns.
    pub schema: SchemaRef,
    pub projection: Vec<usize>,
    /// The bytes of the file whose rows are wanted; other streams read the rest.
    pub share: Range<u64>,
    /// The most rows for a batch, which are fewer under a low memory limit.
    pub batch_rows: usize,
    /// The session's.
    pub time_zone: Tz,
    pub(crate) field_names: Option<crate::schema::FieldNames>,
    pub(crate) pruner: Option<Arc<Pruner>>,
    /// Asks for a last column with each row's position in the file.
    pub(crate) positions: bool,
}

/// Turns batches into the bytes of one file.
#[async_trait]
pub trait Encoder: Send {
    /// Returns the bytes that are ready to be stored, which may be none.
    async fn write(&mut self, batch: RecordBatch) -> Result<Bytes>;

    /// Ends the file. `indexed` names the columns that the log wants statistics for.
    async fn finish(self: Box<Self>, indexed: &[ColumnPath]) -> Result<Finished>;
}

#[derive(Default)]
pub struct Finished {
    /// The rest of the file.
    pub bytes: Bytes,
    /// Empty for formats that keep none.
    pub statistics: Vec<LeafStats>,
}
