//! CREATE and REPLACE TABLE.
//!
//! The files are written first and the name is entered last, so no one sees half a table. A new
//! managed table claims its folder beforehand (`claim`), and so can empty it on failure without
//! harming a rival.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bayou_spark::plan::{Constraint, CreateMode, CreateTable, Expr, Properties, Template};
use bayou_storage::Location;
use bayou_table::folder::{Folder, FolderTable};
use bayou_table::{Cleanups, Cloning, Create, Insert, InsertMode, Matching, Rows};
use bayou_types::{same_name, schema};

use super::claim::{Claim, OCCUPIED};
use super::write_options::WriteOptions;
use super::{alter, delta_only, template};
use crate::catalog::{Contents, Entry, Files, Key, Notes, Storage, TableEntry, checked_name};
use crate::formats::{FileFormat, Selection};
use crate::lookup::{Object, format_and_path};
use crate::scope::Scope;
use crate::settings::DEFAULT_FORMAT;
use crate::source::{Origin, Source, layout};
use crate::{Error, ErrorKind, Result};

/// The statement, with its format settled and `path` taken out of its options.
struct Request<'a> {
    scope: &'a Scope<'a>,
    create: &'a CreateTable,
    storage: Storage,
    location: Option<Location>,
    options: Properties,
    /// What a CLONE has to say of itself.
    report: OnceLock<RecordBatch>,
}

pub async fn table(scope: &Scope<'_>, create: &CreateTable) -> Result<RecordBatch> {
    let create = &template::filled_in(scope, create).await?;
    let format = create.format.clone().or_else(|| scope.state.settings.get(DEFAULT_FORMAT));
    let storage = Storage::of_format(&format.unwrap_or_default())?;
    let (location, options) = split_location(scope, create.location.as_ref(), &create.options)?;
    let request = Request { scope, create, storage, location, options, report: OnceLock::new() };
    request.check()?;
    match format_and_path(&create.name) {
        Some((format, path))
            if format.eq_ignore_ascii_case("delta") && checked_name(path).is_err() =>
        {
            request.at_path(scope.warehouse.locate(path)?.with_options(&create.options)).await
        }
        _ => request.in_catalog(scope.key(&create.name)?).await,
    }?;
    Ok(request.report.into_inner().unwrap_or_else(crate::rows::nothing))
}

/// Whether a CREATE that met a rival should look again, and so find the rival's table.
pub fn met_rival(create: &CreateTable, error: &Error) -> bool {
    error.kind == ErrorKind::Conflict
        && (error.class == OCCUPIED || create.mode == CreateMode::IfNotExists)
}

/// The place that LOCATION or the option `path` gives, and the other options.
pub fn split_location(
    scope: &Scope<'_>,
    location: Option<&String>,
    options: &Properties,
) -> Result<(Option<Location>, Properties)> {
    let (paths, options): (Properties, _) =
        options.iter().cloned().partition(|(key, _)| key.eq_ignore_ascii_case("path"));
    let mut places = location.into_iter().chain(paths.iter().map(|(_, path)| path));
    match (places.next(), places.next()) {
        (place, None) => {
            let location = place.map(|place| scope.warehouse.locate(place)).transpose()?;
            Ok((location.map(|location| location.with_options(&options)), options))
        }
        _ => {
            let message = "The table has two places. Give either LOCATION or the option path.";
            Err(Error::invalid("DUPLICATE_CLAUSES", message))
        }
    }
}

pub fn check_location(given: Option<&Location>, actual: &Location) -> Result<()> {
    match given {
        Some(given) if given.root() != actual.root() => {
            let message = format!("The table is at {actual}, not {given}. Leave the location out.");
            Err(Error::invalid("DELTA_TABLE_LOCATION_MISMATCH", message))
        }
        _ => Ok(()),
    }
}

pub fn already_exists(name: impl std::fmt::Display) -> Error {
    let message = format!("{name} exists. Drop it, replace it, or add IF NOT EXISTS.");
    Error::invalid("TABLE_OR_VIEW_ALREADY_EXISTS", message)
}

impl Request<'_> {
    fn replaces(&self) -> bool {
        matches!(self.create.mode, CreateMode::OrReplace | CreateMode::Replace)
    }

    fn check(&self) -> Result<()> {
        if self.replaces() && self.storage != Storage::Delta {
            let format = self.storage.format_name();
            let message =
                format!("A {format} table cannot be replaced. Add USING delta, or drop it first.");
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let is_plain = self.create.clustered_by.is_empty() && self.create.constraints.is_empty();
        if !is_plain && self.storage != Storage::Delta {
            return Err(delta_only("CLUSTER BY or a constraint"));
        }
        self.create.columns.iter().try_for_each(check_timeless)?;
        if self.create.external && self.location.is_none() {
            let message = "An EXTERNAL table needs a LOCATION.";
            return Err(Error::invalid("INVALID_STATEMENT_OR_CLAUSE", message));
        }
        Ok(())
    }

    /// The outcome when the name turns out to be taken.
    fn taken(&self, name: impl std::fmt::Display) -> Result<()> {
        if self.create.mode == CreateMode::IfNotExists { Ok(()) } else { Err(already_exists(name)) }
    }

    async fn at_path(&self, location: Location) -> Result<()> {
        if self.storage != Storage::Delta {
            let message = "Only a Delta table can be named by its path. Add USING delta.";
            return Err(Error::invalid("INVALID_SCHEMA_OR_RELATION_NAME", message));
        }
        check_location(self.location.as_ref(), &location)?;
        let exists = self.scope.warehouse.log(&location).exists().await?;
        if exists && !self.replaces() {
            return self.taken(&location);
        }
        if !exists && self.create.mode == CreateMode::Replace {
            let message = format!("There is no table at {location}. Use CREATE OR REPLACE.");
            return Err(Error::not_found("TABLE_OR_VIEW_NOT_FOUND", message));
        }
        self.store(Origin::Path, location, self.rows().await?).await.map(drop)
    }

    async fn in_catalog(&self, key: Key) -> Result<()> {
        checked_name(&key.name)?;
        let catalog = self.scope.catalog().await?;
        let managed = catalog.managed_location(&key, &self.scope.warehouse.location)?;
        match catalog.entry(&key) {
            Some(entry) if self.replaces() => return self.replace(key, entry).await,
            Some(_) => return self.taken(key),
            None if self.create.mode == CreateMode::Replace => return Err(key.not_found()),
            None => {}
        }
        let rows = self.rows().await?;
        let Some(location) = &self.location else { return self.managed(key, managed, rows).await };
        super::secrets::warn_unkept(&self.options);
        let storage = self.store(Origin::External(key.clone()), location.clone(), rows).await?;
        match self.enter(&key, TableEntry { location: Some(location.to_string()), storage }).await?
        {
            true => Ok(()),
            false => self.taken(key),
        }
    }

    async fn replace(&self, key: Key, entry: &Entry) -> Result<()> {
        match self.scope.listed(key.clone(), entry).await? {
            Object::Table(Source { origin, location, storage: Storage::Delta, .. }) => {
                check_location(self.location.as_ref(), &location)?;
                self.store(origin, location, self.rows().await?).await.map(drop)
            }
            _ => {
                let message =
                    format!("{key} is not a Delta table. Drop it to use its name for one.");
                Err(Error::invalid("DELTA_NOT_A_DELTA_TABLE", message))
            }
        }
    }

    async fn managed(&self, key: Key, folder: Location, rows: Option<Rows>) -> Result<()> {
        let warehouse = self.scope.warehouse.clone();
        let claimed = Claim::take(&warehouse, &key, &folder).await;
        // A rival enters its table before it lets go of the folder, so this look is the last word.
        let is_taken = warehouse.catalog.read().await.map(|catalog| catalog.entry(&key).is_some());
        if !matches!(is_taken, Ok(false)) {
            if let Ok(claim) = claimed {
                claim.release().await;
            }
            return is_taken.and_then(|_| self.taken(key));
        }
        let (claim, jobs) = (Arc::new(claimed?), self.scope.cleanups.clone());
        let erase = Arc::clone(&claim).erase(warehouse.clone());
        let if_cancelled = Cleanups::default().on_drop(async move {
            jobs.settled().await;
            erase.await;
        });
        let stored = self.store(Origin::Managed(key.clone()), folder, rows).await;
        // From here on the name may be entered, even if the statement is cancelled.
        if_cancelled.dismiss();
        let (entered, is_unclear) = match stored {
            Ok(storage) => {
                let entered = self.enter(&key, TableEntry { location: None, storage }).await;
                let is_unclear = matches!(&entered, Err(e) if e.kind == ErrorKind::UnknownOutcome);
                (entered, is_unclear)
            }
            Err(error) => (Err(error), false),
        };
        match entered {
            Ok(true) => claim.release().await,
            _ if is_unclear => {}
            _ => self.scope.cleanups.uninterrupted(claim.erase(warehouse)).await?,
        }
        if entered? { Ok(()) } else { self.taken(key) }
    }

    /// Enters the table in the catalog. Returns false if its name was taken meanwhile.
    async fn enter(&self, key: &Key, table: TableEntry) -> Result<bool> {
        let add = |catalog: &mut Contents| {
            let entries = catalog.entries_mut(key)?;
            let is_free = !entries.contains_key(&key.name);
            entries.entry(key.name.clone()).or_insert_with(|| Entry::Table(table.clone()));
            Ok(is_free)
        };
        self.scope.warehouse.catalog.change(add).await
    }

    async fn rows(&self) -> Result<Option<Rows>> {
        let Some(query) = &self.create.query else { return Ok(None) };
        self.scope.rows(query).await.map(Some)
    }

    /// Writes the table's files, and returns what the catalog must know to read them.
    async fn store(
        &self,
        origin: Origin,
        location: Location,
        rows: Option<Rows>,
    ) -> Result<Storage> {
        let (name, storage) = (self.create.name.clone(), self.storage.clone());
        let source = Source { name, origin, location, storage }.with_options(&self.options);
        let was_absent = source.lacks_local_folder();
        let stored = match &source.storage {
            Storage::Delta => self.store_delta(&source, rows).await.map(|()| Storage::Delta),
            Storage::Files(files) => {
                self.store_files(&source, files, rows).await.map(Storage::Files)
            }
        };
        // After a conflict, the folders may be those that the rival is about to write in.
        if was_absent && stored.as_ref().is_err_and(|error| error.kind != ErrorKind::Conflict) {
            self.scope.cleanups.settled().await;
            let _ = source.location.prune().await;
        }
        stored
    }

    async fn store_delta(&self, source: &Source, rows: Option<Rows>) -> Result<()> {
        let log = self.scope.warehouse.log(&source.location);
        let options = WriteOptions::new(&source.storage, &self.options, self.scope)?;
        if (options.replace_where.is_some() || options.is_dynamic) && log.exists().await? {
            let what = "Replacing a table with replaceWhere or partitionOverwriteMode";
            return Err(Error::refused(what, "Overwrite its rows instead"));
        }
        let mut properties: BTreeMap<_, _> =
            options.rest.iter().chain(&self.create.properties).cloned().collect();
        if let Some(Template::Clone { source, as_of, deep }) = &self.create.template {
            let cloning = Cloning { deep: *deep, replace: self.replaces(), properties };
            let source = template::snapshot(self.scope, source, as_of.as_ref()).await?;
            let report =
                bayou_table::clone_table(&log, &source, cloning, self.scope.engine()).await?;
            self.report.get_or_init(|| report);
            return Ok(());
        }
        for Constraint { name, condition } in &self.create.constraints {
            let key = format!("delta.constraints.{}", name.to_lowercase());
            if properties.insert(key, condition.clone()).is_some() {
                let message = format!("There are two constraints named `{name}`. Rename one.");
                return Err(Error::invalid("DUPLICATE_CONSTRAINT_NAME", message));
            }
        }
        let create = Create {
            mode: match self.create.mode {
                CreateMode::Create | CreateMode::IfNotExists => bayou_table::CreateMode::Create,
                CreateMode::OrReplace => bayou_table::CreateMode::CreateOrReplace,
                CreateMode::Replace => bayou_table::CreateMode::Replace,
            },
            columns: self.create.columns.clone(),
            partitioned_by: self.create.partitioned_by.clone(),
            clustered_by: alter::paths(&self.create.clustered_by),
            comment: self.create.comment.clone(),
            properties,
            default_properties: self.scope.state.settings.default_properties().collect(),
            managed: matches!(source.origin, Origin::Managed(_)),
            source: rows,
            replace_where: options.replace_where.clone(),
        };
        Ok(bayou_table::create(&log, create, options.engine(self.scope)).await?)
    }

    async fn store_files(
        &self,
        source: &Source,
        files: &Files,
        rows: Option<Rows>,
    ) -> Result<Files> {
        let (scope, create) = (self.scope, self.create);
        let options = WriteOptions::new(&source.storage, &self.options, scope)?;
        let format = FileFormat::new(files.format, &options.rest, scope)?;
        let folder = Folder::list(&source.location).await?;
        if rows.is_some() && (folder.check_writable().is_err() || !folder.files.is_empty()) {
            let message =
                format!("{} holds files. AS SELECT needs an empty folder.", source.location);
            return Err(Error::invalid("PATH_ALREADY_EXISTS", message));
        }
        let folder = Selection::of_table(&options.rest, scope)?.narrow(folder, source)?;
        let columns = rows.as_ref().map_or_else(|| create.columns.clone(), columns_of);
        if columns.is_empty() && folder.files.is_empty() && self.location.is_some() {
            source.check_exists().await?;
        }
        let (schema, partition_columns) =
            layout(&folder, &format, &columns, &create.partitioned_by, scope).await?;
        let files = Files {
            format: files.format,
            options: options.rest.clone(),
            schema: Some(schema::to_json(&schema)),
            partition_columns: partition_columns.clone(),
            notes: Notes::new(create.comment.as_ref(), &create.properties),
        };
        if let Some(source) = rows {
            let (mode, matching) = (InsertMode::Append, Matching::ByName);
            let insert = Insert { mode, matching, partition: Vec::new(), source };
            let table =
                FolderTable { folder, schema, partition_columns, format: format.into_format() };
            table.insert(&create.name.to_string(), insert, options.engine(scope)).await?;
        }
        scope.warehouse.listings.written(&source.location.place());
        Ok(files)
    }
}

/// The clock and the session resolve to constants, so only the syntax shows that they are read.
fn check_timeless(column: &Field) -> Result<()> {
    let keys = schema::field_metadata(column);
    let Some(text) = keys.get("delta.generationExpression").and_then(|text| text.as_str()) else {
        return Ok(());
    };
    let varies = |name: &str| {
        let others = ["now", "curdate", "localtimestamp", "session_user", "unix_timestamp", "user"];
        name.starts_with("current_") || others.contains(&name)
    };
    let reads_session = |expr: &Expr| match expr {
        Expr::Call(call) => call.args.is_empty() && varies(&call.name),
        Expr::Column { name, .. } => ["current_date", "current_timestamp", "current_user"]
            .iter()
            .any(|word| same_name(word, name.last())),
        _ => false,
    };
    if bayou_spark::parse_expr(text)?.any(&reads_session) {
        let message =
            format!("`{}` must be generated from its own row alone. Use DEFAULT.", column.name());
        return Err(Error::invalid("DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", message));
    }
    Ok(())
}

pub fn columns_of(rows: &Rows) -> Vec<Field> {
    rows.fields().iter().map(|field| field.as_ref().clone()).collect()
}
