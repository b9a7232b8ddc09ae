//! The `bayou` command line: arguments in, results on stdout, errors on stderr.
//!
//! Exit code 0 means that everything is committed and durable, 1 that a statement failed, and 2
//! that the arguments were wrong. All behaviour lives in `bayou-session` and `bayou-connect`.

mod arguments;
mod output;
mod run;
mod serve;
mod shell;
mod sql;

use std::io::{self, Write};
use std::process::ExitCode;

use bayou_session::limits::STACK_BYTES;
use bayou_session::{Error, Result};
use clap::Parser;
use tracing_subscriber::filter::LevelFilter;

use crate::arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(LevelFilter::WARN)
        .with_target(false)
        .without_time()
        .init();
    // The main thread's stack is too small for deeply nested plans, and cannot be resized.
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command));
    let outcome = worker
        .map_err(Error::from)
        .and_then(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    // Dropping the runtime joins its threads. Detaching them instead would leave spill files
    // behind, and glibc can crash when a thread with so large a stack exits as it is detached.
    match command {
        Command::Sql(arguments) => runtime.block_on(sql::run(arguments)),
        Command::Serve(arguments) => runtime.block_on(serve::run(arguments)),
        Command::Run(arguments) => run::run(arguments),
    }
}

fn report(error: &Error) {
    // With stderr closed there is nowhere left to say it, and the exit code still does.
    let _ = writeln!(io::stderr(), "{error}");
}
