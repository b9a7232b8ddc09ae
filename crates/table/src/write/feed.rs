//! Writes change files: whole rows, each with the type of its change.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field};
use bayou_log::Add;
use bayou_types::schema::CHANGE_TYPE;
use datafusion::execution::TaskContext;

use super::{Destination, Writer};
use crate::Result;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Insert,
    Delete,
    Before,
    After,
}

pub struct Feed {
    writer: Writer,
    width: usize,
}

impl Destination {
    /// Where the changes to this destination's table go.
    pub fn for_changes(self) -> Result<Self> {
        let shape =
            Arc::new(self.shape.extended(&[Field::new(CHANGE_TYPE, DataType::Utf8, true)], &[])?);
        Ok(Self { shape, is_feed: true, indexed: Vec::new(), data_change: false, ..self })
    }
}

impl Feed {
    /// `destination` comes from [`Destination::for_changes`].
    pub fn new(destination: Arc<Destination>, context: &TaskContext) -> Result<Self> {
        Ok(Self {
            width: destination.shape.plain.fields().len() - 1,
            writer: Writer::new(destination, context)?,
        })
    }

    /// `columns` starts with the table's own.
    pub async fn write(&mut self, change: Change, columns: &[ArrayRef]) -> Result<()> {
        let name = match change {
            Change::Insert => "insert",
            Change::Delete => "delete",
            Change::Before => "update_preimage",
            Change::After => "update_postimage",
        };
        let names =
            StringArray::new_repeated(name, columns.first().map_or(0, |column| column.len()));
        let columns: Vec<_> =
            columns.iter().take(self.width).cloned().chain([Arc::new(names) as ArrayRef]).collect();
        self.writer.write(&columns).await
    }

    pub async fn finish(&mut self) -> Result<Vec<Add>> {
        Ok(self.writer.finish().await?.added)
    }
}
