//! The statements of earlier shells, in a file that only its user can read.

use std::env;
use std::path::PathBuf;

use bayou_storage::may_hold_secret;
use rustyline::history::{FileHistory, History as _};

pub const ENTRIES: usize = 10_000;

pub struct History(Option<PathBuf>);

impl History {
    pub fn load(entries: &mut FileHistory) -> Self {
        let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
        let mut history = Self(state.map(|state| state.join("bayou/history")));
        history.with_file(|file| if file.exists() { entries.load(file) } else { Ok(()) });
        history
    }

    /// Each statement is appended at once, so that several shells can share the file.
    pub fn add(&mut self, entries: &mut FileHistory, statement: &str) {
        if !may_hold_secret(statement) && entries.add(statement).is_ok_and(|is_new| is_new) {
            self.with_file(|file| {
                file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                entries.append(file)
            });
        }
    }

    /// A file that fails once is given up, and the shell goes on without it.
    fn with_file(&mut self, work: impl FnOnce(&PathBuf) -> rustyline::Result<()>) {
        if let Some(file) = &self.0
            && let Err(cause) = work(file)
        {
            tracing::warn!("The history is not kept in {}: {cause}", file.display());
            self.0 = None;
        }
    }
}
