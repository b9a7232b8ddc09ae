//! Errors, sorted by what the caller should do next.

use std::borrow::Cow;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Class = Cow<'static, str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

#[derive(Clone, Debug, thiserror::Error)]
#[error("[{class}] {message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Spark's or Delta's error class, where one exists.
    pub class: Class,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self { kind, class: class.into(), message: message.into() }
    }

    pub fn invalid(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, class, message)
    }

    pub fn unsupported(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, class, message)
    }

    pub fn not_found(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, class, message)
    }

    pub fn conflict(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, class, message)
    }

    pub fn corrupt(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, class, message)
    }

    pub fn storage(class: impl Into<Class>, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Storage, class, message)
    }

    /// Whether this is a conflict over files, after which the command can run again on a new
    /// snapshot. After a change of schema or protocol it no longer means what it meant.
    pub fn is_file_conflict(&self) -> bool {
        self.kind == ErrorKind::Conflict
            && !matches!(
                self.class.as_ref(),
                "DELTA_METADATA_CHANGED"
                    | "DELTA_PROTOCOL_CHANGED"
                    | "DELTA_CONCURRENT_TRANSACTION"
            )
    }

    /// The error that Arrow or Parquet carried for another layer, with its own kind.
    fn carried(source: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Err(source)
            .or_else(|source| source.downcast::<Self>().map(|error| *error))
            .or_else(|source| source.downcast::<object_store::Error>().map(|e| (*e).into()))
            .or_else(|source| source.downcast::<std::io::Error>().map(|e| (*e).into()))
            .or_else(|source| source.downcast::<ParquetError>().map(|e| (*e).into()))
            .or_else(|source| source.downcast::<ArrowError>().map(|e| (*e).into()))
            .unwrap_or_else(|source| Self::corrupt("FAILED_READ_FILE", source.to_string()))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { path, .. } => Self::not_found(
                "FAILED_READ_FILE.FILE_NOT_EXIST",
                format!("{path} does not exist. It was vacuumed, or deleted by hand."),
            ),
            object_store::Error::Generic { source, .. } => {
                Self::storage("STORAGE_ERROR", source.to_string())
            }
            object_store::Error::NotSupported { source } => match source.downcast::<Self>() {
                Ok(error) => *error,
                Err(source) => Self::storage("STORAGE_ERROR", source.to_string()),
            },
            other => Self::storage("STORAGE_ERROR", other.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::not_found("PATH_NOT_FOUND", error.to_string()),
            _ => match error.downcast::<object_store::Error>() {
                Ok(carried) => carried.into(),
                Err(error) => Self::storage("STORAGE_ERROR", error.to_string()),
            },
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => Self::carried(source),
            ArrowError::IoError(_, source) => source.into(),
            ArrowError::ParquetError(message) => Self::corrupt("FAILED_READ_FILE", message),
            other => Self::invalid("INTERNAL_ERROR", other.to_string()),
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(source) => Self::carried(source),
            other => Self::corrupt("FAILED_READ_FILE", other.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::corrupt("MALFORMED_RECORD_IN_PARSING", error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::invalid("INTERNAL_ERROR", error.to_string())
    }
}
