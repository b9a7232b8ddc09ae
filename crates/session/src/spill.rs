//! The files that operators spill to. DataFusion's own each hold a descriptor for as long as they
//! exist, of which a process has about a thousand, and together they may not pass 100 GB.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, TryFutureExt, TryStreamExt};
use tempfile::TempPath;
use tokio_util::io::ReaderStream;

const READ_BYTES: usize = 128 << 10;

pub(crate) struct SpillFiles;

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::Builder::new().prefix("bayou-spill-").tempfile()?;
        Ok(Arc::new(Spilled(file.into_temp_path())))
    }
}

/// Deleted when it is dropped.
struct Spilled(TempPath);

impl SpillFile for Spilled {
    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn size(&self) -> Option<u64> {
        self.0.metadata().ok().map(|file| file.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = tokio::fs::File::open(self.0.to_path_buf());
        let bytes = file.map_ok(|file| ReaderStream::with_capacity(file, READ_BYTES));
        Ok(Box::pin(bytes.try_flatten_stream().map_err(DataFusionError::from)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(File::options().append(true).open(&self.0)?)))
    }
}

struct Writer(File);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
