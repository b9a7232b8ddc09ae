//! The one call that a scheduler makes to an executor which fetches its own tasks.

use std::sync::Arc;

use ballista_core::serde::protobuf as message;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_executor::executor::Executor;
use tokio::sync::watch;
use tonic::{Request, Response, Status};

pub struct Cancellation(pub watch::Receiver<Option<Arc<Executor>>>);

type Answer<T> = Result<Response<T>, Status>;

fn refused<T>() -> Answer<T> {
    Err(Status::unimplemented("this executor takes its orders when it asks for work"))
}

#[tonic::async_trait]
impl ExecutorGrpc for Cancellation {
    async fn cancel_tasks(
        &self,
        request: Request<message::CancelTasksParams>,
    ) -> Answer<message::CancelTasksResult> {
        let executor = self.0.borrow().clone();
        let executor =
            executor.ok_or_else(|| Status::unavailable("the executor has not joined"))?;
        for task in request.into_inner().task_infos {
            let (stage, id) = (task.stage_id as usize, task.task_id as usize);
            let cancelled = executor.cancel_task(task.job_id.into(), stage, id).await;
            cancelled.map_err(|error| Status::internal(error.to_string()))?;
        }
        Ok(Response::new(message::CancelTasksResult { cancelled: true }))
    }

    async fn launch_task(
        &self,
        _: Request<message::LaunchTaskParams>,
    ) -> Answer<message::LaunchTaskResult> {
        refused()
    }

    async fn launch_multi_task(
        &self,
        _: Request<message::LaunchMultiTaskParams>,
    ) -> Answer<message::LaunchMultiTaskResult> {
        refused()
    }

    async fn stop_executor(
        &self,
        _: Request<message::StopExecutorParams>,
    ) -> Answer<message::StopExecutorResult> {
        refused()
    }

    async fn remove_job_data(
        &self,
        _: Request<message::RemoveJobDataParams>,
    ) -> Answer<message::RemoveJobDataResult> {
        refused()
    }
}
