//! ADD, ALTER, RENAME and DROP COLUMN.

use arrow::datatypes::{DataType, Field, Schema};
use bayou_log::Mapping;
use bayou_spark::plan::{ColumnChange, ColumnPosition, NewColumn};
use bayou_types::schema::{children, field_metadata, find, plain, position, with_field_metadata};
use bayou_types::{ColumnPath, Name, same_name};
use serde_json::{Value, json};

use super::constraints::{check_not_null, highest_identity};
use super::paths::{NO_COLUMN, NO_FIELD, check_free, edit, edit_field, place};
use crate::commands::definition::check_default;
use crate::job::Job;
use crate::write::{HIGH_WATER_MARK, dependent};
use crate::{CommandContext, Error, Result, Table};

/// Where Spark keeps the length of a CHAR or VARCHAR.
const RAW_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

pub async fn add_columns(
    table: &Table,
    columns: &[NewColumn],
    cx: CommandContext<'_>,
) -> Result<()> {
    let (mut fields, mut logged) = (table.snapshot.schema().fields().clone(), Vec::new());
    for NewColumn { parent, field, position } in columns {
        check_addable(field)?;
        fields =
            edit(&fields, parent, &mut |siblings| place(siblings, field.clone().into(), position))?;
        logged.push(describe(
            &[parent.as_slice(), std::slice::from_ref(field.name())].concat(),
            field,
            Some(position),
        )?);
    }
    let metadata = table.snapshot.metadata().with_schema(&Schema::new(fields));
    super::commit(
        table,
        metadata,
        "ADD COLUMNS",
        vec![("columns", json!(logged).to_string().into())],
        cx,
    )
    .await
}

pub async fn change_columns(
    table: &Table,
    changes: &[(Name, ColumnChange)],
    cx: CommandContext<'_>,
) -> Result<()> {
    let mut job = Job::begin(table, cx)?;
    let (mut fields, mut logged) = (job.shape.declared.fields().clone(), Vec::new());
    for (Name(path), change) in changes {
        let mark = match change {
            ColumnChange::Type(new) => check_retyped(&mut job, path, new).await.map(|()| None)?,
            ColumnChange::Nullable(false) => check_not_null(&mut job, path).await.map(|()| None)?,
            ColumnChange::SyncIdentity => highest_identity(&mut job, path).await?,
            _ => None,
        };
        if let (ColumnChange::Default(Some(text)), [name]) = (change, path.as_slice())
            && let Some((_, field)) = find(&fields, name)
        {
            check_default(field, text, cx).await?;
        }
        fields = edit_field(&fields, path, &mut |siblings, index| {
            let field = changed(&siblings.remove(index), change, mark, path.len() > 1)?;
            let position =
                if let ColumnChange::Position(position) = change { Some(position) } else { None };
            logged.push(describe(path, &field, position)?);
            match position {
                Some(position) => return place(siblings, field.into(), position),
                None => siblings.insert(index, field.into()),
            }
            Ok(())
        })?;
    }
    job.update_metadata(job.metadata.with_schema(&Schema::new(fields)))?;
    job.rules().await?;
    let text = |(key, value): (&String, &Value)| {
        value
            .as_str()
            .map_or_else(|| (key.clone(), value.to_string()), |text| (key.clone(), text.to_owned()))
    };
    let (operation, parameters) = match logged.as_slice() {
        [Value::Object(only)] => {
            let only: Vec<_> = only.iter().map(text).collect();
            (
                "CHANGE COLUMN",
                ["column", "position"]
                    .into_iter()
                    .zip(only)
                    .map(|(key, (_, value))| (key, value.into()))
                    .collect(),
            )
        }
        _ => ("CHANGE COLUMNS", vec![("columns", json!(logged).to_string().into())]),
    };
    job.commit(operation, parameters, vec![], vec![]).await
}

pub async fn rename_column(
    table: &Table,
    path: &[String],
    name: &str,
    cx: CommandContext<'_>,
) -> Result<()> {
    let mut job = mapped(table, "DELTA_UNSUPPORTED_RENAME_COLUMN", "RENAME", cx)?;
    let fields = edit_field(job.shape.declared.fields(), path, &mut |siblings, index| {
        let renamed = siblings.remove(index).as_ref().clone().with_name(name);
        check_free(siblings, name)?;
        siblings.insert(index, renamed.into());
        Ok(())
    })?;
    let mut metadata = job.metadata.with_schema(&Schema::new(fields));
    for column in &mut metadata.partition_columns {
        if matches!(path, [old] if same_name(old, column)) {
            *column = name.to_owned();
        }
    }
    job.update_metadata(metadata)?;
    check_rules_hold(&mut job, path).await?;
    let renamed =
        path.iter().rev().skip(1).rev().map(String::as_str).chain([name]).collect::<Vec<_>>();
    let parameters =
        vec![("oldColumnPath", path.join(".").into()), ("newColumnPath", renamed.join(".").into())];
    job.commit("RENAME COLUMN", parameters, vec![], vec![]).await
}

pub async fn drop_columns(
    table: &Table,
    paths: &[ColumnPath],
    if_exists: bool,
    cx: CommandContext<'_>,
) -> Result<()> {
    let mut job = mapped(table, "DELTA_UNSUPPORTED_DROP_COLUMN", "DROP", cx)?;
    for path in paths {
        if matches!(path.as_slice(), [name] if job.metadata.partition_columns.iter().any(|column| same_name(column, name)))
        {
            let message =
                format!("`{}` is a partition column, which cannot be dropped.", path.join("."));
            return Err(Error::invalid("DELTA_UNSUPPORTED_DROP_PARTITION_COLUMN", message));
        }
        let dropped = edit_field(job.shape.declared.fields(), path, &mut |siblings, index| {
            siblings.remove(index);
            let message = format!(
                "`{}` is the only field at its level, so it cannot be dropped.",
                path.join(".")
            );
            if siblings.is_empty() {
                Err(Error::invalid("DELTA_DROP_COLUMN_ON_SINGLE_FIELD_SCHEMA", message))
            } else {
                Ok(())
            }
        });
        match dropped {
            Err(error) if if_exists && [NO_COLUMN, NO_FIELD].contains(&&*error.class) => {}
            dropped => job.update_metadata(job.metadata.with_schema(&Schema::new(dropped?)))?,
        }
    }
    check_rules_hold(&mut job, &paths.concat()).await?;
    let names: Vec<_> = paths.iter().map(|path| path.join(".")).collect();
    job.commit("DROP COLUMNS", vec![("columns", json!(names).to_string().into())], vec![], vec![])
        .await
}

fn mapped<'a>(
    table: &Table,
    class: &'static str,
    verb: &str,
    cx: CommandContext<'a>,
) -> Result<Job<'a>> {
    if table.snapshot.metadata().mapping() == Mapping::None {
        let message = format!(
            "{verb} COLUMN needs column mapping, which older readers lack. Turn it on with \
             ALTER TABLE ... SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')."
        );
        return Err(Error::invalid(class, message));
    }
    Job::begin(table, cx)
}

fn check_addable(field: &Field) -> Result<()> {
    fn is_required(field: &Field) -> bool {
        let is_struct = matches!(field.data_type(), DataType::Struct(_))
            && !bayou_types::schema::is_variant(field.data_type());
        !field.is_nullable()
            || (is_struct && children(field.data_type()).iter().any(|field| is_required(field)))
    }
    let keys = field_metadata(field);
    let (class, how) =
        match keys.keys().find(|key| key.starts_with("delta.") || key.ends_with("_DEFAULT")) {
            Some(key) if key.ends_with("_DEFAULT") => (
                "WRONG_COLUMN_DEFAULTS_FOR_DELTA_ALTER_TABLE_ADD_COLUMN_NOT_SUPPORTED",
                "with a default",
            ),
            Some(_) => ("DELTA_OPERATION_NOT_ALLOWED", "as a generated column"),
            None if is_required(field) => ("DELTA_OPERATION_NOT_ALLOWED", "as NOT NULL"),
            None => return Ok(()),
        };
    Err(Error::invalid(
        class,
        format!("`{}` cannot be added {how}: existing rows have no value for it.", field.name()),
    ))
}

/// A rule that names a column which is gone no longer resolves.
async fn check_rules_hold(job: &mut Job<'_>, path: &[String]) -> Result<()> {
    let scope = job.shape.stored_bindings();
    for (_, text) in job.metadata.constraints() {
        job.cx
            .resolve(&job.cx.parse(&text)?, &scope)
            .await
            .map_err(|_| dependent(true, &path.join(".")))?;
    }
    job.rules().await.map(drop).map_err(|_| dependent(false, &path.join(".")))
}

/// A rule may mean something else once the type of a column that it reads has changed.
async fn check_retyped(job: &mut Job<'_>, path: &[String], new: &Field) -> Result<()> {
    let is_same = job.shape.locate(path).is_some_and(|(_, old)| *old == plain(new.data_type()));
    match path.first().and_then(|name| position(job.shape.plain.fields(), name)) {
        Some(column) if !is_same => job.rules().await?.check_unused(column, &path.join(".")),
        _ => Ok(()),
    }
}

fn changed(
    field: &Field,
    change: &ColumnChange,
    mark: Option<i64>,
    is_nested: bool,
) -> Result<Field> {
    let (mut field, mut keys) = (field.clone(), field_metadata(field));
    let mut set = |key: &str, value: Option<Value>| match value {
        Some(value) => keys.insert(key.to_owned(), value),
        None => keys.remove(key),
    };
    match change {
        ColumnChange::Type(new) => {
            let raw = field_metadata(new).remove(RAW_TYPE);
            check_retype(&field, new, set(RAW_TYPE, raw.clone()), raw)?;
            if !field.data_type().is_nested() {
                field.set_data_type(new.data_type().clone());
            }
        }
        ColumnChange::Comment(comment) => drop(set("comment", Some(comment.as_str().into()))),
        ColumnChange::Nullable(nullable) => field.set_nullable(*nullable),
        ColumnChange::Position(_) => {}
        ColumnChange::Default(_) if is_nested => {
            return Err(Error::invalid(
                "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                "Only a top-level column can have a default.",
            ));
        }
        ColumnChange::Default(text) => {
            drop(set("CURRENT_DEFAULT", text.as_deref().map(Value::from)))
        }
        ColumnChange::SyncIdentity => {
            drop(mark.map(|mark| set(HIGH_WATER_MARK, Some(mark.into()))))
        }
    }
    Ok(with_field_metadata(&field, keys))
}

/// The log decides which types widen. What it cannot see is the length of a string.
fn check_retype(
    old: &Field,
    new: &Field,
    old_raw: Option<Value>,
    new_raw: Option<Value>,
) -> Result<()> {
    let length = |raw: &Option<Value>| {
        raw.as_ref()?.as_str()?.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok()
    };
    let is_varchar =
        new_raw.as_ref().and_then(Value::as_str).is_some_and(|raw| raw.starts_with("varchar"));
    let holds_the_old = new_raw.is_none()
        || new_raw == old_raw
        || (is_varchar && length(&old_raw).is_some_and(|old| Some(old) <= length(&new_raw)));
    let (from, to) = (plain(old.data_type()), plain(new.data_type()));
    if holds_the_old && (from == to || from.is_null() || bayou_log::schema::can_widen(&from, &to)) {
        return Ok(());
    }
    let name = |field: &Field, raw: &Option<Value>| {
        raw.as_ref()
            .and_then(Value::as_str)
            .map_or_else(|| bayou_types::schema::type_name(field.data_type()), str::to_owned)
    };
    let message = format!(
        "`{}` cannot change from {} to {}. A type can only widen, and a nested one field by field.",
        old.name(),
        name(old, &old_raw),
        name(new, &new_raw)
    );
    Err(Error::invalid("NOT_SUPPORTED_CHANGE_COLUMN", message))
}

/// The column as the history shows it.
fn describe(path: &[String], field: &Field, position: Option<&ColumnPosition>) -> Result<Value> {
    let schema = Schema::new(vec![field.clone().with_name(path.join("."))]);
    let schema: Value = serde_json::from_str(&bayou_types::schema::to_json(&schema))?;
    let field = schema.pointer("/fields/0");
    Ok(match position {
        Some(ColumnPosition::First) => json!({"column": field, "position": "FIRST"}),
        Some(ColumnPosition::After(name)) => {
            json!({"column": field, "position": format!("AFTER {name}")})
        }
        _ => json!({"column": field}),
    })
}
