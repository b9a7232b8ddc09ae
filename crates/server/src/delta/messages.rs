//! Delta Connect's messages, from the package `delta.connect`.
//!
//! A `oneof` of scalars is declared as optional fields, which is the same on the wire.

use std::collections::HashMap;

use prost::{Enumeration, Message, Oneof};

use crate::proto::{DataType, Expression, Relation};

#[derive(Clone, PartialEq, Message)]
pub struct Table {
    #[prost(message, optional, tag = "1")]
    pub path: Option<Path>,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Path {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(map = "string, string", tag = "2")]
    pub hadoop_conf: HashMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeltaRelation {
    #[prost(oneof = "RelationKind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub kind: Option<RelationKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum RelationKind {
    #[prost(message, tag = "1")]
    Scan(OfTable),
    #[prost(message, tag = "2")]
    History(OfTable),
    #[prost(message, tag = "3")]
    Detail(OfTable),
    #[prost(message, boxed, tag = "4")]
    Convert(Box<Convert>),
    #[prost(message, tag = "5")]
    Restore(Restore),
    #[prost(message, tag = "6")]
    IsDeltaTable(Path),
    #[prost(message, boxed, tag = "7")]
    Delete(Box<Change>),
    #[prost(message, boxed, tag = "8")]
    Update(Box<Change>),
    #[prost(message, boxed, tag = "9")]
    Merge(Box<Merge>),
    #[prost(message, tag = "10")]
    Optimize(Optimize),
}

#[derive(Clone, PartialEq, Message)]
pub struct OfTable {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Convert {
    #[prost(string, tag = "1")]
    pub identifier: String,
    #[prost(string, optional, tag = "2")]
    pub partitions_text: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub partitions: Option<DataType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Restore {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(int64, optional, tag = "2")]
    pub version: Option<i64>,
    #[prost(string, optional, tag = "3")]
    pub timestamp: Option<String>,
}

/// An UPDATE, or without assignments a DELETE.
#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(message, optional, tag = "1")]
    pub target: Option<Relation>,
    #[prost(message, optional, tag = "2")]
    pub condition: Option<Expression>,
    #[prost(message, repeated, tag = "3")]
    pub assignments: Vec<Assignment>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Assignment {
    #[prost(message, optional, tag = "1")]
    pub field: Option<Expression>,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Expression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Merge {
    #[prost(message, optional, tag = "1")]
    pub target: Option<Relation>,
    #[prost(message, optional, tag = "2")]
    pub source: Option<Relation>,
    #[prost(message, optional, tag = "3")]
    pub condition: Option<Expression>,
    #[prost(message, repeated, tag = "4")]
    pub matched: Vec<MergeClause>,
    #[prost(message, repeated, tag = "5")]
    pub not_matched: Vec<MergeClause>,
    #[prost(message, repeated, tag = "6")]
    pub not_matched_by_source: Vec<MergeClause>,
    #[prost(bool, tag = "7")]
    pub schema_evolution: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct MergeClause {
    #[prost(message, optional, tag = "1")]
    pub condition: Option<Expression>,
    #[prost(oneof = "MergeAction", tags = "2, 3, 4, 5, 6")]
    pub action: Option<MergeAction>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum MergeAction {
    #[prost(message, tag = "2")]
    Delete(()),
    #[prost(message, tag = "3")]
    Update(Assignments),
    #[prost(message, tag = "4")]
    UpdateAll(()),
    #[prost(message, tag = "5")]
    Insert(Assignments),
    #[prost(message, tag = "6")]
    InsertAll(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct Assignments {
    #[prost(message, repeated, tag = "1")]
    pub list: Vec<Assignment>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Optimize {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(string, repeated, tag = "2")]
    pub partition_filters: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub zorder_columns: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeltaCommand {
    #[prost(oneof = "CommandKind", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub kind: Option<CommandKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum CommandKind {
    #[prost(message, tag = "1")]
    Clone(CloneTable),
    #[prost(message, tag = "2")]
    Vacuum(Vacuum),
    #[prost(message, tag = "3")]
    UpgradeProtocol(UpgradeProtocol),
    #[prost(message, tag = "4")]
    Generate(Generate),
    #[prost(message, tag = "5")]
    Create(Create),
    #[prost(message, tag = "6")]
    AddFeature(Feature),
    #[prost(message, tag = "7")]
    DropFeature(Feature),
}

#[derive(Clone, PartialEq, Message)]
pub struct CloneTable {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(string, tag = "2")]
    pub target: String,
    #[prost(int32, optional, tag = "3")]
    pub version: Option<i32>,
    #[prost(string, optional, tag = "4")]
    pub timestamp: Option<String>,
    #[prost(bool, tag = "5")]
    pub is_shallow: bool,
    #[prost(bool, tag = "6")]
    pub replace: bool,
    #[prost(map = "string, string", tag = "7")]
    pub properties: HashMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Vacuum {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(double, optional, tag = "2")]
    pub retention_hours: Option<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpgradeProtocol {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(int32, tag = "2")]
    pub reader_version: i32,
    #[prost(int32, tag = "3")]
    pub writer_version: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Generate {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(string, tag = "2")]
    pub mode: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Feature {
    #[prost(message, optional, tag = "1")]
    pub table: Option<Table>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub truncate_history: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Create {
    #[prost(enumeration = "CreateMode", tag = "1")]
    pub mode: i32,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub location: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub comment: Option<String>,
    #[prost(message, repeated, tag = "5")]
    pub columns: Vec<Column>,
    #[prost(string, repeated, tag = "6")]
    pub partitioning_columns: Vec<String>,
    #[prost(map = "string, string", tag = "7")]
    pub properties: HashMap<String, String>,
    #[prost(string, repeated, tag = "8")]
    pub clustering_columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum CreateMode {
    Unspecified = 0,
    Create = 1,
    IfNotExists = 2,
    Replace = 3,
    OrReplace = 4,
}

#[derive(Clone, PartialEq, Message)]
pub struct Column {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub data_type: Option<DataType>,
    #[prost(bool, tag = "3")]
    pub nullable: bool,
    #[prost(string, optional, tag = "4")]
    pub generated_always_as: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub comment: Option<String>,
    #[prost(message, optional, tag = "6")]
    pub identity: Option<Identity>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Identity {
    #[prost(int64, tag = "1")]
    pub start: i64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(bool, tag = "3")]
    pub allow_explicit_insert: bool,
}
