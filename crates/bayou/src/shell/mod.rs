//! The interactive prompt. A failed or interrupted statement does not end it.

mod complete;
mod history;

use std::io;

use bayou_session::{Session, is_complete};
use bayou_types::{Error, Result};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use tokio::runtime::Handle;

use self::history::History;
use crate::sql::Runner;

const GREETING: &str = "End a statement with ; and press Tab to complete a word. Ctrl-D leaves.";

pub async fn run(runner: &Runner) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let config = config.max_history_size(history::ENTRIES).map_err(terminal_error)?.build();
    let mut editor = Editor::<_, FileHistory>::with_config(config).map_err(terminal_error)?;
    editor.set_helper(Some(Assistant(&runner.session)));
    let mut history = History::load(editor.history_mut());
    if io::IsTerminal::is_terminal(&io::stderr()) {
        crate::report(format_args!("bayou {}. {GREETING}", env!("CARGO_PKG_VERSION")));
    }
    loop {
        let script = match editor.readline("bayou> ") {
            Ok(script) if is_farewell(&script) => return Ok(()),
            Ok(script) => script,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(error)),
        };
        history.add(editor.history_mut(), script.trim_end());
        runner.interrupts.forget();
        runner.script(&script).await.unwrap_or_else(crate::report);
        runner.interrupts.forget();
    }
}

fn is_farewell(line: &str) -> bool {
    matches!(line.trim().trim_end_matches(';').to_lowercase().as_str(), "exit" | "quit")
}

fn terminal_error(error: ReadlineError) -> Error {
    io::Error::other(error).into()
}

struct Assistant<'a>(&'a Session);

/// Enter starts a new line of the same text until it ends with `;`.
impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match is_complete(context.input()) || is_farewell(context.input()) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Completer for Assistant<'_> {
    type Candidate = String;

    fn complete(
        &self,
        text: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let found = complete::at(self.0, text, cursor);
        Ok(tokio::task::block_in_place(|| Handle::current().block_on(found)))
    }
}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Highlighter for Assistant<'_> {}

impl Helper for Assistant<'_> {}
