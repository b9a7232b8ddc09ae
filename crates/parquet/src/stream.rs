//! Encodes a stream of rows. They are gathered into slabs; each column of a slab is encoded by a
//! task of its own while the next slab fills.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bayou_types::ColumnPath;
use bayou_types::batch::memory_size;
use bytes::Bytes;
use datafusion_common_runtime::SpawnedTask;

use super::{Assembler, ColumnEncoder, FileLayout, Parquet};
use crate::{Finished, Result, limits};

pub struct ParquetEncoder {
    format: Parquet,
    layout: Arc<FileLayout>,
    assembler: Assembler,
    slab: Vec<RecordBatch>,
    slab_rows: usize,
    slab_bytes: usize,
    /// The columns of the open row group, at work on the last slab.
    columns: Vec<SpawnedTask<Result<ColumnEncoder>>>,
    /// Rows in the open row group, the slab's among them.
    group_rows: usize,
    ready: Vec<Bytes>,
}

impl ParquetEncoder {
    pub fn new(format: Parquet, layout: Arc<FileLayout>) -> Result<Self> {
        Ok(Self {
            format,
            assembler: Assembler::new(layout.clone(), true)?,
            layout,
            slab: Vec::new(),
            slab_rows: 0,
            slab_bytes: 0,
            columns: Vec::new(),
            group_rows: 0,
            ready: Vec::new(),
        })
    }

    async fn idle_columns(&mut self) -> Result<Vec<ColumnEncoder>> {
        let mut columns = Vec::new();
        for task in std::mem::take(&mut self.columns) {
            columns.push(task.await??);
        }
        Ok(columns)
    }

    /// Sets the columns to work on the slab. Returns the size of what they had encoded before.
    async fn encode_slab(&mut self) -> Result<usize> {
        let columns = self.idle_columns().await?;
        let encoded = columns.iter().map(ColumnEncoder::estimated_bytes).sum();
        let (slab, mut columns) = (std::mem::take(&mut self.slab), columns.into_iter());
        (self.slab_rows, self.slab_bytes) = (0, 0);
        for (column, &origin) in self.layout.origins.iter().enumerate() {
            let values = slab.iter().map(|batch| batch.column(origin).clone()).collect();
            let (encoder, layout) = (columns.next(), self.layout.clone());
            self.columns
                .push(SpawnedTask::spawn(async move { encode(encoder, &layout, column, values) }));
        }
        Ok(encoded)
    }

    async fn close_group(&mut self) -> Result<()> {
        if !self.slab.is_empty() {
            self.encode_slab().await?;
        }
        let mut chunks = Vec::new();
        for column in self.idle_columns().await? {
            chunks.extend(column.finish()?);
        }
        if std::mem::take(&mut self.group_rows) > 0 {
            self.ready.extend(self.assembler.append(chunks)?);
        }
        Ok(())
    }
}

fn encode(
    encoder: Option<ColumnEncoder>,
    layout: &FileLayout,
    column: usize,
    values: Vec<ArrayRef>,
) -> Result<ColumnEncoder> {
    let mut encoder = match encoder {
        Some(encoder) => encoder,
        None => ColumnEncoder::new(layout, column, |_| true, &sample(&values)?)?,
    };
    values.iter().try_for_each(|values| encoder.write(values))?;
    Ok(encoder)
}

fn sample(values: &[ArrayRef]) -> Result<ArrayRef> {
    let (mut pieces, mut room) = (Vec::new(), limits::BATCH_ROWS);
    for piece in values {
        pieces.push(piece.slice(0, piece.len().min(room)));
        room = room.saturating_sub(piece.len());
        if room == 0 {
            break;
        }
    }
    Ok(arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

impl ParquetEncoder {
    /// Returns the bytes that are ready to be stored, which may be none.
    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<Vec<Bytes>> {
        while batch.num_rows() > 0 {
            let rows = batch.num_rows().min(self.format.row_group_rows - self.group_rows);
            let piece = batch.slice(0, rows);
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.slab_bytes += memory_size(&piece);
            self.slab.push(piece);
            self.slab_rows += rows;
            self.group_rows += rows;
            let slab_is_full = self.slab_rows >= limits::SLAB_ROWS
                || self.slab_bytes >= limits::SLAB_BYTES.min(self.format.row_group_bytes);
            if self.group_rows == self.format.row_group_rows
                || (slab_is_full && self.encode_slab().await? >= self.format.row_group_bytes)
            {
                self.close_group().await?;
            }
        }
        Ok(std::mem::take(&mut self.ready))
    }

    pub async fn finish(mut self, indexed: &[ColumnPath]) -> Result<Finished> {
        self.close_group().await?;
        let Finished { bytes, statistics } = self.assembler.finish(indexed)?;
        self.ready.extend(bytes);
        Ok(Finished { bytes: self.ready, statistics })
    }
}
