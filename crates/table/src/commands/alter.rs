//! ALTER TABLE and COMMENT ON TABLE: commits that change only the metadata.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use bayou_log::Metadata;
use serde_json::{Value, json};

use crate::job::Job;
use crate::schema::{find, position, quoted};
use crate::{Engine, Error, Result, Table};

#[derive(Clone, Debug)]
pub struct NewColumn {
    /// The struct that takes the column; empty for the table itself. The way into an array is
    /// `element`, and into a map `key` or `value`.
    pub parent: Vec<String>,
    pub field: Field,
    pub position: Position,
}

#[derive(Clone, Debug)]
pub enum Position {
    First,
    After(String),
    Last,
}

pub async fn add_columns(table: &Table, columns: &[NewColumn], engine: Engine<'_>) -> Result<()> {
    let mut fields = table.snapshot.schema().fields().clone();
    let mut logged = Vec::new();
    for column in columns {
        if !column.field.is_nullable() || has_required_field(column.field.data_type()) {
            let name = column.field.name();
            let message = format!("`{name}` cannot be added as NOT NULL: existing rows lack it.");
            return Err(Error::invalid("DELTA_OPERATION_NOT_ALLOWED", message));
        }
        fields = add_field(&fields, &column.parent, column)?;
        logged.push(describe(column)?);
    }
    let metadata = table.snapshot.metadata().with_schema(&Schema::new(fields));
    commit(table, metadata, "ADD COLUMNS", vec![("columns", json!(logged).to_string())], engine)
        .await
}

pub async fn set_properties(
    table: &Table,
    properties: &[(String, String)],
    engine: Engine<'_>,
) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    for (key, value) in properties {
        if key == "comment" {
            metadata.description = Some(value.clone());
        } else {
            metadata.configuration.retain(|old, _| !same_property(old, key));
            metadata.configuration.insert(key.clone(), value.clone());
        }
    }
    let logged = json!(properties.iter().cloned().collect::<BTreeMap<_, _>>()).to_string();
    commit(table, metadata, "SET TBLPROPERTIES", vec![("properties", logged)], engine).await
}

/// A key that is not set is passed over, as in Spark 4.
pub async fn unset_properties(table: &Table, keys: &[String], engine: Engine<'_>) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    metadata.configuration.retain(|old, _| !keys.iter().any(|key| same_property(old, key)));
    metadata.description.take_if(|_| keys.iter().any(|key| key == "comment"));
    let parameters = vec![("properties", json!(keys).to_string()), ("ifExists", "true".into())];
    commit(table, metadata, "UNSET TBLPROPERTIES", parameters, engine).await
}

pub async fn set_comment(table: &Table, comment: Option<String>, engine: Engine<'_>) -> Result<()> {
    match comment {
        Some(comment) => set_properties(table, &[("comment".into(), comment)], engine).await,
        None => unset_properties(table, &["comment".into()], engine).await,
    }
}

async fn commit(
    table: &Table,
    metadata: Metadata,
    operation: &str,
    parameters: Vec<(&'static str, String)>,
    engine: Engine<'_>,
) -> Result<()> {
    let mut job = Job::begin(table, engine)?;
    job.update_metadata(metadata)?;
    job.commit(
        operation,
        parameters.into_iter().map(|(key, value)| (key, value.into())).collect(),
        vec![],
        vec![],
    )
    .await
}

/// Delta's own properties ignore case; the user's do not.
fn same_property(a: &str, b: &str) -> bool {
    a == b || (a.eq_ignore_ascii_case(b) && a.to_ascii_lowercase().starts_with("delta."))
}

fn has_required_field(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    fields.iter().any(|field| !field.is_nullable() || has_required_field(field.data_type()))
}

fn add_field(fields: &Fields, parent: &[String], column: &NewColumn) -> Result<Fields> {
    let missing = |name: &str| {
        let message = format!("There is no field `{name}` among {}.", quoted(fields));
        Error::invalid("FIELD_NOT_FOUND", message)
    };
    let mut changed: Vec<FieldRef> = fields.to_vec();
    if let [name, rest @ ..] = parent {
        let (index, field) = find(fields, name).ok_or_else(|| missing(name))?;
        changed[index] = add_within(field, rest, column)?;
        return Ok(changed.into());
    }
    if position(fields, column.field.name()).is_some() {
        let message = format!("`{}` is already one of {}.", column.field.name(), quoted(fields));
        return Err(Error::invalid("FIELD_ALREADY_EXISTS", message));
    }
    let index = match &column.position {
        Position::First => 0,
        Position::After(name) => position(fields, name).ok_or_else(|| missing(name))? + 1,
        Position::Last => fields.len(),
    };
    changed.insert(index, column.field.clone().into());
    Ok(changed.into())
}

fn add_within(field: &Field, parent: &[String], column: &NewColumn) -> Result<FieldRef> {
    let data_type = match (field.data_type(), parent) {
        (DataType::Struct(fields), _) => DataType::Struct(add_field(fields, parent, column)?),
        (DataType::List(item), [step, rest @ ..]) if step.eq_ignore_ascii_case("element") => {
            DataType::List(add_within(item, rest, column)?)
        }
        (DataType::Map(entries, sorted), [_, ..]) => {
            DataType::Map(add_within(entries, parent, column)?, *sorted)
        }
        _ => {
            let message = format!(
                "`{}` is not a struct, so it cannot take `{}`. The way into an array is \
                 `element`, and into a map `key` or `value`.",
                column.parent.join("."),
                column.field.name()
            );
            return Err(Error::invalid("DELTA_ADD_COLUMN_PARENT_NOT_STRUCT", message));
        }
    };
    Ok(field.clone().with_data_type(data_type).into())
}

/// The column as the history shows it.
fn describe(column: &NewColumn) -> Result<Value> {
    let name = [column.parent.as_slice(), std::slice::from_ref(column.field.name())].concat();
    let schema = Schema::new(vec![column.field.clone().with_name(name.join("."))]);
    let schema: Value = serde_json::from_str(&bayou_log::schema::to_json(&schema))?;
    let field = schema.pointer("/fields/0");
    Ok(match &column.position {
        Position::First => json!({"column": field, "position": "FIRST"}),
        Position::After(name) => json!({"column": field, "position": format!("AFTER {name}")}),
        Position::Last => json!({"column": field}),
    })
}
