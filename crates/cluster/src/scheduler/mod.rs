//! Ballista's scheduler, behind our listener. Every answer also says what the cluster is like.

mod link;

use std::sync::Arc;

use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use ballista_core::config::{
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, BALLISTA_SHUFFLE_SORT_BASED_BATCH_SIZE,
    TaskSchedulingPolicy,
};
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::service::Routes;

pub use self::link::Link;
use crate::access::{Listener, Security};
use crate::codec::StepCodec;
use crate::failure::{causes, of_cluster};
use crate::{Error, Result, limits};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const VERSION_HEADER: &str = "bayou-version";
const CORES: &str = "bayou-cores";
const LOOPBACK: &str = "bayou-loopback";

type Ballista = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// One that has its port, and answers once it is run.
pub struct Scheduler {
    listener: Listener,
    ballista: Ballista,
    url: String,
}

impl Scheduler {
    pub async fn bind(host: &str, port: u16, security: &Security) -> Result<Self> {
        let listener = security.listen(host, port).await?;
        let url = security.url(host, listener.address.port());
        let config = SchedulerConfig {
            // An executor that is pushed its tasks takes them on a port that cannot have TLS.
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            executor_timeout_seconds: limits::EXECUTOR_TIMEOUT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            finished_job_state_clean_up_interval_seconds: limits::JOB_STATE_SECONDS,
            finished_job_data_clean_up_interval_seconds: limits::JOB_RESULT_SECONDS,
            override_physical_codec: Some(Arc::new(StepCodec::default())),
            override_create_grpc_client_endpoint: Some(security.for_peers()),
            ..SchedulerConfig::default()
        };
        let state = Arc::new(|config| Ok(SessionStateBuilder::new().with_config(config).build()));
        let cluster = BallistaCluster::new_memory(url.clone(), state, Arc::new(job_config));
        let ballista =
            create_scheduler(cluster, Arc::new(config)).await.map_err(|cause| failed(&cause))?;
        Ok(Self { listener, ballista, url })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Ends only if it fails.
    pub async fn run(self) -> Result<()> {
        let Listener { mut server, incoming, address } = self.listener;
        let service = SchedulerGrpcServer::new(self.ballista.clone());
        let routes = Routes::new(service.max_decoding_message_size(2 * limits::PLAN_BYTES));
        let state = (Arc::new(self.ballista), address.ip().is_loopback());
        let routes = routes.into_axum_router().layer(map_response_with_state(state, described));
        server
            .add_routes(routes.into())
            .serve_with_incoming(incoming)
            .await
            .map_err(|cause| failed(&cause))
    }
}

fn failed(cause: &(dyn std::error::Error + 'static)) -> Error {
    of_cluster("CLUSTER.CANNOT_LISTEN", format!("The scheduler failed: {}.", causes(cause))).into()
}

/// Leaves a plan's partitions as the driver made them, and gives each a task.
fn job_config() -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_repartition_file_scans(false)
        .with_repartition_sorts(false)
        .with_prefer_existing_union(true)
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
        .set_usize(BALLISTA_SHUFFLE_SORT_BASED_BATCH_SIZE, limits::SHUFFLED_BATCH_ROWS)
}

async fn described(
    State((ballista, is_on_loopback)): State<(Arc<Ballista>, bool)>,
    mut response: Response,
) -> Response {
    let executors = ballista.state.executor_manager.get_executors_state().await.unwrap_or_default();
    let cores: u32 = executors.iter().map(|(executor, ..)| executor.specification.vcores).sum();
    let headers = response.headers_mut();
    headers.insert(VERSION_HEADER, axum::http::HeaderValue::from_static(VERSION));
    headers.insert(CORES, cores.into());
    if is_on_loopback {
        headers.insert(LOOPBACK, 1.into());
    }
    response
}
