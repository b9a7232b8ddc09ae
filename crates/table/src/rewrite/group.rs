//! Rewrites one row group: decides for each leaf whether to copy it or to encode it again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{concat_batches, filter};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use itertools::Itertools;

use super::Action;
use super::edits::{VALUES, clauses, positions};
use super::file::FileRewrite;
use super::patch::{Patch, changed_leaves, selection};
use crate::parquet::{Chunk, Chunks, ColumnEncoder};
use crate::schema::adapt;
use crate::write::check_not_null;
use crate::{Error, Result, limits};

/// Rows compared at a time. Few, because a column that changed usually shows it at once.
const COMPARED_ROWS: usize = 256;

pub struct Group {
    /// One for each leaf; none if no row is left.
    pub chunks: Vec<Chunk>,
    pub rows: usize,
    /// Rows that no clause applied to.
    pub untouched: usize,
    /// Whole rows that now belong to another partition.
    pub moved: Vec<Vec<ArrayRef>>,
}

struct GroupRewrite {
    file: Arc<FileRewrite>,
    index: usize,
    rows: usize,
    bytes: Chunks,
    /// By the table's column.
    patches: BTreeMap<usize, Patch>,
    /// Which rows stay in the file; `None` if all do.
    staying: Option<BooleanArray>,
}

pub async fn rewrite(
    file: Arc<FileRewrite>,
    index: usize,
    rows: Range<u64>,
    edits: Vec<RecordBatch>,
) -> Result<Group> {
    let count = (rows.end - rows.start) as usize;
    let untouched = count - edits.iter().map(RecordBatch::num_rows).sum::<usize>();
    let (patches, deleted) = match edits.first() {
        Some(first) => split(&concat_batches(first.schema_ref(), &edits)?, rows.start, &file)?,
        None => Default::default(),
    };
    drop(edits);
    if deleted.len() == count {
        return Ok(Group { chunks: Vec::new(), rows: 0, untouched, moved: Vec::new() });
    }
    let moving = moving(&patches, &file)?;
    let mut staying = vec![true; count];
    deleted.iter().chain(&moving).for_each(|&row| staying[row] = false);
    let left = count - deleted.len() - moving.len();
    let staying = (left < count).then(|| BooleanArray::from(staying));

    let bytes = file.source.fetch(index, &file.sink.destination.shape.data_schema).await?;
    let columns = if left > 0 { file.layout.origins.len() } else { 0 };
    let group = Arc::new(GroupRewrite { file, index, rows: count, bytes, patches, staying });
    let spawn = |column| {
        let group = group.clone();
        SpawnedTask::spawn(async move { group.column(column) })
    };
    let (tasks, mut chunks) = ((0..columns).map(spawn).collect_vec(), Vec::new());
    let moved = group.whole_rows(&moving)?;
    for task in tasks {
        chunks.extend(task.await??);
    }
    Ok(Group { chunks, rows: left, untouched, moved })
}

/// Sorts a row group's edits into a patch for each column, and the rows to delete.
fn split(
    edits: &RecordBatch,
    first_row: u64,
    file: &FileRewrite,
) -> Result<(BTreeMap<usize, Patch>, Vec<usize>)> {
    let (sink, shape) = (&file.sink, &file.sink.destination.shape);
    let select = |is_wanted: &dyn Fn(&Action) -> bool| {
        let wanted = sink.clauses.iter().map(is_wanted).collect_vec();
        let mask = BooleanArray::from_unary(clauses(edits), |clause| {
            wanted.get(clause as usize) == Some(&true)
        });
        let rows = mask
            .values()
            .set_indices()
            .map(|edit| (positions(edits).value(edit) - first_row) as usize)
            .collect_vec();
        (mask, rows)
    };
    let mut patches = BTreeMap::new();
    for (slot, &column) in sink.columns.iter().enumerate() {
        let (mask, rows) = select(
            &|action| matches!(action, Action::Update(columns) if columns.contains(&column)),
        );
        if !rows.is_empty() {
            let values = adapt(
                &filter(edits.column(VALUES + slot), &mask)?,
                shape.plain.field(column).data_type(),
            )?;
            check_not_null(shape.declared.field(column), &values)?;
            patches.insert(column, Patch { rows, values });
        }
    }
    Ok((patches, select(&|action| *action == Action::Delete).1))
}

/// The rows that get another value in some partition column.
fn moving(patches: &BTreeMap<usize, Patch>, file: &FileRewrite) -> Result<Vec<usize>> {
    let mut rows = Vec::new();
    for (column, old) in file.sink.destination.shape.partition.iter().zip(&file.file.partition) {
        let Some(patch) = patches.get(column) else { continue };
        let differs = distinct(&patch.values, &old.to_scalar()?)?;
        rows.extend(differs.values().set_indices().map(|edit| patch.rows[edit]));
    }
    Ok(rows.into_iter().sorted_unstable().dedup().collect())
}

impl GroupRewrite {
    /// The chunks of one stored column.
    fn column(&self, column: usize) -> Result<Vec<Chunk>> {
        let FileRewrite { sink, source, layout, copyable, .. } = self.file.as_ref();
        let (shape, origin, leaves) =
            (&sink.destination.shape, layout.origins[column], layout.leaves_of(column));
        let (schema, patch) = (
            Arc::new(shape.data_schema.project(&[origin])?),
            self.patches.get(&shape.data[origin]),
        );

        let mut copies = leaves
            .clone()
            .map(|leaf| copyable[leaf].filter(|_| self.staying.is_none()))
            .collect_vec();
        if let Some(patch) = patch {
            self.forget_changed(&mut copies, column, &schema, patch)?;
        }
        let encoded = match copies.iter().all(Option::is_some) {
            true => Vec::new(),
            false => self.encode(column, schema, patch, &copies)?,
        };
        let mut encoded = encoded.into_iter().flatten();
        let chunk = |(leaf, copy): (usize, Option<usize>)| match copy {
            Some(old) => {
                let close =
                    source.footer.chunk_as(self.index, old, layout.descriptor.column(leaf))?;
                Ok(Chunk::Copied(self.bytes.clone(), close))
            }
            None => encoded
                .next()
                .ok_or_else(|| Error::internal("a leaf was neither copied nor encoded")),
        };
        leaves.zip(copies).map(chunk).collect()
    }

    /// Strikes from `copies` each leaf that the patch really changes.
    fn forget_changed(
        &self,
        copies: &mut [Option<usize>],
        column: usize,
        schema: &SchemaRef,
        patch: &Patch,
    ) -> Result<()> {
        let stored = self.file.layout.schema.field(column).data_type();
        let selection = Some(selection(&patch.rows, self.rows));
        let mut batches = self.file.source.decode(
            &self.bytes,
            self.index,
            schema.clone(),
            selection,
            COMPARED_ROWS,
        )?;
        let mut compared = 0;
        while copies.iter().any(Option::is_some) && compared < patch.rows.len() {
            let old = batches.next().ok_or_else(|| self.short())??;
            let new = patch.values.slice(compared, old.num_rows().min(patch.rows.len() - compared));
            let changed = changed_leaves(&adapt(old.column(0), stored)?, &adapt(&new, stored)?);
            copies
                .iter_mut()
                .zip(changed)
                .filter(|(_, changed)| *changed)
                .for_each(|(copy, _)| *copy = None);
            compared += old.num_rows();
        }
        Ok(())
    }

    fn encode(
        &self,
        column: usize,
        schema: SchemaRef,
        patch: Option<&Patch>,
        copies: &[Option<usize>],
    ) -> Result<Vec<Option<Chunk>>> {
        let (mut encoder, mut start) = (None, 0);
        for old in
            self.file.source.decode(&self.bytes, self.index, schema, None, limits::BATCH_ROWS)?
        {
            let mut values = old?.column(0).clone();
            let rows = start..start + values.len();
            start = rows.end;
            if rows.end > self.rows {
                return Err(self.short());
            }
            if let Some(patch) = patch {
                values = patch.apply(&values, rows.clone())?;
            }
            let encoder = match &mut encoder {
                Some(encoder) => encoder,
                None => encoder.insert(ColumnEncoder::new(
                    &self.file.layout,
                    column,
                    |leaf| copies[leaf].is_none(),
                    &values,
                )?),
            };
            if let Some(staying) = &self.staying {
                values = filter(&values, &staying.slice(rows.start, rows.len()))?;
            }
            encoder.write(&values)?;
        }
        encoder.filter(|_| start == self.rows).ok_or_else(|| self.short())?.finish()
    }

    /// The rows at these positions, with every column of the table, after the edits.
    fn whole_rows(&self, rows: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let FileRewrite { sink, source, file, .. } = self.file.as_ref();
        let (shape, selection) = (&sink.destination.shape, Some(selection(rows, self.rows)));
        let (mut whole, mut rest) = (Vec::new(), rows);
        for data in source.decode(
            &self.bytes,
            self.index,
            shape.data_schema.clone(),
            selection,
            limits::BATCH_ROWS,
        )? {
            let data = data?;
            let (positions, after) =
                rest.split_at_checked(data.num_rows()).ok_or_else(|| self.short())?;
            rest = after;
            let mut columns: BTreeMap<_, _> =
                shape.data.iter().copied().zip(data.columns().iter().cloned()).collect();
            for (&column, value) in shape.partition.iter().zip(&file.partition) {
                columns.insert(column, value.to_array_of_size(positions.len())?);
            }
            let patched = |(column, old): (usize, ArrayRef)| match self.patches.get(&column) {
                Some(patch) => patch.apply(&old, positions.iter().copied()),
                None => Ok(old),
            };
            whole.push(columns.into_iter().map(patched).try_collect()?);
        }
        if rest.is_empty() { Ok(whole) } else { Err(self.short()) }
    }

    fn short(&self) -> Error {
        let message =
            format!("/{} does not have the rows that its footer counts.", self.file.file.path);
        bayou_log::Error::corrupt("FAILED_READ_FILE.NO_HINT", message).into()
    }
}
