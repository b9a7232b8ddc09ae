//! Puts column chunks, new or copied, together into a file.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_storage::pages;
use bayou_types::{ColumnPath, LeafStats, schema};
use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use super::footer::Footer;
use super::types::SPARK_SCHEMA_KEY;
use super::{Chunks, FileLayout};
use crate::Result;

pub enum Chunk {
    Encoded(Chunks, ColumnCloseResult),
    Copied(Chunks, ColumnCloseResult),
}

pub struct Assembler {
    writer: SerializedFileWriter<Vec<u8>>,
    layout: Arc<FileLayout>,
    /// The `parquet` crate needs a page index on every chunk of a file or on none.
    page_index: bool,
    /// For each leaf, whether we encoded all of it, and so would have seen a NaN.
    all_encoded: Vec<bool>,
}

impl Assembler {
    pub fn new(layout: Arc<FileLayout>, page_index: bool) -> Result<Self> {
        // Without a version, Spark takes old dates for Julian ones or refuses them.
        let mut keys = vec![KeyValue::new("org.apache.spark.version".into(), "4.0.0".to_owned())];
        // To Parquet a variant is only a struct.
        if layout.schema.flattened_fields().iter().any(|it| schema::is_variant(it.data_type())) {
            keys.push(KeyValue::new(SPARK_SCHEMA_KEY.into(), schema::to_json(&layout.schema)));
        }
        let properties = Arc::new(layout.properties().set_key_value_metadata(Some(keys)).build());
        let writer =
            SerializedFileWriter::new(Vec::new(), layout.descriptor.root_schema_ptr(), properties)?;
        Ok(Self { writer, all_encoded: vec![true; layout.leaves.len()], layout, page_index })
    }

    /// Appends a row group, with a chunk for each leaf. Returns the bytes that are ready.
    pub fn append(&mut self, mut chunks: Vec<Chunk>) -> Result<Bytes> {
        let mut size = 0;
        for close in chunks.iter_mut().map(Chunk::close) {
            size += close.bytes_written as usize;
            if !self.page_index {
                (close.column_index, close.offset_index) = (None, None);
            }
        }
        self.writer.inner_mut().reserve(size + crate::limits::FOOTER_GUESS_BYTES);
        let mut group = self.writer.next_row_group()?;
        for (chunk, all_encoded) in chunks.into_iter().zip(&mut self.all_encoded) {
            match chunk {
                Chunk::Encoded(bytes, close) => group.append_column(&bytes, close)?,
                Chunk::Copied(bytes, close) => {
                    *all_encoded = false;
                    group.append_column(&bytes, close)?;
                }
            }
        }
        group.close()?;
        Ok(std::mem::take(self.writer.inner_mut()).into())
    }

    pub fn finish(mut self, indexed: &[ColumnPath]) -> Result<Finished> {
        let metadata = self.writer.finish()?;
        let bytes = std::mem::take(self.writer.inner_mut()).into();
        // A chunk in which we saw NaN has no bounds at all, so the rest can be believed.
        let footer = Footer {
            without_nan: self.all_encoded,
            ..Footer::new(metadata, &super::Opening::plain()?)?
        };
        let schema: &Schema = &self.layout.schema;
        Ok(Finished { bytes, statistics: footer.statistics(schema, indexed) })
    }
}

impl Chunk {
    /// A new chunk, whose pages lie in `pieces` and have no checksums yet.
    pub(crate) fn encoded(pieces: &[&[u8]], close: ColumnCloseResult) -> Result<Self> {
        let (bytes, close) = pages::with_checksums(pieces, close)?;
        Ok(Self::Encoded(Chunks::whole(bytes), close))
    }

    fn close(&mut self) -> &mut ColumnCloseResult {
        let (Self::Encoded(_, close) | Self::Copied(_, close)) = self;
        close
    }
}

/// The end of a new file.
#[derive(Default)]
pub struct Finished {
    /// The rest of the file.
    pub bytes: Bytes,
    /// Empty for formats that keep none.
    pub statistics: Vec<LeafStats>,
}
