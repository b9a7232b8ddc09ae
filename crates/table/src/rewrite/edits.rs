//! Reads the sorted edits: counts them, drops those that do nothing, and hands them out by row group.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int32Array, RecordBatch, UInt32Array, UInt64Array,
    new_null_array,
};
use arrow::compute::filter_record_batch;
use datafusion::physical_plan::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::RewriteSink;
use crate::{Error, Result};

/// The place of the first new value in a batch of edits.
pub const VALUES: usize = 3;

pub fn files(edits: &RecordBatch) -> &UInt32Array {
    edits.column(0).as_primitive()
}

pub fn positions(edits: &RecordBatch) -> &UInt64Array {
    edits.column(1).as_primitive()
}

pub fn clauses(edits: &RecordBatch) -> &Int32Array {
    edits.column(2).as_primitive()
}

pub struct Edits {
    sink: Arc<RewriteSink>,
    /// `None` once it has ended.
    stream: Option<SendableRecordBatchStream>,
    /// Edits that are decided and not yet handed out.
    head: RecordBatch,
    last: Option<(u32, u64)>,
    rows_by_clause: Vec<i64>,
}

impl Edits {
    pub(super) fn new(stream: SendableRecordBatchStream, sink: Arc<RewriteSink>) -> Self {
        let (head, rows_by_clause) =
            (RecordBatch::new_empty(stream.schema()), vec![0; sink.clauses.len()]);
        Self { sink, stream: Some(stream), head, last: None, rows_by_clause }
    }

    /// The file of the next edit; `None` when only inserts are left.
    pub async fn next_file(&mut self) -> Result<Option<u32>> {
        self.fill().await?;
        Ok(files(&self.head).iter().next().flatten())
    }

    /// The edits of `file` at positions before `end`.
    pub async fn take(&mut self, file: u32, end: u64) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while self.next_file().await? == Some(file) {
            let edits = files(&self.head).iter().zip(positions(&self.head).values());
            let count =
                edits.take_while(|&(id, &position)| id == Some(file) && position < end).count();
            if count == 0 {
                break;
            }
            taken.push(self.advance(count));
        }
        Ok(taken)
    }

    /// Rows to insert, with all of the table's columns.
    pub async fn next_inserts(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        if self.next_file().await?.is_some() || self.head.num_rows() == 0 {
            return Ok(None);
        }
        let inserts = self.advance(self.head.num_rows());
        let fields =
            self.sink.destination.shape.plain.fields().iter().enumerate().take(self.sink.width);
        let columns =
            fields.map(|(column, field)| match self.sink.columns.binary_search(&column) {
                Ok(slot) => inserts.column(VALUES + slot).clone(),
                Err(_) => new_null_array(field.data_type(), inserts.num_rows()),
            });
        Ok(Some(columns.collect()))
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
        for (check, passes) in
            sink.checks.iter().zip(columns.iter().skip(VALUES + sink.columns.len()))
        {
            check.enforce(passes, |column| {
                columns.get(VALUES + sink.columns.binary_search(&column).ok()?)
            })?;
        }
        let mut keep = Vec::with_capacity(batch.num_rows());
        for ((file, &position), clause) in
            files(batch).iter().zip(positions(batch).values()).zip(clauses(batch))
        {
            let is_repeat = match file {
                Some(file) => self.is_repeat((file, position))?,
                None => false,
            };
            let count = clause
                .filter(|_| !is_repeat)
                .and_then(|clause| self.rows_by_clause.get_mut(clause as usize));
            keep.push(count.map(|count| *count += 1).is_some());
        }
        Ok(filter_record_batch(batch, &BooleanArray::from(keep))?)
    }

    fn is_repeat(&mut self, row: (u32, u64)) -> Result<bool> {
        match self.last.replace(row) {
            Some(last) if last > row => Err(Error::internal("edits are out of order")),
            Some(last) if last == row && self.sink.refuses_repeats => Err(Error::invalid(
                "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
                "Several source rows match one row of the table, so it is unclear which should change \
                 it. Keep one source row for each key, for instance with row_number().",
            )),
            last => Ok(last == Some(row)),
        }
    }
}
