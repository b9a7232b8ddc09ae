//! The Arrow form of file actions, which is also their form in our checkpoints.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayAccessor, AsArray, BooleanArray, Int32Array, Int64Array, MapArray, RecordBatch,
    StringArray, StructArray,
};
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Struct, Utf8};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use bayou_storage::Location;

use crate::actions::TextMap;
use crate::{Add, DeletionVector, Error, Remove, Result};

pub(crate) fn fields<const N: usize>(fields: [(&str, DataType); N]) -> Fields {
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(crate) fn text_map() -> DataType {
    let entry = vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    DataType::Map(Arc::new(Field::new_struct("key_value", entry, false)), false)
}

fn deletion_vector() -> DataType {
    Struct(fields([
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]))
}

pub(crate) static ADD: LazyLock<Fields> = LazyLock::new(|| {
    fields([
        ("path", Utf8),
        ("partitionValues", text_map()),
        ("size", Int64),
        ("modificationTime", Int64),
        ("dataChange", Boolean),
        ("tags", text_map()),
        ("deletionVector", deletion_vector()),
        ("baseRowId", Int64),
        ("defaultRowCommitVersion", Int64),
        ("clusteringProvider", Utf8),
        ("stats", Utf8),
    ])
});

pub(crate) static REMOVE: LazyLock<Fields> = LazyLock::new(|| {
    fields([
        ("path", Utf8),
        ("deletionTimestamp", Int64),
        ("dataChange", Boolean),
        ("extendedFileMetadata", Boolean),
        ("partitionValues", text_map()),
        ("size", Int64),
        ("deletionVector", deletion_vector()),
        ("baseRowId", Int64),
        ("defaultRowCommitVersion", Int64),
    ])
});

pub(crate) static FILE_ACTIONS: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(fields([
        ("add", Struct(ADD.clone())),
        ("remove", Struct(REMOVE.clone())),
    ])))
});

pub(crate) fn action<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a StructArray> {
    batch.column_by_name(name).and_then(|column| column.as_struct_opt()).ok_or_else(|| lacks(name))
}

pub(crate) fn column<'a, A: Array + 'static>(
    actions: &'a StructArray,
    name: &str,
) -> Result<&'a A> {
    let column = actions.column_by_name(name);
    column.and_then(|column| column.as_any().downcast_ref()).ok_or_else(|| lacks(name))
}

fn lacks(field: &str) -> Error {
    Error::corrupt(
        "DELTA_STATE_RECOVER_ERROR",
        format!("A file action in the log has no `{field}`. Restore _delta_log from a backup."),
    )
}

pub(crate) fn value<A: ArrayAccessor>(array: A, row: usize) -> Option<A::Item> {
    (row < array.len() && array.is_valid(row)).then(|| array.value(row))
}

/// The entries of one row of a [`text_map`] column.
fn entries(maps: &MapArray, row: usize) -> impl Iterator<Item = (&str, Option<&str>)> {
    let range = match maps.value_offsets().get(row..row + 2) {
        Some(&[start, end]) if maps.is_valid(row) => start as usize..end as usize,
        _ => 0..0,
    };
    let (keys, values) = (maps.keys().as_string::<i32>(), maps.values().as_string::<i32>());
    range.map(move |entry| (keys.value(entry), value(values, entry)))
}

/// A partition value, whose name some writers log in another case.
pub(crate) fn entry<'a>(maps: &'a MapArray, row: usize, name: &str) -> Option<&'a str> {
    entries(maps, row).find(|(key, _)| *key == name || key.to_lowercase() == name.to_lowercase())?.1
}

fn text_map_at(maps: &MapArray, row: usize) -> Option<TextMap> {
    let owned = |(key, value): (&str, Option<&str>)| (key.to_owned(), value.map(str::to_owned));
    maps.is_valid(row).then(|| entries(maps, row).map(owned).collect())
}

/// The fields that identify a logical file, which adds and removes share.
pub(crate) struct Keys<'a> {
    paths: &'a StringArray,
    vectors: &'a StructArray,
}

impl<'a> Keys<'a> {
    pub fn of(actions: &'a StructArray) -> Result<Self> {
        Ok(Self { paths: column(actions, "path")?, vectors: column(actions, "deletionVector")? })
    }

    pub fn get(&self, row: usize, table: &Location) -> Result<Cow<'a, str>> {
        let path = table.identity(self.path(row)?);
        Ok(match self.vector(row)? {
            Some(vector) => format!("{path}\0{}", vector.unique_id()).into(),
            None => path,
        })
    }

    fn path(&self, row: usize) -> Result<&'a str> {
        value(self.paths, row).ok_or_else(|| lacks("path"))
    }

    fn vector(&self, row: usize) -> Result<Option<Box<DeletionVector>>> {
        if self.vectors.is_null(row) {
            return Ok(None);
        }
        let text = |name| {
            column::<StringArray>(self.vectors, name).map(|c| value(c, row).unwrap_or_default())
        };
        let int = |name| column::<Int32Array>(self.vectors, name).map(|c| value(c, row));
        Ok(Some(Box::new(DeletionVector {
            storage_type: text("storageType")?.to_owned(),
            path_or_inline_dv: text("pathOrInlineDv")?.to_owned(),
            offset: int("offset")?,
            size_in_bytes: int("sizeInBytes")?.unwrap_or_default(),
            cardinality: value(column::<Int64Array>(self.vectors, "cardinality")?, row)
                .unwrap_or_default(),
        })))
    }
}

pub(super) fn adds(adds: &StructArray, rows: &[usize]) -> Result<Vec<Add>> {
    let long = |name| column::<Int64Array>(adds, name);
    let (size, time) = (long("size")?, long("modificationTime")?);
    let (base_row_id, row_version) = (long("baseRowId")?, long("defaultRowCommitVersion")?);
    let (partition_values, tags) = (column(adds, "partitionValues")?, column(adds, "tags")?);
    let stats: &StringArray = column(adds, "stats")?;
    let clustering: &StringArray = column(adds, "clusteringProvider")?;
    let data_change: &BooleanArray = column(adds, "dataChange")?;
    let keys = Keys::of(adds)?;
    let add = |&row: &usize| {
        Ok(Add {
            path: keys.path(row)?.to_owned(),
            partition_values: text_map_at(partition_values, row).unwrap_or_default(),
            size: value(size, row).ok_or_else(|| lacks("size"))?,
            modification_time: value(time, row).unwrap_or_default(),
            data_change: value(data_change, row).unwrap_or(true),
            stats: value(stats, row).map(str::to_owned),
            tags: text_map_at(tags, row),
            deletion_vector: keys.vector(row)?,
            base_row_id: value(base_row_id, row),
            default_row_commit_version: value(row_version, row),
            clustering_provider: value(clustering, row).map(str::to_owned),
        })
    };
    rows.iter().map(add).collect()
}

pub(super) fn removes(removes: &StructArray) -> Result<Vec<Remove>> {
    let long = |name| column::<Int64Array>(removes, name);
    let flag = |name| column::<BooleanArray>(removes, name);
    let (size, time) = (long("size")?, long("deletionTimestamp")?);
    let (base_row_id, row_version) = (long("baseRowId")?, long("defaultRowCommitVersion")?);
    let (data_change, extended) = (flag("dataChange")?, flag("extendedFileMetadata")?);
    let (keys, partition_values) = (Keys::of(removes)?, column(removes, "partitionValues")?);
    let remove = |row| {
        Ok(Remove {
            path: keys.path(row)?.to_owned(),
            deletion_timestamp: value(time, row),
            data_change: value(data_change, row).unwrap_or(true),
            extended_file_metadata: value(extended, row),
            partition_values: text_map_at(partition_values, row),
            size: value(size, row),
            deletion_vector: keys.vector(row)?,
            base_row_id: value(base_row_id, row),
            default_row_commit_version: value(row_version, row),
            ..Remove::default()
        })
    };
    (0..removes.len()).map(remove).collect()
}
