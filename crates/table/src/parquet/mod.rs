//! Parquet, read and written a column chunk at a time, so that a chunk can also be copied.

mod assemble;
mod calendar;
mod chunks;
mod decode;
mod encode;
mod file;
mod flat;
mod footer;
mod layout;
mod scan;
mod statistics;
mod stream;
mod types;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

pub use self::assemble::{Assembler, Chunk};
pub use self::chunks::Chunks;
pub use self::decode::Selection;
pub use self::encode::ColumnEncoder;
pub use self::file::{Opening, ParquetFile, open_all};
pub use self::flat::{FlatEncoder, Indexed};
pub use self::layout::Layout;
pub use self::types::merged_schema;
use crate::{Description, Encoder, Error, Format, Read, Result};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Parquet {
    pub(crate) codec: Codec,
    pub(crate) row_group_rows: usize,
    pub(crate) row_group_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    #[default]
    Snappy,
    None,
    Gzip,
    Zstd,
    Lz4,
    Lz4Raw,
    Brotli,
}

impl Codec {
    /// Takes the names of `spark.sql.parquet.compression.codec`.
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "snappy" => Self::Snappy,
            "none" | "uncompressed" => Self::None,
            "gzip" => Self::Gzip,
            "zstd" => Self::Zstd,
            "lz4" => Self::Lz4,
            "lz4_raw" => Self::Lz4Raw,
            "brotli" => Self::Brotli,
            _ => {
                let message = format!(
                    "Parquet has no codec `{name}` here. Use snappy, zstd, gzip, lz4, lz4_raw, brotli or none."
                );
                return Err(Error::invalid(
                    "CODEC_NOT_AVAILABLE.WITH_AVAILABLE_CODECS_SUGGESTION",
                    message,
                ));
            }
        })
    }

    /// Its compression, and what Spark puts before `.parquet` in a file's name.
    fn parts(self) -> (Compression, &'static str) {
        match self {
            Self::Snappy => (Compression::SNAPPY, ".snappy"),
            Self::None => (Compression::UNCOMPRESSED, ""),
            Self::Gzip => (Compression::GZIP(Default::default()), ".gz"),
            Self::Zstd => (Compression::ZSTD(Default::default()), ".zstd"),
            Self::Lz4 => (Compression::LZ4, ".lz4hadoop"),
            Self::Lz4Raw => (Compression::LZ4_RAW, ".lz4raw"),
            Self::Brotli => (Compression::BROTLI(Default::default()), ".br"),
        }
    }

    fn compression(self) -> Compression {
        self.parts().0
    }
}

#[async_trait]
impl Format for Parquet {
    fn extension(&self) -> String {
        format!("{}.parquet", self.codec.parts().1)
    }

    fn description(&self) -> Description {
        Description::Parquet(*self)
    }

    fn is_splittable(&self) -> bool {
        true
    }

    async fn read(&self, read: Read) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        scan::scan(read).await
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let layout = Arc::new(Layout::new(schema, self.codec, |_| false)?);
        Ok(Box::new(stream::ParquetEncoder::new(*self, layout)?))
    }
}
