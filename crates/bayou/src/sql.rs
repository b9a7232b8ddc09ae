//! `bayou sql`: runs a script, statement by statement, until the first failure.

use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use bayou_session::plan::{Command, Statement};
use bayou_session::{Arguments, Session, split_script};
use bayou_types::{Error, Result};
use indicatif::HumanCount;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::arguments::{Format, SqlArguments};
use crate::events::progress;
use crate::interrupt::Interrupts;
use crate::{Ending, output, shell};

pub struct Runner {
    pub session: Session,
    pub interrupts: Interrupts,
    parameters: Arguments,
    format: Format,
    shows_times: bool,
}

pub async fn run(arguments: SqlArguments) -> Result<Ending> {
    let session = arguments.engine.session().await?;
    let script = match (arguments.execute, arguments.file) {
        (Some(script), _) => Some(script),
        (None, Some(file)) => Some(
            std::fs::read_to_string(&file)
                .map_err(|cause| unreadable(&file.display().to_string(), &cause))?,
        ),
        (None, None) if io::stdin().is_terminal() => None,
        (None, None) => Some(
            io::read_to_string(io::stdin())
                .map_err(|cause| unreadable("standard input", &cause))?,
        ),
    };
    // The first value of a name is the one that binds, and the last one given should.
    let named = arguments.param.into_iter().rev().collect();
    let runner = Runner {
        session,
        interrupts: Interrupts::by(if script.is_some() { &[SIGINT, SIGTERM] } else { &[SIGINT] })?,
        parameters: Arguments { named, ..Arguments::default() },
        format: arguments.format,
        shows_times: script.is_none(),
    };
    let Some(script) = script else { return shell::run(&runner).await.map(|()| Ending::Done) };
    match (runner.script(script.trim_start_matches('\u{feff}')).await, runner.interrupts.pending())
    {
        (Err(error), Some(signal)) => {
            crate::report(&error);
            Ok(Ending::Signalled(signal))
        }
        (outcome, _) => outcome.map(|()| Ending::Done),
    }
}

impl Runner {
    pub async fn script(&self, script: &str) -> Result<()> {
        let mut statements = split_script(script).peekable();
        while let Some(text) = statements.next() {
            let statement =
                self.session.parse(&text, &self.parameters).map_err(for_command_line)?;
            let started = Instant::now();
            let is_shown = self.format == Format::Table || statements.peek().is_none();
            let work = self.statement(&statement, is_shown);
            let rows = if runs_to_its_end(&statement) {
                self.interrupts.or(async { Ok(()) }).await?;
                work.await?
            } else {
                self.interrupts.or(work).await?
            };
            if self.shows_times {
                let rows = match rows {
                    Some(1) => "1 row".to_owned(),
                    Some(rows) => format!("{} rows", HumanCount(rows)),
                    None => "Done".to_owned(),
                };
                let _ =
                    writeln!(io::stderr(), "{rows} in {:.3} s", started.elapsed().as_secs_f64());
            }
        }
        Ok(())
    }

    /// Gives the number of rows printed, if there was a result to print.
    async fn statement(&self, statement: &Statement, is_shown: bool) -> Result<Option<u64>> {
        let rows = progress::shown(self.session.execute(statement)).await?;
        if self.format == Format::Table && is_explain(statement) {
            output::print_plan(rows).await.map(|()| None)
        } else if is_shown {
            output::print(rows, self.format).await
        } else {
            rows.discard().await.map(|()| None)
        }
    }
}

fn is_explain(statement: &Statement) -> bool {
    matches!(statement, Statement::Command(command) if matches!(**command, Command::Explain { .. }))
}

/// These change the catalog in one short step, which cannot be taken back once it has begun.
fn runs_to_its_end(statement: &Statement) -> bool {
    use Command as C;
    let Statement::Command(command) = statement else { return false };
    matches!(
        **command,
        C::CreateDatabase(_)
            | C::DropDatabase { .. }
            | C::CreateView(_)
            | C::DropView { .. }
            | C::DropTable { .. }
            | C::Rename { .. }
    )
}

/// The parser's way out is for PySpark.
fn for_command_line(mut error: Error) -> Error {
    if error.class == "UNBOUND_SQL_PARAMETER" {
        error.message = error.message.replacen("in args", "with --param NAME=VALUE", 1);
    }
    error
}

fn unreadable(source: &str, cause: &io::Error) -> Error {
    let message = format!("Cannot read the script from {source}: {cause}.");
    Error::storage("FAILED_READ_FILE", message)
}
