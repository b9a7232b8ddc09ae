//! The limits of size, nesting and time. Input past them is refused before it costs much.

use std::num::NonZeroUsize;
use std::time::Duration;

/// The largest request, which is also the largest that the stock client sends.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// How deep a request's messages may nest. A DataFrame call or an operator takes two levels.
pub const MAX_MESSAGE_DEPTH: usize = 10_000;

/// How deep arrays, maps and structs may nest in a type. Work on one grows faster than its depth.
pub const MAX_TYPE_DEPTH: usize = 100;

/// How much of a thread's stack decoding may take, whatever the bytes are.
pub const DECODE_STACK_BYTES: usize = bayou_session::limits::STACK_BYTES / 4 * 3;

/// Results are cut into messages of about this size.
pub const RESULT_BATCH_BYTES: usize = 4 << 20;

/// A query pauses while this much of its result waits to be sent.
pub const MAX_UNSENT_BYTES: usize = 16 << 20;

/// How much of a result is kept after it was sent, for a client whose connection breaks.
pub const MAX_RESENDABLE_BYTES: usize = 64 << 20;

/// The largest single upload of local data, and the most that one session may keep on disk.
pub const MAX_ARTIFACT_BYTES: usize = 2 << 30;
pub const MAX_SESSION_ARTIFACT_BYTES: u64 = 64 << 30;

pub const MAX_SESSIONS: usize = 10_000;

/// How many operations one session may have started and not released.
pub const MAX_OPERATIONS: usize = 1000;

/// How many ended sessions, released operations and long error messages are remembered.
pub const REMEMBERED_SESSIONS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
pub const REMEMBERED_OPERATIONS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
pub const REMEMBERED_ERRORS: NonZeroUsize = NonZeroUsize::new(20).unwrap();

/// How much of an error's message goes in its status. gRPC clients refuse headers past 8 KB, and
/// a status holds the message twice, escaped.
pub const STATUS_MESSAGE_BYTES: usize = 1200;

/// How long a session lives without a request, unless a setting says otherwise.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// After this long a stream of responses ends, and its client attaches again. PySpark 4.3 counts a
/// stream that stays quiet for ten minutes as a failure.
pub const STREAM_DURATION: Duration = Duration::from_secs(2 * 60);

/// A single row that is larger than this is sent in chunks, to a client that can join them.
pub const RESULT_CHUNK_BYTES: usize = 32 << 20;

/// How long an operation waits for a client that has gone away.
pub const DETACHED_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// The longest pause between two searches for sessions and operations that have timed out.
pub const SWEEP_PAUSE: Duration = Duration::from_secs(30);

/// How often a quiet connection is pinged, and how long its client has to answer.
pub const PING_PAUSE: Duration = Duration::from_secs(2 * 60);
pub const PING_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// How long a server that was told to stop waits for its work to be dropped.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// How many values a pivot may find for itself. Each becomes a column.
pub const MAX_PIVOT_VALUES: i32 = 10_000;

/// How many rows `transpose` takes. Each becomes a column.
pub const MAX_TRANSPOSED_ROWS: i32 = 500;

/// How many of a stock client's file DataFrames keep their lists of files.
pub const REMEMBERED_LISTINGS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
