//! The size of every buffer and queue in this crate.

const MB: usize = 1 << 20;

/// Files that a task opens ahead of the one that it is reading, and more where requests are slow.
/// Those smaller than [`SMALL_FILE_BYTES`] are decoded ahead too.
pub const FILES_AHEAD: usize = 3;
pub const SMALL_FILE_BYTES: u64 = MB as u64;
/// How much one scan of a bucket fetches before it is needed, and what an open text file takes of that.
pub const AHEAD_BYTES: usize = 256 * MB;
pub const OPEN_TEXT_BYTES: usize = 4 * MB;
/// Files that are read or deleted at once.
pub const CONCURRENT_REQUESTS: usize = 16;

/// A new file is closed at this size, unless the table sets `delta.targetFileSize`.
pub const FILE_BYTES: u64 = 128 * MB as u64;
/// An input expected to have no more rows than this is written by one task, to few files.
pub const SMALL_INPUT_ROWS: usize = 100_000;
/// Rows that one task holds back so that each partition gets them in few, large pieces.
pub const HELD_BYTES: usize = 128 * MB;
/// Files that one task keeps open while it writes many partitions, and what each is taken to
/// need of the memory limit.
pub const OPEN_FILES: usize = 32;
pub const OPEN_FILE_BYTES: usize = 32 * MB;
/// The rows of the files that one task is still closing.
pub const CLOSING_BYTES: usize = 16 * MB;
/// Pages smaller than this are copied together before they are stored.
pub const SMALL_PIECE_BYTES: usize = 32 << 10;
/// Parts of one file being stored at once: on the local disk, and at most.
pub const PARTS_AT_ONCE: [usize; 2] = [2, 6];
/// Full row groups being rewritten at once, beyond one for each core.
pub const SPARE_ROW_GROUPS: usize = 3;
/// A small one takes only some of so many parts of a full one's place, and waits beside more others
/// for its store. It takes one for each of these rows or bytes.
pub const ROW_GROUP_PARTS: u32 = 32;
pub const ROW_GROUP_PART_ROWS: i64 = 8192;
pub const ROW_GROUP_PART_BYTES: i64 = MB as i64;
/// Values of a source are copied in runs, if those have this many rows on average.
pub const SOURCE_RUN_ROWS: usize = 64;
/// Deletion vectors that share one file.
pub const VECTORS_PER_FILE: usize = 256;
/// The small files that a partition needs before auto compaction packs them.
pub const AUTO_COMPACT_FILES: usize = 50;

/// OPTIMIZE packs files that are smaller than this into files of about this size.
pub const OPTIMIZED_FILE_BYTES: u64 = 1 << 30;
/// Rows that ZORDER samples, and the ranges that it cuts each column into.
pub const ZORDER_SAMPLE_ROWS: u64 = 50_000;
pub const ZORDER_RANGE_BITS: usize = 10;
/// Each column needs one bit of a 64-bit key.
pub const ZORDER_COLUMNS: usize = 64;

/// On a cluster, the largest source whose keys prune a MERGE's files, and the most keys that go
/// with each task to prune its row groups too.
pub const FETCHED_KEYS: usize = 4 << 20;
pub const SENT_KEYS: usize = 1 << 16;

/// The most tasks that `repartition` gives a small write.
pub const ROUND_ROBIN_PARTITIONS: usize = 1000;

/// The most files whose statistics are read for an estimate.
pub const SAMPLED_FILES: usize = 64;

/// The most keys of a join that are sorted to prune by.
pub const PRUNING_KEYS: usize = 1 << 17;

/// A join's keys are no longer tested once they have dropped few of this many rows.
pub const TRIAL_ROWS: usize = 1 << 16;

/// What a file without a row count is guessed to spend on a row.
pub const GUESSED_ROW_BYTES: u64 = 32;

/// After how many days the files of a killed write to a plain folder are deleted by the next.
pub const STAGED_DAYS: i64 = 7;

/// How many paths the braces of one pattern may stand for.
pub const MAX_GLOB_ALTERNATIVES: usize = 10_000;

/// How much of a CSV or JSON file is fetched at a time: at first or from the local disk, and from a
/// bucket, with up to so many requests under way.
pub const READ_BYTES: usize = MB;
pub const REMOTE_READ_BYTES: usize = 8 * MB;
pub const READS_AHEAD: usize = 8;
/// The most cores that parse or write one such file.
pub const TEXT_PIECES_AHEAD: usize = 16;
