//! How SQL reaches a command: as opaque clauses, resolved once the command knows its schema.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use async_trait::async_trait;
use bayou_log::Snapshot;
use bayou_storage::Location;
use bayou_types::schema::{field_metadata, with_field_metadata};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::Result;

/// An unresolved expression, which only the [`Dialect`] can look into.
#[derive(Clone, Debug)]
pub struct Clause {
    /// For the table's history and for messages.
    pub text: String,
    pub syntax: Arc<dyn Any + Send + Sync>,
}

/// `SET column = value`. The column may start with the table's name and go on into structs.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub column: Vec<String>,
    pub value: Clause,
}

/// A name that a clause may use, and the unqualified column of the plan that it stands for.
#[derive(Clone, Debug)]
pub struct Binding {
    pub qualifier: Vec<String>,
    pub name: String,
    pub column: String,
    pub data_type: DataType,
    /// The declared column, for a clause that is to see CHARs padded, as a query does.
    pub declared: Option<FieldRef>,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

/// The rows that a command takes in.
#[derive(Clone, Debug)]
pub struct Rows {
    pub plan: LogicalPlan,
    /// What the user calls each column of the plan.
    pub names: Vec<String>,
    /// What may precede each name in a clause. Only MERGE needs these; others leave it empty.
    pub qualifiers: Vec<Vec<String>>,
    /// What is declared of each column: its metadata, and any CHAR lengths or collations.
    pub declared: Vec<Option<FieldRef>>,
    /// For a column that says `DEFAULT`, the condition for the rows in which it does. The plan may
    /// have columns for it to read, after those that have names.
    pub defaults: Vec<(usize, Expr)>,
}

impl Rows {
    pub fn fields(&self) -> arrow::datatypes::Fields {
        let field = |(index, (name, typed)): (usize, (&str, Typed))| {
            let declared = self.declared.get(index).and_then(Option::as_deref);
            let mut keys = declared.map(field_metadata).unwrap_or_default();
            // A comment goes with its column. What a table does for a column stays with that table.
            keys.retain(|key, _| !key.starts_with("delta.") && !key.ends_with("_DEFAULT"));
            with_field_metadata(&Field::new(name, typed.data_type, true), keys)
        };
        self.columns().enumerate().map(field).collect()
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (&str, Typed)> {
        let typed = self.plan.schema().iter().map(|(relation, field)| Typed {
            expr: Expr::from((relation, field)),
            data_type: field.data_type().clone(),
        });
        self.names.iter().map(String::as_str).zip(typed)
    }
}

/// Which casts a statement may make on its way into a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreRules {
    Insert,
    /// UPDATE, MERGE and the values of a PARTITION clause.
    Update,
}

#[async_trait]
pub trait Dialect: Send + Sync {
    /// Reads an expression that a table's metadata holds as text.
    fn parse(&self, text: &str) -> Result<Clause>;
    async fn resolve(&self, clause: &Clause, scope: &[Binding]) -> Result<Typed>;

    /// The version of `table` that the statement's source or subqueries read as its latest, if any
    /// does. Plans cannot tell: they hide cached rows and change feeds behind other providers.
    fn queried(&self, table: &Location) -> Option<Arc<Snapshot>>;

    /// Hears of each version that the statement commits.
    fn committed(&self, version: bayou_log::Version);

    /// Prepares an expression to be evaluated outside a plan, where no optimizer rule sees it.
    fn standalone(&self, expr: Expr) -> Result<Expr>;

    /// Casts `value` to the plain type of the declared `column`, matching struct fields by
    /// position, and holds it to the column's CHAR and VARCHAR lengths.
    fn store(&self, value: Typed, column: &Field, rules: StoreRules) -> Result<Expr>;
}
