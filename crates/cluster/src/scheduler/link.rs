//! A connection to the scheduler, as a driver or an executor has it.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use datafusion::error::Result;
use tonic::Response;
use tonic::transport::Channel;

use super::{CORES, LOOPBACK, VERSION, VERSION_HEADER};
use crate::access::Security;
use crate::failure::{causes, of_cluster};

pub struct Link {
    pub url: String,
    pub security: Security,
    pub channel: Channel,
    /// As of the last answer.
    cores: AtomicUsize,
}

pub struct Greeting {
    /// Whether the scheduler listens on loopback alone, so that all who reach it share a machine.
    pub is_on_loopback: bool,
}

impl Link {
    pub fn new(url: &str, security: Security) -> Result<Self> {
        let channel = security.scheduler(url)?.connect_lazy();
        Ok(Self { url: url.to_owned(), security, channel, cores: AtomicUsize::default() })
    }

    pub fn client(&self) -> SchedulerGrpcClient<Channel> {
        SchedulerGrpcClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn cores(&self) -> usize {
        self.cores.load(Ordering::Relaxed)
    }

    pub async fn greet(&self) -> Result<Greeting> {
        let response = self.client().get_job_status(GetJobStatusParams::default()).await;
        let is_on_loopback = response.as_ref().is_ok_and(|it| it.metadata().contains_key(LOOPBACK));
        self.answer(response).map(|_| Greeting { is_on_loopback })
    }

    pub async fn status(&self, job: &str) -> Result<Option<Status>> {
        let request = GetJobStatusParams { job_id: job.to_owned() };
        let answer = self.answer(self.client().get_job_status(request).await)?;
        Ok(answer.status.and_then(|job| job.status))
    }

    pub fn answer<T>(&self, response: Result<Response<T>, tonic::Status>) -> Result<T> {
        let response = response.map_err(|status| {
            let cause = std::error::Error::source(&status).map_or(status.message().into(), causes);
            let message = format!("The scheduler at {} does not answer: {cause}.", self.url);
            of_cluster("CLUSTER.SCHEDULER_UNREACHABLE", message)
        })?;
        let header = |name| response.metadata().get(name).and_then(|value| value.to_str().ok());
        // A function is sent as the way to build it, which only the same code follows alike.
        if header(VERSION_HEADER) != Some(VERSION) {
            let theirs = header(VERSION_HEADER).unwrap_or("of no version");
            let message = format!(
                "The scheduler at {} is bayou {theirs}, and this is {VERSION}. Run one version on \
                 every machine.",
                self.url
            );
            return Err(of_cluster("CLUSTER.VERSION_MISMATCH", message));
        }
        let cores = header(CORES).and_then(|count| count.parse().ok());
        self.cores.store(cores.unwrap_or(0), Ordering::Relaxed);
        Ok(response.into_inner())
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}
