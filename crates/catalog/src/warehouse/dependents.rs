//! The tables in the catalog that need files in another's folder: those that lie inside it, and its
//! shallow clones. Nothing records a clone, so finding them takes a look at each table's log.

use std::collections::HashSet;

use bayou_storage::Location;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::WarehouseCatalog;
use super::contents::{Contents, Storage, StoredEntry};
use crate::key::Key;
use crate::limits::LOGS_READ_AT_ONCE;
use crate::{Error, ErrorKind, Result};

struct Listed {
    key: Key,
    location: Location,
    is_delta: bool,
}

pub struct Dependents<'a> {
    warehouse: &'a WarehouseCatalog,
    tables: Vec<Listed>,
}

impl<'a> Dependents<'a> {
    /// Looks among the tables that `counts` accepts.
    pub fn among(
        warehouse: &'a WarehouseCatalog,
        catalog: &Contents,
        counts: impl Fn(&Key) -> bool,
    ) -> Result<Self> {
        let mut tables = Vec::new();
        for (database, contents) in &catalog.databases {
            for (name, entry) in &contents.entries {
                let key = Key::in_warehouse(database, name);
                let StoredEntry::Table(table) = entry else { continue };
                let location = match &table.location {
                    _ if !counts(&key) => continue,
                    Some(location) => warehouse.location.locate(location)?,
                    None => catalog.managed_location(&key, &warehouse.location)?,
                };
                tables.push(Listed { key, location, is_delta: table.storage == Storage::Delta });
            }
        }
        Ok(Self { warehouse, tables })
    }

    /// Fails if deleting or moving `folders` would break one of the tables.
    pub async fn check_none(&self, folders: &[Location]) -> Result<()> {
        let places: Vec<_> = folders.iter().map(|it| it.real_place() + "/").collect();
        let is_inside = |table: &&Listed| {
            let own = table.location.real_place() + "/";
            places.iter().any(|place| own.starts_with(place))
        };
        let problem = match self.tables.iter().find(is_inside) {
            Some(Listed { key, .. }) => format!("{key} lies among them. Move or drop it first"),
            None => match self.clones(folders).await?.first() {
                Some((key, _)) => format!(
                    "the shallow clone {key} reads them. Drop it first, or replace it with a DEEP CLONE"
                ),
                None => return Ok(()),
            },
        };
        Err(Error::invalid(IN_USE, format!("The table's files cannot be deleted: {problem}.")))
    }

    async fn clones(&self, folders: &[Location]) -> Result<Vec<(&Key, HashSet<Path>)>> {
        // A table in a bucket cannot list local files.
        let is_local = |location: &Location| location.local_path().is_some();
        let may_borrow = |table: &&Listed| {
            table.is_delta && (is_local(&table.location) || !folders.iter().all(is_local))
        };
        let looks =
            self.tables.iter().filter(may_borrow).map(|table| self.borrowed(table, folders));
        let looks = stream::iter(looks.collect::<Vec<_>>()).buffered(LOGS_READ_AT_ONCE).boxed();
        let mut clones: Vec<_> = looks.try_collect().await?;
        clones.retain(|(_, files)| !files.is_empty());
        Ok(clones)
    }

    async fn borrowed<'t>(
        &self,
        table: &'t Listed,
        folders: &[Location],
    ) -> Result<(&'t Key, HashSet<Path>)> {
        let look = async {
            let snapshot = self.warehouse.logs.get(&table.location).snapshot().await?;
            bayou_table::borrowed_files(&snapshot, folders).await
        };
        match Box::pin(look).await {
            Ok(files) => Ok((&table.key, files)),
            Err(error) if error.kind == ErrorKind::Storage => {
                let (key, cause) = (&table.key, &error.message);
                let message = format!("Cannot tell whether {key} is a clone of the table: {cause}");
                Err(error.with_message(message))
            }
            // A table that is gone or cannot be read has nothing to lose.
            Err(_) => Ok((&table.key, HashSet::new())),
        }
    }
}

impl WarehouseCatalog {
    /// The files in a table's `folder` that its shallow clones need.
    pub async fn lent_files(&self, folder: &Location) -> Result<HashSet<Path>> {
        let tables = Dependents::among(self, self.contents().await?, |_| true)?;
        let clones = tables.clones(std::slice::from_ref(folder)).await?;
        Ok(clones.into_iter().flat_map(|(_, files)| files).collect())
    }

    /// Fails if deleting the `folder` of the table `key` would break another table.
    pub async fn check_unneeded(&self, key: &Key, folder: &Location) -> Result<()> {
        let others = Dependents::among(self, self.contents().await?, |it| it != key)?;
        others.check_none(std::slice::from_ref(folder)).await
    }

    /// Fails if a table lies below a folder of plain files that is about to be overwritten.
    pub async fn check_no_table_in(&self, folder: &Location) -> Result<()> {
        let (tables, place) = (
            Dependents::among(self, self.contents().await?, |_| true)?.tables,
            folder.real_place() + "/",
        );
        let inner = tables.iter().find(|table| table.location.real_place().starts_with(&place));
        let Some(Listed { key, .. }) = inner else { return Ok(()) };
        let message = format!("{folder} cannot be overwritten: {key} lies in it. Drop it first.");
        Err(Error::invalid(IN_USE, message))
    }
}

pub const IN_USE: &str = "TABLE_FILES_IN_USE";
