//! Late materialisation: the columns that a filter tests are decoded first, and the others only for
//! the rows that pass.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use bayou_types::batch::{batch_of, memory_size};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::scan::{Batches, with_positions};
use super::{Chunks, ParquetFile, RowGroupScan, Selection};
use crate::{Error, Result, limits};

/// Gives the filter for the next row group, if it needs one.
pub type RowFilters = Arc<dyn Fn() -> Option<RowFilter> + Send + Sync>;

type Test = dyn Fn(&RecordBatch, u64) -> Result<BooleanBuffer> + Send + Sync;

pub struct RowFilter {
    /// Ascending places among the columns that are read.
    pub columns: Vec<usize>,
    /// Takes those columns of consecutive rows, and the first one's position in the file.
    pub test: Box<Test>,
}

struct Filtering {
    file: Arc<ParquetFile>,
    chunks: Chunks,
    group: usize,
    /// The position of the group's first row, and the next row of the group to be tested.
    start: u64,
    next: usize,
    read: Arc<RowGroupScan>,
    filter: RowFilter,
    tested: Batches,
}

impl ParquetFile {
    /// Those of a group's `rows` that pass. `start` is the position of its first row.
    pub(crate) fn filtered(
        self: Arc<Self>,
        chunks: Chunks,
        (group, start, rows): (usize, u64, Range<usize>),
        read: Arc<RowGroupScan>,
        filter: RowFilter,
    ) -> Result<Batches> {
        let (schema, next) = (Arc::new(read.schema.project(&filter.columns)?), rows.start);
        let selection = match self.run(group, rows) {
            Selection::Run(few) if few.len() <= limits::PICKED_ROWS => {
                Selection::Picked(few.collect())
            }
            many => many,
        };
        let tested = self.decode(&chunks, group, schema, &selection, read.batch_rows)?;
        let tested = stream::iter(tested).boxed();
        let filtering = Filtering { file: self, chunks, group, start, next, read, filter, tested };
        Ok(stream::try_unfold(filtering, Filtering::some_rows).try_flatten().boxed())
    }
}

impl Filtering {
    /// Tests as many rows as can be held, and completes those that pass.
    async fn some_rows(mut self) -> Result<Option<(Batches, Self)>> {
        let (first, mut passes) = (self.next, BooleanBufferBuilder::new(0));
        let (mut held, mut bytes) = (VecDeque::new(), 0);
        while bytes < self.read.batch_rows * limits::HELD_BYTES_PER_BATCH_ROW
            && let Some(batch) = self.tested.try_next().await?
        {
            let mut position = self.start + self.next as u64;
            let wanted = (self.filter.test)(&batch, position)?;
            self.next += batch.num_rows();
            passes.append_buffer(&wanted);
            let batch =
                if self.read.positions { with_positions(batch, &mut position)? } else { batch };
            let batch = filter_record_batch(&batch, &BooleanArray::new(wanted, None))?;
            bytes += memory_size(&batch);
            held.extend((batch.num_rows() > 0).then_some(batch));
            tokio::task::coop::consume_budget().await;
        }
        if held.is_empty() {
            return Ok(None);
        }
        let width = self.read.schema.fields().len();
        let slots =
            (0..width).map(|column| self.filter.columns.binary_search(&column)).collect_vec();
        let others =
            self.read.schema.project(&slots.iter().positions(Result::is_err).collect_vec())?;
        let others = self.others(others.into(), first, passes.finish()).await?;
        let schema = self.read.output();
        let completed = others.map(move |others| {
            let others = others?;
            let tested = first_rows(&mut held, others.num_rows())?;
            let columns = slots.iter().enumerate().map(|(column, slot)| match slot {
                Ok(slot) => tested.column(*slot),
                Err(before) => others.column(column - before),
            });
            let positions = tested.columns().last().filter(|_| schema.fields().len() > width);
            batch_of(schema.clone(), columns.chain(positions).cloned().collect(), others.num_rows())
        });
        Ok(Some((completed.boxed(), self)))
    }

    /// Some columns of the rows that pass, of those from `first` on.
    fn others(
        &self,
        schema: SchemaRef,
        first: usize,
        passes: BooleanBuffer,
    ) -> impl Future<Output = Result<Batches>> + use<> {
        let (file, chunks) = (self.file.clone(), self.chunks.clone());
        let (group, batch_rows) = (self.group, self.read.batch_rows);
        async move {
            let count = passes.count_set_bits();
            if count * limits::SPARSE_ROWS <= passes.len() {
                let rows = passes.set_indices().map(|row| first + row).collect();
                if count <= limits::FEW_ROWS.min(batch_rows) {
                    return Ok(stream::once(file.pick(chunks, group, schema, rows)).boxed());
                }
                let batches =
                    file.decode(&chunks, group, schema, &Selection::Picked(rows), batch_rows)?;
                return Ok(stream::iter(batches).boxed());
            }
            let (all, mut next) = (file.run(group, first..first + passes.len()), 0);
            let batches =
                file.decode(&chunks, group, schema, &all, batch_rows)?.map(move |batch| {
                    let batch = batch?;
                    let wanted = BooleanArray::new(passes.slice(next, batch.num_rows()), None);
                    next += batch.num_rows();
                    Ok(filter_record_batch(&batch, &wanted)?)
                });
            Ok(stream::iter(batches.filter_ok(|batch| batch.num_rows() > 0)).boxed())
        }
    }
}

/// Takes `count` rows, which is not none, off the front.
fn first_rows(held: &mut VecDeque<RecordBatch>, mut count: usize) -> Result<RecordBatch> {
    let mut pieces = Vec::new();
    while count > 0
        && let Some(batch) = held.pop_front()
    {
        let taken = count.min(batch.num_rows());
        if taken < batch.num_rows() {
            held.push_front(batch.slice(taken, batch.num_rows() - taken));
        }
        pieces.push(batch.slice(0, taken));
        count -= taken;
    }
    let first = pieces.first().ok_or_else(|| Error::internal("a filter lost its rows"))?;
    Ok(concat_batches(first.schema_ref(), &pieces)?)
}
