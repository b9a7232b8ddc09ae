//! Rows as CSV lines.

use arrow::datatypes::Schema;
use memchr::{memchr2, memchr3, memmem};

use super::texts::{Shape, Texts};
use crate::types::TextBuffer;

#[derive(Clone, Debug)]
pub struct CsvStyle {
    pub separator: String,
    pub quote: Option<char>,
    /// Inside quotes, goes before a quote and before itself.
    pub escape: char,
    /// A line that starts with this is quoted, so that no reader skips it.
    pub comment: char,
    pub quote_all: bool,
    /// Whether a quote in the middle of a value is reason to quote it.
    pub quotes_quotes: bool,
    /// Whether to quote what a reader would otherwise trim, or take for a separator.
    pub is_careful: bool,
    pub trim_start: bool,
    pub trim_end: bool,
    pub null: String,
    pub empty: String,
    pub line_end: String,
}

impl CsvStyle {
    /// RFC 4180, with Unix line ends.
    pub fn standard() -> Self {
        Self {
            separator: ",".into(),
            quote: Some('"'),
            escape: '"',
            comment: '#',
            quote_all: false,
            quotes_quotes: true,
            is_careful: false,
            trim_start: false,
            trim_end: false,
            null: String::new(),
            empty: "\"\"".into(),
            line_end: "\n".into(),
        }
    }

    pub fn header(&self, schema: &Schema) -> TextBuffer {
        let (mut out, names) = (TextBuffer::default(), schema.fields());
        for (position, field) in names.iter().enumerate() {
            out.push(if position > 0 { &self.separator } else { "" });
            self.cell(&mut out, Some(field.name()), position, names.len() == 1);
        }
        self.end_line(&mut out, 0);
        out
    }

    pub fn lines(&self, rows: &Texts) -> TextBuffer {
        let (mut out, writer) = (TextBuffer::default(), self.writer(rows));
        for row in 0..rows.len {
            let start = out.0.len();
            writer(&mut out, row);
            self.end_line(&mut out, start);
            rows.reserve_after(row, &mut out);
        }
        out
    }

    /// What writes one row, with no line end.
    pub(super) fn writer<'a>(&'a self, rows: &'a Texts) -> impl Fn(&mut TextBuffer, usize) + 'a {
        // A value is written as it is, unless it has one of the marks or starts with one of the others.
        let first_byte = |mark: char| mark.encode_utf8(&mut [0; 4]).bytes().next();
        let [separator, line_end] = [&self.separator, &self.line_end].map(|it| it.bytes().next());
        let marks =
            [separator, line_end, self.quote.and_then(first_byte), Some(b'\r'), Some(b'\n')];
        let [a, b, c, d, e] = marks.map(|mark| mark.unwrap_or(b'\n'));
        let has_mark =
            move |text: &[u8]| memchr3(a, b, c, text).or_else(|| memchr2(d, e, text)).is_some();
        let starts = [self.comment, ' ', '\u{feff}'].map(first_byte);
        let is_alone = rows.fields().len() == 1;
        let is_simple = !(self.quote_all || self.trim_start || self.trim_end || is_alone);
        let are_plain: Vec<_> =
            rows.fields().iter().map(|(_, it)| !has_mark(it.leaf_bytes())).collect();
        move |out, row| {
            for (position, ((_, column), is_plain)) in
                rows.fields().iter().zip(&are_plain).enumerate()
            {
                if position > 0 {
                    out.push(&self.separator);
                }
                match &column.shape {
                    _ if column.is_null(row) => self.cell(out, None, position, false),
                    Shape::Leaf { texts, .. }
                        if let text @ [first, ..] = texts.value(row).as_bytes()
                            && is_simple
                            && !starts.contains(&Some(*first))
                            && (*is_plain || !has_mark(text)) =>
                    {
                        out.push(text);
                    }
                    _ => self.cell(out, Some(&column.shown(row)), position, is_alone),
                }
            }
        }
    }

    fn cell(&self, out: &mut TextBuffer, text: Option<&str>, position: usize, is_alone: bool) {
        match text.map(|text| self.trimmed(text)) {
            None if self.null.is_empty() && !self.quote_all => {}
            None => self.field(&self.null, position, false, out),
            Some("") => out.push(&self.empty),
            Some(text) => self.field(text, position, is_alone, out),
        }
    }

    #[inline]
    fn end_line(&self, out: &mut TextBuffer, start: usize) {
        // Readers skip blank lines, which would lose a row that holds only nulls.
        if let Some(quote) = self.quote
            && out.0[start..].iter().all(u8::is_ascii_whitespace)
        {
            let blank = out.0.split_off(start);
            let (first, rest) = blank
                .split_at(memmem::find(&blank, self.separator.as_bytes()).unwrap_or(blank.len()));
            for part in [first, rest] {
                out.push_char(quote);
                out.push(part);
            }
        }
        out.push(&self.line_end);
    }

    fn trimmed<'a>(&self, text: &'a str) -> &'a str {
        let text = if self.trim_start { text.trim_ascii_start() } else { text };
        if self.trim_end { text.trim_ascii_end() } else { text }
    }

    fn field(&self, text: &str, position: usize, is_alone: bool, out: &mut TextBuffer) {
        let is_risky = || {
            text.starts_with([' ', '\u{feff}'])
                || (is_alone && (text.contains([';', '\t', '|']) || text.starts_with("sep=")))
        };
        let needs = |quote: &char| {
            self.quote_all
                || text.starts_with(*quote)
                || text.contains([if self.quotes_quotes { *quote } else { '\n' }, '\n', '\r'])
                || (self.is_careful && is_risky())
                || (self.line_end != "\n" && text.contains(&self.line_end))
                || text.contains(&self.separator)
                || (position == 0 && text.starts_with(self.comment))
        };
        let Some(quote) = self.quote.filter(needs) else { return out.push(text) };
        out.push_char(quote);
        let mut copied = 0;
        for (at, _) in text.match_indices([quote, self.escape]) {
            out.push(text.get(copied..at).unwrap_or_default());
            out.push_char(self.escape);
            copied = at;
        }
        out.push(text.get(copied..).unwrap_or_default());
        out.push_char(quote);
    }
}
