//! Reading a common table, a table or a view.

use std::sync::Arc;

use arrow::datatypes::Fields;
use bayou_engine::nodes;
use bayou_types::same_name;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::context::{self, Chain, Environment};
use super::nullability::showing;
use super::scope::{Column, Relation, Scope};
use super::tables::Namespace;
use super::{Lowering, Purpose};
use crate::limits::MAX_VIEW_DEPTH;
use crate::plan::Read;
use crate::types::{self, Typed};
use crate::{Error, Found, Result, ViewColumn};

impl Lowering<'_> {
    pub fn read(&mut self, read: &Read, environment: Environment) -> Result<Relation> {
        let mut common =
            context::items(environment.common_tables).filter(|_| read.name.0.len() == 1);
        if let Some(table) = common.find(|table| same_name(&table.name, read.name.last())) {
            refuse_time_travel(read)?;
            self.grow(table.size)?;
            return table.relation.copy();
        }
        let (found, then) = match self.within {
            Some(own) => {
                let is_run = matches!(self.purpose, Purpose::Run | Purpose::RunAnew);
                self.tables.recall(read, environment.namespace, own, is_run, self.fixed)?
            }
            None => (self.tables.get(read, environment.namespace, self.settings)?, None),
        };
        match found {
            Found::Table { provider, with_metadata, qualifier, declared, .. } => {
                let then = then.filter(|then| then != provider.schema().fields());
                let own = provider.schema().fields().len();
                let wider = with_metadata.filter(|_| self.needs_metadata);
                let table = scan(&qualifier.join("."), wider.clone().unwrap_or(provider))?;
                let table = showing(heeding(table, &declared)?, &declared);
                let table =
                    if wider.is_some() { self.packing_metadata(table, own)? } else { table };
                let table = match then {
                    Some(then) => Self::as_analyzed(table, &then, &qualifier.join("."))?,
                    None => table,
                };
                table.aliased(&qualifier, &[])
            }
            Found::View { query, qualifier, database, temporary_views, pinned, columns } => {
                refuse_time_travel(read)?;
                // A pinned view is older than the one that reads it, though it may have its name.
                let is_pinned = environment.namespace.pinned(&read.name).is_some();
                check_nesting(&qualifier, is_pinned, environment)?;
                let link = Chain { item: qualifier.as_slice(), rest: environment.views };
                let namespace = Namespace {
                    database: database.as_deref(),
                    temporary_views: &temporary_views,
                    pinned: &pinned,
                };
                let inside =
                    Environment { views: Some(&link), namespace, ..Environment::default() };
                let relation = self.whole_query(&query, inside)?;
                self.as_declared(relation, &columns, read)?.aliased(&qualifier, &[])
            }
        }
    }

    /// A view keeps the columns that it was made with, though its tables have changed since.
    fn as_declared(
        &self,
        relation: Relation,
        declared: &[ViewColumn],
        read: &Read,
    ) -> Result<Relation> {
        if declared.is_empty() {
            return Ok(relation);
        }
        let mut unused = relation.scope.visible().collect_vec();
        let mut values = Vec::new();
        for ViewColumn { source, name, data_type } in declared {
            let changed = |how: &str| {
                let message = format!(
                    "The column `{source}` of the view {} {how}. Create the view again.",
                    read.name
                );
                Error::new("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", message)
            };
            let position = unused.iter().position(|column| same_name(&column.name, source));
            let found = unused.remove(position.ok_or_else(|| changed("is gone"))?);
            let value = self.convert(found.typed(), &types::plain(data_type));
            let value = value.map_err(|_| changed("has another type"))?;
            values.push((name, found, value));
        }
        converted(relation.plan, &relation.scope, values)
    }
}

/// A relation's spare columns, after these: each a name, and a column converted to a value.
pub(super) fn converted(
    plan: LogicalPlan,
    scope: &Scope,
    values: Vec<(&String, &Column, Typed)>,
) -> Result<Relation> {
    let (mut exprs, mut columns) = (Vec::new(), Vec::new());
    for (name, source, value) in values {
        let shown = source.shown.clone().filter(|_| source.data_type == value.data_type);
        let column = Column { shown, ..Column::holding(name, &value) };
        exprs.push(value.expr.alias(&column.id));
        columns.push(column);
    }
    let spares = scope.columns.iter().filter(|column| column.is_spare);
    exprs.extend(spares.clone().map(Column::expr));
    columns.extend(spares.cloned());
    Ok(Relation::new(nodes::project(plan, exprs)?, columns))
}

/// All of a provider's columns, under new ids. `label` is what a printed plan calls it.
pub fn scan(label: &str, provider: Arc<dyn TableProvider>) -> Result<Relation> {
    let source = provider_as_source(provider);
    let plan = LogicalPlanBuilder::scan(TableReference::bare(label), source, None)?.build()?;
    let fields = plan.schema().fields().iter();
    let columns =
        fields.map(|field| Column::new(field.name(), field.data_type().clone())).collect_vec();
    let exprs =
        nodes::columns(&plan).into_iter().zip(&columns).map(|(own, c)| own.alias(&c.id)).collect();
    Ok(Relation::new(nodes::project(plan, exprs)?, columns))
}

/// Pads a table's CHARs, and marks the columns that compare in their own way.
fn heeding(mut table: Relation, declared: &Fields) -> Result<Relation> {
    let special = declared.iter().filter_map(types::declared::if_special).collect_vec();
    if special.is_empty() {
        return Ok(table);
    }
    let mut exprs = Vec::new();
    for column in &mut table.scope.columns {
        column.declared = special.iter().find(|field| *field.name() == column.name).cloned();
        let value = types::declared::padded(column.typed());
        *column = Column::holding(&column.name, &value);
        exprs.push(value.expr.alias(&column.id));
    }
    Ok(Relation::new(nodes::project(table.plan, exprs)?, table.scope.columns))
}

fn refuse_time_travel(read: &Read) -> Result<()> {
    if read.as_of.is_none() {
        return Ok(());
    }
    let message = format!("{} is a query and not a table, so it has no versions.", read.name);
    Err(Error::new("UNSUPPORTED_FEATURE.TIME_TRAVEL", message))
}

fn check_nesting(view: &[String], is_pinned: bool, environment: Environment) -> Result<()> {
    let open = context::items(environment.views).collect_vec();
    let name = view.join(".");
    if !is_pinned && open.iter().any(|other| same_name(&other.join("."), &name)) {
        let path = open.iter().rev().map(|other| other.join(".")).join(" -> ");
        let message = format!("The view {name} is defined on itself: {path} -> {name}.");
        return Err(Error::new("RECURSIVE_VIEW", message));
    }
    if open.len() >= MAX_VIEW_DEPTH {
        let message = format!("The view {name} lies under more than {MAX_VIEW_DEPTH} other views.");
        return Err(Error::new("VIEW_EXCEED_MAX_NESTED_DEPTH", message));
    }
    Ok(())
}
