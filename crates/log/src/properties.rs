//! The `delta.*` table properties: which exist, what values they take, and what they say.

use std::collections::BTreeMap;
use std::time::Duration;

use Kind::*;
use bayou_types::ColumnPath;
use itertools::Itertools;

use crate::literal::{self, Rounding};
use crate::{Error, Result, Version, limits, row_tracking};

pub(crate) type Configuration = BTreeMap<String, String>;

pub(crate) const FEATURE_PREFIX: &str = "delta.feature.";
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub(crate) const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
pub(crate) const SYMLINK_MANIFEST: &str = "delta.compatibility.symlinkFormatManifest.enabled";
pub(crate) const TIMESTAMPS_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
pub(crate) const TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
const DAY: Duration = Duration::from_secs(86_400);

/// What a property takes.
#[derive(Clone, Copy)]
enum Kind {
    Flag,
    Integer(i64, i64),
    Interval,
    Size,
    Columns,
    OneOf(&'static [&'static str]),
    /// Delta keeps it up to date, and nobody sets it.
    Internal,
    /// It asks for something that bayou does not do, unless it has one of these values.
    Lacking(&'static [&'static str]),
}

const INT: i64 = i32::MAX as i64;

/// A flag that turns on a table feature is a plain `Flag` here: the table of features decides.
const KNOWN: &[(&str, Kind)] = &[
    ("delta.appendOnly", Flag),
    ("delta.autoOptimize", Flag),
    ("delta.autoOptimize.autoCompact", OneOf(&["true", "false"])),
    ("delta.autoOptimize.optimizeWrite", Flag),
    ("delta.castIcebergTimeType", Flag),
    ("delta.checkpoint.writeStatsAsJson", Flag),
    ("delta.checkpoint.writeStatsAsStruct", Flag),
    ("delta.checkpointInterval", Integer(1, INT)),
    ("delta.checkpointPolicy", OneOf(&["classic", "v2"])),
    ("delta.checkpointRetentionDuration", Interval),
    ("delta.columnMapping.maxColumnId", Internal),
    ("delta.columnMapping.mode", OneOf(&["none", "name", "id"])),
    (SYMLINK_MANIFEST, Flag),
    ("delta.coordinatedCommits.commitCoordinator-preview", Lacking(&[])),
    ("delta.coordinatedCommits.commitCoordinatorConf-preview", Lacking(&[])),
    ("delta.coordinatedCommits.tableConf-preview", Lacking(&[])),
    ("delta.dataSkippingNumIndexedCols", Integer(-1, INT)),
    ("delta.dataSkippingStatsColumns", Columns),
    ("delta.dataSkippingStringPrefixLength", Integer(0, INT)),
    ("delta.deletedFileRetentionDuration", Interval),
    ("delta.dropFeatureTruncateHistory.retentionDuration", Interval),
    ("delta.enableChangeDataCapture", Flag),
    ("delta.enableChangeDataFeed", Flag),
    ("delta.enableDeletionVectors", Flag),
    ("delta.enableExpiredLogCleanup", Flag),
    ("delta.enableFullRetentionRollback", Flag),
    ("delta.enableIcebergCompatV1", Flag),
    ("delta.enableIcebergCompatV2", Flag),
    ("delta.enableIcebergCompatV3", Flag),
    ("delta.enableInCommitTimestamps", Flag),
    ("delta.enableMaterializePartitionColumnsFeature", Flag),
    ("delta.enableRowTracking", Flag),
    ("delta.enableTypeWidening", Flag),
    ("delta.enableVariantShredding", Flag),
    ("delta.ignoreIcebergBucketPartition", Flag),
    ("delta.ignoreProtocolDefaults", Flag),
    (TIMESTAMPS_SINCE_TIME, Internal),
    (TIMESTAMPS_SINCE_VERSION, Internal),
    ("delta.isolationLevel", OneOf(&["Serializable"])),
    ("delta.logRetentionDuration", Interval),
    ("delta.minReaderVersion", Integer(1, 3)),
    ("delta.minWriterVersion", Integer(1, 7)),
    (
        "delta.parquet.compression.codec",
        OneOf(&["uncompressed", "none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"]),
    ),
    ("delta.parquet.format.version", Lacking(&["1.0.0"])),
    ("delta.randomPrefixLength", Integer(1, INT)),
    ("delta.randomizeFilePrefixes", Flag),
    ("delta.redirectReaderWriter-preview", Lacking(&[])),
    ("delta.redirectWriterOnly-preview", Lacking(&[])),
    (PROTECTED_BEFORE, Internal),
    (row_tracking::ID_COLUMN, Internal),
    (row_tracking::VERSION_COLUMN, Internal),
    ("delta.rowTrackingSuspended", Flag),
    ("delta.sampleRetentionDuration", Interval),
    ("delta.setTransactionRetentionDuration", Interval),
    ("delta.targetFileSize", Size),
    ("delta.universalFormat.enabledFormats", Lacking(&[""])),
    ("delta.writePartitionColumnsToParquet", Lacking(&["false"])),
];

/// The properties that bayou acts on, with Delta's defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Properties {
    pub append_only: bool,
    pub checkpoint_interval: i64,
    pub deleted_file_retention: Duration,
    pub log_retention: Duration,
    pub expired_log_cleanup: bool,
    pub app_version_retention: Option<Duration>,
    pub target_file_size: Option<u64>,
    pub indexed_columns: usize,
    /// By the names that users see.
    pub stats_columns: Option<Vec<ColumnPath>>,
    pub change_data_feed: bool,
    /// Only the property: see [`crate::Transaction::writes_deletion_vectors`].
    pub deletion_vectors: bool,
    pub type_widening: bool,
    pub row_tracking: bool,
    /// `None` leaves it to the session, as does that of `auto_compact`.
    pub optimize_write: Option<bool>,
    pub auto_compact: Option<bool>,
    pub symlink_manifest: bool,
    /// In lower case.
    pub codec: Option<String>,
    pub v2_checkpoints: bool,
    pub checkpoint_stats_as_json: bool,
    pub checkpoint_stats_as_struct: bool,
    pub truncated_history_retention: Duration,
}

impl Properties {
    pub(crate) fn from_configuration(all: &Configuration) -> Result<Self> {
        let positive = |text: &str| text.parse().ok().filter(|n| *n > 0);
        let count =
            |text: &str| text.parse::<i64>().ok().map(|n| n.try_into().unwrap_or(usize::MAX));
        let on = |name| get(all, name, flag).map(|value| value.unwrap_or(false));
        let lower = |name| all.get(name).map(|value| value.to_lowercase());
        let as_json = get(all, "delta.checkpoint.writeStatsAsJson", flag)?.unwrap_or(true);
        let auto_optimize = get(all, "delta.autoOptimize", flag)?;
        Ok(Self {
            append_only: on("delta.appendOnly")?,
            checkpoint_interval: get(all, "delta.checkpointInterval", positive)?.unwrap_or(10),
            deleted_file_retention: get(all, "delta.deletedFileRetentionDuration", interval)?
                .unwrap_or(7 * DAY),
            log_retention: get(all, "delta.logRetentionDuration", interval)?.unwrap_or(30 * DAY),
            expired_log_cleanup: get(all, "delta.enableExpiredLogCleanup", flag)?.unwrap_or(true),
            app_version_retention: get(all, "delta.setTransactionRetentionDuration", interval)?,
            target_file_size: get(all, "delta.targetFileSize", size)?,
            indexed_columns: get(all, "delta.dataSkippingNumIndexedCols", count)?.unwrap_or(32),
            stats_columns: get(all, "delta.dataSkippingStatsColumns", columns)?,
            change_data_feed: get(all, "delta.enableChangeDataFeed", flag)?
                .unwrap_or(on("delta.enableChangeDataCapture")?),
            deletion_vectors: on("delta.enableDeletionVectors")?,
            type_widening: on("delta.enableTypeWidening")?,
            row_tracking: on(row_tracking::ENABLED)?,
            optimize_write: get(all, "delta.autoOptimize.optimizeWrite", flag)?.or(auto_optimize),
            // Databricks also has 'auto' and 'legacy', which are ways of being on.
            auto_compact: lower("delta.autoOptimize.autoCompact")
                .map(|v| v != "false")
                .or(auto_optimize),
            symlink_manifest: on(SYMLINK_MANIFEST)?,
            codec: lower("delta.parquet.compression.codec"),
            v2_checkpoints: lower("delta.checkpointPolicy").is_some_and(|policy| policy == "v2"),
            checkpoint_stats_as_json: as_json,
            checkpoint_stats_as_struct: get(all, "delta.checkpoint.writeStatsAsStruct", flag)?
                .unwrap_or(!as_json),
            truncated_history_retention: get(
                all,
                "delta.dropFeatureTruncateHistory.retentionDuration",
                interval,
            )?
            .unwrap_or(DAY),
        })
    }
}

fn get<T>(all: &Configuration, name: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let kind = known(name).map_or(Internal, |(_, kind)| kind);
    all.get(name)
        .map(|value| read(value).ok_or_else(|| invalid_value(name, value, kind)))
        .transpose()
}

/// Readers use this and the next two, which never fail: a bad property blocks only writes.
pub(crate) fn is_on(all: &Configuration, name: &str) -> bool {
    all.get(name).and_then(|value| flag(value)).unwrap_or(false)
}

/// The shortest string maximum that some writer of this table is likely to have cut.
pub(crate) fn string_prefix(all: &Configuration) -> usize {
    let length = all.get("delta.dataSkippingStringPrefixLength").and_then(|n| n.parse().ok());
    length.unwrap_or(usize::MAX).min(limits::STRING_PREFIX)
}

/// The first version whose time is in its commit, and not the time of its file.
pub(crate) fn in_commit_timestamps_since(all: &Configuration) -> Option<Version> {
    let since = all.get(TIMESTAMPS_SINCE_VERSION).and_then(|n| n.parse().ok());
    is_on(all, "delta.enableInCommitTimestamps").then_some(Version(since.unwrap_or(0)))
}

/// The time, in milliseconds, before which things are older than `retention`.
pub(crate) fn cutoff(now: i64, retention: Duration) -> i64 {
    now.saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX))
}

fn known(name: &str) -> Option<(&'static str, Kind)> {
    KNOWN.iter().copied().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// Whether Delta keeps this property itself, so that a copy of a table's definition leaves it out.
pub fn is_internal(name: &str) -> bool {
    matches!(known(name), Some((_, Internal)))
}

/// The name under which a property is stored. Delta's own ignore case; others do not.
pub fn canonical_name(name: &str) -> String {
    match known(name) {
        Some((known, _)) => known.to_owned(),
        None if name.to_lowercase().starts_with(FEATURE_PREFIX) => name.to_lowercase(),
        None => name.to_owned(),
    }
}

/// Checks the entries that differ from `old`, and gives them their canonical names.
pub(crate) fn validated(new: Configuration, old: Option<&Configuration>) -> Result<Configuration> {
    let is_kept =
        |(name, value): &(String, String)| old.and_then(|old| old.get(name)) == Some(value);
    let (mut all, changed): (Configuration, Configuration) = new.into_iter().partition(is_kept);
    let mut changes_retention = false;
    for (name, value) in changed {
        let name = canonical_name(&name);
        check(&name, &value)?;
        changes_retention |=
            name == "delta.logRetentionDuration" || name == "delta.deletedFileRetentionDuration";
        all.insert(name, value);
    }
    let Properties { log_retention, deleted_file_retention, .. } =
        Properties::from_configuration(&all)?;
    if changes_retention && log_retention < deleted_file_retention {
        return Err(Error::invalid(
            "INVALID_TABLE_PROPERTY",
            format!(
                "delta.logRetentionDuration ({} hours) needs to be greater than or equal to \
                 delta.deletedFileRetentionDuration ({} hours). Set both.",
                log_retention.as_secs_f64() / 3600.0,
                deleted_file_retention.as_secs_f64() / 3600.0
            ),
        ));
    }
    check_exclusive(&all).map(|()| all)
}

fn check_exclusive(all: &Configuration) -> Result<()> {
    let pairs = [
        (
            row_tracking::ENABLED,
            row_tracking::SUSPENDED,
            "DELTA_ROW_TRACKING_ILLEGAL_PROPERTY_COMBINATION",
        ),
        (
            "delta.enableDeletionVectors",
            SYMLINK_MANIFEST,
            "DELTA_VIOLATE_TABLE_PROPERTY_VALIDATION_FAILED.PERSISTENT_DELETION_VECTORS_WITH_INCREMENTAL_MANIFEST_GENERATION",
        ),
    ];
    match pairs.into_iter().find(|(one, other, _)| is_on(all, one) && is_on(all, other)) {
        Some((one, other, class)) => Err(Error::invalid(
            class,
            format!("{one} and {other} cannot both be true. Turn one off."),
        )),
        None => Ok(()),
    }
}

fn check(name: &str, value: &str) -> Result<()> {
    let Some((_, kind)) = known(name) else { return check_unknown(name) };
    let is_one_of = |values: &[&str]| values.iter().any(|v| v.eq_ignore_ascii_case(value));
    let is_valid = match kind {
        Flag => flag(value).is_some(),
        Integer(low, high) => value.parse().is_ok_and(|n: i64| (low..=high).contains(&n)),
        Interval => interval(value).is_some(),
        Size => size(value).is_some(),
        Columns => columns(value).is_some(),
        OneOf(values) | Lacking(values) => is_one_of(values),
        Internal => false,
    };
    if is_valid { Ok(()) } else { Err(invalid_value(name, value, kind)) }
}

fn check_unknown(name: &str) -> Result<()> {
    let lower = name.to_lowercase();
    let families = [FEATURE_PREFIX, CONSTRAINT_PREFIX, "delta.universalformat.config."];
    if !lower.starts_with("delta.") || families.iter().any(|prefix| lower.starts_with(prefix)) {
        return Ok(());
    }
    Err(Error::invalid(
        "DELTA_UNKNOWN_CONFIGURATION",
        format!(
            "Delta has no table property {name}. Check the spelling, or drop the `delta.` prefix \
             for a property of your own."
        ),
    ))
}

fn invalid_value(name: &str, value: &str, kind: Kind) -> Error {
    let (class, wanted) = match kind {
        Internal => {
            let message = format!("{name} is kept by Delta itself, and cannot be set.");
            return Error::invalid("DELTA_CANNOT_MODIFY_TABLE_PROPERTY", message);
        }
        Lacking(_) => {
            let message =
                format!("bayou does not support {name} = '{value}'. Leave the property out.");
            return Error::unsupported("UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY", message);
        }
        Interval => (
            "DELTA_INVALID_INTERVAL",
            "an interval such as '2 weeks', without months or years".into(),
        ),
        Flag => ("INVALID_TABLE_PROPERTY", "a boolean".into()),
        Integer(low, high) => {
            ("INVALID_TABLE_PROPERTY", format!("an integer from {low} to {high}"))
        }
        Size => ("INVALID_TABLE_PROPERTY", "a size such as '128mb'".into()),
        OneOf(values) => ("INVALID_TABLE_PROPERTY", values.join(" or ")),
        Columns => ("INVALID_TABLE_PROPERTY", "a list of columns such as 'a, b.c'".into()),
    };
    Error::invalid(class, format!("{name} is '{value}', but needs to be {wanted}."))
}

fn flag(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// `[interval] 1 week 2.5 seconds`
fn interval(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    let words = words.strip_prefix(&["interval"]).unwrap_or(&words);
    if words.is_empty() || words.len() % 2 != 0 {
        return None;
    }
    let mut micros = 0_i128;
    for (count, unit) in words.iter().tuples() {
        let whole = |unit: i128| count.parse::<i128>().ok()?.checked_mul(unit);
        micros = micros.checked_add(match unit.strip_suffix('s').unwrap_or(unit) {
            "week" => whole(604_800_000_000),
            "day" => whole(86_400_000_000),
            "hour" => whole(3_600_000_000),
            "minute" => whole(60_000_000),
            "second" => literal::decimal(count, 6, Rounding::Floor),
            "millisecond" => whole(1000),
            "microsecond" => whole(1),
            _ => None,
        }?)?;
    }
    micros.try_into().ok().map(Duration::from_micros)
}

/// `1048576`, `1024k`, `1mb`
fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (count, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    count.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|bytes| *bytes > 0)
}

/// ``a, b.c, `d.e` ``
fn columns(text: &str) -> Option<Vec<ColumnPath>> {
    let (mut paths, mut path, mut name) = (Vec::new(), Vec::new(), String::new());
    if text.trim().is_empty() {
        return Some(paths);
    }
    let mut is_quoted = false;
    let mut chars = text.chars().chain([',']).peekable();
    while let Some(c) = chars.next() {
        match c {
            '`' if is_quoted && chars.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => is_quoted = !is_quoted,
            _ if is_quoted => name.push(c),
            '.' | ',' if name.is_empty() => return None,
            '.' | ',' => path.push(std::mem::take(&mut name)),
            _ if c.is_whitespace() => {}
            _ => name.push(c),
        }
        if c == ',' && !is_quoted {
            paths.push(std::mem::take(&mut path));
        }
    }
    (!is_quoted).then_some(paths)
}
