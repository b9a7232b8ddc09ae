//! Sorts the edits by place, counts them, drops those that do nothing, and hands them out by row group.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int32Array, RecordBatch, new_null_array};
use arrow::compute::{filter, filter_record_batch};
use arrow::datatypes::UInt64Type;
use bayou_engine::sorter::Sorter;
use bayou_parquet::limits::BATCH_ROWS;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::RewriteSink;
use super::plan::{INSERTED, ROW_BITS, Values};
use super::source::Picks;
use crate::{Error, Result};

/// Each edit's file and position in one number, by which the edits are sorted.
fn places(edits: &RecordBatch) -> &[u64] {
    edits.column(0).as_primitive::<UInt64Type>().values()
}

pub fn positions(edits: &RecordBatch) -> impl Iterator<Item = u64> {
    places(edits).iter().map(|place| place % (1 << ROW_BITS))
}

pub fn clauses(edits: &RecordBatch) -> &Int32Array {
    edits.column(1).as_primitive()
}

/// Some of the edits, whose new values are wanted.
pub struct Chosen {
    edits: RecordBatch,
    mask: BooleanArray,
    /// Their rows of the source, which serve for every column.
    picks: OnceCell<Picks>,
}

impl Chosen {
    pub fn new(edits: &RecordBatch, mask: BooleanArray) -> Self {
        Self { edits: edits.clone(), mask, picks: OnceCell::new() }
    }

    pub(super) fn values(&self, values: Values, sink: &RewriteSink) -> Result<ArrayRef> {
        match (values, &sink.source) {
            (Values::Carried(index), _) => Ok(filter(self.edits.column(index), &self.mask)?),
            (Values::InSource { column, rows }, Some(source)) => {
                let rows = self.edits.column(rows).as_primitive::<UInt64Type>().values();
                let rows = self.mask.values().set_indices().map(|edit| rows[edit]);
                source.take(column, self.picks.get_or_init(|| Picks::of(rows)))
            }
            (Values::InSource { .. }, None) => Err(Error::internal("edits point into no source")),
        }
    }
}

pub struct Edits {
    sink: Arc<RewriteSink>,
    /// `None` once it has ended.
    stream: Option<BoxStream<'static, Result<RecordBatch>>>,
    /// Edits that are decided and not yet handed out.
    head: RecordBatch,
    last: Option<u64>,
    rows_by_clause: Vec<i64>,
}

impl Edits {
    pub(super) async fn sort(
        mut rows: SendableRecordBatchStream,
        sink: Arc<RewriteSink>,
        context: &TaskContext,
    ) -> Result<Self> {
        // The sorter goes by the last column.
        let (schema, last) = (rows.schema(), rows.schema().fields().len() - 1);
        let (there, back) = ((1..=last).chain([0]), [last].into_iter().chain(0..last));
        let (there, back) = (there.collect_vec(), back.collect_vec());
        let mut sorter = Sorter::new(schema.project(&there)?.into(), context);
        while let Some(batch) = rows.try_next().await? {
            sorter.add(batch.project(&there)?).await?;
        }
        let sorted = sorter.drain().await?.map(move |batch| Ok(batch?.project(&back)?));
        let (head, rows_by_clause) = (RecordBatch::new_empty(schema), vec![0; sink.clauses.len()]);
        Ok(Self { sink, stream: Some(sorted.boxed()), head, last: None, rows_by_clause })
    }

    /// The file of the next edit; `None` when only inserts are left.
    pub async fn next_file(&mut self) -> Result<Option<u32>> {
        self.fill().await?;
        Ok(places(&self.head)
            .first()
            .filter(|&&place| place < INSERTED)
            .map(|place| (place >> ROW_BITS) as u32))
    }

    /// The edits of `file` at positions before `end`.
    pub async fn take(&mut self, file: u32, end: u64) -> Result<Vec<RecordBatch>> {
        let (mut taken, end) = (Vec::new(), (u64::from(file) << ROW_BITS) + end);
        while self.next_file().await? == Some(file) {
            match places(&self.head).partition_point(|&place| place < end) {
                0 => break,
                count => taken.push(self.advance(count)),
            }
        }
        Ok(taken)
    }

    /// Rows to insert, with all of the table's columns.
    pub async fn next_inserts(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        if self.next_file().await?.is_some() || self.head.num_rows() == 0 {
            return Ok(None);
        }
        let inserts = self.advance(self.head.num_rows().min(BATCH_ROWS));
        let all = Chosen::new(&inserts, BooleanArray::from(vec![true; inserts.num_rows()]));
        let sink = &self.sink;
        let fields = sink.destination.shape.plain.fields().iter().enumerate().take(sink.width);
        let columns = fields.map(|(column, field)| match sink.columns.get(&column) {
            Some(&values) => all.values(values, sink),
            None => Ok(new_null_array(field.data_type(), inserts.num_rows())),
        });
        columns.collect::<Result<_>>().map(Some)
    }

    /// How many rows each clause applied to.
    pub async fn finish(mut self) -> Result<Vec<i64>> {
        self.fill().await?;
        match self.head.num_rows() {
            0 => Ok(self.rows_by_clause),
            _ => Err(Error::internal("some edits were not applied")),
        }
    }

    fn advance(&mut self, count: usize) -> RecordBatch {
        let taken = self.head.slice(0, count);
        self.head = self.head.slice(count, self.head.num_rows() - count);
        taken
    }

    async fn fill(&mut self) -> Result<()> {
        while let (0, Some(stream)) = (self.head.num_rows(), &mut self.stream) {
            match stream.try_next().await? {
                Some(batch) => self.head = self.decide(&batch)?,
                None => self.stream = None,
            }
        }
        Ok(())
    }

    fn decide(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (sink, columns) = (&self.sink, batch.columns());
        let carried = |column| match sink.columns.get(&column)? {
            Values::Carried(index) => columns.get(*index),
            Values::InSource { .. } => None,
        };
        for (check, passes) in sink.checks.iter().rev().zip(columns.iter().rev()).rev() {
            check.enforce(passes, carried)?;
        }
        let mut keep = Vec::with_capacity(batch.num_rows());
        for (&place, clause) in places(batch).iter().zip(clauses(batch)) {
            let is_repeat = self.is_repeat(place)?;
            let count = clause
                .filter(|_| !is_repeat)
                .and_then(|clause| self.rows_by_clause.get_mut(clause as usize));
            keep.push(count.map(|count| *count += 1).is_some());
        }
        Ok(filter_record_batch(batch, &BooleanArray::from(keep))?)
    }

    fn is_repeat(&mut self, place: u64) -> Result<bool> {
        match self.last.replace(place) {
            Some(last) if last > place => Err(Error::internal("edits are out of order")),
            Some(last) if last == place && self.sink.refuses_repeats => Err(Error::invalid(
                "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
                "Several source rows match one row of the table, so it is unclear which should change \
                 it. Keep one source row for each key, for instance with row_number().",
            )),
            last => Ok(last == Some(place)),
        }
    }
}
