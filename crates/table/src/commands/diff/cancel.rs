//! Walks the sorted rows of both versions, and keeps those that do not cancel out.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Int8Type, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::physical_plan::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{KEY, REST, SIGN, VALUES};
use bayou_parquet::limits::BATCH_ROWS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowChange {
    Removed,
    Added,
    /// A changed row as it was. The next row is the same one as it is.
    Before,
    After,
}

impl RowChange {
    pub fn name(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Added => "added",
            Self::Before => "before",
            Self::After => "after",
        }
    }
}

#[derive(Clone)]
struct Row(Arc<RecordBatch>, usize);

impl Row {
    fn bytes(&self, column: usize) -> &[u8] {
        self.0.column(column).as_binary::<i64>().value(self.1)
    }

    fn is_new(&self) -> bool {
        self.0.column(SIGN).as_primitive::<Int8Type>().value(self.1) > 0
    }
}

/// Copies of one row that nothing has cancelled yet, so all of one version.
struct Run {
    row: Row,
    copies: usize,
}

#[derive(Default)]
struct Walk {
    /// The row before, whether or not it was cancelled.
    last: Option<Row>,
    run: Option<Run>,
    /// What is left of the rows that have the current key, while it may yet be one changed row.
    held: Vec<Run>,
    /// More is left than one old and one new row, so there is no telling which became which.
    is_ambiguous: bool,
    found: Vec<(RowChange, Run)>,
}

impl Walk {
    fn step(&mut self, row: Row) {
        let differs =
            |column| self.last.as_ref().is_some_and(|l| l.bytes(column) != row.bytes(column));
        if differs(KEY) {
            self.end_key();
        } else if differs(REST) {
            self.end_run();
        }
        match &mut self.run {
            Some(run) if run.row.is_new() == row.is_new() => run.copies += 1,
            Some(run) if run.copies > 1 => run.copies -= 1,
            Some(_) => self.run = None,
            None => self.run = Some(Run { row: row.clone(), copies: 1 }),
        }
        self.last = Some(row);
    }

    fn end_run(&mut self) {
        self.held.extend(self.run.take());
        self.is_ambiguous |= self.held.iter().map(|run| run.copies).sum::<usize>() > 2;
        if self.is_ambiguous {
            self.release();
        }
    }

    fn end_key(&mut self) {
        self.end_run();
        self.held.sort_by_key(|run| run.row.is_new());
        if matches!(&self.held[..], [old, new] if old.row.is_new() != new.row.is_new()) {
            let changes = [RowChange::Before, RowChange::After];
            self.found.extend(changes.into_iter().zip(self.held.drain(..)));
        }
        self.release();
        self.is_ambiguous = false;
    }

    fn release(&mut self) {
        let change =
            |run: &Run| if run.row.is_new() { RowChange::Added } else { RowChange::Removed };
        self.found.extend(self.held.drain(..).map(|run| (change(&run), run)));
    }
}

pub(super) fn differences(
    sorted: SendableRecordBatchStream,
    fields: &[Field],
) -> SendableRecordBatchStream {
    let fields = [&[Field::new("_change", DataType::Utf8, false)], fields].concat();
    let (schema, mut walk) = (Arc::new(Schema::new(fields)), Walk::default());
    let output = schema.clone();
    let batches = sorted.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(move |batch| {
        match batch.map(Arc::new) {
            Some(batch) => (0..batch.num_rows()).for_each(|row| walk.step(Row(batch.clone(), row))),
            None => walk.end_key(),
        }
        let copies = |(change, run): (_, Run)| std::iter::repeat_n((change, run.row), run.copies);
        let (rows, schema) = (std::mem::take(&mut walk.found).into_iter(), output.clone());
        stream::iter(rows.flat_map(copies))
            .chunks(BATCH_ROWS)
            .map(move |rows| gather(&rows, &schema))
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten()))
}

fn gather(rows: &[(RowChange, Row)], schema: &SchemaRef) -> Result<RecordBatch> {
    let (mut batches, mut numbers) = (Vec::new(), HashMap::new());
    let mut place = |Row(batch, row): &Row| {
        let number = numbers.entry(Arc::as_ptr(batch)).or_insert_with(|| {
            batches.push(batch.clone());
            batches.len() - 1
        });
        (*number, *row)
    };
    let places = rows.iter().map(|(_, row)| place(row)).collect_vec();
    let changes = StringArray::from_iter_values(rows.iter().map(|(change, _)| change.name()));
    let mut columns: Vec<ArrayRef> = vec![Arc::new(changes)];
    for column in VALUES..VALUES + schema.fields().len() - 1 {
        let sources = batches.iter().map(|batch| batch.column(column).as_ref()).collect_vec();
        columns.push(interleave(&sources, &places)?);
    }
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
