//! Finds the records of a JSON file without holding all of it.
//!
//! A record is a top-level value, or an element of a top-level array. Only brackets and strings
//! are followed here; whether a record is valid JSON is settled when it is decoded.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use super::decode::Verdict;
use super::{Json, Leniency};
use crate::Result;
use crate::text::faults::{Records, excerpt};
use crate::text::lines::Lines;
use crate::types::json::JsonScanner;
use crate::types::search::find_special;

/// A part of a file that can be read apart from the rest.
pub(super) enum Piece {
    /// Where no record spans lines, most lines are one record, and need not be searched for its end.
    Lines(Box<Lines>),
    Records(Records),
}

impl Piece {
    /// Gives `read` the number and the text of each record, and notes the faults that it finds. It may
    /// be given a line that it finds malformed, and then the same number for the first record there.
    pub fn visit(
        self,
        json: &Json,
        mut read: impl FnMut(usize, &str) -> Result<Verdict>,
    ) -> Result<Records> {
        let mut records = Records::default();
        let mut add =
            |records: &mut Records, line: u64, text: &str, is_guess: bool| -> Result<bool> {
                match read(records.len(), text)? {
                    Verdict::Fits => {}
                    Verdict::Malformed if is_guess => return Ok(false),
                    Verdict::Malformed => {
                        records.fault(records.len(), || malformed(text, json.multi_line))
                    }
                    Verdict::Partial(problem) => records.fault(records.len(), || problem),
                }
                records.push(line, text);
                Ok(true)
            };
        let mut lines = match self {
            Self::Lines(lines) => *lines,
            Self::Records(found) => {
                for (row, text) in found.texts().enumerate() {
                    add(&mut records, found.line(row), text, false)?;
                }
                return Ok(records);
            }
        };
        let mut line = String::new();
        records.text.reserve(lines.buffered().len());
        while lines.append_to(&mut line)? {
            if !add(&mut records, lines.number, line.trim_matches([' ', '\t']), true)? {
                let mut alone = Lines::of(&lines.file, std::mem::take(&mut line));
                alone.number = lines.number - 1;
                let mut splitter = Splitter::new(alone, json);
                while let Some(found) = splitter.next_records()? {
                    found.texts().try_for_each(|text| {
                        add(&mut records, lines.number, text, false).map(drop)
                    })?;
                }
            }
            line.clear();
        }
        Ok(records)
    }
}

pub(super) fn is_object(text: &str) -> bool {
    let mut json = JsonScanner::new(text);
    json.peek() == b'{' && json.value().is_some() && json.is_at_end()
}

/// Says what is wrong with a record that is no object.
fn malformed(text: &str, multi_line: bool) -> String {
    let cause = serde_json::from_str::<HashMap<String, IgnoredAny>>(text).err();
    let cause = cause.map_or("a key is not Unicode".to_owned(), |cause| cause.to_string());
    let way_out = match multi_line {
        true => "Correct the file",
        false => "Set the option multiLine to 'true' if one record spans several lines",
    };
    format!("{} is not a JSON object ({cause}). {way_out}", excerpt(text))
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

    fn next_records(&mut self) -> Result<Option<Records>> {
        let mut records = Records::default();
        while !records.is_full() {
            if self.done < self.line.len() {
                self.split_line(&mut records);
                continue;
            }
            if !self.multi_line {
                self.abandon(&mut records);
                if records.len() > 0 && !self.lines.buffered().is_empty() {
                    break;
                }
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
        Ok((records.len() > 0).then_some(records))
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
            if let run @ 1.. = self.plain_run(rest.as_bytes()) {
                self.record.push_str(rest.get(..run).unwrap_or_default());
                self.done += run;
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

    /// How much of the `rest` of the line changes nothing but the record's text.
    fn plain_run(&self, rest: &[u8]) -> usize {
        let is_mark = |byte: &u8| b"\"'\\/NI{}[]".contains(byte);
        match self.quote {
            _ if self.depth == 0 || self.after_backslash => 0,
            Some(quote) => find_special(rest, 0, [quote as u8, b'\\'], b' '),
            None => rest.iter().position(is_mark).unwrap_or(rest.len()),
        }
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
            .then(|| self.leniency.strict(text).filter(|strict| is_object(strict)));
        records.push(self.first_line, strict.flatten().as_deref().unwrap_or(text));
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

impl Iterator for Splitter {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_between_lines = self.done >= self.line.len() && self.record.is_empty();
        if !self.multi_line && is_between_lines && !self.in_array && !self.in_comment {
            let bytes = self.lines.buffered().len();
            if let Some(block) = self.lines.block(bytes) {
                return Some(Ok(Piece::Lines(Box::new(block))));
            }
        }
        self.next_records().transpose().map(|found| found.map(Piece::Records))
    }
}
