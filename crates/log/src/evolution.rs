//! From the metadata that a command asks for to the metadata that is logged.
//!
//! Delta's rules apply to whatever differs from the version before. What another writer put there
//! and we leave alone is not ours to refuse.

use arrow::datatypes::{DataType, Schema};
use bayou_types::ColumnPath;
use itertools::Itertools;

use crate::schema::mapping::{self, Assigner};
use crate::schema::widening::Recorder;
use crate::{Error, Mapping, Metadata, Result, Version, properties, row_tracking, schema};

const HIGHEST_ID: &str = "delta.columnMapping.maxColumnId";
const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";

/// Delta lets a replaced table keep these, unless the statement says otherwise.
const OUTLIVE_REPLACE: [&str; 3] =
    ["delta.enableDeletionVectors", "delta.checkpointPolicy", row_tracking::ENABLED];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// The files stay. With the version that type changes are to name, if any.
    Alter(Option<Version>),
    Replace,
}

pub(crate) fn apply(old: Option<&Metadata>, mut new: Metadata, change: Change) -> Result<Metadata> {
    let before = old.map(|old| &old.configuration);
    new.configuration = properties::validated(new.configuration, before)?;
    let outlives = |name: &str| {
        properties::is_internal(name)
            || change == Change::Replace && OUTLIVE_REPLACE.contains(&name)
    };
    for (name, value) in before.into_iter().flatten().filter(|(name, _)| outlives(name)) {
        new.configuration.entry(name.clone()).or_insert_with(|| value.clone());
    }
    let is_same_shape = old.is_some_and(|old| {
        (&old.schema_string, &old.partition_columns, old.mapping())
            == (&new.schema_string, &new.partition_columns, new.mapping())
    });
    if !is_same_shape {
        new = reshape(old, new, change)?;
    }
    for path in new.properties()?.stats_columns.iter().flatten() {
        check_stats_column(&new, path)?;
    }
    check_reserved_names(&new)?;
    Ok(new)
}

fn reshape(old: Option<&Metadata>, mut new: Metadata, change: Change) -> Result<Metadata> {
    let (schema, after) = (new.schema()?, new.mapping());
    new.partition_columns = schema::check_partitioning(&schema, &new.partition_columns, after)?;
    schema::check_columns(&schema, after)?;
    let (Some(old), Change::Alter(version)) = (old, change) else {
        let new = new.with_schema(&Schema::new(mapping::unmapped(schema.fields())?));
        return map_columns(old.filter(|old| old.mapping() == after), new, true);
    };
    let before = old.mapping();
    if before != after && (before, after) != (Mapping::None, Mapping::Name) {
        return Err(Error::invalid(
            "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE",
            format!(
                "delta.columnMapping.mode cannot change from '{}' to '{}', only from 'none' to \
                 'name'. Replace the table to rewrite its files.",
                before.name(),
                after.name()
            ),
        ));
    }
    let new = map_columns(Some(old), new, false)?;
    let recorder = Recorder { before, after, version, is_enabled: new.properties()?.type_widening };
    let fields = recorder.record(new.schema()?.fields(), Some(old.schema()?.fields()))?;
    follow_stats_columns(old, new.with_schema(&Schema::new(fields)))
}

fn map_columns(old: Option<&Metadata>, mut new: Metadata, is_replaced: bool) -> Result<Metadata> {
    if new.mapping() == Mapping::None {
        return Ok(new);
    }
    let old_schema = old.map(Metadata::schema).transpose()?;
    let old_fields = old_schema.as_ref().map(|schema| schema.fields());
    let mut assigner = Assigner {
        before: old.map_or(Mapping::None, Metadata::mapping),
        is_replaced,
        highest_id: highest_id(&new).max(old_fields.map_or(0, mapping::highest_id)),
    };
    let fields = assigner.assign(new.schema()?.fields(), old_fields)?;
    new.configuration.insert(HIGHEST_ID.into(), assigner.highest_id.to_string());
    Ok(new.with_schema(&Schema::new(fields)))
}

fn highest_id(metadata: &Metadata) -> i64 {
    metadata.configuration.get(HIGHEST_ID).and_then(|id| id.parse().ok()).unwrap_or(0)
}

/// Some properties are about this table's past, whichever table or version `new` comes from. An id
/// that was given out may be in files, and protected checkpoints stay protected.
pub(crate) fn keep_history(old: Option<&Metadata>, new: &mut Metadata) {
    new.configuration.remove(properties::PROTECTED_BEFORE);
    let protected =
        old.and_then(|old| old.configuration.get_key_value(properties::PROTECTED_BEFORE));
    new.configuration.extend(protected.map(|(key, version)| (key.clone(), version.clone())));
    if let Some(id) = old.map(highest_id).filter(|id| *id > highest_id(new)) {
        new.configuration.insert(HIGHEST_ID.into(), id.to_string());
    }
}

/// `delta.dataSkippingStatsColumns` has the names that users see, so it follows renames and drops.
fn follow_stats_columns(old: &Metadata, mut new: Metadata) -> Result<Metadata> {
    let is_kept = old.configuration.get(STATS_COLUMNS) == new.configuration.get(STATS_COLUMNS);
    let Some(named) = new.properties()?.stats_columns.filter(|_| is_kept) else { return Ok(new) };
    let mut followed = Vec::new();
    for path in &named {
        let Some(physical) = old.physical_path(path)? else { continue };
        followed.extend(new.logical_path(&physical)?);
    }
    if followed != named {
        let text =
            followed.iter().map(|path| path.iter().map(|name| quoted(name)).join(".")).join(",");
        new.configuration.insert(STATS_COLUMNS.into(), text);
    }
    Ok(new)
}

fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit());
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

fn check_stats_column(metadata: &Metadata, path: &ColumnPath) -> Result<()> {
    use DataType::{Binary, Boolean, List, Map, Null};
    let schema = metadata.schema()?;
    let (class, cause) = match schema::find(schema.fields(), path).map(|(_, f)| f.data_type()) {
        None => ("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", "is not in the table"),
        Some(_) if path.first().is_some_and(|name| metadata.is_partition_column(name)) => {
            ("DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_PARTITIONED_COLUMN", "is a partition column")
        }
        Some(Binary | Boolean | List(_) | Map(..) | Null) => {
            ("DELTA_COLUMN_DATA_SKIPPING_NOT_SUPPORTED_TYPE", "has a type without statistics")
        }
        Some(_) => return Ok(()),
    };
    let message =
        format!("{STATS_COLUMNS} names `{}`, which {cause}. Leave it out.", path.join("."));
    Err(Error::invalid(class, message))
}

/// Some features put columns of their own beside the table's.
fn check_reserved_names(metadata: &Metadata) -> Result<()> {
    let has_feed = metadata.properties()?.change_data_feed;
    let hidden = [row_tracking::ID_COLUMN, row_tracking::VERSION_COLUMN];
    let hidden = hidden.map(|key| metadata.configuration.get(key));
    for name in metadata.schema()?.fields().iter().map(|field| field.name()) {
        let (class, owner) = match name.to_lowercase().as_str() {
            "_change_type" | "_commit_version" | "_commit_timestamp" if has_feed => {
                ("DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS", "the change data feed")
            }
            _ if hidden.contains(&Some(name)) => {
                ("DELTA_ADDING_COLUMN_WITH_INTERNAL_NAME_FAILED", "row tracking")
            }
            _ => continue,
        };
        let message = format!("The column name `{name}` belongs to {owner}. Rename the column.");
        return Err(Error::invalid(class, message));
    }
    Ok(())
}
