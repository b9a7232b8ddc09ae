//! The settings that we know: their defaults, and the values that they take.

use std::sync::LazyLock;

use Takes::*;
use bayou_engine::Excluded;
use bayou_spark::options::{is_misspelling, parse_size};
use bayou_spark::types::Zone;

use super::fixed::FIXED;
use crate::{Error, Result};

pub const WAREHOUSE: &str = "spark.sql.warehouse.dir";
pub const TIME_ZONE: &str = "spark.sql.session.timeZone";
pub const ANSI: &str = "spark.sql.ansi.enabled";
pub const REPEATED_KEYS: &str = "spark.sql.mapKeyDedupPolicy";
pub const SUBSTITUTE: &str = "spark.sql.variable.substitute";
pub const DEFAULT_FORMAT: &str = "spark.sql.sources.default";
pub const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
pub const AUTO_MERGE: &str = "spark.databricks.delta.schema.autoMerge.enabled";
pub const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
pub const USER_METADATA: &str = "spark.databricks.delta.commitInfo.userMetadata";
pub const OPTIMIZE_MAX_FILE_SIZE: &str = "spark.databricks.delta.optimize.maxFileSize";
pub const OPTIMIZE_MIN_FILE_SIZE: &str = "spark.databricks.delta.optimize.minFileSize";
pub const APP_ID: &str = "spark.databricks.delta.write.txnAppId";
pub const APP_VERSION: &str = "spark.databricks.delta.write.txnVersion";
pub const OPTIMIZE_WRITE: &str = "spark.databricks.delta.optimizeWrite.enabled";
pub const AUTO_COMPACT: &str = "spark.databricks.delta.autoCompact.enabled";
pub const AUTO_COMPACT_FILES: &str = "spark.databricks.delta.autoCompact.minNumFiles";
pub const CODEC: &str = "spark.sql.parquet.compression.codec";
pub const MAX_FILE_ROWS: &str = "spark.sql.files.maxRecordsPerFile";
pub const ROW_GROUP_ROWS: &str = "bayou.parquet.rowGroupRows";
pub const COPY_CHUNKS: &str = "bayou.rewrite.copyChunks";
pub const RERUN_SECONDS: &str = "bayou.conflicts.rerunSeconds";
pub const RECURSION_LEVELS: &str = "spark.sql.cteRecursionLevelLimit";
pub const RECURSION_ROWS: &str = "spark.sql.cteRecursionRowLimit";
/// The settings under this prefix change how statements are planned, and never their results.
pub const ENGINE: &str = "bayou.engine.";
pub const EXCLUDED_REWRITES: &str = "bayou.engine.excludedRewrites";
pub const CORES: &str = "bayou.engine.cores";
pub const BATCH_ROWS: &str = "bayou.engine.batchRows";
pub const MIN_SCAN_BYTES: &str = "bayou.engine.minScanBytes";
pub const LENIENT_FILES: &str = "bayou.files.lenient";
pub const FUTURE_CHANGES: &str =
    "spark.databricks.delta.changeDataFeed.timestampOutOfRange.enabled";
pub const STREAM_INFERENCE: &str = "spark.sql.streaming.schemaInference";
pub const LAST_COMMIT: &str = "spark.databricks.delta.lastCommitVersionInSession";
pub const PROPERTY_DEFAULTS: &str = "spark.databricks.delta.properties.defaults.";

/// Each of Spark's many switches under this prefix brings back an older behaviour when true.
const LEGACY: &str = "spark.sql.legacy.";

#[derive(Clone, Copy)]
enum Takes {
    /// One of these words, of which the first is the default.
    OneOf(&'static [&'static str]),
    /// Spark's default alone: another value would change results in a way that we do not follow.
    Only(&'static str),
    /// No value at all, for the same reason.
    Nothing,
    /// True or false, or unset.
    Flag,
    /// A whole number, or unset.
    Number,
    /// A whole number, with its default.
    NumberOr(&'static str),
    /// A positive number of bytes.
    Size,
    /// A number of rows, where zero leaves it to us.
    Count,
    /// A number from 1 to this, or unset.
    UpTo(usize),
    /// A whole number, where -1 is no limit, with its default.
    Limit(&'static str),
    /// Anything, or unset.
    Text,
    Rewrites,
    Codec,
    TimeZone,
    /// Fixed when the process starts.
    Static,
}

const KNOWN: &[(&str, Takes)] = &[
    (WAREHOUSE, Static),
    (TIME_ZONE, TimeZone),
    (DEFAULT_FORMAT, OneOf(&["parquet", "delta", "csv", "json"])),
    (OVERWRITE_MODE, OneOf(&["STATIC", "DYNAMIC"])),
    (AUTO_MERGE, OneOf(&["false", "true"])),
    (RETENTION_CHECK, OneOf(&["true", "false"])),
    (OPTIMIZE_MAX_FILE_SIZE, Size),
    (OPTIMIZE_MIN_FILE_SIZE, Size),
    (CODEC, Codec),
    (MAX_FILE_ROWS, Count),
    (ROW_GROUP_ROWS, Count),
    (COPY_CHUNKS, OneOf(&["true", "false"])),
    (LENIENT_FILES, OneOf(&["false", "true"])),
    (FUTURE_CHANGES, OneOf(&["false", "true"])),
    (LAST_COMMIT, Number),
    (EXCLUDED_REWRITES, Rewrites),
    (CORES, UpTo(1024)),
    (BATCH_ROWS, UpTo(1 << 20)),
    (MIN_SCAN_BYTES, Size),
    (RECURSION_LEVELS, Limit("100")),
    (RECURSION_ROWS, Limit("1000000")),
    (ANSI, OneOf(&["true", "false"])),
    (SUBSTITUTE, OneOf(&["true", "false"])),
    (APP_ID, Text),
    (REPEATED_KEYS, OneOf(&["EXCEPTION", "LAST_WIN"])),
    (RERUN_SECONDS, NumberOr("600")),
    (APP_VERSION, Number),
    (OPTIMIZE_WRITE, Flag),
    (AUTO_COMPACT, Flag),
    (AUTO_COMPACT_FILES, Number),
];

fn takes(key: &str) -> Option<Takes> {
    let listed = KNOWN.iter().find(|(known, _)| *known == key).map(|(_, takes)| *takes);
    let fixed = || {
        FIXED.iter().find(|(known, _)| *known == key).map(|(_, only)| only.map_or(Nothing, Only))
    };
    let legacy = if key.contains("RebaseModeIn") { "CORRECTED" } else { "false" };
    listed.or_else(fixed).or(key.starts_with(LEGACY).then_some(Only(legacy)))
}

pub fn is_modifiable(key: &str) -> bool {
    takes(key).is_some_and(|takes| !matches!(takes, Static | Nothing))
}

pub(super) fn default_of(key: &str) -> Option<String> {
    match takes(key)? {
        OneOf(words) => words.first().map(|word| (*word).to_owned()),
        Only(value) | NumberOr(value) | Limit(value) => Some(value.to_owned()),
        TimeZone => Some(MACHINE_ZONE.clone()),
        Codec => Some("snappy".to_owned()),
        Count => Some("0".to_owned()),
        Nothing | Flag | Number | Size | Static | UpTo(_) | Text | Rewrites => None,
    }
}

pub(super) fn check(key: &str, value: &str) -> Result<()> {
    let is = |word: &&str| word.eq_ignore_ascii_case(value.trim());
    let invalid = |class, wanted: &str| {
        Err(Error::invalid(class, format!("{key} cannot be '{value}'. It takes {wanted}.")))
    };
    let refused = |way_out: &str| {
        let message = format!("Setting {key} to '{value}' is not supported. {way_out}");
        Err(Error::unsupported("UNSUPPORTED_FEATURE.SETTING", message))
    };
    match takes(key) {
        Some(OneOf(words)) if !words.iter().any(is) => {
            invalid("INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS", &words.join(" or "))
        }
        Some(Size) if parse_size(value).is_none_or(|bytes| bytes == 0) => {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", "a size such as 134217728 or 128MB")
        }
        Some(Flag) if !["true", "false"].iter().any(is) => {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", "true or false")
        }
        Some(Count | Number | NumberOr(_)) if value.trim().parse::<usize>().is_err() => {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", "a whole number")
        }
        Some(UpTo(most)) if !value.trim().parse().is_ok_and(|it| (1..=most).contains(&it)) => {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", &format!("a number from 1 to {most}"))
        }
        Some(Limit(_)) if !value.trim().parse().is_ok_and(|it: i64| it >= -1) => {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", "a whole number, or -1 for no limit")
        }
        Some(Rewrites) if let Err(problem) = Excluded::parse(value) => {
            let wanted = format!("names with commas between them ({problem})");
            invalid("INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS", &wanted)
        }
        Some(Codec) => Ok(bayou_parquet::Codec::parse(value).map(drop)?),
        Some(TimeZone) if Zone::parse(value).is_err() => {
            invalid("INVALID_CONF_VALUE.TIME_ZONE", "a zone such as Europe/Paris, UTC or +02:00")
        }
        Some(Only(fixed)) if !is(&fixed) => {
            refused(&format!("Bayou always behaves as if it were '{fixed}'."))
        }
        Some(Nothing) => refused("Leave it unset."),
        Some(Static) => Err(Error::invalid(
            "CANNOT_MODIFY_STATIC_CONFIG",
            format!("{key} is fixed once bayou has started. Pass --warehouse instead."),
        )),
        // To pass over one of these would overwrite a table, or double its rows.
        None if let Some(meant) =
            [OVERWRITE_MODE, APP_ID, APP_VERSION].iter().find(|it| is_misspelling(key, it)) =>
        {
            let message = format!("There is no setting {key}. Did you mean {meant}?");
            Err(Error::invalid("SQL_CONF_NOT_FOUND", message))
        }
        None => bayou_spark::unbuilt::check(key, value),
        _ => Ok(()),
    }
}

/// The zone that `TZ` or the system names, or else the machine's present offset.
pub static MACHINE_ZONE: LazyLock<String> = LazyLock::new(|| {
    let source =
        std::env::var("TZ").or_else(|_| iana_time_zone::get_timezone()).unwrap_or_default();
    let name = source.rsplit("zoneinfo/").next().unwrap_or_default().trim_start_matches(':');
    match name.parse::<chrono_tz::Tz>() {
        Ok(_) => name.to_owned(),
        Err(_) => chrono::Local::now().offset().to_string(),
    }
});
