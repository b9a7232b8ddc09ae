//! The table that Spark's `show()` draws.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bayou_spark::text::{Leaves, Texts};
use bayou_spark::types::Zone;

use crate::Result;

const MIN_WIDTH: usize = 3;

/// The default is that of `show(truncate=False)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableLayout {
    /// Unless it is zero, longer values are cut to this length, and all are aligned to the right.
    pub truncate: usize,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Grid,
    /// A block for each row, with a line for each column.
    Vertical,
    /// For notebooks.
    Html,
}

/// Collects rows, and draws them when displayed.
pub struct Table {
    leaves: Leaves,
    layout: TableLayout,
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(schema: &Schema, zone: Zone) -> Self {
        let header = schema.fields().iter().map(|field| escaped(field.name())).collect();
        Self {
            leaves: Leaves::shown(zone),
            layout: TableLayout::default(),
            header,
            rows: Vec::new(),
        }
    }

    pub fn with_layout(self, layout: TableLayout) -> Self {
        Self { layout, ..self }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let texts = Texts::of_rows(batch, &self.leaves)?;
        self.rows.extend((0..texts.len).map(|row| {
            let cells = texts.fields().iter().map(|(_, column)| escaped(&column.shown(row)));
            cells.map(|cell| truncated(cell, self.layout.truncate)).collect()
        }));
        Ok(())
    }

    pub fn num_rows(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn widths(&self) -> Vec<usize> {
        let mut widths = vec![MIN_WIDTH; self.header.len()];
        for row in self.rows.iter().chain([&self.header]) {
            widths.iter_mut().zip(row).for_each(|(most, cell)| *most = width(cell).max(*most));
        }
        widths
    }

    fn draw_blocks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.header.iter().map(|name| width(name)).fold(MIN_WIDTH, usize::max);
        let values = self.rows.iter().flatten().map(|cell| width(cell)).fold(MIN_WIDTH, usize::max);
        for (number, row) in self.rows.iter().enumerate() {
            let title = format!("-RECORD {number}");
            writeln!(f, "{title}{}", "-".repeat((names + values + 5).saturating_sub(title.len())))?;
            for (name, cell) in self.header.iter().zip(row) {
                writeln!(f, " {name}{} | {cell}{} ", padding(name, names), padding(cell, values))?;
            }
        }
        Ok(())
    }

    fn draw_html(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
        let safe =
            |cell: &String| entities.iter().fold(cell.clone(), |it, (a, b)| it.replace(*a, b));
        let line = |tag: &str, cells: &[String]| {
            let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", safe(cell)));
            format!("<tr>{}</tr>", cells.collect::<Vec<_>>().concat())
        };
        writeln!(f, "<table border='1'>\n{}", line("th", &self.header))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{}", line("td", row)))?;
        writeln!(f, "</table>")
    }

    fn draw_grid(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        let dashes: Vec<_> = widths.iter().map(|width| "-".repeat(*width)).collect();
        let rule = format!("+{}+", dashes.join("+"));
        let line = |cells: &[String]| {
            let padded =
                cells.iter().zip(&widths).map(|(cell, column)| match self.layout.truncate {
                    0 => format!("{cell}{}", padding(cell, *column)),
                    _ => format!("{}{cell}", padding(cell, *column)),
                });
            format!("|{}|", padded.collect::<Vec<_>>().join("|"))
        };
        writeln!(f, "{rule}\n{}\n{rule}", line(&self.header))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{}", line(row)))?;
        writeln!(f, "{rule}")
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.layout.style {
            Style::Grid => self.draw_grid(f),
            Style::Vertical => self.draw_blocks(f),
            Style::Html => self.draw_html(f),
        }
    }
}

fn padding(text: &str, column: usize) -> String {
    " ".repeat(column.saturating_sub(width(text)))
}

/// Spark cuts at a UTF-16 unit, and prints half a character as `?`.
fn truncated(text: String, most: usize) -> String {
    if most == 0 || text.encode_utf16().nth(most).is_none() {
        return text;
    }
    let dots = if most > 3 { "..." } else { "" };
    let kept = char::decode_utf16(text.encode_utf16().take(most - dots.len()));
    kept.map(|character| character.unwrap_or('?')).chain(dots.chars()).collect()
}

/// Spells out the control characters that would break a row across lines.
fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x07' => out.push_str("\\a"),
            '\x08' => out.push_str("\\b"),
            '\x0b' => out.push_str("\\v"),
            '\x0c' => out.push_str("\\f"),
            other => out.push(other),
        }
    }
    out
}

/// Spark counts UTF-16 units, and counts the East Asian full-width blocks twice.
pub(super) fn width(text: &str) -> usize {
    let of = |character: char| match u32::from(character) {
        0x1100..=0x115F | 0x2E80..=0xA4CF | 0xAC00..=0xD7A3 | 0xF900..=0xFAFF => 2,
        0xFE10..=0xFE19 | 0xFE30..=0xFE6F | 0xFF00..=0xFF60 | 0xFFE0..=0xFFE6 => 2,
        _ => character.len_utf16(),
    };
    text.chars().map(of).sum()
}
