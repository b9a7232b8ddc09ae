//! The seam to a cluster, which takes a finished plan and moves what it can of it elsewhere.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use parking_lot::Mutex;

use crate::Error;

type Plan = Arc<dyn ExecutionPlan>;

pub trait Cluster: Debug + Send + Sync {
    /// How many streams it can run at once.
    fn cores(&self) -> usize;
    /// A plan with the same rows. Parts of `plan` may have been placed before.
    fn place(&self, plan: Plan) -> Result<Plan>;
}

#[derive(Debug)]
pub(crate) struct Placement(pub Arc<dyn Cluster>);

/// The state in which every plan is made for `cluster`.
pub fn on_cluster(state: &SessionState, cluster: &Arc<dyn Cluster>) -> SessionState {
    let placement = Arc::new(Placement(cluster.clone()));
    let mut config = state.config().clone().with_extension(placement.clone());
    let options = config.options_mut();
    // A single stream would mean that rows must keep their order.
    options.execution.target_partitions = cluster.cores().max(2);
    // Its streams share something that processes cannot.
    options.optimizer.enable_round_robin_repartition = false;
    // Rows that pass between processes may change places among those that tie.
    options.optimizer.prefer_existing_sort = false;
    let builder = SessionStateBuilder::new_from_existing(state.clone());
    builder.with_config(config).with_physical_optimizer_rule(placement).build()
}

pub(crate) fn cluster_of(state: &SessionState) -> Option<Arc<dyn Cluster>> {
    Some(state.config().get_extension::<Placement>()?.0.clone())
}

impl PhysicalOptimizerRule for Placement {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        self.0.place(plan)
    }

    fn name(&self) -> &str {
        "placement"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Takes down the plans of a command, which then stops short of writing. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Rehearsal(Arc<Mutex<String>>);

impl Rehearsal {
    /// The class of the error that stops the command.
    pub const OVER: &str = "REHEARSAL_OVER";

    pub fn plans(&self) -> String {
        self.0.lock().clone()
    }

    pub(crate) fn end(&self, plan: Option<&Plan>) -> Error {
        let text = plan.map(|plan| displayable(plan.as_ref()).indent(false).to_string());
        self.0.lock().extend(text);
        Error::invalid(Self::OVER, "The statement was only planned.")
    }
}
