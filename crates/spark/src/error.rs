//! The one error type of the language: Spark's class, and a message in our own words.

use std::borrow::Cow;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("[{class}] {message}")]
pub struct Error {
    pub class: Cow<'static, str>,
    pub message: String,
    /// Set if the query is not to blame, and a table that it names is.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Damage,
    Storage,
}

impl Error {
    pub fn new(class: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { class: class.into(), message: message.into(), fault: None }
    }

    /// Refuses something that Spark does and we do not.
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new("UNSUPPORTED_FEATURE", format!("{what} is not supported."))
    }

    /// Whether Spark would have given a value, so that NULL cannot stand in for the error.
    pub fn is_unsupported(&self) -> bool {
        self.class.starts_with("UNSUPPORTED_FEATURE")
    }

    /// Reports a broken invariant, which is a bug of ours.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new("INTERNAL_ERROR", message)
    }

    /// The error of ours that `error` wraps, or else an internal error with its text.
    fn within(error: &(dyn std::error::Error + 'static)) -> Self {
        std::iter::successors(Some(error), |error| error.source())
            .find_map(|cause| cause.downcast_ref::<Self>().cloned())
            .unwrap_or_else(|| Self::internal(error.to_string()))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::within(&error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::within(&error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
