//! Writes a classic single-file checkpoint, the kind that every engine reads.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StructArray, new_null_array,
};
use arrow::compute::filter;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Struct, Utf8};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use futures::TryStreamExt;
use object_store::{PutMode, PutOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::Hint;
use crate::files::columns::{self, ADD, REMOVE, fields, text_map};
use crate::files::{Block, FileSet};
use crate::properties::cutoff;
use crate::storage::Disposable;
use crate::{Action, AppVersion, Result, Snapshot, limits, listing, parallel};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let texts = || DataType::List(Arc::new(Field::new("element", Utf8, true)));
    let txn = fields([("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]);
    let metadata = fields([
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", Struct(fields([("provider", Utf8), ("options", text_map())]))),
        ("schemaString", Utf8),
        ("partitionColumns", texts()),
        ("configuration", text_map()),
        ("createdTime", Int64),
    ]);
    let protocol = fields([
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", texts()),
        ("writerFeatures", texts()),
    ]);
    let domain = fields([("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)]);
    Arc::new(Schema::new(fields([
        ("txn", Struct(txn)),
        ("add", Struct(ADD.clone())),
        ("remove", Struct(REMOVE.clone())),
        ("metaData", Struct(metadata)),
        ("protocol", Struct(protocol)),
        ("domainMetadata", Struct(domain)),
    ])))
});

/// Checkpoints `snapshot`, leaving out the tombstones that have expired by `now`.
pub(crate) async fn write(snapshot: &Snapshot, now: i64) -> Result<()> {
    let (table, version) = (snapshot.location(), snapshot.version());
    let expired = cutoff(now, snapshot.metadata().properties()?.deleted_file_retention);
    let head = head_rows(snapshot, now)?;
    let rows = move |block: Block| file_rows(&block, expired);
    let read = |files: Arc<FileSet>| files.each(rows).try_collect::<Vec<_>>();
    let files = snapshot.with_files(read).await?;

    let num_of_add_files = files.iter().map(|[adds, _]| adds.num_rows()).sum();
    let size = head.iter().chain(files.iter().flatten()).map(RecordBatch::num_rows).sum();
    let bytes = parallel::run(move || encode(&head, files.as_flattened(), size)).await?;
    let hint = Hint { version, size, size_in_bytes: bytes.len(), num_of_add_files };
    let path = listing::checkpoint_path(table, version);
    match table.store().put_opts(&path, bytes.into(), PutMode::Create.into()).await {
        Err(object_store::Error::AlreadyExists { .. }) => return Ok(()),
        other => other?,
    };
    let mut options = PutOptions::default();
    options.extensions.insert(Disposable);
    table
        .store()
        .put_opts(&listing::hint_path(table), serde_json::to_vec(&hint)?.into(), options)
        .await?;
    Ok(())
}

fn head_rows(snapshot: &Snapshot, now: i64) -> Result<Option<RecordBatch>> {
    let retention = snapshot.metadata().properties()?.app_version_retention;
    let is_recent =
        |app: &&AppVersion| retention.is_none_or(|r| app.last_updated > Some(cutoff(now, r)));
    let mut actions = vec![
        Action::Protocol(snapshot.protocol().clone()),
        Action::Metadata(snapshot.metadata().clone()),
    ];
    actions.extend(
        snapshot.app_versions().into_values().filter(is_recent).cloned().map(Action::AppVersion),
    );
    actions.extend(snapshot.domains().cloned().map(Action::DomainMetadata));
    let mut decoder =
        ReaderBuilder::new(SCHEMA.clone()).with_batch_size(actions.len()).build_decoder()?;
    for action in &actions {
        decoder.decode(&serde_json::to_vec(action)?)?;
    }
    Ok(decoder.flush()?)
}

fn file_rows(block: &Block, expired: i64) -> Result<[RecordBatch; 2]> {
    let tombstones = block.tombstones()?;
    let times: &Int64Array = columns::column(&tombstones, "deletionTimestamp")?;
    let is_recent: BooleanArray =
        times.iter().map(|time| Some(time.unwrap_or(0) > expired)).collect();
    let tombstones = filter(&tombstones, &is_recent)?;
    Ok([rows_of("add", &block.live_adds()?)?, rows_of("remove", tombstones.as_struct())?])
}

/// Checkpoint rows for one kind of file action. As in Spark's, none of them changes data.
fn rows_of(action: &str, actions: &StructArray) -> Result<RecordBatch> {
    let count = actions.len();
    let field_column = |(field, column): (&FieldRef, &ArrayRef)| match field.name().as_str() {
        "dataChange" => Arc::new(BooleanArray::from(vec![false; count])) as ArrayRef,
        _ => column.clone(),
    };
    let columns = actions.fields().iter().zip(actions.columns()).map(field_column).collect();
    let actions: ArrayRef =
        Arc::new(StructArray::try_new(actions.fields().clone(), columns, None)?);
    let column = |field: &FieldRef| {
        if field.name() == action {
            actions.clone()
        } else {
            new_null_array(field.data_type(), count)
        }
    };
    Ok(RecordBatch::try_new(SCHEMA.clone(), SCHEMA.fields().iter().map(column).collect())?)
}

fn encode(head: &Option<RecordBatch>, files: &[RecordBatch], rows: usize) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(Some(limits::CHECKPOINT_SLICE_ROWS));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), SCHEMA.clone(), options)?;
    head.iter().try_for_each(|batch| writer.write(batch))?;
    // In a row group of their own, the protocol and metadata are found without passing any file.
    if rows > limits::GATHERED_ROWS {
        writer.flush()?;
    }
    files.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}
