//! Runs a [`TextFormat`] on stored files, a batch at a time, on threads that may block.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use bayou_parquet::Finished;
use bayou_spark::text::{Batches, Lines, TextFormat, TextOptions, Unparsed};
use bayou_types::ColumnPath;
use bytes::Bytes;
use encoding_rs::UTF_8;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::{Encoder, FileRead, Format};
use crate::folder::Folder;
use crate::format::Description;
use crate::limits::READ_BYTES;
use crate::{Error, Result};

/// How many batches of one file have their values parsed at the same time.
const PARSED_AT_ONCE: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Text(pub Arc<dyn TextFormat>, pub Description);

impl Text {
    pub async fn infer(&self, folder: &Folder) -> Result<Schema> {
        let (format, store) = (Arc::clone(&self.0), Arc::clone(folder.location.store()));
        let (files, shared) = (folder.files.clone().into_iter(), format.shared().clone());
        let mut files = files.map(move |it| open(&store, it.meta.location, it.meta.size, &shared));
        spawn_blocking(move || format.infer(&mut files)).await?
    }
}

#[async_trait]
impl Format for Text {
    fn extension(&self) -> String {
        let shared = self.0.shared();
        format!(".{}{}", shared.extension, if shared.gzip { ".gz" } else { "" })
    }

    fn description(&self) -> Description {
        self.1.clone()
    }

    async fn read(&self, read: FileRead) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let format = Arc::clone(&self.0);
        let wanted = Arc::new(read.schema.project(&read.projection)?);
        let start = move || {
            let lines = open(&read.store, read.path, read.size, format.shared())?;
            format.read(lines, &read.schema, wanted)
        };
        let batches = spawn_blocking(start).await??;
        let next = |mut batches: Batches| async move {
            let (batch, batches) = spawn_blocking(move || (batches.next(), batches)).await?;
            Ok(batch.transpose()?.map(|batch| (batch, batches)))
        };
        // Records are found in order, since only that tells where a quoted value ends.
        let parse = |found: Result<Unparsed>| async move { spawn_blocking(found?).await? };
        Ok(stream::try_unfold(batches, next).map(parse).buffered(PARSED_AT_ONCE).boxed())
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        if self.0.shared().encoding != UTF_8 {
            let message = "New files are written as UTF-8 only. Leave out the option encoding.";
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.OPTION", message));
        }
        let gzip = self.0.shared().gzip.then(|| GzEncoder::new(Vec::new(), Compression::default()));
        Ok(Box::new(TextEncoder {
            header: self.0.header(schema),
            format: Arc::clone(&self.0),
            gzip,
        }))
    }
}

fn open(
    store: &Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    shared: &TextOptions,
) -> Result<Lines> {
    let (name, store, runtime) =
        (bayou_storage::shown(&path), Arc::clone(store), Handle::current());
    let file = StoredFile { store, path, size, at: 0, runtime };
    let own_end = shared.line_end.parse().ok().filter(|end| !matches!(end, '\n' | '\r'));
    let source = {
        let name = name.clone();
        move || unpacked(file.clone(), &name)
    };
    Lines::open(name, Arc::new(source), shared.encoding, own_end)
}

fn unpacked(file: StoredFile, name: &str) -> Result<Box<dyn BufRead + Send>> {
    let extension = file.path.extension().map(str::to_lowercase);
    let bytes = BufReader::with_capacity(READ_BYTES, file);
    Ok(match extension.as_deref() {
        Some("gz") => Box::new(BufReader::new(MultiGzDecoder::new(bytes))),
        Some(codec @ ("bz2" | "deflate" | "lz4" | "snappy" | "xz" | "zip" | "zst")) => {
            let message = format!("{name} is compressed as .{codec}. Unpack it, or use gzip.");
            return Err(Error::unsupported("CODEC_NOT_AVAILABLE", message));
        }
        _ => Box::new(bytes),
    })
}

/// To read a file by the length that it once had would cut its last row.
pub(super) fn check_unchanged(file: &ObjectMeta, listed_size: u64) -> Result<()> {
    if file.size == listed_size {
        return Ok(());
    }
    let name = bayou_storage::shown(&file.location);
    let message = format!("{name} has changed since it was listed. Make the DataFrame again");
    Err(Error::corrupt("FAILED_READ_FILE.NO_HINT", message))
}

/// Reads an object from a thread that may block.
#[derive(Clone)]
struct StoredFile {
    store: Arc<dyn ObjectStore>,
    path: Path,
    size: u64,
    at: u64,
    runtime: Handle,
}

impl io::Read for StoredFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let range = self.at..self.size.min(self.at + buffer.len() as u64);
        if range.is_empty() {
            return Ok(0);
        }
        let options = GetOptions::new().with_range(Some(range));
        let part = self.runtime.block_on(self.store.get_opts(&self.path, options))?;
        check_unchanged(&part.meta, self.size).map_err(|error| io::Error::other(error.message))?;
        let bytes = self.runtime.block_on(part.bytes())?;
        let count = bytes.as_ref().read(buffer)?;
        self.at += count as u64;
        Ok(count)
    }
}

struct TextEncoder {
    format: Arc<dyn TextFormat>,
    /// Empty once it has been written.
    header: String,
    gzip: Option<GzEncoder<Vec<u8>>>,
}

impl TextEncoder {
    fn encode(&mut self, lines: &str) -> io::Result<Vec<u8>> {
        let text = std::mem::take(&mut self.header) + lines;
        let Some(gzip) = &mut self.gzip else { return Ok(text.into_bytes()) };
        gzip.write_all(text.as_bytes())?;
        Ok(std::mem::take(gzip.get_mut()))
    }
}

#[async_trait]
impl Encoder for TextEncoder {
    async fn write(&mut self, batch: RecordBatch) -> Result<Bytes> {
        let lines = self.format.write(&batch)?;
        Ok(self.encode(&lines)?.into())
    }

    async fn finish(mut self: Box<Self>, _: &[ColumnPath]) -> Result<Finished> {
        let mut bytes = self.encode("")?;
        if let Some(gzip) = self.gzip {
            bytes.extend(gzip.finish()?);
        }
        Ok(Finished { bytes: bytes.into(), statistics: Vec::new() })
    }
}
