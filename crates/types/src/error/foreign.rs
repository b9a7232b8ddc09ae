//! Gives the errors of libraries a kind and a class. Ours keep theirs when a library wraps them.

use arrow::error::ArrowError;
#[cfg(feature = "datafusion")]
use datafusion_common::DataFusionError;
use parquet::errors::ParquetError;

use super::Error;

type Foreign = dyn std::error::Error + 'static;

const UNREADABLE: &str = "FAILED_READ_FILE.NO_HINT";

fn causes(error: &Foreign) -> impl Iterator<Item = &Foreign> {
    // The `source` of an I/O error skips the error that it wraps.
    std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &Foreign),
        None => error.source(),
    })
}

/// Our own error if there is one among the causes. Otherwise storage's, which says what to do next.
fn classified<E: std::error::Error + Send + Sync + 'static>(
    error: E,
    otherwise: fn(&E) -> Error,
) -> Error {
    if let Some(own) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let of_store = causes(&error).find_map(|cause| cause.downcast_ref()).map(of_store);
    let of_disk = || causes(&error).find_map(|cause| cause.downcast_ref()).map(of_disk);
    of_store.or_else(of_disk).unwrap_or_else(|| otherwise(&error)).with_source(error)
}

fn of_store(error: &object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { path, .. } => Error::not_found(
            "FAILED_READ_FILE.FILE_NOT_EXIST",
            format!("{path} does not exist. It was vacuumed, or deleted by hand."),
        ),
        object_store::Error::Generic { source, .. }
        | object_store::Error::NotSupported { source } => {
            Error::storage("STORAGE_ERROR", source.to_string())
        }
        other => Error::storage("STORAGE_ERROR", other.to_string()),
    }
}

fn of_disk(error: &std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => Error::not_found("PATH_NOT_FOUND", error.to_string()),
        _ => Error::storage("STORAGE_ERROR", error.to_string()),
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        classified(error, of_store)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        classified(error, of_disk)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        classified(error, |error| match error {
            ArrowError::ExternalError(cause) => Self::corrupt(UNREADABLE, cause.to_string()),
            ArrowError::ParquetError(message) => Self::corrupt(UNREADABLE, message),
            other => Self::internal(other.to_string()),
        })
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        classified(error, |error| Self::corrupt(UNREADABLE, error.to_string()))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::corrupt("MALFORMED_RECORD_IN_PARSING", error.to_string()).with_source(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error.to_string()).with_source(error)
    }
}

#[cfg(feature = "datafusion")]
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        classified(error, |error| {
            let root = error.find_root();
            let text = root.message();
            match root {
                DataFusionError::ResourcesExhausted(_) => {
                    let message = format!("The statement needs a higher --memory-limit. {text}");
                    Self::storage("UNABLE_TO_ACQUIRE_MEMORY", message)
                }
                DataFusionError::NotImplemented(_) => {
                    Self::unsupported("UNSUPPORTED_FEATURE", text)
                }
                _ if causes(root).any(|cause| cause.is::<ParquetError>()) => {
                    Self::corrupt(UNREADABLE, text)
                }
                _ => Self::internal(text),
            }
        })
    }
}

#[cfg(feature = "datafusion")]
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
