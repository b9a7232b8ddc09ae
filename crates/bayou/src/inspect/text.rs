//! The sections as text for a terminal.

use bayou_session::render::printable;
use console::{Alignment, measure_text_width, pad_str};

use super::sections::{Align, Kind, Section};

const BAR_WIDTH: f64 = 16.0;

pub fn page(table: &str, sections: &[Section]) -> String {
    let mut lines = vec![printable(table)];
    for section in sections {
        lines.extend([String::new(), section.title.to_owned()]);
        let body = match section.kind {
            Kind::Statements => statements(section),
            Kind::Facts | Kind::Chart => grid(section),
        };
        let body = section.note.iter().cloned().chain(body);
        lines.extend(body.map(|line| format!("  {}", line.trim_end())));
    }
    lines.join("\n") + "\n"
}

/// As a script, with each reason in a comment.
fn statements(section: &Section) -> Vec<String> {
    let lines = |cells: &[String]| match cells {
        [statement, reason] => vec![format!("-- {reason}"), printable(statement)],
        _ => Vec::new(),
    };
    section.rows.iter().flat_map(|row| lines(&row.cells)).collect()
}

fn grid(section: &Section) -> Vec<String> {
    let headings: Vec<_> = section.columns.iter().map(|(name, _)| (*name).to_owned()).collect();
    let mut rows = Vec::from_iter((!headings.is_empty()).then_some(headings));
    for row in &section.rows {
        let mut cells: Vec<_> = row.cells.iter().map(|cell| printable(cell)).collect();
        if let Some(at) = section.columns.iter().position(|(_, align)| *align == Align::Bar) {
            cells.insert(at, "█".repeat((section.share(row) * BAR_WIDTH).ceil() as usize));
        }
        rows.push(cells);
    }
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| measure_text_width(it)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
        let is_right = matches!(section.columns.get(column), Some((_, Align::Right)));
        let alignment = if is_right { Alignment::Right } else { Alignment::Left };
        pad_str(cell, *width, alignment, None).into_owned()
    };
    let line = |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>();
    rows.iter().map(|row| line(row).join("  ")).collect()
}
