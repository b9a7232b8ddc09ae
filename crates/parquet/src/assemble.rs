//! Puts column chunks, new or copied, together into a file.

use std::io;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_types::{ColumnPath, LeafStats, schema};
use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;

use super::footer::Footer;
use super::types::SPARK_SCHEMA_KEY;
use super::{Chunks, FileLayout};
use crate::Result;

pub struct Chunk {
    /// Whole pages.
    pieces: Vec<Bytes>,
    close: ColumnCloseResult,
    pub is_copied: bool,
}

pub struct Assembler {
    /// It is told of each chunk, to make the footer, and never sees the chunk's bytes.
    writer: SerializedFileWriter<Margins>,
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
        let writer = SerializedFileWriter::new(
            Margins(Some(Vec::new())),
            layout.descriptor.root_schema_ptr(),
            properties,
        )?;
        Ok(Self { writer, all_encoded: vec![true; layout.leaves.len()], layout, page_index })
    }

    /// Appends a row group, with a chunk for each leaf. Returns the bytes that are ready.
    pub fn append(&mut self, chunks: Vec<Chunk>) -> Result<Vec<Bytes>> {
        self.writer.flush()?;
        let mut pieces = Vec::from_iter(self.writer.inner_mut().0.take().map(Bytes::from));
        let mut group = self.writer.next_row_group()?;
        for (mut chunk, all_encoded) in chunks.into_iter().zip(&mut self.all_encoded) {
            if !self.page_index {
                (chunk.close.column_index, chunk.close.offset_index) = (None, None);
            }
            *all_encoded &= !chunk.is_copied;
            pieces.extend(chunk.pieces);
            group.append_column(&Unread, chunk.close)?;
        }
        group.close()?;
        self.writer.flush()?;
        Ok(pieces)
    }

    pub fn finish(mut self, indexed: &[ColumnPath]) -> Result<Finished> {
        self.writer.inner_mut().0.get_or_insert_default();
        let metadata = self.writer.finish()?;
        let bytes = Vec::from_iter(self.writer.inner_mut().0.take().map(Bytes::from));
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
    pub(crate) fn encoded(pieces: Vec<Bytes>, close: ColumnCloseResult) -> Self {
        Self { pieces, close, is_copied: false }
    }

    /// The chunk of another file that `close` describes.
    pub fn copied(fetched: &Chunks, close: ColumnCloseResult) -> Result<Self> {
        let (start, length) = close.metadata.byte_range();
        Ok(Self {
            pieces: vec![fetched.get_bytes(start, length as usize)?],
            close,
            is_copied: true,
        })
    }
}

/// What comes before the first row group or after the last. In between there is none, and what is
/// written is dropped.
struct Margins(Option<Vec<u8>>);

impl io::Write for Margins {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.iter_mut().for_each(|kept| kept.extend_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Stands for the bytes of any chunk.
struct Unread;

impl io::Read for Unread {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(buffer.len())
    }
}

impl Length for Unread {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Unread {
    type T = Self;

    fn get_read(&self, _: u64) -> parquet::errors::Result<Self> {
        Ok(Self)
    }

    fn get_bytes(&self, _: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(vec![0; length].into())
    }
}

/// The end of a new file.
#[derive(Default)]
pub struct Finished {
    /// The rest of the file.
    pub bytes: Vec<Bytes>,
    /// Empty for formats that keep none.
    pub statistics: Vec<LeafStats>,
}
