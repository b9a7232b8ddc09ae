//! Runs a command again when it loses to another writer.
//!
//! The loser has changed nothing, so running it on what the winner left gives the result of a
//! serial order. Only its target moves on. The clock, the catalog and every other table stay as
//! the statement first saw them.

use std::time::Duration;

use arrow::array::RecordBatch;
use bayou_spark::plan::Command;
use bayou_types::Name;
use tokio::time::{Instant, sleep};

use crate::limits::{FIRST_RERUN_PAUSE, LONGEST_RERUN_PAUSE};
use crate::scope::Scope;
use crate::settings::RERUN_SECONDS;
use crate::{Error, Result, commands};

/// What a command must look at afresh before it runs again.
enum Stale<'a> {
    Target(&'a Name),
    Everything,
}

pub(crate) async fn run(scope: &mut Scope<'_>, command: &Command) -> Result<RecordBatch> {
    let (mut first_loss, mut pause) = (None, FIRST_RERUN_PAUSE);
    loop {
        let outcome = Box::pin(commands::run(scope, command)).await;
        scope.cleanups.settled().await;
        let Err(error) = &outcome else { return outcome };
        // The next run finds the batch in the table and skips it, so there is nothing to wait for.
        if error.class == Error::ALREADY_WRITTEN {
            *scope = Scope::new(scope.session)?;
            continue;
        }
        let waited = first_loss.get_or_insert_with(Instant::now).elapsed();
        let left = timeout(scope).saturating_sub(waited);
        let Some(stale) = stale(command, error).filter(|_| !left.is_zero()) else { return outcome };
        tracing::info!(name: "retry", of = "statement", "running the statement again");
        // Losers that woke together would only meet again.
        sleep(pause.mul_f64(rand::random()).min(left)).await;
        pause = (pause * 2).min(LONGEST_RERUN_PAUSE);
        match stale {
            Stale::Target(name) => {
                let target = scope.table(name, "The statement").await?;
                scope.refresh(&target).await?;
            }
            Stale::Everything => *scope = Scope::new(scope.session)?,
        }
    }
}

fn timeout(scope: &Scope<'_>) -> Duration {
    Duration::from_secs(scope.state.settings.number(RERUN_SECONDS).unwrap_or_default())
}

/// `None` unless running `command` again after `error` is what the user asked for.
fn stale<'a>(command: &'a Command, error: &Error) -> Option<Stale<'a>> {
    let target = match command {
        Command::Update(update) => &update.target.name,
        Command::Delete(delete) => &delete.target.name,
        Command::Merge(merge) => &merge.target.name,
        Command::Optimize { table, .. } | Command::Purge { table, .. } => table,
        Command::CreateTable(create) if commands::met_rival(create, error) => {
            return Some(Stale::Everything);
        }
        _ => return None,
    };
    error.is_file_conflict().then_some(Stale::Target(target))
}
