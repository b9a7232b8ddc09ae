//! The files that COPY INTO has loaded into a table.
//!
//! A load first writes an entry in `_copy_into`, and then commits its rows with a `txn` action whose
//! version is that entry's name. So an entry counts exactly when its rows do, and of two loads that
//! started from one entry only one can commit. A name is the load's number in its upper 32 bits and
//! random below them. An entry lists the earlier ones that it adds to, or else has their files too.

use std::collections::BTreeSet;

use bayou_log::Location;
use bayou_table::Table;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_COPY_ENTRIES;
use crate::streams::contents;
use crate::{Error, ErrorKind, Result};

pub const APP_ID: &str = "bayou.copyInto";
pub const DAMAGED: &str = "COPY_INTO_STATE_DAMAGED";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u64,
    earlier: Vec<i64>,
    files: BTreeSet<String>,
}

pub struct Ledger {
    folder: Location,
    /// The name of the last load, or 0.
    last: i64,
    /// Of the entries that count.
    names: Vec<i64>,
    pub files: BTreeSet<String>,
}

impl Ledger {
    /// One with no files, which takes the place of whatever the table has.
    pub fn empty(table: &Table) -> Self {
        let (folder, last) = (table.log.location().child("_copy_into"), last_load(table));
        Self { folder, last: last.unwrap_or(0), names: Vec::new(), files: BTreeSet::new() }
    }

    pub async fn read(table: &Table) -> Result<Self> {
        let mut this = Self::empty(table);
        let Some(last) = last_load(table) else {
            let expires = table.snapshot.metadata().properties()?.app_version_retention.is_some();
            let names = this.stored().await?;
            if names.iter().any(|name| expires || number(*name) > 1) {
                return Err(this.damaged("the table's log no longer says which loads it has"));
            }
            return Ok(this);
        };
        let Entry { earlier, files, .. } = this.entry(last).await?;
        this.files = files;
        for entry in futures::future::try_join_all(earlier.iter().map(|it| this.entry(*it))).await?
        {
            this.files.extend(entry.files);
        }
        this.names = [earlier, vec![last]].concat();
        Ok(this)
    }

    /// Writes the entry for a load of `files`, and returns the version that its commit must have.
    pub async fn propose(&mut self, mut files: BTreeSet<String>) -> Result<i64> {
        if self.names.len() >= MAX_COPY_ENTRIES {
            self.names.clear();
            files.append(&mut self.files);
        }
        self.last = (number(self.last) + 1) << 32 | i64::from(rand::random::<u32>());
        let entry = Entry { version: VERSION, earlier: self.names.clone(), files };
        let json = serde_json::to_vec(&entry).map_err(|cause| self.damaged(&cause.to_string()))?;
        self.folder.store().put(self.file(self.last).root(), json.into()).await?;
        self.names.push(self.last);
        Ok(self.last)
    }

    /// For after the commit: deletes the entries that were merged, or whose loads have lost.
    pub async fn tidy(&self) -> Result<()> {
        let is_dead = |name: &i64| number(*name) <= number(self.last) && !self.names.contains(name);
        let dead = self.stored().await?.into_iter().filter(is_dead);
        Ok(self.folder.delete(dead.map(|name| self.file(name).root().clone()).collect()).await?)
    }

    async fn stored(&self) -> Result<Vec<i64>> {
        let files = self.folder.list().await?;
        let names = files.iter().filter_map(|file| file.location.filename()?.strip_suffix(".json"));
        Ok(names.filter_map(|name| name.parse().ok()).collect())
    }

    async fn entry(&self, name: i64) -> Result<Entry> {
        let json = contents(&self.file(name)).await?;
        let json = json.ok_or_else(|| self.damaged(&format!("{name}.json is missing")))?;
        match serde_json::from_slice(&json) {
            Ok(entry @ Entry { version: VERSION, .. }) => Ok(entry),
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
        Error::new(ErrorKind::Corrupt, DAMAGED, message)
    }
}

pub fn last_load(table: &Table) -> Option<i64> {
    table.snapshot.app_version(APP_ID)
}

fn number(name: i64) -> i64 {
    name >> 32
}
