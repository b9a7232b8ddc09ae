//! The lines of a text file, however they end.

use std::io::{self, BufRead};
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use itertools::Itertools;

use crate::limits::{MAX_RECORD_BYTES, TEXT_BATCH_ROWS, TEXT_BLOCK_BYTES};
use crate::{Error, Result};

/// How much is decoded at a time, and how far a format can look ahead.
const SAMPLE_BYTES: usize = 64 << 10;

/// Opens a file's bytes at their start.
type Opener = Arc<dyn Fn() -> Result<Box<dyn BufRead + Send>> + Send + Sync>;

pub struct Lines {
    /// The file, as messages name it.
    pub file: String,
    /// The number of the line last read, counted from 1.
    pub number: u64,
    source: Box<dyn BufRead + Send>,
    opener: Option<(Opener, &'static Encoding)>,
    decoder: Decoder,
    /// The character that ends a line, in place of LF, CRLF and CR.
    own_end: Option<char>,
    /// How the line last read ended, and whether LF followed that.
    last_end: (char, bool),
    /// Decoded text, of which all before `at` has been read.
    text: String,
    at: usize,
    /// Set once nothing will follow `text`. A failure waits here until its line is reached.
    end: Option<Result<(), String>>,
}

impl Lines {
    /// A byte-order mark overrules `encoding`.
    pub fn open(
        file: String,
        opener: Opener,
        encoding: &'static Encoding,
        own_end: Option<char>,
    ) -> Result<Self> {
        let (source, decoder, empty) =
            (opener()?, encoding.new_decoder(), Self::of(&file, String::new()));
        Ok(Self { source, opener: Some((opener, encoding)), decoder, own_end, end: None, ..empty })
    }

    pub fn of(name: &str, text: String) -> Self {
        Self {
            file: name.to_owned(),
            number: 0,
            source: Box::new(io::empty()),
            opener: None,
            decoder: UTF_8.new_decoder(),
            own_end: None,
            last_end: ('\n', false),
            text,
            at: 0,
            end: Some(Ok(())),
        }
    }

    /// The same file, from its start.
    pub fn again(&self) -> Result<Self> {
        let (opener, encoding) =
            self.opener.clone().ok_or_else(|| self.unreadable("it is no file"))?;
        Self::open(self.file.clone(), opener, encoding, self.own_end)
    }

    /// Whether a program has named the file as one of a data set, as Spark and bayou do.
    pub fn is_part(&self) -> bool {
        self.file.rsplit('/').next().is_some_and(|name| name.starts_with("part-"))
    }

    /// Adds the next line to `record`, without its end. Returns false at the end of the file.
    pub fn append_to(&mut self, record: &mut String) -> Result<bool> {
        self.number += 1;
        let before = record.len();
        while !self.peek(1).is_empty() {
            let rest = self.rest();
            let length = match self.own_end {
                None => memchr::memchr2(b'\n', b'\r', rest.as_bytes()),
                Some(end) => rest.find(end),
            };
            let (line, after) = rest.split_at(length.unwrap_or(rest.len()));
            record.push_str(line);
            let end = after.chars().next();
            self.at = self.text.len() - after.len();
            self.check_length(record.len())?;
            if let Some(end) = end {
                self.last_end = (end, end == '\r' && self.peek(2).starts_with("\r\n"));
                self.at += end.len_utf8() + usize::from(self.last_end.1);
                return Ok(true);
            }
        }
        match &self.end {
            Some(Err(cause)) => Err(self.unreadable(cause)),
            _ => Ok(record.len() > before),
        }
    }

    /// Much of what is unread, and nothing if lines have an end of their own.
    pub fn buffered(&mut self) -> &str {
        match self.text.len() - self.at {
            _ if self.own_end.is_some() => "",
            left if left < TEXT_BLOCK_BYTES / 4 => self.peek(TEXT_BLOCK_BYTES),
            _ => self.rest(),
        }
    }

    /// Passes over whole lines of what is [`Lines::buffered`].
    pub fn skip(&mut self, bytes: usize, lines: u64) {
        (self.at, self.number) = (self.at + bytes, self.number + lines);
    }

    /// Takes a batch of whole lines, out of the first `bytes` that are [`Lines::buffered`], to be
    /// read on another thread.
    pub fn block(&mut self, bytes: usize) -> Option<Self> {
        let (rest, mut lines, mut taken) = (self.rest(), 0, (0, 0));
        let text = rest.as_bytes().get(..bytes)?;
        for at in memchr::memchr2_iter(b'\n', b'\r', text) {
            if text[at] == b'\n' || text.get(at + 1).is_some_and(|next| *next != b'\n') {
                lines += 1;
                taken = (at + 1, lines);
            }
            if lines == TEXT_BATCH_ROWS as u64 {
                break;
            }
        }
        let block = rest.get(..taken.0).filter(|text| !text.is_empty())?.to_owned();
        let block = Self { number: self.number, ..Self::of(&self.file, block) };
        self.skip(taken.0, taken.1);
        Some(block)
    }

    /// All that is unread.
    pub fn whole(&mut self) -> Result<&str> {
        let length = self.peek(MAX_RECORD_BYTES + 1).len();
        self.check_length(length)?;
        match &self.end {
            Some(Err(cause)) => Err(self.unreadable(cause)),
            _ => Ok(self.rest()),
        }
    }

    /// Adds the end of the line last read to `record`.
    pub fn append_end(&self, record: &mut String) {
        record.push(self.last_end.0);
        record.extend(self.last_end.1.then_some('\n'));
    }

    /// Whether all lines end in CRLF, or all in CR, as far as the sample shows. A break in a value
    /// then does so too only because the file was saved that way.
    pub fn has_other_ends(&mut self) -> bool {
        let (is_usual, sample) = (self.own_end.is_none(), self.sample());
        let count = |end: &str| memchr::memmem::find_iter(sample.as_bytes(), end).count();
        let [crlf, lf, cr] = ["\r\n", "\n", "\r"].map(count);
        is_usual && cr > 0 && (lf == 0 || (lf == crlf && cr <= crlf + 1))
    }

    /// Undoes the reading of `text`, which is the end of the line numbered `number` and later lines.
    pub fn put_back(&mut self, text: &str, number: u64) {
        let mut lines = text.chars();
        lines.nth(usize::from(text.starts_with("\r\n")));
        let mut lines = lines.as_str().to_owned();
        self.append_end(&mut lines);
        self.text.replace_range(..self.at, &lines);
        (self.at, self.number) = (0, number);
    }

    /// The next few whole lines, which stay unread.
    pub fn sample(&mut self) -> &str {
        let (own_end, text) = (self.own_end, self.peek(SAMPLE_BYTES));
        if text.len() < SAMPLE_BYTES {
            return text;
        }
        let (start, _) = text.split_at(text.floor_char_boundary(SAMPLE_BYTES));
        start.trim_end_matches(|it| own_end.map_or(!matches!(it, '\n' | '\r'), |end| it != end))
    }

    /// A copy of the [`Lines::sample`] to read ahead in.
    pub fn ahead(&mut self) -> Self {
        let text = self.sample().to_owned();
        Self { number: self.number, own_end: self.own_end, ..Self::of(&self.file, text) }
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
        Error::corrupt("FAILED_READ_FILE.NO_HINT", message)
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
