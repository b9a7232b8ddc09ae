//! Lowers the unresolved plan to DataFusion's, by Spark's rules for names and types.
//!
//! Resolution has two steps. The first, the only one that waits, asks the catalog for every table
//! and view that the plan reaches (`tables`). The second is a plain recursion, `Lowering`, with
//! one file for each construct. It gives a `Relation`: a DataFusion plan whose columns are opaque
//! ids, and beside it a `Scope` that says which names lead to which ids.

mod aggregate;
mod call;
mod constant;
mod context;
mod expr;
mod generate;
mod groups;
mod join;
mod pivot;
mod query;
mod read;
mod scope;
mod select;
mod set_operation;
mod sort;
mod stage;
mod star;
mod subquery;
mod tables;
mod values;
mod window;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;

use crate::engine::nodes::{self, new_id};
use crate::plan::{Expr, Query};
use crate::types::Typed;
use crate::{Catalog, Result, Settings};
use context::{Clause, Context, Environment};
use scope::{Column, Relation, Scope};
use tables::Tables;

/// Resolves the queries and expressions of one statement, on one version of each table.
pub struct Resolver<'a> {
    settings: &'a Settings,
    tables: Tables<'a>,
}

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Its columns have opaque, unique, unqualified names.
    pub plan: LogicalPlan,
    pub names: Vec<String>,
    /// The table or alias that each column belongs to; empty if it has none.
    pub qualifiers: Vec<Vec<String>>,
}

/// A name by which an expression may use a column of the caller's plan.
#[derive(Clone, Debug)]
pub struct Binding {
    pub qualifier: Vec<String>,
    pub name: String,
    /// Unqualified. It starts with `#` only if it came from a [`Resolved`].
    pub column: String,
    pub data_type: DataType,
}

impl Resolved {
    pub fn bindings(&self) -> Vec<Binding> {
        let fields = self.plan.schema().fields();
        itertools::izip!(fields, &self.names, &self.qualifiers)
            .map(|(field, name, qualifier)| Binding {
                qualifier: qualifier.clone(),
                name: name.clone(),
                column: field.name().clone(),
                data_type: field.data_type().clone(),
            })
            .collect()
    }
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a dyn Catalog, settings: &'a Settings) -> Self {
        Self { settings, tables: Tables::new(catalog) }
    }

    pub async fn query(&self, query: &Query) -> Result<Resolved> {
        self.tables.fetch(query.tables(), self.settings).await;
        finish(self.lowering().query(query, Environment::default())?)
    }

    /// Resolves the source of an `INSERT`. In its `VALUES`, `DEFAULT` is NULL, and a column whose
    /// cells have no common type has each cell go through `cast_cell`, with the column's position.
    pub async fn insert_source(
        &self,
        query: &Query,
        cast_cell: impl Fn(usize, Typed) -> Result<Typed> + Send,
    ) -> Result<Resolved> {
        self.tables.fetch(query.tables(), self.settings).await;
        finish(self.lowering().insert_source(query, &cast_cell, Environment::default())?)
    }

    /// Resolves an expression over one row. It may hold subqueries, which run rightly in any
    /// filter, projection or join of a plan that [`crate::engine_state`] runs.
    pub async fn expr(&self, expr: &Expr, bindings: &[Binding]) -> Result<Typed> {
        self.tables.fetch(expr.tables(), self.settings).await;
        let scope = Scope::new(bindings.iter().map(Column::bound).collect());
        self.lowering().expr(expr, Context::new(&scope, Clause::Other, Environment::default()))
    }

    pub async fn constant(&self, expr: &Expr) -> Result<ScalarValue> {
        self.lowering().constant(expr, "NON_FOLDABLE_ARGUMENT")
    }

    fn lowering(&self) -> Lowering<'_> {
        Lowering::new(self.settings, &self.tables)
    }
}

struct Lowering<'a> {
    settings: &'a Settings,
    tables: &'a Tables<'a>,
    /// How many relations the plan has so far.
    size: usize,
    /// The `grouping(..)` calls of the aggregation that is being resolved.
    grouping_calls: Vec<groups::GroupingCall>,
}

impl<'a> Lowering<'a> {
    fn new(settings: &'a Settings, tables: &'a Tables<'a>) -> Self {
        Self { settings, tables, size: 0, grouping_calls: Vec::new() }
    }
}

fn finish(relation: Relation) -> Result<Resolved> {
    let output = || relation.scope.visible();
    let names = output().map(|column| column.name.clone()).collect();
    let qualifiers = output().map(|column| column.qualifier.to_vec()).collect();
    let exprs = output().map(|column| column.expr().alias(new_id(&column.name))).collect();
    Ok(Resolved { plan: nodes::project(relation.plan, exprs)?, names, qualifiers })
}
