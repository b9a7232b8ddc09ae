//! The names in `_delta_log`, and what a listing of them offers.

use std::collections::BTreeMap;

use bayou_storage::{Listed, Location, is_staged_upload};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStoreExt};
use uuid::Uuid;

use crate::{Result, Tail, Version, limits};

fn folder(table: &Location) -> Path {
    table.root().clone().join("_delta_log")
}

pub(crate) fn commit_path(table: &Location, version: Version) -> Path {
    folder(table).join(format!("{:020}.json", version.0))
}

pub(crate) fn checkpoint_path(table: &Location, version: Version) -> Path {
    folder(table).join(format!("{:020}.checkpoint.parquet", version.0))
}

/// A new name for the manifest of a V2 checkpoint.
pub(crate) fn manifest_path(table: &Location, version: Version) -> Path {
    folder(table).join(format!("{:020}.checkpoint.{}.json", version.0, Uuid::new_v4()))
}

pub(crate) fn sidecar_folder(table: &Location) -> Location {
    table.child("_delta_log/_sidecars")
}

pub(crate) fn checksum_path(table: &Location, version: Version) -> Path {
    folder(table).join(format!("{:020}.crc", version.0))
}

pub(crate) fn hint_path(table: &Location) -> Path {
    folder(table).join("_last_checkpoint")
}

/// Reads a file of the log. If it is `listed`, and this process wrote it, that may take no request.
pub(crate) async fn get(
    table: &Location,
    path: &Path,
    listed: Option<&ObjectMeta>,
) -> Result<GetResult> {
    let mut options = GetOptions::new();
    listed
        .filter(|file| file.location == *path)
        .map(|file| options.extensions.insert(Listed(file.clone())));
    Ok(table.store().get_opts(path, options).await?)
}

/// Whether a listing shows the very file that was read. A cloud's reply to a read has only whole
/// seconds, and quotes the tag where its listing may not.
pub(crate) fn is_same_file(listed: &ObjectMeta, read: &ObjectMeta) -> bool {
    let (Some(listed_tag), Some(read_tag)) = (&listed.e_tag, &read.e_tag) else {
        return listed == read;
    };
    (&listed.location, listed.size) == (&read.location, read.size)
        && listed_tag.trim_matches('"') == read_tag.trim_matches('"')
        && listed.last_modified.timestamp() == read.last_modified.timestamp()
}

/// One version may have several checkpoints. They are alternatives, and are never mixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CheckpointLayout {
    /// Named by a UUID, as only V2 checkpoints are.
    Unique(Uuid),
    Parts(usize),
    Single,
}

/// The files of one complete checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CheckpointFiles {
    pub version: Version,
    pub layout: CheckpointLayout,
    pub parts: Vec<ObjectMeta>,
}

enum Name {
    Commit,
    /// With the number of the part.
    Checkpoint(CheckpointLayout, usize),
    Checksum,
    /// With the last version that it covers.
    Compaction(Version),
}

fn parse_name(name: &str) -> Option<(Version, Name)> {
    let (version, rest) = name.split_once('.')?;
    if version.len() != 20 || !version.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let name = match rest.split('.').collect::<Vec<_>>().as_slice() {
        ["json"] => Name::Commit,
        ["checkpoint", "parquet"] => Name::Checkpoint(CheckpointLayout::Single, 1),
        ["checkpoint", part, parts, "parquet"] => {
            let (part, parts) = (part.parse().ok()?, parts.parse().ok()?);
            (1..=parts)
                .contains(&part)
                .then_some(Name::Checkpoint(CheckpointLayout::Parts(parts), part))?
        }
        ["checkpoint", id, "json" | "parquet"] => {
            Name::Checkpoint(CheckpointLayout::Unique(Uuid::try_parse(id).ok()?), 1)
        }
        ["crc"] => Name::Checksum,
        [last, "compacted", "json"] => Name::Compaction(Version(last.parse().ok()?)),
        _ => return None,
    };
    Some((Version(version.parse().ok()?), name))
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub commits: BTreeMap<Version, ObjectMeta>,
    /// The complete ones, oldest first.
    pub checkpoints: Vec<CheckpointFiles>,
    pub checksums: BTreeMap<Version, ObjectMeta>,
    /// By the first and the last version that they cover.
    pub compactions: BTreeMap<(Version, Version), ObjectMeta>,
    /// Every file that belongs to a version, oldest first.
    pub files: Vec<(Version, Path)>,
    pub staged_uploads: Vec<ObjectMeta>,
    /// Those of `commits` that are not in the log's folder.
    pub tail: Tail,
}

impl Listing {
    /// Lists the log, leaving out the versions before `from`.
    pub async fn read(table: &Location, from: Version) -> Result<Self> {
        let folder = folder(table);
        let files = match from {
            Version(0) => table.store().list(Some(&folder)),
            Version(from) => {
                let offset = folder.clone().join(format!("{from:020}"));
                table.store().list_with_offset(Some(&folder), &offset)
            }
        };
        let mut files: Vec<_> = files.try_collect().await?;
        let depth = folder.parts_count() + 1;
        files.retain(|file| file.location.parts_count() == depth);
        Ok(Self::of(files))
    }

    /// As [`Self::read`] from the checkpoint at `from`, for a reader that has the version `seen`.
    ///
    /// A local folder can only be listed whole, so a writer that commits often to a long log would
    /// get slower with each commit. It asks for the files by name instead, as long as they are just
    /// what it expects: every commit since a checkpoint of one part.
    pub async fn follow(table: &Location, from: Version, seen: Version) -> Result<Self> {
        let pays = table.local_path().is_some() && from.0 >= limits::LISTED_VERSIONS;
        match if pays { Self::by_name(table, from, seen).await? } else { None } {
            Some(listing) => Ok(listing),
            None => Self::read(table, from).await,
        }
    }

    async fn by_name(table: &Location, from: Version, seen: Version) -> Result<Option<Self>> {
        let head = |path: Path| async move {
            match table.store().head(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found.map(Some),
            }
        };
        let (mut last, most) = (seen, from.0.saturating_add(limits::NAMED_VERSIONS));
        while last.0 <= most && head(commit_path(table, last.next())).await?.is_some() {
            last = last.next();
        }
        if last.0 > most {
            return Ok(None);
        }
        // Clean-up starts with the oldest, so if these are there now, it did not cause the gap.
        let commits = from.through(last.next().next()).map(|version| commit_path(table, version));
        let checkpoints = from.through(last).map(|version| checkpoint_path(table, version));

        let mut files = Vec::new();
        let checksums = [last, last.next()].map(|version| checksum_path(table, version));
        for path in commits.chain(checkpoints).chain(checksums) {
            files.extend(head(path).await?);
        }
        let listing = Self::of(files);
        let is_whole = listing.commits.keys().copied().eq(from.through(last))
            && listing.checkpoints.first().is_some_and(|first| first.version == from);
        Ok(is_whole.then_some(listing))
    }

    fn of(files: Vec<ObjectMeta>) -> Self {
        let mut listing = Self::default();
        let mut checkpoints: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for file in files {
            let Some((version, name)) = file.location.filename().and_then(parse_name) else {
                listing.staged_uploads.extend(Some(file).filter(|f| is_staged_upload(&f.location)));
                continue;
            };
            listing.files.push((version, file.location.clone()));
            match name {
                Name::Commit => listing.commits.insert(version, file),
                Name::Checkpoint(layout, part) => {
                    checkpoints.entry((version, layout)).or_default().insert(part, file)
                }
                Name::Checksum => listing.checksums.insert(version, file),
                Name::Compaction(last) => listing.compactions.insert((version, last), file),
            };
        }
        listing.files.sort_unstable();
        for ((version, layout), parts) in checkpoints {
            if !matches!(layout, CheckpointLayout::Parts(count) if count != parts.len()) {
                let parts = parts.into_values().collect();
                listing.checkpoints.push(CheckpointFiles { version, layout, parts });
            }
        }
        listing
    }

    pub fn with_tail(mut self, mut tail: Tail) -> Self {
        tail.retain(|version, _| !self.commits.contains_key(version));
        self.commits.extend(tail.clone());
        Self { tail, ..self }
    }

    pub fn latest(&self) -> Option<Version> {
        let commit = self.commits.keys().next_back().copied();
        commit.max(self.checkpoints.last().map(|checkpoint| checkpoint.version))
    }

    /// The version of a checksum that is newer than every commit.
    pub fn lone_checksum(&self) -> Option<Version> {
        self.checksums.keys().next_back().copied().filter(|last| Some(*last) > self.latest())
    }

    /// The first version that a replay can start from.
    pub fn earliest(&self) -> Version {
        match self.checkpoints.first() {
            Some(checkpoint) if !self.commits.contains_key(&Version(0)) => checkpoint.version,
            _ => Version(0),
        }
    }

    /// The time of each commit file. Clocks differ between writers, so as in Delta each time is
    /// raised to a millisecond after the one before.
    pub fn commit_times(&self) -> Vec<(Version, i64)> {
        let mut previous = i64::MIN;
        let times = self.commits.iter().map(|(version, file)| {
            previous = file.last_modified.timestamp_millis().max(previous.saturating_add(1));
            (*version, previous)
        });
        times.collect()
    }
}
