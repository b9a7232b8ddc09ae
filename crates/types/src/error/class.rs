//! What Spark says of each class of error.
//!
//! A row of `classes.txt` has a class, its SQLSTATE or `-`, and the Java exception if that does not
//! follow from the error's kind. A class covers its subclasses, unless they have rows too.

use super::{Error, ErrorKind};

const CONFLICT: &str = "io.delta.exceptions.DeltaConcurrentModificationException";

impl Error {
    pub fn sql_state(&self) -> Option<&'static str> {
        self.listed(1).filter(|state| *state != "-")
    }

    /// The Java exception that Spark throws, and then its base. A client raises the first of them
    /// that it knows.
    pub fn exceptions(&self) -> Vec<&'static str> {
        let base = match self.kind {
            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Unsupported => {
                "org.apache.spark.sql.AnalysisException"
            }
            ErrorKind::Conflict => CONFLICT,
            _ => "org.apache.spark.SparkException",
        };
        match self.exception.map(Exception::name).or_else(|| self.listed(2)) {
            Some(exception) if base == CONFLICT => vec![exception, base],
            exception => vec![exception.unwrap_or(base)],
        }
    }

    fn listed(&self, column: usize) -> Option<&'static str> {
        let cell = |class: &str| {
            let mut rows = include_str!("classes.txt").lines().map(|row| row.split(' '));
            rows.find(|row| row.clone().next() == Some(class))?.nth(column)
        };
        cell(&self.class).or_else(|| cell(self.class.split_once('.')?.0))
    }
}

/// An exception that Spark throws for only some errors of a class.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Exception {
    DateTime,
    Runtime,
}

impl Exception {
    fn name(self) -> &'static str {
        match self {
            Self::DateTime => "java.time.DateTimeException",
            Self::Runtime => "org.apache.spark.SparkRuntimeException",
        }
    }
}
