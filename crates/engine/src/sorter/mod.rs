//! A stable sort of whole rows by a number in their last column, which spills past its memory.
//!
//! The time of a wide sort goes into moving values, and a move is quick only if it reads from the
//! cache. So rows are first sorted in slabs, the *runs*. The merge then cuts from every run the
//! next small range of keys, and sorts those pieces together. Each slab and each range is a task
//! of its own, so both steps use every core.

mod narrow;

use std::collections::VecDeque;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, FieldRef, SchemaRef, UInt64Type};
use bayou_types::batch::memory_size;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use self::narrow::{narrowed, widened};
use crate::bounded::batches::slices;
use crate::memory::{Spilled, memory_share};
use crate::{Error, Result, limits};

pub struct Sorter {
    empty: Spilled,
    memory: MemoryReservation,
    cores: usize,
    slab: Vec<RecordBatch>,
    /// The bytes that the slab has, and that it may have.
    slab_bytes: usize,
    full_slab_bytes: usize,
    /// Runs, oldest first: those on disk, those in memory, and those being sorted.
    spilled: Vec<Spilled>,
    sorted: Vec<Run>,
    sorting: VecDeque<SpawnedTask<Result<Run>>>,
}

impl Sorter {
    pub fn new(schema: SchemaRef, context: &TaskContext) -> Self {
        let (runtime, cores) =
            (context.runtime_env(), context.session_config().target_partitions());
        Self {
            memory: MemoryConsumer::new("A sort")
                .with_can_spill(true)
                .register(&runtime.memory_pool),
            full_slab_bytes: (memory_share(&runtime) / 4 / cores)
                .clamp(limits::SMALLEST_SLAB_BYTES, limits::SORTED_SLAB_BYTES),
            empty: Spilled::new(schema, runtime),
            cores,
            slab: Vec::new(),
            slab_bytes: 0,
            spilled: Vec::new(),
            sorted: Vec::new(),
            sorting: VecDeque::new(),
        }
    }

    /// Takes the rows. If it returns false they did not fit: [`Self::spill`] or [`Self::drain`].
    pub async fn push(&mut self, rows: RecordBatch) -> Result<bool> {
        let bytes = memory_size(&rows);
        self.slab_bytes += bytes;
        self.slab.push(rows);
        if self.slab_bytes >= self.full_slab_bytes {
            self.sort_slab(self.cores).await?;
        }
        Ok(self.memory.try_grow(bytes).is_ok())
    }

    /// Takes the rows, and spills if they did not fit.
    pub async fn add(&mut self, rows: RecordBatch) -> Result<()> {
        if self.push(rows).await? { Ok(()) } else { self.spill().await }
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.memory.size()
    }

    /// Starts on the slab, and waits until no more than `at_once` are being sorted.
    async fn sort_slab(&mut self, at_once: usize) -> Result<()> {
        let (slab, bytes) = (std::mem::take(&mut self.slab), std::mem::take(&mut self.slab_bytes));
        if !slab.is_empty() {
            let sorted = async move { sorted_slab(&slab, bytes, at_once > 0) };
            self.sorting.push_back(SpawnedTask::spawn(sorted));
        }
        while self.sorting.len() > at_once
            && let Some(task) = self.sorting.pop_front()
        {
            self.sorted.push(task.await??);
        }
        Ok(())
    }

    /// Makes the rows in memory one run on disk.
    pub async fn spill(&mut self) -> Result<()> {
        let runs = self.runs_in_memory().await?;
        let run = self.store(runs).await?;
        self.spilled.push(run);
        self.memory.free();
        Ok(())
    }

    /// Every row so far, in order.
    pub async fn drain(&mut self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (runs, memory) = (self.runs().await?, self.memory.take());
        Ok(self.merge(runs).inspect(move |_| _ = &memory).boxed())
    }

    /// Every row, in order, in small batches on disk.
    pub async fn into_spilled(mut self) -> Result<Spilled> {
        let runs = self.runs().await?;
        self.store(runs).await
    }

    /// All of the runs, once few enough are on disk to be merged.
    async fn runs(&mut self) -> Result<Vec<Run>> {
        while self.spilled.len() > limits::MERGED_RUNS {
            for runs in std::mem::take(&mut self.spilled).chunks(limits::MERGED_RUNS) {
                let run = self.store(runs.iter().map(Run::on_disk).collect()).await?;
                self.spilled.push(run);
            }
        }
        let mut runs = self.spilled.drain(..).map(|run| Run::on_disk(&run)).collect_vec();
        runs.extend(self.runs_in_memory().await?);
        Ok(runs)
    }

    async fn runs_in_memory(&mut self) -> Result<Vec<Run>> {
        self.sort_slab(0).await?;
        Ok(std::mem::take(&mut self.sorted))
    }

    fn store(&self, runs: Vec<Run>) -> impl Future<Output = Result<Spilled>> + use<> {
        let bytes = self.full_slab_bytes / limits::SPILLED_PIECES;
        let pieces = move |batch: RecordBatch| {
            let step = (bytes / row_bytes(memory_size(&batch), &batch)).max(1);
            slices(batch, step)
        };
        self.empty.clone().with(self.merge(runs).map_ok(pieces).try_flatten())
    }

    fn merge(&self, runs: Vec<Run>) -> BoxStream<'static, Result<RecordBatch>> {
        let (bytes, schema) = (self.full_slab_bytes, self.empty.schema().clone());
        let ranges = stream::try_unfold(runs, move |mut runs| async move {
            Ok(next_range(&mut runs, bytes).await?.map(|pieces| (pieces, runs)))
        });
        let tasks =
            ranges.map_ok(move |pieces| {
                let (schema, is_of_one_run) = (schema.clone(), pieces.len() == 1);
                let sorted = async move { sorted_range(&pieces, schema) };
                async move {
                    if is_of_one_run { sorted.await } else { SpawnedTask::spawn(sorted).await? }
                }
            });
        tasks.try_buffered(self.cores).boxed()
    }
}

struct Run {
    head: RecordBatch,
    /// Before any narrowing.
    row_bytes: usize,
    rest: Option<SendableRecordBatchStream>,
}

impl Run {
    fn new(head: RecordBatch, bytes: usize, rest: Option<SendableRecordBatchStream>) -> Self {
        Self { row_bytes: row_bytes(bytes, &head), head, rest }
    }

    fn on_disk(run: &Spilled) -> Self {
        let rest = run.read();
        Self::new(RecordBatch::new_empty(rest.schema()), 0, Some(rest))
    }

    async fn fill(&mut self) -> Result<()> {
        while let (0, Some(rest)) = (self.head.num_rows(), &mut self.rest) {
            match rest.try_next().await? {
                Some(head) => {
                    let bytes = memory_size(&head);
                    *self = Self::new(head, bytes, self.rest.take());
                }
                None => self.rest = None,
            }
        }
        Ok(())
    }

    /// The keys of the rows that fit in `bytes`, or of one row.
    fn offer(&self, bytes: usize) -> &[u64] {
        &keys(&self.head)[..self.head.num_rows().min((bytes / self.row_bytes).max(1))]
    }
}

/// Cuts from the runs up to about `bytes` of rows, which come before all that they keep.
async fn next_range(runs: &mut Vec<Run>, bytes: usize) -> Result<Option<Vec<RecordBatch>>> {
    for run in runs.iter_mut() {
        run.fill().await?;
    }
    runs.retain(|run| run.head.num_rows() > 0);
    let share = (bytes / runs.len().max(1)).max(bytes / limits::RANGE_PIECES);
    // Of equal keys, those of an older run come first.
    let ends =
        runs.iter().enumerate().filter_map(|(age, run)| Some((*run.offer(share).last()?, age)));
    let Some(end) = ends.min() else { return Ok(None) };
    let mut pieces = Vec::new();
    for (age, run) in runs.iter_mut().enumerate() {
        let count = run.offer(share).partition_point(|&key| (key, age) <= end);
        if count > 0 {
            pieces.push(run.head.slice(0, count));
            run.head = run.head.slice(count, run.head.num_rows() - count);
        }
    }
    Ok(Some(pieces))
}

/// A slab of so many `bytes` as a run. If it `waits` for others, its numbers are narrowed.
fn sorted_slab(slab: &[RecordBatch], bytes: usize, waits: bool) -> Result<Run> {
    let schema = slab.first().ok_or_else(|| Error::internal("a sort has no rows"))?.schema();
    let order = order(slab);
    let column = |(index, field): (usize, &FieldRef)| {
        let column = joined(slab, index, field.data_type())?;
        let column = picked(if waits { narrowed(column) } else { column }, order.as_ref())?;
        Ok((field.name().clone(), column, true))
    };
    let columns = schema.fields().iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    let head = RecordBatch::try_from_iter_with_nullable(columns)?;
    Ok(Run::new(head, bytes, None))
}

fn sorted_range(pieces: &[RecordBatch], schema: SchemaRef) -> Result<RecordBatch> {
    let order = order(pieces);
    let column = |(index, field): (usize, &FieldRef)| {
        let column = joined(pieces, index, field.data_type())?;
        Ok(widened(picked(column, order.as_ref())?, field.data_type()))
    };
    let columns = schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// The rows of the pieces in the order of their keys, unless they are in it already.
fn order(pieces: &[RecordBatch]) -> Option<UInt32Array> {
    if pieces.iter().flat_map(keys).is_sorted() {
        return None;
    }
    let mut order = pieces.iter().flat_map(keys).copied().zip(0u32..).collect_vec();
    order.sort_by_key(|(key, _)| *key);
    Some(UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row)))
}

/// Joining a column's pieces reads them in order, and leaves them in the cache to pick from.
fn joined(pieces: &[RecordBatch], index: usize, data_type: &DataType) -> Result<ArrayRef> {
    let mut pieces = pieces.iter().map(|piece| piece.column(index).clone()).collect_vec();
    if !pieces.iter().map(|piece| piece.data_type()).all_equal() {
        pieces = pieces.into_iter().map(|piece| widened(piece, data_type)).collect();
    }
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?)
}

fn picked(column: ArrayRef, order: Option<&UInt32Array>) -> Result<ArrayRef> {
    Ok(order.map(|order| take(&column, order, None)).transpose()?.unwrap_or(column))
}

pub fn keys(rows: &RecordBatch) -> &[u64] {
    let keys = rows.columns().last().and_then(|keys| keys.as_primitive_opt::<UInt64Type>());
    keys.map_or(&[], |keys| keys.values())
}

fn row_bytes(bytes: usize, rows: &RecordBatch) -> usize {
    (bytes / rows.num_rows().max(1)).max(1)
}
