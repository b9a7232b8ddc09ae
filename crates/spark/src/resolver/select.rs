//! A `SELECT` list, with or without grouping.
//!
//! Items are resolved against the input as if no grouping followed; `aggregate` then moves them
//! above the aggregation. What remains runs in Spark's order: `HAVING`, generators, windows.

use bayou_engine::nodes;
use datafusion::logical_expr::{Expr as Lowered, LogicalPlan};
use itertools::Itertools;

use super::Lowering;
use super::context::{Context, Environment};
use super::generate::{Expansion, is_generator};
use super::scope::{Column, Scope};
use super::stage::Stage;
use super::star::Item;
use crate::Result;
use crate::plan::{Aggregate, Expr, Grouping, PlanId, Query, SortKey, Window, WindowSpec};

#[derive(Clone, Copy)]
pub struct Select<'a> {
    pub input: &'a Query,
    pub items: &'a [Expr],
    pub grouping: Option<&'a Grouping>,
    pub having: Option<&'a Expr>,
    /// An aggregation's `ORDER BY`, which may add aggregates of its own.
    pub order: &'a [SortKey],
    /// The aggregation's own id, by which that `ORDER BY` may use its columns.
    pub id: Option<PlanId>,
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
        Self { input, items, grouping: None, having: None, order: &[], id: None }
    }

    pub fn aggregation(aggregate: &'a Aggregate) -> Self {
        let (grouping, having) = (Some(&aggregate.grouping), aggregate.having.as_ref());
        Self { grouping, having, ..Self::projection(&aggregate.input, &aggregate.items) }
    }
}

impl Lowering<'_> {
    /// Whether a list of items makes one row of all its input.
    pub fn aggregates(&self, items: &[Expr], environment: Environment) -> bool {
        let in_window = |name: &str| {
            let mut keys = environment.window(name).into_iter().flat_map(WindowSpec::exprs);
            keys.any(|key| self.has_aggregate(key))
        };
        let groups = |expr: &Expr| match expr {
            Expr::Call(call) if let Some(Window::Named(name)) = &call.over => in_window(name),
            Expr::Call(call) => matches!(call.name.as_str(), "grouping" | "grouping_id"),
            _ => false,
        };
        items.iter().any(|item| self.has_aggregate(item) || item.any(&groups))
    }

    pub fn items(&mut self, items: &[Expr], context: Context) -> Result<Output> {
        let (mut output, mut aliases) = (Output::default(), Scope::default());
        for item in items {
            let context = Context { aliases: Some(&aliases), ..context };
            let names = if let Expr::Alias { names, .. } = item { names.as_slice() } else { &[] };
            let items = match item.without_alias() {
                _ if let Some(items) = self.several(item, context)? => items,
                Expr::Call(call) if is_generator(&call.name) => {
                    let (expansion, items) = self.generator(call, names, context)?;
                    output.expansions.push(expansion);
                    self.declaring_exploded(items, call, context)
                }
                _ => vec![self.item(item, context)?],
            };
            if !names.is_empty() {
                aliases.columns.extend(items.iter().map(|item| item.column.clone()));
            }
            output.items.extend(items);
        }
        Ok(output)
    }

    fn item(&mut self, expr: &Expr, context: Context) -> Result<Item> {
        let value = self.expr(expr, context)?;
        let name = context.output_name(expr, self.settings);
        // A bare column keeps its id and qualifier, so `ORDER BY t.a` still finds it.
        if let Some(column) = self.bare_column(expr, context)? {
            return Ok(Item::passing(&Column { name, ..column.clone() }));
        }
        Ok(Item { column: self.declaring(Column::holding(&name, &value), expr, context), value })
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
        stage.expanding(self.expansions)?.finish(&ids)
    }
}
