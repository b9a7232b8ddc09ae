//! The `bayou` command line: arguments in, results on stdout, errors on stderr.
//!
//! Exit code 0 means that everything is committed and durable, 1 that a statement failed, and 2
//! that the arguments were wrong. All behaviour lives in `bayou-session` and `bayou-connect`.

mod arguments;
mod cluster;
mod diff;
mod events;
mod examples;
mod inspect;
mod interrupt;
mod output;
mod run;
mod serve;
mod shell;
mod sql;
mod submit;

use std::ffi::c_int;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use bayou_session::limits::STACK_BYTES;
use bayou_types::{Error, Result};
use clap::{CommandFactory, Parser};

use crate::arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

enum Ending {
    Done,
    /// A signal cancelled the work, and is to end the process.
    Signalled(c_int),
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    events::listen(command.log_level(), matches!(command, Command::Serve(_) | Command::Cluster(_)));
    // The main thread's stack is too small for deeply nested plans, and cannot be resized.
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command));
    let outcome = worker
        .map_err(Error::from)
        .and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    match outcome {
        Ok(Ending::Done) => return ExitCode::SUCCESS,
        Ok(Ending::Signalled(signal)) => interrupt::die_of(signal),
        Err(error) => report(error),
    }
    ExitCode::FAILURE
}

fn run(command: Command) -> Result<Ending> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let done = |()| Ending::Done;
    let outcome = match command {
        Command::Sql(arguments) => runtime.block_on(sql::run(arguments)),
        Command::Serve(arguments) => runtime.block_on(serve::run(arguments)).map(done),
        Command::Run(arguments) => run::run(arguments).map(done),
        Command::Inspect(arguments) => runtime.block_on(inspect::run(arguments)).map(done),
        Command::Diff(arguments) => runtime.block_on(diff::run(arguments)).map(done),
        Command::Cluster(role) => runtime.block_on(cluster::run(role)).map(done),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "bayou", &mut script);
            output::Stdout::default().write(script).map(done)
        }
    };
    // A statement that failed or was cancelled may still be removing its files.
    runtime.block_on(bayou_session::settled());
    // Dropping the runtime joins its threads. Detaching them instead would leave spill files
    // behind, and glibc can crash when a thread with so large a stack exits as it is detached.
    outcome
}

fn report(message: impl Display) {
    // With stderr closed there is nowhere left to say it, and the exit code still does.
    let _ = writeln!(io::stderr(), "{message}");
}
