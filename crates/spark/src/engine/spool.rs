//! Rows that wait on disk, in a file with no name, until a query reads them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bayou_types::batch::renamed;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream;

use crate::plan::{Node, Provided};
use crate::types::plain;

#[derive(Clone, Debug)]
pub struct Spool {
    /// The columns as the user sees them.
    declared: SchemaRef,
    /// Plain, with distinct names.
    schema: SchemaRef,
    file: Arc<File>,
    /// Each batch is an Arrow stream of its own, of this length.
    lengths: Vec<usize>,
}

impl Spool {
    pub fn new(declared: SchemaRef) -> Result<Self> {
        let fields = declared.fields().iter().enumerate();
        let fields =
            fields.map(|(at, it)| Field::new(format!("_{at}"), plain(it.data_type()), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { declared, schema, file: Arc::new(tempfile::tempfile()?), lengths: Vec::new() })
    }

    /// One with the same columns and no rows.
    pub fn emptied(&self) -> Result<Self> {
        Self::new(Arc::clone(&self.declared))
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), &self.schema)?;
        writer.write(&renamed(batch, &self.schema)?)?;
        let bytes = writer.into_inner()?;
        self.file.write_all(&bytes)?;
        self.lengths.push(bytes.len());
        Ok(())
    }

    /// The rows so far, in their order.
    pub fn node(&self) -> Result<Node> {
        let table = Arc::new(self.table(Arc::clone(&self.schema))?);
        Ok(Node::Provided(Provided { schema: Arc::clone(&self.declared), table }))
    }

    /// The same, under the names of `schema`.
    pub(super) fn table(&self, schema: SchemaRef) -> Result<StreamingTable> {
        StreamingTable::try_new(
            Arc::clone(&schema),
            vec![Arc::new(Self { schema, ..self.clone() })],
        )
    }
}

impl PartitionStream for Spool {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (file, schema, mut offset) = (Arc::clone(&self.file), Arc::clone(&self.schema), 0);
        let batches = self.lengths.clone().into_iter().map(move |length| -> Result<RecordBatch> {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset)?;
            offset += length as u64;
            let batch = StreamReader::try_new(bytes.as_slice(), None)?.next();
            Ok(renamed(
                batch.ok_or_else(|| internal_datafusion_err!("a batch is missing"))??,
                &schema,
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter(batches)))
    }
}
