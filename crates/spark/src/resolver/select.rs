//! A `SELECT` list, with or without grouping.
//!
//! Items are resolved against the input as if no grouping followed; `aggregate` then moves them
//! above the aggregation. What remains runs in Spark's order: `HAVING`, generators, windows.

use std::sync::Arc;

use datafusion::logical_expr::{Expr as Lowered, LogicalPlan};
use itertools::Itertools;

use super::Lowering;
use super::call::is_aggregate;
use super::context::{Clause, Context, Environment};
use super::generate::{Expansion, is_generator};
use super::scope::{Column, Relation, Scope};
use super::stage::{Stage, with_windows};
use super::star::Item;
use crate::Result;
use crate::engine::nodes;
use crate::plan::{Aggregate, Expr, Grouping, Query, SortKey, Window, WindowSpec};

#[derive(Clone, Copy)]
pub struct Select<'a> {
    pub input: &'a Query,
    pub items: &'a [Expr],
    pub grouping: Option<&'a Grouping>,
    pub having: Option<&'a Expr>,
    /// An aggregation's `ORDER BY`, which may add aggregates of its own.
    pub order: &'a [SortKey],
    pub allows_default: bool,
}

/// The values of a `SELECT`, all over one plan.
#[derive(Default)]
pub struct Output {
    pub items: Vec<Item>,
    pub expansions: Vec<Expansion>,
    pub having: Option<Lowered>,
    pub sort_keys: Vec<Item>,
}

impl<'a> Select<'a> {
    pub fn projection(input: &'a Query, items: &'a [Expr]) -> Self {
        Self { input, items, grouping: None, having: None, order: &[], allows_default: false }
    }

    pub fn aggregation(aggregate: &'a Aggregate) -> Self {
        let (grouping, having) = (Some(&aggregate.grouping), aggregate.having.as_ref());
        Self { grouping, having, ..Self::projection(&aggregate.input, &aggregate.items) }
    }

    pub fn aggregates(&self, environment: Environment) -> bool {
        let in_window = |name: &str| {
            let mut keys = environment.window(name).into_iter().flat_map(WindowSpec::exprs);
            keys.any(|key| key.any(&is_aggregate))
        };
        let aggregates = |expr: &Expr| match expr {
            Expr::Call(call) if let Some(Window::Named(name)) = &call.over => in_window(name),
            Expr::Call(call) if matches!(call.name.as_str(), "grouping" | "grouping_id") => true,
            _ => is_aggregate(expr),
        };
        self.grouping.is_some() || self.items.iter().any(|item| item.any(&aggregates))
    }
}

impl Lowering<'_> {
    pub fn select(&mut self, select: Select, environment: Environment) -> Result<Relation> {
        let input = self.query(select.input, environment)?;
        if select.aggregates(environment) {
            return self.aggregation(select, input, environment);
        }
        let output = self.items(select, Context::new(&input.scope, Clause::Select, environment))?;
        let scope = Scope { columns: output.columns(), dropped: Some(Arc::new(input.scope)) };
        Ok(Relation { plan: output.compute(input.plan)?, scope })
    }

    pub fn items(&mut self, select: Select, context: Context) -> Result<Output> {
        let (mut output, mut aliases) = (Output::default(), Scope::default());
        for item in select.items {
            let context = Context { aliases: Some(&aliases), ..context };
            let names = if let Expr::Alias { names, .. } = item { names.as_slice() } else { &[] };
            let items = match item.without_alias() {
                Expr::Star { qualifier, except } if names.is_empty() => {
                    self.star(qualifier, except, context)?
                }
                Expr::Call(call) if is_generator(&call.name) => {
                    let (expansion, items) = self.generator(call, names, context)?;
                    output.expansions.push(expansion);
                    items
                }
                _ => vec![self.item(item, select.allows_default, context)?],
            };
            if !names.is_empty() {
                aliases.columns.extend(items.iter().map(|item| item.column.clone()));
            }
            output.items.extend(items);
        }
        Ok(output)
    }

    fn item(&mut self, expr: &Expr, allows_default: bool, context: Context) -> Result<Item> {
        let value = if allows_default {
            self.or_default(expr, context)?
        } else {
            self.expr(expr, context)?
        };
        let name = context.output_name(expr, self.settings);
        // A bare column keeps its id and qualifier, so `ORDER BY t.a` still finds it.
        if let Expr::Column { name: written, .. } = expr
            && let Some(found) =
                context.input.find(written)?.filter(|found| found.fields.is_empty())
        {
            return Ok(Item::passing(&Column { name, ..found.column.clone() }));
        }
        Ok(Item::new(&name, value))
    }
}

impl Output {
    pub fn columns(&self) -> Vec<Column> {
        self.items.iter().map(|item| item.column.clone()).collect()
    }

    /// Builds the plan above `plan`. Its columns are the items and the sort keys.
    pub fn compute(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let items = self.items.into_iter().chain(self.sort_keys);
        let items = items.map(|item| (item.column.id, item.value.expr)).collect_vec();
        let ids = items.iter().map(|(id, _)| id.clone()).unique().collect_vec();
        let mut stage = Stage::new(plan, items);
        if let Some(having) = self.having {
            stage.require(&having)?;
            stage.plan = nodes::filter(stage.plan, vec![having])?;
        }
        for mut expansion in self.expansions {
            stage.require(&expansion.list)?;
            stage.plan = with_windows(stage.plan, std::slice::from_mut(&mut expansion.list))?;
            stage.plan = expansion.apply(stage.plan)?;
        }
        stage.finish(ids.iter())
    }
}
