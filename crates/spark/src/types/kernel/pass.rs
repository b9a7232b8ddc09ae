//! One pass of a closure over the rows of a batch: which rows it sees, what becomes of its errors,
//! and how its results become a column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanBufferBuilder, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use bayou_engine::function::Batch;
use bayou_engine::turn::pause;

use super::columns::{Argument, Column, Outcome, Stored};
use crate::limits::ROWS_PER_PAUSE;
use crate::types::sink::too_long;
use crate::types::value::Value;
use crate::types::{Sink, TextBuffer};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub batch: &'a Batch<'a>,
    pub returns: &'a DataType,
    /// Whether a row with a NULL argument is NULL without being visited.
    pub(super) strict: bool,
    /// Hears of a row that has failed. Unless this fails too, the row is NULL.
    pub(super) on_error: &'a dyn Fn(usize, Error) -> Result<()>,
}

/// What a row can add a run of items to: bytes, or the elements of a list.
pub trait Runs: Default {
    fn count(&self) -> usize;

    fn truncate(&mut self, count: usize);
}

impl Runs for TextBuffer {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }
}

impl<T> Runs for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, count: usize) {
        self.truncate(count);
    }
}

impl Pass<'_> {
    pub fn column<A: Argument>(&self, index: usize) -> Result<A::Column> {
        let column = self.batch.columns.get(index);
        A::column(column.ok_or_else(|| Error::internal("A function lacks an argument."))?)
    }

    /// Calls `row` for each row that may have a value, and gives those that have none.
    #[inline]
    fn visit(&self, mut row: impl FnMut(usize) -> Result<bool>) -> Result<Option<NullBuffer>> {
        let mut walk = Walk::new(self);
        while let Some(run) = walk.next_run()? {
            for at in run {
                match row(at) {
                    Ok(true) => {}
                    Ok(false) => walk.set_null(at),
                    Err(error) => {
                        (self.on_error)(at, error)?;
                        walk.set_null(at);
                    }
                }
            }
        }
        Ok(walk.finish())
    }

    /// A value of a fixed width for each row.
    #[inline]
    pub fn slots<R: Outcome>(
        &self,
        mut row: impl FnMut(usize) -> R,
    ) -> Result<(Vec<R::Value>, Option<NullBuffer>)> {
        let mut values = vec![R::Value::default(); self.batch.rows];
        let slots = values.as_mut_slice();
        let nulls = self.visit(|at| Ok(row(at).settle()?.map(|it| slots[at] = it).is_some()))?;
        Ok((values, nulls))
    }

    #[inline]
    pub fn values<R: Outcome<Value: Stored>>(
        &self,
        row: impl FnMut(usize) -> R,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.slots(row)?;
        Stored::array(values, nulls, self.returns)
    }

    /// A run of items for each row.
    #[inline]
    pub fn runs<B: Runs, R: Outcome<Value = ()>>(
        &self,
        mut row: impl FnMut(&mut B, usize) -> R,
    ) -> Result<(OffsetBuffer<i32>, B, Option<NullBuffer>)> {
        let (mut out, mut ends) = (B::default(), vec![0; self.batch.rows + 1]);
        let nulls = self.visit(|at| {
            let start = out.count();
            if start > i32::MAX as usize {
                return Ok(false);
            }
            let outcome = row(&mut out, at).settle();
            match outcome {
                Ok(Some(())) => ends[at + 1] = out.count() as i32,
                _ => out.truncate(start),
            }
            Ok(outcome?.is_some())
        })?;
        Ok((offsets(ends, out.count())?, out, nulls))
    }

    /// A string or a binary value for each row.
    #[inline]
    pub fn texts<R: Outcome<Value = ()>>(
        &self,
        row: impl FnMut(&mut TextBuffer, usize) -> R,
    ) -> Result<ArrayRef> {
        let (offsets, text, nulls) = self.runs(row)?;
        text_array(offsets, text, nulls, self.returns)
    }

    /// For a closure that takes its arguments as one `Value::List`.
    pub fn boxed(
        &self,
        row: &mut dyn for<'a> FnMut(&'a Value<'a>) -> Result<Value<'a>>,
    ) -> Result<ArrayRef> {
        let columns = self.batch.columns.iter().map(Column::of).collect::<Result<Vec<_>>>()?;
        let first = columns.iter().map(|column| column.value(0)).filter(|_| self.batch.rows > 0);
        let mut args = Value::List(first.collect::<Result<_>>()?);
        let varies = |index: &usize| self.batch.columns[*index].len() > 1;
        let varying: Vec<_> = (0..columns.len()).filter(varies).collect();
        let (mut sink, mut walk) = (Sink::new(self.returns), Walk::new(self));
        while let Some(run) = walk.next_run()? {
            sink.pad(run.start)?;
            for at in run {
                if let Value::List(slots) = &mut args {
                    for index in &varying {
                        slots[*index] = columns[*index].value(at)?;
                    }
                }
                match row(&args) {
                    Ok(value) => sink.push(&value)?,
                    Err(error) => (self.on_error)(at, error).and_then(|()| sink.pad(at + 1))?,
                }
            }
        }
        sink.pad(self.batch.rows)?;
        sink.finish()
    }
}

/// `ends` has a zero for each row that added nothing.
pub fn offsets(mut ends: Vec<i32>, total: usize) -> Result<OffsetBuffer<i32>> {
    i32::try_from(total).map_err(|_| too_long())?;
    let mut last = 0;
    for end in &mut ends {
        last = last.max(*end);
        *end = last;
    }
    Ok(OffsetBuffer::new(ends.into()))
}

pub fn text_array(
    offsets: OffsetBuffer<i32>,
    TextBuffer(mut bytes): TextBuffer,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    // Operators count a column's capacity against the memory limit.
    bytes.shrink_to_fit();
    Ok(match data_type {
        DataType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes.into(), nulls)?),
        _ => Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?),
    })
}

/// The rows to visit, in runs between which the clock is looked at.
struct Walk {
    runs: std::vec::IntoIter<(usize, usize)>,
    rest: Range<usize>,
    step: usize,
    next_pause: usize,
    rows: usize,
    skipped: Option<NullBuffer>,
    valid: Option<BooleanBufferBuilder>,
}

impl Walk {
    fn new(pass: &Pass) -> Self {
        let Batch { columns, rows } = *pass.batch;
        let nulls = |column: &ArrayRef| {
            let nulls = column.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
            Some(if nulls.len() == rows { nulls } else { NullBuffer::new_null(rows) })
        };
        let all = columns.iter().filter(|_| pass.strict).filter_map(nulls);
        let skipped = all.fold(None, |all, next| NullBuffer::union(all.as_ref(), Some(&next)));
        let runs = skipped.as_ref().map_or(vec![(0, rows)], |it| it.valid_slices().collect());
        // Numbers are made from numbers too quickly to need a pause.
        let mut kinds = columns.iter().map(|column| column.data_type()).chain([pass.returns]);
        let step = if kinds.all(DataType::is_primitive) { rows } else { ROWS_PER_PAUSE };
        let (runs, rest) = (runs.into_iter(), 0..0);
        Self { runs, rest, step, next_pause: step, rows, skipped, valid: None }
    }

    #[inline]
    fn next_run(&mut self) -> Result<Option<Range<usize>>> {
        if self.rest.is_empty() {
            let Some((start, end)) = self.runs.next() else { return Ok(None) };
            self.rest = start..end;
        }
        let run = self.rest.start..self.rest.end.min(self.rest.start + self.step);
        self.rest.start = run.end;
        if run.start >= self.next_pause {
            self.next_pause = run.start + self.step;
            pause()?;
        }
        Ok(Some(run))
    }

    fn set_null(&mut self, row: usize) {
        let all_valid = || {
            let mut valid = BooleanBufferBuilder::new(self.rows);
            valid.append_n(self.rows, true);
            valid
        };
        self.valid.get_or_insert_with(all_valid).set_bit(row, false);
    }

    fn finish(self) -> Option<NullBuffer> {
        let own = self.valid.map(|mut valid| NullBuffer::new(valid.finish()));
        NullBuffer::union(self.skipped.as_ref(), own.as_ref())
    }
}
