//! The bytes that have been fetched of a file, as the `parquet` crate reads them.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::Once;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

/// Some column chunks of a file, addressed by their offsets in it.
#[derive(Clone, Debug)]
pub struct Chunks(pub(crate) Arc<[(u64, Bytes)]>);

impl Chunks {
    /// The rest of the chunk that holds offset `start`.
    fn from(&self, start: u64) -> parquet::errors::Result<Bytes> {
        let chunk = self
            .0
            .partition_point(|(offset, _)| *offset <= start)
            .checked_sub(1)
            .map(|index| &self.0[index]);
        let rest = chunk.and_then(|(offset, bytes)| {
            let skip = usize::try_from(start - offset).ok().filter(|&skip| skip <= bytes.len())?;
            Some(bytes.slice(skip..))
        });
        rest.ok_or_else(|| ParquetError::EOF(format!("no column chunk holds offset {start}")))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.from(start)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let rest = self.from(start)?;
        if length > rest.len() {
            return Err(ParquetError::EOF(format!(
                "the page at offset {start} runs past its column chunk"
            )));
        }
        Ok(rest.slice(..length))
    }
}

/// The crate panics on some damaged pages, which the caller reports as an error of the file. A reader
/// that has done so must not be used again.
pub(crate) fn unless_damaged<T>(read: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                report(panic);
            }
        }));
    });
    let was_reading = IS_READING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(was_reading);
    outcome.ok()
}
