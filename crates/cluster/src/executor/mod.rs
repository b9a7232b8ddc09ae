//! Ballista's executor, behind our listener. It asks the scheduler for tasks (`membership`), runs
//! them (`task`), and serves their shuffles to its peers.

mod cancellation;
mod membership;
mod shuffles;
mod task;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_executor::flight_service::BallistaFlightService;
use bayou_session::Session;
use bayou_session::limits::STACK_BYTES;
use bayou_table::portable::Site;
use datafusion::execution::TaskContext;
use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::cancellation::Cancellation;
use self::membership::Member;
use self::task::TaskEngine;
use crate::access::{Listener, Security, bracketed};
use crate::codec::FunctionCodec;
use crate::failure::{causes, of_cluster};
use crate::limits::PLAN_BYTES;
use crate::scheduler::Link;
use crate::{Error, Result};

/// One that has its port and has found its scheduler, and joins once it is run.
pub struct Executor {
    link: Link,
    listener: Listener,
    host: String,
}

impl Executor {
    /// `host` is both where it listens and what its peers call.
    pub async fn bind(scheduler: &str, host: &str, port: u16, security: Security) -> Result<Self> {
        let listener = security.listen(host, port).await?;
        let (link, own) = (Link::new(scheduler, security)?, listener.address.ip());
        if own.is_unspecified() || link.greet().await?.is_on_loopback != own.is_loopback() {
            let message = format!(
                "The rest of the cluster might not reach an executor at {host}. Give --host this \
                 machine's own name or address, or leave it out if the scheduler is on loopback."
            );
            return Err(Error::invalid("CLUSTER.UNREACHABLE_HOST", message));
        }
        Ok(Self { link, listener, host: bracketed(host) })
    }

    /// Works with the memory and the credentials of `session`, on `cores` tasks at once, until
    /// `stop`. It calls `joined` with its URL once the scheduler knows it.
    pub async fn run(
        self,
        session: &Session,
        cores: usize,
        joined: impl FnOnce(&str) -> Result<()>,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let Self { link, listener: Listener { mut server, incoming, address }, host } = self;
        let (shuffles, _lock) = shuffles::folder()?;
        let folder = shuffles.path().to_string_lossy().into_owned();
        let workers =
            Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let engine = TaskEngine {
            codec: FunctionCodec {
                site: Site::Executor(session.home()),
                context: context(session, &link.security),
            },
            workers: workers.handle().clone(),
            stop: CancellationToken::new(),
            stirred: Arc::default(),
        };
        let (current, watched) = watch::channel(None);
        let flight = FlightServiceServer::new(BallistaFlightService::new(folder.clone()));
        let serve = server
            .add_service(flight)
            .add_service(ExecutorGrpcServer::new(Cancellation(watched)))
            .serve_with_incoming(incoming);
        let url = link.security.url(&host, address.port());
        let member = Member { link, engine, host, port: address.port(), cores, folder, current };
        let outcome = tokio::select! {
            outcome = member.work(|| joined(&url)) => outcome,
            outcome = serve => outcome.map_err(|cause| {
                of_cluster("CLUSTER.CANNOT_LISTEN", format!("The executor failed: {}.", causes(&cause))).into()
            }),
            () = stop => Ok(()),
        };
        member.leave().await;
        // Cancelled tasks delete the files that they wrote.
        bayou_session::settled().await;
        tokio::task::spawn_blocking(move || drop((workers, shuffles))).await?;
        outcome
    }
}

/// Tasks run by the executor's own settings, whatever came with their job.
fn context(session: &Session, security: &Security) -> Arc<TaskContext> {
    let own = session.engine().task_context();
    let config = (own.session_config().clone())
        .with_ballista_use_tls(security.is_tls())
        .with_ballista_override_create_grpc_client_endpoint(security.for_peers())
        .with_ballista_grpc_client_max_message_size(PLAN_BYTES)
        .set_u64(BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, 200);
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(own.runtime_env()))
}
