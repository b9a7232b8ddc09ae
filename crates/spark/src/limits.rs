//! The limits of size and nesting. Input past them is refused before it costs much.

/// How deep brackets, subqueries, types and chains of arithmetic or joins may nest in SQL text.
/// Lists, and chains of `AND`, `OR` or one kind of `UNION`, are flat and do not count.
pub const MAX_NESTING: usize = 500;

/// How many words, values and symbols one SQL statement may have.
pub const MAX_TOKENS: usize = 8_000_000;

/// How deep views may be defined on other views.
pub const MAX_VIEW_DEPTH: usize = 100;

/// How many relations a query may have once its views and common table expressions are expanded.
pub const MAX_PLAN_NODES: usize = 100_000;

/// How many grouping sets one `GROUP BY` may expand to.
pub const MAX_GROUPING_SETS: usize = 4096;

/// How many keys grouping sets may have: those that a set lacks are the bits of a BIGINT.
pub const MAX_KEYS_IN_SETS: usize = 63;

/// The stack that a thread needs to parse, resolve and run a statement within these limits.
/// It is address space: only the pages that a statement reaches take memory.
pub const STACK_BYTES: usize = 256 << 20;

/// How many bytes or elements one function call may make for one row, as `repeat` or `sequence` do.
pub const MAX_GENERATED_LENGTH: usize = 1 << 24;

/// How many bytes one call may add to its arguments by repeating one, as `replace` does.
pub const MAX_REPEATED_BYTES: usize = 512 << 20;

/// A lambda is called for fewer elements at a time, where its copies of columns would pass this.
pub const LAMBDA_CAPTURE_BYTES: usize = 8 << 20;

/// How many terms an argument may have and still be copied by a function that needs it twice.
pub const MAX_COPIED_TERMS: usize = 32;

/// How many terms a grouping key or a window's argument may have, since those are copied anyway.
pub const MAX_COPIED_EXPRESSION: usize = 50_000;

/// How many bytes of an operand's text a column's name repeats for each branch of a `CASE`.
pub const MAX_REPEATED_TEXT: usize = 2000;

/// The most bytes in the value of one variant, or in its field names, which is all that Spark reads.
pub const MAX_VARIANT_BYTES: usize = 128 << 20;

/// How many projections in a row DataFusion's planner gets to see.
pub const MAX_PLANNED_LAYERS: usize = 8;

/// How many times a sample with replacement may repeat each row on average.
pub const MAX_SAMPLE_FRACTION: f64 = 1_000_000.0;

/// How often one search for a regular expression may go back to try another way.
pub const MAX_BACKTRACKS: usize = 10_000_000;

/// How many sliding time windows one row may fall in.
pub const MAX_OVERLAPPING_WINDOWS: i64 = 100_000;

/// How many calls deep a DataFrame may be.
pub const MAX_FRAME_DEPTH: usize = 5000;

/// A plan of up to this many relations is resolved whole to check one more call on it.
pub const MAX_RECHECKED_NODES: usize = 100;

/// The largest single record of a CSV or JSON file.
pub const MAX_RECORD_BYTES: usize = 128 << 20;

/// The most columns of a CSV record, and the most fields of an inferred JSON object.
pub const MAX_COLUMNS: usize = 20_480;

/// How deep the values of a JSON file may nest when its schema is inferred.
pub const MAX_JSON_DEPTH: usize = 100;

/// A batch read from a CSV or JSON file ends at this many rows, or at [`TEXT_BATCH_BYTES`] of text.
pub const TEXT_BATCH_ROWS: usize = 8192;

pub const TEXT_BATCH_BYTES: usize = 8 << 20;

/// How much of such a file is decoded ahead, to be cut into pieces for other cores.
pub const TEXT_BLOCK_BYTES: usize = 2 << 20;

/// A function of one row at a time looks at the clock after this many.
pub const ROWS_PER_PAUSE: usize = 32;

/// The rows that an aggregate gathers are not condensed while they take less.
pub const UNCONDENSED_BYTES: usize = 1 << 20;

/// One thread at a time cuts a file into pieces, which is too slow to feed more.
pub const INFERRING_THREADS: usize = 16;
