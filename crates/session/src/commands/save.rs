//! `DataFrameWriter.save` and `saveAsTable`.
//!
//! Saving to a name is CREATE TABLE AS SELECT if the name is new, and INSERT if it appends. What
//! SQL cannot say is an overwrite that may change the columns, and a write to a bare path.

use bayou_catalog::{CATALOG_NAME, Entry, Key, OCCUPIED, already_exists, checked_name};
use bayou_sources::delta::delta_only;
use bayou_sources::files::FileSource;
use bayou_sources::{Origin, SourceTable};
use bayou_spark::plan::{
    CreateMode, CreateTable, Insert, InsertColumns, InsertMode, Save, SaveMode,
};
use bayou_storage::Location;
use bayou_table::TableDefinition;
use bayou_types::{Name, same_names};

use super::create::{self, split_location};
use super::write;
use crate::lookup::{Object, format_and_path};
use crate::scope::Scope;
use crate::{Error, Result};

pub async fn save(scope: &Scope<'_>, save: &Save) -> Result<()> {
    let existing = match &save.table {
        Some(name) => {
            existing_table(scope, name, save).await?.map(|it| it.with_options(&save.options))
        }
        None => None,
    };
    let source =
        scope.source(save.format.as_deref().or(existing.as_ref().map(|it| it.source.name())))?;
    let (location, options) = split_location(scope, None, &save.options)?;
    let given = SourceTable::at(source, location);
    if is_folder(&given) && !save.clustered_by.is_empty() {
        return Err(delta_only("clusterBy"));
    }
    let save = &Save { options: given.source.own_options(&options), ..save.clone() };
    let request = Request { scope, save, given };
    match (&save.table, existing) {
        (None, _) => request.to_path().await,
        (Some(name), None) => request.to_new_table(name).await,
        (Some(_), Some(table)) => match save.mode {
            SaveMode::Ignore => Ok(()),
            SaveMode::ErrorIfExists => Err(already_exists(table.name.quoted())),
            SaveMode::Append => request.append(&table).await,
            SaveMode::Overwrite => request.overwrite(&table).await,
        },
    }
}

fn is_folder(table: &SourceTable) -> bool {
    FileSource::of(&*table.source).is_some()
}

/// A temporary view of the same name does not count, as in Spark.
async fn existing_table(
    scope: &Scope<'_>,
    name: &Name,
    save: &Save,
) -> Result<Option<SourceTable>> {
    if format_and_path(name).is_some_and(|(_, path)| path.contains('/')) {
        let table = scope.table(name, "saveAsTable").await?.with_options(&save.options);
        return Ok(table.log(scope.cx())?.exists().await?.then_some(table));
    }
    let key = scope.key(name)?;
    match scope.listed(&key).await? {
        Some(Object::Table(table)) => Ok(Some(table)),
        Some(Object::View(_)) if save.mode != SaveMode::Ignore => {
            Err(already_exists(format_args!("The view {key}")))
        }
        _ => Ok(None),
    }
}

/// The request, with `path` taken out of its options.
struct Request<'a> {
    scope: &'a Scope<'a>,
    save: &'a Save,
    /// Its format, and its path if it gives one.
    given: SourceTable,
}

impl Request<'_> {
    async fn to_path(&self) -> Result<()> {
        if self.given.location.is_none() && self.given.source.needs_path() {
            let message = "save needs a path. Give it one, or use saveAsTable.";
            return Err(Error::invalid("DELTA_PATH_NOT_SPECIFIED", message));
        }
        self.store(&self.given).await.map(drop)
    }

    async fn to_new_table(&self, name: &Name) -> Result<()> {
        let (scope, given) = (self.scope, &self.given);
        let takes_over = given.location.is_some()
            && match self.save.mode {
                SaveMode::Overwrite if given.is_delta() => given.log(scope.cx())?.exists().await?,
                SaveMode::Overwrite | SaveMode::Append => is_folder(given),
                SaveMode::Ignore | SaveMode::ErrorIfExists => false,
            };
        if !takes_over {
            return self.create(name).await;
        }
        let key = scope.key(name)?;
        checked_name(&key.name)?;
        scope.catalog(&key.catalog)?.database(&key.database).await?;
        self.enter(&key, create::entry(given, self.store(given).await?)).await
    }

    async fn create(&self, name: &Name) -> Result<()> {
        let create = CreateTable {
            name: name.clone(),
            mode: match self.save.mode {
                SaveMode::Ignore => CreateMode::IfNotExists,
                SaveMode::Overwrite if self.given.is_delta() => CreateMode::OrReplace,
                _ => CreateMode::Create,
            },
            format: Some(self.given.definition.format.clone()),
            location: self.given.location.as_ref().map(Location::to_string),
            options: self.save.options.clone(),
            hints: self.save.hints.clone(),
            partitioned_by: self.save.partitioned_by.clone(),
            clustered_by: self.save.clustered_by.clone(),
            query: Some(self.save.source.clone()),
            ..CreateTable::default()
        };
        create::table(self.scope, &create).await.map(drop)
    }

    async fn append(&self, table: &SourceTable) -> Result<()> {
        self.check_is(table)?;
        self.check_layout(table).await?;
        let insert = Insert {
            table: table.name.clone(),
            options: self.save.options.clone(),
            hints: self.save.hints.clone(),
            mode: InsertMode::Append,
            partition: Vec::new(),
            columns: InsertColumns::ByNameThroughout,
            source: self.save.source.clone(),
        };
        write::insert(self.scope, &insert).await
    }

    /// A folder of files is defined anew, perhaps in another place or format. Any other table keeps
    /// both.
    async fn overwrite(&self, table: &SourceTable) -> Result<()> {
        if !table.is_listed() || !is_folder(table) || !is_folder(&self.given) {
            self.check_is(table)?;
            return self.store(table).await.map(drop);
        }
        let (key, catalog) = (self.scope.key(&table.name)?, &self.scope.warehouse.catalog);
        if key.catalog != CATALOG_NAME {
            return Err(Error::refused(
                &format!("Defining {key} anew"),
                "Use INSERT OVERWRITE, or drop it",
            ));
        }
        let (is_managed, given) = (table.origin == Origin::Managed, self.given.location.as_ref());
        let managed = catalog.managed_location(&key).await?;
        if !is_managed && given.is_none() && !managed.list().await?.is_empty() {
            let message = format!("{managed} holds files. Delete them, or give the option path.");
            return Err(Error::invalid(OCCUPIED, message));
        }
        let location = given.unwrap_or(&managed);
        let leaves_folder = is_managed && !location.root().prefix_matches(managed.root());
        if leaves_folder {
            catalog.check_unneeded(&key, &managed).await?;
        }
        // Only where the catalog already has the table are the files that are there its own.
        let stays = table.location.as_ref().is_some_and(|old| old.is_same_place(location));
        let origin = if stays { table.origin } else { Origin::Path };
        let mut new =
            SourceTable { origin, location: Some(location.clone()), ..self.given.clone() };
        let definition = self.store(&new).await?;
        new.origin = if given.is_some() { Origin::External } else { Origin::Managed };
        self.enter(&key, create::entry(&new, definition)).await?;
        if leaves_folder {
            catalog.erase(&managed).await?;
        }
        Ok(())
    }

    /// Checks that the request's format and path are the table's.
    fn check_is(&self, table: &SourceTable) -> Result<()> {
        let (found, given) = (table.source.name(), self.given.source.name());
        if found == given {
            return create::check_location(self.given.location.as_ref(), table);
        }
        let name = table.name.quoted();
        let message = format!("{name} is a {found} table, not {given}. Use {found}, or drop it.");
        Err(Error::invalid("DELTA_TABLE_FORMAT_MISMATCH", message))
    }

    async fn check_layout(&self, table: &SourceTable) -> Result<()> {
        let (given, found) = (&self.save.partitioned_by, &table.definition.partition_columns);
        if table.is_delta() {
            let snapshot = table.delta(self.scope.cx()).await?.snapshot;
            return bayou_table::check_layout(
                &snapshot,
                given,
                &Name::paths(&self.save.clustered_by),
            );
        }
        if given.is_empty() || same_names(given, found) {
            return Ok(());
        }
        let (name, found) = (table.name.quoted(), found.join(", "));
        let message = format!("{name} is partitioned by [{found}]. Leave partitionBy out.");
        Err(Error::invalid("PARTITION_COLUMNS_MISMATCH", message))
    }

    async fn enter(&self, key: &Key, new: Entry) -> Result<()> {
        self.scope.catalog(&key.catalog)?.update(key, &|_| Ok(Some(new.clone()))).await.map(drop)
    }

    async fn store(&self, table: &SourceTable) -> Result<TableDefinition> {
        let write = table.source.save(table, self.save, self.scope.cx());
        self.scope.making(table, self.save.mode == SaveMode::Overwrite, write).await
    }
}
