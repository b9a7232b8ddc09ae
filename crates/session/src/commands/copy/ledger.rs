//! The files that COPY INTO has loaded into a table.
//!
//! A load first writes an entry in `_copy_into`, and then commits its rows with a `txn` action whose
//! version is that entry's name. So an entry counts exactly when its rows do, and of two loads that
//! started from one entry only one can commit. A name is the load's number in its upper 32 bits and
//! random below them. An entry lists the earlier ones that it adds to, or else has their loads too.
//!
//! RESTORE takes the `txn` back to an earlier name, and REPLACE to a negative one.

use std::collections::{BTreeMap, HashMap};

use bayou_sources::files::intake::{Record, Stamp, real_name};
use bayou_storage::Location;
use bayou_table::Table;
use futures::future::try_join_all;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_COPY_ENTRIES;
use crate::{Error, Result};

pub const APP_ID: &str = "bayou.copyInto";
pub const DAMAGED: &str = "COPY_INTO_STATE_DAMAGED";
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u64,
    earlier: Vec<i64>,
    #[serde(default)]
    loads: Vec<Load>,
    /// In version 1, in place of `loads`.
    #[serde(default, skip_serializing)]
    files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Load {
    name: i64,
    files: BTreeMap<String, Option<Stamp>>,
}

pub struct Ledger {
    folder: Location,
    /// The name of the last load, or 0.
    last: i64,
    /// Of the entries that count. None if those have been merged away.
    names: Vec<i64>,
    /// Oldest first.
    loads: Vec<Load>,
}

/// The last stamp of each file.
pub struct Loaded<'a>(HashMap<&'a str, Option<&'a Stamp>>);

impl Record for Loaded<'_> {
    fn stamp_of(&self, name: &str) -> Result<Option<Option<Stamp>>> {
        Ok(self.0.get(name).map(|stamp| stamp.cloned()))
    }
}

impl Ledger {
    /// One with no files, which takes the place of whatever the table has.
    pub fn empty(table: &Table) -> Self {
        let (folder, last) = (table.log.location().child("_copy_into"), last_load(table));
        Self { folder, last: last.unwrap_or(0).max(0), names: Vec::new(), loads: Vec::new() }
    }

    pub async fn read(table: &Table) -> Result<Self> {
        let mut this = Self::empty(table);
        match last_load(table) {
            Some(..=0) => {}
            Some(_) => match this.chain().await {
                Ok(chain) => (this.names, this.loads) = chain,
                Err(error) if error.class == DAMAGED => {
                    this.loads = this.merged().await?.ok_or(error)?
                }
                Err(error) => return Err(error),
            },
            None => {
                let expires =
                    table.snapshot.metadata().properties()?.app_version_retention.is_some();
                if this.stored().await?.iter().any(|name| expires || number(*name) > 1) {
                    return Err(this.damaged("the table's log no longer says which loads it has"));
                }
            }
        }
        Ok(this)
    }

    async fn chain(&self) -> Result<(Vec<i64>, Vec<Load>)> {
        let last = self.entry(self.last).await?;
        let earlier = try_join_all(last.earlier.iter().map(|name| self.entry(*name))).await?;
        let names = [last.earlier.as_slice(), &[self.last]].concat();
        Ok((names, earlier.into_iter().chain([last]).flat_map(|entry| entry.loads).collect()))
    }

    /// The loads up to the last, from a later entry that they were merged into before a RESTORE.
    async fn merged(&self) -> Result<Option<Vec<Load>>> {
        for name in self.stored().await?.into_iter().filter(|name| *name > self.last) {
            let mut loads = self.entry(name).await?.loads;
            if let Some(at) = loads.iter().position(|load| load.name == self.last) {
                loads.truncate(at + 1);
                return Ok(Some(loads));
            }
        }
        Ok(None)
    }

    pub fn loaded(&self) -> Loaded<'_> {
        let files = self.loads.iter().flat_map(|load| &load.files);
        Loaded(files.map(|(name, stamp)| (name.as_str(), stamp.as_ref())).collect())
    }

    /// Writes the entry for a load of `files`, and returns the version that its commit must have.
    pub async fn propose(&mut self, files: Vec<(String, Stamp)>) -> Result<i64> {
        let mut loads = Vec::new();
        if !(1..MAX_COPY_ENTRIES).contains(&self.names.len()) {
            self.names.clear();
            loads = std::mem::take(&mut self.loads);
        }
        self.last = (number(self.last) + 1) << 32 | i64::from(rand::random::<u32>());
        let files = files.into_iter().map(|(name, stamp)| (name, Some(stamp))).collect();
        loads.push(Load { name: self.last, files });
        let entry =
            Entry { version: VERSION, earlier: self.names.clone(), loads, files: Vec::new() };
        let json = serde_json::to_vec(&entry).map_err(|cause| self.damaged(&cause.to_string()))?;
        self.folder.store().put(self.file(self.last).root(), json.into()).await?;
        self.names.push(self.last);
        Ok(self.last)
    }

    /// For after the commit: deletes the entries that were merged, or whose loads have lost.
    pub async fn tidy(&self) -> Result<()> {
        let is_dead = |name: &i64| number(*name) <= number(self.last) && !self.names.contains(name);
        let dead = self.stored().await?.into_iter().filter(is_dead);
        self.folder.delete(dead.map(|name| self.file(name).root().clone()).collect()).await
    }

    async fn stored(&self) -> Result<Vec<i64>> {
        let files = self.folder.list().await?;
        let names = files.iter().filter_map(|file| file.location.filename()?.strip_suffix(".json"));
        Ok(names.filter_map(|name| name.parse().ok()).collect())
    }

    async fn entry(&self, name: i64) -> Result<Entry> {
        let json = self.file(name).contents().await?;
        let json = json.ok_or_else(|| self.damaged(&format!("{name}.json is missing")))?;
        match serde_json::from_slice(&json) {
            Ok(entry @ Entry { version: VERSION, .. }) => Ok(entry),
            Ok(mut entry @ Entry { version: 1, .. }) => {
                let names = entry.files.drain(..).flat_map(|path| [real_name(&path), path]);
                entry.loads = vec![Load { name, files: names.map(|it| (it, None)).collect() }];
                Ok(entry)
            }
            Ok(Entry { version, .. }) => {
                let message =
                    format!("{} has format version {version}. Upgrade bayou.", self.folder);
                Err(Error::unsupported("UNSUPPORTED_FEATURE", message))
            }
            Err(cause) => Err(self.damaged(&format!("{name}.json cannot be read: {cause}"))),
        }
    }

    fn file(&self, name: i64) -> Location {
        self.folder.child(&format!("{name}.json"))
    }

    fn damaged(&self, cause: &str) -> Error {
        let message = format!(
            "The record of loaded files at {} cannot be used: {cause}. Restore it, or begin a new \
             one with COPY_OPTIONS ('force' = 'true'), which loads every file.",
            self.folder
        );
        Error::corrupt(DAMAGED, message)
    }
}

pub fn last_load(table: &Table) -> Option<i64> {
    table.snapshot.app_version(APP_ID)
}

fn number(name: i64) -> i64 {
    name >> 32
}
