//! A session's settings: what `SET`, `RESET` and `--conf` change.
//!
//! A value is checked when it is set, against the table in `known`. A setting that would change
//! results, and that we do not honour, is refused. Any other key is kept and given back.

mod fixed;
pub(crate) mod known;

use std::collections::BTreeMap;

use bayou_parquet::Codec;
use bayou_spark::options::parse_size;
use bayou_spark::types::Zone;
use bayou_storage::{REDACTED, is_credential};
use bayou_table::TableOptions;

use crate::Result;

pub(crate) use known::{DEFAULT_FORMAT, MACHINE_ZONE, RERUN_SECONDS, SUBSTITUTE, TIME_ZONE, *};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What the session started with, and what `RESET` returns to.
    initial: BTreeMap<String, String>,
    values: BTreeMap<String, String>,
}

impl Settings {
    pub fn in_warehouse(folder: String) -> Self {
        let values = BTreeMap::from([(WAREHOUSE.to_owned(), folder)]);
        Self { initial: values.clone(), values }
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        known::check(key, value)?;
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn note_commit(&mut self, version: bayou_log::Version) {
        self.values.insert(LAST_COMMIT.to_owned(), version.to_string());
    }

    /// Makes the current values the ones that `RESET` returns to.
    pub fn keep_as_initial(&mut self) {
        self.initial = self.values.clone();
    }

    pub fn reset(&mut self, key: Option<&str>) {
        let Some(key) = key else { return self.values.clone_from(&self.initial) };
        self.values.remove(key);
        self.values.extend(self.initial.get(key).map(|value| (key.to_owned(), value.clone())));
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).cloned().or_else(|| known::default_of(key))
    }

    /// As [`Settings::get`], but a credential that came with the process is not the user's to read.
    pub fn disclosed(&self, key: &str) -> Option<String> {
        let value = self.get(key)?;
        let is_hidden = is_credential(key) && self.initial.get(key) == Some(&value);
        Some(if is_hidden { REDACTED.to_owned() } else { value })
    }

    /// The settings that were given a value, in the order of their keys.
    pub fn given(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub fn is(&self, key: &str, word: &str) -> bool {
        self.get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.trim().parse().ok()
    }

    pub fn table_options(&self) -> Result<TableOptions> {
        let text = |key| self.get(key).unwrap_or_default().trim().to_lowercase();
        let count = |key| text(key).parse().ok().filter(|count| *count > 0);
        let defaults = TableOptions::new(self.time_zone()?.arrow());
        Ok(TableOptions {
            auto_merge: text(AUTO_MERGE) == "true",
            dynamic_overwrite: text(OVERWRITE_MODE) == "dynamic",
            retention_check: text(RETENTION_CHECK) == "true",
            user_metadata: self.get(USER_METADATA),
            codec: Codec::parse(&text(CODEC))?,
            max_file_rows: count(MAX_FILE_ROWS),
            optimize_min_file_size: parse_size(&text(OPTIMIZE_MIN_FILE_SIZE)),
            optimize_max_file_size: parse_size(&text(OPTIMIZE_MAX_FILE_SIZE)),
            row_group_rows: count(ROW_GROUP_ROWS).unwrap_or(defaults.row_group_rows),
            copy_chunks: text(COPY_CHUNKS) == "true",
            app_version: self.get(APP_ID).zip(text(APP_VERSION).parse().ok()),
            optimize_write: text(OPTIMIZE_WRITE).parse().ok(),
            auto_compact: text(AUTO_COMPACT).parse().ok(),
            auto_compact_files: count(AUTO_COMPACT_FILES).unwrap_or(defaults.auto_compact_files),
            default_properties: self.default_properties().collect(),
            lenient_files: text(LENIENT_FILES) == "true",
            future_changes: text(FUTURE_CHANGES) == "true",
            infers_streams: text(STREAM_INFERENCE) == "true",
            ..defaults
        })
    }

    pub fn time_zone(&self) -> Result<Zone> {
        Zone::parse(&self.get(TIME_ZONE).unwrap_or_default())
    }

    /// The table properties that new Delta tables start with.
    fn default_properties(&self) -> impl Iterator<Item = (String, String)> {
        self.values.iter().filter_map(|(key, value)| {
            Some((format!("delta.{}", key.strip_prefix(PROPERTY_DEFAULTS)?), value.clone()))
        })
    }
}
