//! Edits one file: its row groups are worked on side by side, and stored in order.

use std::sync::Arc;

use bayou_parquet::{Assembler, FileLayout, Opening, ParquetFile};
use datafusion::common::runtime::SpawnedTask;
use itertools::Itertools;
use roaring::RoaringTreemap;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::edits::Edits;
use super::group::{self, Group};
use super::output::Output;
use super::{Marked, RewriteSink};
use crate::scan::{DataFile, positions};
use crate::sink::Outcome;
use crate::write::{Partition, Upload};
use crate::{Error, Result, limits};

pub struct FileRewrite {
    pub(super) sink: Arc<RewriteSink>,
    pub file: DataFile,
    pub source: Arc<ParquetFile>,
    /// The rows that the file's deletion vector hides already.
    pub hidden: RoaringTreemap,
    pub layout: Arc<FileLayout>,
    /// For each leaf of the new file, the old file's leaf whose bytes can stand for it.
    pub copyable: Vec<Option<usize>>,
}

pub struct Done {
    pub outcome: Outcome,
    pub(super) vector: Option<Marked>,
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
        let (location, shape) = (&sink.destination.location, &sink.destination.shape);
        let opening = Opening {
            time_zone: sink.time_zone,
            field_names: shape.field_names.clone(),
            page_index: true,
            immutable: file.immutable(),
        };
        let source =
            ParquetFile::open(location.store().clone(), file.path.clone(), file.size, opening)
                .await?;
        let hidden = positions(file.deleted.as_deref(), location).await?;
        // A column that was stored as required stays so, and copyable, if it cannot become null.
        let stays_required = |data: usize| {
            let column = shape.data[data];
            let may_become_null =
                column >= sink.width || sink.clauses.iter().any(|action| action.updates(column));
            source.footer.is_required(shape.physical.field(column))
                && !(shape.declared.field(column).is_nullable() && may_become_null)
        };
        let layout = Arc::new(FileLayout::new(&shape.data_schema, sink.codec, stays_required)?);
        // Row ids that the old file left implicit must be spelt out, so those are never copied.
        let is_own =
            |leaf: usize| shape.data[layout.origins[layout.leaves[leaf].column]] < sink.width;
        let copyable = |leaf| {
            source
                .footer
                .copyable_leaf(&layout, leaf)
                .filter(|_| sink.copies_chunks && is_own(leaf))
        };
        let copyable = (0..layout.leaves.len()).map(copyable).collect();
        Ok(Arc::new(Self { sink, file, source: Arc::new(source), hidden, layout, copyable }))
    }

    /// Takes the file's edits and sets its work going in `tasks`. Returns false if that has failed.
    pub async fn start(
        self: Arc<Self>,
        edits: &mut Edits,
        permits: &Arc<Semaphore>,
        output: &Arc<Mutex<Output>>,
        tasks: &mut JoinSet<Result<Done>>,
    ) -> Result<bool> {
        let (sender, receiver) = mpsc::unbounded_channel();
        tasks.spawn(self.clone().store(receiver, output.clone()));
        for (index, rows) in
            self.source.group_rows().into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
        {
            let permit = permits
                .clone()
                .acquire_many_owned(self.weight(index))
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

    /// How many parts of a full row group's place this one takes.
    fn weight(&self, group: usize) -> u32 {
        let group = &self.source.footer.groups()[group];
        let parts = (group.num_rows() / limits::ROW_GROUP_PART_ROWS)
            .max(group.total_byte_size() / limits::ROW_GROUP_PART_BYTES);
        let at_once =
            limits::SPARE_ROW_GROUPS.max(self.sink.destination.location.requests_ahead() / 2);
        let least = limits::ROW_GROUP_PARTS.div_ceil(at_once as u32);
        parts.clamp(least.into(), limits::ROW_GROUP_PARTS.into()) as u32
    }

    async fn store(
        self: Arc<Self>,
        mut groups: mpsc::UnboundedReceiver<Pending>,
        output: Arc<Mutex<Output>>,
    ) -> Result<Done> {
        let destination = &self.sink.destination;
        let values: Vec<_> =
            self.file.partition.iter().map(|value| value.to_array()).try_collect()?;
        let mut upload =
            Upload::new(destination.clone(), Partition::of(&destination.shape, &values, 0)?)?;
        let page_index =
            self.source.footer.has_offset_index() || self.copyable.iter().all(Option::is_none);
        let mut assembler = Assembler::new(self.layout.clone(), page_index)?;
        let (mut outcome, mut deleted) =
            (Outcome { rewritten: vec![self.file.id], ..Outcome::default() }, self.hidden.clone());
        // The last share is kept until the file is stored, so that a slow disk holds the work back.
        let mut share = None;
        while let Some((task, permit)) = groups.recv().await {
            share.replace(permit);
            let Group { chunks, rows, untouched, whole, marked } = task.await??;
            for rows in whole {
                output.lock().await.write(rows).await?;
            }
            deleted.extend(marked);
            let copied = chunks.iter().filter(|chunk| chunk.is_copied).count();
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
        let rows = self.source.footer.num_rows();
        let vector = (self.sink.marks_rows && deleted.len() < rows as u64).then_some((
            self.file.id,
            deleted,
            rows,
        ));
        Ok(Done { outcome, vector })
    }
}
