//! The lines of a text file, however they end.

use std::io::{self, BufRead};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use itertools::Itertools;

use crate::limits::MAX_RECORD_BYTES;
use crate::{Error, ErrorKind, Result};

/// How much is decoded at a time, and how far a format can look ahead.
const SAMPLE_BYTES: usize = 64 << 10;

pub(super) struct Lines {
    /// The file, as messages name it.
    pub file: String,
    /// The number of the line last read, counted from 1.
    pub number: u64,
    source: Box<dyn BufRead + Send>,
    decoder: Decoder,
    /// Decoded text, of which all before `at` has been read.
    text: String,
    at: usize,
    /// Set once nothing will follow `text`. A failure waits here until its line is reached.
    end: Option<Result<(), String>>,
}

impl Lines {
    /// A byte-order mark overrules `encoding`.
    pub fn new(file: String, source: Box<dyn BufRead + Send>, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder();
        Self { file, number: 0, source, decoder, text: String::new(), at: 0, end: None }
    }

    pub fn of(name: &str, text: String) -> Self {
        Self { text, end: Some(Ok(())), ..Self::new(name.to_owned(), Box::new(io::empty()), UTF_8) }
    }

    /// Adds the next line to `record`, without its LF, CRLF or CR. Returns false at the end.
    pub fn append_to(&mut self, record: &mut String) -> Result<bool> {
        self.number += 1;
        let before = record.len();
        while !self.peek(1).is_empty() {
            let rest = self.rest();
            let length = rest.bytes().position(|byte| matches!(byte, b'\n' | b'\r'));
            let (line, after) = rest.split_at(length.unwrap_or(rest.len()));
            record.push_str(line);
            self.at = self.text.len() - after.len();
            self.check_length(record.len())?;
            if length.is_some() {
                self.at += if self.peek(2).starts_with("\r\n") { 2 } else { 1 };
                return Ok(true);
            }
        }
        match &self.end {
            Some(Err(cause)) => Err(self.unreadable(cause)),
            _ => Ok(record.len() > before),
        }
    }

    /// Undoes the reading of `text`, which is the lines that follow the one numbered `number`.
    pub fn put_back(&mut self, text: &str, number: u64) {
        self.text.replace_range(..self.at, &format!("{text}\n"));
        (self.at, self.number) = (0, number);
    }

    /// The next few whole lines, which stay unread.
    pub fn sample(&mut self) -> &str {
        let text = self.peek(SAMPLE_BYTES);
        if text.len() < SAMPLE_BYTES {
            return text;
        }
        let (start, _) = text.split_at(text.floor_char_boundary(SAMPLE_BYTES));
        start.trim_end_matches(|character| !matches!(character, '\n' | '\r'))
    }

    /// A copy of the [`Lines::sample`] to read ahead in.
    pub fn ahead(&mut self) -> Self {
        let text = self.sample().to_owned();
        Self { number: self.number, ..Self::of(&self.file, text) }
    }

    /// Whether the file ends soon, after nothing but such characters.
    pub fn has_only(&mut self, is_such: impl Fn(char) -> bool) -> bool {
        let rest = self.peek(SAMPLE_BYTES);
        rest.len() < SAMPLE_BYTES && rest.chars().all(is_such)
    }

    fn rest(&self) -> &str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// The unread text, which is at least `bytes` long unless the file ends sooner.
    fn peek(&mut self, bytes: usize) -> &str {
        while self.text.len() - self.at < bytes && self.end.is_none() {
            self.text.drain(..std::mem::take(&mut self.at));
            match self.decode() {
                Ok(true) => {}
                ended => self.end = Some(ended.map(drop)),
            }
        }
        self.rest()
    }

    /// Adds some of the source to `text`, and returns whether there may be more.
    fn decode(&mut self) -> Result<bool, String> {
        let bytes = self.source.fill_buf().map_err(|cause| cause.to_string())?;
        let bytes = bytes.get(..SAMPLE_BYTES).unwrap_or(bytes);
        let (decoder, is_last) = (&mut self.decoder, bytes.is_empty());
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.text.reserve(room.unwrap_or(SAMPLE_BYTES));
        let (outcome, read) =
            decoder.decode_to_string_without_replacement(bytes, &mut self.text, is_last);
        if let DecoderResult::Malformed(length, after) = outcome {
            let end = read.saturating_sub(after.into());
            let bad = bytes.get(end.saturating_sub(length.into())..end).unwrap_or_default();
            return Err(undecodable(bad, decoder.encoding()));
        }
        self.source.consume(read);
        Ok(!is_last)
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

fn undecodable(bytes: &[u8], encoding: &'static Encoding) -> String {
    let shown = match bytes {
        [] => "a character that is cut short".to_owned(),
        bytes => bytes.iter().map(|byte| format!("0x{byte:02X}")).join(" "),
    };
    format!(
        "it holds {shown}, which is not {} text. Name the file's character set in the option \
         encoding, such as 'windows-1252' or 'UTF-16LE'",
        encoding.name()
    )
}
