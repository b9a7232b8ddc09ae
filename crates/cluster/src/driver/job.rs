//! One job: submitted, awaited, read, and at last let go of.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use ballista_core::client::BallistaClient;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, PartitionLocation,
    execute_query_result,
};
use bayou_table::{Cleanup, Cleanups};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use crate::Plan;
use crate::codec::StepCodec;
use crate::failure::{REFUSED_RERUN, of_cluster, received};
use crate::limits::{
    FAREWELL_TIMEOUT, FIRST_PAUSE, IDLE_JOB_TIMEOUT, JOB_ATTEMPTS, LONGEST_PAUSE, PLAN_BYTES,
};
use crate::scheduler::Link;

pub struct Job {
    link: Arc<Link>,
    /// Where each partition's rows are: those of one attempt at its task.
    results: Vec<PartitionLocation>,
    _release: Cleanup,
}

impl Job {
    /// Ends when the job has. Dropping the future cancels it.
    pub async fn run(link: Arc<Link>, steps: Plan) -> Result<Arc<Self>> {
        for _ in 0..JOB_ATTEMPTS {
            let id = submit(&link, steps.clone()).await?;
            let has_ended = Arc::new(AtomicBool::new(false));
            let release =
                Cleanups::default().on_drop(release(link.clone(), id.clone(), has_ended.clone()));
            if let Some(results) = results(&link, &id).await? {
                has_ended.store(true, Ordering::Relaxed);
                // A partition is there twice if the executor that first made it was given up for dead.
                if results.iter().map(stream_of).all_unique() {
                    return Ok(Arc::new(Self { link, results, _release: release }));
                }
            }
            tracing::warn!(job = id, "an executor was lost, so its job starts again");
        }
        let message = format!("A job was started {JOB_ATTEMPTS} times, and each lost an executor.");
        Err(of_cluster("CLUSTER.EXECUTOR_LOST", message))
    }

    pub fn rows(self: Arc<Self>, partition: usize) -> impl Stream<Item = Result<RecordBatch>> {
        let is_wanted = |it: &&PartitionLocation| stream_of(it) == Some(partition);
        let places: Vec<_> = self.results.iter().filter(is_wanted).cloned().collect();
        let rows = stream::iter(places).then(move |place| self.clone().fetch(place));
        rows.try_flatten().map_err(|error| {
            let message = format!(
                "An executor was lost with the result of a job. Run the statement again. {}",
                error.message()
            );
            of_cluster("CLUSTER.EXECUTOR_LOST", message)
        })
    }

    async fn fetch(self: Arc<Self>, place: PartitionLocation) -> Result<SendableRecordBatchStream> {
        let (layout, security) = (place.layout(), &self.link.security);
        let (executor, id) =
            (place.executor_meta.unwrap_or_default(), place.partition_id.unwrap_or_default());
        let secure = Some(Arc::new(BallistaConfigGrpcEndpoint::new(security.for_peers())));
        let (host, port, tls) = (&executor.host, executor.port as u16, security.is_tls());
        let fetch = async {
            let mut client =
                BallistaClient::try_new(host, port, PLAN_BYTES, tls, secure, 1, 0, 0, 0).await?;
            client.fetch_partition(&executor.id, &id.into(), place.file_id, layout, false).await
        };
        fetch.await.map_err(|error| DataFusionError::Execution(error.to_string()))
    }
}

fn stream_of(place: &PartitionLocation) -> Option<usize> {
    place.partition_id.as_ref().map(|id| id.partition_id as usize)
}

async fn submit(link: &Link, steps: Plan) -> Result<String> {
    let plan =
        PhysicalPlanNode::try_from_physical_plan(steps, &StepCodec::default())?.encode_to_vec();
    if plan.len() >= PLAN_BYTES {
        let message = "The plan is over 1 GB. Compact the table, or narrow the statement.";
        return Err(of_cluster("CLUSTER.PLAN_TOO_LARGE", message.to_owned()));
    }
    let query = ExecuteQueryParams { query: Some(Query::PhysicalPlan(plan)), ..Default::default() };
    let mut request = tonic::Request::new(query);
    ballista_core::version::insert_version_header(request.metadata_mut());
    match link.answer(link.client().execute_query(request).await)?.result {
        Some(execute_query_result::Result::Success(job)) => Ok(job.job_id),
        refusal => Err(received(&format!("{refusal:?}"))),
    }
}

/// None if the job has to start again.
async fn results(link: &Link, id: &str) -> Result<Option<Vec<PartitionLocation>>> {
    let (mut pause, mut last_hope) = (FIRST_PAUSE, Instant::now());
    loop {
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
        match link.status(id).await? {
            Some(Status::Successful(job)) => return Ok(Some(job.partition_location)),
            Some(Status::Failed(job)) if job.error.contains(REFUSED_RERUN) => return Ok(None),
            Some(Status::Failed(job)) => return Err(received(&job.error)),
            Some(_) if link.cores() > 0 => last_hope = Instant::now(),
            _ if last_hope.elapsed() < IDLE_JOB_TIMEOUT => {}
            Some(_) => {
                let message = format!(
                    "The cluster has no executor. Start one: bayou cluster executor --scheduler {}",
                    link.url
                );
                return Err(of_cluster("CLUSTER.NO_EXECUTORS", message));
            }
            None => return Err(received("the scheduler has forgotten it")),
        }
    }
}

/// Stops the job's tasks, or has its results deleted. If that fails, the scheduler does it in time.
async fn release(link: Arc<Link>, job_id: String, has_ended: Arc<AtomicBool>) {
    let mut client = link.client();
    let request = async {
        if has_ended.load(Ordering::Relaxed) {
            drop(client.clean_job_data(CleanJobDataParams { job_id, ..Default::default() }).await);
        } else {
            drop(client.cancel_job(CancelJobParams { job_id }).await);
        }
    };
    let _ = timeout(FAREWELL_TIMEOUT, request).await;
}
