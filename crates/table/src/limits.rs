//! The size of every buffer and queue in this crate.

const MB: usize = 1 << 20;

/// Rows decoded at a time.
pub const BATCH_ROWS: usize = 8192;
/// What a join's hash table takes for each row, and the most text in one column of its build side.
pub const JOIN_ENTRY_BYTES: usize = 32;
pub const JOINED_COLUMN_BYTES: usize = 1536 * MB;
/// The first rows of a sort are kept in a heap if they are no more than this many batches.
pub const TOP_BATCHES: usize = 16;
/// A scan gives a core no less than this to read, unless a setting says so.
pub const MIN_SCAN_SHARE_BYTES: u64 = 4 * MB as u64;
/// Cores that share a row group each get a multiple of about this many of its rows.
pub const SHARED_GROUP_ROWS: usize = 1 << 17;
/// Files that a stream opens ahead of the one that it is reading. Those smaller than
/// [`SMALL_FILE_BYTES`] are decoded ahead too.
pub const FILES_AHEAD: usize = 3;
pub const SMALL_FILE_BYTES: u64 = MB as u64;
/// The end of a file that is fetched in the hope that it holds the whole footer.
pub const FOOTER_GUESS_BYTES: usize = 64 << 10;
/// If the page index leaves no more rows than this of a row group, their values narrow it further.
pub const PICKED_ROWS: usize = 1 << 16;
/// Footers read, or files deleted, at once.
pub const CONCURRENT_REQUESTS: usize = 16;

/// A new file is closed at this size, unless the table sets `delta.targetFileSize`.
pub const FILE_BYTES: u64 = 128 * MB as u64;
/// A row group is closed at this many rows, or at [`ROW_GROUP_BYTES`].
pub const ROW_GROUP_ROWS: usize = 1 << 18;
pub const ROW_GROUP_BYTES: usize = 64 * MB;
/// A page is closed at this many rows or bytes, and a dictionary stops growing at this many bytes.
pub const PAGE_ROWS: usize = 20_000;
pub const PAGE_BYTES: usize = MB;
/// Strings in a footer's or a page index's bounds are cut to this length.
pub const BOUND_BYTES: usize = 64;
/// Rows are handed to the column encoders in slabs of this many, or of [`SLAB_BYTES`].
pub const SLAB_ROWS: usize = 1 << 14;
pub const SLAB_BYTES: usize = 16 * MB;
/// An input expected to have no more rows than this is written by one stream, to few files.
pub const SMALL_INPUT_ROWS: usize = 100_000;
/// Rows that one stream holds back so that each partition gets them in few, large pieces.
pub const HELD_BYTES: usize = 128 * MB;
/// Files that one stream keeps open while it writes many partitions, and what each is taken to
/// need of the memory limit.
pub const OPEN_FILES: usize = 32;
pub const OPEN_FILE_BYTES: usize = 32 * MB;
/// The rows of the files that one stream is still closing.
pub const CLOSING_BYTES: usize = 16 * MB;
/// Parts of one file being stored at once.
pub const PARTS_AT_ONCE: usize = 2;
/// Row groups being rewritten at once, beyond one for each core.
pub const SPARE_ROW_GROUPS: usize = 3;
/// Values of a source are copied in runs, if those have this many rows on average.
pub const SOURCE_RUN_ROWS: usize = 64;
/// Deletion vectors that share one file.
pub const VECTORS_PER_FILE: usize = 256;
/// The small files that a partition needs before auto compaction packs them.
pub const AUTO_COMPACT_FILES: usize = 50;

/// Whole rows are sorted in slabs of this size, and merged in ranges of about this size.
pub const SORTED_SLAB_BYTES: usize = 8 * MB;
/// A low memory limit makes them smaller, down to this.
pub const SMALLEST_SLAB_BYTES: usize = MB / 2;
/// However many runs there are, each may give a range one of this many parts of that size.
pub const RANGE_PIECES: usize = 256;
/// Runs on disk that are merged at once. Each is read in one of this many parts of a slab.
pub const MERGED_RUNS: usize = 64;
pub const SPILLED_PIECES: usize = 16;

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

/// The most streams that `repartition` gives a small write.
pub const DEALT_STREAMS: usize = 1000;

/// What a file without a row count is guessed to spend on a row.
pub const GUESSED_ROW_BYTES: u64 = 32;

/// A sieve, and the table that it sifts, are this many times smaller than the one that they spare.
pub const SIEVE_RATIO: u64 = 32;

/// After how many days the files of a killed write to a plain folder are deleted by the next.
pub const STAGED_DAYS: i64 = 7;

/// A batch from a file has fewer rows, where its strings could otherwise be larger than this.
pub const DECODED_COLUMN_BYTES: usize = 128 << 20;

/// How many paths the braces of one pattern may stand for.
pub const MAX_GLOB_ALTERNATIVES: usize = 10_000;
