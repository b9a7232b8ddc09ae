//! Every limit of size, nesting and patience in the log.

use std::num::NonZeroUsize;
use std::time::Duration;

/// How long a commit that keeps losing races, without conflicting, goes on trying.
pub const COMMIT_DEADLINE: Duration = Duration::from_secs(600);

/// The longest pause between two attempts to commit.
pub const COMMIT_BACKOFF: Duration = Duration::from_millis(250);

/// Log files that are fetched or deleted at once.
pub const CONCURRENT_REQUESTS: usize = 16;

/// A commit is decoded in pieces of about this size, each on one core.
pub const COMMIT_PIECE_BYTES: usize = 4 << 20;

/// Rows of a checkpoint that are decoded together on one core, and written as one row group.
pub const CHECKPOINT_SLICE_ROWS: usize = 1 << 17;

/// The decoded size at which a slice takes fewer rows, as with the statistics of wide tables.
pub const CHECKPOINT_SLICE_BYTES: usize = 128 << 20;

/// A local checkpoint up to this size is read whole. A larger one is kept open and read by page.
pub const CHECKPOINT_IN_MEMORY_BYTES: u64 = 4 << 20;

/// The files of small commits are gathered until they fill this many rows.
pub const GATHERED_ROWS: usize = 8192;

/// Characters of a string that statistics keep.
pub const STRING_PREFIX: usize = 32;

/// The size of one deletion vector, and of a file of them that we write. Half of this marks every
/// other one of two billion rows.
pub const DELETION_VECTOR_BYTES: usize = 512 << 20;

/// The most columns that Delta clusters a table by.
pub const CLUSTERING_COLUMNS: usize = 4;

/// Checkpoints written before a reader feature is dropped, as in Delta.
pub const BARRIER_CHECKPOINTS: usize = 3;

/// A filtered read checks a table of up to this many files against its checksum. For a larger one
/// that would undo the gain of never decoding the files that are skipped.
pub const CHECKSUM_FILES: i64 = 20_000;

/// The largest commit that is fetched only to see whether its checksum belongs to it.
pub const CHECKSUM_COMMIT_BYTES: u64 = 1 << 20;

/// A local log of more versions than this is followed by the names of its files, for this many
/// versions after a checkpoint, and for this long after the last commit that was seen.
pub(crate) const LISTED_VERSIONS: i64 = 200;
pub(crate) const NAMED_VERSIONS: i64 = 128;
pub(crate) const FOLLOWED_FOR: Duration = Duration::from_secs(60);

/// Up to this much of a log is decoded, and this many actions are replayed, by the thread that asks.
pub const BRIEF_BYTES: usize = 128 << 10;
pub const BRIEF_ACTIONS: usize = 1000;

/// How many tables keep their newest snapshot in memory.
pub const MAX_CACHED_LOGS: NonZeroUsize = NonZeroUsize::new(128).unwrap();
