//! `DataFrameWriter.save` and `saveAsTable`.
//!
//! Saving to a name is CREATE TABLE AS SELECT if the name is new, and INSERT if it appends. What
//! SQL cannot say is an overwrite that may change the columns, and a write to a bare path.

use std::collections::BTreeMap;

use bayou_log::properties::canonical_name;
use bayou_spark::plan::{
    CreateMode, CreateTable, Insert, InsertColumns, InsertMode, Properties, Save, SaveMode,
};
use bayou_storage::Location;
use bayou_table::folder::{Folder, FolderTable};
use bayou_types::{Name, same_name, schema};
use futures::TryFutureExt;

use super::create::{self, already_exists, columns_of, split_location};
use super::dependents::{Dependents, check_no_table_in};
use super::write_options::WriteOptions;
use super::{alter, delta_only, write};
use crate::catalog::{Contents, Entry, Files, Key, Storage, TableEntry, checked_name};
use crate::formats::FileFormat;
use crate::lookup::{Object, format_and_path};
use crate::scope::Scope;
use crate::settings::DEFAULT_FORMAT;
use crate::source::{Origin, Source, layout};
use crate::{Error, ErrorKind, Result};

/// The request, with its format settled and `path` taken out of its options.
struct Request<'a> {
    scope: &'a Scope<'a>,
    save: &'a Save,
    storage: Storage,
    location: Option<Location>,
    options: Properties,
}

pub async fn save(scope: &Scope<'_>, save: &Save) -> Result<()> {
    if save.format.as_ref().is_some_and(|it| same_name(it, "noop")) && save.table.is_none() {
        return scope.session.query(&save.source).await?.discard().await;
    }
    let existing = match &save.table {
        Some(name) => {
            existing_table(scope, name, save).await?.map(|t| t.with_options(&save.options))
        }
        None => None,
    };
    let format = (save.format.clone())
        .or_else(|| Some(existing.as_ref()?.storage.format_name().to_owned()))
        .or_else(|| scope.state.settings.get(DEFAULT_FORMAT));
    let storage = Storage::of_format(&format.unwrap_or_default())?;
    let (location, mut options) = split_location(scope, None, &save.options)?;
    if let Storage::Files(files) = &storage {
        if !save.clustered_by.is_empty() {
            return Err(delta_only("clusterBy"));
        }
        options = files.format.without_foreign(&options);
    }
    let request = Request { scope, save, storage, location, options };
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

/// A temporary view of the same name does not count, as in Spark.
async fn existing_table(scope: &Scope<'_>, name: &Name, save: &Save) -> Result<Option<Source>> {
    if format_and_path(name).is_some_and(|(_, path)| path.contains('/')) {
        let table = scope.table(name, "saveAsTable").await?.with_options(&save.options);
        return Ok(scope.warehouse.log(&table.location).exists().await?.then_some(table));
    }
    let key = scope.key(name)?;
    let Some(entry) = scope.catalog().await?.entry(&key) else { return Ok(None) };
    match scope.listed(key.clone(), entry).await? {
        Object::Table(table) => Ok(Some(table)),
        Object::View(_) if save.mode == SaveMode::Ignore => Ok(None),
        Object::View(_) => Err(already_exists(format_args!("The view {key}"))),
    }
}

impl Request<'_> {
    async fn to_path(&self) -> Result<()> {
        let location = self.location.clone().ok_or_else(|| {
            let message = "save needs a path. Give it one, or use saveAsTable.";
            Error::invalid("DELTA_PATH_NOT_SPECIFIED", message)
        })?;
        let storage = self.storage.clone();
        let target = Source { name: Name::default(), origin: Origin::Path, location, storage };
        let was_absent = target.lacks_local_folder();
        let exists = || target.location.is_absent().map_ok(|is_absent| !is_absent);
        let outcome = match (&self.storage, self.save.mode) {
            (Storage::Delta, _) => self.store_delta(&target.location, None).await,
            (Storage::Files(_), SaveMode::Ignore) if exists().await? => Ok(()),
            (Storage::Files(_), SaveMode::ErrorIfExists) if exists().await? => Err(Error::invalid(
                "PATH_ALREADY_EXISTS",
                format!("{} exists. Use mode(\"append\") or mode(\"overwrite\").", target.location),
            )),
            (Storage::Files(files), _) => {
                self.store_files(&target.location, files, false).await.map(drop)
            }
        };
        // An empty folder left behind would make the next attempt fail.
        if was_absent && outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Conflict) {
            self.scope.cleanups.settled().await;
            let _ = target.location.prune().await;
        }
        outcome
    }

    async fn to_new_table(&self, name: &Name) -> Result<()> {
        let (scope, mode) = (self.scope, self.save.mode);
        let Some(location) = &self.location else { return self.create(name).await };
        let takes_over = match &self.storage {
            Storage::Delta => {
                mode == SaveMode::Overwrite && scope.warehouse.log(location).exists().await?
            }
            Storage::Files(_) => matches!(mode, SaveMode::Append | SaveMode::Overwrite),
        };
        if !takes_over {
            return self.create(name).await;
        }
        let key = scope.key(name)?;
        checked_name(&key.name)?;
        scope.catalog().await?.database(&key.database)?;
        let storage = self.store(location, false, false).await?;
        self.enter(&key, TableEntry { location: Some(location.to_string()), storage }).await
    }

    async fn create(&self, name: &Name) -> Result<()> {
        let create = CreateTable {
            name: name.clone(),
            mode: match self.save.mode {
                SaveMode::Ignore => CreateMode::IfNotExists,
                SaveMode::Overwrite if self.storage == Storage::Delta => CreateMode::OrReplace,
                _ => CreateMode::Create,
            },
            format: Some(self.storage.format_name().to_owned()),
            location: self.location.as_ref().map(Location::to_string),
            options: self.options.clone(),
            partitioned_by: self.save.partitioned_by.clone(),
            clustered_by: self.save.clustered_by.clone(),
            query: Some(self.save.source.clone()),
            ..CreateTable::default()
        };
        create::table(self.scope, &create).await.map(drop)
    }

    async fn append(&self, table: &Source) -> Result<()> {
        self.check_format(table)?;
        self.check_location(table)?;
        self.check_layout(table).await?;
        let insert = Insert {
            table: table.name.clone(),
            options: self.options.clone(),
            mode: InsertMode::Append,
            partition: Vec::new(),
            columns: InsertColumns::ByNameThroughout,
            source: self.save.source.clone(),
        };
        write::insert(self.scope, &insert).await
    }

    /// A Delta table takes a new version. Any other is defined anew, perhaps in another place.
    async fn overwrite(&self, table: &Source) -> Result<()> {
        let is_managed = matches!(table.origin, Origin::Managed(_));
        let (Some(key), Storage::Files(_), Storage::Files(_)) =
            (table.key(), &table.storage, &self.storage)
        else {
            self.check_format(table)?;
            self.check_location(table)?;
            return self.store(&table.location, is_managed, true).await.map(drop);
        };
        let warehouse = &self.scope.warehouse;
        let managed = self.scope.catalog().await?.managed_location(key, &warehouse.location)?;
        if !is_managed && self.location.is_none() && !managed.list().await?.is_empty() {
            let message = format!("{managed} holds files. Delete them, or give the option path.");
            return Err(Error::invalid("LOCATION_ALREADY_EXISTS", message));
        }
        let location = self.location.as_ref().unwrap_or(&managed);
        let leaves_folder = is_managed && !location.root().prefix_matches(managed.root());
        if leaves_folder {
            let others = Dependents::among(warehouse, self.scope.catalog().await?, |it| it != key)?;
            others.check_none(std::slice::from_ref(&managed)).await?;
        }
        let is_listed = location.is_same_place(&table.location);
        let storage = self.store(location, is_managed, is_listed).await?;
        let entry = TableEntry { location: self.location.as_ref().map(|l| l.to_string()), storage };
        self.enter(key, entry).await?;
        if leaves_folder {
            warehouse.erase(&managed).await?;
        }
        Ok(())
    }

    fn check_format(&self, table: &Source) -> Result<()> {
        let (found, given) = (table.storage.format_name(), self.storage.format_name());
        if found == given {
            return Ok(());
        }
        let name = table.name.quoted();
        let message = format!("{name} is a {found} table, not {given}. Use {found}, or drop it.");
        Err(Error::invalid("DELTA_TABLE_FORMAT_MISMATCH", message))
    }

    fn check_location(&self, table: &Source) -> Result<()> {
        create::check_location(self.location.as_ref(), &table.location)
    }

    async fn check_layout(&self, table: &Source) -> Result<()> {
        let given = &self.save.partitioned_by;
        let Storage::Files(Files { partition_columns: found, .. }) = &table.storage else {
            let snapshot = table.delta(self.scope).await?.snapshot;
            let clustered_by = alter::paths(&self.save.clustered_by);
            return Ok(bayou_table::check_layout(&snapshot, given, &clustered_by)?);
        };
        let is_same =
            given.len() == found.len() && given.iter().zip(found).all(|(a, b)| same_name(a, b));
        if given.is_empty() || is_same {
            return Ok(());
        }
        let (name, found) = (table.name.quoted(), found.join(", "));
        let message = format!("{name} is partitioned by [{found}]. Leave partitionBy out.");
        Err(Error::invalid("PARTITION_COLUMNS_MISMATCH", message))
    }

    async fn enter(&self, key: &Key, table: TableEntry) -> Result<()> {
        let put = |catalog: &mut Contents| {
            catalog.entries_mut(key)?.insert(key.name.clone(), Entry::Table(table.clone()));
            Ok(())
        };
        self.scope.warehouse.catalog.change(put).await
    }

    /// Writes a named table's files, and returns what the catalog must know to read them.
    /// `is_listed` says whether the catalog already has it in that place.
    async fn store(
        &self,
        location: &Location,
        is_managed: bool,
        is_listed: bool,
    ) -> Result<Storage> {
        match &self.storage {
            Storage::Delta => self.store_delta(location, Some(is_managed)).await?,
            Storage::Files(files) => {
                return self.store_files(location, files, is_listed).await.map(Storage::Files);
            }
        }
        Ok(Storage::Delta)
    }

    async fn store_delta(&self, location: &Location, as_table: Option<bool>) -> Result<()> {
        let (scope, request) = (self.scope, self.save);
        let options = WriteOptions::new(&Storage::Delta, &self.options, scope)?;
        let properties = scope.state.settings.default_properties().chain(options.rest.clone());
        let properties: BTreeMap<_, _> =
            properties.map(|(key, value)| (canonical_name(&key), value)).collect();
        let save = bayou_table::Save {
            source: scope.rows(&request.source).await?,
            mode: match request.mode {
                SaveMode::ErrorIfExists => bayou_table::SaveMode::ErrorIfExists,
                SaveMode::Ignore => bayou_table::SaveMode::Ignore,
                SaveMode::Append => bayou_table::SaveMode::Append,
                SaveMode::Overwrite => bayou_table::SaveMode::Overwrite,
            },
            partitioned_by: request.partitioned_by.clone(),
            clustered_by: alter::paths(&request.clustered_by),
            replace_where: options.replace_where.clone(),
            overwrite_schema: options.overwrite_schema,
            properties,
            as_table,
        };
        Ok(bayou_table::save(&scope.warehouse.log(location), save, options.engine(scope)).await?)
    }

    async fn store_files(
        &self,
        location: &Location,
        files: &Files,
        is_listed: bool,
    ) -> Result<Files> {
        let scope = self.scope;
        let options = WriteOptions::new(&self.storage, &self.options, scope)?;
        let format = FileFormat::new(files.format, &options.rest, scope)?;
        let rows = scope.rows(&self.save.source).await?;
        if rows.names.is_empty() {
            let class = "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE";
            return Err(Error::invalid(class, "The rows have no columns to store."));
        }
        let (columns, partitions) = (columns_of(&rows), &self.save.partitioned_by);
        let (schema, partition_columns) =
            layout(&Folder::empty(location), &format, &columns, partitions, scope).await?;
        let files = Files {
            options: options.rest.clone(),
            schema: Some(schema::to_json(&schema)),
            partition_columns: partition_columns.clone(),
            ..files.clone()
        };
        let mut folder = Folder::list_to_write(location).await?;
        folder.is_listed = is_listed;
        if self.save.mode == SaveMode::Overwrite {
            check_no_table_in(&folder, scope).await?;
        }
        let table = FolderTable { folder, schema, partition_columns, format: format.into_format() };
        let write = table.save(&rows, self.save.mode == SaveMode::Overwrite, options.engine(scope));
        scope.writing(location, write).await?;
        Ok(files)
    }
}
