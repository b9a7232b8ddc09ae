//! Lets a long loop see that its statement has been stopped, and gives other statements their turn.
//!
//! Dropping a statement's future stops it only where it waits. An expression cannot wait, so its
//! loops call [`pause`] instead.

use std::any::Any;
use std::cell::Cell;
use std::pin::pin;
use std::time::Instant;

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{self, BoxFuture, Shared};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::coop::unconstrained;

use crate::limits::{HANDOVER, TURN};
use crate::{Error, Result};

/// Is ready once the statement is to stop.
pub type Stop = Shared<BoxFuture<'static, ()>>;

struct Turn {
    stop: Stop,
    since: Cell<Instant>,
}

tokio::task_local! {
    static CURRENT: Turn;
}

/// Runs `work`. Once `stop` is ready or the work is over, each [`pause`] fails,
/// in it and in the tasks that its plans spawn.
pub async fn stopping_at<T>(
    stop: impl Future<Output = ()> + Send + 'static,
    work: impl Future<Output = T>,
) -> T {
    // It fails only if it has been set.
    let _ = set_join_set_tracer(&Inherit);
    let (_running, ended) = oneshot::channel::<()>();
    in_turns(future::select(stop.boxed(), ended).map(drop).boxed().shared(), work).await
}

async fn in_turns<T>(stop: Stop, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let timed = future::poll_fn(|context| {
        let _ = CURRENT.try_with(|turn| turn.since.set(Instant::now()));
        work.as_mut().poll(context)
    });
    CURRENT.scope(Turn { stop, since: Instant::now().into() }, timed).await
}

/// That of the running statement.
pub fn stop() -> Stop {
    let never = |_| future::pending().boxed().shared();
    CURRENT.try_with(|turn| turn.stop.clone()).unwrap_or_else(never)
}

pub fn stopped() -> Error {
    Error::invalid("OPERATION_CANCELED", "The statement was stopped.")
}

/// Does nothing until this task has had its thread for a whole turn. Once it has failed it fails
/// again, so whoever turns errors into NULL must call it last.
pub fn pause() -> Result<()> {
    let ended = CURRENT.try_with(|turn| {
        if turn.since.get().elapsed() < TURN {
            return Ok(());
        }
        if unconstrained(turn.stop.clone()).now_or_never().is_some() {
            return Err(stopped());
        }
        if Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread) {
            // A new thread takes over the other tasks of this one, unless this returns too soon.
            tokio::task::block_in_place(|| std::thread::sleep(HANDOVER));
        }
        turn.since.set(Instant::now());
        Ok(())
    });
    ended.unwrap_or(Ok(()))
}

/// Gives a task that an operator spawns the statement of its parent.
struct Inherit;

type Outcome = Box<dyn Any + Send>;

impl JoinSetTracer for Inherit {
    fn trace_future(&self, task: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        in_turns(stop(), task).boxed()
    }

    fn trace_block(
        &self,
        block: Box<dyn FnOnce() -> Outcome + Send>,
    ) -> Box<dyn FnOnce() -> Outcome + Send> {
        block
    }
}
