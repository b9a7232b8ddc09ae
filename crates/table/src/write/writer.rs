//! Writes one task's rows into files, each within one partition.
//!
//! Rows of a partitioned table are held back, and sorted by partition. While the partitions are
//! few, each keeps a file open and gets its rows whenever too many are held. Past that, held rows
//! spill, and the partitions are written one after another at the end. So a table with thousands
//! of partitions gets one file in each, and few are open.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use bayou_engine::memory::memory_share;
use bayou_engine::sorter::{Sorter, keys};
use bayou_log::Add;
use bayou_parquet::{adapt, relabel};
use bayou_types::batch::memory_size;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;
use hashbrown::DefaultHashBuilder;
use indexmap::IndexMap;
use indexmap::map::Entry;
use itertools::Itertools;

use super::{Destination, Partition, Upload, check_not_null};
use crate::sink::Outcome;
use crate::{Encoder, Result, limits};

pub struct Writer {
    destination: Arc<Destination>,
    converter: RowConverter,
    /// By their values in Arrow's row format. A partition's place here is its number.
    partitions: IndexMap<Vec<u8>, Partition, DefaultHashBuilder>,
    /// Rows as files store them, followed by the number of their partition.
    held: Sorter,
    held_schema: SchemaRef,
    open: IndexMap<usize, OpenFile>,
    most_open: usize,
    /// Files on their way to the store, each with the size of its rows.
    closing: VecDeque<(SpawnedTask<Result<Add>>, usize)>,
    outcome: Outcome,
}

struct OpenFile {
    encoder: Box<dyn Encoder>,
    upload: Upload,
    rows: usize,
    row_bytes: usize,
}

impl Writer {
    pub fn new(destination: Arc<Destination>, context: &TaskContext) -> Result<Self> {
        let shape = &destination.shape;
        let fields = shape
            .partition
            .iter()
            .map(|&index| SortField::new(shape.plain.field(index).data_type().clone()));
        let mut held = shape.data_schema.fields().to_vec();
        held.push(Field::new("", DataType::UInt64, false).into());
        let held_schema = Arc::new(Schema::new(held));
        let share =
            memory_share(&context.runtime_env()) / context.session_config().target_partitions();
        let mut partitions = IndexMap::default();
        if shape.partition.is_empty() {
            partitions.insert(Vec::new(), Partition::of(shape, &[], 0)?);
        }
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            destination,
            partitions,
            held: Sorter::new(held_schema.clone(), context),
            held_schema,
            open: IndexMap::new(),
            most_open: (share / limits::OPEN_FILE_BYTES).clamp(1, limits::OPEN_FILES),
            closing: VecDeque::new(),
            outcome: Outcome::default(),
        })
    }

    /// Takes the table's columns, and ignores any after them.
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
            return self.append(0, data).await;
        }
        let mut held = data.columns().to_vec();
        held.push(Arc::new(self.numbers(&pick(&shape.partition))?));
        let fits = self.held.push(RecordBatch::try_new(self.held_schema.clone(), held)?).await?;
        if fits && self.held.bytes_in_memory() < limits::HELD_BYTES {
            Ok(())
        } else if self.partitions.len() <= self.most_open {
            self.release(false).await
        } else {
            self.held.spill().await
        }
    }

    pub async fn finish(&mut self) -> Result<Outcome> {
        self.release(true).await?;
        for partition in self.open.keys().copied().collect_vec() {
            self.close(partition).await?;
        }
        for (file, _) in self.closing.drain(..) {
            self.outcome.added.push(file.await??);
        }
        Ok(std::mem::take(&mut self.outcome))
    }

    /// The number of each row's partition.
    fn numbers(&mut self, values: &[ArrayRef]) -> Result<UInt64Array> {
        let (keys, shape) = (self.converter.convert_columns(values)?, &self.destination.shape);
        let mut numbers = Vec::with_capacity(keys.num_rows());
        for (row, key) in keys.iter().enumerate() {
            numbers.push(match self.partitions.get_index_of(key.data()) {
                Some(number) => number,
                None => {
                    let partition = Partition::of(shape, values, row)?;
                    partition.check_not_null(shape)?;
                    self.partitions.insert_full(key.data().to_vec(), partition).0
                }
            } as u64);
        }
        Ok(numbers.into())
    }

    /// Writes the held rows. If they are the last, each file is closed once it has them.
    async fn release(&mut self, are_last: bool) -> Result<()> {
        let (mut sorted, mut previous) = (self.held.drain().await?, None);
        while let Some(batch) = sorted.try_next().await? {
            let (data, mut start) =
                (batch.project(&(0..batch.num_columns() - 1).collect_vec())?, 0);
            for numbers in keys(&batch).chunk_by(PartialEq::eq) {
                let partition = numbers[0] as usize;
                if let Some(done) = previous.replace(partition)
                    && (are_last && done != partition)
                {
                    self.close(done).await?;
                }
                let rows = start..start + numbers.len();
                start = rows.end;
                // An encoder may keep its rows for long, and a slice would keep all of the batch.
                let piece = match are_last || rows.len() == data.num_rows() {
                    true => data.slice(rows.start, rows.len()),
                    false => take_record_batch(
                        &data,
                        &UInt64Array::from_iter_values(rows.map(|row| row as u64)),
                    )?,
                };
                self.append(partition, piece).await?;
            }
        }
        Ok(())
    }

    async fn append(&mut self, partition: usize, mut data: RecordBatch) -> Result<()> {
        let destination = self.destination.clone();
        while data.num_rows() > 0 {
            let file = match self.open.entry(partition) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(OpenFile {
                    encoder: destination.format.encoder(&destination.shape.data_schema)?,
                    upload: Upload::new(destination.clone(), self.partitions[partition].clone())?,
                    rows: 0,
                    row_bytes: 0,
                }),
            };
            let rows = data.num_rows().min(destination.file_rows - file.rows);
            let piece = data.slice(0, rows);
            (file.rows, file.row_bytes) = (file.rows + rows, file.row_bytes + memory_size(&piece));
            file.upload.put(file.encoder.write(piece).await?).await?;
            tracing::trace!(name: "rows_written", done = rows);
            data = data.slice(rows, data.num_rows() - rows);
            if file.rows == destination.file_rows || file.upload.size >= destination.file_bytes {
                self.close(partition).await?;
            }
        }
        Ok(())
    }

    /// Small files spend their time waiting for the store, so several close at once.
    async fn close(&mut self, partition: usize) -> Result<()> {
        let Some(OpenFile { encoder, upload, rows, row_bytes }) = self.open.swap_remove(&partition)
        else {
            return Ok(());
        };
        let destination = self.destination.clone();
        let finish = async move {
            upload.finish(encoder.finish(&destination.indexed).await?, rows as i64).await
        };
        while (self.closing.len()
            >= limits::CONCURRENT_REQUESTS.max(self.destination.location.requests_ahead())
            || self.closing.iter().map(|(_, bytes)| bytes).sum::<usize>() > limits::CLOSING_BYTES)
            && let Some((file, _)) = self.closing.pop_front()
        {
            self.outcome.added.push(file.await??);
        }
        self.closing.push_back((SpawnedTask::spawn(finish), row_bytes));
        self.outcome.rows_written += rows as i64;
        Ok(())
    }
}
