//! Every size and wait in this crate.

use std::time::Duration;

/// The largest plan that is sent. A scan takes about 250 bytes of it for each file.
pub const PLAN_BYTES: usize = 1 << 30;
/// Rows in the driver's memory go with a plan up to this size. More are worked on where they are.
pub const SENT_ROWS_BYTES: usize = 64 << 20;
/// Few enough for an executor with little memory, however wide they are. Readers join batches.
pub const SHUFFLED_BATCH_ROWS: usize = 2048;

/// How often a job is started when executors keep being lost in the middle of it.
pub const JOB_ATTEMPTS: usize = 4;

/// How long the scheduler may take to connect, to answer, or to answer a ping.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// How long a job waits while the cluster has no executor.
pub const IDLE_JOB_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a process that is ending waits to say so.
pub const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// An executor that is silent for this long is dead. A busy one still calls every five seconds.
pub const EXECUTOR_TIMEOUT_SECONDS: u64 = 15;

/// Drivers ask after jobs, and executors for work, at pauses that double from the one to the other.
pub const FIRST_PAUSE: Duration = Duration::from_millis(1);
pub const LONGEST_PAUSE: Duration = Duration::from_millis(25);
/// How often an idle driver counts the cluster's cores, and a lost executor tries to join again.
pub const SLOW_PAUSE: Duration = Duration::from_secs(2);

/// How long the scheduler remembers a finished job.
pub const JOB_STATE_SECONDS: u64 = 60;
/// How long executors keep results that their driver has not let go of, as a dead one cannot.
pub const JOB_RESULT_SECONDS: u64 = 24 * 3600;
