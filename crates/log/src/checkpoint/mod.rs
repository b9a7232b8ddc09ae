//! Checkpoints: the whole state of one version, as Parquet with a row for each action.
//!
//! Opening one finds its few table-wide rows and decodes only those. The rest is cut into
//! slices, whose columns are decoded when first needed, each slice on its own core.

mod file;
mod slice;
mod write;

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{is_not_null, or};
use arrow::error::ArrowError;
use arrow::json::LineDelimitedWriter;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use parquet::arrow::arrow_reader::{ArrowPredicateFn, RowFilter};
use serde::{Deserialize, Serialize};

use self::file::ParquetFile;
pub(crate) use self::slice::{Part, Slice};
pub(crate) use self::write::write;
use crate::commit::Head;
use crate::listing::{self, CheckpointFiles, Layout};
use crate::{Error, Location, Result, Version, limits, parallel, protocol};

/// The class of the errors after which older log files may still serve, and of those after which
/// they may not.
pub(crate) const DAMAGED: &str = "DELTA_CHECKPOINT_DAMAGED";
pub(crate) const INCOMPLETE: &str = "DELTA_STATE_RECOVER_ERROR";

/// Each table-wide action, with a field that it always has.
const MARKERS: [[&str; 2]; 4] = [
    ["protocol", "minReaderVersion"],
    ["metaData", "id"],
    ["txn", "version"],
    ["domainMetadata", "domain"],
];

pub(crate) struct Checkpoint {
    pub files: CheckpointFiles,
    pub head: Head,
    pub slices: Vec<Arc<Slice>>,
}

impl Checkpoint {
    pub async fn open(table: &Location, files: &CheckpointFiles) -> Result<Self> {
        if files.layout == Layout::Unique {
            return Err(protocol::unreadable(table, "v2Checkpoint"));
        }
        let opening: Vec<_> =
            files.parts.iter().map(|part| ParquetFile::open(table, part)).collect();
        let parts: Vec<_> =
            stream::iter(opening).buffered(limits::CONCURRENT_REQUESTS).try_collect().await?;
        // Such a checkpoint keeps its files elsewhere, even if the feature was dropped since.
        if parts.iter().any(|part| !part.groups_with(&["sidecar", "path"]).is_empty()) {
            return Err(protocol::unreadable(table, "v2Checkpoint"));
        }
        let slices = parts.iter().flat_map(Slice::cut).collect();
        let read = |part: Arc<ParquetFile>| head_json(&part).map_err(|e| part.damaged(e));
        let json: Vec<u8> = parallel::map(parts, read).try_concat().await?;

        let name = format!("of {table} at version {}", files.version);
        let mut head = Head::default();
        head.absorb(&String::from_utf8_lossy(&json)).map_err(|cause| damaged(&name, cause))?;
        check_head(&head, &name)?;
        Ok(Self { files: files.clone(), head, slices })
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
