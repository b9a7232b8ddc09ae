//! Keeps Ballista's loop asking the scheduler for work.

use std::sync::Arc;

use ballista_core::ids::new_instance_id;
use ballista_core::serde::protobuf::{ExecutorRegistration, ExecutorStoppedParams};
use ballista_core::serde::scheduler::ExecutorSpecification;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::prelude::SessionConfig;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::task::TaskEngine;
use crate::Result;
use crate::codec::StepCodec;
use crate::limits::{FAREWELL_TIMEOUT, FIRST_PAUSE, LONGEST_PAUSE, SLOW_PAUSE};
use crate::scheduler::Link;

pub struct Member {
    pub link: Link,
    pub engine: TaskEngine,
    pub host: String,
    pub port: u16,
    pub cores: usize,
    pub folder: String,
    /// Who the scheduler takes it to be.
    pub current: watch::Sender<Option<Arc<Executor>>>,
}

impl Member {
    /// A call that fails may have carried tasks or their results, and Ballista would wait for
    /// those for ever. So the executor then joins as another, and the old one's work is done again.
    pub async fn work(&self, joined: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut joined = Some(joined);
        loop {
            let engine = TaskEngine { stop: self.engine.stop.child_token(), ..self.engine.clone() };
            let ends_tasks = engine.stop.clone().drop_guard();
            self.until_lost(engine, &mut joined).await?;
            drop(ends_tasks);
            tracing::warn!("The scheduler at {} is lost. Trying to join it again.", self.link.url);
            sleep(SLOW_PAUSE).await;
            while self.link.greet().await.is_err() {
                sleep(SLOW_PAUSE).await;
            }
            self.resign().await;
        }
    }

    async fn until_lost(
        &self,
        engine: TaskEngine,
        joined: &mut Option<impl FnOnce() -> Result<()>>,
    ) -> Result<()> {
        let executor = Arc::new(self.executor(engine));
        self.current.send_replace(Some(executor.clone()));
        let (ask, health, client) =
            (Arc::new(Notify::new()), ExecutorHealth::new(), self.link.client());
        let logical = Arc::new(BallistaLogicalExtensionCodec::default());
        let codec: BallistaCodec = BallistaCodec::new(logical, Arc::new(StepCodec::default()));
        // The next stage is likely to come right after a task, so that is when to ask often.
        let prompt = async {
            let (mut pause, mut was_known) = (FIRST_PAUSE, false);
            loop {
                let is_stirred = timeout(pause, self.engine.stirred.notified()).await.is_ok();
                pause = if is_stirred { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                // The loop asks again only when it is told to, so no failure goes unseen here.
                if health.is_ready() {
                    was_known = true;
                    joined.take().map_or(Ok(()), |joined| joined())?;
                } else if was_known {
                    return Ok(());
                }
                ask.notify_one();
            }
        };
        tokio::select! {
            _ = poll_loop(client, executor, codec, Some(ask.clone()), None, health.clone()) => Ok(()),

            failure = prompt => failure,
        }
    }

    fn executor(&self, engine: TaskEngine) -> Executor {
        let registration = ExecutorRegistration {
            id: new_instance_id(),
            host: Some(self.host.clone()),
            port: self.port.into(),
            grpc_port: self.port.into(),
            specification: Some(
                ExecutorSpecification::default().with_vcores(self.cores as u32).into(),
            ),
            os_info: Some(Default::default()),
            ballista_protocol_version: ballista_core::BALLISTA_PROTOCOL_VERSION,
        };
        let runtime = engine.codec.context.runtime_env();
        let no_functions = datafusion::execution::SessionStateBuilder::new().build();
        Executor::new(
            registration,
            &self.folder,
            Arc::new(move |_| Ok(runtime.clone())),
            Arc::new(SessionConfig::new),
            Arc::new((&no_functions).into()),
            Arc::new(LoggingMetricsCollector::default()),
            self.cores,
            Arc::new(engine),
        )
    }

    /// Ends the tasks, and has the scheduler give them to others without waiting.
    pub async fn leave(&self) {
        self.engine.stop.cancel();
        self.resign().await;
    }

    async fn resign(&self) {
        let Some(executor) = self.current.send_replace(None) else { return };
        let (executor_id, reason) = (executor.metadata.id.clone(), "it stopped".to_owned());
        let mut client = self.link.client();
        // If the scheduler does not hear it, it finds out by the silence.
        let _ = timeout(
            FAREWELL_TIMEOUT,
            client.executor_stopped(ExecutorStoppedParams { executor_id, reason }),
        )
        .await;
    }
}
