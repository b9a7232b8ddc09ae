//! A stable sort of whole rows by a number in their last column, which spills past its memory.
//!
//! The time of a wide sort goes into moving values, and a move is quick only if it reads from the
//! cache. So rows are first sorted in slabs, the *runs*. The merge then cuts from every run the
//! next small range of keys, and sorts those pieces together. Each slab and each range is a task
//! of its own, so both steps use every core.

use std::collections::VecDeque;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::memory::{Spilled, memory_share, memory_size};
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
    sorted: Vec<RecordBatch>,
    sorting: VecDeque<SpawnedTask<Result<RecordBatch>>>,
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
        let slab = std::mem::take(&mut self.slab);
        self.slab_bytes = 0;
        self.sorting.extend((!slab.is_empty()).then(|| SpawnedTask::spawn(async { sort(slab) })));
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
        Ok(self.sorted.drain(..).map(|head| Run::new(head, None)).collect())
    }

    fn store(&self, runs: Vec<Run>) -> impl Future<Output = Result<Spilled>> + use<> {
        let bytes = self.full_slab_bytes / limits::SPILLED_PIECES;
        let pieces = move |batch: RecordBatch| {
            let (step, rows) = ((bytes / row_bytes(&batch)).max(1), batch.num_rows());
            let piece = move |start: usize| Ok(batch.slice(start, step.min(rows - start)));
            stream::iter((0..rows).step_by(step).map(piece))
        };
        self.empty.clone().with(self.merge(runs).map_ok(pieces).try_flatten())
    }

    fn merge(&self, runs: Vec<Run>) -> BoxStream<'static, Result<RecordBatch>> {
        let bytes = self.full_slab_bytes;
        let ranges = stream::try_unfold(runs, move |mut runs| async move {
            Ok(next_range(&mut runs, bytes).await?.map(|pieces| (pieces, runs)))
        });
        let tasks = ranges.map_ok(|pieces| async {
            match <[_; 1]>::try_from(pieces) {
                Ok([of_one_run]) => Ok(of_one_run),
                Err(pieces) => SpawnedTask::spawn(async { sort(pieces) }).await?,
            }
        });
        tasks.try_buffered(self.cores).boxed()
    }
}

struct Run {
    head: RecordBatch,
    row_bytes: usize,
    rest: Option<SendableRecordBatchStream>,
}

impl Run {
    fn new(head: RecordBatch, rest: Option<SendableRecordBatchStream>) -> Self {
        Self { row_bytes: row_bytes(&head), head, rest }
    }

    fn on_disk(run: &Spilled) -> Self {
        let rest = run.read();
        Self::new(RecordBatch::new_empty(rest.schema()), Some(rest))
    }

    async fn fill(&mut self) -> Result<()> {
        while let (0, Some(rest)) = (self.head.num_rows(), &mut self.rest) {
            match rest.try_next().await? {
                Some(head) => *self = Self::new(head, self.rest.take()),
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

fn sort(pieces: Vec<RecordBatch>) -> Result<RecordBatch> {
    if let [only] = pieces.as_slice()
        && keys(only).is_sorted()
    {
        return Ok(only.clone());
    }
    let mut order = pieces.iter().flat_map(keys).copied().zip(0u32..).collect_vec();
    order.sort_by_key(|(key, _)| *key);
    let order = UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row));
    let schema = pieces.first().ok_or_else(|| Error::internal("a sort has no rows"))?.schema();
    // Joining a column's pieces reads them in order, and leaves them in the cache to pick from.
    let column = |index| {
        let pieces = pieces.iter().map(|piece| piece.column(index).as_ref()).collect_vec();
        take(&concat(&pieces)?, &order, None)
    };
    let columns = (0..schema.fields().len()).map(column).try_collect()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

pub fn keys(rows: &RecordBatch) -> &[u64] {
    let keys = rows.columns().last().and_then(|keys| keys.as_primitive_opt::<UInt64Type>());
    keys.map_or(&[], |keys| keys.values())
}

fn row_bytes(rows: &RecordBatch) -> usize {
    (memory_size(rows) / rows.num_rows().max(1)).max(1)
}
