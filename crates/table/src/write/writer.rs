//! Writes one stream of rows into files, each within one partition.
//!
//! Rows of a partitioned table are held back, up to a limit, and only their positions are sorted
//! into partitions. So a table with thousands of partitions gets few files and few are open.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::interleave_record_batch;
use arrow::row::{RowConverter, SortField};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Destination, Partition, Upload, check_not_null, memory_size};
use crate::schema::{adapt, relabel};
use crate::sink::Outcome;
use crate::{Encoder, Result, limits};

/// Partition values in Arrow's row format.
type Key = Vec<u8>;

pub struct Writer {
    destination: Arc<Destination>,
    keys: RowConverter,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// The (batch, row) of each held row.
    waiting: IndexMap<Key, (Partition, Vec<(usize, usize)>)>,
    open: IndexMap<Key, OpenFile>,
    outcome: Outcome,
}

struct OpenFile {
    encoder: Box<dyn Encoder>,
    upload: Upload,
    rows: usize,
}

impl Writer {
    pub fn new(destination: Arc<Destination>) -> Result<Self> {
        let shape = &destination.shape;
        let fields = shape
            .partition
            .iter()
            .map(|&index| SortField::new(shape.plain.field(index).data_type().clone()));
        Ok(Self {
            keys: RowConverter::new(fields.collect())?,
            destination,
            held: Vec::new(),
            held_bytes: 0,
            waiting: IndexMap::new(),
            open: IndexMap::new(),
            outcome: Outcome::default(),
        })
    }

    /// Takes the table's columns, , and ignores any after them.
    pub async fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (destination, rows) =
            (self.destination.clone(), columns.first().map_or(0, |column| column.len()));
        let shape = &destination.shape;
        let typed = columns
            .iter()
            .zip(shape.plain.fields())
            .map(|(values, field)| adapt(values, field.data_type()));
        let typed: Vec<_> = typed.try_collect()?;
        if destination.data_change {
            shape
                .declared
                .fields()
                .iter()
                .zip(&typed)
                .try_for_each(|(field, values)| check_not_null(field, values))?;
        }
        let pick =
            |indices: &[usize]| indices.iter().map(|&index| typed[index].clone()).collect_vec();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let stored = shape
            .data
            .iter()
            .map(|&index| relabel(&typed[index], shape.physical.field(index).data_type()));
        let data = RecordBatch::try_new_with_options(
            shape.data_schema.clone(),
            stored.try_collect()?,
            &options,
        )?;
        if shape.partition.is_empty() {
            return self.append(&Key::new(), &Partition::of(shape, &[], 0)?, data).await;
        }
        self.hold(data, &pick(&shape.partition))?;
        if self.held_bytes >= limits::HELD_BYTES {
            self.release(limits::OPEN_FILES).await?;
        }
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<Outcome> {
        self.release(0).await?;
        for key in self.open.keys().cloned().collect_vec() {
            self.close(&key).await?;
        }
        Ok(std::mem::take(&mut self.outcome))
    }

    fn hold(&mut self, data: RecordBatch, partition: &[ArrayRef]) -> Result<()> {
        let batch = self.held.len();
        for (row, key) in self.keys.convert_columns(partition)?.iter().enumerate() {
            match self.waiting.get_mut(key.as_ref()) {
                Some((_, rows)) => rows.push((batch, row)),
                None => {
                    let partition = Partition::of(&self.destination.shape, partition, row)?;
                    partition.check_not_null(&self.destination.shape)?;
                    self.waiting.insert(key.as_ref().to_vec(), (partition, vec![(batch, row)]));
                }
            }
        }
        self.held_bytes += memory_size(&data) + data.num_rows() * size_of::<(usize, usize)>();
        self.held.push(data);
        Ok(())
    }

    /// Writes the held rows, and leaves no more than `keep_open` of their files open.
    async fn release(&mut self, keep_open: usize) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let batches = held.iter().collect_vec();
        self.held_bytes = 0;
        for (key, (partition, rows)) in std::mem::take(&mut self.waiting) {
            for rows in rows.chunks(limits::BATCH_ROWS) {
                self.append(&key, &partition, interleave_record_batch(&batches, rows)?).await?;
            }
            if self.open.len() > keep_open {
                self.close(&key).await?;
            }
        }
        Ok(())
    }

    async fn append(
        &mut self,
        key: &Key,
        partition: &Partition,
        mut data: RecordBatch,
    ) -> Result<()> {
        let destination = self.destination.clone();
        while data.num_rows() > 0 {
            let file = match self.open.entry(key.clone()) {
                indexmap::map::Entry::Occupied(entry) => entry.into_mut(),
                indexmap::map::Entry::Vacant(entry) => entry.insert(OpenFile {
                    encoder: destination.format.encoder(&destination.shape.data_schema)?,
                    upload: Upload::new(destination.clone(), partition.clone())?,
                    rows: 0,
                }),
            };
            let rows = data.num_rows().min(destination.file_rows - file.rows);
            file.upload.put(file.encoder.write(data.slice(0, rows)).await?).await?;
            file.rows += rows;
            data = data.slice(rows, data.num_rows() - rows);
            if file.rows == destination.file_rows || file.upload.size >= destination.file_bytes {
                self.close(key).await?;
            }
        }
        Ok(())
    }

    async fn close(&mut self, key: &Key) -> Result<()> {
        let Some(OpenFile { encoder, upload, rows }) = self.open.swap_remove(key) else {
            return Ok(());
        };
        let end = encoder.finish(&self.destination.indexed).await?;
        self.outcome.added.push(upload.finish(end, rows as i64).await?);
        self.outcome.rows_written += rows as i64;
        Ok(())
    }
}
