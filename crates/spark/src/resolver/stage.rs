//! Computes a `SELECT` list in as few steps as its items allow.
//!
//! An item may use an earlier item's alias, and may hold window functions. Either needs a step of
//! its own under the item's, so items wait here until something needs their columns.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use indexmap::IndexMap;

use crate::Result;
use crate::engine::nodes::{self, column, new_id};

pub struct Stage {
    pub plan: LogicalPlan,
    /// Each item's id and value. A value uses only the plan's columns and earlier items.
    waiting: IndexMap<String, Expr>,
}

impl Stage {
    pub fn new(plan: LogicalPlan, items: impl IntoIterator<Item = (String, Expr)>) -> Self {
        let is_computed = |(id, value): &(String, Expr)| *value != column(id);
        Self { plan, waiting: items.into_iter().filter(is_computed).collect() }
    }

    /// Computes the items that `expr` uses.
    pub fn require(&mut self, expr: &Expr) -> Result<()> {
        self.compute(nodes::references(expr).into_iter().map(str::to_owned).collect())
    }

    /// A plan with exactly the columns `ids`.
    pub fn finish<'a>(mut self, ids: impl Iterator<Item = &'a String>) -> Result<LogicalPlan> {
        let used = self.waiting.values().flat_map(nodes::references).map(str::to_owned).collect();
        self.compute(used)?;
        let output =
            ids.map(|id| self.waiting.swap_remove(id).map_or_else(|| column(id), |v| v.alias(id)));
        let mut output: Vec<_> = output.collect();
        Ok(nodes::project(with_windows(self.plan, &mut output)?, output)?)
    }

    fn compute(&mut self, mut wanted: HashSet<String>) -> Result<()> {
        for (id, value) in self.waiting.iter().rev() {
            if wanted.contains(id) {
                wanted.extend(nodes::references(value).into_iter().map(str::to_owned));
            }
        }
        let (due, later) =
            std::mem::take(&mut self.waiting).into_iter().partition(|(id, _)| wanted.contains(id));
        self.waiting = later;
        let (mut step, mut ids) = (Vec::new(), HashSet::new());
        for (id, value) in IndexMap::into_iter(due) {
            if nodes::references(&value).into_iter().any(|used| ids.contains(used)) {
                self.add(std::mem::take(&mut step))?;
                ids.clear();
            }
            step.push(value.alias(&id));
            ids.insert(id);
        }
        self.add(step)
    }

    fn add(&mut self, mut step: Vec<Expr>) -> Result<()> {
        let plan = with_windows(std::mem::take(&mut self.plan), &mut step)?;
        self.plan = nodes::extend(plan, step)?;
        Ok(())
    }
}

/// Computes the window functions in `exprs`, and puts their columns in their places.
pub fn with_windows(mut plan: LogicalPlan, exprs: &mut [Expr]) -> Result<LogicalPlan> {
    let is_window = |expr: &Expr| matches!(expr, Expr::WindowFunction(_));
    let mut calls: IndexMap<Expr, String> = IndexMap::new();
    for expr in exprs.iter_mut().filter(|expr| nodes::contains(expr, is_window)) {
        let replaced = std::mem::take(expr).transform_up(|node| {
            if !is_window(&node) {
                return Ok(Transformed::no(node));
            }
            Ok(Transformed::yes(column(calls.entry(node).or_insert_with(|| new_id("window")))))
        });
        *expr = replaced?.data;
    }
    // Calls share a step if they share a window and none uses another's result.
    let mut calls: Vec<_> = calls.into_iter().collect();
    while let Some(window) = calls.first().map(|(call, _)| window_of(call)) {
        let is_ready =
            |call: &Expr| nodes::references(call).iter().all(|id| nodes::has_column(&plan, id));
        let mut step = vec![calls.remove(0)];
        step.extend(calls.extract_if(.., |(call, _)| window_of(call) == window && is_ready(call)));
        plan = window_step(plan, window, step)?;
    }
    Ok(plan)
}

type Window = (Vec<Expr>, Vec<SortExpr>);

fn window_of(call: &Expr) -> Window {
    match call {
        Expr::WindowFunction(call) => {
            (call.params.partition_by.clone(), call.params.order_by.clone())
        }
        _ => Window::default(),
    }
}

/// The keys become columns first, so that each is computed once, even if it is random.
fn window_step(
    plan: LogicalPlan,
    window: Window,
    calls: Vec<(Expr, String)>,
) -> Result<LogicalPlan> {
    let (mut added, (mut partition_by, mut order_by)) = (Vec::new(), window);
    for key in partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr)) {
        *key = nodes::as_column(std::mem::take(key), &mut added);
    }
    let calls = calls.into_iter().map(|(mut call, id)| {
        if let Expr::WindowFunction(call) = &mut call {
            call.params.partition_by.clone_from(&partition_by);
            call.params.order_by.clone_from(&order_by);
        }
        call.alias(id)
    });
    Ok(nodes::window(nodes::extend(plan, added)?, calls.collect())?)
}
