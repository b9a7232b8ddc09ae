//! The limits of size and nesting. Input past them is refused before it costs much.

use std::time::Duration;

pub use bayou_spark::limits::STACK_BYTES;

/// A statement that loses to another writer waits for a random share of a pause that doubles.
pub const FIRST_RERUN_PAUSE: Duration = Duration::from_millis(20);
pub const LONGEST_RERUN_PAUSE: Duration = Duration::from_secs(1);

/// How long an unused Python worker is kept, and how long a lost one has to say how it ended.
pub const WORKER_IDLE_TIME: std::time::Duration = std::time::Duration::from_secs(60);
pub const WORKER_EXIT_WAIT: std::time::Duration = std::time::Duration::from_secs(2);

/// How many entries the record of COPY INTO may have before they are merged.
pub const MAX_COPY_ENTRIES: usize = 16;

/// How often COPY INTO is tried while other writers keep getting there first.
pub const MAX_COPY_ATTEMPTS: usize = 100;
