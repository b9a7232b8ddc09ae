//! The errors that this crate raises itself.

use std::fmt::{self, Debug, Display, Write};

use crate::{Error, Result};

/// A request that no stock client sends.
pub fn malformed(cause: impl Display) -> Error {
    Error::invalid(
        "CONNECT_INVALID_PLAN.CANNOT_PARSE",
        format!("The request cannot be read: {cause}."),
    )
}

/// Refuses a case of a protobuf `oneof` by its name, as in "The relation MapPartitions".
pub fn unsupported_case(noun: &str, case: &impl Debug) -> Error {
    /// Stops the formatter at the first bracket, since what follows may be a whole plan.
    struct Name(String);
    impl Write for Name {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if text.starts_with('(') { Err(fmt::Error) } else { self.0.write_str(text) }
        }
    }
    let mut name = Name(String::new());
    let _ = write!(name, "{case:?}");
    Error::lacking(format_args!("The {noun} {}", name.0))
}

/// A field that protobuf lets a message leave out, but that we need.
pub fn required<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T> {
    field.as_ref().ok_or_else(|| {
        malformed(format_args!("its {name} is missing, or of a kind newer than Spark 4.3"))
    })
}
