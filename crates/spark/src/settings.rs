//! What a statement's meaning depends on, besides its text and the catalog.

use crate::types::Zone;

#[derive(Clone, Debug)]
pub struct Settings {
    pub time_zone: Zone,
    /// The statement's start, so that every `current_timestamp()` in it agrees.
    pub now_micros: i64,
    pub database: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_zone: Zone::UTC,
            now_micros: chrono::Utc::now().timestamp_micros(),
            database: "default".into(),
        }
    }
}
