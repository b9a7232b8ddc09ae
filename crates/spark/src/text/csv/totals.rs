//! Whether the last row of a file is a total.
//!
//! No one sign is enough: `sum` is a word, a last value may be missing, and 3 follows 1 and 2. So a
//! row is doubted on two of them, or on a sum that is too long for chance.

use super::records::Record;
use super::spellings::number_in;
use crate::Result;

/// One column of the rows above the last.
#[derive(Clone, Copy, Default)]
struct Column {
    sum: f64,
    largest: f64,
    /// How many of its numbers are not zero.
    parts: usize,
}

#[derive(Default)]
pub(super) struct Sums(Vec<Column>);

impl Sums {
    pub fn add(&mut self, row: &Record) {
        self.0.resize(self.0.len().max(row.width()), Column::default());
        for (at, column) in self.0.iter_mut().enumerate() {
            if let Some(number) = number_at(row, at) {
                let parts = column.parts + usize::from(number != 0.0);
                *column = Column {
                    sum: column.sum + number,
                    largest: column.largest.max(number.abs()),
                    parts,
                };
            }
        }
    }

    fn beside<'a>(&'a self, row: &'a Record) -> impl Iterator<Item = (usize, f64, Column)> {
        let columns = self.0.iter().enumerate();
        columns.filter_map(|(at, column)| Some((at, number_at(row, at)?, *column)))
    }
}

fn number_at(row: &Record, at: usize) -> Option<f64> {
    number_in(row.text(at)?)
}

#[derive(Default)]
pub(super) struct Signs {
    is_labelled: bool,
    /// It has another width, or leaves out what all the first rows have.
    stands_apart: bool,
    is_sum: bool,
    /// It is a sum of several, and larger than any of them.
    is_clear_sum: bool,
    is_long_sum: bool,
}

impl Signs {
    /// `first` are the first rows of the file. If `previous` is not among them, then `all` may be
    /// asked to read the file again.
    pub fn of(
        last: &Record,
        previous: &Record,
        first: &[Record],
        all: impl FnOnce() -> Result<Sums>,
    ) -> Result<Self> {
        if number_at(last, 0).is_some()
            || !(1..last.width()).any(|at| number_at(last, at).is_some())
        {
            return Ok(Self::default());
        }
        let label = last.texts().next().unwrap_or_default().to_lowercase();
        let mut words = label.split(|it: char| !it.is_alphabetic());
        let is_labelled = words.any(|word| matches!(word, "total" | "totals" | "sum"));
        let above = || first.iter().filter(|row| row.line < last.line);
        let lacks = |at| last.text(at).is_none() && above().all(|row| row.text(at).is_some());
        let stands_apart = (0..previous.width()).any(lacks);

        let mut sums = Sums::default();
        above().for_each(|row| sums.add(row));
        if above().all(|row| row.line < previous.line) {
            sums.add(previous);
            let outgrows = sums.beside(last).any(|(_, number, it)| {
                it.parts > 1 && number.abs() >= it.sum.abs().max(it.largest * 2.0)
            });
            if is_labelled || outgrows {
                sums = all()?;
            }
        }
        let mut signs = Self { is_labelled, stands_apart, ..Self::default() };
        for (at, number, Column { sum, largest, parts }) in sums.beside(last) {
            let digits =
                last.text(at).unwrap_or_default().replace(|it: char| !it.is_ascii_digit(), "");
            let digits = digits.trim_matches('0').len();
            if parts > 0 && (sum - number).abs() <= number.abs() * 1e-9 {
                signs.is_sum = true;
                signs.is_clear_sum |= parts >= 3 && number.abs() > largest;
                signs.is_long_sum |=
                    parts >= 2 && number.abs() > largest && digits >= 3 && digits + parts >= 7;
            }
        }
        Ok(signs)
    }

    pub fn raise_doubt(&self) -> bool {
        (self.is_labelled && (self.is_sum || self.stands_apart))
            || (self.is_clear_sum && self.stands_apart)
            || self.is_long_sum
    }

    /// One sign will do where the user has said that there is a total.
    pub fn confirm(&self) -> bool {
        self.is_labelled || self.is_sum
    }
}
