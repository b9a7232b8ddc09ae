//! `bayou sql`: runs a script, statement by statement, until the first failure.

use std::io::{self, IsTerminal};

use bayou_session::plan::{Command, Statement};
use bayou_session::{Error, ErrorKind, Result, Session, parse_script};

use crate::arguments::{Format, SqlArguments};
use crate::{output, shell};

pub async fn run(arguments: SqlArguments) -> Result<()> {
    let session = arguments.engine.session()?;
    let script = match (arguments.execute, arguments.file) {
        (Some(script), _) => script,
        (None, Some(file)) => std::fs::read_to_string(&file)
            .map_err(|cause| unreadable(&file.display().to_string(), &cause))?,
        (None, None) if io::stdin().is_terminal() => {
            return shell::run(&session, arguments.format).await;
        }
        (None, None) => {
            io::read_to_string(io::stdin()).map_err(|cause| unreadable("standard input", &cause))?
        }
    };
    run_script(&session, script.trim_start_matches('\u{feff}'), arguments.format).await
}

pub async fn run_script(session: &Session, script: &str, format: Format) -> Result<()> {
    let mut statements = parse_script(script).peekable();
    while let Some(statement) = statements.next() {
        let statement = statement?;
        let rows = session.execute(&statement).await?;
        if format == Format::Table && is_explain(&statement) {
            output::print_plan(rows).await?;
        } else if format == Format::Table || statements.peek().is_none() {
            output::print(rows, format).await?;
        } else {
            rows.discard().await?;
        }
    }
    Ok(())
}

fn is_explain(statement: &Statement) -> bool {
    matches!(statement, Statement::Command(command) if matches!(**command, Command::Explain { .. }))
}

fn unreadable(source: &str, cause: &io::Error) -> Error {
    let message = format!("Cannot read the script from {source}: {cause}.");
    Error::new(ErrorKind::Storage, "FAILED_READ_FILE", message)
}
