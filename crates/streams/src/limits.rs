//! The limits of size and time that streams keep to.

use std::time::Duration;

/// An idle stream looks at its sources again after four times as long as the last look took.
pub const SHORTEST_POLL_PAUSE: Duration = Duration::from_millis(10);

pub const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(2);

/// How often an idle stream reports progress.
pub const IDLE_REPORT_PAUSE: Duration = Duration::from_secs(10);

/// A checkpoint keeps the records of this many batches, and is tidied after as many more.
pub const KEPT_BATCHES: i64 = 10;

/// How often a query renews its lease on a checkpoint in a cloud, and when one counts as lapsed.
pub const LEASE_RENEWAL: Duration = Duration::from_secs(2);

pub const LEASE_PATIENCE: Duration = Duration::from_secs(6);

/// How many batches a query reports on, and how many queries a session answers for.
pub const RECENT_PROGRESS: usize = 100;

pub const REMEMBERED_QUERIES: usize = 1000;
