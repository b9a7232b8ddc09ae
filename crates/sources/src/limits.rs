//! The limits of size and time that sources keep to.

use std::time::Duration;

/// How often an idle stream checks that its source is still the same table.
pub const SOURCE_CHECK_PAUSE: Duration = Duration::from_secs(1);

/// Delta's default for `maxFilesPerTrigger`.
pub const FILES_PER_TRIGGER: usize = 1000;

pub const COMMITS_READ_AT_ONCE: usize = 8;

/// The most rows in a second, and in a batch, of the `rate` source.
pub const MAX_RATE_ROWS: u32 = 10_000_000;

/// How many files of changes a stream's state may have before it is written whole.
pub const MAX_STATE_FILES: usize = 64;
