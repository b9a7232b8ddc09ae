//! How SQL reaches a command: as opaque clauses, resolved once the command knows its schema.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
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
}

impl Rows {
    pub(crate) fn fields(&self) -> arrow::datatypes::Fields {
        self.columns().map(|(name, typed)| Field::new(name, typed.data_type, true)).collect()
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

    /// Prepares an expression to be evaluated outside a plan, where no optimizer rule sees it.
    fn standalone(&self, expr: Expr) -> Result<Expr>;

    /// Casts `value` to the plain type of the declared `column`, matching struct fields by
    /// position, and holds it to the column's CHAR and VARCHAR lengths.
    fn store(&self, value: Typed, column: &Field, rules: StoreRules) -> Result<Expr>;
}
