//! One JSON commit. Its few table-wide actions are parsed at once, and its file actions, which may
//! be millions, on first use.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::Deserialize;

use crate::files::columns::FILE_ACTIONS;
use crate::{
    AppVersion, CommitInfo, DomainMetadata, Error, Location, Metadata, Protocol, Result, Version,
    limits, listing,
};

/// The actions of a commit or a checkpoint that are not about files.
#[derive(Debug, Default)]
pub(crate) struct Head {
    pub info: Option<CommitInfo>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Arc<Metadata>>,
    pub app_versions: Vec<AppVersion>,
    pub domains: Vec<DomainMetadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeadLine {
    commit_info: Option<serde_json::Value>,
    protocol: Option<Protocol>,
    meta_data: Option<Arc<Metadata>>,
    txn: Option<AppVersion>,
    domain_metadata: Option<DomainMetadata>,
}

impl Head {
    /// Takes in the actions of some JSON text, and ignores those of other kinds.
    pub fn absorb(&mut self, json: &str) -> serde_json::Result<()> {
        for line in serde_json::Deserializer::from_str(json).into_iter::<HeadLine>() {
            let line = line?;
            self.info = self.info.take().or(line.commit_info.as_ref().map(CommitInfo::from_json));
            self.protocol = line.protocol.or(self.protocol.take());
            self.metadata = line.meta_data.or(self.metadata.take());
            self.app_versions.extend(line.txn);
            self.domains.extend(line.domain_metadata);
        }
        Ok(())
    }
}

pub(crate) struct Commit {
    pub version: Version,
    pub file: ObjectMeta,
    pub head: Head,
    pub pieces: Vec<Arc<Piece>>,
}

impl Commit {
    pub async fn read(table: &Location, version: Version) -> Result<Self> {
        let reply = match table.store().get(&listing::commit_path(table, version)).await {
            Err(object_store::Error::NotFound { .. }) => return Err(missing(table, version)),
            other => other?,
        };
        let file = reply.meta.clone();
        let bytes = reply.bytes().await?;
        let head = parse_head(&bytes).map_err(|cause| damaged(&file.location, cause))?;
        Ok(Self { version, head, pieces: Piece::split(&file.location, bytes), file })
    }

    /// The commits of `versions`, in that order. `at_hand` supplies those that need no reading.
    pub fn read_each<'a>(
        table: &'a Location,
        versions: impl Iterator<Item = Version> + Send + 'a,
        at_hand: impl Fn(Version) -> Option<Arc<Self>> + Send + 'a,
    ) -> BoxStream<'a, Result<Arc<Self>>> {
        let read = move |version| {
            let known = at_hand(version);
            async move {
                match known {
                    Some(commit) => Ok(commit),
                    None => Self::read(table, version).await.map(Arc::new),
                }
            }
        };
        stream::iter(versions).map(read).buffered(limits::CONCURRENT_REQUESTS).boxed()
    }

    pub fn in_commit_timestamp(&self) -> Result<i64> {
        self.head.info.as_ref().and_then(|info| info.in_commit_timestamp).ok_or_else(|| {
            Error::corrupt(
                "DELTA_MISSING_COMMIT_TIMESTAMP",
                format!(
                    "The table keeps in-commit timestamps, but version {} has none.",
                    self.version
                ),
            )
        })
    }
}

/// Skips the lines that are plainly file actions, except the last: parsing that one shows whether
/// the file was cut short.
fn parse_head(bytes: &[u8]) -> Result<Head, Box<dyn std::error::Error>> {
    let mut lines = std::str::from_utf8(bytes)?.trim_end().lines();
    let last = lines.next_back().ok_or("it is empty")?;
    let is_file = |line: &str| line.starts_with(r#"{"add":"#) || line.starts_with(r#"{"remove":"#);
    let mut head = Head::default();
    for line in lines.filter(|line| !is_file(line)).chain([last]) {
        head.absorb(line)?;
    }
    Ok(head)
}

/// Some whole lines of a commit.
pub(crate) struct Piece {
    path: Path,
    bytes: Bytes,
    decoded: OnceLock<Result<RecordBatch>>,
}

impl Piece {
    fn split(path: &Path, mut rest: Bytes) -> Vec<Arc<Self>> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let beyond = rest.get(limits::COMMIT_PIECE_BYTES..).unwrap_or_default();
            let line_end = beyond.iter().position(|byte| *byte == b'\n');
            let bytes = rest
                .split_to(line_end.map_or(rest.len(), |end| limits::COMMIT_PIECE_BYTES + end + 1));
            pieces.push(Arc::new(Self { path: path.clone(), bytes, decoded: OnceLock::new() }));
        }
        pieces
    }

    /// A row for each line, with the columns `add` and `remove`.
    pub fn file_actions(&self) -> Result<RecordBatch> {
        self.decoded
            .get_or_init(|| self.decode().map_err(|e| damaged(&self.path, e.message)))
            .clone()
    }

    fn decode(&self) -> Result<RecordBatch> {
        let lines = 1 + self.bytes.iter().filter(|byte| **byte == b'\n').count();
        let builder = ReaderBuilder::new(FILE_ACTIONS.clone()).with_coerce_primitive(true);
        let batches = builder.with_batch_size(lines).build(self.bytes.as_ref())?;
        Ok(arrow::compute::concat_batches(&FILE_ACTIONS, &batches.collect::<Result<Vec<_>, _>>()?)?)
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::corrupt(
        "DELTA_LOG_FILE_DAMAGED",
        format!("The commit /{path} cannot be read: {cause}. Restore the file from a backup."),
    )
}

pub(crate) const MISSING: &str = "DELTA_VERSIONS_NOT_CONTIGUOUS";
const TRUNCATED: &str = "DELTA_TRUNCATED_TRANSACTION_LOG";

fn missing(table: &Location, version: Version) -> Error {
    Error::corrupt(
        if version == Version(0) { TRUNCATED } else { MISSING },
        format!(
            "The log of {table} lacks version {version}, and no checkpoint replaces it. Restore \
             the file from a backup."
        ),
    )
}
