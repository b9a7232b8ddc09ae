//! The handles by which queries are watched and stopped.

use std::collections::VecDeque;
use std::sync::Arc;

use bayou_sources::stream::now_millis;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use uuid::Uuid;

use crate::limits::{RECENT_PROGRESS, REMEMBERED_QUERIES};
use crate::progress::time_text;
use crate::{Error, Result};

/// One run of a query.
pub struct StreamingQuery {
    /// The same for every run on one checkpoint.
    pub id: String,
    pub run_id: String,
    pub name: Option<String>,
    pub plan: String,
    pub started: String,
    status: watch::Sender<Status>,
    stop: watch::Sender<bool>,
    listeners: Listeners,
}

/// What a listener is told. Each comes with its JSON, as Spark has it.
#[derive(Clone, Copy)]
pub enum Event {
    Progress,
    Idle,
    Terminated,
}

type Listeners = Arc<Mutex<Vec<mpsc::UnboundedSender<(Event, String)>>>>;

#[derive(Default)]
pub struct Status {
    pub message: &'static str,
    pub is_data_available: bool,
    pub is_trigger_active: bool,
    /// JSON, oldest first.
    pub progress: VecDeque<String>,
    /// `None` while the query is active.
    pub outcome: Option<Result<()>>,
    /// How often the sources have been looked at, and the last of those times that found nothing.
    rounds: u64,
    idle_round: u64,
}

impl StreamingQuery {
    fn tell(&self, event: Event, json: &Value) {
        self.listeners.lock().retain(|listener| listener.send((event, json.to_string())).is_ok());
    }

    /// The query cannot report anything until this is dropped.
    pub fn status(&self) -> watch::Ref<'_, Status> {
        self.status.borrow()
    }

    pub fn is_active(&self) -> bool {
        self.status().outcome.is_none()
    }

    /// Waits for the end, and gives the error that caused it.
    pub async fn terminated(&self) -> Result<()> {
        self.wait_for(|_| false).await
    }

    /// Waits until every row that the sources have now is in the sink.
    pub async fn process_all_available(&self) -> Result<()> {
        let begun = self.status().rounds;
        self.wait_for(|status| status.idle_round > begun).await
    }

    /// Once this returns, the checkpoint is free for another run.
    pub async fn stop(&self) {
        self.stop.send_replace(true);
        let _ = self.terminated().await;
    }

    async fn wait_for(&self, test: impl Fn(&Status) -> bool) -> Result<()> {
        let mut changes = self.status.subscribe();
        let reached = changes.wait_for(|status| status.outcome.is_some() || test(status)).await;
        reached.ok().and_then(|status| status.outcome.clone()).unwrap_or(Ok(()))
    }

    pub(super) fn stop_asked(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.wait_for(|is_asked| *is_asked).await) }
    }

    pub(super) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stop_asked() => Err(Error::invalid("OPERATION_CANCELED", "It was stopped.")),
            outcome = work => outcome,
        }
    }

    pub(super) fn begin_round(&self) -> u64 {
        self.status.send_modify(|status| status.rounds += 1);
        self.status().rounds
    }

    pub(super) fn begin_batch(&self) {
        self.status.send_modify(|status| {
            (status.message, status.is_data_available, status.is_trigger_active) =
                ("Processing new data", true, true);
        });
    }

    pub(super) fn end_round(&self, round: u64, was_idle: bool) {
        self.status.send_modify(|status| {
            status.message = "Waiting for next trigger";
            (status.is_data_available, status.is_trigger_active) = (!was_idle, false);
            if was_idle {
                (status.message, status.idle_round) = ("Waiting for data to arrive", round);
            }
        });
    }

    pub(super) fn report(&self, progress: &Value, is_idle: bool) {
        match is_idle {
            true => self.tell(Event::Idle, progress),
            false => self.tell(Event::Progress, &json!({ "progress": progress })),
        }
        self.status.send_modify(|status| {
            if status.progress.len() == RECENT_PROGRESS {
                status.progress.pop_front();
            }
            status.progress.push_back(progress.to_string());
        });
    }

    /// What the user is told of a run that ended with `outcome`.
    fn verdict(&self, outcome: Result<()>) -> Result<()> {
        let Some(cause) = outcome.err().filter(|_| !*self.stop.borrow()) else { return Ok(()) };
        let (id, run_id) = (&self.id, &self.run_id);
        // The message may hold a row's values, so only the class is logged.
        tracing::warn!("The streaming query {id} has failed with {}.", cause.class);
        let message =
            format!("Query [id = {id}, runId = {run_id}] terminated with exception: {cause}");
        Err(Error::of_kind(cause.kind, "STREAM_FAILED", message))
    }

    fn end(&self, outcome: Result<()>) {
        let error = outcome.as_ref().err();
        let event = json!({
            "id": self.id,
            "runId": self.run_id,
            "exception": error.map(Error::to_string),
            "errorClassOnException": error.map(|error| &error.class),
        });
        self.tell(Event::Terminated, &event);
        self.status.send_modify(|status| {
            status.message = if outcome.is_ok() { "Stopped" } else { "Terminated with exception" };
            (status.is_data_available, status.is_trigger_active) = (false, false);
            status.outcome = Some(outcome);
        });
    }
}

/// The queries of one session. They stop when this is dropped.
#[derive(Default)]
pub struct Streams {
    /// Oldest first.
    queries: Mutex<Vec<Arc<StreamingQuery>>>,
    /// How a query has ended, if one has. An error stays until it is reset.
    ended: watch::Sender<Option<Result<()>>>,
    pub(super) starting: tokio::sync::Mutex<()>,
    listeners: Listeners,
}

impl Streams {
    pub(super) fn new_query(
        &self,
        id: String,
        name: Option<String>,
        plan: String,
    ) -> Arc<StreamingQuery> {
        let status =
            watch::Sender::new(Status { message: "Initializing sources", ..Status::default() });
        let (run_id, started) = (Uuid::new_v4().to_string(), time_text(now_millis()));
        let (stop, listeners) = (watch::Sender::new(false), Arc::clone(&self.listeners));
        Arc::new(StreamingQuery { id, run_id, name, plan, started, status, stop, listeners })
    }

    /// The events of all its queries from now on.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<(Event, String)> {
        let (listener, events) = mpsc::unbounded_channel();
        self.listeners.lock().push(listener);
        events
    }

    /// Each listener still gets the events that there have been.
    pub fn stop_listening(&self) {
        self.listeners.lock().clear();
    }

    pub fn active(&self) -> Vec<Arc<StreamingQuery>> {
        self.queries.lock().iter().filter(|query| query.is_active()).cloned().collect()
    }

    /// A run, be it one that has ended.
    pub fn run(&self, run_id: &str) -> Option<Arc<StreamingQuery>> {
        self.queries.lock().iter().find(|query| query.run_id == run_id).cloned()
    }

    pub async fn any_terminated(&self) -> Result<()> {
        let mut ended = self.ended.subscribe();
        let outcome = ended.wait_for(Option::is_some).await;
        outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    pub fn reset_terminated(&self) {
        self.ended.send_replace(None);
    }

    /// Does not wait for them.
    pub fn stop_all(&self) {
        for query in self.queries.lock().iter() {
            query.stop.send_replace(true);
        }
    }

    pub(super) fn spawn(
        &self,
        query: Arc<StreamingQuery>,
        run: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let mut queries = self.queries.lock();
        if queries.len() >= REMEMBERED_QUERIES
            && let Some(oldest) = queries.iter().position(|query| !query.is_active())
        {
            queries.remove(oldest);
        }
        queries.push(Arc::clone(&query));
        let ended = self.ended.clone();
        tokio::spawn(async move {
            let outcome = query.verdict(run.await);
            // Under one lock, so that whoever sees either end then sees the other.
            ended.send_modify(|last| {
                if last.is_none() || outcome.is_err() {
                    *last = Some(outcome.clone());
                }
                query.end(outcome);
            });
        });
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.stop_all();
    }
}
