//! Whether the server takes new work, as the gRPC health check tells it, and how it stops doing so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use crate::{Error, Result};

/// The server as a whole, and its one service.
const CHECKED: [&str; 2] = ["", "spark.connect.SparkConnectService"];

/// After its last result a client still asks for settings, and releases the operation.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Admission {
    health: HealthReporter,
    is_closed: AtomicBool,
    /// Has a receiver for each stream of results that is being sent.
    streams: watch::Sender<()>,
}

impl Admission {
    pub async fn open(&self) {
        self.report(ServingStatus::Serving).await;
    }

    pub fn health_service(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.health.clone()))
    }

    pub fn check(&self) -> Result<()> {
        if !self.is_closed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let message = "The server is stopping, and did not start this. Connect to another.";
        Err(Error::invalid("CONNECT.SERVER_STOPPING", message))
    }

    /// Keeps a drain waiting for as long as it is held.
    pub fn ticket(&self) -> impl Send + use<> {
        self.streams.subscribe()
    }

    /// Refuses new statements, and waits until the running ones have sent their results.
    pub async fn drain(self: Arc<Self>) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.report(ServingStatus::NotServing).await;
        while !self.streams.is_closed() {
            self.streams.closed().await;
            tokio::time::sleep(LINGER).await;
        }
    }

    async fn report(&self, status: ServingStatus) {
        for name in CHECKED {
            self.health.set_service_status(name, status).await;
        }
    }
}
