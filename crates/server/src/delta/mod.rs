//! Delta Connect: what `delta.tables.DeltaTable` sends, as extensions of Spark's messages.
//!
//! Each call becomes the command that its SQL parses to. Those that answer with rows, such as
//! MERGE, arrive as relations. They run only at the root of a plan that is being executed.

mod change;
mod command;
mod messages;

use std::sync::Arc;

use arrow::array::{BooleanArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_spark::plan::{AsOf, Command, Expr, Node, Read, ReadOptions, Report};
use bayou_spark::{parse_expr, parse_name};
use bayou_types::Name;
use bytes::Bytes;
use prost::Message;
use prost_types::Any;

use self::messages::{Convert, DeltaRelation, OfTable, Optimize, RelationKind as Kind, Table};
use crate::command::names;
use crate::error::{malformed, required};
use crate::proto::relation::RelType;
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
            Kind::Scan(table) => read(&table, None),
            Kind::History(table) => read(&table, Some(Report::History)),
            Kind::Detail(table) => read(&table, Some(Report::Detail)),
            _ => Err(Error::lacking("A DeltaTable command inside a query")),
        }
    }

    /// What a root relation asks for, if it is more than a query.
    pub fn delta_action(&mut self, extension: &Any) -> Result<Option<Action>> {
        let command = match relation(extension)? {
            Kind::Scan(_) | Kind::History(_) | Kind::Detail(_) => return Ok(None),
            Kind::IsDeltaTable(at) => {
                let found = self.wait(self.session().is_delta_table(&at.path))?;
                return Action::value(None, BooleanArray::from(vec![found])).map(Some);
            }
            Kind::Convert(request) => return convert(&request).map(Some),
            Kind::Restore(restore) => {
                let as_of = as_of(restore.version, restore.timestamp);
                let as_of = required(&as_of, "version")?.clone();
                Command::Restore { table: name_of(&restore.table)?, as_of }
            }
            Kind::Optimize(request) => optimize(&request)?,
            Kind::Delete(delete) => self.delete(&delete)?,
            Kind::Update(update) => self.update(&update)?,
            Kind::Merge(merge) => self.merge(&merge)?,
        };
        Ok(Some(Action::fetch(command)))
    }
}

/// For analysis, no rows in the columns that a DELETE, UPDATE or MERGE would answer with.
pub fn unexecuted(root: &proto::Relation) -> Result<Option<Node>> {
    let Some(RelType::Extension(extension)) = &root.rel_type else { return Ok(None) };
    let counts: &[_] = match relation(extension)? {
        Kind::Delete(_) | Kind::Update(_) => &["affected"],
        Kind::Merge(_) => &["affected", "updated", "deleted", "inserted"],
        _ => return Ok(None),
    };
    let column = |count| Field::new(format!("num_{count}_rows"), DataType::Int64, true);
    let schema = Schema::new(counts.iter().map(column).collect::<Vec<_>>());
    local::rows(Arc::new(schema), &[]).map(Some)
}

fn relation(extension: &Any) -> Result<Kind> {
    let relation: DeltaRelation = unpack(extension, "delta.connect.DeltaRelation")?;
    relation
        .kind
        .ok_or_else(|| Error::lacking("This DeltaTable call, which is newer than Delta 4.4,"))
}

fn unpack<M: Message + Default>(extension: &Any, name: &str) -> Result<M> {
    if extension.type_url.rsplit('/').next() != Some(name) {
        return Err(Error::lacking(format_args!("The extension {}", extension.type_url)));
    }
    decode(Bytes::copy_from_slice(&extension.value))
}

fn name_of(table: &Option<Table>) -> Result<Name> {
    match required(table, "table")? {
        Table { path: Some(at), .. } => match at.hadoop_conf.keys().next() {
            Some(key) => Err(Error::lacking(format_args!("The Hadoop setting {key}"))),
            None => path_name("delta", &at.path),
        },
        Table { name: Some(name), .. } => name_or_path(name),
        _ => Err(malformed("a DeltaTable has neither a path nor a name")),
    }
}

/// A clone's target may be a path, which the client then passes to `forName`.
fn name_or_path(text: &str) -> Result<Name> {
    match parse_name(text) {
        Err(_) if text.contains('/') && !text.contains('`') => path_name("delta", text),
        parsed => Ok(parsed?),
    }
}

fn as_of(version: Option<i64>, timestamp: Option<String>) -> Option<AsOf> {
    version.map(AsOf::Version).or(timestamp.map(|text| AsOf::Timestamp(Expr::string(text))))
}

fn read(of: &OfTable, report: Option<Report>) -> Result<Node> {
    let options = ReadOptions { report, ..ReadOptions::default() };
    Ok(Node::Read(Read { name: name_of(&of.table)?, as_of: None, options }))
}

fn optimize(request: &Optimize) -> Result<Command> {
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
fn convert(request: &Convert) -> Result<Action> {
    let table = parse_name(&request.identifier)?;
    let partitioned_by = match (&request.partitions_text, &request.partitions) {
        (Some(text), _) => {
            types::parse_schema(text)?.fields.iter().map(|f| (**f).clone()).collect()
        }
        (_, Some(columns)) => types::columns_from_proto(columns)?,
        (None, None) => Vec::new(),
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
