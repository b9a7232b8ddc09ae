//! The limits of size and nesting. Input past them is refused before it costs much.

pub use bayou_spark::limits::STACK_BYTES;

/// The longest name of a database, table or view. A name becomes a folder's name.
pub const MAX_NAME_BYTES: usize = 200;

/// How often a change to the catalog is tried while other processes keep getting there first.
pub const MAX_CATALOG_ATTEMPTS: usize = 1000;

/// How many tables keep their newest snapshot in memory.
pub const MAX_CACHED_LOGS: usize = 128;

/// How many spilled runs a sort merges at once. Left alone it takes all the memory there is.
pub const MAX_MERGED_RUNS: usize = 4;

/// The largest single record of a CSV or JSON file.
pub const MAX_RECORD_BYTES: usize = 128 << 20;

/// The most columns of a CSV record, and the most fields of an inferred JSON object.
pub const MAX_COLUMNS: usize = 20_480;

/// How deep the values of a JSON file may nest when its schema is inferred.
pub const MAX_JSON_DEPTH: usize = 100;

/// A batch read from a CSV or JSON file ends at this many rows, or at [`BATCH_BYTES`] of text.
pub const BATCH_ROWS: usize = 8192;
pub const BATCH_BYTES: usize = 8 << 20;

/// How often a statement is run while it keeps losing to concurrent writers, and the pause that
/// each further attempt adds.
pub const MAX_STATEMENT_ATTEMPTS: u32 = 30;
pub const ATTEMPT_PAUSE: std::time::Duration = std::time::Duration::from_millis(10);

/// How much of a CSV or JSON file is fetched at a time.
pub const READ_BYTES: usize = 1 << 20;
