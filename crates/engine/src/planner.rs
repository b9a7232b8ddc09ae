//! From the rewritten logical plan to a physical one: the steps that need open scans, and then
//! DataFusion's planner, taught our own nodes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use parking_lot::Mutex;

use crate::marks::{Mark, Marked, estimated};
use crate::nodes::new_id;
use crate::python::MapNode;
use crate::reuse::{Reuse, mark_copies};
use crate::tap::TapNode;
use crate::{Excluded, Plan, Rewrite, cost, operator, physical, scans};

#[derive(Debug)]
pub struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let (excluded, mut plan) = (Excluded::of(session.config()), plan.clone());
        if excluded.allows(Rewrite::ReuseAggregates) {
            plan = mark_copies(plan)?;
        }
        let estimates = session.config_options().optimizer.join_reordering
            && plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))?;
        plan = scans::open(plan, session, estimates, excluded.allows(Rewrite::PruneFields)).await?;
        if estimates {
            plan = cost::arrange_joins(plan, &excluded)?;
        }
        let plan = plan.transform_up(name_keys)?.data;
        let ours = Arc::new(OwnNodes::default());
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![ours]);
        planner.create_physical_plan(&plan, session).await
    }
}

/// DataFusion names a join's computed keys by their text, without the casts in it. So some need a name.
fn name_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
    let mut taken = HashSet::new();
    for key in join.on.iter_mut().flat_map(|(left, right)| [left, right]) {
        if key.try_as_col().is_none() && !taken.insert(key.schema_name().to_string()) {
            *key = std::mem::take(key).alias(new_id("key"));
        }
    }
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}

/// Plans the nodes of one plan.
#[derive(Default)]
struct OwnNodes {
    copies: Mutex<HashMap<usize, Reuse>>,
}

impl OwnNodes {
    fn marked(&self, input: Plan, mark: Mark) -> Result<Plan> {
        match mark {
            Mark::Rows(rows) => {
                let statistics = Statistics::new_unknown(&input.schema());
                estimated(input, statistics.with_num_rows(Precision::Inexact(rows)))
            }
            Mark::Copy(number) => {
                let mut copies = self.copies.lock();
                let reuse = copies.entry(number).or_insert_with(|| Reuse::new(number));
                operator::node(reuse.clone(), vec![input])
            }
            Mark::Partial => first_phase(input),
        }
    }
}

/// DataFusion plans an aggregate in two phases. Where the state of each call is its result so far,
/// the first gives the same columns under other names.
fn first_phase(aggregate: Plan) -> Result<Plan> {
    let first = aggregate.downcast_ref().map(AggregateExec::input);
    let is_first = |it: &AggregateExec| *it.mode() == AggregateMode::Partial;
    let Some(first) = first.filter(|it| it.downcast_ref().is_some_and(is_first)) else {
        return Ok(aggregate);
    };
    let schema = aggregate.schema();
    let names = schema.fields().iter().map(|field| field.name().clone());
    let items = names.enumerate().map(|(at, name)| (physical::column(first, at).0, name));
    Ok(Arc::new(ProjectionExec::try_new(items, first.clone())?))
}

#[async_trait]
impl ExtensionPlanner for OwnNodes {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let (node, [input]) = (node.as_any(), inputs) else { return Ok(None) };
        if let Some(Marked { mark, .. }) = node.downcast_ref() {
            return self.marked(Arc::clone(input), *mark).map(Some);
        }
        if let Some(map) = node.downcast_ref::<MapNode>() {
            return map.exec(Arc::clone(input)).map(Some);
        }
        node.downcast_ref::<TapNode>().map(|tap| tap.exec(Arc::clone(input))).transpose()
    }
}
