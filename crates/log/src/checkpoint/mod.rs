//! Checkpoints: the whole state of one version, as Parquet with a row for each action.
//!
//! Opening one finds its few table-wide rows and decodes only those. The rest is cut into
//! slices, whose columns are decoded when first needed, each slice on its own core.
//!
//! A V2 checkpoint may be JSON, and may keep its file actions in Parquet sidecars that it names.
//! Those are sliced like the parts of any other.

mod file;
mod rows;
mod slice;
mod write;

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{is_not_null, or};
use arrow::error::ArrowError;
use arrow::json::LineDelimitedWriter;
use bayou_storage::Location;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowPredicateFn, RowFilter};
use serde::{Deserialize, Serialize};

use self::file::ParquetFile;
pub(crate) use self::slice::{Part, Slice};
pub(crate) use self::write::write;
use crate::commit::{CommitFile, Head};
use crate::listing::{self, CheckpointFiles};
use crate::piece::Piece;
use crate::{Error, ErrorKind, Result, Version, limits, parallel};

/// The class of the errors after which older log files may still serve, and of those after which
/// they may not.
pub(crate) const DAMAGED: &str = "DELTA_CHECKPOINT_DAMAGED";
pub(crate) const INCOMPLETE: &str = "DELTA_STATE_RECOVER_ERROR";

/// Each table-wide action, with a field that it always has.
const MARKERS: [[&str; 2]; 5] = [
    ["sidecar", "path"],
    ["protocol", "minReaderVersion"],
    ["metaData", "id"],
    ["txn", "version"],
    ["domainMetadata", "domain"],
];

pub(crate) struct Checkpoint {
    pub files: CheckpointFiles,
    pub head: Head,
    pub slices: Vec<Arc<Slice>>,
    /// The file actions of a JSON manifest.
    pub pieces: Vec<Arc<Piece>>,
}

impl Checkpoint {
    pub async fn open(table: &Location, files: &CheckpointFiles) -> Result<Self> {
        let mut checkpoint = Self::without_sidecars(table, files).await?;
        let sidecars = open_all(table, checkpoint.sidecars(table)?).await;
        let sidecars = sidecars.map_err(|error| as_damage(&checkpoint.name(table), error))?;
        checkpoint.slices.extend(sidecars.iter().flat_map(Slice::cut));
        Ok(checkpoint)
    }

    pub async fn without_sidecars(table: &Location, files: &CheckpointFiles) -> Result<Self> {
        let mut checkpoint = Self {
            files: files.clone(),
            head: Head::default(),
            slices: Vec::new(),
            pieces: Vec::new(),
        };
        let name = checkpoint.name(table);
        let read = match files.parts.as_slice() {
            [file] if file.location.extension() == Some("json") => {
                checkpoint.read_json(table, &file.location).await
            }
            _ => checkpoint.read_parquet(table).await,
        };
        read.map_err(|error| as_damage(&name, error))?;
        check_head(&checkpoint.head, &name).map(|()| checkpoint)
    }

    async fn read_json(&mut self, table: &Location, path: &Path) -> Result<()> {
        let manifest = CommitFile::read_at(table, path, None, self.files.version).await?;
        if manifest.head.sidecars.is_empty() {
            // Damage must show now, while older files can still stand in.
            manifest.file_actions().await?;
            self.pieces = manifest.pieces;
        }
        self.head = manifest.head;
        Ok(())
    }

    async fn read_parquet(&mut self, table: &Location) -> Result<()> {
        let paths = self.files.parts.iter().map(|part| part.location.clone());
        let parts = open_all(table, paths.collect()).await?;
        self.slices = parts.iter().flat_map(Slice::cut).collect();
        let read = |part: Arc<ParquetFile>| head_json(&part).map_err(|e| part.damaged(e));
        let json: Vec<u8> = parallel::map(parts, read).try_concat().await?;
        Ok(self.head.absorb(&String::from_utf8_lossy(&json))?)
    }

    /// Sidecars are always in the table's own folder for them, wherever it was when they were named.
    pub fn sidecars(&self, table: &Location) -> Result<Vec<Path>> {
        let folder = listing::sidecar_folder(table);
        let resolve = |path: &String| folder.resolve(path.rsplit('/').next().unwrap_or(path));
        self.head.sidecars.iter().map(resolve).collect()
    }

    fn name(&self, table: &Location) -> String {
        format!("of {table} at version {}", self.files.version)
    }
}

async fn open_all(table: &Location, paths: Vec<Path>) -> Result<Vec<Arc<ParquetFile>>> {
    let opening: Vec<_> = paths.into_iter().map(|path| ParquetFile::open(table, path)).collect();
    stream::iter(opening).buffered(limits::CONCURRENT_REQUESTS).try_collect().await
}

/// Only a failure of storage may pass with another try.
fn as_damage(name: &str, error: Error) -> Error {
    if error.kind == ErrorKind::Storage || error.class == DAMAGED {
        error
    } else {
        damaged(name, error.message)
    }
}

/// A file with neither protocol nor metadata is no checkpoint, and older files may stand in for it.
/// One that has lost only half was written from a broken state, and Delta refuses that table.
fn check_head(head: &Head, name: &str) -> Result<()> {
    let lacking = match (&head.protocol, &head.metadata) {
        (Some(_), Some(_)) => return Ok(()),
        (None, None) => return Err(damaged(name, "it has no protocol and no metadata")),
        (None, Some(_)) => "protocol",
        (Some(_), None) => "metadata",
    };
    let message = format!(
        "The checkpoint {name} has no {lacking}. Delete it, if the commits before it are all there."
    );
    Err(Error::corrupt(INCOMPLETE, message))
}

/// The table-wide rows as the JSON lines that a commit would have, so that one parser serves both.
fn head_json(part: &ParquetFile) -> Result<Vec<u8>> {
    let (mut groups, mut markers) = (Vec::new(), Vec::new());
    for marker in &MARKERS {
        let found = part.groups_with(marker);
        markers.extend((!found.is_empty()).then_some(marker.as_slice()));
        groups.extend(found);
    }
    groups.sort_unstable();
    groups.dedup();
    let actions: Vec<_> = markers.iter().filter_map(|marker| marker.get(..1)).collect();
    let is_head = ArrowPredicateFn::new(part.mask(&markers), has_any_action);
    let reader = part.reader(&actions).with_row_groups(groups);
    let mut writer = LineDelimitedWriter::new(Vec::new());
    if !markers.is_empty() {
        let reader = reader.with_row_filter(RowFilter::new(vec![Box::new(is_head)]));
        for batch in reader.with_batch_size(limits::GATHERED_ROWS).build()? {
            writer.write(&batch?)?;
        }
    }
    Ok(writer.into_inner())
}

fn has_any_action(batch: RecordBatch) -> Result<BooleanArray, ArrowError> {
    let none = BooleanArray::from(vec![false; batch.num_rows()]);
    batch.columns().iter().try_fold(none, |any, action| or(&any, &is_not_null(action)?))
}

fn damaged(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(
        DAMAGED,
        format!(
            "The checkpoint {name} cannot be read ({cause}), and the commits that it covers are \
             not all there. Restore _delta_log from a backup."
        ),
    )
}

/// The content of `_last_checkpoint`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Hint {
    version: Version,
    size: usize,
    size_in_bytes: usize,
    num_of_add_files: usize,
}

/// The version at which a listing may start. Nothing depends on it being right, or there.
pub(crate) async fn read_hint(table: &Location) -> Option<Version> {
    let bytes = table.store().get(&listing::hint_path(table)).await.ok()?.bytes().await.ok()?;
    serde_json::from_slice::<Hint>(&bytes).ok().map(|hint| hint.version)
}
