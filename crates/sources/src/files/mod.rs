//! Tables that are only a folder of files.

pub mod intake;
mod layout;
mod selection;
mod stream;
mod write;

use std::sync::Arc;

use arrow::datatypes::Field;
use async_trait::async_trait;
use bayou_spark::TimeTravel;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::{
    CreateTable, Insert, NewColumn, PartitionSpec, Properties, ReadOptions, Save,
};
use bayou_storage::Location;
use bayou_table::folder::{Folder, FolderTable};
use bayou_table::{CommandContext, FileFormat, FileKind, InputRows, TableDefinition};
use bayou_types::schema::{from_json, to_json};

use self::stream::FolderReader;
use crate::delta::{self, delta_only};
use crate::stream::StreamReader;
use crate::{Error, Origin, Result, Scanned, Source, SourceTable};

pub use self::layout::check_distinct;
pub use self::selection::FileSelection;
pub use layout::{check_unfilled, layout};

#[derive(Clone, Copy)]
pub struct FileSource(pub FileKind);

#[async_trait]
impl Source for FileSource {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn own_options(&self, options: &[(String, String)]) -> Properties {
        self.0.without_foreign(options)
    }

    async fn infer(
        &self,
        table: &SourceTable,
        declared: &[Field],
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        let mut selection = FileSelection::of_table(&table.definition.options, cx)?;
        selection.columns = declared.to_vec();
        Ok(defined(&self.folder(table, &selection, &[], cx).await?, table.definition.clone()))
    }

    async fn scan(
        &self,
        table: &SourceTable,
        _: Option<TimeTravel>,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<Scanned> {
        let mut options = OptionSet::new(self.name(), &read.given);
        if delta::range(&mut options, false, cx)?.is_some() {
            return Err(delta_only("The change feed"));
        }
        let selection = FileSelection::take(read, &mut options, &table.definition.options, cx)?;
        let files = self.folder(table, &selection, &options.rest(), cx).await?;
        let location = table.location()?;
        if table.origin == Origin::External
            && files.folder.files.is_empty()
            && location.is_absent().await?
        {
            tracing::warn!("{} has no rows: there is nothing at {location}.", table.name);
        }
        Ok(Scanned {
            rows: files.provider(cx.options.time_zone)?,
            declared: files.schema.fields().clone(),
        })
    }

    async fn create(
        &self,
        table: &SourceTable,
        create: &CreateTable,
        rows: Option<InputRows>,
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        write::create(self.0, table, create, rows, cx).await
    }

    async fn save(
        &self,
        table: &SourceTable,
        save: &Save,
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        write::save(self.0, table, save, cx).await
    }

    async fn insert(
        &self,
        table: &SourceTable,
        insert: &Insert,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        write::insert(*self, table, insert, cx).await
    }

    async fn truncate(
        &self,
        table: &SourceTable,
        partition: &PartitionSpec,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        write::truncate(*self, table, partition, cx).await
    }

    fn add_columns(
        &self,
        definition: &mut TableDefinition,
        columns: &[NewColumn],
        cx: CommandContext<'_>,
    ) -> Result<()> {
        layout::add_columns(self.0, definition, columns, cx)
    }

    async fn stream(
        &self,
        table: &SourceTable,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        FolderReader::open(*self, table, read, cx).await
    }
}

impl FileSource {
    /// The one that `source` is, if its tables are folders of files.
    pub fn of(source: &dyn Source) -> Option<Self> {
        (source as &dyn std::any::Any).downcast_ref().copied()
    }

    /// The files that are there now. `options` override those that the table was made with.
    async fn folder(
        self,
        table: &SourceTable,
        selection: &FileSelection,
        options: &[(String, String)],
        cx: CommandContext<'_>,
    ) -> Result<FolderTable> {
        let definition = &table.definition;
        let options = [definition.options.clone(), self.own_options(options)].concat();
        let format = FileFormat::new(self.0, &options, cx)?;
        let folder = selection.list(table).await?;
        let (schema, partition_columns) = match &definition.schema {
            Some(json) => (Arc::new(from_json(json)?), definition.partition_columns.clone()),
            None => layout(&folder, &format, &selection.columns, &[], cx).await?,
        };
        Ok(FolderTable { folder, schema, partition_columns, format: format.into_format() })
    }
}

fn defined(files: &FolderTable, rest: TableDefinition) -> TableDefinition {
    let (schema, partition_columns) =
        (Some(to_json(&files.schema)), files.partition_columns.clone());
    TableDefinition { schema, partition_columns, ..rest }
}

/// A table in a catalog may be made before its folder is. Any other must have one.
pub async fn list(table: &SourceTable, location: &Location) -> Result<Folder> {
    let folder = Folder::list(location).await?;
    if folder.files.is_empty() && !table.is_listed() {
        check_exists(location).await?;
    }
    Ok(folder)
}

pub async fn check_exists(location: &Location) -> Result<()> {
    if location.is_absent().await? {
        // Scripts look for these words.
        return Err(Error::not_found(
            "PATH_NOT_FOUND",
            format!("Path does not exist: {location}."),
        ));
    }
    Ok(())
}
