//! Decides where each operator runs. One goes to the executors if it can and all below it have.

use std::sync::Arc;

use bayou_engine::operator::{Body, body_of, node};
use bayou_table::portable::touches_files;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, Partitioning, PhysicalExpr, replace_children_if_necessary,
};
use itertools::Itertools;

use super::Driver;
use super::remote::Remote;
use super::shipping::Sent;
use crate::Plan;

enum Placed {
    Here(Plan),
    /// A plan, and the same as it can be sent.
    Anywhere(Plan, Sent),
}

/// Tells EXPLAIN why the operator below it, and so all above, runs on the driver.
#[derive(Clone)]
struct OnDriver(String);

impl Body for OnDriver {
    const NAME: &str = "DriverExec";

    fn detail(&self) -> Option<String> {
        Some(format!("the next step runs on the driver, because {}", self.0))
    }
}

/// Rows that the driver holds or makes up are not worth sending, unless they meet files.
fn is_worth_sending(plan: &Plan) -> Result<bool> {
    plan.exists(|node| Ok(touches_files(node)))
}

impl Driver {
    pub(super) fn placed(&self, plan: Plan) -> Result<Plan> {
        if is_worth_sending(&plan)? { self.fetched(self.decide(&plan)?) } else { Ok(plan) }
    }

    fn decide(&self, plan: &Plan) -> Result<Placed> {
        if let Some(remote) = body_of::<Remote>(plan) {
            return Ok(Placed::Anywhere(plan.clone(), remote.sent.clone()));
        }
        if body_of::<OnDriver>(plan).is_some() {
            return Ok(Placed::Here(plan.clone()));
        }
        let inputs: Vec<_> = plan.children().into_iter().map(|it| self.decide(it)).try_collect()?;
        let sent = inputs.iter().map(|input| match input {
            Placed::Here(_) => None,
            Placed::Anywhere(_, sent) => Some(sent.clone()),
        });
        let refusal = match sent.collect::<Option<_>>().map(|inputs| self.ship(plan, inputs)) {
            Some(Ok(sent)) => return Ok(Placed::Anywhere(plan.clone(), sent)),
            Some(Err(error)) => Some(reason(&error)),
            None => None,
        };
        let inputs = inputs.into_iter().map(|input| self.as_input(input)).try_collect()?;
        let plan = replace_children_if_necessary(plan.clone(), inputs)?;
        let Some(reason) = refusal else { return Ok(Placed::Here(plan)) };
        tracing::debug!(step = plan.name(), reason, "a step runs on the driver");
        Ok(Placed::Here(node(OnDriver(reason), vec![plan])?))
    }

    fn fetched(&self, placed: Placed) -> Result<Plan> {
        match placed {
            Placed::Anywhere(plan, sent) if is_worth_sending(&plan)? => {
                Remote::node(self.link.clone(), plan, sent)
            }
            Placed::Here(plan) | Placed::Anywhere(plan, _) => Ok(plan),
        }
    }

    /// An operator on the driver may count on equal keys being in the partition where DataFusion
    /// would put them, and Ballista does not promise that.
    fn as_input(&self, placed: Placed) -> Result<Plan> {
        let Placed::Anywhere(plan, _) = &placed else { return self.fetched(placed) };
        let (by, order) = (plan.output_partitioning().clone(), plan.output_ordering().cloned());
        let rows = self.fetched(placed)?;
        let Partitioning::Hash(keys, 2..) = &by else { return Ok(rows) };
        // Nothing can count on a key that a projection has dropped.
        let is_gone = |key: &Arc<dyn PhysicalExpr>| {
            key.exists(|part| Ok(part.is::<UnKnownColumn>())).unwrap_or(false)
        };
        if body_of::<Remote>(&rows).is_none() || keys.iter().any(is_gone) {
            return Ok(rows);
        }
        let shuffled: Plan = Arc::new(RepartitionExec::try_new(rows, by)?);
        let sorted =
            |order| SortExec::new(order, shuffled.clone()).with_preserve_partitioning(true);
        let shuffled = order.map_or(shuffled.clone(), |order| Arc::new(sorted(order)));
        node(OnDriver("the one above it does".to_owned()), vec![shuffled])
    }
}

fn reason(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::NotImplemented(reason) => reason.clone(),
        other => format!("it cannot be sent ({})", other.message().lines().next().unwrap_or("")),
    }
}
