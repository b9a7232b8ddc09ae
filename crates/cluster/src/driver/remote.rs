//! The node on the driver that stands for a part which runs on the executors.

use std::sync::Arc;

use bayou_engine::operator::{Body, body_of, node, partitions, spread};
use bayou_types::batch::renamed;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::job::Job;
use super::shipping::Sent;
use crate::Plan;
use crate::scheduler::Link;

/// Its input is the plan that was sent, which is there to be shown and asked about.
pub struct Remote {
    link: Arc<Link>,
    pub sent: Sent,
    properties: Arc<PlanProperties>,
    /// One job makes the rows of all partitions.
    job: Arc<OnceCell<Result<Arc<Job>, Arc<DataFusionError>>>>,
}

impl Remote {
    /// The rows still have the order that `plan` knew of.
    pub fn node(link: Arc<Link>, plan: Plan, sent: Sent) -> Result<Plan> {
        let mut known = plan.properties().eq_properties.clone();
        known.clear_per_partition_constants();
        let properties = spread(known, partitions(&sent.steps));
        // Parts that were sent by themselves before are now parts of this.
        let plan = plan.transform_down(|part| {
            Ok(match part.children().first().filter(|_| body_of::<Self>(&part).is_some()) {
                Some(inner) => Transformed::new(Arc::clone(inner), true, TreeNodeRecursion::Jump),
                None => Transformed::no(part),
            })
        });
        node(Self { link, sent, properties, job: Arc::default() }, vec![plan?.data])
    }
}

/// A copy of a plan runs anew.
impl Clone for Remote {
    fn clone(&self) -> Self {
        let (link, properties) = (self.link.clone(), self.properties.clone());
        Self { link, sent: self.sent.clone(), properties, job: Arc::default() }
    }
}

impl Body for Remote {
    const NAME: &str = "ClusterExec";

    fn detail(&self) -> Option<String> {
        Some(format!("the steps below run on the executors of {}", self.link.url))
    }

    fn properties(&self, _: &[Plan]) -> Result<Arc<PlanProperties>> {
        Ok(self.properties.clone())
    }

    fn execute(
        &self,
        _: &[Plan],
        partition: usize,
        _: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (link, job, steps) = (self.link.clone(), self.job.clone(), self.sent.steps.clone());
        let rows = async move {
            let job = job.get_or_init(|| Job::run(link, steps).map_err(Arc::new)).await;
            Ok::<_, DataFusionError>(job.as_ref()?.clone().rows(partition))
        };
        // The rows take the driver's names and nullability, which a union may have changed.
        let schema = self.properties.eq_properties.schema().clone();
        let named = schema.clone();
        let rows = rows.try_flatten_stream().and_then(move |batch| {
            std::future::ready(renamed(batch, &named).map_err(DataFusionError::from))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }
}
