//! Lowers the unresolved plan to DataFusion's, by Spark's rules for names and types.
//!
//! Resolution has two steps. The first, the only one that waits, asks the catalog for every table
//! and view that the plan reaches (`tables`). The second is a plain recursion, `Lowering`, with
//! one file for each construct. It gives a `Relation`: a DataFusion plan whose columns are opaque
//! ids, and beside it a `Scope` that says which names lead to which ids.

mod aggregate;
pub(crate) mod analyzed;
mod call;
mod constant;
mod context;
mod equivalence;
mod expr;
mod frame;
mod frames;
mod generate;
mod groups;
mod join;
mod local;
mod metadata;
mod nullability;
mod origins;
mod pivot;
mod project;
mod python;
mod query;
mod read;
mod recursion;
mod scope;
mod select;
mod set_operation;
mod sort;
mod stage;
mod star;
mod subquery;
mod tables;
mod time_window;
mod values;
mod window;

use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_engine::compiled::shallow;
use bayou_engine::nodes::{self, new_id};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;

use crate::plan::{Expr, Query};
use crate::types::Typed;
use crate::{Lookup, Result, Settings};
pub use analyzed::Analyzed;
use context::{Clause, Context, Environment};
pub use frames::FrameColumn;
pub(crate) use generate::places;
pub(crate) use groups::sort_key;
use origins::Origins;
use scope::{Column, Relation, Scope};
pub(crate) use subquery::only_value;
use tables::{Fixed, Tables};

/// Resolves the queries and expressions of one statement, on one version of each table.
pub struct Resolver<'a> {
    settings: &'a Settings,
    tables: Tables<'a>,
    frames: Option<Vec<FrameColumn<String>>>,
    purpose: Purpose,
}

#[derive(Clone, Debug)]
pub struct Resolved {
    /// Its columns have opaque, unique, unqualified names.
    pub plan: LogicalPlan,
    pub names: Vec<String>,
    /// The table or alias that each column belongs to; empty if it has none.
    pub qualifiers: Vec<Vec<String>>,
    /// The columns as a DataFrame's schema declares them, with NOT NULL and metadata.
    pub fields: Vec<Field>,
    /// The declaration of each column that is a table's CHAR, VARCHAR or collated column.
    pub declared: Vec<Option<FieldRef>>,
}

/// A name by which an expression may use a column of the caller's plan.
#[derive(Clone, Debug)]
pub struct Binding {
    pub qualifier: Vec<String>,
    pub name: String,
    /// Unqualified. It starts with `#` only if it came from a [`Resolved`].
    pub column: String,
    pub data_type: DataType,
    /// The declared column, if CHARs are to be padded and collations heeded.
    pub declared: Option<FieldRef>,
}

impl Resolved {
    pub fn bindings(&self) -> Vec<Binding> {
        let fields = self.plan.schema().fields();
        itertools::izip!(fields, &self.names, &self.qualifiers, &self.declared)
            .map(|(field, name, qualifier, declared)| Binding {
                qualifier: qualifier.clone(),
                name: name.clone(),
                column: field.name().clone(),
                data_type: field.data_type().clone(),
                declared: declared.clone(),
            })
            .collect()
    }
}

impl<'a> Resolver<'a> {
    pub fn new(catalog: &'a dyn Lookup, settings: &'a Settings) -> Self {
        Self { settings, tables: Tables::new(catalog), frames: None, purpose: Purpose::Run }
    }

    /// For plans that are only looked at: to plan a read of a cache is to fill it.
    pub fn past_caches(self) -> Self {
        Self { purpose: Purpose::RunAnew, ..self }
    }

    pub async fn query(&self, query: &Query) -> Result<Resolved> {
        self.tables.fetch(&query.uses(), self.settings).await;
        let mut lowering = self.lowering();
        let relation = lowering.whole_query(query, Environment::default());
        if relation.is_ok() || !lowering.has_cache {
            return finish(relation?);
        }
        // Kept rows lack the columns that were dropped under them, and the names of their files.
        let mut lowering = Lowering { purpose: Purpose::RunAnew, ..self.lowering() };
        finish(lowering.whole_query(query, Environment::default())?)
    }

    /// Resolves an expression over one row. It may hold subqueries, which run rightly in any
    /// filter, projection or join of a plan that a [`bayou_engine::Engine`] runs.
    pub async fn expr(&self, expr: &Expr, bindings: &[Binding]) -> Result<Typed> {
        self.tables.fetch(&expr.uses(), self.settings).await;
        let scope = Scope::new(bindings.iter().map(Column::bound).collect());
        let context = Context::new(&scope, Clause::Other, Environment::default());
        let mut lowering = Lowering { origins: self.origins_of(expr, &scope), ..self.lowering() };
        let value = lowering.expr(expr, context)?;
        let fields = bindings.iter().unique_by(|binding| &binding.column);
        let fields = fields.map(|it| Field::new(&it.column, it.data_type.clone(), true)).collect();
        let schema = DFSchema::from_unqualified_fields(fields, Default::default())?;
        Ok(Typed { expr: shallow(value.expr, &schema)?, ..value })
    }

    pub async fn constant(&self, expr: &Expr) -> Result<ScalarValue> {
        self.lowering().constant(expr, "NON_FOLDABLE_ARGUMENT")
    }

    pub fn travel(&self, as_of: &crate::plan::AsOf) -> Result<crate::TimeTravel> {
        self.tables.travel(as_of, self.settings)
    }

    fn lowering(&self) -> Lowering<'_> {
        Lowering { purpose: self.purpose, ..Lowering::new(self.settings, &self.tables) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Run,
    /// The same, past every cache.
    RunAnew,
    /// To find errors and columns, with tables as they were when their DataFrames were made.
    Check,
    /// The same, with each analyzed input standing for no more than its columns.
    Outline,
}

struct Lowering<'a> {
    settings: &'a Settings,
    tables: &'a Tables<'a>,
    purpose: Purpose,
    /// The DataFrame whose own node is being lowered.
    within: Option<&'a Analyzed>,
    /// The versions and files that hold here, under a DataFrame that has fixed them.
    fixed: Option<&'a Fixed>,
    has_cache: bool,
    /// How many relations the plan has so far.
    size: usize,
    /// The `grouping(..)` calls of the aggregation that is being resolved.
    grouping_calls: Vec<groups::GroupingCall>,
    origins: Origins,
    /// Whether tables are to have the column `_metadata`.
    needs_metadata: bool,
}

impl<'a> Lowering<'a> {
    fn new(settings: &'a Settings, tables: &'a Tables<'a>) -> Self {
        Self {
            settings,
            tables,
            purpose: Purpose::Run,
            within: None,
            fixed: None,
            has_cache: false,
            size: 0,
            grouping_calls: Vec::new(),
            origins: Origins::default(),
            needs_metadata: false,
        }
    }

    /// Goes on for a while with other settings and names.
    fn under<T>(
        &mut self,
        settings: &Settings,
        within: Option<&Analyzed>,
        lower: impl FnOnce(&mut Lowering) -> T,
    ) -> T {
        let origins = std::mem::take(&mut self.origins);
        let fixed = within.and_then(|own| own.names.fixed.as_ref()).or(self.fixed);
        let mut inside =
            Lowering { settings, within, fixed, origins, grouping_calls: Vec::new(), ..*self };
        let lowered = lower(&mut inside);
        (self.size, self.origins, self.has_cache) = (inside.size, inside.origins, inside.has_cache);
        lowered
    }
}

fn finish(relation: Relation) -> Result<Resolved> {
    let output = || relation.scope.visible();
    let names = output().map(|column| column.name.clone()).collect();
    let qualifiers = output().map(|column| column.qualifier.to_vec()).collect();
    let declared = output().map(|column| column.declared.clone()).collect();
    let fields = output().map(Column::field).collect();
    let ids = output().map(|column| (column.id.as_str(), new_id(&column.name))).collect_vec();
    Ok(Resolved { plan: nodes::rename(relation.plan, &ids)?, names, qualifiers, fields, declared })
}
