//! The lines of a text file, however they end.

use std::io::{self, BufRead};

use crate::limits::MAX_RECORD_BYTES;
use crate::{Error, ErrorKind, Result};

pub(super) struct Lines {
    /// The file, as messages name it.
    pub file: String,
    /// The number of the line last read, counted from 1.
    pub number: u64,
    source: Box<dyn BufRead + Send>,
    bytes: Vec<u8>,
    after_return: bool,
}

impl Lines {
    pub fn new(file: String, source: Box<dyn BufRead + Send>) -> Self {
        Self { file, number: 0, source, bytes: Vec::new(), after_return: false }
    }

    /// Adds the next line to `record`, without its LF, CRLF or CR. Returns false at the end.
    pub fn append_to(&mut self, record: &mut String) -> Result<bool> {
        self.number += 1;
        let found = self.read().map_err(|cause| self.unreadable(cause))?;
        self.check_length(record.len() + self.bytes.len())?;
        let line = str::from_utf8(&self.bytes)
            .map_err(|_| self.unreadable("it is not UTF-8 text. Save the file as UTF-8"))?;
        record.push_str(if self.number == 1 { line.trim_start_matches('\u{feff}') } else { line });
        Ok(found)
    }

    fn read(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        if std::mem::take(&mut self.after_return) && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        loop {
            let buffer = self.source.fill_buf()?;
            let Some(part) = buffer.split_inclusive(|b| matches!(b, b'\n' | b'\r')).next() else {
                return Ok(!self.bytes.is_empty());
            };
            self.bytes.extend_from_slice(part);
            let taken = part.len();
            self.source.consume(taken);
            if self.bytes.len() > MAX_RECORD_BYTES {
                return Ok(true);
            }
            if let Some(end) = self.bytes.pop_if(|last| matches!(last, b'\n' | b'\r')) {
                self.after_return = end == b'\r';
                return Ok(true);
            }
        }
    }

    pub fn check_length(&self, record_bytes: usize) -> Result<()> {
        if record_bytes <= MAX_RECORD_BYTES {
            return Ok(());
        }
        let limit = MAX_RECORD_BYTES >> 20;
        Err(self.unreadable(format!("a line or record is longer than {limit} MiB")))
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("Cannot read {}, line {}: {cause}.", self.file, self.number);
        Error::new(ErrorKind::Corrupt, "FAILED_READ_FILE.NO_HINT", message)
    }
}
