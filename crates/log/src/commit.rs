//! One JSON commit. Its few table-wide actions are parsed at once, and its file actions, which may
//! be millions, on first use.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_storage::Location;
use futures::stream::{self, BoxStream, StreamExt};
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::piece::Piece;
use crate::{
    Action, Add, AppVersion, Cdc, CommitInfo, DomainMetadata, Error, ErrorKind, Metadata, Protocol,
    Remove, Result, Tail, Version, limits, listing,
};

/// The actions of a commit or a checkpoint that are not about files.
#[derive(Debug, Default)]
pub(crate) struct Head {
    pub info: Option<CommitInfo>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Arc<Metadata>>,
    pub app_versions: Vec<AppVersion>,
    pub domains: Vec<DomainMetadata>,
    /// The logged paths of the files that hold a V2 checkpoint's file actions.
    pub sidecars: Vec<String>,
    /// Whether the JSON has file actions too.
    pub has_files: bool,
    adds: i64,
    /// How many protocol and metadata actions there were, of which only the last of each is kept.
    definitions: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeadLine {
    commit_info: Option<serde_json::Value>,
    protocol: Option<Protocol>,
    meta_data: Option<Arc<Metadata>>,
    txn: Option<AppVersion>,
    domain_metadata: Option<DomainMetadata>,
    sidecar: Option<Sidecar>,
    add: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Sidecar {
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    add: Option<Add>,
    remove: Option<Remove>,
    cdc: Option<Cdc>,
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    txn: Option<AppVersion>,
    domain_metadata: Option<DomainMetadata>,
}

impl Line {
    fn action(self) -> Option<Action> {
        (self.add.map(Action::Add))
            .or(self.remove.map(Action::Remove))
            .or(self.cdc.map(Action::Cdc))
            .or(self.protocol.map(Action::Protocol))
            .or(self.meta_data.map(Action::Metadata))
            .or(self.txn.map(Action::AppVersion))
            .or(self.domain_metadata.map(Action::DomainMetadata))
    }
}

impl Head {
    /// Takes in the actions of some JSON text, and ignores those of other kinds.
    pub fn absorb(&mut self, json: &str) -> serde_json::Result<()> {
        for line in serde_json::Deserializer::from_str(json).into_iter::<HeadLine>() {
            let line = line?;
            self.info = self.info.take().or(line.commit_info.as_ref().map(CommitInfo::from_json));
            self.definitions +=
                usize::from(line.protocol.is_some()) + usize::from(line.meta_data.is_some());
            self.protocol = line.protocol.or(self.protocol.take());
            self.metadata = line.meta_data.or(self.metadata.take());
            self.adds += i64::from(line.add.is_some());
            self.app_versions.extend(line.txn);
            self.domains.extend(line.domain_metadata);
            self.sidecars.extend(line.sidecar.map(|sidecar| sidecar.path));
        }
        Ok(())
    }

    /// Whether no action overrules another, so that their order does not matter.
    pub fn is_reconciled(&self) -> bool {
        self.definitions
            == usize::from(self.protocol.is_some()) + usize::from(self.metadata.is_some())
            && self.app_versions.iter().map(|app| &app.app_id).all_unique()
            && self.domains.iter().map(|domain| &domain.domain).all_unique()
    }
}

/// A commit, or other JSON of the same form: a compaction of several, or a checkpoint's manifest.
pub(crate) struct CommitFile {
    /// The last version that it covers.
    pub version: Version,
    pub file: ObjectMeta,
    pub head: Head,
    pub pieces: Vec<Arc<Piece>>,
}

impl CommitFile {
    pub async fn read(table: &Location, version: Version, tail: &Tail) -> Result<Self> {
        Self::find(table, version, tail).await?.ok_or_else(|| missing(table, version))
    }

    /// A file of the tail may have gone, once its commit has been published.
    pub async fn find(table: &Location, version: Version, tail: &Tail) -> Result<Option<Self>> {
        let (listed, published) = (tail.get(&version), listing::commit_path(table, version));
        let staged = listed.map(|file| &file.location).filter(|path| **path != published);
        for path in [staged, Some(&published)].into_iter().flatten() {
            match Self::read_at(table, path, listed, version).await {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    }

    pub async fn read_at(
        table: &Location,
        path: &Path,
        listed: Option<&ObjectMeta>,
        version: Version,
    ) -> Result<Self> {
        let reply = listing::get(table, path, listed).await?;
        let file = reply.meta.clone();
        let bytes = reply.bytes().await?;
        let head = parse_head(&bytes).map_err(|cause| damaged(path, cause))?;
        Ok(Self { version, head, pieces: Piece::split(path, bytes), file })
    }

    /// Decodes the file actions now, and keeps them.
    pub async fn file_actions(&self) -> Result<Vec<RecordBatch>> {
        Piece::all_file_actions(self.pieces.clone()).await
    }

    pub fn digest(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.pieces.iter().for_each(|piece| hasher.update(&piece.bytes));
        hasher.finalize()
    }

    pub fn is_compaction(&self) -> bool {
        self.file.location.as_ref().ends_with(".compacted.json")
    }

    /// The commits of `versions`, in that order. `at_hand` supplies those that need no reading.
    pub fn read_each<'a>(
        table: &'a Location,
        versions: impl Iterator<Item = Version> + Send + 'a,
        tail: &'a Tail,
        at_hand: impl Fn(Version) -> Option<Arc<Self>> + Send + 'a,
    ) -> BoxStream<'a, Result<Arc<Self>>> {
        let read = move |version| {
            let known = at_hand(version);
            async move {
                match known {
                    Some(commit) => Ok(commit),
                    None => Self::read(table, version, tail).await.map(Arc::new),
                }
            }
        };
        stream::iter(versions)
            .map(read)
            .buffered(limits::CONCURRENT_REQUESTS.max(table.requests_ahead()))
            .boxed()
    }

    /// Every action of a kind that we know, in order.
    pub fn actions(&self) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        for piece in &self.pieces {
            for line in serde_json::Deserializer::from_slice(&piece.bytes).into_iter::<Line>() {
                actions.extend(line.map_err(|cause| damaged(&piece.path, cause))?.action());
            }
        }
        Ok(actions)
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
    let mut head = Head { has_files: is_file(last), ..Head::default() };
    for line in lines {
        if is_file(line) {
            head.has_files = true;
            head.adds += i64::from(line.starts_with(r#"{"add":"#));
            continue;
        }
        head.absorb(line)?;
    }
    head.absorb(last)?;
    // Only delta-rs has this name, and its count is exact. `Log::faults` weighs the others.
    let write = head.info.as_ref().filter(|info| info.operation.as_deref() == Some("WRITE"));
    if let Some(claimed) = write.and_then(|info| info.metric(&["num_added_files"]))
        && claimed > head.adds
    {
        return Err(format!("it counts {claimed} new files, and lists {}", head.adds).into());
    }
    Ok(head)
}

pub(crate) fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::corrupt(
        "DELTA_LOG_FILE_DAMAGED",
        format!(
            "The commit {} cannot be read: {cause}. Restore the file from a backup.",
            bayou_storage::shown(path)
        ),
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
