//! The files that operators spill to.
//!
//! They are all blocks of one temporary file that has no name. So the system frees it when the
//! process dies, however that happens, and thousands of them take only one descriptor.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;

const BLOCK_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct SpillFiles(Mutex<Weak<Disk>>);

/// Closed when nothing is spilled any more.
struct Disk {
    file: File,
    /// The offsets of blocks that can be used again, and the end of all blocks.
    free: Mutex<(Vec<u64>, u64)>,
}

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let mut shared = self.0.lock();
        let disk = match shared.upgrade() {
            Some(disk) => disk,
            None => Arc::new(Disk { file: tempfile::tempfile()?, free: Mutex::default() }),
        };
        *shared = Arc::downgrade(&disk);
        Ok(Arc::new(BlockFile(Arc::new(Blocks { disk, used: Mutex::default() }))))
    }
}

struct Blocks {
    disk: Arc<Disk>,
    /// Their offsets, and how many bytes they hold.
    used: Mutex<(Vec<u64>, u64)>,
}

impl Blocks {
    /// From `start` to the end of its block, or of what has been written so far.
    fn read(&self, start: u64) -> io::Result<Bytes> {
        let (block, within) = ((start / BLOCK_BYTES) as usize, start % BLOCK_BYTES);
        let (offset, length) = {
            let (offsets, size) = &*self.used.lock();
            (offsets.get(block).copied().unwrap_or(0), (size - start).min(BLOCK_BYTES - within))
        };
        let mut bytes = vec![0; length as usize];
        self.disk.file.read_exact_at(&mut bytes, offset + within)?;
        Ok(bytes.into())
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.disk.free.lock().0.extend(self.used.lock().0.drain(..).rev());
    }
}

struct BlockFile(Arc<Blocks>);

impl SpillFile for BlockFile {
    fn path(&self) -> Option<&Path> {
        None
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.used.lock().1)
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let next = |(blocks, start): (Arc<Blocks>, u64)| async move {
            let reader = Arc::clone(&blocks);
            let bytes = tokio::task::spawn_blocking(move || reader.read(start)).await;
            let bytes = bytes.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
            let end = start + bytes.len() as u64;
            Ok((end > start).then_some((bytes, (blocks, end))))
        };
        Ok(stream::try_unfold((Arc::clone(&self.0), 0), next).boxed())
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Self(Arc::clone(&self.0))))
    }
}

impl Write for BlockFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (disk, (offsets, size)) = (&self.0.disk, &mut *self.0.used.lock());
        if *size == offsets.len() as u64 * BLOCK_BYTES {
            let (free, end) = &mut *disk.free.lock();
            offsets.push(free.pop().unwrap_or_else(|| std::mem::replace(end, *end + BLOCK_BYTES)));
        }
        let within = *size % BLOCK_BYTES;
        let fitting = bytes.get(..(BLOCK_BYTES - within) as usize).unwrap_or(bytes);
        disk.file.write_all_at(fitting, offsets.last().copied().unwrap_or(0) + within)?;
        *size += fitting.len() as u64;
        Ok(fitting.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for BlockFile {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
