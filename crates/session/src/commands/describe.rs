//! DESCRIBE, and the other statements that tell of one table.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_sources::{Origin, SourceTable};
use bayou_spark::plan::Query;
use bayou_spark::{parse_type, types};
use bayou_storage::{redacted, shown_properties};
use bayou_table::{Notes, TableDefinition};
use bayou_types::schema::{METADATA_KEY, from_json, tree_string};
use bayou_types::{Name, same_name};
use itertools::Itertools;

use crate::lookup::Object;
use crate::rows::text_rows;
use crate::scope::{Scope, result_schema};
use crate::view::View;
use crate::{Error, ErrorKind, Result};

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];
const STATISTICS: [&str; 7] =
    ["min", "max", "num_nulls", "distinct_count", "avg_col_len", "max_col_len", "histogram"];

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub data_type: String,
    pub nullable: bool,
    kind: DataType,
    /// With the lengths of CHAR and VARCHAR.
    declared_type: String,
    pub comment: Option<String>,
    default: Option<String>,
}

/// What there is to say of a table or a view, wherever that is kept.
pub struct Description {
    name: Name,
    is_delta: bool,
    pub columns: Vec<Column>,
    pub partition_columns: Vec<String>,
    pub notes: Notes,
    /// The rows under "Detailed Table Information". A temporary view has none.
    details: Vec<(&'static str, String)>,
}

impl Description {
    pub async fn of(scope: &Scope<'_>, name: &Name) -> Result<Self> {
        match scope.object(name).await? {
            Object::Table(source) => Self::of_table(scope, &source).await,
            Object::View(view) => Ok(Self::of_view(view)),
        }
    }

    pub async fn of_table(scope: &Scope<'_>, source: &SourceTable) -> Result<Self> {
        let TableDefinition { schema, partition_columns, notes, .. } =
            source.source.infer(source, &[], scope.cx()).await?;
        let mut columns = columns_of(&from_json(&schema.unwrap_or_default())?);
        let is_delta = source.is_delta();
        if !is_delta {
            columns
                .iter_mut()
                .for_each(|column| column.data_type.clone_from(&column.declared_type));
        }
        let details = match source.origin {
            Origin::Temporary => Vec::new(),
            _ => table_details(source, &notes),
        };
        Ok(Self { name: source.name.clone(), is_delta, columns, partition_columns, notes, details })
    }

    fn column(&self, name: &Name) -> Result<&Column> {
        let is_named = |found: &&Column| name.0.len() == 1 && same_name(&found.name, name.last());
        self.columns.iter().find(is_named).ok_or_else(|| {
            let names = self.columns.iter().map(|column| &column.name).join("`, `");
            let message = format!("{} is not one of the columns `{names}`.", name.quoted());
            Error::not_found("COLUMN_NOT_FOUND", message)
        })
    }

    fn of_view(view: View) -> Self {
        let is_temporary = view.is_temporary();
        let View { name, entry, .. } = view;
        let mut details = Vec::new();
        if !is_temporary {
            details = name_details(&name);
            details.push(("Type", "VIEW".into()));
            details.extend(note_details(&entry.notes));
            details.push(("View Text", entry.text));
        }
        let columns = entry.columns.into_iter().map(|column| Column {
            name: column.name,
            kind: parse_type(&column.data_type).unwrap_or(DataType::Null),
            declared_type: column.data_type.clone(),
            data_type: column.data_type,
            comment: column.comment,
            default: None,
            nullable: true,
        });
        let (columns, notes) = (columns.collect(), entry.notes);
        Self { name, is_delta: false, columns, partition_columns: Vec::new(), notes, details }
    }
}

fn columns_of(schema: &Schema) -> Vec<Column> {
    let column = |field: &Field| {
        let json = field.metadata().get(METADATA_KEY).and_then(|json| json.parse().ok());
        let json: serde_json::Value = json.unwrap_or_default();
        let note = |key| Some(json.get(key)?.as_str()?.to_owned());
        let data_type = types::name(field.data_type());
        let declared_type = note("__CHAR_VARCHAR_TYPE_STRING").unwrap_or_else(|| data_type.clone());
        let (comment, default) = (note("comment"), note("CURRENT_DEFAULT"));
        let (name, nullable) = (field.name().clone(), field.is_nullable());
        let kind = field.data_type().clone();
        Column { name, data_type, kind, declared_type, nullable, comment, default }
    };
    schema.fields().iter().map(|field| column(field)).collect()
}

fn table_details(source: &SourceTable, notes: &Notes) -> Vec<(&'static str, String)> {
    let mut details = match !source.is_delta() && source.is_listed() {
        true => name_details(&source.name),
        false => vec![("Name", source.name.to_string())],
    };
    let is_managed = matches!(source.origin, Origin::Managed);
    details.push(("Type", if is_managed { "MANAGED" } else { "EXTERNAL" }.into()));
    details.extend(source.location.iter().map(|it| ("Location", it.to_string())));
    details.push(("Provider", source.source.name().into()));
    details.extend(note_details(notes));
    let options = &source.definition.options;
    if !options.is_empty() {
        details.push(("Storage Properties", listed(options.iter().map(|(k, v)| (k, v)))));
    }
    details
}

fn name_details(name: &Name) -> Vec<(&'static str, String)> {
    ["Catalog", "Database", "Table"].into_iter().zip(name.0.iter().cloned()).collect()
}

fn note_details(notes: &Notes) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let properties = (!notes.properties.is_empty()).then(|| listed(notes.properties.iter()));
    let comment = notes.comment.clone().map(|comment| ("Comment", comment));
    comment.into_iter().chain(properties.map(|properties| ("Table Properties", properties)))
}

fn listed<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    format!("[{}]", pairs.map(|(key, value)| format!("{key}={}", redacted(key, value))).join(","))
}

fn row(column: &Column) -> [Option<String>; 3] {
    [Some(column.name.clone()), Some(column.data_type.clone()), column.comment.clone()]
}

pub async fn table(scope: &Scope<'_>, name: &Name, extended: bool) -> Result<RecordBatch> {
    let Description { columns, partition_columns, details, .. } =
        Description::of(scope, name).await?;
    let texts = |cells: [&str; 3]| cells.map(|cell| Some(cell.to_owned()));
    let mut rows: Vec<_> = columns.iter().map(row).collect();
    if !partition_columns.is_empty() {
        rows.push(texts(["# Partition Information", "", ""]));
        rows.push(texts(["# col_name", "data_type", "comment"]));
        let find = |name: &String| columns.iter().find(|column| same_name(&column.name, name));
        rows.extend(partition_columns.iter().filter_map(find).map(row));
    }
    if extended && !details.is_empty() {
        rows.extend([texts(["", "", ""]), texts(["# Detailed Table Information", "", ""])]);
        rows.extend(details.iter().map(|(name, value)| texts([name, value, ""])));
        let default = |c: &Column| Some(texts([&c.name, &c.data_type, c.default.as_ref()?]));
        let defaults = columns.iter().filter_map(default).collect_vec();
        if !defaults.is_empty() {
            rows.extend([texts(["", "", ""]), texts(["# Column Default Values", "", ""])]);
            rows.extend(defaults);
        }
    }
    text_rows(COLUMNS, rows)
}

/// The text of SHOW TABLE EXTENDED. Tools find a table's kind, format and columns in it.
pub async fn information(scope: &Scope<'_>, name: &Name) -> Result<String> {
    let object = scope.object(name).await?;
    let mut lines = match object.name().0.as_slice() {
        [_, _, _] => name_details(object.name()),
        _ => vec![("Table", name.last().to_owned()), ("Type", "VIEW".to_owned())],
    };
    // One table whose files are gone must not hide the others.
    let (details, columns) = match (Description::of(scope, name).await, &object) {
        (Ok(it), _) => (it.details, it.columns),
        (Err(error), Object::Table(source)) if error.kind == ErrorKind::NotFound => {
            (table_details(source, &Notes::default()), Vec::new())
        }
        (Err(error), _) => return Err(error),
    };
    lines.extend(details.into_iter().filter(|(key, _)| *key != "Name"));
    let field = |it: &Column| Field::new(&it.name, it.kind.clone(), it.nullable);
    let schema = Schema::new(columns.iter().map(field).collect_vec());
    lines.push(("Schema", tree_string(&schema)));
    Ok(lines.iter().unique().map(|(key, value)| format!("{key}: {value}\n")).collect())
}

/// ANALYZE TABLE. Statistics come from the log and the files, so there are none to gather.
pub async fn analyze(scope: &Scope<'_>, table: &Name, columns: &[Name]) -> Result<()> {
    let description = Description::of(scope, table).await?;
    columns.iter().try_for_each(|column| description.column(column).map(drop))
}

pub async fn query(scope: &Scope<'_>, query: &Query) -> Result<RecordBatch> {
    let schema = result_schema(&scope.resolve(query).await?);
    text_rows(COLUMNS, columns_of(&schema).iter().map(row))
}

pub async fn column(
    scope: &Scope<'_>,
    table: &Name,
    column: &Name,
    extended: bool,
) -> Result<RecordBatch> {
    let description = Description::of(scope, table).await?;
    let (found, is_delta) = (description.column(column)?, description.is_delta);
    let comment = found.comment.as_deref().unwrap_or("NULL");
    let rows =
        [["col_name", column.last()], ["data_type", &found.declared_type], ["comment", comment]];
    let statistics = STATISTICS.iter().filter(|_| extended && !is_delta).map(|name| [name, "NULL"]);
    let rows = rows.into_iter().chain(statistics);
    text_rows(["info_name", "info_value"], rows.map(|row| row.map(str::to_owned)))
}

pub async fn column_names(scope: &Scope<'_>, table: &Name) -> Result<RecordBatch> {
    let columns = Description::of(scope, table).await?.columns;
    text_rows(["col_name"], columns.into_iter().map(|column| [column.name]))
}

pub async fn properties(
    scope: &Scope<'_>,
    table: &Name,
    key: Option<&String>,
) -> Result<RecordBatch> {
    let Description { name, mut notes, .. } = Description::of(scope, table).await?;
    notes.properties = shown_properties(&notes.properties);
    if let Some(key) = key {
        // Spark answers with this sentence as the value, and scripts look for it.
        let absent = || format!("Table {name} does not have property: {key}");
        let value = notes.properties.remove(key).unwrap_or_else(absent);
        notes.properties = [(key.clone(), value)].into();
    }
    text_rows(["key", "value"], notes.properties.into_iter().map(|(key, value)| [key, value]))
}
