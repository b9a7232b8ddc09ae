//! The `DeltaTable` calls that answer with nothing.

use arrow::datatypes::Field;
use bayou_spark::parse_name;
use bayou_spark::plan::{Alteration, Command, CreateMode, CreateTable, Template};
use bayou_types::schema::{field_metadata, with_field_metadata};
use prost_types::Any;

use super::messages::{
    CloneTable, Column, CommandKind as Kind, Create, CreateMode as Mode, DeltaCommand, Table,
};
use super::{as_of, name_of, name_or_path, unpack};
use crate::command::names;
use crate::error::{malformed, required};
use crate::relation::read::{path_name, properties};
use crate::{Error, Result, types};

pub fn command(extension: &Any) -> Result<Command> {
    let command: DeltaCommand = unpack(extension, "delta.connect.DeltaCommand")?;
    match required(&command.kind, "Delta command")? {
        Kind::Create(request) => create(request),
        Kind::Clone(request) => clone(request),
        Kind::Vacuum(vacuum) => Ok(Command::Vacuum {
            table: name_of(&vacuum.table)?,
            retain_hours: vacuum.retention_hours,
            dry_run: false,
            lite: false,
        }),
        Kind::Generate(generate) => {
            Ok(Command::Generate { table: name_of(&generate.table)?, mode: generate.mode.clone() })
        }
        Kind::UpgradeProtocol(upgrade) => {
            let versions = vec![
                ("delta.minReaderVersion".to_owned(), upgrade.reader_version.to_string()),
                ("delta.minWriterVersion".to_owned(), upgrade.writer_version.to_string()),
            ];
            alter(&upgrade.table, Alteration::SetProperties(versions))
        }
        Kind::AddFeature(feature) => {
            let property = (format!("delta.feature.{}", feature.name), "supported".to_owned());
            alter(&feature.table, Alteration::SetProperties(vec![property]))
        }
        Kind::DropFeature(feature) => {
            let (name, truncate_history) = (feature.name.clone(), feature.truncate_history);
            alter(&feature.table, Alteration::DropFeature { name, truncate_history })
        }
    }
}

fn alter(table: &Option<Table>, change: Alteration) -> Result<Command> {
    Ok(Command::Alter { name: name_of(table)?, view: false, change })
}

fn clone(request: &CloneTable) -> Result<Command> {
    let template = Template::Clone {
        source: name_of(&request.table)?,
        as_of: as_of(request.version.map(i64::from), request.timestamp.clone()),
        deep: !request.is_shallow,
    };
    Ok(Command::CreateTable(CreateTable {
        name: name_or_path(&request.target)?,
        mode: if request.replace { CreateMode::OrReplace } else { CreateMode::Create },
        properties: properties(&request.properties),
        template: Some(template),
        ..CreateTable::default()
    }))
}

fn create(request: &Create) -> Result<Command> {
    let name = match (&request.name, &request.location) {
        (Some(name), _) => parse_name(name)?,
        (None, Some(location)) => path_name("delta", location)?,
        (None, None) => {
            let message = "The table has no name and no place. Call tableName or location.";
            return Err(Error::invalid(
                "DELTA_CREATE_TABLE_MISSING_TABLE_NAME_OR_LOCATION",
                message,
            ));
        }
    };
    Ok(Command::CreateTable(CreateTable {
        name,
        mode: match request.mode() {
            Mode::Unspecified => return Err(malformed("the table builder has no mode")),
            Mode::Create => CreateMode::Create,
            Mode::IfNotExists => CreateMode::IfNotExists,
            Mode::Replace => CreateMode::Replace,
            Mode::OrReplace => CreateMode::OrReplace,
        },
        columns: request.columns.iter().map(field).collect::<Result<_>>()?,
        format: Some("delta".to_owned()),
        partitioned_by: request.partitioning_columns.clone(),
        clustered_by: names(&request.clustering_columns)?,
        location: request.location.clone(),
        comment: request.comment.clone(),
        properties: properties(&request.properties),
        ..CreateTable::default()
    }))
}

fn field(column: &Column) -> Result<Field> {
    let field = types::column_of(&column.name, required(&column.data_type, "type")?)?;
    let mut metadata = field_metadata(&field);
    let mut note = |key: &str, value| metadata.insert(key.to_owned(), value);
    if let Some(comment) = &column.comment {
        note("comment", comment.as_str().into());
    }
    if let Some(expression) = &column.generated_always_as {
        note("delta.generationExpression", expression.as_str().into());
    }
    if let Some(identity) = &column.identity {
        note("delta.identity.start", identity.start.into());
        note("delta.identity.step", identity.step.into());
        note("delta.identity.allowExplicitInsert", identity.allow_explicit_insert.into());
    }
    Ok(with_field_metadata(&field, metadata).with_nullable(column.nullable))
}
