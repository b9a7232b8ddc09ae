//! A table for a terminal's window: no line is wider, and no value can steer the terminal.

use std::fmt::Write;

use super::table::{Table, width};

/// A column that is cut to less than this says too little.
const NARROWEST: usize = 10;

impl Table {
    /// The grid, with its widest columns cut if it must be. A single row, or columns too many to
    /// stand side by side, are drawn whole as blocks instead.
    pub fn fitted(mut self, window: usize) -> String {
        let cells = self.rows.iter_mut().flatten().chain(&mut self.header);
        cells.for_each(|cell| *cell = printable(cell));
        let widths = self.widths();
        let fits =
            |most: &usize| widths.iter().map(|width| width.min(most) + 1).sum::<usize>() < window;
        if fits(&usize::MAX) {
            return self.to_string();
        }
        match (NARROWEST..window).rev().find(fits) {
            Some(most) if self.rows.len() != 1 => {
                let cells = self.rows.iter_mut().flatten().chain(&mut self.header);
                cells.for_each(|cell| cut(cell, most));
                self.to_string()
            }
            _ => self.blocks(window),
        }
    }

    fn blocks(mut self, window: usize) -> String {
        self.header.iter_mut().for_each(|name| cut(name, window / 2));
        let names = self.header.iter().map(|name| width(name)).max().unwrap_or(0);
        let room = window.saturating_sub(names + 4).max(2);
        let mut out = String::new();
        if self.rows.is_empty() {
            self.header.iter().for_each(|name| out.extend([" ", name, "\n"]));
        }
        for (number, row) in self.rows.iter().enumerate() {
            let _ = writeln!(out, "{:-<window$}", format!("-RECORD {number}"));
            for (name, cell) in self.header.iter().zip(row) {
                let (mut name, mut rest) = (name.as_str(), cell.as_str());
                loop {
                    let (line, after) = rest.split_at(prefix(rest, room));
                    let _ = writeln!(out, " {name}{} | {line}", " ".repeat(names - width(name)));
                    (name, rest) = ("", after);
                    if rest.is_empty() {
                        break;
                    }
                }
            }
        }
        out
    }
}

/// Spells out the control characters, which a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => out.extend(character.escape_default()),
            false => out.push(character),
        }
    }
    out
}

fn cut(text: &mut String, most: usize) {
    if width(text) > most {
        text.truncate(prefix(text, most.saturating_sub(1)));
        text.push('…');
    }
}

/// The length in bytes of as much of `text` as takes `columns`.
fn prefix(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let mut is_past = |character: char| {
        used += width(character.encode_utf8(&mut [0; 4]));
        used > columns
    };
    text.char_indices().find(|(_, character)| is_past(*character)).map_or(text.len(), |(at, _)| at)
}
