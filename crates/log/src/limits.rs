//! Every limit of size, nesting and patience in the log.

use std::num::NonZeroUsize;
use std::time::Duration;

/// How deeply structs, arrays and maps may nest in a table's schema. A struct takes three of the
/// 128 levels that JSON parsers commonly allow.
pub const SCHEMA_DEPTH: usize = 40;

/// How long a commit that keeps losing races, without conflicting, goes on trying.
pub const COMMIT_DEADLINE: Duration = Duration::from_secs(600);

/// The longest pause between two attempts to commit.
pub const COMMIT_BACKOFF: Duration = Duration::from_millis(250);

/// How often one commit file is sent to a store that gives no clear answer.
pub const COMMIT_SENDS: u32 = 4;

/// How often a file's folder is made again when a concurrent VACUUM removes it for being empty.
pub const FOLDER_ATTEMPTS: u32 = 8;

/// Log files that are fetched or deleted at once.
pub const CONCURRENT_REQUESTS: usize = 16;

/// Requests for files that are under way to one bucket with one set of credentials.
pub const BUCKET_REQUESTS: usize = 64;

/// Files that are handed to a store to delete together. S3 takes a thousand in a request.
pub const DELETES_AT_ONCE: usize = 8000;

/// How long one attempt at a request to a cloud may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// For how long a request that fails or is throttled is sent again.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(300);

/// The same, for a host that has never answered.
pub const FIRST_REPLY_DEADLINE: Duration = Duration::from_secs(3);

/// The first and the longest pause before the files that a bulk delete was too busy for are sent again.
pub const DELETE_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(15)];

/// How long a statement waits for the deletion of a file that does no harm if it stays.
pub const LITTER_PATIENCE: Duration = Duration::from_secs(2);

/// How long a process that is ending waits for its unfinished uploads to be aborted.
pub const ABORT_PATIENCE: Duration = Duration::from_secs(10);

/// The longest that AWS credentials are used before their source is asked again.
pub const CREDENTIAL_AGE: Duration = Duration::from_secs(600);

/// How soon it is asked again after it has failed, while the last credentials are still good.
pub const RENEWAL_PAUSE: Duration = Duration::from_secs(5);

/// Connections to buckets that are kept for later statements.
pub const CACHED_CLIENTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// How much of a cloud's error is shown.
pub const STORAGE_ERROR_CHARS: usize = 800;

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

/// A large local file is synced each time it grows by this much.
pub const UNFLUSHED_BYTES: u64 = 32 << 20;
/// A local read of no more than this is done as the file is opened.
pub const EAGER_READ_BYTES: u64 = 256 << 10;
