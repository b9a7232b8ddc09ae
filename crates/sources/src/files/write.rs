//! From statements that write to a folder of files to what `bayou_table` does there.

use super::layout::layout;
use super::{FileSelection, FileSource, check_exists, defined};
use crate::{Error, Origin, Result, SourceTable, WriteOptions};
use arrow::datatypes::Field;
use bayou_spark::plan::{
    CreateTable, Insert, InsertColumns, InsertMode, PartitionSpec, Save, SaveMode,
};
use bayou_table::folder::{Folder, FolderTable, finish_writes};
use bayou_table::{
    CommandContext, FileFormat, FileKind, InputRows, Insertion, Notes, TableDefinition,
    TableOptions,
};
use bayou_types::same_name;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};
use std::sync::Arc;

pub async fn create(
    kind: FileKind,
    table: &SourceTable,
    create: &CreateTable,
    rows: Option<InputRows>,
    cx: CommandContext<'_>,
) -> Result<TableDefinition> {
    let options = WriteOptions::new(kind.name(), &create.options, &create.hints, cx)?;
    let (format, location) = (FileFormat::new(kind, &options.rest, cx)?, table.location()?);
    let folder = Folder::list(location).await?;
    if rows.is_some() && (folder.check_writable().is_err() || !folder.files.is_empty()) {
        let message = format!("{location} holds files. AS SELECT needs an empty folder.");
        return Err(Error::invalid("PATH_ALREADY_EXISTS", message));
    }
    let folder = FileSelection::of_table(&options.rest, cx)?.narrow(folder, location)?;
    let columns = rows.as_ref().map_or_else(|| create.columns.clone(), columns_of);
    if columns.is_empty() && folder.files.is_empty() && table.origin != Origin::Managed {
        check_exists(location).await?;
    }
    let (schema, partition_columns) =
        layout(&folder, &format, &columns, &create.partitioned_by, cx).await?;
    let files = FolderTable { folder, schema, partition_columns, format: format.into_format() };
    if let Some(source) = rows {
        let (mode, matching) = (InsertMode::Append, InsertColumns::ByName);
        let insertion = Insertion { mode, matching, partition: Vec::new(), source };
        files.insert(&create.name.to_string(), insertion, options.over(cx)).await?;
    }
    let notes = Notes::new(create.comment.as_ref(), &create.properties);
    Ok(defined(
        &files,
        TableDefinition { options: options.rest, notes, ..TableDefinition::of_format(kind.name()) },
    ))
}

pub async fn save(
    kind: FileKind,
    table: &SourceTable,
    save: &Save,
    cx: CommandContext<'_>,
) -> Result<TableDefinition> {
    let location = table.location()?;
    match save.mode {
        SaveMode::Ignore if !location.is_absent().await? => return Ok(table.definition.clone()),
        SaveMode::ErrorIfExists if !location.is_absent().await? => {
            let message =
                format!("{location} exists. Use mode(\"append\") or mode(\"overwrite\").");
            return Err(Error::invalid("PATH_ALREADY_EXISTS", message));
        }
        _ => {}
    }
    let options = WriteOptions::new(kind.name(), &save.options, &save.hints, cx)?;
    let format = FileFormat::new(kind, &options.rest, cx)?;
    let rows = cx.rows(&save.source).await?;
    if rows.names.is_empty() {
        let class = "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE";
        return Err(Error::invalid(class, "The rows have no columns to store."));
    }
    let (nothing, columns) = (Folder::empty(location), columns_of(&rows));
    let (schema, partition_columns) =
        layout(&nothing, &format, &columns, &save.partitioned_by, cx).await?;
    let mut folder = Folder::list_to_write(location).await?;
    folder.is_listed = table.is_listed();
    let files = FolderTable { folder, schema, partition_columns, format: format.into_format() };
    files.save(&rows, save.mode == SaveMode::Overwrite, options.over(cx)).await?;
    Ok(defined(
        &files,
        TableDefinition { options: options.rest, ..TableDefinition::of_format(kind.name()) },
    ))
}

pub async fn insert(
    source: FileSource,
    table: &SourceTable,
    insert: &Insert,
    cx: CommandContext<'_>,
) -> Result<()> {
    let options = WriteOptions::new(source.0.name(), &insert.options, &insert.hints, cx)?;
    let insertion = Insertion::of(insert, options.over(cx)).await?;
    let files = writable(source, table, &options.rest, cx).await?;
    files.insert(&table.name.to_string(), insertion, options.over(cx)).await
}

pub async fn truncate(
    source: FileSource,
    table: &SourceTable,
    spec: &PartitionSpec,
    cx: CommandContext<'_>,
) -> Result<()> {
    if table.origin != Origin::Managed {
        let message =
            format!("{} is not managed, so TRUNCATE leaves its files alone.", table.name.quoted());
        return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
    }
    let files = writable(source, table, &[], cx).await?;
    let (mode, matching) = (InsertMode::Overwrite, InsertColumns::ByPosition);
    let insertion =
        Insertion { mode, matching, partition: spec.clone(), source: no_rows(&files, spec)? };
    let options = &TableOptions { dynamic_overwrite: false, ..cx.options.clone() };
    files.insert(&table.name.to_string(), insertion, CommandContext { options, ..cx }).await
}

async fn writable(
    source: FileSource,
    table: &SourceTable,
    options: &[(String, String)],
    cx: CommandContext<'_>,
) -> Result<FolderTable> {
    finish_writes(table.location()?).await?;
    let selection = FileSelection::of_table(&table.definition.options, cx)?;
    let mut files = source.folder(table, &selection, options, cx).await?;
    files.folder.is_listed = table.origin != Origin::Path;
    files.folder.check_writable()?;
    Ok(files)
}

fn columns_of(rows: &InputRows) -> Vec<Field> {
    rows.fields().iter().map(|field| field.as_ref().clone()).collect()
}

/// No rows, in the columns that `spec` gives no value.
fn no_rows(table: &FolderTable, spec: &PartitionSpec) -> Result<InputRows> {
    let is_given =
        |name: &str| spec.iter().any(|(given, value)| value.is_some() && same_name(given, name));
    let plain = bayou_types::schema::plain_schema(&table.schema);
    let fields = plain.fields().iter().filter(|field| !is_given(field.name())).cloned();
    let schema = Arc::new(DFSchema::from_unqualified_fields(fields.collect(), Default::default())?);
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let plan = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
    Ok(InputRows {
        plan,
        names,
        qualifiers: Vec::new(),
        declared: Vec::new(),
        defaults: Vec::new(),
    })
}
