//! Tables as rows: one scan, one write path, and a file for each command.
//!
//! A command builds an ordinary DataFusion plan and ends it in a sink. There are two sinks:
//!
//! - `write` takes whole rows, checks them, splits them by partition and encodes new files.
//! - `rewrite` takes *edits*, (file, row, clause, new values), and writes each touched file again
//!   with its rows in place, copying the column chunks that did not change as bytes.
//!
//! Only file lists and counts come back from a sink. The command turns them into actions, and
//! `bayou_log` commits them. SQL reaches this crate through the [`Dialect`] trait alone.

mod bounded;
mod changes;
mod cleanups;
mod cluster;
mod commands;
mod dialect;
mod engine;
pub mod folder;
mod format;
mod job;
mod limits;
mod memory;
mod parquet;
pub mod portable;
mod rewrite;
mod scan;
mod schema;
mod sieve;
mod sink;
mod sorter;
mod table;
mod write;

use bayou_types::{Error, ErrorKind, Result};

pub use bounded::BoundMemory;
pub use changes::{Bound, can_read, changes, changes_in};
pub use cleanups::{Cleanup, Cleanups, settled};
pub use cluster::{Cluster, Rehearsal, on_cluster};
pub use commands::*;
pub use dialect::{Assignment, Binding, Clause, Dialect, Rows, StoreRules, Typed};
pub use engine::{Engine, Loader, Options};
pub use format::{Description, Encoder, Finished, Format, Read};
pub use limits::MIN_SCAN_SHARE_BYTES;
pub use parquet::{Codec, Parquet};
pub use rewrite::source_column;
pub use scan::{input_files, input_state, with_metadata};
pub use schema::column_name as target_column;
pub use sieve::AddSieves;
pub use table::Table;
