//! The rows of one side of a join: held in memory, or on disk in the order of their keys' hashes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_types::batch::{column_size, repeated_width};
use datafusion::common::NullEquality;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PhysicalExpr;
use futures::{Stream, TryStreamExt, stream};

use crate::memory::Spilled;
use crate::sorter::Sorter;
use crate::{Result, limits};

/// Not the seed of a join's own table, whose hashes would then start alike within a piece.
const SEED: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Default)]
pub struct Held {
    pub batches: Vec<RecordBatch>,
    pub rows: usize,
    /// The bytes to allow for a row, in a batch of the join's.
    pub width: usize,
    column_bytes: Vec<usize>,
}

impl Held {
    pub fn push(&mut self, batch: RecordBatch) {
        self.column_bytes.resize(batch.num_columns(), 0);
        for (bytes, column) in self.column_bytes.iter_mut().zip(batch.columns()) {
            *bytes += column_size(column);
        }
        self.rows += batch.num_rows();
        self.width = repeated_width(batch.columns()).max(self.width);
        self.batches.push(batch);
    }

    /// What a join needs to build on these rows.
    pub fn bytes(&self) -> usize {
        self.column_bytes.iter().sum::<usize>() + self.rows * limits::JOIN_ENTRY_BYTES
    }

    /// A join makes one array of each column, and offsets into it have 32 bits.
    pub fn is_too_long(&self) -> bool {
        let columns = self.batches.first().map_or(&[][..], RecordBatch::columns);
        columns.iter().zip(&self.column_bytes).any(|(column, &bytes)| {
            !column.data_type().is_primitive() && bytes > limits::JOINED_COLUMN_BYTES
        })
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> {
        stream::iter(self.batches.into_iter().map(Ok))
    }
}

pub struct Keys {
    pub values: Vec<Arc<dyn PhysicalExpr>>,
    pub nulls: NullEquality,
}

impl Keys {
    /// Rows that can match have equal hashes. The `first` of these rows has this number.
    fn hashes(&self, rows: &RecordBatch, first: u64) -> Result<ArrayRef> {
        let values = self.values.iter().map(|key| key.evaluate(rows)?.into_array(rows.num_rows()));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(&values, &RandomState::with_seed(SEED), &mut hashes)?;
        // Null is often the commonest key. Where it matches nothing, its rows can go anywhere.
        let nulls = values.iter().map(|values| values.logical_nulls());
        let nulls = nulls.fold(None, |all, one| NullBuffer::union(all.as_ref(), one.as_ref()));
        if let Some(nulls) = nulls.filter(|_| self.nulls == NullEquality::NullEqualsNothing) {
            for row in (!nulls.inner()).set_indices() {
                hashes[row] = (first + row as u64).wrapping_mul(SEED);
            }
        }
        Ok(Arc::new(UInt64Array::from(hashes)))
    }
}

/// Each row gets its hash as a last column.
pub async fn sorted_by_hash(
    mut rows: SendableRecordBatchStream,
    keys: Keys,
    context: &TaskContext,
) -> Result<Spilled> {
    let mut fields = rows.schema().fields().to_vec();
    fields.push(Field::new("", DataType::UInt64, false).into());
    let schema = Arc::new(Schema::new(fields));
    let (mut sorter, mut count) = (Sorter::new(schema.clone(), context), 0);
    while let Some(batch) = rows.try_next().await? {
        let columns = [batch.columns(), &[keys.hashes(&batch, count)?]].concat();
        count += batch.num_rows() as u64;
        sorter.add(RecordBatch::try_new(schema.clone(), columns)?).await?;
    }
    sorter.into_spilled().await
}
