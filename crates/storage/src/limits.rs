//! Every limit of size and patience in this crate.

use std::num::NonZeroUsize;
use std::time::Duration;

/// How often a new file is sent to a store that gives no clear answer.
pub const CREATE_SENDS: u32 = 4;

/// How often a file's folder is made again when a concurrent VACUUM removes it for being empty.
pub const FOLDER_ATTEMPTS: u32 = 8;

/// Requests for files that are under way to one bucket with one set of credentials.
pub const BUCKET_REQUESTS: usize = 64;

/// A bucket is kept busy by one more request for each such part of its latency.
pub const LATENCY_PER_REQUEST: Duration = Duration::from_micros(500);

/// The fewest requests that are sent ahead to a bucket, however quick it is.
pub const LEAST_REQUESTS_AHEAD: usize = 4;

/// How much of the footers of data files is kept for one bucket, and what each is taken to need besides.
pub const KEPT_BYTES: usize = 64 << 20;
pub const KEPT_ENTRY_BYTES: usize = 512;
/// A commit of our own is kept too, up to this size.
pub const KEPT_CREATED_BYTES: usize = 1 << 20;

/// Ranges of an object share a request if they are this near, until it is this large. One
/// connection is too slow for more.
pub const JOINED_GAP_BYTES: u64 = 1 << 20;
pub const JOINED_BYTES: u64 = 8 << 20;

/// Files that are handed to a store to delete together. S3 takes a thousand in a request.
pub const DELETES_AT_ONCE: usize = 8000;

/// How long one attempt at a request to a cloud may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// For how long a request that fails or is throttled is sent again.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(300);

/// The same, for a host that has never answered.
pub const FIRST_REPLY_DEADLINE: Duration = Duration::from_secs(15);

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

/// A large local file is synced each time it grows by this much.
pub const UNFLUSHED_BYTES: u64 = 32 << 20;

/// A local read of no more than this is done as the file is opened.
pub const EAGER_READ_BYTES: u64 = 256 << 10;

/// Local files that are deleted at once.
pub const LOCAL_DELETES: usize = 16;
/// The most that one thread deletes in a row.
pub const LOCAL_DELETES_TOGETHER: usize = 32;
