//! Rows as CSV lines.

use std::borrow::Cow;

use arrow::datatypes::Schema;

use super::Texts;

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

    pub fn header(&self, schema: &Schema) -> String {
        let mut out = String::new();
        self.line(schema.fields().iter().map(|field| Some(field.name().into())), &mut out);
        out
    }

    pub fn lines(&self, rows: &Texts) -> String {
        let mut out = String::new();
        for row in 0..rows.len {
            self.line(cells_of(rows, row), &mut out);
        }
        out
    }

    /// One row, with no line end.
    pub fn record(&self, rows: &Texts, row: usize) -> String {
        let mut out = String::new();
        self.cells(cells_of(rows, row), &mut out);
        out
    }

    fn cells<'a>(&self, cells: impl Iterator<Item = Option<Cow<'a, str>>>, out: &mut String) {
        let is_alone = cells.size_hint().1 == Some(1);
        for (position, cell) in cells.enumerate() {
            if position > 0 {
                out.push_str(&self.separator);
            }
            match cell.as_deref().map(|text| self.trimmed(text)) {
                None => self.field(&self.null, position, false, out),
                Some("") => out.push_str(&self.empty),
                Some(text) => self.field(text, position, is_alone, out),
            }
        }
    }

    fn line<'a>(&self, cells: impl Iterator<Item = Option<Cow<'a, str>>>, out: &mut String) {
        let start = out.len();
        self.cells(cells, out);
        // Readers skip blank lines, which would lose a row that holds only nulls.
        if let Some(quote) = self.quote
            && out.get(start..).is_some_and(|line| line.trim_ascii().is_empty())
        {
            let blank = out.split_off(start);
            let first = blank.find(&self.separator).unwrap_or(blank.len());
            let (first, rest) = blank.split_at(first);
            out.push_str(&format!("{quote}{first}{quote}{rest}"));
        }
        out.push_str(&self.line_end);
    }

    fn trimmed<'a>(&self, text: &'a str) -> &'a str {
        let text = if self.trim_start { text.trim_ascii_start() } else { text };
        if self.trim_end { text.trim_ascii_end() } else { text }
    }

    fn field(&self, text: &str, position: usize, is_alone: bool, out: &mut String) {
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
        let Some(quote) = self.quote.filter(needs) else { return out.push_str(text) };
        out.push(quote);
        for character in text.chars() {
            if character == quote || character == self.escape {
                out.push(self.escape);
            }
            out.push(character);
        }
        out.push(quote);
    }
}

fn cells_of(rows: &Texts, row: usize) -> impl Iterator<Item = Option<Cow<'_, str>>> {
    rows.fields().iter().map(move |(_, column)| (!column.is_null(row)).then(|| column.shown(row)))
}
