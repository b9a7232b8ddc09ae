//! What a statement's meaning depends on, besides its text and the catalog.

use crate::types::{CastMode, Zone};

#[derive(Clone, Debug)]
pub struct Settings {
    pub time_zone: Zone,
    /// The statement's start, so that every `current_timestamp()` in it agrees.
    pub now_micros: i64,
    pub database: String,
    /// `spark.sql.ansi.enabled`. Without it, integers wrap around and bad values become NULL.
    pub ansi: bool,
    /// Whether a key that is repeated in a new map takes its last value, or is an error.
    pub last_key_wins: bool,
    /// Changes the seeds of rows that are not numbered, so that each batch of a stream draws anew.
    pub seed_salt: i64,
    /// Whether the query is a stream's, whose aggregates must have a state that can be stored.
    pub is_streaming: bool,
    pub recursion: RecursionLimits,
}

/// The settings that change what a function gives.
pub(crate) type Semantics = (Zone, bool, bool);

/// How many levels and rows one `WITH RECURSIVE` may make. A negative number is no limit.
#[derive(Clone, Copy, Debug)]
pub struct RecursionLimits {
    pub levels: i64,
    pub rows: i64,
}

impl Default for RecursionLimits {
    fn default() -> Self {
        Self { levels: 100, rows: 1_000_000 }
    }
}

impl Settings {
    /// Whether expressions are resolved alike under both, at any one moment.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        (self.semantics(), &self.database) == (other.semantics(), &other.database)
    }

    pub(crate) fn semantics(&self) -> Semantics {
        (self.time_zone, self.ansi, self.last_key_wins)
    }

    pub fn cast_mode(&self) -> CastMode {
        if self.ansi { CastMode::Ansi } else { CastMode::Legacy }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_zone: Zone::UTC,
            now_micros: chrono::Utc::now().timestamp_micros(),
            database: "default".into(),
            ansi: true,
            last_key_wins: false,
            seed_salt: 0,
            is_streaming: false,
            recursion: RecursionLimits::default(),
        }
    }
}
