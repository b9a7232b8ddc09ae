//! Reads an object from its start to its end, on a thread that may block, with requests sent ahead.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use bayou_storage::Location;
use bytes::{Buf, Bytes};
use datafusion::common::runtime::SpawnedTask;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};
use tokio::runtime::Handle;

use crate::limits::{READ_BYTES, READS_AHEAD, REMOTE_READ_BYTES};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct StoredFile {
    location: Location,
    pub path: Path,
    size: u64,
    /// Its first block, which is all that many readers want.
    start: Bytes,
    runtime: Handle,
}

impl StoredFile {
    pub async fn open(location: Location, path: Path, size: u64) -> Result<Self> {
        let file = Self { location, path, size, start: Bytes::new(), runtime: Handle::current() };
        if size == 0 {
            return Ok(file);
        }
        let start = file.clone().fetch(0..size.min(READ_BYTES as u64)).await.map_err(|cause| {
            let message = format!("Cannot read {}: {cause}.", bayou_storage::shown(&file.path));
            Error::corrupt("FAILED_READ_FILE.NO_HINT", message)
        })?;
        Ok(Self { start, ..file })
    }

    /// Whether it can be read without waiting.
    pub fn is_fetched(&self) -> bool {
        self.start.len() as u64 == self.size
    }

    async fn fetch(self, range: Range<u64>) -> io::Result<Bytes> {
        let options = GetOptions::new().with_range(Some(range.clone()));
        let part = self.location.store().get_opts(&self.path, options).await?;
        check_unchanged(&part.meta, self.size).map_err(|error| io::Error::other(error.message))?;
        let bytes = part.bytes().await?;
        if (bytes.len() as u64) < range.end - range.start {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(bytes)
        }
    }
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

pub(super) struct SequentialReader {
    file: StoredFile,
    /// How much of the file has been asked for.
    asked: u64,
    coming: VecDeque<SpawnedTask<io::Result<Bytes>>>,
    unread: Bytes,
}

impl SequentialReader {
    pub fn new(file: StoredFile) -> Self {
        Self {
            asked: file.start.len() as u64,
            coming: VecDeque::new(),
            unread: file.start.clone(),
            file,
        }
    }

    fn ask(&mut self) {
        let (most, bytes) = match self.file.location.requests_ahead() {
            0 => (2, READ_BYTES),
            ahead => (ahead.min(READS_AHEAD), REMOTE_READ_BYTES),
        };
        let _runtime = self.file.runtime.enter();
        while self.coming.len() < most && self.asked < self.file.size {
            let range = self.asked..self.file.size.min(self.asked + bytes as u64);
            self.asked = range.end;
            self.coming.push_back(SpawnedTask::spawn(self.file.clone().fetch(range)));
        }
    }
}

impl BufRead for SequentialReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.ask();
            if let Some(next) = self.coming.pop_front() {
                self.unread = self.file.runtime.block_on(next)??;
            }
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, count: usize) {
        self.unread.advance(count.min(self.unread.len()));
    }
}

impl Read for SequentialReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
