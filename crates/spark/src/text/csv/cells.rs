//! Finds the rows of data in a CSV file, and cuts them into pieces that any core can read.

use std::sync::Arc;

use super::grid::{Grid, Regular};
use super::margins::not_data;
use super::records::Record;
use super::spellings::may_group_by_points;
use super::totals::{Signs, Sums};
use super::{Csv, TotalRow};
use crate::Result;
use crate::text::faults::{Mode, excerpt};
use crate::text::lines::Lines;

/// The last row of a file may be a total, and is judged beside the one before. So a row is taken at a
/// glance only if there is more than blanks in the second such stretch after it.
const MARGIN_BYTES: usize = 2048;
/// Fewer lines than fill this are not worth another thread.
const LEAST_BLOCK_BYTES: usize = 64 << 10;

pub(super) enum Piece {
    /// Lines over which no quoted value can run.
    Unsplit(Box<Cells>),
    Split(Grid),
}

impl Piece {
    pub fn grid(self) -> Result<Grid> {
        match self {
            Self::Unsplit(mut cells) => cells.next_grid(),
            Self::Split(grid) => Ok(grid),
        }
    }
}

/// The records of one file.
pub(super) struct Cells {
    /// The user's options, with what this file shows of its own dialect.
    pub csv: Arc<Csv>,
    pub lines: Lines,
    /// The names that the file gives its columns. There are none if it has no record.
    pub names: Vec<String>,
    /// The header as it is spelt, if a row that repeats it is to be refused.
    header: Option<String>,
    record: Record,
    /// The row of data before `record`, which has line 0 if there is none.
    previous: Record,
    /// The first few rows of data.
    sample: Vec<Record>,
    /// Whether `record` has been read and not yet used.
    pending: bool,
    width: usize,
    /// Whether to look out for a last row that is a total.
    minds_total: bool,
    regular: Option<Regular>,
    has_rows: bool,
}

impl Cells {
    /// Reads up to a file's first row, and checks any header against the `expected` names.
    pub fn open(csv: &Csv, mut lines: Lines, expected: &[&str]) -> Result<Self> {
        let mut csv = csv.clone();
        // Every row of a program's file is data, even one of all nulls.
        let is_part = lines.is_part();
        let is_wary = !is_part && csv.shared.policy.mode == Mode::FailFast;
        csv.syntax.skip_bare_rows = !is_part && csv.shared.policy.mode != Mode::Permissive;
        while lines.number < csv.skip_rows.unwrap_or(0) && lines.append_to(&mut String::new())? {}
        csv.syntax.unifies_breaks = !is_part && lines.has_other_ends();
        csv.syntax.doubts_escapes =
            is_wary && !csv.escape_given && !lines.sample().contains("\\\"");
        csv.adopt_dialect(&mut lines, expected, is_wary)?;

        let mut record = Record::default();
        let has_record = record.read(&mut lines, &csv.syntax)?;
        let names = if has_record { csv.names(&record) } else { Vec::new() };
        let own: Vec<_> = names.iter().map(String::as_str).collect();
        let expected = if expected.is_empty() { &own } else { expected };
        let mut rows = csv.syntax.sample(&mut lines);
        let mut width = expected.len();
        let header =
            (is_wary && csv.header && record.width() > 1).then(|| record.source.to_string());
        if has_record && csv.header {
            csv.check_header(&record, &rows, expected, &lines)?;
            if is_wary {
                csv.check_under_header(&record, &rows, &lines.file)?;
            }
            width = csv.width_under(&record, expected);
            let mut left = csv.header_rows.unwrap_or(1);
            while left > 1 && record.read(&mut lines, &csv.syntax)? {
                left -= 1;
            }
        } else if is_wary && !csv.header_given {
            csv.check_no_header(&record, &rows, &lines.file);
        }
        let pending = has_record && !csv.header;
        rows.retain(|row| row.line > record.line);
        rows.splice(..0, pending.then(|| record.clone()));
        let is_likely = csv.syntax.separator == ";" && !csv.separator_given;
        csv.doubts_points = is_wary
            && csv.locale.is_none()
            && csv.syntax.separator != ","
            && may_group_by_points(&rows, is_likely);
        Ok(Self {
            minds_total: matches!(
                (csv.total_row, is_wary),
                (Some(TotalRow::Skip), _) | (None, true)
            ),
            regular: Regular::of(&csv, width),
            csv: Arc::new(csv),
            lines,
            names,
            header,
            record,
            previous: Record::default(),
            sample: rows,
            pending,
            width,
            has_rows: false,
        })
    }

    /// The next lines as a file of their own, if they can be told to hold whole records.
    fn block(&mut self) -> Option<Self> {
        let (csv, text) = (&self.csv, self.lines.buffered());
        let quote = csv.syntax.quote.filter(|_| csv.syntax.multi_line != Some(false));
        let unquoted = quote.and_then(|quote| text.find(quote)).unwrap_or(usize::MAX);
        let bytes =
            text.floor_char_boundary(unquoted.min(text.len().saturating_sub(2 * MARGIN_BYTES)));
        if self.pending || bytes < LEAST_BLOCK_BYTES || !csv.is_far_from_end(text.get(bytes..)?) {
            return None;
        }
        let lines = self.lines.block(bytes)?;
        (self.has_rows, self.record) = (true, Record::default());
        let (record, previous, names, sample) = Default::default();
        let (csv, header) = (Arc::clone(&self.csv), self.header.clone());
        Some(Self {
            csv,
            lines,
            names,
            header,
            record,
            previous,
            sample,
            minds_total: false,
            ..*self
        })
    }

    /// Adds as many regular records as come next.
    fn take_regular(&mut self, grid: &mut Grid) {
        let Some(regular) = self.regular.filter(|_| !self.pending) else { return };
        let is_wanted = |source: &str, after: &str| {
            self.header.as_deref() != Some(source)
                && (!self.minds_total || self.csv.is_far_from_end(after))
        };
        let last_line = self.lines.number;
        let (bytes, lines) = regular.split(self.lines.buffered(), last_line, grid, is_wanted);
        self.lines.skip(bytes, lines);
        if lines > 0 {
            (self.has_rows, self.record) = (true, Record::default());
        }
    }

    /// A batch of records, which is empty at the end.
    fn next_grid(&mut self) -> Result<Grid> {
        let mut grid = Grid::new(self.width);
        grid.records.text.reserve(self.lines.buffered().len());
        loop {
            self.take_regular(&mut grid);
            if grid.records.is_full() || !self.advance()? {
                return Ok(grid);
            }
            let records = &mut grid.records;
            if self.record.unclosed || self.record.width() != self.width {
                records.fault(records.len(), || self.misshapen());
            }
            if self.header.as_deref() == Some(&*self.record.source) {
                records.fault(records.len(), || {
                    "the header stands here again. Give each table a file of its own".into()
                });
            }
            if self.record.has_doubtful_escape {
                records.fault(records.len(), || {
                    format!(
                        "{} has two backslashes in quotes. Set the option escape to '\"' if they \
                         are two, or to '\\' if they stand for one",
                        excerpt(&self.record.source)
                    )
                });
            }
            self.check_size()?;
            grid.push(&self.record);
        }
    }

    /// Moves `record` to the next row of data. Returns false at the end.
    fn advance(&mut self) -> Result<bool> {
        let (follows_rows, syntax) =
            (std::mem::replace(&mut self.has_rows, true), &self.csv.syntax);
        if !std::mem::take(&mut self.pending) {
            std::mem::swap(&mut self.record, &mut self.previous);
            if !self.record.read(&mut self.lines, syntax)? {
                return Ok(false);
            }
        }
        if !(follows_rows && self.minds_total && self.lines.has_only(|it| self.csv.is_blank(it))) {
            return Ok(true);
        }
        let signs = Signs::of(&self.record, &self.previous, &self.sample, || self.sums())?;
        if self.csv.total_row.is_none() && signs.raise_doubt() {
            let problem = "looks like a total row. Set the option totalRow to 'skip' if it is, or \
                           to 'keep' if it is data";
            return Err(not_data(&self.record, &self.lines.file, problem));
        }
        Ok(self.csv.total_row.is_none() || !signs.confirm())
    }

    /// Reads the file again, up to `record`.
    fn sums(&self) -> Result<Sums> {
        let (mut lines, mut row, mut sums) =
            (self.lines.again()?, Record::default(), Sums::default());
        let first = self.sample.first().map_or(0, |row| row.line);
        while lines.number + 1 < first && lines.append_to(&mut String::new())? {}
        while row.read(&mut lines, &self.csv.syntax)? && row.line < self.record.line {
            sums.add(&row);
        }
        Ok(sums)
    }

    fn check_size(&self) -> Result<()> {
        let (record, most) = (&self.record, self.csv.most_characters);
        let is_long = |at| record.field(at).is_some_and(|text| text.chars().count() > most);
        if record.width() > self.csv.most_columns {
            Err(self.lines.unreadable("it has more fields than the option maxColumns allows"))
        } else if record.source.len() > most && (0..record.width()).any(is_long) {
            Err(self.lines.unreadable("a value is longer than the option maxCharsPerColumn allows"))
        } else {
            Ok(())
        }
    }

    fn misshapen(&self) -> String {
        let (record, text) = (&self.record, excerpt(&self.record.source));
        if record.unclosed {
            return format!(
                "{text} opens a quote that it does not close. Set the option multiLine to 'true' \
                 if values span lines, escape to '\"' if a value ends in a backslash, or quote to \
                 '' if quotes are ordinary characters"
            );
        }
        let way_out = self.csv.hint_at_separator(record).unwrap_or_else(|| {
            "Check the options sep and quote, and set skipRows if a title stands above the table"
                .into()
        });
        format!("{text} has {} fields, not {}. {way_out}", record.width(), self.width)
    }
}

impl Iterator for Cells {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(block) = self.block() {
            return Some(Ok(Piece::Unsplit(Box::new(block))));
        }
        self.next_grid()
            .map(|grid| (grid.records.len() > 0).then_some(Piece::Split(grid)))
            .transpose()
    }
}

impl Csv {
    #[inline]
    fn is_blank(&self, character: char) -> bool {
        character.is_whitespace() || self.syntax.separator.chars().any(|it| it == character)
    }

    /// Given the text that follows a row.
    #[inline]
    fn is_far_from_end(&self, after: &str) -> bool {
        let stretch = after.get(after.floor_char_boundary(MARGIN_BYTES)..).unwrap_or_default();
        stretch.chars().take(MARGIN_BYTES).any(|it| !self.is_blank(it))
    }
}
