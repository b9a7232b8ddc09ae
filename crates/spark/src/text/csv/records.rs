//! Splits lines into fields by Spark's rules.
//!
//! These are not RFC 4180's: a separator may be several characters, an escape counts only before
//! a quote or itself, and a field with text after its closing quote is taken as it stands.

use std::ops::Range;

use crate::Result;
use crate::limits::MAX_COLUMNS;
use crate::text::lines::Lines;

/// How many records are looked at for the separator, and for rows that are not data.
pub(super) const SAMPLE_RECORDS: usize = 50;
/// How far a quoted value may run over lines when the option `multiLine` is not set.
pub(super) const MAX_UNASKED_SPAN_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Syntax {
    pub separator: String,
    pub quote: Option<char>,
    pub escape: Option<char>,
    /// Whether the file may have no escapes at all, so that two backslashes are two.
    pub doubts_escapes: bool,
    pub stray_quote: StrayQuote,
    /// Whether each line break in a value is read as LF.
    pub unifies_breaks: bool,
    pub comment: Option<char>,
    /// Whether a quoted value may span lines. If unset, it may where it is then properly closed,
    /// so that a stray quote spoils its own line and no other.
    pub multi_line: Option<bool>,
    /// Whether a row of only separators counts as blank, and not as a row of nulls.
    pub skip_bare_rows: bool,
    pub trim_start: bool,
    pub trim_end: bool,
}

/// What becomes of a quoted value that has text after its closing quote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StrayQuote {
    /// It is taken as it stands, up to the next separator.
    Keep,
    /// The quote is part of it, and a later one closes it.
    GoOn,
    Skip,
    Fail,
}

impl StrayQuote {
    pub const NAMES: [(&str, Self); 4] = [
        ("STOP_AT_DELIMITER", Self::Keep),
        ("STOP_AT_CLOSING_QUOTE", Self::GoOn),
        ("SKIP_VALUE", Self::Skip),
        ("RAISE_ERROR", Self::Fail),
    ];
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

#[derive(Clone, Default)]
pub(super) struct Record {
    /// The line that the record starts on.
    pub line: u64,
    /// The record as it stands in the file.
    pub source: String,
    /// Whether the last field's opening quote is never closed.
    pub unclosed: bool,
    /// Whether a field has text after its closing quote.
    pub has_stray_quote: bool,
    /// Whether a value has two backslashes that could stand for one.
    pub has_doubtful_escape: bool,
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
            && let Some(later_lines) = self.source.get(first_line..).filter(|it| !it.is_empty())
        {
            lines.put_back(later_lines, self.line);
            self.source.truncate(first_line);
            self.split(lines, &Syntax { multi_line: Some(false), ..syntax.clone() })?;
        }
        Ok(true)
    }

    /// Finds the fields in `source`, which a quoted one may continue from `lines`.
    pub fn split(&mut self, lines: &mut Lines, syntax: &Syntax) -> Result<()> {
        (self.unclosed, self.has_stray_quote, self.has_doubtful_escape) = (false, false, false);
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
        let mut start = end - trimmed.len();
        if let Some(quote) = syntax.quote.filter(|quote| trimmed.starts_with(*quote)) {
            let inside = start + quote.len_utf8();
            let mut from = inside;
            loop {
                let closed = self.read_quoted(from, quote, lines, syntax)?;
                let tail = up_to_separator(&self.source, closed, syntax);
                (from, end) = (closed, closed + tail.len());
                if tail.trim_ascii().is_empty() {
                    if syntax.doubts_escapes && !self.unclosed {
                        self.weigh_escapes(inside..closed - quote.len_utf8(), first_value, quote);
                    }
                    self.fields.push((first_value..self.values.len(), true));
                    return Ok(end);
                }
                if syntax.stray_quote != StrayQuote::GoOn {
                    break;
                }
                self.values.push(quote);
            }
            self.values.truncate(first_value);
            self.has_stray_quote = true;
            match syntax.stray_quote {
                StrayQuote::Skip => start = end,
                StrayQuote::Fail => {
                    return Err(lines.unreadable("a quoted value has a quote that is not escaped"));
                }
                _ => {}
            }
        }
        let text = self.source.get(start..end).unwrap_or_default();
        self.values.push_str(if syntax.trim_end { text.trim_ascii_end() } else { text });
        self.fields.push((first_value..self.values.len(), false));
        Ok(end)
    }

    /// A writer that escapes leaves no backslash alone, and doubles no quote. Where one has, the
    /// last value, whose `source` is given, keeps all of its backslashes.
    fn weigh_escapes(&mut self, source: Range<usize>, value_start: usize, quote: char) {
        let is_changed = source.len() != self.values.len() - value_start;
        let Some(text) = self.source.get(source).filter(|it| is_changed && it.contains(r"\\"))
        else {
            return;
        };
        let rest = text.replace(r"\\", "");
        if rest.contains(&format!("\\{quote}")) {
            return;
        }
        self.has_doubtful_escape |= !rest.contains(['\\', quote]);
        self.values.truncate(value_start);
        self.values.push_str(&text.replace(&format!("{quote}{quote}"), &quote.to_string()));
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
        // A value that goes on past stray quotes would be closed by one on a later line.
        let may_span = syntax.stray_quote != StrayQuote::GoOn;
        if !syntax.multi_line.unwrap_or(may_span && self.source.len() < MAX_UNASKED_SPAN_BYTES) {
            return Ok(false);
        }
        let before = self.source.len();
        match syntax.unifies_breaks {
            true => self.source.push('\n'),
            false => lines.append_end(&mut self.source),
        }
        let continued = lines.append_to(&mut self.source)?;
        if !continued {
            self.source.truncate(before);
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
