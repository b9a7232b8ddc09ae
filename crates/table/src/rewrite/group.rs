//! Edits one row group: works out which rows stay, and reads whole those that go elsewhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::concat_batches;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType;
use bayou_parquet::limits::BATCH_ROWS;
use bayou_parquet::{Chunk, Chunks, Selection, adapt, relabel};
use datafusion::common::runtime::SpawnedTask;
use itertools::Itertools;

use super::Action;
use super::edits::{Chosen, clauses, positions};
use super::file::FileRewrite;
use super::output::Whole;
use super::patch::Patch;
use crate::write::{Change, check_not_null};
use crate::{Error, Result};

#[derive(Default)]
pub struct Group {
    /// One for each leaf of the new file; none if it gets no row from this group.
    pub chunks: Vec<Chunk>,
    pub rows: usize,
    /// Those of `rows` that no clause applied to.
    pub untouched: usize,
    pub whole: Vec<Whole>,
    /// Positions in the file to add to its deletion vector.
    pub marked: Vec<u64>,
}

/// A row group's edits. Rows are positions in the group, ascending.
#[derive(Default)]
struct Split {
    /// By the table's column.
    patches: BTreeMap<usize, Patch>,
    updated: Arc<[usize]>,
    deleted: Arc<[usize]>,
}

pub struct GroupRewrite {
    pub file: Arc<FileRewrite>,
    pub index: usize,
    pub rows: usize,
    first_row: u64,
    pub bytes: Chunks,
    pub patches: BTreeMap<usize, Patch>,
    /// Which rows stay in the file; `None` if all do.
    pub staying: Option<BooleanArray>,
}

pub async fn rewrite(
    file: Arc<FileRewrite>,
    index: usize,
    rows: Range<u64>,
    edits: Vec<RecordBatch>,
) -> Result<Group> {
    let (sink, count) = (file.sink.clone(), (rows.end - rows.start) as usize);
    let Split { patches, updated, deleted } = match edits.first() {
        Some(first) => split(&concat_batches(first.schema_ref(), &edits)?, &rows, &file)?,
        None => Split::default(),
    };
    drop(edits);
    let moving = if sink.marks_rows { updated.to_vec() } else { moving(&patches, &file)? };
    let (mut staying, mut hidden) = (vec![!sink.marks_rows; count], file.hidden.iter());
    hidden.advance_to(rows.start);
    let hidden = hidden.take_while(|row| rows.contains(row)).map(|row| (row - rows.start) as usize);
    let leaving = deleted.iter().merge(&moving).copied();
    leaving.clone().chain(hidden).for_each(|row| staying[row] = false);
    let staying = BooleanArray::from(staying);
    let left = staying.true_count();
    let marked = leaving.filter(|_| sink.marks_rows).map(|row| rows.start + row as u64).collect();
    let recorded = if sink.feed.is_some() { [&*deleted, &*updated] } else { [&[][..]; 2] };
    if left == 0 && moving.is_empty() && recorded.iter().all(|rows| rows.is_empty()) {
        return Ok(Group { marked, ..Group::default() });
    }

    // Rows that only move, and that are new in a column, need nothing of it from the file.
    let shape = &sink.destination.shape;
    let is_replaced = |column| {
        left == 0
            && sink.feed.is_none()
            && patches.get(column).is_some_and(|patch| *patch.rows == *moving)
    };
    let needed = shape.data.iter().positions(|column| !is_replaced(column)).collect_vec();
    let bytes = file.source.fetch(index, &shape.data_schema.project(&needed)?, None).await?;
    let columns = if left > 0 { file.layout.origins.len() } else { 0 };
    let staying = (left < count).then_some(staying);
    let group = Arc::new(GroupRewrite {
        file,
        index,
        rows: count,
        first_row: rows.start,
        bytes,
        patches,
        staying,
    });
    let spawn = |column| {
        let group = group.clone();
        SpawnedTask::spawn(async move { group.chunks(column) })
    };
    let (tasks, mut chunks) = ((0..columns).map(spawn).collect_vec(), Vec::new());
    let mut whole = group.whole_rows(&moving, true)?.into_iter().map(Whole::Moved).collect_vec();
    for (change, rows) in
        [(Change::Delete, recorded[0]), (Change::Before, recorded[1]), (Change::After, recorded[1])]
    {
        let rows = group.whole_rows(rows, matches!(change, Change::After))?;
        whole.extend(rows.into_iter().map(|columns| Whole::Changed(change, columns)));
    }
    for task in tasks {
        chunks.extend(task.await??);
    }
    Ok(Group {
        chunks,
        rows: left,
        untouched: left - (updated.len() - moving.len()),
        whole,
        marked,
    })
}

fn split(edits: &RecordBatch, group: &Range<u64>, file: &FileRewrite) -> Result<Split> {
    let (sink, shape) = (&file.sink, &file.sink.destination.shape);
    // Most columns are assigned by the same clauses, and so share their rows.
    let mut known = BTreeMap::new();
    let mut select = |is_wanted: &dyn Fn(&Action) -> bool| {
        let edits_of = |wanted: &Vec<bool>| {
            let mask = BooleanArray::from_unary(clauses(edits), |clause| {
                wanted.get(clause as usize) == Some(&true)
            });
            let picked = positions(edits).zip(mask.values()).filter(|(_, is_picked)| *is_picked);
            let rows: Arc<[usize]> =
                picked.map(|(position, _)| (position - group.start) as usize).collect();
            (Rc::new(Chosen::new(edits, mask)), rows)
        };
        known
            .entry(sink.clauses.iter().map(is_wanted).collect_vec())
            .or_insert_with_key(edits_of)
            .clone()
    };
    let mut patches = BTreeMap::new();
    for (&column, &values) in &sink.columns {
        let (chosen, rows) = select(&|action| action.updates(column));
        if !rows.is_empty() {
            let values =
                adapt(&chosen.values(values, sink)?, shape.plain.field(column).data_type())?;
            check_not_null(shape.declared.field(column), &values)?;
            patches.insert(
                column,
                Patch { rows, values: relabel(&values, shape.physical.field(column).data_type())? },
            );
        }
    }
    let (_, updated) = select(&|action| matches!(action, Action::Update(_)));
    if let Some(row_id) = shape.row_id.filter(|_| !updated.is_empty()) {
        // An updated row takes the version of this commit, which its new file stands for.
        let values = new_null_array(&DataType::Int64, updated.len());
        patches.insert(row_id + 1, Patch { rows: updated.clone(), values });
    }
    Ok(Split { patches, updated, deleted: select(&|action| *action == Action::Delete).1 })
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
    /// What `column` held at these `rows`, given what the file stores.
    pub fn old_values(
        &self,
        column: usize,
        stored: &ArrayRef,
        rows: impl Iterator<Item = usize>,
    ) -> ArrayRef {
        match self.file.sink.destination.shape.row_id.and_then(|first| column.checked_sub(first)) {
            None => stored.clone(),
            Some(0) => self.file.file.row_ids(stored, rows.map(|row| self.first_row + row as u64)),
            Some(_) => self.file.file.row_versions(stored),
        }
    }

    /// These rows with every column of the table, as they were or as `edited`.
    fn whole_rows(&self, rows: &[usize], edited: bool) -> Result<Vec<Vec<ArrayRef>>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let FileRewrite { sink, source, file, .. } = self.file.as_ref();
        let shape = &sink.destination.shape;
        let patch = |column: &usize| self.patches.get(column).filter(|_| edited);
        // A column that is new in all of these rows need not be read.
        let is_needed =
            |data: &usize| patch(&shape.data[*data]).is_none_or(|patch| *patch.rows != *rows);
        let read = (0..shape.data.len()).filter(is_needed).collect_vec();
        let (schema, selection) =
            (Arc::new(shape.data_schema.project(&read)?), Selection::Picked(rows.into()));
        let (mut whole, mut done) = (Vec::new(), 0);
        for data in source.decode(&self.bytes, self.index, schema, &selection, BATCH_ROWS)? {
            let data = data?;
            let positions = rows.get(done..done + data.num_rows()).ok_or_else(|| self.short())?;
            let mut old: BTreeMap<_, _> = read
                .iter()
                .map(|&data| shape.data[data])
                .zip(data.columns().iter().cloned())
                .collect();
            for (&column, value) in shape.partition.iter().zip(&file.partition) {
                old.insert(column, value.to_array_of_size(positions.len())?);
            }
            let value = |column: usize| {
                let old = old
                    .get(&column)
                    .map(|stored| self.old_values(column, stored, positions.iter().copied()));
                let values = match (old, patch(&column)) {
                    (Some(old), Some(patch)) => {
                        let within = positions
                            .first()
                            .zip(positions.last())
                            .map_or(0..0, |(first, last)| *first..last + 1);
                        patch.apply(&old, within, |row| positions.binary_search(&row).ok())?
                    }
                    (Some(old), None) => old,
                    (None, patch) => {
                        patch.ok_or_else(|| self.short())?.values.slice(done, positions.len())
                    }
                };
                Ok::<_, Error>(relabel(&values, shape.plain.field(column).data_type())?)
            };
            whole.push((0..shape.plain.fields().len()).map(value).try_collect()?);
            done += positions.len();
        }
        if done == rows.len() { Ok(whole) } else { Err(self.short()) }
    }

    pub fn short(&self) -> Error {
        self.file.source.short()
    }
}
