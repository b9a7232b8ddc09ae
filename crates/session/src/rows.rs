//! A statement's result.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_spark::types::Zone;
use bayou_types::batch::batch_of;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::Result;

/// A stream of batches under the column names that the user sees, which may repeat.
///
/// A query runs as this is read. A command has finished by the time it returns one, and a
/// statement without a result has no columns.
pub struct Rows {
    schema: SchemaRef,
    time_zone: Zone,
    batches: Batches,
}

type Batches = BoxStream<'static, Result<RecordBatch>>;

impl Rows {
    pub(crate) fn of(batch: RecordBatch, time_zone: Zone) -> Self {
        Self { schema: batch.schema(), time_zone, batches: stream::iter([Ok(batch)]).boxed() }
    }

    /// Puts the columns of `batches` under the names of `schema`.
    pub fn renaming(
        batches: SendableRecordBatchStream,
        schema: SchemaRef,
        time_zone: Zone,
    ) -> Self {
        let named = Arc::clone(&schema);
        let batches = batches.map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(Arc::clone(&named), columns, rows)
        });
        Self { schema, time_zone, batches: batches.boxed() }
    }

    pub(crate) fn through(self, adapt: impl FnOnce(Batches) -> Batches) -> Self {
        Self { batches: adapt(self.batches), ..self }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The session's zone when the statement began, in which its timestamps are to be shown.
    pub fn time_zone(&self) -> Zone {
        self.time_zone
    }

    /// Runs to the end and keeps nothing, so that any error still surfaces.
    pub async fn discard(mut self) -> Result<()> {
        while self.try_next().await?.is_some() {}
        Ok(())
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

/// The result of a statement that has none.
pub(crate) fn nothing() -> RecordBatch {
    RecordBatch::new_empty(Arc::new(Schema::empty()))
}

/// A result whose columns are all strings.
pub(crate) fn text_rows<const N: usize, T: Into<Option<String>>>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [T; N]>,
) -> Result<RecordBatch> {
    let mut columns = names.map(|_| Vec::new());
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell.into()));
    }
    let columns = columns.map(|cells| Arc::new(StringArray::from(cells)) as ArrayRef);
    let fields = names.map(|name| Field::new(name, arrow::datatypes::DataType::Utf8, true));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.to_vec())), columns.to_vec())?)
}
