//! Computes a `SELECT` list in as few steps as its items allow.
//!
//! An item may use an earlier item's alias, and may hold window functions. Either needs a step of
//! its own under the item's, so items wait here until something needs their columns.

use std::collections::{HashMap, HashSet};

use bayou_engine::compiled::{Step, can_compile, extend_in_turn, used_from_outside};
use bayou_engine::nodes::{self, column, new_id};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use indexmap::IndexMap;
use itertools::Itertools;

use super::generate::Expansion;
use crate::Result;
use crate::limits::MAX_PLANNED_LAYERS;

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
        let kept = self.waiting.keys().cloned().collect();
        self.compute(nodes::references(expr).into_iter().map(str::to_owned).collect(), kept)
    }

    pub fn expanding(mut self, expansions: Vec<Expansion>) -> Result<Self> {
        for mut expansion in expansions {
            self.require(&expansion.list)?;
            self.plan = with_windows(self.plan, std::slice::from_mut(&mut expansion.list))?;
            self.plan = expansion.apply(self.plan)?;
        }
        Ok(self)
    }

    /// A plan with the columns `ids`.
    pub fn finish(mut self, ids: &[String]) -> Result<LogicalPlan> {
        let needed = self.with_sources(ids.iter().cloned().collect());
        self.waiting.retain(|id, _| needed.contains(id));
        let used: HashSet<_> = self.waiting.values().flat_map(nodes::references).collect();
        let used = used.into_iter().filter(|id| self.waiting.contains_key(*id));
        let used: HashSet<_> = used.map(str::to_owned).collect();
        // A long series is computed to its end, which saves copying its columns once more.
        if used.len() > MAX_PLANNED_LAYERS {
            self.compute(needed, ids.iter().cloned().collect())?;
            return Ok(self.plan);
        }
        self.compute(used, ids.iter().cloned().collect())?;
        let output = ids
            .iter()
            .map(|id| self.waiting.swap_remove(id).map_or_else(|| column(id), |v| v.alias(id)));
        let mut output: Vec<_> = output.collect();
        Ok(nodes::project(with_windows(self.plan, &mut output)?, output)?)
    }

    /// `ids`, and those of all the items that they build on.
    fn with_sources(&self, mut ids: HashSet<String>) -> HashSet<String> {
        for (id, value) in self.waiting.iter().rev() {
            if ids.contains(id) {
                ids.extend(nodes::references(value).into_iter().map(str::to_owned));
            }
        }
        ids
    }

    /// Those of the items that are not `kept`, and that no other needs, may get no column.
    fn compute(&mut self, wanted: HashSet<String>, mut kept: HashSet<String>) -> Result<()> {
        let wanted = self.with_sources(wanted);
        let (due, later): (IndexMap<_, _>, _) =
            std::mem::take(&mut self.waiting).into_iter().partition(|(id, _)| wanted.contains(id));
        self.waiting = later;
        let runs =
            layers(due).into_iter().chunk_by(|layer| layer.iter().all(|it| can_compile(&it.1)));
        let runs =
            runs.into_iter().map(|(is_plain, run)| (is_plain, run.collect_vec())).collect_vec();
        kept.extend(runs.iter().flat_map(|(_, run)| used_from_outside(run.iter().flatten())));
        kept.extend(self.waiting.values().flat_map(nodes::references).map(str::to_owned));
        for (is_plain, run) in runs {
            if is_plain && run.len() > MAX_PLANNED_LAYERS {
                self.plan = extend_in_turn(std::mem::take(&mut self.plan), run.concat(), &kept)?;
            } else {
                run.into_iter().try_for_each(|layer| self.add(layer))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, layer: Layer) -> Result<()> {
        let mut step = layer.into_iter().map(|(id, value)| value.alias(id)).collect_vec();
        let plan = with_windows(std::mem::take(&mut self.plan), &mut step)?;
        self.plan = nodes::extend(plan, step)?;
        Ok(())
    }
}

/// Items that do not use each other.
type Layer = Vec<Step>;

/// Puts each item in the layer just above the highest one that it uses.
fn layers(items: IndexMap<String, Expr>) -> Vec<Layer> {
    let (mut layers, mut levels) = (Vec::<Layer>::new(), HashMap::<String, usize>::new());
    for (id, value) in items {
        let below = nodes::references(&value).into_iter().filter_map(|used| levels.get(used)).max();
        let level = below.map_or(0, |level| level + 1);
        levels.insert(id.clone(), level);
        match layers.get_mut(level) {
            Some(layer) => layer.push((id, value)),
            None => layers.push(vec![(id, value)]),
        }
    }
    layers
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
        plan = window_step(plan, step)?;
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

/// Keys and arguments become columns first, so that each is computed once, even if it is random.
/// DataFusion would compute what two calls share below all the windows of a stack.
fn window_step(plan: LogicalPlan, mut calls: Vec<(Expr, String)>) -> Result<LogicalPlan> {
    let (mut added, mut columns) = (Vec::new(), HashMap::new());
    for (call, _) in &mut calls {
        let Expr::WindowFunction(call) = call else { continue };
        let WindowFunctionParams { args, partition_by, order_by, filter, .. } = &mut call.params;
        let args = args.iter_mut().filter(|arg| arg.as_literal().is_none());
        let keys = partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr));
        for value in keys.chain(args).chain(filter.as_deref_mut()) {
            let column = columns.entry(std::mem::take(value));
            value.clone_from(
                column.or_insert_with_key(|it| nodes::as_column(it.clone(), &mut added)),
            );
        }
    }
    let calls = calls.into_iter().map(|(call, id)| call.alias(id));
    Ok(nodes::window(nodes::extend(plan, added)?, calls.collect())?)
}
