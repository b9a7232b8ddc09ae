//! The size of every buffer and queue in this crate.

const MB: usize = 1 << 20;

/// Footers that are read at once.
pub const CONCURRENT_REQUESTS: usize = 16;

/// Rows decoded at a time.
pub const BATCH_ROWS: usize = 8192;

/// Cores that share a row group each get a multiple of about this many of its rows.
pub const SHARED_GROUP_ROWS: usize = 1 << 17;

/// The end of a file that is fetched in the hope that it holds the whole footer.
pub const FOOTER_GUESS_BYTES: usize = 64 << 10;

/// If the page index leaves no more rows than this of a row group, their values narrow it further.
pub const PICKED_ROWS: usize = 1 << 16;

/// Of the rows that pass a filter, the tested columns are held until they take this much for each
/// row that a batch may have. Then the other columns are read for them.
pub const HELD_BYTES_PER_BATCH_ROW: usize = 2048;

/// The other columns are picked if no more than one in this many rows passes, and else all decoded.
pub const SPARSE_ROWS: usize = 3;

/// For so few rows, the time goes into each column's dictionary and page.
pub const FEW_ROWS: usize = 64;

/// A batch from a file has fewer rows, where its strings could otherwise be larger than this.
pub const DECODED_COLUMN_BYTES: usize = 128 << 20;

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

/// How much a reader fetches ahead of itself before it has used any row group.
pub const FIRST_AHEAD_BYTES: u64 = 16 * MB as u64;
