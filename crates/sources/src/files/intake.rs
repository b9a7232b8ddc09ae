//! Which files of a landing folder are new, for COPY INTO and for streams.
//!
//! A file is known by its real path, whichever links lead to it. Its stamp shows whether it is still
//! what was read under that path.

use std::collections::{HashMap, HashSet};

use bayou_spark::options::OptionSet;
use bayou_storage::{Location, shown};
use bayou_table::READ_BYTES;
use bayou_table::folder::FolderFile;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    /// The store's own. None for a file whose first record had no stamp.
    tag: Option<String>,
    /// The CRC-32 of a local file, whose tag also changes when it is only touched or copied.
    digest: Option<u32>,
}

impl Stamp {
    pub async fn of(folder: &Location, file: &ObjectMeta) -> Result<Self> {
        let mut digest = None;
        if folder.local_path().is_some() {
            let mut hasher = crc32fast::Hasher::new();
            for start in (0..file.size).step_by(READ_BYTES) {
                let end = file.size.min(start + READ_BYTES as u64);
                hasher.update(&folder.store().get_range(&file.location, start..end).await?);
            }
            digest = Some(hasher.finalize());
        }
        Ok(Self { size: file.size, tag: file.e_tag.clone(), digest })
    }

    async fn fits(&self, folder: &Location, file: &ObjectMeta) -> Result<bool> {
        Ok(self.size == file.size
            && (self.tag.is_none()
                || self.tag == file.e_tag
                || self.digest.is_some() && self.digest == Self::of(folder, file).await?.digest))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnChange {
    Fail,
    Skip,
    Load,
}

impl OnChange {
    pub fn take(options: &mut OptionSet) -> Result<Option<Self>> {
        let choices = [("fail", Self::Fail), ("skip", Self::Skip), ("load", Self::Load)];
        options.choice("changedFiles", &choices)
    }
}

/// What has been read.
pub trait Record: Sync {
    /// `Some(None)` for a file that was recorded without a stamp.
    fn stamp_of(&self, name: &str) -> Result<Option<Option<Stamp>>>;
}

#[derive(Default)]
pub struct Arrivals {
    /// The files to read, each with the name to record it under.
    pub new: Vec<(String, FolderFile)>,
    /// Stamps for files that were recorded without one.
    pub stamped: Vec<(String, Stamp)>,
}

pub struct Intake {
    on_change: OnChange,
    is_by_name: bool,
    /// The tags of the files that the last look found to be old.
    old: HashMap<Path, Option<String>>,
}

impl Intake {
    /// With `is_by_name`, a file is known by its name alone.
    pub fn new(on_change: OnChange, is_by_name: bool) -> Self {
        Self { on_change, is_by_name, old: HashMap::new() }
    }

    pub fn name(&self, folder: &Location, file: &Path) -> String {
        match file.filename().filter(|_| self.is_by_name) {
            Some(name) => name.to_owned(),
            None if folder.local_path().is_some() => real_name(&shown(file)),
            None => shown(file),
        }
    }

    pub async fn arrivals(
        &mut self,
        folder: &Location,
        files: Vec<&FolderFile>,
        record: &impl Record,
    ) -> Result<Arrivals> {
        let (mut before, mut names) = (std::mem::take(&mut self.old), HashSet::new());
        let mut arrivals = Arrivals::default();
        for file in files {
            let meta = &file.meta;
            if before.remove(&meta.location).as_ref() != Some(&meta.e_tag) {
                let name = self.name(folder, &meta.location);
                let is_new = match record.stamp_of(&name)? {
                    Some(Some(stamp)) => self.is_read_again(&stamp, folder, meta).await?,
                    // The first format has the path as it was listed, and no stamp.
                    None if !matches!(record.stamp_of(&shown(&meta.location))?, Some(None)) => true,
                    _ => {
                        let stamp = Stamp { size: meta.size, tag: None, digest: None };
                        arrivals.stamped.push((name.clone(), stamp));
                        false
                    }
                };
                if is_new {
                    arrivals.new.extend(names.insert(name.clone()).then(|| (name, file.clone())));
                    continue;
                }
            }
            self.old.insert(meta.location.clone(), meta.e_tag.clone());
        }
        Ok(arrivals)
    }

    async fn is_read_again(
        &self,
        stamp: &Stamp,
        folder: &Location,
        file: &ObjectMeta,
    ) -> Result<bool> {
        if self.on_change == OnChange::Skip || stamp.fits(folder, file).await? {
            return Ok(false);
        }
        if self.on_change == OnChange::Load {
            return Ok(true);
        }
        let message = format!(
            "{} has changed since it was loaded. Give each new file a new name, or set the option \
             changedFiles to 'load' (adds all of its rows) or 'skip'.",
            shown(&file.location)
        );
        Err(Error::invalid("SOURCE_FILE_CHANGED", message))
    }
}

/// A local file's path without links, if it is there.
pub fn real_name(path: &str) -> String {
    std::fs::canonicalize(path).map_or_else(|_| path.to_owned(), |real| real.display().to_string())
}
