//! Reads the row groups of a file, and of each only the run of rows that a filter may want.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use bayou_types::batch::batch_of;
use bayou_types::{ColumnStatistics, Statistics};
use datafusion_common_runtime::SpawnedTask;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::ahead::Lease;
use super::{Chunks, ParquetFile, ReadAhead, Selection};
use crate::{PageFilter, Result, RowFilters, limits};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What is wanted of one file.
pub struct RowGroupScan {
    pub schema: SchemaRef,
    /// The bytes of the file whose rows are wanted.
    pub share: Range<u64>,
    pub batch_rows: usize,
    pub pruner: Option<Arc<PageFilter>>,
    pub filters: Option<RowFilters>,
    /// Asks for a last column with each row's position in the file.
    pub positions: bool,
    pub ahead: Option<Arc<ReadAhead>>,
}

impl RowGroupScan {
    pub(crate) fn output(&self) -> SchemaRef {
        if self.positions { positioned(&self.schema) } else { self.schema.clone() }
    }
}

/// Some rows of a group, whose first row has the position `start`, and the bytes that hold them.
struct Wanted {
    group: usize,
    start: u64,
    rows: Range<usize>,
    ranges: Vec<Range<u64>>,
    coming: Option<(SpawnedTask<Result<Chunks>>, Lease)>,
}

impl Wanted {
    fn bytes(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }
}

impl ParquetFile {
    pub fn scan(self, read: RowGroupScan) -> Result<Batches> {
        let (groups, file, read) = (self.wanted_groups(&read)?, Arc::new(self), Arc::new(read));
        let groups = groups.into_iter().filter_map(|it| file.wanted_rows(it, &read).transpose());
        let mut groups: VecDeque<_> = groups.try_collect()?;
        file.fetch_ahead(&mut groups, &read);
        let next = move || {
            let wanted = groups.pop_front()?;
            read.ahead.iter().for_each(|ahead| ahead.note_used(wanted.bytes()));
            file.fetch_ahead(&mut groups, &read);
            Some(file.clone().read_group(wanted, read.clone()))
        };
        Ok(stream::iter(std::iter::from_fn(next)).then(|group| group).try_flatten().boxed())
    }

    fn fetch_ahead(self: &Arc<Self>, groups: &mut VecDeque<Wanted>, read: &RowGroupScan) {
        let Some(ahead) = &read.ahead else { return };
        let started = groups.partition_point(|wanted| wanted.coming.is_some());
        for wanted in groups.iter_mut().skip(started) {
            let Some(lease) = ahead.lease(wanted.bytes()) else { return };
            let (file, ranges) = (self.clone(), wanted.ranges.clone());
            wanted.coming =
                Some((SpawnedTask::spawn(async move { file.fetch_ranges(&ranges).await }), lease));
        }
    }

    pub(crate) fn run(&self, group: usize, rows: Range<usize>) -> Selection {
        if rows.len() == self.rows_in(group) { Selection::All } else { Selection::Run(rows) }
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

    /// Those of a reader's `rows` of a group that the page index leaves, if any.
    fn wanted_rows(
        &self,
        (group, start, rows): (usize, u64, Range<usize>),
        read: &RowGroupScan,
    ) -> Result<Option<Wanted>> {
        let pages = read.pruner.as_ref().map(|it| self.footer.kept_rows(group, it)).transpose()?;
        let rows = pages.map_or(rows.clone(), |it| it.start.max(rows.start)..it.end.min(rows.end));
        Ok((!rows.is_empty()).then(|| {
            let ranges = self.ranges(
                group,
                &read.schema,
                (rows.len() < self.rows_in(group)).then(|| rows.clone()),
            );
            Wanted { group, start, rows, ranges, coming: None }
        }))
    }

    async fn read_group(
        self: Arc<Self>,
        wanted: Wanted,
        read: Arc<RowGroupScan>,
    ) -> Result<Batches> {
        let Wanted { group, start, rows: mut kept, ranges, coming } = wanted;
        let (schema, is_part) = (read.schema.clone(), kept.len() < self.rows_in(group));
        let chunks = match coming {
            Some((chunks, _lease)) => chunks.await??,
            None => self.fetch_ranges(&ranges).await?,
        };
        if let Some(filter) = read.filters.as_ref().and_then(|filters| filters()) {
            return self.filtered(chunks, (group, start, kept), read, filter);
        }
        if let Some(pruner) = &read.pruner
            && is_part
            && kept.len() <= limits::PICKED_ROWS
        {
            kept = self.narrowed(&chunks, group, &schema, kept, pruner)?;
        }
        let mut next = start + kept.start as u64;
        let batches = match kept.len() {
            0 => stream::empty().boxed(),
            few if is_part
                && few <= self.fitting_rows(group, &self.roots(&schema), read.batch_rows) =>
            {
                stream::once(self.pick(chunks, group, schema, kept.collect())).boxed()
            }
            _ => {
                let run = self.run(group, kept);
                stream::iter(self.decode(&chunks, group, schema, &run, read.batch_rows)?).boxed()
            }
        };
        let number = move |batch| with_positions(batch?, &mut next);
        Ok(if read.positions { batches.map(number).boxed() } else { batches })
    }

    /// A few rows. Their time goes into each column's dictionary and page, so each has a task.
    pub(crate) async fn pick(
        self: Arc<Self>,
        chunks: Chunks,
        group: usize,
        schema: SchemaRef,
        rows: Arc<[usize]>,
    ) -> Result<RecordBatch> {
        let (count, picked) = (rows.len(), Selection::Picked(rows));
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
        let batches: Vec<_> =
            self.decode(chunks, group, schema.clone(), rows, count)?.try_collect()?;
        Ok(concat_batches(&schema, &batches)?)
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

fn positioned(schema: &Schema) -> SchemaRef {
    let position = Arc::new(Field::new("", DataType::UInt64, false));
    Arc::new(Schema::new(schema.fields().iter().cloned().chain([position]).collect_vec()))
}

pub(crate) fn with_positions(batch: RecordBatch, next: &mut u64) -> Result<RecordBatch> {
    let rows = *next..*next + batch.num_rows() as u64;
    *next = rows.end;
    let (schema, mut columns, _) = batch.into_parts();
    columns.push(Arc::new(UInt64Array::from_iter_values(rows)));
    Ok(RecordBatch::try_new(positioned(&schema), columns)?)
}
