//! Runs a [`TextFormat`] on stored files, a batch at a time, on threads that may block.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use bayou_parquet::Finished;
use bayou_spark::text::{Batches, Lines, TextFormat, TextOptions, Unparsed};
use bayou_types::ColumnPath;
use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use encoding_rs::UTF_8;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::sequential::{SequentialReader, StoredFile};
use super::{Encoder, FileRead, Format};
use crate::folder::Folder;
use crate::format::Description;
use crate::limits::{FILES_AHEAD, READ_BYTES, TEXT_PIECES_AHEAD};
use crate::{Error, Result};

/// How many batches of one file are parsed, or turned into text, at the same time.
fn pieces_at_once() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(TEXT_PIECES_AHEAD) + 1
}

#[derive(Clone, Debug)]
pub(super) struct Text(pub Arc<dyn TextFormat>, pub Description);

impl Text {
    pub async fn infer(&self, folder: &Folder) -> Result<Schema> {
        let (format, location) = (Arc::clone(&self.0), folder.location.clone());
        let (shared, ahead) = (format.shared().clone(), location.requests_ahead().max(FILES_AHEAD));
        let mut opening = folder.files.clone().into_iter().map(move |it| {
            StoredFile::open(location.clone(), it.meta.location, it.meta.size).boxed()
        });
        // The first file is often the only one that is looked at.
        let first = stream::iter(opening.next()).buffered(1);
        let rest = stream::iter(opening).map(SpawnedTask::spawn).buffered(ahead);
        let (mut opened, runtime) = (first.chain(rest.map(|file| file?)), Handle::current());
        let files = std::iter::from_fn(move || runtime.block_on(opened.next()));
        let mut files = files.map(move |file| open(file?, &shared));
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
        let file = StoredFile::open(read.location, read.path, read.size).await?;
        // Handing a small file from thread to thread would take longer than parsing it.
        let is_small = file.is_fetched() && !is_packed(&file);
        let start = move || format.read(open(file, format.shared())?, &read.schema, wanted);
        if is_small {
            let batches = start()?.map(|piece| piece?());
            return Ok(stream::iter(batches).try_filter(has_rows).boxed());
        }
        let batches = spawn_blocking(start).await??;
        let next = |mut batches: Batches| async move {
            let (batch, batches) = spawn_blocking(move || (batches.next(), batches)).await?;
            Ok(batch.transpose()?.map(|batch| (batch, batches)))
        };
        // Pieces are cut in order, since only that tells where a quoted value ends.
        let parse =
            |found: Result<Unparsed>| async move { SpawnedTask::spawn(async { found?() }).await? };
        let batches = stream::try_unfold(batches, next).map(parse).buffered(pieces_at_once());
        Ok(batches.try_filter(has_rows).boxed())
    }

    fn encoder(&self, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        if self.0.shared().encoding != UTF_8 {
            let message = "New files are written as UTF-8 only. Leave out the option encoding.";
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.OPTION", message));
        }
        let gzip = self.0.shared().gzip.then(|| GzEncoder::new(Vec::new(), Compression::default()));
        Ok(Box::new(TextEncoder {
            header: self.0.header(schema).0,
            pending: VecDeque::new(),
            most_pending: pieces_at_once(),
            format: Arc::clone(&self.0),
            gzip,
        }))
    }
}

fn has_rows(batch: &RecordBatch) -> future::Ready<bool> {
    future::ready(batch.num_rows() > 0)
}

fn is_packed(file: &StoredFile) -> bool {
    file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn open(file: StoredFile, shared: &TextOptions) -> Result<Lines> {
    let name = bayou_storage::shown(&file.path);
    let own_end = shared.line_end.parse().ok().filter(|end| !matches!(end, '\n' | '\r'));
    let source = {
        let name = name.clone();
        move || unpacked(file.clone(), &name)
    };
    Lines::open(name, Arc::new(source), shared.encoding, own_end)
}

fn unpacked(file: StoredFile, name: &str) -> Result<Box<dyn BufRead + Send>> {
    let extension = file.path.extension().map(str::to_lowercase);
    let bytes = SequentialReader::new(file);
    Ok(match extension.as_deref() {
        Some("gz") => {
            Box::new(BufReader::with_capacity(READ_BYTES / 4, MultiGzDecoder::new(bytes)))
        }
        Some(codec @ ("bz2" | "deflate" | "lz4" | "snappy" | "xz" | "zip" | "zst")) => {
            let message = format!("{name} is compressed as .{codec}. Unpack it, or use gzip.");
            return Err(Error::unsupported("CODEC_NOT_AVAILABLE", message));
        }
        _ => Box::new(bytes),
    })
}

struct TextEncoder {
    format: Arc<dyn TextFormat>,
    /// Empty once it has been written.
    header: Vec<u8>,
    /// The batches that are being turned into text, in order.
    pending: VecDeque<SpawnedTask<Result<Vec<u8>>>>,
    most_pending: usize,
    gzip: Option<GzEncoder<Vec<u8>>>,
}

impl TextEncoder {
    fn encode(&mut self, mut text: Vec<u8>) -> io::Result<Bytes> {
        text.splice(..0, std::mem::take(&mut self.header));
        let Some(gzip) = &mut self.gzip else { return Ok(text.into()) };
        gzip.write_all(&text)?;
        Ok(std::mem::take(gzip.get_mut()).into())
    }
}

#[async_trait]
impl Encoder for TextEncoder {
    async fn write(&mut self, batch: RecordBatch) -> Result<Vec<Bytes>> {
        let format = Arc::clone(&self.format);
        self.pending.push_back(SpawnedTask::spawn(async move { Ok(format.write(&batch)?.0) }));
        let is_full = self.pending.len() >= self.most_pending;
        let Some(oldest) = self.pending.pop_front_if(|_| is_full) else { return Ok(Vec::new()) };
        Ok(vec![self.encode(oldest.await??)?])
    }

    async fn finish(mut self: Box<Self>, _: &[ColumnPath]) -> Result<Finished> {
        let mut bytes = vec![self.encode(Vec::new())?];
        while let Some(text) = self.pending.pop_front() {
            bytes.push(self.encode(text.await??)?);
        }
        if let Some(gzip) = self.gzip {
            bytes.push(gzip.finish()?.into());
        }
        Ok(Finished { bytes, statistics: Vec::new() })
    }
}
