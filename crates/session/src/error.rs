//! The one error that a session returns, whichever layer it came from.

use std::borrow::Cow;

use arrow::error::ArrowError;
pub use bayou_log::ErrorKind;
use bayou_spark::Fault;
use datafusion::error::DataFusionError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("[{class}] {}", printable(.message))]
pub struct Error {
    /// What the caller can do next.
    pub kind: ErrorKind,
    /// Spark's or Delta's name for the error, where they have one.
    pub class: Cow<'static, str>,
    pub message: String,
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

impl Error {
    pub fn new(kind: ErrorKind, class: &'static str, message: impl Into<String>) -> Self {
        Self { kind, class: class.into(), message: message.into() }
    }

    pub(crate) fn invalid(class: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, class, message)
    }

    pub(crate) fn unsupported(class: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, class, message)
    }

    pub(crate) fn not_found(class: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, class, message)
    }

    /// The error of ours that lies somewhere among the causes of `error`.
    fn among_causes(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|cause| {
            let of_language = cause.downcast_ref::<bayou_spark::Error>().cloned().map(Self::from);
            let of_log = cause.downcast_ref::<bayou_log::Error>().cloned().map(Self::from);
            of_language.or(of_log)
        })
    }

    /// Gives a class to an error that DataFusion or its libraries raised themselves.
    fn of_engine(error: &DataFusionError) -> Self {
        let text = error.message();
        match error {
            DataFusionError::ResourcesExhausted(_) => {
                let message = format!("The statement needs a higher --memory-limit. {text}");
                Self::new(ErrorKind::Storage, "UNABLE_TO_ACQUIRE_MEMORY", message)
            }
            DataFusionError::NotImplemented(_) => Self::unsupported("UNSUPPORTED_FEATURE", text),
            DataFusionError::ParquetError(_) => {
                Self::new(ErrorKind::Corrupt, "FAILED_READ_FILE.NO_HINT", text)
            }
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => {
                Self::new(ErrorKind::Storage, "STORAGE_ERROR", text)
            }
            _ => Self::invalid("INTERNAL_ERROR", text),
        }
    }
}

impl From<bayou_spark::Error> for Error {
    fn from(bayou_spark::Error { class, message, fault }: bayou_spark::Error) -> Self {
        let kind = match fault {
            Some(Fault::Damage) => ErrorKind::Corrupt,
            Some(Fault::Storage) => ErrorKind::Storage,
            None if class.contains("UNSUPPORTED") => ErrorKind::Unsupported,
            None if class.ends_with("NOT_FOUND") => ErrorKind::NotFound,
            None => ErrorKind::Invalid,
        };
        Self { kind, class, message }
    }
}

impl From<bayou_log::Error> for Error {
    fn from(bayou_log::Error { kind, class, message }: bayou_log::Error) -> Self {
        Self { kind, class, message }
    }
}

impl From<bayou_table::Error> for Error {
    fn from(error: bayou_table::Error) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::among_causes(&error).unwrap_or_else(|| Self::of_engine(error.find_root()))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        bayou_log::Error::from(error).into()
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        bayou_log::Error::from(error).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        bayou_log::Error::from(error).into()
    }
}

impl From<Error> for bayou_spark::Error {
    fn from(Error { kind, class, message }: Error) -> Self {
        let fault = match kind {
            ErrorKind::Corrupt => Some(Fault::Damage),
            ErrorKind::Storage => Some(Fault::Storage),
            _ => None,
        };
        Self { class, message, fault }
    }
}

impl From<Error> for bayou_log::Error {
    fn from(Error { kind, class, message }: Error) -> Self {
        Self { kind, class, message }
    }
}

impl From<Error> for bayou_table::Error {
    fn from(error: Error) -> Self {
        Self::Delta(error.into())
    }
}
