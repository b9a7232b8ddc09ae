//! Rows that wait on disk until a query reads them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_engine::Engine;
use bayou_engine::memory::Spilled;
use datafusion::physical_plan::streaming::PartitionStream;

use crate::Result;
use crate::plan::{Node, Provided};
use crate::types::plain;

#[derive(Clone, Debug)]
pub struct Spool {
    /// The columns as the user sees them.
    declared: SchemaRef,
    rows: Spilled,
}

impl Spool {
    pub fn new(declared: SchemaRef, engine: &Engine) -> Self {
        let fields = declared.fields().iter().enumerate();
        let fields =
            fields.map(|(at, it)| Field::new(format!("_{at}"), plain(it.data_type()), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { declared, rows: Spilled::new(schema, Arc::clone(engine.runtime())) }
    }

    /// One with the same columns and no rows.
    pub fn emptied(&self) -> Self {
        Self { declared: Arc::clone(&self.declared), rows: self.rows.emptied() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows.push(batch)
    }

    /// The rows so far, in their order.
    pub fn node(&self) -> Result<Node> {
        let table = Arc::new(self.rows.table(Arc::clone(self.rows.schema()))?);
        Ok(Node::Provided(Provided { schema: Arc::clone(&self.declared), table }))
    }
}
