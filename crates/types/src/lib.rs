//! What every layer shares: the one error, names, and Spark's types as Arrow's.

pub mod batch;
mod error;
mod name;
pub mod schema;
mod statistics;

pub use error::{Error, ErrorKind, Exception, Result, printable};
pub use name::{Name, backticked, quote_if_needed, same_name, same_names};
pub use schema::ColumnPath;
pub use statistics::{ColumnStatistics, FileFilter, LeafStats, Statistics};
