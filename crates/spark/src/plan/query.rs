//! Unresolved relational operators.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bayou_types::Name;
use datafusion::catalog::TableProvider;

use super::{Call, Edit, Expr, MapRows, PlanId, Properties, SortKey, Step, WindowSpec};
use crate::resolver::Analyzed;

#[derive(Clone, Debug)]
pub struct Query {
    pub node: Node,
    pub id: Option<PlanId>,
    /// What the node's names stood for, if they were resolved when its DataFrame was made.
    pub analyzed: Option<Arc<Analyzed>>,
}

impl From<Node> for Query {
    fn from(node: Node) -> Self {
        Self { node, id: None, analyzed: None }
    }
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        match (&self.analyzed, &other.analyzed) {
            (Some(own), Some(other)) => Arc::ptr_eq(own, other),
            (None, None) => self.id == other.id && self.node == other.node,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Read(Read),
    /// One row with no columns: the input of a `SELECT` without `FROM`.
    OneRow,
    Values(Vec<Vec<Expr>>),
    Local(Local),
    Provided(Provided),
    /// `range(..)`, or a generator such as `explode(..)`, in `FROM`.
    TableFunction {
        name: String,
        args: Vec<Expr>,
    },
    /// Aggregates over the whole input if any item holds an aggregate function.
    Project {
        input: Arc<Query>,
        items: Vec<Expr>,
    },
    Edit {
        input: Arc<Query>,
        edit: Edit,
    },
    Step {
        input: Arc<Query>,
        step: Box<Step>,
    },
    /// May use columns that a projection under it dropped.
    Filter {
        input: Arc<Query>,
        condition: Expr,
    },
    Aggregate(Box<Aggregate>),
    Join(Box<Join>),
    /// `LATERAL VIEW`: each input row, once for every row that the generator makes of it.
    Generate(Box<Generate>),
    MapRows(MapRows),
    Pivot(Box<Pivot>),
    Unpivot(Box<Unpivot>),
    Distinct(Arc<Query>),
    /// May use columns that a projection under it dropped, and aggregates of an aggregation's
    /// input. An integer literal is a position, and a lone `ALL` is every column.
    Sort {
        input: Arc<Query>,
        keys: Vec<SortKey>,
    },
    /// `DISTRIBUTE BY`, `repartition` or a hint, none of which changes a row.
    Distribute {
        input: Arc<Query>,
        keys: Vec<Expr>,
    },
    Limit {
        input: Arc<Query>,
        limit: Option<Expr>,
        offset: Option<Expr>,
    },
    /// Two or more inputs, combined from the left.
    SetOperation {
        operator: SetOperator,
        all: bool,
        inputs: Vec<Arc<Query>>,
    },
    /// `UNION ALL` that matches columns, and the fields of structs, by name.
    UnionByName {
        inputs: Vec<Arc<Query>>,
        allow_missing: bool,
    },
    /// Names a relation, and its columns too unless `columns` is empty.
    Alias {
        input: Arc<Query>,
        name: String,
        columns: Vec<String>,
    },
    With {
        tables: Vec<CommonTable>,
        input: Arc<Query>,
    },
    WithWindows {
        windows: Vec<(String, WindowSpec)>,
        input: Arc<Query>,
    },
}

/// Rows that are already in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Local {
    /// Declared, and its names may repeat.
    pub schema: SchemaRef,
    /// Their columns have the plain forms of the schema's types.
    pub batches: Vec<RecordBatch>,
}

/// Rows that the caller keeps somewhere else.
#[derive(Clone, Debug)]
pub struct Provided {
    /// As in [`Local`].
    pub schema: SchemaRef,
    /// Its columns have distinct names, and the plain forms of the schema's types.
    pub table: Arc<dyn TableProvider>,
}

impl PartialEq for Provided {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table)
    }
}

/// A reference to a table, a view or a common table expression. A source that takes no path is
/// named by its format and an empty one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Read {
    pub name: Name,
    pub as_of: Option<Box<AsOf>>,
    pub options: ReadOptions,
}

/// What a read asks besides a name and a version. SQL can say only some of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReadOptions {
    /// The user's own, for the table's source.
    pub given: Properties,
    /// A DataFrame reader's `schema`.
    pub columns: Option<SchemaRef>,
    /// Paths to read beside the one in the name.
    pub more_paths: Vec<String>,
    /// The very files to read, of those in the folder.
    pub files: Option<BTreeSet<String>>,
    /// A description of the table, in place of its rows.
    pub report: Option<Report>,
    pub is_stream: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Report {
    History,
    Detail,
}

impl From<Properties> for ReadOptions {
    fn from(given: Properties) -> Self {
        Self { given, ..Self::default() }
    }
}

impl From<Name> for Read {
    fn from(name: Name) -> Self {
        Self { name, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AsOf {
    Version(i64),
    Timestamp(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommonTable {
    pub name: String,
    pub columns: Vec<String>,
    /// Under `WITH RECURSIVE`, where its own name in its query means itself.
    pub may_recur: bool,
    pub query: Arc<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub input: Arc<Query>,
    pub grouping: Grouping,
    pub items: Vec<Expr>,
    /// Applies before any window function among the items.
    pub having: Option<Expr>,
}

/// A key may be an integer literal, which is a position among the items, or an item's alias.
#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    Keys(Vec<Expr>),
    /// Every item that holds no aggregate.
    All,
    /// `ROLLUP`, `CUBE` and `GROUPING SETS`, expanded. Each set lists positions in `keys`.
    Sets {
        keys: Vec<Expr>,
        sets: Vec<Vec<usize>>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub left: Arc<Query>,
    pub right: Arc<Query>,
    pub kind: JoinKind,
    pub criteria: JoinCriteria,
    /// Whether the right side may use the left side's columns.
    pub lateral: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCriteria {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Generate {
    pub input: Arc<Query>,
    pub generator: Call,
    /// Keeps the rows for which the generator makes nothing.
    pub outer: bool,
    pub qualifier: Option<String>,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pivot {
    pub input: Arc<Query>,
    /// `None` groups by every column that `columns` and `aggregates` do not use.
    pub keys: Option<Vec<Expr>>,
    pub aggregates: Vec<Expr>,
    pub columns: Vec<Expr>,
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unpivot {
    pub input: Arc<Query>,
    /// The columns that make each output row, with the row's label if it has its own.
    pub groups: Vec<(Vec<Name>, Option<String>)>,
    pub label_column: String,
    pub value_columns: Vec<String>,
    pub include_nulls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}
