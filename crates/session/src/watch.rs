//! Reports how each statement ended, and how long it took, as a `statement` event.
//!
//! The event has the statement's kind and its error's class. It has no text and no message, since
//! those may hold values that do not belong in a log.

use std::time::Instant;

use bayou_spark::plan::Command;
use futures::{StreamExt, stream};

use crate::{Error, Result, Rows};

/// A statement that is dropped before its end counts as cancelled.
struct Watch {
    kind: &'static str,
    started: Instant,
    outcome: &'static str,
    class: Option<String>,
}

impl Watch {
    fn new(kind: &'static str) -> Self {
        Self { kind, started: Instant::now(), outcome: "cancelled", class: None }
    }

    fn end(mut self, error: Option<&Error>) {
        self.outcome = if error.is_some() { "failed" } else { "ok" };
        self.class = error.map(|error| error.class.to_string());
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let (kind, outcome, class) = (self.kind, self.outcome, self.class.as_deref());
        let seconds = self.started.elapsed().as_secs_f64();
        tracing::info!(name: "statement", kind, outcome, class, seconds, "statement");
    }
}

/// A query lasts until its last row has been read.
pub(crate) async fn query(start: impl Future<Output = Result<Rows>>) -> Result<Rows> {
    let watch = Watch::new("query");
    let rows = match start.await {
        Ok(rows) => rows,
        Err(error) => {
            watch.end(Some(&error));
            return Err(error);
        }
    };
    Ok(rows.through(|batches| {
        let watched = stream::unfold((batches, Some(watch)), |(mut batches, mut watch)| async {
            let next = batches.next().await;
            if let Some(ended) = watch.take_if(|_| !matches!(next, Some(Ok(_)))) {
                ended.end(next.as_ref().and_then(|batch| batch.as_ref().err()));
            }
            Some((next?, (batches, watch)))
        });
        watched.fuse().boxed()
    }))
}

pub(crate) async fn command(
    command: &Command,
    run: impl Future<Output = Result<Rows>>,
) -> Result<Rows> {
    let watch = Watch::new(kind(command));
    let outcome = run.await;
    watch.end(outcome.as_ref().err());
    outcome
}

fn kind(command: &Command) -> &'static str {
    match command {
        Command::Insert(_) | Command::Save(_) | Command::CopyInto(_) => "write",
        Command::CreateTable(_) => "create",
        Command::Update(_) => "update",
        Command::Delete(_) | Command::Truncate { .. } => "delete",
        Command::Merge(_) => "merge",
        Command::Optimize { .. } | Command::Purge { .. } => "optimize",
        Command::Vacuum { .. } => "vacuum",
        Command::Restore { .. } => "restore",
        _ => "other",
    }
}
