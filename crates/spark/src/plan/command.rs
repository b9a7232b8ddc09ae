//! Statements other than queries, as syntax only. Nothing here has been looked up.

use arrow::datatypes::Field;
use bayou_types::Name;

use super::{AsOf, Expr, Query, Statement};

/// Keys and values in the order written. A key never repeats.
pub type Properties = Vec<(String, String)>;

/// `PARTITION (a = 1, b)`: a value is a literal, and a column without one is dynamic.
pub type PartitionSpec = Vec<(String, Option<Expr>)>;

/// Delta's `'/path'` form of a table is parsed to the name ``delta.`/path` ``. A `pattern` is
/// Spark's for `SHOW`: `*` for any text and `|` between alternatives, ignoring case.
#[derive(Clone, Debug)]
pub enum Command {
    CreateDatabase(CreateDatabase),
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    UseDatabase {
        name: Name,
    },
    ShowDatabases {
        catalog: Option<Name>,
        pattern: Option<String>,
    },
    ShowCurrentDatabase,
    ShowCatalogs {
        pattern: Option<String>,
    },
    SetCatalog {
        name: String,
    },
    DescribeDatabase {
        name: Name,
        extended: bool,
    },

    ShowTables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowTableExtended {
        database: Option<Name>,
        pattern: String,
    },
    ShowFunctions {
        /// Whether to list the user's functions, and whether the built-in ones.
        user: bool,
        system: bool,
        pattern: Option<String>,
    },
    DescribeFunction {
        name: String,
    },
    ShowViews {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowColumns {
        table: Name,
    },
    ShowProperties {
        table: Name,
        key: Option<String>,
    },
    ShowPartitions {
        table: Name,
        partition: PartitionSpec,
    },
    ShowCreateTable {
        table: Name,
    },
    DescribeTable {
        table: Name,
        extended: bool,
        column: Option<Name>,
    },
    DescribeQuery {
        query: Query,
    },
    DescribeHistory {
        table: Name,
        limit: Option<usize>,
    },
    DescribeDetail {
        table: Name,
    },

    CreateTable(CreateTable),
    DropTable {
        name: Name,
        if_exists: bool,
        purge: bool,
    },
    CreateView(CreateView),
    CreateViewUsing(CreateViewUsing),
    DropView {
        name: Name,
        if_exists: bool,
    },
    RefreshTable {
        table: Name,
    },
    RefreshPath {
        path: String,
    },
    /// `ANALYZE TABLE`, with the columns that it names.
    Analyze {
        table: Name,
        columns: Vec<Name>,
    },
    /// `CACHE TABLE`. With `AS`, it makes the `view` first.
    Cache {
        table: Name,
        view: Option<CreateView>,
        is_lazy: bool,
    },
    Uncache {
        table: Name,
        if_exists: bool,
    },
    ClearCache,
    /// `None` removes the comment.
    CommentOnTable {
        table: Name,
        comment: Option<String>,
    },
    /// Of a table or a view.
    Rename {
        from: Name,
        to: Name,
    },
    /// `view` is true for `ALTER VIEW`.
    Alter {
        name: Name,
        view: bool,
        change: Alteration,
    },

    /// `SET key = value`
    Set {
        key: String,
        value: String,
    },
    /// `SET key`, or with no key `SET` and `SET -v`.
    ShowSettings {
        key: Option<String>,
    },
    /// `None` is `SET TIME ZONE LOCAL`. An interval is given as its offset, such as `+05:30`.
    SetTimeZone {
        zone: Option<String>,
    },
    Reset {
        key: Option<String>,
    },
    Explain {
        mode: ExplainMode,
        statement: Statement,
    },

    Insert(Insert),
    Save(Save),
    CopyInto(CopyInto),
    Truncate {
        table: Name,
        partition: PartitionSpec,
    },
    Update(Update),
    Delete(Delete),
    Merge(Merge),

    /// `zorder_by` is empty for plain compaction.
    Optimize {
        table: Name,
        condition: Option<Expr>,
        zorder_by: Vec<Name>,
        full: bool,
    },
    /// `RETAIN n DAYS` and `WEEKS` are given in hours.
    Vacuum {
        table: Name,
        retain_hours: Option<f64>,
        dry_run: bool,
        lite: bool,
    },
    Restore {
        table: Name,
        as_of: AsOf,
    },
    /// `REORG TABLE .. APPLY (PURGE)`
    Purge {
        table: Name,
        condition: Option<Expr>,
    },
    Generate {
        table: Name,
        mode: String,
    },
    ConvertToDelta {
        table: Name,
        statistics: bool,
        partitioned_by: Vec<Field>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct CreateDatabase {
    pub name: Name,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CreateMode {
    #[default]
    Create,
    IfNotExists,
    OrReplace,
    /// `REPLACE TABLE`: the table must exist.
    Replace,
}

impl CreateMode {
    pub fn replaces(self) -> bool {
        matches!(self, Self::OrReplace | Self::Replace)
    }
}

#[derive(Clone, Debug, Default)]
pub struct CreateTable {
    pub name: Name,
    pub mode: CreateMode,
    pub external: bool,
    /// Declared fields; empty if none were given. Typed partition columns are appended here.
    /// Defaults, identities and generation expressions are in their metadata, under Delta's keys.
    pub columns: Vec<Field>,
    /// `USING`, in lower case.
    pub format: Option<String>,
    pub options: Properties,
    pub hints: WriteHints,
    pub partitioned_by: Vec<String>,
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: Option<Query>,
    pub clustered_by: Vec<Name>,
    pub constraints: Vec<Constraint>,
    pub template: Option<Template>,
}

/// The table that a new one is modelled on.
#[derive(Clone, Debug)]
pub enum Template {
    /// Its definition, without its rows.
    Like(Name),
    Clone {
        source: Name,
        as_of: Option<AsOf>,
        deep: bool,
    },
}

/// `CONSTRAINT name CHECK (condition)`
#[derive(Clone, Debug)]
pub struct Constraint {
    pub name: String,
    /// As written, since the table keeps it as text.
    pub condition: String,
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: Name,
    pub mode: CreateMode,
    pub temporary: bool,
    /// Names and comments; empty if none were given.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: Query,
    /// The query as written, which [`crate::parse_query`] reads back.
    pub text: String,
}

/// `CREATE TEMPORARY VIEW name USING format OPTIONS (..)`
#[derive(Clone, Debug)]
pub struct CreateViewUsing {
    pub name: Name,
    pub replace: bool,
    pub columns: Vec<Field>,
    pub format: String,
    pub options: Properties,
}

#[derive(Clone, Debug)]
pub enum Alteration {
    AddColumns(Vec<NewColumn>),
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    RenameColumn {
        column: Name,
        name: String,
    },
    DropColumns {
        columns: Vec<Name>,
        if_exists: bool,
    },
    ChangeColumns(Vec<(Name, ColumnChange)>),
    AddConstraint(Constraint),
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    /// Empty for `CLUSTER BY NONE`.
    ClusterBy(Vec<Name>),
    DropFeature {
        name: String,
        truncate_history: bool,
    },
}

#[derive(Clone, Debug)]
pub enum ColumnChange {
    /// A field of the declared type. Its name means nothing.
    Type(Field),
    Comment(String),
    Nullable(bool),
    Position(ColumnPosition),
    /// The expression as written, or `None` for `DROP DEFAULT`.
    Default(Option<String>),
    SyncIdentity,
}

#[derive(Clone, Debug)]
pub struct NewColumn {
    /// The struct that takes the column; empty for the table itself.
    pub parent: Vec<String>,
    pub field: Field,
    pub position: ColumnPosition,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnPosition {
    First,
    After(String),
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainMode {
    Simple,
    Extended,
    Formatted,
    Analyze,
}

/// A leading `WITH` is already part of `source`, and of any subquery in `REPLACE WHERE`.
#[derive(Clone, Debug)]
pub struct Insert {
    pub table: Name,
    pub options: Properties,
    pub hints: WriteHints,
    pub mode: InsertMode,
    pub partition: PartitionSpec,
    pub columns: InsertColumns,
    pub source: Query,
}

#[derive(Clone, Debug)]
pub enum InsertMode {
    Append,
    Overwrite,
    ReplaceWhere(Expr),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InsertColumns {
    ByPosition,
    ByName,
    /// As a DataFrame is appended: struct fields go by name too, and may be missing.
    ByNameThroughout,
    Listed(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct CopyInto {
    pub table: Name,
    pub columns: InsertColumns,
    /// What is selected from the files. Empty takes their columns.
    pub items: Vec<Expr>,
    pub path: String,
    pub format: String,
    /// Paths below `path`.
    pub files: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub format_options: Properties,
    pub copy_options: Properties,
}

/// `DataFrameWriter.save` or `saveAsTable`, for which SQL has no words.
#[derive(Clone, Debug)]
pub struct Save {
    pub source: Query,
    /// Without one, the rows go to the option `path` and the catalog is left alone.
    pub table: Option<Name>,
    pub mode: SaveMode,
    pub format: Option<String>,
    pub options: Properties,
    pub hints: WriteHints,
    pub partitioned_by: Vec<String>,
    pub clustered_by: Vec<Name>,
}

/// What a write knows of where its rows come from. SQL says none of it.
#[derive(Clone, Debug, Default)]
pub struct WriteHints {
    pub partitions: Option<Partitions>,
    /// What makes the write, if it is not the user's own.
    pub loader: Option<Loader>,
}

/// The count in a `coalesce` or a `repartition` just before a write, which decides its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitions {
    AtMost(usize),
    RoundRobin(usize),
}

/// Its id and the number of its batch are the write's `txnAppId` and `txnVersion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    Stream,
    CopyInto,
}

impl Partitions {
    pub fn count(self) -> usize {
        let (Self::AtMost(count) | Self::RoundRobin(count)) = self;
        count
    }
}

/// A table's history shows these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveMode {
    ErrorIfExists,
    Ignore,
    Append,
    Overwrite,
}

/// The table that a statement changes.
#[derive(Clone, Debug)]
pub struct Target {
    pub name: Name,
    pub alias: Option<String>,
    /// The DataFrame that stands for the table, to whose columns the clauses may refer.
    pub frame: Option<Query>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    /// May start with the target's name or alias, and go on into nested fields.
    pub column: Name,
    pub value: Expr,
}

/// A leading `WITH` is already part of each subquery, here and in [`Delete`] and [`Merge`].
#[derive(Clone, Debug)]
pub struct Update {
    pub target: Target,
    pub assignments: Vec<Assignment>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Delete {
    pub target: Target,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub target: Target,
    /// Holds the source's alias, so its columns carry the right qualifiers once resolved.
    pub source: Query,
    pub condition: Expr,
    pub matched: Vec<MergeClause>,
    pub not_matched: Vec<MergeClause>,
    pub not_matched_by_source: Vec<MergeClause>,
    pub schema_evolution: bool,
}

#[derive(Clone, Debug)]
pub struct MergeClause {
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Debug)]
pub enum MergeAction {
    Delete,
    UpdateAll,
    Update(Vec<Assignment>),
    InsertAll,
    Insert(Vec<Assignment>),
}
