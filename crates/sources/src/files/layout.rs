//! The columns of a folder of files, and which of them its subfolders hold.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use bayou_spark::plan::{ColumnPosition, NewColumn};
use bayou_spark::text::TextKind;
use bayou_table::folder::Folder;
use bayou_table::{CommandContext, FileFormat, FileKind, TableDefinition};
use bayou_types::{same_name, schema};
use itertools::Itertools;

use crate::delta::delta_only;
use crate::{Error, Result};

/// Only a Delta table fills a column by itself.
pub fn check_unfilled(field: &Field) -> Result<()> {
    let fills = |key: &String| key == "CURRENT_DEFAULT" || key.starts_with("delta.");
    match schema::field_metadata(field).keys().any(fills) {
        true => Err(delta_only(&format!("DEFAULT or GENERATED, as on `{}`,", field.name()))),
        false => Ok(()),
    }
}

/// The schema and the partition columns of a folder: what was declared, and otherwise what the
/// files and the names of their folders show. Partition columns come last, as in Spark.
pub async fn layout(
    folder: &Folder,
    format: &FileFormat,
    declared: &[Field],
    partitioned_by: &[String],
    cx: CommandContext<'_>,
) -> Result<(SchemaRef, Vec<String>)> {
    let columns = match declared {
        [] => format.infer(folder).await?.fields,
        declared => Fields::from(declared.to_vec()),
    };
    check_distinct(columns.iter().map(|field| field.name()))?;
    check_distinct(partitioned_by)?;
    declared.iter().try_for_each(check_unfilled)?;
    let find = |name: &str| columns.iter().find(|field| same_name(field.name(), name)).cloned();
    let partitions: Vec<FieldRef> = if partitioned_by.is_empty() {
        let found = folder.partition_fields(cx.options.time_zone)?.into_iter();
        let as_declared = |field: &Field| find(field.name()).filter(|_| !declared.is_empty());
        found.map(|field| as_declared(&field).unwrap_or_else(|| field.into())).collect()
    } else {
        let named = |name: &String| find(name).ok_or_else(|| undefined(name, &columns));
        partitioned_by.iter().map(named).collect::<Result<_>>()?
    };
    let is_data = |field: &&FieldRef| !partitions.iter().any(|p| same_name(p.name(), field.name()));
    let data: Vec<_> = columns.iter().filter(is_data).cloned().collect();
    check_partitioning(&data, &partitions)?;
    data.iter().filter(|_| !declared.is_empty()).try_for_each(|field| format.check_holds(field))?;
    let names = partitions.iter().map(|field| field.name().clone()).collect();
    Ok((Arc::new(Schema::new([data, partitions].concat())), names))
}

fn check_partitioning(data: &[FieldRef], partitions: &[FieldRef]) -> Result<()> {
    if let Some(field) = partitions.iter().find(|field| field.data_type().is_nested()) {
        let message =
            format!("`{}` is an array, map or struct, and cannot name a folder.", field.name());
        return Err(Error::invalid("INVALID_PARTITION_COLUMN_DATA_TYPE", message));
    }
    if data.is_empty() {
        let message = "Every column is a partition column. Leave at least one for the files.";
        return Err(Error::invalid("ALL_PARTITION_COLUMNS_NOT_ALLOWED", message));
    }
    Ok(())
}

fn undefined(name: &str, columns: &Fields) -> Error {
    let names = columns.iter().map(|field| field.name()).join("`, `");
    let message = format!("The partition column `{name}` is not one of `{names}`.");
    Error::invalid("COLUMN_NOT_DEFINED_IN_TABLE", message)
}

pub fn check_distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let Some(name) = names.into_iter().duplicates_by(|name| name.to_lowercase()).next() else {
        return Ok(());
    };
    let message = format!("There are two columns named `{name}`, if case is ignored. Rename one.");
    Err(Error::invalid("COLUMN_ALREADY_EXISTS", message))
}

/// New columns go after those that the files hold, and before the partition columns.
pub fn add_columns(
    kind: FileKind,
    files: &mut TableDefinition,
    columns: &[NewColumn],
    cx: CommandContext<'_>,
) -> Result<()> {
    if kind == FileKind::Text(TextKind::Csv) {
        return Err(Error::refused(
            "ADD COLUMNS on a csv table",
            "Copy it to a new table with the column",
        ));
    }
    let format = FileFormat::new(kind, &files.options, cx)?;
    let mut fields =
        schema::from_json(files.schema.as_deref().unwrap_or_default())?.fields.to_vec();
    let partitions = fields.split_off(fields.len().saturating_sub(files.partition_columns.len()));
    for NewColumn { parent, field, position } in columns {
        if !parent.is_empty() || *position != ColumnPosition::Last || !field.is_nullable() {
            let what =
                format!("Adding a nested, placed or NOT NULL column to a {} table", kind.name());
            return Err(Error::refused(&what, "Add a plain column at the end"));
        }
        format.check_holds(field)?;
        check_unfilled(field)?;
        fields.push(field.clone().into());
    }
    fields.extend(partitions);
    check_distinct(fields.iter().map(|field| field.name()))?;
    files.schema = Some(schema::to_json(&Schema::new(fields)));
    Ok(())
}
