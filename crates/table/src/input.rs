//! The rows that a command takes in.

use arrow::datatypes::{Field, FieldRef};
use bayou_spark::types::Typed;
use bayou_types::schema::{field_metadata, with_field_metadata};
use datafusion::logical_expr::{Expr, LogicalPlan};

#[derive(Clone, Debug)]
pub struct InputRows {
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

impl InputRows {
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
        let typed = self.plan.schema().iter().map(|(relation, field)| {
            Typed::new(Expr::from((relation, field)), field.data_type().clone())
        });
        self.names.iter().map(String::as_str).zip(typed)
    }
}
