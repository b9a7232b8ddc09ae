//! The `DeltaTable` calls that answer with nothing.

use arrow::datatypes::Field;
use bayou_spark::parse_name;
use bayou_spark::plan::{Alteration, AsOf, Command, CreateMode, CreateTable, Expr, Template};
use bayou_types::schema::{field_metadata, with_field_metadata};
use prost_types::Any;

use super::{name_of, name_or_path, unpack};
use crate::command::names;
use crate::error::{malformed, required};
use crate::protocol::delta::connect::clone_table::VersionOrTimestamp;
use crate::protocol::delta::connect::create_delta_table::{Column, Mode};
use crate::protocol::delta::connect::delta_command::CommandType as Kind;
use crate::protocol::delta::connect::{CloneTable, CreateDeltaTable, DeltaCommand, DeltaTable};
use crate::relation::read::{path_name, properties};
use crate::{Error, Result, types};

pub fn command(extension: &Any) -> Result<Command> {
    let command: DeltaCommand = unpack(extension, "delta.connect.DeltaCommand")?;
    match required(&command.command_type, "Delta command")? {
        Kind::CreateDeltaTable(request) => create(request),
        Kind::CloneTable(request) => clone(request),
        Kind::VacuumTable(vacuum) => Ok(Command::Vacuum {
            table: name_of(&vacuum.table)?,
            retain_hours: vacuum.retention_hours,
            dry_run: false,
            lite: false,
        }),
        Kind::Generate(generate) => {
            Ok(Command::Generate { table: name_of(&generate.table)?, mode: generate.mode.clone() })
        }
        Kind::UpgradeTableProtocol(upgrade) => {
            let versions = vec![
                ("delta.minReaderVersion".to_owned(), upgrade.reader_version.to_string()),
                ("delta.minWriterVersion".to_owned(), upgrade.writer_version.to_string()),
            ];
            alter(&upgrade.table, Alteration::SetProperties(versions))
        }
        Kind::AddFeatureSupport(feature) => {
            let property =
                (format!("delta.feature.{}", feature.feature_name), "supported".to_owned());
            alter(&feature.table, Alteration::SetProperties(vec![property]))
        }
        Kind::DropFeatureSupport(feature) => {
            let (name, truncate_history) =
                (feature.feature_name.clone(), feature.truncate_history());
            alter(&feature.table, Alteration::DropFeature { name, truncate_history })
        }
    }
}

fn alter(table: &Option<DeltaTable>, change: Alteration) -> Result<Command> {
    Ok(Command::Alter { name: name_of(table)?, view: false, change })
}

fn clone(request: &CloneTable) -> Result<Command> {
    let template = Template::Clone {
        source: name_of(&request.table)?,
        as_of: request.version_or_timestamp.as_ref().map(|given| match given {
            VersionOrTimestamp::Version(version) => AsOf::Version(i64::from(*version)),
            VersionOrTimestamp::Timestamp(text) => AsOf::Timestamp(Expr::string(text)),
        }),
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

fn create(request: &CreateDeltaTable) -> Result<Command> {
    let name = match (&request.table_name, &request.location) {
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
            Mode::CreateIfNotExists => CreateMode::IfNotExists,
            Mode::Replace => CreateMode::Replace,
            Mode::CreateOrReplace => CreateMode::OrReplace,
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
    if let Some(identity) = &column.identity_info {
        note("delta.identity.start", identity.start.into());
        note("delta.identity.step", identity.step.into());
        note("delta.identity.allowExplicitInsert", identity.allow_explicit_insert.into());
    }
    Ok(with_field_metadata(&field, metadata).with_nullable(column.nullable))
}
