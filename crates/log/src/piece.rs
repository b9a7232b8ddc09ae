//! The file actions of commits, decoded on first use. Large commits are cut into pieces for all
//! cores. Small ones are decoded together, as a batch has a fixed cost of tens of kilobytes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::path::Path;

use crate::commit::damaged;
use crate::files::columns::FILE_ACTIONS;
use crate::{Error, Result, limits, parallel};

/// Some whole lines of a commit.
pub(crate) struct Piece {
    pub path: Path,
    pub bytes: Bytes,
    /// Its rows of a batch.
    decoded: OnceLock<(Arc<RecordBatch>, Range<usize>)>,
}

impl Piece {
    pub fn split(path: &Path, mut rest: Bytes) -> Vec<Arc<Self>> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let beyond = rest.get(limits::COMMIT_PIECE_BYTES..).unwrap_or_default();
            let line_end = beyond.iter().position(|byte| *byte == b'\n');
            let bytes = rest
                .split_to(line_end.map_or(rest.len(), |end| limits::COMMIT_PIECE_BYTES + end + 1));
            pieces.push(Arc::new(Self { path: path.clone(), bytes, decoded: OnceLock::new() }));
        }
        pieces
    }

    /// A row for each line, in order, with the columns `add` and `remove`.
    pub async fn all_file_actions(pieces: Vec<Arc<Self>>) -> Result<Vec<RecordBatch>> {
        let (mut runs, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for piece in pieces.iter().filter(|piece| piece.decoded.get().is_none()) {
            match runs.last_mut() {
                Some(run) if bytes < limits::COMMIT_PIECE_BYTES => run.push(piece.clone()),
                _ => {
                    runs.push(vec![piece.clone()]);
                    bytes = 0;
                }
            }
            bytes += piece.bytes.len();
        }
        match runs.as_slice() {
            [run] if bytes <= limits::BRIEF_BYTES => decode(run)?,
            _ => parallel::map(runs, |run| decode(&run)).try_collect().await?,
        }
        let decoded = pieces.iter().map(|piece| piece.decoded.get().cloned());
        let decoded: Option<Vec<_>> = decoded.collect();
        let decoded = decoded.ok_or_else(|| Error::internal("a commit was not decoded"))?;
        let joined = decoded.into_iter().coalesce(|(batch, rows), (next, more)| {
            match Arc::ptr_eq(&batch, &next) && rows.end == more.start {
                true => Ok((batch, rows.start..more.end)),
                false => Err(((batch, rows), (next, more))),
            }
        });
        Ok(joined.map(|(batch, rows)| batch.slice(rows.start, rows.len())).collect())
    }
}

fn decode(run: &[Arc<Piece>]) -> Result<()> {
    let (batch, ends) = match (decoded(run), run) {
        (Ok(decoded), _) => decoded,
        (Err(cause), [piece]) => return Err(damaged(&piece.path, Error::from(cause).message)),
        // One at a time, which shows the one that is damaged.
        (Err(_), _) => return run.chunks(1).try_for_each(decode),
    };
    let batch = Arc::new(batch);
    for (piece, (start, end)) in run.iter().zip([0].into_iter().chain(ends).tuple_windows()) {
        piece.decoded.get_or_init(|| (batch.clone(), start..end));
    }
    Ok(())
}

/// All of their rows, and where those of each piece end.
fn decoded(run: &[Arc<Piece>]) -> Result<(RecordBatch, Vec<usize>), ArrowError> {
    let lines = |piece: &Arc<Piece>| 1 + piece.bytes.iter().filter(|byte| **byte == b'\n').count();
    let builder = ReaderBuilder::new(FILE_ACTIONS.clone()).with_coerce_primitive(true);
    let mut decoder = builder.with_batch_size(run.iter().map(lines).sum()).build_decoder()?;
    let (mut batches, mut ends) = (Vec::<RecordBatch>::new(), Vec::new());
    for piece in run {
        let mut rest = piece.bytes.as_ref();
        while let read = decoder.decode(rest)?
            && read < rest.len()
        {
            batches.extend(decoder.flush()?);
            rest = &rest[read..];
        }
        if decoder.has_partial_record() {
            return Err(ArrowError::JsonError("its last action is cut short".into()));
        }
        ends.push(batches.iter().map(RecordBatch::num_rows).sum::<usize>() + decoder.len());
    }
    batches.extend(decoder.flush()?);
    Ok((arrow::compute::concat_batches(&FILE_ACTIONS, &batches)?, ends))
}
