//! The one error type: what the caller can do next, Spark's class, and a message in our own words.

mod class;
mod foreign;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::class::Exception;

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Class = Cow<'static, str>;
type Cause = dyn std::error::Error + Send + Sync;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request is wrong: change it.
    Invalid,
    /// The request or the table needs something that bayou lacks.
    Unsupported,
    /// There is no such table, version or file.
    NotFound,
    /// Another writer got there first, and nothing was committed.
    Conflict,
    /// The table's files are damaged.
    Corrupt,
    /// Storage failed, and nothing was committed: try again.
    Storage,
    /// The commit may or may not have landed: delete none of its files, and do not run it again.
    UnknownOutcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    /// What the caller can do next.
    pub kind: ErrorKind,
    /// Spark's or Delta's name for the error, where they have one.
    pub class: Class,
    pub message: String,
    exception: Option<Exception>,
    #[serde(skip)]
    source: Option<Arc<Cause>>,
}

impl Error {
    /// The class of a commit that lost to another writer of the same batch, and should be skipped.
    pub const ALREADY_WRITTEN: &str = "DELTA_CONCURRENT_TRANSACTION.ALREADY_WRITTEN";

    /// An error in a statement. Its kind follows from the name of its class.
    pub fn new(class: impl Into<Class>, message: impl Into<String>) -> Self {
        match class.into() {
            class if class.contains("UNSUPPORTED") => Self::unsupported(class, message),
            class if class.ends_with("NOT_FOUND") => Self::not_found(class, message),
            class => Self::invalid(class, message),
        }
    }

    pub fn of_kind(kind: ErrorKind, class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self { kind, class: class.into(), message: message.into(), exception: None, source: None }
    }

    pub fn invalid(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Invalid, class, message)
    }

    pub fn unsupported(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Unsupported, class, message)
    }

    pub fn not_found(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::NotFound, class, message)
    }

    pub fn conflict(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Conflict, class, message)
    }

    pub fn corrupt(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Corrupt, class, message)
    }

    pub fn storage(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Storage, class, message)
    }

    /// Refuses something that Spark does and we do not.
    pub fn lacking(what: impl fmt::Display) -> Self {
        Self::unsupported("UNSUPPORTED_FEATURE", format!("{what} is not supported."))
    }

    /// The same, with what the user can do instead.
    pub fn refused(what: &str, way_out: &str) -> Self {
        Self::unsupported("UNSUPPORTED_FEATURE", format!("{what} is not supported. {way_out}."))
    }

    /// A broken assumption of our own, reported in place of a panic.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::invalid("INTERNAL_ERROR", message)
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    pub fn with_exception(self, exception: Exception) -> Self {
        Self { exception: Some(exception), ..self }
    }

    pub fn with_source(self, source: impl Into<Box<Cause>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }

    /// Whether Spark would have given a value, so that NULL cannot stand in for the error.
    pub fn is_lacking(&self) -> bool {
        self.class.starts_with("UNSUPPORTED_FEATURE")
    }

    /// Whether this is a conflict over files, after which the command can run again on a new
    /// snapshot. After a change of schema or protocol it no longer means what it meant.
    pub fn is_file_conflict(&self) -> bool {
        let others =
            ["DELTA_METADATA_CHANGED", "DELTA_PROTOCOL_CHANGED", "DELTA_CONCURRENT_TRANSACTION"];
        self.kind == ErrorKind::Conflict && !others.contains(&&*self.class)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.class, printable(&self.message))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// A message may quote data, which must not reach a terminal as commands.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && !matches!(character, '\n' | '\t') {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}
