//! ALTER TABLE, ALTER VIEW and COMMENT ON TABLE. A Delta table's changes go to its log, and any
//! other's to the catalog.

use arrow::datatypes::Schema;
use bayou_spark::plan::{Alteration, ColumnChange, ColumnPosition, Constraint, NewColumn};
use bayou_table::{Dialect, Position, Table};
use bayou_types::{ColumnPath, Name, schema};

use super::delta_only;
use crate::catalog::{Contents, Entry, Files, Storage, TableEntry};
use crate::formats::{FileFormat, FileKind};
use crate::lookup::Object;
use crate::scope::Scope;
use crate::source::{check_distinct, check_unfilled};
use crate::{Error, Result};

pub async fn comment(scope: &Scope<'_>, name: &Name, comment: Option<&String>) -> Result<()> {
    let key = "comment".to_owned();
    let change = match comment {
        Some(comment) => Alteration::SetProperties(vec![(key, comment.clone())]),
        None => Alteration::UnsetProperties { keys: vec![key], if_exists: true },
    };
    alter(scope, name, false, &change).await
}

pub async fn alter(scope: &Scope<'_>, name: &Name, view: bool, change: &Alteration) -> Result<()> {
    if scope.temporary(name).is_some() {
        let message = format!("{} is a temporary view. Replace it instead.", name.quoted());
        return Err(Error::invalid("EXPECT_PERMANENT_VIEW_NOT_TEMP", message));
    }
    if !view {
        let source = scope.table(name, "ALTER TABLE").await?;
        if source.storage == Storage::Delta {
            return alter_delta(scope, &source.delta(scope).await?, change).await;
        }
    } else if let Object::Table(source) = scope.object(name).await? {
        let message = format!("{} is a table. Use ALTER TABLE.", source.name.quoted());
        return Err(Error::invalid("EXPECT_VIEW_NOT_TABLE.USE_ALTER_TABLE", message));
    }
    let key = scope.key(name)?;
    let edit = |catalog: &mut Contents| {
        let entry = catalog.entries_mut(&key).ok().and_then(|entries| entries.get_mut(&key.name));
        alter_entry(scope, entry.ok_or_else(|| key.not_found())?, change)
    };
    scope.warehouse.catalog.change(edit).await
}

async fn alter_delta(scope: &Scope<'_>, table: &Table, change: &Alteration) -> Result<()> {
    let engine = scope.engine();
    Ok(match change {
        Alteration::AddColumns(columns) => {
            let columns: Vec<_> = columns.iter().map(new_column).collect();
            bayou_table::add_columns(table, &columns, engine).await
        }
        Alteration::SetProperties(pairs) => bayou_table::set_properties(table, pairs, engine).await,
        Alteration::UnsetProperties { keys, .. } => {
            bayou_table::unset_properties(table, keys, engine).await
        }
        Alteration::RenameColumn { column, name } => {
            bayou_table::rename_column(table, &column.0, name, engine).await
        }
        Alteration::DropColumns { columns, if_exists } => {
            bayou_table::drop_columns(table, &paths(columns), *if_exists, engine).await
        }
        Alteration::ChangeColumns(changes) => {
            let changes: Vec<_> = changes.iter().map(column_change).collect();
            bayou_table::change_columns(table, &changes, engine).await
        }
        Alteration::AddConstraint(Constraint { name, condition }) => {
            bayou_table::add_constraint(table, name, &scope.parse(condition)?, engine).await
        }
        Alteration::DropConstraint { name, if_exists } => {
            bayou_table::drop_constraint(table, name, *if_exists, engine).await
        }
        Alteration::ClusterBy(columns) => {
            bayou_table::cluster_by(table, &paths(columns), engine).await
        }
        Alteration::DropFeature { name, truncate_history } => {
            bayou_table::drop_feature(table, name, *truncate_history, engine).await
        }
    }?)
}

pub fn paths(names: &[Name]) -> Vec<ColumnPath> {
    names.iter().map(|name| name.0.clone()).collect()
}

fn position(position: &ColumnPosition) -> Position {
    match position {
        ColumnPosition::First => Position::First,
        ColumnPosition::After(name) => Position::After(name.clone()),
        ColumnPosition::Last => Position::Last,
    }
}

fn new_column(column: &NewColumn) -> bayou_table::NewColumn {
    let (parent, field) = (column.parent.clone(), column.field.clone());
    bayou_table::NewColumn { parent, field, position: position(&column.position) }
}

fn column_change(
    (column, change): &(Name, ColumnChange),
) -> (ColumnPath, bayou_table::ColumnChange) {
    use bayou_table::ColumnChange as Change;
    let change = match change.clone() {
        ColumnChange::Type(field) => Change::Type(field),
        ColumnChange::Comment(comment) => Change::Comment(comment),
        ColumnChange::Nullable(nullable) => Change::Nullable(nullable),
        ColumnChange::Position(to) => Change::Position(position(&to)),
        ColumnChange::Default(text) => Change::Default(text),
        ColumnChange::SyncIdentity => Change::SyncIdentity,
    };
    (column.0.clone(), change)
}

fn alter_entry(scope: &Scope, entry: &mut Entry, change: &Alteration) -> Result<()> {
    let notes = match (entry, change) {
        (Entry::Table(TableEntry { storage: Storage::Files(files), .. }), change) => {
            if let Alteration::AddColumns(columns) = change {
                return add_columns(scope, files, columns);
            }
            &mut files.notes
        }
        (Entry::View(view), _) => &mut view.notes,
        (Entry::Table(_), _) => {
            let message = "The table became a Delta table meanwhile. Run the statement again.";
            return Err(Error::conflict("DELTA_METADATA_CHANGED", message));
        }
    };
    match change {
        Alteration::SetProperties(pairs) => notes.set(pairs),
        Alteration::UnsetProperties { keys, .. } => notes.unset(keys),
        Alteration::AddColumns(_) => {
            return Err(Error::refused("ADD COLUMNS on a view", "Replace it"));
        }
        _ => return Err(delta_only("This kind of ALTER TABLE")),
    }
    Ok(())
}

/// New columns go after those that the files hold, and before the partition columns.
fn add_columns(scope: &Scope, files: &mut Files, columns: &[NewColumn]) -> Result<()> {
    if files.format == FileKind::Csv {
        return Err(Error::refused(
            "ADD COLUMNS on a csv table",
            "Copy it to a new table with the column",
        ));
    }
    let format = FileFormat::new(files.format, &files.options, scope)?;
    let mut fields =
        schema::from_json(files.schema.as_deref().unwrap_or_default())?.fields.to_vec();
    let partitions = fields.split_off(fields.len().saturating_sub(files.partition_columns.len()));
    for NewColumn { parent, field, position } in columns {
        if !parent.is_empty() || *position != ColumnPosition::Last || !field.is_nullable() {
            let what = format!(
                "Adding a nested, placed or NOT NULL column to a {} table",
                files.format.name()
            );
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
