//! The sizes that plans and operators keep to.

use std::time::Duration;

const MB: usize = 1 << 20;

/// How many neighbouring conditions of one `AND` or `OR` chain can shield an operand from errors.
pub const MAX_GUARDS: usize = 32;

/// How many parts of one `AND` chain the optimizer may move or prune by. The rest stay together.
pub const MAX_PLACED_CONDITIONS: usize = 128;

/// A longer IN list over a function prunes only by its least and greatest item.
pub const MAX_PRUNING_RANGES: usize = 32;

/// How many terms a filter may grow to, as it takes in the projections that it moves under.
pub const MAX_PUSHED_CONDITION: usize = 100;

/// How often the optimizer's rules run over a plan that keeps changing.
pub const MAX_OPTIMIZER_PASSES: u8 = 3;

/// A side of a join up to this size goes into one hash table, which all cores then read.
pub const SHARED_JOIN_ROWS: usize = 1 << 20;
pub const SHARED_JOIN_BYTES: usize = 32 << 20;

/// How many rows from memory are too few to be worth sharing out among cores.
pub const MAX_ROWS_ON_ONE_CORE: usize = 50_000;

/// A scan gives a core no less than this to read, unless a setting says so.
pub const MIN_SCAN_SHARE_BYTES: u64 = 4 * MB as u64;

/// What a join's hash table takes for each row, and the most text in one column of its build side.
pub const JOIN_ENTRY_BYTES: usize = 32;
pub const JOINED_COLUMN_BYTES: usize = 1536 * MB;

/// The first rows of a sort are kept in a heap if they are no more than this many batches.
pub const TOP_BATCHES: usize = 16;

/// Whole rows are sorted in slabs of this size, and merged in ranges of about this size.
pub const SORTED_SLAB_BYTES: usize = 8 * MB;

/// A low memory limit makes them smaller, down to this.
pub const SMALLEST_SLAB_BYTES: usize = MB / 2;

/// However many runs there are, each may give a range one of this many parts of that size.
pub const RANGE_PIECES: usize = 256;

/// Runs on disk that are merged at once. Each is read in one of this many parts of a slab.
pub const MERGED_RUNS: usize = 64;
pub const SPILLED_PIECES: usize = 16;

/// The most relations whose every join order is weighed. More are joined greedily.
pub const MAX_SEARCHED_RELATIONS: usize = 12;

/// A join with more keys than this gives its probe side no runtime filter.
pub const RUNTIME_FILTER_BYTES: usize = 8 * MB;

/// The search for each group's top rows is given up if it drops few of this many.
pub const TOP_TRIAL_ROWS: usize = 1 << 20;

/// A join without keys compares about this many pairs of rows before others get a turn.
pub const PAIRS_PER_TURN: usize = 1 << 22;

/// How many spilled runs a sort merges at once. Left alone it takes all the memory there is.
pub const MAX_MERGED_RUNS: usize = 4;

/// What an operator that cannot spill gets whatever others hold, up to a quarter of the limit.
pub const GRANTED_BYTES: usize = 32 * MB;

/// Kept rows stay in memory while no more than one in this many of the limit's bytes is in use.
pub const KEPT_SHARE: usize = 3;

/// How tall an expression DataFusion's planner gets to see.
pub const MAX_PLANNED_HEIGHT: usize = 24;

/// How many columns one function gives for a series of steps. Planning is quadratic in this.
pub const MAX_PACKED_COLUMNS: usize = 40;

/// A task that keeps its thread this long looks whether it is to stop, and lets other tasks move off.
pub const TURN: Duration = Duration::from_millis(100);
pub const HANDOVER: Duration = Duration::from_micros(200);

/// Rows that are to be numbered are read in up to this many parts for each core, and each core reads
/// this much ahead.
pub const NUMBERED_PARTS: usize = 256;
pub const READ_AHEAD_BYTES: usize = 32 * MB;

/// A schema of up to this many columns is searched for a name. A wider one gets an index.
pub const SEARCHED_COLUMNS: usize = 64;

/// An expression with wide parts takes at most this many times the rows of its last slice.
pub const PACE_GROWTH: usize = 16;

/// A constant of more bytes is not copied for all the rows of a batch at once.
pub const LARGE_CONSTANT_BYTES: usize = 1 << 10;
