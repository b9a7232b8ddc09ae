//! The interactive prompt. A failed or interrupted statement does not end it.

use std::io;

use bayou_session::{Error, Result, Session, is_complete};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::arguments::Format;
use crate::sql::run_script;

pub async fn run(session: &Session, format: Format) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(terminal_error)?;
    while let Some(script) = read_statements(&mut editor)? {
        editor.add_history_entry(script.trim_end()).map_err(terminal_error)?;
        tokio::select! {
            outcome = run_script(session, &script, format) => {
                outcome.unwrap_or_else(|error| crate::report(&error));
            }
            interrupt = tokio::signal::ctrl_c() => interrupt?,
        }
    }
    Ok(())
}

/// Reads lines up to a closing `;`. Returns `None` when the user leaves.
fn read_statements(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut script = String::new();
    loop {
        let fresh = script.trim().is_empty();
        match editor.readline(if fresh { "bayou> " } else { "     > " }) {
            Ok(line) if fresh && is_farewell(&line) => return Ok(None),
            Ok(line) => script.extend([line.as_str(), "\n"]),
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(terminal_error(error)),
        }
        if is_complete(&script) {
            return Ok(Some(script));
        }
    }
}

fn is_farewell(line: &str) -> bool {
    matches!(line.trim().trim_end_matches(';').to_lowercase().as_str(), "exit" | "quit")
}

fn terminal_error(error: ReadlineError) -> Error {
    io::Error::other(error).into()
}
