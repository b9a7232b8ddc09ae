//! A version's files, as Arrow columns.
//!
//! The newest action on each file wins. A checkpoint is already reconciled, so only the commits
//! after it are walked, newest first, noting each file that they mention. A checkpoint's row is
//! live unless it was noted. That test comes after pruning, so a selective query never decodes
//! the paths of the files that it skips.

mod block;
pub(crate) mod columns;
mod prune;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::compute::{concat, filter};
use bayou_storage::Location;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::checksum::Totals;
use crate::commit::CommitFile;
use crate::piece::Piece;
use crate::replay::Segment;
use crate::{Add, Remove, Result, limits, parallel};
pub(crate) use block::Block;
use block::Mentioned;
use columns::Keys;
pub(crate) use prune::Pruner;

pub(crate) struct FileSet {
    /// Oldest first.
    blocks: Vec<Block>,
}

impl FileSet {
    pub async fn of(table: &Location, segment: &Segment) -> Result<Arc<Self>> {
        let batches = decode(segment).await?;
        let (table, checkpoint) = (table.clone(), segment.checkpoint.clone());
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        parallel::run_unless(rows <= limits::BRIEF_ACTIONS, move || {
            let mut keys = HashSet::new();
            let newest_first =
                batches.iter().rev().map(|batch| unmentioned(batch, &table, &mut keys));
            let mut tail = newest_first.collect::<Result<Vec<_>>>()?;
            tail.reverse();
            let mentioned = Arc::new(Mentioned { table, keys });
            let slices = checkpoint.iter().flat_map(|checkpoint| &checkpoint.slices);
            let slices = slices.map(|slice| Block::Checkpoint(slice.clone(), mentioned.clone()));
            Ok(Arc::new(Self { blocks: slices.chain(gather(tail)?).collect() }))
        })
        .await
    }

    /// The file actions of one commit.
    pub async fn of_commit(table: &Location, commit: Arc<CommitFile>) -> Result<Arc<Self>> {
        Self::of(table, &Segment { checkpoint: None, commits: vec![commit] }).await
    }

    /// Applies `work` to each block, on all cores.
    pub fn each<T: Send + 'static>(
        &self,
        work: impl Fn(Block) -> Result<T> + Clone + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        parallel::map(self.blocks.clone(), work)
    }

    pub async fn adds(&self, pruner: Option<&Pruner<'_>>) -> Result<Vec<Add>> {
        let Some(pruner) = pruner else {
            return self.each(|block| block.adds(None)).try_concat().await;
        };
        let (mut candidates, mut kept) = (self.each(pruner.statistics()).fuse(), Vec::new());
        while let Some(candidates) = candidates.try_next().await? {
            kept.extend(pruner.keep(candidates)?);
        }
        parallel::map(kept, |(block, rows)| block.adds(Some(rows))).try_concat().await
    }

    pub async fn totals(&self) -> Result<Totals> {
        let blocks: Vec<_> = self.each(|block| block.totals()).try_collect().await?;
        Ok(blocks.into_iter().fold(Totals::default(), Totals::plus))
    }

    pub async fn tombstones(&self) -> Result<Vec<Remove>> {
        self.each(|block| columns::removes(&block.tombstones()?)).try_concat().await
    }
}

/// A checkpoint that keeps its files as JSON is replayed like the oldest commit.
async fn decode(segment: &Segment) -> Result<Vec<RecordBatch>> {
    let inline = segment.checkpoint.iter().flat_map(|checkpoint| &checkpoint.pieces);
    let logged = segment.commits.iter().flat_map(|commit| &commit.pieces);
    let pieces: Vec<_> = inline.chain(logged).cloned().collect();
    Piece::all_file_actions(pieces).await
}

/// Whether each action is on a file of its own.
pub(crate) fn are_distinct(batches: &[RecordBatch], table: &Location) -> Result<bool> {
    let (mut keys, mut actions) = (HashSet::new(), 0);
    for batch in batches {
        unmentioned(batch, table, &mut keys)?;
        actions += batch.columns().iter().map(|kind| kind.len() - kind.null_count()).sum::<usize>();
    }
    Ok(keys.len() == actions)
}

/// The adds and removes of `batch` whose files no later action mentions. Notes them in `keys`.
fn unmentioned(
    batch: &RecordBatch,
    table: &Location,
    keys: &mut HashSet<String>,
) -> Result<[StructArray; 2]> {
    let (adds, removes) = (columns::action(batch, "add")?, columns::action(batch, "remove")?);
    let (added, removed) = (Keys::of(adds)?, Keys::of(removes)?);
    let (mut is_live, mut is_tombstone) = (Vec::new(), Vec::new());
    for row in (0..batch.num_rows()).rev() {
        is_live.push(adds.is_valid(row) && keys.insert(added.get(row, table)?.into_owned()));
        is_tombstone
            .push(removes.is_valid(row) && keys.insert(removed.get(row, table)?.into_owned()));
    }
    let select = |actions: &StructArray, backwards: Vec<bool>| -> Result<StructArray> {
        let mask: BooleanArray = backwards.into_iter().rev().map(Some).collect();
        Ok(filter(actions, &mask)?.as_struct().clone())
    };
    Ok([select(adds, is_live)?, select(removes, is_tombstone)?])
}

/// Joins the files of small commits, since a filter has a fixed cost for each block.
fn gather(tail: Vec<[StructArray; 2]>) -> Result<Vec<Block>> {
    let (mut blocks, mut rows) = (Vec::new(), 0);
    let (mut adds, mut removes): (Vec<&dyn Array>, Vec<&dyn Array>) = Default::default();
    for (index, [added, removed]) in tail.iter().enumerate() {
        rows += added.len() + removed.len();
        adds.push(added);
        removes.push(removed);
        if rows >= limits::GATHERED_ROWS || index + 1 == tail.len() {
            let (added, removed) = (concat(&adds)?, concat(&removes)?);
            blocks.push(Block::Commits(Arc::new([added, removed].map(|a| a.as_struct().clone()))));
            (adds, removes, rows) = Default::default();
        }
    }
    Ok(blocks)
}
