//! Rewrites one file: its row groups are worked on side by side, and stored in order.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use itertools::Itertools;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::edits::Edits;
use super::group::{self, Group};
use super::{Action, RewriteSink};
use crate::parquet::{Assembler, Chunk, Layout, ParquetFile};
use crate::scan::DataFile;
use crate::sink::Outcome;
use crate::write::{Partition, Upload, Writer};
use crate::{Error, Result};

pub struct FileRewrite {
    pub(super) sink: Arc<RewriteSink>,
    pub file: DataFile,
    pub source: Arc<ParquetFile>,
    pub layout: Arc<Layout>,
    /// For each leaf of the new file, the old file's leaf whose bytes can stand for it.
    pub copyable: Vec<Option<usize>>,
}

/// A row group in the works, and its share of the memory.
type Pending = (SpawnedTask<Result<Group>>, OwnedSemaphorePermit);

impl FileRewrite {
    pub(super) async fn open(sink: Arc<RewriteSink>, id: u32) -> Result<Arc<Self>> {
        let file = sink
            .files
            .get(id as usize)
            .ok_or_else(|| Error::internal("an edit names no file"))?
            .clone();
        let (store, shape) = (sink.destination.location.store().clone(), &sink.destination.shape);
        let source =
            ParquetFile::open(store, file.path.clone(), file.size, sink.time_zone, true).await?;
        // A column that was stored as required stays so, and copyable, if it cannot become null.
        let stays_required = |data: usize| {
            let column = shape.data[data];
            let assigns = |action: &Action| matches!(action, Action::Update(columns) if columns.contains(&column));
            source.footer.is_required(shape.plain.field(column))
                && !(shape.declared.field(column).is_nullable() && sink.clauses.iter().any(assigns))
        };
        let layout = Arc::new(Layout::new(&shape.data_schema, sink.codec, stays_required)?);
        let copyable =
            |leaf| source.footer.copyable_leaf(&layout, leaf).filter(|_| sink.copies_chunks);
        let copyable = (0..layout.leaves.len()).map(copyable).collect();
        Ok(Arc::new(Self { sink, file, source: Arc::new(source), layout, copyable }))
    }

    /// Takes the file's edits and sets its work going in `tasks`. Returns false if that has failed.
    pub async fn start(
        self: Arc<Self>,
        edits: &mut Edits,
        permits: &Arc<Semaphore>,
        new_rows: &Arc<Mutex<Writer>>,
        tasks: &mut JoinSet<Result<Outcome>>,
    ) -> Result<bool> {
        let (sender, receiver) = mpsc::unbounded_channel();
        tasks.spawn(self.clone().store(receiver, new_rows.clone()));
        for (index, rows) in
            self.source.group_rows().into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
        {
            let permit = permits
                .clone()
                .acquire_owned()
                .await
                .map_err(|error| Error::internal(error.to_string()))?;
            let edits = edits.take(self.file.id, rows.end).await?;
            let task = SpawnedTask::spawn(group::rewrite(self.clone(), index, rows, edits));
            if sender.send((task, permit)).is_err() {
                return Ok(false);
            }
        }
        if edits.next_file().await? == Some(self.file.id) {
            return Err(Error::internal("an edit lies past the end of its file"));
        }
        Ok(true)
    }

    async fn store(
        self: Arc<Self>,
        mut groups: mpsc::UnboundedReceiver<Pending>,
        new_rows: Arc<Mutex<Writer>>,
    ) -> Result<Outcome> {
        let destination = &self.sink.destination;
        let values: Vec<_> =
            self.file.partition.iter().map(|value| value.to_array()).try_collect()?;
        let mut upload =
            Upload::new(destination.clone(), Partition::of(&destination.shape, &values, 0)?)?;
        let page_index =
            self.source.footer.has_offset_index() || self.copyable.iter().all(Option::is_none);
        let mut assembler = Assembler::new(self.layout.clone(), page_index)?;
        let mut outcome = Outcome { rewritten: vec![self.file.id], ..Outcome::default() };
        while let Some((task, _permit)) = groups.recv().await {
            let Group { chunks, rows, untouched, moved } = task.await??;
            for columns in moved {
                new_rows.lock().await.write(&columns).await?;
            }
            let copied = chunks.iter().filter(|chunk| matches!(chunk, Chunk::Copied(..))).count();
            outcome.chunks_copied += copied as i64;
            outcome.chunks_encoded += (chunks.len() - copied) as i64;
            outcome.rows_written += rows as i64;
            outcome.rows_copied += untouched as i64;
            if rows > 0 {
                upload.put(assembler.append(chunks)?).await?;
            }
        }
        if outcome.rows_written > 0 {
            let end = assembler.finish(&destination.indexed)?;
            outcome.added.push(upload.finish(end, outcome.rows_written).await?);
        }
        Ok(outcome)
    }
}
