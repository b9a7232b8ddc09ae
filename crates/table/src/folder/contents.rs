//! Whose the files below a folder are. Bayou deletes only those that it can show to be a table's.

use std::collections::{HashMap, HashSet};

use bayou_storage::Location;
use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use object_store::path::Path;
use uuid::Uuid;

use crate::Result;

pub const DELTA_LOG: &str = "_delta_log";
/// Spark leaves this in a folder of plain files that it has finished writing. Scripts wait for it.
pub const SUCCESS: &str = "_SUCCESS";

/// What a stream's checkpoint holds, ours or Spark's.
const CHECKPOINT_PARTS: [&str; 9] =
    ["commits", "lease", "lock", "metadata", "offsets", "prepared", "sink", "sources", "state"];
/// How the names start under which Delta, Spark and bayou keep what is not a table's rows.
const BOOKKEEPING: [&str; 8] = [
    DELTA_LOG,
    SUCCESS,
    "_bayou.",
    "_change_data",
    "_copy_into",
    "_spark_metadata",
    "_symlink_format_manifest",
    "_temporary",
];
const TEXT_EXTENSIONS: [&str; 7] = ["csv", "json", "jsonl", "ndjson", "text", "tsv", "txt"];

pub struct Entry {
    pub meta: ObjectMeta,
    /// The folders on the way down to the file.
    pub folders: Vec<String>,
    pub name: String,
}

/// Folders are known by the names on the way down to them.
#[derive(Default)]
pub struct Contents {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    delta_tables: HashSet<Vec<String>>,
    checkpoints: HashSet<Vec<String>>,
    /// When each data set of plain files was finished.
    data_sets: HashMap<Vec<String>, DateTime<Utc>>,
}

impl Contents {
    pub async fn of(location: &Location) -> Result<Self> {
        let mut this = Self::default();
        for meta in location.list().await? {
            let mut folders = parts(location, &meta.location);
            let Some(name) = folders.pop() else { continue };
            if let Some(depth) = folders.iter().position(|folder| folder == DELTA_LOG) {
                this.delta_tables.insert(folders[..depth].to_vec());
            }
            match (folders.split_last(), name.as_str()) {
                (_, SUCCESS) => drop(this.data_sets.insert(folders.clone(), meta.last_modified)),
                (_, "lock" | "lease") => drop(this.checkpoints.insert(folders.clone())),
                (Some((last, above)), batch)
                    if last == "offsets" && batch.parse::<u64>().is_ok() =>
                {
                    this.checkpoints.insert(above.to_vec());
                }
                _ => {}
            }
            this.entries.push(Entry { meta, folders, name });
        }
        Ok(this)
    }

    pub fn is_delta_table(&self) -> bool {
        self.delta_tables.contains([].as_slice())
    }

    /// Whether the file belongs to a Delta table that lies further down.
    pub fn is_in_inner_table(&self, entry: &Entry) -> bool {
        entry.ancestors().skip(1).any(|folder| self.delta_tables.contains(folder))
    }

    pub fn is_in_checkpoint(&self, entry: &Entry) -> bool {
        entry.ancestors().zip(entry.parts()).any(|(folder, next)| {
            CHECKPOINT_PARTS.contains(&next) && self.checkpoints.contains(folder)
        })
    }

    /// Whether the file was there when a plain data set around it was finished.
    pub fn is_in_data_set(&self, entry: &Entry) -> bool {
        let mut finished = entry.ancestors().filter_map(|folder| self.data_sets.get(folder));
        finished.any(|time| entry.meta.last_modified <= *time)
    }

    /// Whether the file goes with the managed table that has this folder.
    fn is_managed(&self, entry: &Entry) -> bool {
        let is_bookkeeping = entry
            .parts()
            .any(|part| BOOKKEEPING.iter().any(|it| part.starts_with(it)))
            || entry.name.starts_with('.')
                && [".bayou-", ".crc", ".DS_Store"].iter().any(|mark| entry.name.contains(mark));
        let is_data = match self.is_delta_table() {
            true if entry.is_in_subfolder() => {
                entry.is_named_by_delta() && !self.is_in_data_set(entry)
            }
            true => entry.is_named_by_delta() || is_parquet(&entry.name),
            false => !entry.is_in_subfolder() && is_data_file(&entry.name),
        };
        (is_bookkeeping || is_data || self.is_in_checkpoint(entry))
            && !self.is_in_inner_table(entry)
    }
}

/// The files in a managed table's folder: those that go when it is dropped, and the others.
pub async fn managed_files(location: &Location) -> Result<(Vec<Path>, Vec<Path>)> {
    let contents = Contents::of(location).await?;
    let (own, others): (Vec<_>, _) =
        contents.entries.iter().partition(|it| contents.is_managed(it));
    let paths = |entries: Vec<&Entry>| entries.iter().map(|it| it.meta.location.clone()).collect();
    Ok((paths(own), paths(others)))
}

impl Entry {
    /// From the listed folder down to the file's own.
    pub fn ancestors(&self) -> impl Iterator<Item = &[String]> {
        (0..=self.folders.len()).filter_map(|depth| self.folders.get(..depth))
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().chain([&self.name]).map(String::as_str)
    }

    /// Whether readers of plain files see it.
    pub fn is_visible(&self) -> bool {
        self.meta.size > 0 && !self.parts().any(is_hidden)
    }

    fn is_in_subfolder(&self) -> bool {
        !self.folders.iter().all(|folder| is_partition(folder))
    }

    /// Every Delta writer puts a UUID in the names of its data files and deletion vectors.
    pub fn is_named_by_delta(&self) -> bool {
        let is_vector = self.name.starts_with("deletion_vector_") && self.name.ends_with(".bin");
        (is_vector || self.name.ends_with(".parquet")) && has_uuid(&self.name)
    }
}

/// The names on the way from `location` down to `path`.
pub fn parts(location: &Location, path: &Path) -> Vec<String> {
    let parts = path.prefix_match(location.root()).into_iter().flatten();
    parts.map(|part| part.as_ref().to_owned()).collect()
}

pub fn is_partition(folder: &str) -> bool {
    folder.contains('=')
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !is_partition(name))
}

fn has_uuid(name: &str) -> bool {
    let is_uuid =
        |length| name.as_bytes().windows(length).any(|it| Uuid::try_parse_ascii(it).is_ok());
    is_uuid(uuid::fmt::Hyphenated::LENGTH) || is_uuid(uuid::fmt::Simple::LENGTH)
}

/// Hive's files have a number and no extension.
fn is_parquet(name: &str) -> bool {
    match name.rsplit_once('.') {
        Some((_, extension)) => ["parquet", "parq"].contains(&extension),
        None => name.trim_start_matches("part-").starts_with(|first: char| first.is_ascii_digit()),
    }
}

pub fn is_data_file(name: &str) -> bool {
    let name = name.to_lowercase();
    let name = name.trim_end_matches(".gz");
    is_parquet(name) || name.rsplit_once('.').is_some_and(|(_, it)| TEXT_EXTENSIONS.contains(&it))
}

/// Whether a program has named it as one file of a data set, and no person has.
pub fn is_part_file(name: &str) -> bool {
    let number = name.strip_prefix("part-").or(name.strip_prefix("part."));
    let is_numbered = number.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()));
    is_data_file(name) && (is_numbered || is_parquet(name) && has_uuid(name))
}

/// Whether `location` is a partition of a Delta table further up.
pub async fn is_delta_partition(location: &Location) -> Result<bool> {
    let mut folder = location.clone();
    while folder.root().filename().is_some_and(is_partition)
        && let Some(parent) = folder.parent()
    {
        if !parent.child(DELTA_LOG).is_absent().await? {
            return Ok(true);
        }
        folder = parent;
    }
    Ok(false)
}
