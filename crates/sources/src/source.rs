//! What a format can do. Whatever it leaves out is refused by name.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{Field, Fields};
use async_trait::async_trait;
use bayou_spark::TimeTravel;
use bayou_spark::plan::{
    CreateTable, Insert, NewColumn, PartitionSpec, Properties, ReadOptions, Save,
};
use bayou_table::{CommandContext, InputRows, TableDefinition};
use bayou_types::schema::to_json;
use datafusion::catalog::TableProvider;

use crate::stream::{StreamReader, Written};
use crate::{Error, Result, SourceTable};

/// Its schema has plain types and the names that users see.
pub type Provider = Arc<dyn TableProvider>;

#[derive(Clone)]
pub struct Scanned {
    pub rows: Provider,
    /// The declarations of those of its columns that have one, such as a CHAR's length.
    pub declared: Fields,
}

impl From<Provider> for Scanned {
    fn from(rows: Provider) -> Self {
        Self { rows, declared: Fields::empty() }
    }
}

/// The options of a statement reach a source without `path`. It must refuse any that it cannot honour.
#[async_trait]
pub trait Source: Any + Send + Sync {
    /// The name of its format, as messages spell it.
    fn name(&self) -> &str;

    /// Whether it is a mistake to use it with no path.
    fn needs_path(&self) -> bool {
        true
    }

    /// The options, without those that scripts carry over from other formats.
    fn own_options(&self, options: &[(String, String)]) -> Properties {
        options.to_vec()
    }

    /// The table's definition with its schema, which is `declared` unless that is empty.
    async fn infer(
        &self,
        table: &SourceTable,
        declared: &[Field],
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        if !declared.is_empty() {
            return Err(refusal(self.name(), "be given columns"));
        }
        let scanned = self.scan(table, None, &ReadOptions::default(), cx).await?;
        Ok(TableDefinition {
            schema: Some(to_json(&scanned.rows.schema())),
            ..table.definition.clone()
        })
    }

    /// Only a Delta table is asked for another version than its latest.
    async fn scan(
        &self,
        _table: &SourceTable,
        _travel: Option<TimeTravel>,
        _read: &ReadOptions,
        _cx: CommandContext<'_>,
    ) -> Result<Scanned> {
        Err(refusal(self.name(), "be read by a query that is not a stream"))
    }

    /// Writes a new table, and returns what a catalog must keep of it.
    async fn create(
        &self,
        _table: &SourceTable,
        _create: &CreateTable,
        _rows: Option<InputRows>,
        _cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        Err(refusal(self.name(), "make a table"))
    }

    /// `DataFrameWriter.save`, or a `saveAsTable` that overwrites. It must refuse a mode, partitions
    /// or clustering that it cannot honour.
    async fn save(
        &self,
        _table: &SourceTable,
        _save: &Save,
        _cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        Err(refusal(self.name(), "be written"))
    }

    async fn insert(
        &self,
        _table: &SourceTable,
        _insert: &Insert,
        _cx: CommandContext<'_>,
    ) -> Result<()> {
        Err(refusal(self.name(), "be inserted into"))
    }

    async fn truncate(
        &self,
        _table: &SourceTable,
        _partition: &PartitionSpec,
        _cx: CommandContext<'_>,
    ) -> Result<()> {
        Err(refusal(self.name(), "be truncated"))
    }

    /// Changes a definition that a catalog keeps.
    fn add_columns(
        &self,
        _definition: &mut TableDefinition,
        _columns: &[NewColumn],
        _cx: CommandContext<'_>,
    ) -> Result<()> {
        Err(refusal(self.name(), "take new columns"))
    }

    /// A reader of what is new, and the stream's columns with no rows.
    async fn stream(
        &self,
        _table: &SourceTable,
        _read: &ReadOptions,
        _cx: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        Err(refusal(self.name(), "be read as a stream"))
    }

    /// Whether a stream may [`Source::save`] its batches here. Each comes with the query's id as
    /// `txnAppId` and its own number as `txnVersion`, and may come again after a failure.
    fn takes_streams(&self) -> bool {
        false
    }

    /// What the table remembers of the batches of a query.
    async fn written(
        &self,
        _table: &SourceTable,
        _query: &str,
        _cx: CommandContext<'_>,
    ) -> Result<Written> {
        Ok(Written::to(self.name()))
    }
}

fn refusal(format: &str, what: &str) -> Error {
    Error::unsupported(
        "UNSUPPORTED_FEATURE.TABLE_OPERATION",
        format!("The format {format} cannot {what}."),
    )
}
