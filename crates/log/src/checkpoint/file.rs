//! One Parquet file of a checkpoint, which several threads read at once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use bayou_storage::Location;
use bayou_storage::pages::{Header, verify_body};
use bayou_types::schema;
use bytes::{Buf, Bytes};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStoreExt};
use parking_lot::{Mutex, MutexGuard};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::{Error, Result, limits};

pub(super) struct ParquetFile {
    path: Path,
    content: Content,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Either way the content outlives the file's name, so log clean-up cannot break a snapshot.
    pub async fn open(table: &Location, path: Path) -> Result<Arc<Self>> {
        let reply = table.store().get(&path).await?;
        let length = reply.meta.size;
        let content = match reply.payload {
            GetResultPayload::File(file, _) if length > limits::CHECKPOINT_IN_MEMORY_BYTES => {
                Content::Open(Arc::new(file), length)
            }
            _ => Content::Whole(reply.bytes().await?),
        };
        let footer = read_footer(&content)
            .map_err(|cause| super::damaged(&bayou_storage::shown(&path), cause))?;
        Ok(Arc::new(Self { path, content, footer }))
    }

    pub fn damaged(&self, cause: Error) -> Error {
        super::damaged(&bayou_storage::shown(&self.path), cause.message)
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.footer.metadata().row_groups()
    }

    /// The leaves at or below any of `paths`.
    pub fn leaves(&self, paths: &[&[&str]]) -> Vec<usize> {
        let is_below = |leaf: &[String], path: &[&str]| {
            leaf.get(..path.len()).is_some_and(|start| start == path)
        };
        let leaves = self.footer.parquet_schema().columns().iter().enumerate();
        let leaves =
            leaves.filter(|(_, leaf)| paths.iter().any(|path| is_below(leaf.path().parts(), path)));
        leaves.map(|(index, _)| index).collect()
    }

    pub fn mask(&self, paths: &[&[&str]]) -> ProjectionMask {
        ProjectionMask::leaves(self.footer.parquet_schema(), self.leaves(paths))
    }

    /// The row groups that may have a value in `leaf`.
    pub fn groups_with(&self, leaf: &[&str]) -> Vec<usize> {
        (0..self.groups().len()).filter(|group| self.may_have(*group, leaf)).collect()
    }

    pub fn may_have(&self, group: usize, leaf: &[&str]) -> bool {
        let chunk = self
            .leaves(&[leaf])
            .first()
            .and_then(|leaf| self.groups().get(group)?.columns().get(*leaf));
        chunk.is_some_and(|chunk| {
            chunk.statistics().and_then(|stats| stats.null_count_opt())
                != chunk.num_values().try_into().ok()
        })
    }

    pub fn reader(&self, paths: &[&[&str]]) -> ParquetRecordBatchReaderBuilder<Verified> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            Verified { content: self.content.clone(), checksums: Mutex::default() },
            self.footer.clone(),
        )
        .with_projection(self.mask(paths))
    }
}

/// Takes types from Parquet alone, whatever Arrow types the writer had. INT96 statistics are read
/// as microseconds, because the default of nanoseconds wraps around outside 1677 to 2262.
fn read_footer(content: &Content) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load(content, options.clone())?;
    if footer.parquet_schema().columns().iter().all(|leaf| leaf.physical_type() != Type::INT96) {
        return Ok(footer);
    }
    let schema = Arc::new(Schema::new(in_microseconds(footer.schema().fields())));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options.with_schema(schema))
}

fn in_microseconds(fields: &Fields) -> Fields {
    let convert = |field: &Field| match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(in_microseconds(fields)),
        DataType::Timestamp(TimeUnit::Nanosecond, None) => schema::timestamp(),
        other => other.clone(),
    };
    fields.iter().map(|field| field.as_ref().clone().with_data_type(convert(field))).collect()
}

/// Parquet's own reader for a `File` seeks, so threads cannot share it.
#[derive(Clone)]
enum Content {
    Whole(Bytes),
    Open(Arc<File>, u64),
}

impl Length for Content {
    fn len(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Open(_, length) => *length,
        }
    }
}

impl ChunkReader for Content {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self {
            Self::Whole(_) => {
                Box::new(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
            }
            Self::Open(file, _) => {
                Box::new(BufReader::new(Cursor { file: file.clone(), at: start }))
            }
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".into()));
        }
        match self {
            Self::Whole(bytes) => bytes.get_bytes(start, length),
            Self::Open(file, _) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start)?;
                Ok(bytes.into())
            }
        }
    }
}

/// Checks each page that is read. The decoder streams a page's header, and then asks for its body.
pub(super) struct Verified {
    content: Content,
    /// By the offset of the body.
    checksums: Mutex<HashMap<u64, u32>>,
}

impl Verified {
    fn checksums(&self) -> MutexGuard<'_, HashMap<u64, u32>> {
        self.checksums.lock()
    }
}

impl Length for Verified {
    fn len(&self) -> u64 {
        self.content.len()
    }
}

impl ChunkReader for Verified {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        const LONGEST_HEADER: u64 = 8 << 10;
        let length = self.len().saturating_sub(start).min(LONGEST_HEADER);
        let head = self.content.get_bytes(start, length as usize)?;
        if let Some(Header { checksum: Some(checksum), length, .. }) = Header::parse(&head) {
            self.checksums().insert(start + length as u64, checksum);
        }
        Ok(Box::new(head.reader().chain(self.content.get_read(start + length)?)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let (body, checksum) =
            (self.content.get_bytes(start, length)?, self.checksums().remove(&start));
        verify_body(&body, checksum).map(|()| body)
    }
}

struct Cursor {
    file: Arc<File>,
    at: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.at)?;
        self.at += count as u64;
        Ok(count)
    }
}
