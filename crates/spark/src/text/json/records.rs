//! Finds the records of a JSON file without holding all of it.
//!
//! A record is a top-level value, or an element of a top-level array. Only brackets and strings
//! are followed here; whether a record is valid JSON is settled when it is decoded.

use std::borrow::Cow;

use crate::functions::Leniency;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::Json;
use crate::Result;
use crate::text::faults::{Records, excerpt};
use crate::text::lines::Lines;

pub(super) type Object<'a> = IndexMap<Key<'a>, &'a RawValue>;

/// A key that borrows from the record unless it has escapes.
#[derive(serde::Deserialize, PartialEq, Eq, Hash)]
pub(super) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl std::borrow::Borrow<str> for Key<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Reads a record as an object, or says what is wrong with it.
pub(super) fn object(text: &str, multi_line: bool) -> Result<Object<'_>, String> {
    serde_json::from_str(text).map_err(|cause| {
        let way_out = match multi_line {
            true => "Correct the file",
            false => "Set the option multiLine to 'true' if one record spans several lines",
        };
        format!("{} is not a JSON object ({cause}). {way_out}", excerpt(text))
    })
}

pub(super) struct Splitter {
    lines: Lines,
    multi_line: bool,
    /// The record so far, which starts on `first_line`.
    record: String,
    first_line: u64,
    depth: usize,
    leniency: Leniency,
    /// The quote of the string that is open.
    quote: Option<char>,
    /// Whether the record has a sign of something that only leniency allows.
    is_odd: bool,
    /// Whether a `/* */` comment is open.
    in_comment: bool,
    after_backslash: bool,
    /// Whether a top-level array is open.
    in_array: bool,
    /// The line being split, and how much of it is done.
    line: String,
    done: usize,
}

impl Splitter {
    pub fn new(lines: Lines, json: &Json) -> Self {
        Self {
            lines,
            multi_line: json.multi_line,
            leniency: json.leniency,
            record: String::new(),
            first_line: 0,
            depth: 0,
            quote: None,
            is_odd: false,
            in_comment: false,
            after_backslash: false,
            in_array: false,
            line: String::new(),
            done: 0,
        }
    }

    pub fn file(&self) -> &str {
        &self.lines.file
    }

    /// The next batch of records, which is empty at the end.
    pub fn next_records(&mut self) -> Result<Records> {
        let mut records = Records::default();
        while !records.is_full() {
            if self.done < self.line.len() {
                self.split_line(&mut records);
                continue;
            }
            if !self.multi_line {
                self.abandon(&mut records);
            }
            self.lines.check_length(self.record.len())?;
            self.line.clear();
            self.done = 0;
            if !self.lines.append_to(&mut self.line)? {
                self.abandon(&mut records);
                break;
            }
            self.line.push('\n');
        }
        Ok(records)
    }

    /// Goes along the current line until it ends or the batch is full.
    fn split_line(&mut self, records: &mut Records) {
        let line = std::mem::take(&mut self.line);
        while let Some(rest) = line.get(self.done..)
            && let Some(character) = rest.chars().next()
        {
            if self.leniency.comments && self.quote.is_none() && self.skip_comment(rest) {
                continue;
            }
            self.done += character.len_utf8();
            if self.take(character) {
                self.finish(records);
                if records.is_full() {
                    break;
                }
            }
        }
        self.line = line;
    }

    /// Passes over any of a comment that the `rest` of the line starts with.
    fn skip_comment(&mut self, rest: &str) -> bool {
        if self.in_comment {
            self.in_comment = !rest.contains("*/");
            self.done += rest.find("*/").map_or(rest.len(), |end| end + 2);
        } else if rest.starts_with("/*") {
            (self.in_comment, self.done) = (true, self.done + 2);
        } else if rest.starts_with("//") {
            self.done += rest.len();
        } else {
            return false;
        }
        true
    }

    /// Follows one character, and returns whether it ends a record.
    fn take(&mut self, character: char) -> bool {
        if self.record.is_empty() {
            self.first_line = self.lines.number;
            match character {
                '[' if !self.in_array => self.in_array = true,
                ']' if self.in_array => self.in_array = false,
                ',' | ' ' | '\t' | '\n' => {}
                _ => return self.take_within(character),
            }
            return false;
        }
        if self.in_array
            && self.depth == 0
            && self.quote.is_none()
            && matches!(character, ',' | ']')
        {
            self.in_array = character == ',';
            return true;
        }
        self.take_within(character)
    }

    fn take_within(&mut self, character: char) -> bool {
        self.record.push(character);
        match character {
            _ if self.after_backslash => self.after_backslash = false,
            '\\' => self.after_backslash = true,
            _ if self.quote == Some(character) => self.quote = None,
            _ if self.quote.is_some() => self.is_odd |= character < ' ',
            '"' => self.quote = Some(character),
            '\'' => (self.quote, self.is_odd) = (Some(character), true),
            'N' | 'I' => self.is_odd = true,
            '{' | '[' => self.depth += 1,
            '}' | ']' => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }

    fn finish(&mut self, records: &mut Records) {
        let Leniency { bare_names, leading_zeros, any_escape, .. } = self.leniency;
        let text = self.record.trim_end();
        let strict = (self.is_odd || bare_names || leading_zeros || any_escape)
            .then(|| self.leniency.strict(text).filter(|strict| object(strict, true).is_ok()));
        records.push(self.first_line, strict.flatten().unwrap_or_else(|| text.to_owned()));
        self.record.clear();
        (self.depth, self.quote, self.is_odd, self.after_backslash) = (0, None, false, false);
    }

    /// Ends whatever is still open, as a record that will not decode.
    fn abandon(&mut self, records: &mut Records) {
        if std::mem::take(&mut self.in_comment) {
            self.first_line = self.lines.number;
            self.record.push_str("/*");
        }
        if std::mem::take(&mut self.in_array) && self.record.is_empty() {
            self.record.push('[');
        }
        if !self.record.is_empty() {
            self.finish(records);
        }
    }
}
