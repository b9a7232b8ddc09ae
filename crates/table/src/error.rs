//! Errors: ours carry a class, and the engine's pass through with whatever they wrap.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Delta(#[from] bayou_log::Error),
    #[error(transparent)]
    Engine(#[from] DataFusionError),
}

impl Error {
    pub(crate) fn invalid(class: &'static str, message: impl Into<String>) -> Self {
        bayou_log::Error::invalid(class, message.into()).into()
    }

    /// A broken assumption of our own, reported in place of a panic.
    pub(crate) fn internal(message: impl Into<String>) -> Self {
        DataFusionError::Internal(message.into()).into()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Delta(error) => Self::External(Box::new(error)),
            Error::Engine(error) => error,
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::Delta(error.into())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Delta(error.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Engine(DataFusionError::ExecutionJoin(Box::new(error)))
    }
}
