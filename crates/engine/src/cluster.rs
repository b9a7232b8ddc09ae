//! The seam to a cluster, which takes a finished plan and moves what it can of it elsewhere.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::Plan;

pub trait Cluster: Debug + Send + Sync {
    /// How many partitions it can run at once.
    fn cores(&self) -> usize;
    /// A plan with the same rows. Parts of `plan` may have been placed before.
    fn place(&self, plan: Plan) -> Result<Plan>;
}

#[derive(Debug)]
pub(crate) struct Placement(pub Arc<dyn Cluster>);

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
