//! One running request, whose responses outlive the connection that asked for them.
//!
//! ```text
//!     forgotten     |  sent, may be asked for again  |  waiting to be sent  |  not yet made
//!                 first                            next
//! ```
//!
//! The work runs in a task of its own and pauses while too much waits. A client whose connection
//! breaks attaches again after the last response that it saw, so nothing ever runs twice.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, Stream, stream};
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::limits::{MAX_RESENDABLE_BYTES, MAX_UNSENT_BYTES};
use crate::proto::ExecutePlanResponse as Response;
use crate::proto::execute_plan_response::{ResponseType, ResultComplete};
use crate::{Error, Result};

pub struct Operation {
    pub tags: Vec<String>,
    /// Whether the client may come back after a broken connection, and will release it.
    pub reattachable: bool,
    /// Whether the client can join a batch that comes in several responses.
    pub takes_chunks: bool,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    sent: Queue,
    waiting: Queue,
    /// The number of the first response in `sent`.
    first: usize,
    outcome: Option<Result<()>>,
    /// Counts attachments, of which only the latest is served.
    reader: u64,
    detached_at: Option<Instant>,
}

#[derive(Default)]
struct Queue {
    responses: VecDeque<Response>,
    bytes: usize,
}

impl Queue {
    fn push(&mut self, response: Response) {
        self.bytes += response.encoded_len();
        self.responses.push_back(response);
    }

    fn pop(&mut self) -> Option<Response> {
        let response = self.responses.pop_front()?;
        self.bytes -= response.encoded_len();
        Some(response)
    }
}

impl State {
    fn next(&self) -> usize {
        self.first + self.sent.responses.len()
    }

    fn forget_while(&mut self, test: impl Fn(&Self) -> bool) {
        while test(self) && self.sent.pop().is_some() {
            self.first += 1;
        }
    }

    /// The response numbered `position`, if it has been made.
    fn response(&mut self, position: usize) -> Option<Response> {
        if position == self.next() {
            self.forget_while(|state| state.sent.bytes > MAX_RESENDABLE_BYTES);
            self.sent.push(self.waiting.pop()?);
        }
        let response = self.sent.responses.get(position.checked_sub(self.first)?)?.clone();
        Some(Response { response_id: position.to_string(), ..response })
    }
}

impl Operation {
    pub fn new(tags: Vec<String>, reattachable: bool, takes_chunks: bool) -> Arc<Self> {
        let state = State { detached_at: Some(Instant::now()), ..State::default() };
        Arc::new(Self { tags, reattachable, takes_chunks, state: watch::Sender::new(state) })
    }

    /// Runs `work` until it ends or the operation is stopped.
    pub fn start(
        self: Arc<Self>,
        engine: &Handle,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        engine.spawn(async move {
            let mut state = self.state.subscribe();
            let stopped = async move { drop(state.wait_for(|it| it.outcome.is_some()).await) };
            let stopped = stopped.shared();
            let work = bayou_session::stopping_at(stopped.clone(), work);
            let outcome = tokio::select! {
                biased;
                () = stopped => return,
                outcome = AssertUnwindSafe(work).catch_unwind() => outcome,
            };
            self.finish(outcome.unwrap_or_else(|_| Err(crashed())));
        });
    }

    /// Queues a response, once there is room.
    pub async fn send(&self, response: Response) {
        let mut state = self.state.subscribe();
        state.wait_for(|state| state.waiting.bytes < MAX_UNSENT_BYTES).map(drop).await;
        self.state.send_modify(|state| {
            if state.outcome.is_none() {
                state.waiting.push(response);
            }
        });
    }

    /// Whether this is what ended it.
    fn finish(&self, outcome: Result<()>) -> bool {
        self.state.send_if_modified(|state| {
            if state.outcome.is_some() {
                return false;
            }
            if outcome.is_err() {
                state.waiting = Queue::default();
            } else if self.reattachable {
                let response_type = Some(ResponseType::ResultComplete(ResultComplete {}));
                state.waiting.push(Response { response_type, ..Response::default() });
            }
            state.outcome = Some(outcome);
            true
        })
    }

    /// Stops the work, and tells whether there was any left.
    pub fn interrupt(&self) -> bool {
        let message = "The operation was interrupted. A write was committed whole or not at all.";
        self.finish(Err(Error::invalid("OPERATION_CANCELED", message)))
    }

    /// The client has every response up to and including this one.
    pub fn acknowledge(&self, response_id: &str) -> Result<()> {
        let position = position_after(response_id)?;
        self.state.send_modify(|state| state.forget_while(|state| state.first < position));
        Ok(())
    }

    /// How long no client has been reading, if none is.
    pub fn detached_for(&self) -> Option<Duration> {
        let since = self.state.borrow().detached_at?;
        Some(since.elapsed())
    }

    /// Whether its client has gone and cannot come back.
    pub fn is_spent(&self) -> bool {
        let state = self.state.borrow();
        !self.reattachable && state.reader > 0 && state.detached_at.is_some()
    }

    /// The responses after `last_seen`, or all of them.
    pub fn attach(
        self: Arc<Self>,
        last_seen: Option<&str>,
    ) -> Result<impl Stream<Item = Result<Response>> + use<>> {
        let position = last_seen.map_or(Ok(0), position_after)?;
        let mut number = None;
        self.state.send_modify(|state| {
            if (state.first..=state.next()).contains(&position) {
                state.reader += 1;
                state.detached_at = None;
                number = Some(state.reader);
            }
        });
        let reader = ResponseReader { number: number.ok_or_else(lost)?, position, operation: self };
        Ok(stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|response| (response, reader)))
        }))
    }
}

struct ResponseReader {
    operation: Arc<Operation>,
    number: u64,
    position: usize,
}

impl ResponseReader {
    async fn next(&mut self) -> Result<Option<Response>> {
        let mut changes = self.operation.state.subscribe();
        let has_news = |state: &State| {
            let is_made = self.position < state.next() + state.waiting.responses.len();
            is_made || state.outcome.is_some() || state.reader != self.number
        };
        changes.wait_for(has_news).map(drop).await;
        let mut next = Ok(None);
        self.operation.state.send_modify(|state| next = self.take(state));
        self.position += 1;
        next
    }

    fn take(&self, state: &mut State) -> Result<Option<Response>> {
        if state.reader != self.number {
            let message = "Another connection has attached to the operation.";
            return Err(Error::invalid("INVALID_CURSOR.DISCONNECTED", message));
        }
        if self.position < state.first {
            return Err(lost());
        }
        match state.response(self.position) {
            Some(response) => Ok(Some(response)),
            None => state.outcome.clone().transpose().map(|_| None),
        }
    }
}

impl Drop for ResponseReader {
    fn drop(&mut self) {
        self.operation.state.send_modify(|state| {
            if state.reader == self.number {
                state.detached_at = Some(Instant::now());
            }
        });
        if !self.operation.reattachable {
            self.operation.interrupt();
        }
    }
}

fn position_after(response_id: &str) -> Result<usize> {
    response_id.parse().ok().and_then(|last: usize| last.checked_add(1)).ok_or_else(lost)
}

fn lost() -> Error {
    let message = "The result cannot be resumed from that response. Run the action again.";
    Error::invalid("INVALID_CURSOR.POSITION_NOT_AVAILABLE", message)
}

fn crashed() -> Error {
    Error::invalid(
        "INTERNAL_ERROR",
        "The request hit a bug in bayou. The server's stderr has the place.",
    )
}
