//! Tables as rows: one scan, one write path, and a file for each command.
//!
//! A command builds an ordinary DataFusion plan and ends it in a sink. There are two sinks:
//!
//! - `write` takes whole rows, checks them, splits them by partition and encodes new files.
//! - `rewrite` takes *edits*, (file, row, clause, new values), and writes each touched file again
//!   with its rows in place, copying the column chunks that did not change as bytes.
//!
//! Only file lists and counts come back from a sink. The command turns them into actions, and
//! `bayou_log` commits them. A command takes its clauses as `bayou_spark` parsed them, and resolves
//! them through its [`CommandContext`] once it knows the schema.

mod changes;
mod cleanups;
mod commands;
mod context;
mod definition;
pub mod folder;
mod format;
mod input;
mod job;
mod limits;
mod options;
pub mod portable;
mod rewrite;
mod scan;
mod schema;
mod sink;
mod table;
mod versions;
mod write;

use bayou_types::{Error, ErrorKind, Result};

pub use changes::{Bound, can_read, changes, changes_in};
pub use cleanups::{Cleanup, Cleanups, settled};
pub use commands::*;
pub use context::CommandContext;
pub use definition::{Notes, TableDefinition};
pub(crate) use format::{Description, Encoder, FileRead};
pub use format::{FileFormat, FileKind, Format};
pub use input::InputRows;
pub use limits::READ_BYTES;
pub use options::TableOptions;
pub use scan::{Files, input_files, input_state, with_metadata};
pub use table::Table;
pub use versions::Versions;
