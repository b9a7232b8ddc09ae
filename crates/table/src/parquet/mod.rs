//! Parquet, read and written a column chunk at a time, so that a chunk can also be copied.

mod assemble;
mod calendar;
mod encode;
mod file;
mod flat;
mod footer;
mod layout;
mod statistics;
mod stream;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use parquet::basic::Compression;

pub use self::assemble::{Assembler, Chunk};
pub use self::encode::ColumnEncoder;
pub use self::file::{Chunks, Opening, ParquetFile, open_all};
pub use self::flat::{FlatEncoder, Indexed};
pub use self::footer::merged_schema;
pub use self::layout::Layout;
use crate::{Encoder, Error, Format, Read, Result};

#[derive(Clone, Copy, Debug)]
pub struct Parquet {
    pub(crate) codec: Codec,
    pub(crate) row_group_rows: usize,
    pub(crate) row_group_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec {
    compression: Compression,
    /// What Spark puts before `.parquet` in a file's name.
    infix: &'static str,
}

impl Default for Codec {
    fn default() -> Self {
        Self { compression: Compression::SNAPPY, infix: ".snappy" }
    }
}

impl Codec {
    /// Takes the names of `spark.sql.parquet.compression.codec`.
    pub fn parse(name: &str) -> Result<Self> {
        let (compression, infix) = match name.to_ascii_lowercase().as_str() {
            "snappy" => return Ok(Self::default()),
            "none" | "uncompressed" => (Compression::UNCOMPRESSED, ""),
            "gzip" => (Compression::GZIP(Default::default()), ".gz"),
            "zstd" => (Compression::ZSTD(Default::default()), ".zstd"),
            "lz4" => (Compression::LZ4, ".lz4hadoop"),
            "lz4_raw" => (Compression::LZ4_RAW, ".lz4raw"),
            "brotli" => (Compression::BROTLI(Default::default()), ".br"),
            _ => {
                let message = format!(
                    "Parquet has no codec `{name}` here. Use snappy, zstd, gzip, lz4, lz4_raw, brotli or none."
                );
                return Err(Error::invalid(
                    "CODEC_NOT_AVAILABLE.WITH_AVAILABLE_CODECS_SUGGESTION",
                    message,
                ));
            }
        };
        Ok(Self { compression, infix })
    }
}

#[async_trait]
impl Format for Parquet {
    fn extension(&self) -> String {
        format!("{}.parquet", self.codec.infix)
    }

    fn is_splittable(&self) -> bool {
        true
    }

    async fn read(&self, read: Read) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        file::scan(read).await
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let layout = Arc::new(Layout::new(schema, self.codec, |_| false)?);
        Ok(Box::new(stream::ParquetEncoder::new(*self, layout)?))
    }
}
