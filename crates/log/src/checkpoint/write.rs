//! Writes a checkpoint: one classic Parquet file, which every engine reads, or under
//! `delta.checkpointPolicy = v2` a JSON manifest with the files in a sidecar.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bayou_storage::{Disposable, Location, pages};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{PutMode, PutOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::json;
use uuid::Uuid;

use super::Hint;
use super::rows::{Rows, head_actions};
use crate::files::{Block, FileSet};
use crate::{Action, Result, Snapshot, Version, limits, listing, parallel};

/// Checkpoints `snapshot`, leaving out the tombstones that have expired by `now`.
pub(crate) async fn write(snapshot: &Snapshot, now: i64) -> Result<()> {
    let (table, version) = (snapshot.location(), snapshot.version());
    let mut properties = snapshot.metadata().properties()?;
    properties.v2_checkpoints &= snapshot.supports("v2Checkpoint");
    // A checkpoint would make the loss of a damaged commit's actions final.
    let num_of_add_files = snapshot.num_files().await?;
    let actions = head_actions(snapshot, &properties, now);
    let rows = Arc::new(Rows::new(snapshot, &properties, now)?);
    let head = if properties.v2_checkpoints { None } else { rows.head(&actions)? };
    let schema = rows.schema.clone();
    let convert = move |block: Block| rows.files(&block);
    let read = |files: Arc<FileSet>| files.each(convert.clone()).try_collect::<Vec<_>>();
    let files = snapshot.with_files(read).await?;

    let size = actions.len() + files.iter().flatten().map(RecordBatch::num_rows).sum::<usize>();
    let bytes = parallel::run(move || encode(schema, head, files.as_flattened(), size)).await?;
    let mut hint = Hint { version, size, size_in_bytes: bytes.len(), num_of_add_files };
    if properties.v2_checkpoints {
        hint.size_in_bytes += put_with_manifest(table, version, &actions, bytes, now).await?;
        hint.size += 2;
    } else {
        put(table, &listing::checkpoint_path(table, version), bytes).await?;
    }
    let mut options = PutOptions::default();
    options.extensions.insert(Disposable);
    let hint = serde_json::to_vec(&hint)?.into();
    table.store().put_opts(&listing::hint_path(table), hint, options).await?;
    Ok(())
}

/// Stores the sidecar, and then the manifest that makes it count. Returns the manifest's size.
async fn put_with_manifest(
    table: &Location,
    version: Version,
    head: &[Action],
    files: Vec<u8>,
    now: i64,
) -> Result<usize> {
    let name =
        format!("{:020}.checkpoint.0000000001.0000000001.{}.parquet", version.0, Uuid::new_v4());
    let sidecar = json!({ "path": name, "sizeInBytes": files.len(), "modificationTime": now });
    put(table, listing::sidecar_folder(table).child(&name).root(), files).await?;
    // The protocol and metadata go last, so that a manifest that is cut short lacks one of them.
    let mut lines = vec![
        json!({ "checkpointMetadata": { "version": version } }),
        json!({ "sidecar": sidecar }),
    ];
    lines.extend(head.iter().rev().map(|action| json!(action)));
    let manifest: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let size = manifest.len();
    put(table, &listing::manifest_path(table, version), manifest.into()).await.map(|()| size)
}

/// A checkpoint that another writer stored first is as good as ours.
async fn put(table: &Location, path: &Path, bytes: Vec<u8>) -> Result<()> {
    match table.store().put_opts(path, bytes.into(), PutMode::Create.into()).await {
        Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn encode(
    schema: SchemaRef,
    head: Option<RecordBatch>,
    files: &[RecordBatch],
    rows: usize,
) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(Some(limits::CHECKPOINT_SLICE_ROWS));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?;
    head.iter().try_for_each(|batch| writer.write(batch))?;
    // In a row group of their own, the protocol and metadata are found without passing any file.
    if rows > limits::GATHERED_ROWS {
        writer.flush()?;
    }
    files.iter().try_for_each(|batch| writer.write(batch))?;
    let footer = writer.finish()?;
    Ok(pages::file_with_checksums(writer.inner(), &footer)?)
}
