//! The errors that this crate raises itself.

use std::fmt::{self, Debug, Display, Write};

use bayou_session::ErrorKind;

use crate::{Error, Result};

pub fn invalid(class: &'static str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, class, message)
}

/// A request that no stock client sends.
pub fn malformed(cause: impl Display) -> Error {
    invalid("CONNECT_INVALID_PLAN.CANNOT_PARSE", format!("The request cannot be read: {cause}."))
}

pub fn unsupported(what: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, "UNSUPPORTED_FEATURE", format!("{what} is not supported."))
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
    unsupported(format_args!("The {noun} {}", name.0))
}

/// The SQLSTATE that Spark or Delta gives a class. A line of the table is a state and its classes.
pub fn sql_state(class: &str) -> Option<&'static str> {
    let class = class.split('.').next()?;
    let lines = include_str!("sql_states.txt").lines().filter_map(|line| line.split_once(' '));
    let mut states = lines.filter(|(_, classes)| classes.split(' ').any(|known| known == class));
    states.next().map(|(state, _)| state)
}

/// A field that protobuf lets a message leave out, but that we need.
pub fn required<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T> {
    field.as_ref().ok_or_else(|| {
        malformed(format_args!("its {name} is missing, or of a kind newer than Spark 4.2"))
    })
}
