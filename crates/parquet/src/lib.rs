//! Parquet, read and written a column chunk at a time, so that a chunk can also be copied.
//!
//! A [`ParquetFile`] fetches and decodes the chunks of a row group. An [`Assembler`] makes a file of
//! chunks, which come from a [`ColumnEncoder`] or from another file. Most columns have an encoder of our
//! own, and flat ones two decoders (`flat`). All others go through the `parquet` crate's.

mod adapt;
mod ahead;
mod assemble;
mod calendar;
mod chunks;
mod decode;
mod encode;
mod file;
mod filtered;
mod flat;
mod footer;
mod layout;
pub mod limits;
mod roots;
mod scan;
mod statistics;
mod stream;
mod types;

use bayou_types::{Error, Result};
use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

pub use self::adapt::{adapt, relabel};
pub use self::ahead::ReadAhead;
pub use self::assemble::{Assembler, Chunk, Finished};
pub use self::chunks::Chunks;
pub use self::decode::Selection;
pub use self::encode::ColumnEncoder;
pub use self::file::{FieldNames, Opening, ParquetFile, open_all};
pub use self::filtered::{RowFilter, RowFilters};
pub use self::flat::{FlatEncoder, Indexed};
pub use self::layout::FileLayout;
pub use self::scan::RowGroupScan;
pub use self::statistics::PageFilter;
pub use self::stream::ParquetEncoder;
pub use self::types::merged_schema;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Parquet {
    pub codec: Codec,
    pub row_group_rows: usize,
    pub row_group_bytes: usize,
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

impl Parquet {
    /// How the names of new files end, such as `.snappy.parquet`.
    pub fn extension(&self) -> String {
        format!("{}.parquet", self.codec.parts().1)
    }
}
