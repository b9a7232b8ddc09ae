//! Splits lines into fields by Spark's rules.
//!
//! These are not RFC 4180's: a separator may be several characters, an escape counts only before
//! a quote or itself, and a field with text after its closing quote is taken as it stands.

use std::ops::Range;

use crate::Result;
use crate::formats::lines::Lines;
use crate::limits::MAX_COLUMNS;

/// How many records are looked at for the separator, and for rows that are not data.
pub(super) const SAMPLE_RECORDS: usize = 50;
/// How far a quoted value may run over lines when the option `multiLine` is not set.
const MAX_UNASKED_SPAN_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Syntax {
    pub separator: String,
    pub quote: Option<char>,
    pub escape: Option<char>,
    pub comment: Option<char>,
    /// Whether a quoted value may span lines. If unset, it may where it is then properly closed,
    /// so that a stray quote spoils its own line and no other.
    pub multi_line: Option<bool>,
    /// Whether a row of only separators counts as blank, and not as a row of nulls.
    pub skip_bare_rows: bool,
    pub trim_start: bool,
    pub trim_end: bool,
}

impl Syntax {
    pub fn is_blank_or_comment(&self, line: &str) -> bool {
        line.trim_ascii().is_empty() || self.comment.is_some_and(|mark| line.starts_with(mark))
    }

    /// The next few records, which stay unread.
    pub fn sample(&self, lines: &mut Lines) -> Vec<Record> {
        let mut ahead = lines.ahead();
        let next = || {
            let mut record = Record::default();
            (record.read(&mut ahead, self).ok()? && !record.unclosed).then_some(record)
        };
        std::iter::from_fn(next).take(SAMPLE_RECORDS).collect()
    }
}

#[derive(Default)]
pub(super) struct Record {
    /// The line that the record starts on.
    pub line: u64,
    /// The record as it stands in the file.
    pub source: String,
    /// Whether the last field's opening quote is never closed.
    pub unclosed: bool,
    /// Whether a field has text after its closing quote.
    pub has_stray_quote: bool,
    values: String,
    /// Each field's place in `values`, and whether it was quoted.
    fields: Vec<(Range<usize>, bool)>,
}

impl Record {
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// Whether the record is separators and nothing else.
    fn is_bare(&self) -> bool {
        self.values.trim_ascii().is_empty() && self.fields.iter().all(|(_, quoted)| !quoted)
    }

    /// A field's text. An empty field without quotes has none.
    pub fn field(&self, position: usize) -> Option<&str> {
        let (span, quoted) = self.fields.get(position)?;
        self.values.get(span.clone()).filter(|text| *quoted || !text.is_empty())
    }

    /// A field's text without the spaces round it, unless it is blank.
    pub fn text(&self, position: usize) -> Option<&str> {
        self.field(position).map(str::trim).filter(|text| !text.is_empty())
    }

    /// The [`Record::text`] of each field that has any.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).filter_map(|position| self.text(position))
    }

    /// Reads the next record that is neither blank nor a comment. Returns false at the end.
    pub fn read(&mut self, lines: &mut Lines, syntax: &Syntax) -> Result<bool> {
        while self.read_any(lines, syntax)? {
            if !(syntax.skip_bare_rows && self.is_bare()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_any(&mut self, lines: &mut Lines, syntax: &Syntax) -> Result<bool> {
        self.source.clear();
        while syntax.is_blank_or_comment(&self.source) {
            self.source.clear();
            if !lines.append_to(&mut self.source)? {
                return Ok(false);
            }
        }
        self.line = lines.number;
        let first_line = self.source.len();
        self.split(lines, syntax)?;
        if syntax.multi_line.is_none()
            && (self.unclosed || self.has_stray_quote)
            && let Some(later_lines) = self.source.get(first_line + 1..)
        {
            lines.put_back(later_lines, self.line);
            self.source.truncate(first_line);
            self.split(lines, &Syntax { multi_line: Some(false), ..syntax.clone() })?;
        }
        Ok(true)
    }

    /// Finds the fields in `source`, which a quoted one may continue from `lines`.
    pub fn split(&mut self, lines: &mut Lines, syntax: &Syntax) -> Result<()> {
        (self.unclosed, self.has_stray_quote) = (false, false);
        self.values.clear();
        self.fields.clear();
        let mut at = 0;
        while at <= self.source.len() {
            if self.width() == MAX_COLUMNS {
                return Err(lines.unreadable(format!("it has more than {MAX_COLUMNS} fields")));
            }
            at = self.read_field(at, lines, syntax)? + syntax.separator.len();
        }
        Ok(())
    }

    /// Reads the field that starts at `at`, and returns where it ends.
    fn read_field(&mut self, at: usize, lines: &mut Lines, syntax: &Syntax) -> Result<usize> {
        let first_value = self.values.len();
        let text = up_to_separator(&self.source, at, syntax);
        let mut end = at + text.len();
        let trimmed = if syntax.trim_start { text.trim_ascii_start() } else { text };
        let start = end - trimmed.len();
        if let Some(quote) = syntax.quote.filter(|quote| trimmed.starts_with(*quote)) {
            let closed = self.read_quoted(start + quote.len_utf8(), quote, lines, syntax)?;
            let tail = up_to_separator(&self.source, closed, syntax);
            end = closed + tail.len();
            if tail.trim_ascii().is_empty() {
                self.fields.push((first_value..self.values.len(), true));
                return Ok(end);
            }
            self.values.truncate(first_value);
            self.has_stray_quote = true;
        }
        let text = self.source.get(start..end).unwrap_or_default();
        self.values.push_str(if syntax.trim_end { text.trim_ascii_end() } else { text });
        self.fields.push((first_value..self.values.len(), false));
        Ok(end)
    }

    /// Reads from just inside an opening quote, and returns the place after the closing one.
    fn read_quoted(
        &mut self,
        mut at: usize,
        quote: char,
        lines: &mut Lines,
        syntax: &Syntax,
    ) -> Result<usize> {
        let is_special = |character: char| character == quote || Some(character) == syntax.escape;
        loop {
            let rest = self.source.get(at..).unwrap_or_default();
            let (plain, special) = rest.split_at(rest.find(is_special).unwrap_or(rest.len()));
            self.values.push_str(plain);
            at += plain.len();
            let mut ahead = special.chars();
            match (ahead.next(), ahead.next()) {
                // A doubled quote is a quote whatever the escape is, as most programs write it.
                (Some(first), Some(next)) if next == quote || (next == first) => {
                    self.values.push(next);
                    at += first.len_utf8() + next.len_utf8();
                }
                (Some(first), _) if first == quote => return Ok(at + quote.len_utf8()),
                (Some(escape), _) => {
                    self.values.push(escape);
                    at += escape.len_utf8();
                }
                (None, _) if self.continue_line(lines, syntax)? => {}
                (None, _) => {
                    self.unclosed = true;
                    return Ok(at);
                }
            }
        }
    }

    fn continue_line(&mut self, lines: &mut Lines, syntax: &Syntax) -> Result<bool> {
        if !syntax.multi_line.unwrap_or(self.source.len() < MAX_UNASKED_SPAN_BYTES) {
            return Ok(false);
        }
        self.source.push('\n');
        let continued = lines.append_to(&mut self.source)?;
        if !continued {
            self.source.pop();
        }
        Ok(continued)
    }
}

fn up_to_separator<'a>(source: &'a str, at: usize, syntax: &Syntax) -> &'a str {
    let rest = source.get(at..).unwrap_or_default();
    // Searching for one byte is several times faster than searching for a string.
    let end = match syntax.separator.as_bytes() {
        [separator] => rest.bytes().position(|byte| byte == *separator),
        _ => rest.find(&syntax.separator),
    };
    end.and_then(|end| rest.get(..end)).unwrap_or(rest)
}
