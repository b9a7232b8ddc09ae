//! `DataFrame.write` and `DataFrame.writeTo`.

use std::collections::HashMap;

use bayou_spark::plan::{
    Command, CreateMode, CreateTable, Expr, Insert, InsertColumns, InsertMode, Partitions,
    Properties, Query, Save, SaveMode, WriteHints,
};
use bayou_spark::{parse_column_name, parse_name};
use bayou_types::Name;

use crate::error::{malformed, required};
use crate::proto::relation::RelType;
use crate::proto::write_operation::save_table::TableSaveMethod;
use crate::proto::write_operation::{SaveMode as Mode, SaveType};
use crate::proto::write_operation_v2::Mode as ModeV2;
use crate::relation::read::{properties, take, two_paths};
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub fn write(&mut self, write: &proto::WriteOperation) -> Result<Command> {
        if write.bucket_by.is_some() || !write.sort_column_names.is_empty() {
            return Err(Error::lacking("Writing with bucketBy or sortBy"));
        }
        let mut save = Save {
            source: self.query(required(&write.input, "input")?)?,
            table: None,
            mode: match write.mode() {
                Mode::Unspecified | Mode::ErrorIfExists => SaveMode::ErrorIfExists,
                Mode::Ignore => SaveMode::Ignore,
                Mode::Append => SaveMode::Append,
                Mode::Overwrite => SaveMode::Overwrite,
            },
            format: write.source.clone(),
            options: options(&write.options, write.with_schema_evolution),
            hints: self.hints(&write.input),
            partitioned_by: write.partitioning_columns.clone(),
            clustered_by: names(&write.clustering_columns)?,
        };
        match &write.save_type {
            None => {}
            Some(SaveType::Path(path)) => {
                if take(&mut save.options, "path").is_some() {
                    return Err(two_paths("save"));
                }
                save.options.push(("path".to_owned(), path.clone()));
            }
            Some(SaveType::Table(table)) => {
                let name = parse_name(&table.table_name)?;
                if table.save_method() == TableSaveMethod::InsertInto {
                    return insert_into(name, save);
                }
                save.table = Some(name);
            }
        }
        Ok(Command::Save(save))
    }

    pub fn write_to(&mut self, write: &proto::WriteOperationV2) -> Result<Command> {
        let name = parse_name(&write.table_name)?;
        let source = self.query(required(&write.input, "input")?)?;
        let (mut options, hints) =
            (options(&write.options, write.with_schema_evolution), self.hints(&write.input));
        let mode = match write.mode() {
            ModeV2::Unspecified => return Err(malformed("writeTo has no mode")),
            ModeV2::Create => return self.create_as(write, name, CreateMode::Create, source),
            ModeV2::Replace => return self.create_as(write, name, CreateMode::Replace, source),
            ModeV2::CreateOrReplace => {
                return self.create_as(write, name, CreateMode::OrReplace, source);
            }
            ModeV2::Append => InsertMode::Append,
            ModeV2::Overwrite => InsertMode::ReplaceWhere(
                self.expr(required(&write.overwrite_condition, "condition")?)?,
            ),
            ModeV2::OverwritePartitions => {
                options.push(("partitionOverwriteMode".to_owned(), "dynamic".to_owned()));
                InsertMode::Overwrite
            }
        };
        let (columns, partition) = (InsertColumns::ByNameThroughout, Vec::new());
        Ok(Command::Insert(Insert {
            table: name,
            options,
            hints,
            mode,
            partition,
            columns,
            source,
        }))
    }

    fn create_as(
        &mut self,
        write: &proto::WriteOperationV2,
        name: Name,
        mode: CreateMode,
        source: Query,
    ) -> Result<Command> {
        let (options, hints) = (properties(&write.options), self.hints(&write.input));
        let partition = |column| match self.expr(column)? {
            Expr::Column { name, .. } if name.0.len() == 1 => Ok(name.last().to_owned()),
            other => Err(Error::lacking(format_args!("Partitioning by {other}"))),
        };
        let mut table_properties = properties(&write.table_properties);
        Ok(Command::CreateTable(CreateTable {
            name,
            mode,
            format: write.provider.clone(),
            options,
            hints,
            partitioned_by: write
                .partitioning_columns
                .iter()
                .map(partition)
                .collect::<Result<_>>()?,
            clustered_by: names(&write.clustering_columns)?,
            location: take(&mut table_properties, "location"),
            properties: table_properties,
            query: Some(source),
            ..CreateTable::default()
        }))
    }
}

fn insert_into(table: Name, save: Save) -> Result<Command> {
    if !save.partitioned_by.is_empty() || !save.clustered_by.is_empty() {
        let message = "insertInto keeps the table's layout. Leave partitionBy and clusterBy out.";
        return Err(Error::invalid("INVALID_STATEMENT_OR_CLAUSE", message));
    }
    Ok(Command::Insert(Insert {
        table,
        options: save.options,
        hints: save.hints,
        mode: match save.mode {
            SaveMode::Overwrite => InsertMode::Overwrite,
            _ => InsertMode::Append,
        },
        partition: Vec::new(),
        columns: InsertColumns::ByPosition,
        source: save.source,
    }))
}

impl Translator<'_> {
    fn hints(&self, input: &Option<proto::Relation>) -> WriteHints {
        WriteHints {
            partitions: input.as_ref().and_then(|input| self.partitions(input)),
            loader: None,
        }
    }

    /// A query has no use for a count of partitions, but scripts expect as many files.
    pub fn partitions(&self, mut relation: &proto::Relation) -> Option<Partitions> {
        let count = |asked: i32| asked.max(1) as usize;
        loop {
            let input = match relation.rel_type.as_ref()? {
                RelType::Repartition(it) if it.shuffle() => {
                    return Some(Partitions::RoundRobin(count(it.num_partitions)));
                }
                RelType::Repartition(it) => {
                    return Some(Partitions::AtMost(count(it.num_partitions)));
                }
                RelType::RepartitionByExpression(it) => {
                    return it.num_partitions.map(count).map(Partitions::AtMost);
                }
                RelType::CachedRemoteRelation(it) => {
                    return self.client.frames.get(&it.relation_id).ok()?.partitions;
                }
                RelType::Sort(it) if !it.is_global() => &it.input,
                RelType::Project(it) => &it.input,
                RelType::Filter(it) => &it.input,
                RelType::WithColumns(it) => &it.input,
                RelType::WithColumnsRenamed(it) => &it.input,
                RelType::Drop(it) => &it.input,
                _ => return None,
            };
            relation = input.as_deref()?;
        }
    }
}

pub fn names(columns: &[String]) -> Result<Vec<Name>> {
    columns.iter().map(|text| parse_column_name(text)).collect()
}

fn options(given: &HashMap<String, String>, evolves: bool) -> Properties {
    let mut options = properties(given);
    options.extend(evolves.then(|| ("mergeSchema".to_owned(), "true".to_owned())));
    options
}
