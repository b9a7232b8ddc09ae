//! Delta Connect: what `delta.tables.DeltaTable` sends, as extensions of Spark's messages.
//!
//! Each call becomes the command that its SQL parses to. Those that answer with rows, such as
//! MERGE, arrive as relations. They run only at the root of a plan that is being executed.

mod change;
mod command;

use std::sync::Arc;

use arrow::array::{BooleanArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_spark::plan::{AsOf, Command, Expr, Node, Read, ReadOptions, Report};
use bayou_spark::{parse_expr, parse_name};
use bayou_types::Name;
use bytes::Bytes;
use prost::Message;
use prost_types::Any;

use crate::command::names;
use crate::error::required;
use crate::proto::relation::RelType;
use crate::protocol::delta::connect::convert_to_delta::PartitionSchema;
use crate::protocol::delta::connect::delta_relation::RelationType as Kind;
use crate::protocol::delta::connect::delta_table::AccessType;
use crate::protocol::delta::connect::restore_table::VersionOrTimestamp;
use crate::protocol::delta::connect::{ConvertToDelta, DeltaRelation, DeltaTable, OptimizeTable};
use crate::relation::local;
use crate::relation::read::path_name;
use crate::translate::{Action, Translator};
use crate::transport::decode;
use crate::{Error, Result, proto, types};

pub use self::command::command;

impl Translator<'_> {
    /// A relation that changes nothing, and so may be anywhere in a plan.
    pub fn delta_node(&self, extension: &Any) -> Result<Node> {
        match relation(extension)? {
            Kind::Scan(of) => read(&of.table, None),
            Kind::DescribeHistory(of) => read(&of.table, Some(Report::History)),
            Kind::DescribeDetail(of) => read(&of.table, Some(Report::Detail)),
            _ => Err(Error::lacking("A DeltaTable command inside a query")),
        }
    }

    /// What a root relation asks for, if it is more than a query.
    pub fn delta_action(&mut self, extension: &Any) -> Result<Option<Action>> {
        let command = match relation(extension)? {
            Kind::Scan(_) | Kind::DescribeHistory(_) | Kind::DescribeDetail(_) => return Ok(None),
            Kind::IsDeltaTable(at) => {
                let found = self.wait(self.session().is_delta_table(&at.path))?;
                return Action::value(None, BooleanArray::from(vec![found])).map(Some);
            }
            Kind::ConvertToDelta(request) => return convert(&request).map(Some),
            Kind::RestoreTable(restore) => {
                let as_of = match required(&restore.version_or_timestamp, "version")? {
                    VersionOrTimestamp::Version(version) => AsOf::Version(*version),
                    VersionOrTimestamp::Timestamp(text) => AsOf::Timestamp(Expr::string(text)),
                };
                Command::Restore { table: name_of(&restore.table)?, as_of }
            }
            Kind::OptimizeTable(request) => optimize(&request)?,
            Kind::DeleteFromTable(delete) => self.delete(&delete)?,
            Kind::UpdateTable(update) => self.update(&update)?,
            Kind::MergeIntoTable(merge) => self.merge(&merge)?,
        };
        Ok(Some(Action::fetch(command)))
    }
}

/// For analysis, no rows in the columns that a DELETE, UPDATE or MERGE would answer with.
pub fn unexecuted(root: &proto::Relation) -> Result<Option<Node>> {
    let Some(RelType::Extension(extension)) = &root.rel_type else { return Ok(None) };
    let counts: &[_] = match relation(extension)? {
        Kind::DeleteFromTable(_) | Kind::UpdateTable(_) => &["affected"],
        Kind::MergeIntoTable(_) => &["affected", "updated", "deleted", "inserted"],
        _ => return Ok(None),
    };
    let column = |count| Field::new(format!("num_{count}_rows"), DataType::Int64, true);
    let schema = Schema::new(counts.iter().map(column).collect::<Vec<_>>());
    local::rows(Arc::new(schema), &[]).map(Some)
}

fn relation(extension: &Any) -> Result<Kind> {
    let relation: DeltaRelation = unpack(extension, "delta.connect.DeltaRelation")?;
    relation
        .relation_type
        .ok_or_else(|| Error::lacking("This DeltaTable call, which is newer than Delta 4.4,"))
}

fn unpack<M: Message + Default>(extension: &Any, name: &str) -> Result<M> {
    if extension.type_url.rsplit('/').next() != Some(name) {
        return Err(Error::lacking(format_args!("The extension {}", extension.type_url)));
    }
    decode(Bytes::copy_from_slice(&extension.value))
}

fn name_of(table: &Option<DeltaTable>) -> Result<Name> {
    match required(&required(table, "table")?.access_type, "path or name")? {
        AccessType::Path(at) => match at.hadoop_conf.keys().next() {
            Some(key) => Err(Error::lacking(format_args!("The Hadoop setting {key}"))),
            None => path_name("delta", &at.path),
        },
        AccessType::TableOrViewName(name) => name_or_path(name),
    }
}

/// A clone's target may be a path, which the client then passes to `forName`.
fn name_or_path(text: &str) -> Result<Name> {
    match parse_name(text) {
        Err(_) if text.contains('/') && !text.contains('`') => path_name("delta", text),
        parsed => Ok(parsed?),
    }
}

fn read(table: &Option<DeltaTable>, report: Option<Report>) -> Result<Node> {
    let options = ReadOptions { report, ..ReadOptions::default() };
    Ok(Node::Read(Read { name: name_of(table)?, as_of: None, options }))
}

fn optimize(request: &OptimizeTable) -> Result<Command> {
    let filters = request.partition_filters.iter().map(|text| parse_expr(text));
    let filters = filters.collect::<Result<Vec<_>, _>>()?.into_iter();
    Ok(Command::Optimize {
        table: name_of(&request.table)?,
        condition: filters.reduce(|all, next| Expr::call("and", vec![all, next])),
        zorder_by: names(&request.zorder_columns)?,
        full: false,
    })
}

/// Answers with the name under which the client will find the Delta table.
fn convert(request: &ConvertToDelta) -> Result<Action> {
    let table = parse_name(&request.identifier)?;
    let partitioned_by = match &request.partition_schema {
        Some(PartitionSchema::PartitionSchemaString(text)) => {
            types::parse_schema(text)?.fields.iter().map(|f| (**f).clone()).collect()
        }
        Some(PartitionSchema::PartitionSchemaStruct(columns)) => {
            types::columns_from_proto(columns)?
        }
        None => Vec::new(),
    };
    let converted = match table.0.as_slice() {
        [format, path] if format.eq_ignore_ascii_case("parquet") && path.contains('/') => {
            path_name("delta", path)?
        }
        _ => table.clone(),
    };
    let command = Command::ConvertToDelta { table, statistics: true, partitioned_by };
    Action::value(Some(command), StringArray::from(vec![converted.to_string()]))
}
