//! Reads the row groups of a file, and of each only the run of rows that a filter may want.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use bayou_types::batch::batch_of;
use bayou_types::{ColumnStatistics, Statistics};
use datafusion_common_runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::{Chunks, ParquetFile, Selection};
use crate::{Error, PageFilter, Result, limits};

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What is wanted of one file.
pub struct RowGroupScan {
    pub schema: SchemaRef,
    /// The bytes of the file whose rows are wanted.
    pub share: Range<u64>,
    pub batch_rows: usize,
    pub pruner: Option<Arc<PageFilter>>,
    /// Asks for a last column with each row's position in the file.
    pub positions: bool,
}

impl ParquetFile {
    pub fn scan(self, read: RowGroupScan) -> Result<Batches> {
        let (file, schema) = (Arc::new(self), read.schema.clone());
        let groups = stream::iter(file.wanted_groups(&read)?).then(move |(group, start, rows)| {
            let (file, schema, pruner) = (file.clone(), schema.clone(), read.pruner.clone());
            async move {
                let (first, batches) =
                    file.read_group(group, rows, schema, pruner, read.batch_rows).await?;
                let mut next = start + first as u64;
                let number = move |batch| {
                    if read.positions { with_positions(batch?, &mut next) } else { batch }
                };
                Ok::<_, Error>(batches.map(number))
            }
        });
        Ok(groups.try_flatten().boxed())
    }

    /// Each row group that may hold wanted rows, its first row, and the reader's share of its rows.
    fn wanted_groups(&self, read: &RowGroupScan) -> Result<Vec<(usize, u64, Range<usize>)>> {
        let kept =
            read.pruner.as_ref().map(|pruner| self.footer.kept_groups(pruner)).transpose()?;
        let can_cut = self.footer.has_offset_index();
        let share = |(group, rows): (usize, Range<u64>)| {
            let cut = |offset| self.rows_before(group, offset, can_cut);
            let share = cut(read.share.start)..cut(read.share.end);
            let is_wanted = !share.is_empty() && kept.as_ref().is_none_or(|kept| kept.value(group));
            is_wanted.then_some((group, rows.start, share))
        };
        Ok(self.group_rows().into_iter().enumerate().filter_map(share).collect())
    }

    /// How many of a group's rows go to the shares that end by `offset`. A large group is cut in
    /// proportion, so that it can keep several cores busy. Any other goes to where it starts.
    fn rows_before(&self, group: usize, offset: u64, can_cut: bool) -> usize {
        let chunks = self.footer.groups()[group].columns().iter().filter_map(|it| self.range(it));
        let start = chunks.clone().next().map_or(0, |it| it.start.min(self.size.saturating_sub(1)));
        let size = chunks.fold(0, |sum: u64, chunk| sum.saturating_add(chunk.end - chunk.start));
        let (rows, size) = (self.rows_in(group), size.min(self.size - start));
        let steps = if can_cut { (rows / limits::SHARED_GROUP_ROWS).max(1) } else { 1 };
        match offset.saturating_sub(start) {
            0 => 0,
            within if within >= size || steps == 1 => rows,
            within => match (within as f64 / size as f64 * steps as f64).round() as usize {
                step if step < steps => rows / steps * step,
                _ => rows,
            },
        }
    }

    /// One run of a row group's `rows`, and where in the group it starts.
    async fn read_group(
        self: Arc<Self>,
        group: usize,
        rows: Range<usize>,
        schema: SchemaRef,
        pruner: Option<Arc<PageFilter>>,
        batch_rows: usize,
    ) -> Result<(usize, Batches)> {
        let pages = pruner.as_ref().map(|it| self.footer.kept_rows(group, it)).transpose()?;
        let mut kept =
            pages.map_or(rows.clone(), |it| it.start.max(rows.start)..it.end.min(rows.end));
        if kept.is_empty() {
            return Ok((0, stream::empty().boxed()));
        }
        if kept.len() == self.rows_in(group) {
            let chunks = self.fetch(group, &schema, None).await?;
            let batches = self.decode(&chunks, group, schema, &Selection::All, batch_rows)?;
            return Ok((0, stream::iter(batches).boxed()));
        }
        let chunks = self.fetch(group, &schema, Some(kept.clone())).await?;
        if let Some(pruner) = pruner.filter(|_| kept.len() <= limits::PICKED_ROWS) {
            kept = self.narrowed(&chunks, group, &schema, kept, &pruner)?;
        }
        let first = kept.start;
        let batches = match kept.len() {
            0 => stream::empty().boxed(),
            few if few <= batch_rows => {
                stream::once(self.pick(chunks, group, schema, kept)).boxed()
            }
            _ => {
                let run = Selection::Run(kept);
                stream::iter(self.decode(&chunks, group, schema, &run, batch_rows)?).boxed()
            }
        };
        Ok((first, batches))
    }

    /// A few rows. Their time goes into each column's dictionary and page, so each has a task.
    async fn pick(
        self: Arc<Self>,
        chunks: Chunks,
        group: usize,
        schema: SchemaRef,
        rows: Range<usize>,
    ) -> Result<RecordBatch> {
        let (count, picked) = (rows.len(), Selection::Picked(rows.collect()));
        let start = |field: &FieldRef| {
            let (file, chunks, picked) = (self.clone(), chunks.clone(), picked.clone());
            let alone = Arc::new(Schema::new([field.clone()]));
            SpawnedTask::spawn(async move { file.batch(&chunks, group, alone, &picked, count) })
        };
        let mut columns = Vec::new();
        for task in schema.fields().iter().map(start).collect_vec() {
            columns.extend_from_slice(task.await??.columns());
        }
        batch_of(schema, columns, count)
    }

    /// All `count` of the selected rows.
    fn batch(
        self: &Arc<Self>,
        chunks: &Chunks,
        group: usize,
        schema: SchemaRef,
        rows: &Selection,
        count: usize,
    ) -> Result<RecordBatch> {
        let batch = self.decode(chunks, group, schema, rows, count)?.next().transpose()?;
        batch.filter(|batch| batch.num_rows() == count).ok_or_else(|| self.short())
    }

    /// The part of a few pages' `rows` that `pruner` wants, when each row's values are its bounds.
    /// The other columns of `schema` are then decoded for that part alone.
    fn narrowed(
        self: &Arc<Self>,
        chunks: &Chunks,
        group: usize,
        schema: &SchemaRef,
        rows: Range<usize>,
        pruner: &PageFilter,
    ) -> Result<Range<usize>> {
        let index = |path: &[String]| schema.index_of(path.iter().exactly_one().ok()?).ok();
        let tested = pruner.columns.iter().filter_map(|(path, _)| index(path)).collect_vec();
        if tested.len() >= schema.fields().len() {
            return Ok(rows);
        }
        let (tested, picked) =
            (schema.project(&tested)?, Selection::Picked(rows.clone().collect()));
        let values = self.batch(chunks, group, tested.into(), &picked, rows.len())?;
        let mut read = values.columns().iter();
        let column = |(path, data_type): &(Vec<String>, DataType)| {
            let Some(values) = index(path).and_then(|_| read.next()) else {
                return ColumnStatistics::unknown(data_type, rows.len());
            };
            let nulls = (0..values.len()).map(|row| i64::from(values.is_null(row)));
            let null_count = Int64Array::from_iter_values(nulls);
            ColumnStatistics::Bounds { min: values.clone(), max: values.clone(), null_count }
        };
        let keep = pruner.test.keep(&Statistics {
            num_records: Int64Array::from_value(1, rows.len()),
            columns: pruner.columns.iter().map(column).collect(),
        })?;
        let mut wanted = keep.values().set_indices().map(|row| rows.start + row);
        Ok(wanted.next().map_or(0..0, |first| first..wanted.last().unwrap_or(first) + 1))
    }
}

fn with_positions(batch: RecordBatch, next: &mut u64) -> Result<RecordBatch> {
    let rows = *next..*next + batch.num_rows() as u64;
    *next = rows.end;
    let (schema, mut columns, _) = batch.into_parts();
    columns.push(Arc::new(UInt64Array::from_iter_values(rows)));
    let fields =
        schema.fields().iter().cloned().chain([Arc::new(Field::new("", DataType::UInt64, false))]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), columns)?)
}
