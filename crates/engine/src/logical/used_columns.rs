//! Drops the columns and calls that nothing uses, and makes one projection of several.
//!
//! DataFusion's rule takes quadratic time, and drops a grouping key that it takes to depend on the
//! others, though such dependencies wrongly outlive generators, windows and outer joins.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, Expr, JoinType, LogicalPlan, Projection, TableScanBuilder, Window,
};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use itertools::{Itertools, izip};

use crate::nodes;
use crate::places::{Places, projection};

/// Places among a plan's columns.
type Used = BTreeSet<usize>;

#[derive(Debug)]
pub struct PruneColumns;

impl OptimizerRule for PruneColumns {
    fn name(&self) -> &str {
        "prune_columns"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let used = all(&plan);
        pruned(plan, used).map(Transformed::yes)
    }
}

fn all(plan: &LogicalPlan) -> Used {
    (0..plan.schema().fields().len()).collect()
}

/// The `items` that are used, of which the first has the place `first`.
fn kept(items: Vec<Expr>, first: usize, used: &Used) -> Vec<Expr> {
    izip!(first.., items).filter(|(place, _)| used.contains(place)).map(|(_, item)| item).collect()
}

/// A plan that has the used columns and no others.
fn exactly(plan: LogicalPlan, used: Used) -> Result<LogicalPlan> {
    let (schema, count) = (Arc::clone(plan.schema()), used.len());
    let plan = pruned(plan, used.clone())?;
    if plan.schema().fields().len() == count {
        return Ok(plan);
    }
    projection(
        used.into_iter().map(|place| schema.qualified_field(place).into()).collect(),
        plan.into(),
    )
}

/// A plan that has at least the used columns, in their order.
fn pruned(plan: LogicalPlan, mut used: Used) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Projection(Projection { expr, mut input, .. }) => {
            let mut items = kept(expr, 0, &used);
            while let LogicalPlan::Projection(below) = input.as_ref()
                && can_merge(&items, below)
            {
                (items, input) = (merged(items, below)?, Arc::clone(&below.input));
            }
            let used = Places::of(input.schema()).used_by(&items);
            let input = pruned(Arc::unwrap_or_clone(input), used)?;
            let is_idle =
                items.len() == input.schema().fields().len() && items == nodes::columns(&input);
            if is_idle { Ok(input) } else { projection(items, input.into()) }
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr: keys, aggr_expr, .. }) => {
            let calls = kept(aggr_expr, keys.len(), &used);
            if keys.is_empty() && calls.is_empty() {
                return Ok(nodes::one_row());
            }
            let used = Places::of(input.schema()).used_by(keys.iter().chain(&calls));
            let input = exactly(Arc::unwrap_or_clone(input), used)?;
            Aggregate::try_new(input.into(), keys, calls).map(LogicalPlan::Aggregate)
        }
        LogicalPlan::Window(Window { input, window_expr, .. }) => {
            let width = input.schema().fields().len();
            let calls = kept(window_expr, width, &used.split_off(&width));
            used.extend(Places::of(input.schema()).used_by(&calls));
            if calls.is_empty() {
                return pruned(Arc::unwrap_or_clone(input), used);
            }
            let input = exactly(Arc::unwrap_or_clone(input), used)?;
            Window::try_new(calls, input.into()).map(LogicalPlan::Window)
        }
        LogicalPlan::TableScan(scan)
            if scan.projection.as_ref().is_none_or(|it| it.len() > used.len()) =>
        {
            let stored = |place| scan.projection.as_ref().map_or(place, |read| read[place]);
            let read = used.into_iter().map(stored).collect();
            TableScanBuilder::from(scan)
                .with_projection(Some(read))
                .build()
                .map(LogicalPlan::TableScan)
        }
        leaf if leaf.inputs().is_empty() => Ok(leaf),
        other => with_pruned_inputs(other, used),
    }
}

fn with_pruned_inputs(plan: LogicalPlan, used: Used) -> Result<LogicalPlan> {
    let (inputs, exprs) = (plan.inputs(), plan.expressions());
    let mut wanted: Vec<Used> = match &plan {
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_) => {
            vec![used; inputs.len()]
        }
        LogicalPlan::Join(join) => {
            let passed = used.into_iter().map(|place| plan.schema().qualified_field(place).into());
            let passed: Vec<Expr> = passed.collect();
            let places = inputs.iter().map(|side| Places::of(side.schema()).used_by(&passed));
            let (left, right) = places.collect_tuple().unwrap_or_default();
            match join.join_type {
                JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
                    vec![left, right]
                }
                JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                    vec![left, Used::new()]
                }
                _ => vec![Used::new(), right],
            }
        }
        LogicalPlan::Unnest(unnest) => {
            vec![
                used.iter()
                    .filter_map(|place| unnest.dependency_indices.get(*place))
                    .copied()
                    .collect(),
            ]
        }
        LogicalPlan::Extension(extension)
            if let Some(needs) = extension.node.necessary_children_exprs(&Vec::from_iter(used)) =>
        {
            needs.into_iter().map(Used::from_iter).collect()
        }
        _ => inputs.iter().map(|input| all(input)).collect(),
    };
    let marks = matches!(&plan, LogicalPlan::Join(join) if join.join_type == JoinType::LeftMark);
    for (wanted, input) in izip!(&mut wanted, inputs) {
        wanted.extend(Places::of(input.schema()).used_by(&exprs));
        // DataFusion's mark join needs its right side to have a column.
        wanted.extend(all(input).first().filter(|_| marks && wanted.is_empty()));
    }
    let copies_rows =
        !matches!(plan, LogicalPlan::Limit(_) | LogicalPlan::Extension(_) | LogicalPlan::Unnest(_));
    let (narrow, mut wanted) = (if copies_rows { exactly } else { pruned }, wanted.into_iter());
    let plan = plan.map_children(|input| {
        narrow(input, wanted.next().unwrap_or_default()).map(Transformed::yes)
    });
    plan?.data.recompute_schema()
}

/// Whether nothing would be computed twice.
fn can_merge(items: &[Expr], below: &Projection) -> bool {
    let (places, mut uses) = (Places::of(&below.schema), vec![0_usize; below.expr.len()]);
    for item in items {
        nodes::visit(item, |part| {
            part.try_as_col()
                .and_then(|it| places.get(it))
                .into_iter()
                .for_each(|place| uses[place] += 1);
        });
    }
    izip!(uses, &below.expr)
        .all(|(uses, item)| uses <= 1 || item.placement().should_push_to_leaves())
}

/// The `items` over the input of the projection `below` them.
fn merged(items: Vec<Expr>, below: &Projection) -> Result<Vec<Expr>> {
    let (places, names) = (Places::of(&below.schema), NamePreserver::new_for_projection());
    let inlined = |item: Expr| {
        let name = names.save(&item);
        let item = item.transform_up(|part| {
            Ok(match part.try_as_col().and_then(|column| places.get(column)) {
                Some(place) => Transformed::yes(below.expr[place].clone().unalias_nested().data),
                None => Transformed::no(part),
            })
        });
        Ok(name.restore(item?.data.unalias_nested().data))
    };
    items.into_iter().map(inlined).collect()
}
