//! Puts column chunks, new or copied, together into a file.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_log::ColumnPath;
use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedFileWriter;

use super::footer::Footer;
use super::{Chunks, Layout};
use crate::{Finished, Result};

pub enum Chunk {
    Encoded(ArrowColumnChunk),
    /// From our own encoder for flat columns.
    Flat(Chunks, ColumnCloseResult),
    Copied(Chunks, ColumnCloseResult),
}

pub struct Assembler {
    writer: SerializedFileWriter<Vec<u8>>,
    layout: Arc<Layout>,
    /// The `parquet` crate needs a page index on every chunk of a file or on none.
    page_index: bool,
    /// For each leaf, whether we encoded all of it, and so would have seen a NaN.
    all_encoded: Vec<bool>,
}

impl Assembler {
    pub fn new(layout: Arc<Layout>, page_index: bool) -> Result<Self> {
        let properties = Arc::new(layout.properties().build());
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
                Chunk::Encoded(chunk) => chunk.append_to_row_group(&mut group)?,
                Chunk::Flat(bytes, close) => group.append_column(&bytes, close)?,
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
    fn close(&mut self) -> &mut ColumnCloseResult {
        match self {
            Self::Encoded(chunk) => chunk.close_mut(),
            Self::Flat(_, close) | Self::Copied(_, close) => close,
        }
    }
}
