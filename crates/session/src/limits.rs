//! The limits of size and nesting. Input past them is refused before it costs much.

use std::num::NonZeroUsize;
use std::time::Duration;

pub use bayou_spark::limits::STACK_BYTES;

/// The longest name of a database, table or view. A name becomes a folder's name.
pub const MAX_NAME_BYTES: usize = 200;

/// How often a change to the catalog is tried while other processes keep getting there first.
pub const MAX_CATALOG_ATTEMPTS: usize = 1000;

/// How many tables keep their newest snapshot in memory.
pub const MAX_CACHED_LOGS: NonZeroUsize = NonZeroUsize::new(128).unwrap();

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

/// A statement that loses to another writer waits for a random share of a pause that doubles.
pub const FIRST_RERUN_PAUSE: Duration = Duration::from_millis(20);
pub const LONGEST_RERUN_PAUSE: Duration = Duration::from_secs(1);

/// How long a CREATE waits for a rival that cannot be shown to be alive.
pub const CLAIM_PATIENCE: Duration = Duration::from_secs(15);

/// How much of a CSV or JSON file is fetched at a time.
pub const READ_BYTES: usize = 1 << 20;

/// How long an unused Python worker is kept, and how long a lost one has to say how it ended.
pub const WORKER_IDLE_TIME: std::time::Duration = std::time::Duration::from_secs(60);
pub const WORKER_EXIT_WAIT: std::time::Duration = std::time::Duration::from_secs(2);

/// An idle stream looks at its sources again after four times as long as the last look took.
pub const SHORTEST_POLL_PAUSE: Duration = Duration::from_millis(10);
pub const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(2);

/// How often an idle stream checks that its source is still the same table, and reports progress.
pub const SOURCE_CHECK_PAUSE: Duration = Duration::from_secs(1);
pub const IDLE_REPORT_PAUSE: Duration = Duration::from_secs(10);

/// Delta's default for `maxFilesPerTrigger`.
pub const FILES_PER_TRIGGER: usize = 1000;
pub const COMMITS_READ_AT_ONCE: usize = 8;

/// The most rows in a second, and in a batch, of the `rate` source.
pub const MAX_RATE_ROWS: u32 = 10_000_000;

/// A checkpoint keeps the records of this many batches, and is tidied after as many more.
pub const KEPT_BATCHES: i64 = 10;

/// How many files of changes a stream's state may have before it is written whole.
pub const MAX_STATE_FILES: usize = 64;

/// How often a query renews its lease on a checkpoint in a cloud, and when one counts as lapsed.
pub const LEASE_RENEWAL: Duration = Duration::from_secs(2);
pub const LEASE_PATIENCE: Duration = Duration::from_secs(6);

/// How many batches a query reports on, and how many queries a session answers for.
pub const RECENT_PROGRESS: usize = 100;
pub const REMEMBERED_QUERIES: usize = 1000;

/// How many entries the record of COPY INTO may have before they are merged.
pub const MAX_COPY_ENTRIES: usize = 16;

/// How often COPY INTO is tried while other writers keep getting there first.
pub const MAX_COPY_ATTEMPTS: usize = 100;

/// How many tables of the catalog are searched at once for a table's shallow clones.
pub const LOGS_READ_AT_ONCE: usize = 16;
