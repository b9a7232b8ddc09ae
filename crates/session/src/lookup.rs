//! What a name stands for: a temporary view, else an entry of the catalog, else a path.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bayou_catalog::{CATALOG_NAME, Catalog, Entry, Key, TableEntry, checked_name};
use bayou_engine::python::{Runner, Udf, UdfUse};
use bayou_sources::files::FileSource;
use bayou_sources::{Origin, Scanned, Source, SourceTable};
use bayou_spark::options::OptionSet;
use bayou_spark::plan::ReadOptions;
use bayou_spark::{Found, Latest, Lookup, TimeTravel};
use bayou_types::{Name, same_name};

use crate::scope::Scope;
use crate::session::Marked;
use crate::settings::DEFAULT_FORMAT;
use crate::view::{View, global_name};
use crate::{Error, Result};

#[derive(Clone)]
pub enum Object {
    Table(SourceTable),
    View(View),
}

impl Object {
    pub fn name(&self) -> &Name {
        match self {
            Self::Table(source) => &source.name,
            Self::View(view) => &view.name,
        }
    }
}

fn too_many_parts(name: &Name) -> Error {
    let message = format!(
        "{} has too many parts. SHOW CATALOGS lists the catalogs, and databases do not nest.",
        name.quoted()
    );
    Error::invalid("REQUIRES_SINGLE_PART_NAMESPACE", message)
}

/// The format and path of a name such as ``delta.`/data/t` ``.
pub(crate) fn format_and_path(name: &Name) -> Option<(&str, &str)> {
    match name.0.as_slice() {
        [format, path] => Some((format, path)),
        [catalog, format, path] if same_name(catalog, CATALOG_NAME) => Some((format, path)),
        _ => None,
    }
}

impl Scope<'_> {
    /// The catalog that the first part of a name stands for, if `parts` more follow, and those.
    fn within_catalog<'n>(&self, name: &'n Name, parts: usize) -> (String, &'n [String]) {
        let named = name.0.split_first().map(|(first, rest)| (first.to_lowercase(), rest));
        let named = named.filter(|(first, rest)| {
            rest.len() == parts && self.warehouse.catalog_named(first).is_ok()
        });
        named.unwrap_or((CATALOG_NAME.to_owned(), &name.0))
    }

    /// The names of a database's catalog and of itself.
    pub fn database(&self, name: &Name) -> Result<(String, String)> {
        match self.within_catalog(name, 1) {
            (catalog, [database]) => Ok((catalog, database.to_lowercase())),
            _ => Err(too_many_parts(name)),
        }
    }

    pub fn key(&self, name: &Name) -> Result<Key> {
        let (catalog, database, name) = match self.within_catalog(name, 2) {
            (catalog, [name]) => (catalog, &self.state.database, name),
            (catalog, [database, name]) => (catalog, database, name),
            _ => return Err(too_many_parts(name)),
        };
        Ok(Key { catalog, database: database.to_lowercase(), name: name.to_lowercase() })
    }

    pub fn catalog(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        self.warehouse.catalog_named(name)
    }

    pub fn temporary(&self, name: &Name) -> Option<Object> {
        let mut object = match name.0.as_slice() {
            [name] => self.state.temporary_views.get(&name.to_lowercase()).cloned(),
            _ => self.warehouse.global_views().get(&global_name(name)?).cloned(),
        }?;
        // It is read with the credentials that this session has now, not with its maker's.
        if let Object::Table(SourceTable { location: Some(location), .. }) = &mut object {
            *location = location.with_settings(self.state.settings.given());
        }
        Some(object)
    }

    /// Changes the temporary views among which `name` belongs.
    pub fn change_temporary<T>(
        &self,
        name: &Name,
        change: impl FnOnce(&mut BTreeMap<String, Object>) -> T,
    ) -> T {
        match global_name(name) {
            Some(_) => change(&mut self.warehouse.global_views()),
            None => self.session.update(|state| change(&mut state.temporary_views)),
        }
    }

    pub async fn object(&self, name: &Name) -> Result<Object> {
        if let Some(object) = self.temporary(name) {
            return Ok(object);
        }
        let key = self.key(name)?;
        if let Some(listed) = self.listed(&key).await? {
            return Ok(listed);
        }
        let Some((format, path)) = format_and_path(name) else { return Err(key.not_found()) };
        let source = match self.warehouse.sources.get(format) {
            Err(unknown) if path.contains('/') || path.is_empty() => return Err(unknown),
            Err(_) => return Err(key.not_found()),
            Ok(source) => source,
        };
        if checked_name(path).is_ok()
            && (!source.needs_path()
                || self.warehouse.catalog.databases().await?.contains(&key.database))
        {
            return Err(key.not_found());
        }
        let location = (!path.is_empty()).then(|| self.warehouse.locate(path)).transpose()?;
        Ok(Object::Table(SourceTable { name: name.clone(), ..SourceTable::at(source, location) }))
    }

    /// What a catalog has under a name. A path is no name that the warehouse's could have.
    pub async fn listed(&self, key: &Key) -> Result<Option<Object>> {
        if key.catalog == CATALOG_NAME && checked_name(&key.name).is_err() {
            return Ok(None);
        }
        let TableEntry { location, is_managed, definition, committer } =
            match self.catalog(&key.catalog)?.load(key).await? {
                None => return Ok(None),
                Some(Entry::View(view)) => {
                    return View::stored(key, &view).map(Object::View).map(Some);
                }
                Some(Entry::Table(table)) => table,
            };
        let (name, source) = (key.full_name(), self.warehouse.sources.get(&definition.format)?);
        let origin = if is_managed { Origin::Managed } else { Origin::External };
        Ok(Some(Object::Table(SourceTable {
            name,
            origin,
            location,
            definition,
            source,
            committer,
        })))
    }

    /// The source that a statement names, or else the session's default.
    pub fn source(&self, format: Option<&str>) -> Result<Arc<dyn Source>> {
        let default = self.state.settings.get(DEFAULT_FORMAT).unwrap_or_default();
        self.warehouse.sources.get(format.unwrap_or(&default))
    }

    /// The table that `operation` is to work on.
    pub async fn table(&self, name: &Name, operation: &str) -> Result<SourceTable> {
        match self.object(name).await? {
            Object::Table(source) => Ok(source),
            Object::View(view) => Err(not_a_table(operation, &view)),
        }
    }

    async fn rows_of(
        &self,
        table: SourceTable,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Found> {
        let table = table.with_options(&options.given);
        let folder = table.location.as_ref().filter(|_| FileSource::of(&*table.source).is_some());
        let listing =
            folder.map(|it| self.warehouse.listings.add(it.place(), table.origin != Origin::Path));
        let Scanned { rows: provider, declared } = self.open(&table, travel, options).await?;
        let with_metadata = bayou_table::with_metadata(&*provider)?;
        let changes = travel.is_none() && options.report.is_none();
        let latest = changes.then(|| Latest { name: table.lasting_name(), listing });
        Ok(Found::Table {
            provider,
            with_metadata,
            qualifier: qualifier(table.name),
            declared,
            latest,
        })
    }

    /// A table of files, with the listing that it keeps if it is cached.
    pub async fn files_of(&self, source: SourceTable) -> Result<Found> {
        let marked = self.state.marked.get(&source.name).filter(|it| it.cache.is_live());
        let Some(marked) = marked else {
            return self.rows_of(source, None, &ReadOptions::default()).await;
        };
        if let Some((definition, found)) = &marked.listed
            && *definition == source.definition
            && found.listing().is_some_and(|it| {
                !it.is_stale()
                    && source.location.as_ref().is_some_and(|own| it.place == own.place())
            })
        {
            return Ok(found.clone());
        }
        let (name, definition) = (source.name.clone(), source.definition.clone());
        let found = self.rows_of(source, None, &ReadOptions::default()).await?;
        let marked = Marked { listed: Some((definition, found.clone())), ..marked.clone() };
        self.session.update(|state| state.marked.insert(name, marked));
        Ok(found)
    }
}

#[async_trait]
impl Lookup for Scope<'_> {
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Found> {
        if options.is_stream {
            return Ok(self.open_stream(name, travel, options).await?.0);
        }
        let object = self.object(name).await?;
        let is_delta = matches!(&object, Object::Table(table) if table.is_delta());
        if travel.is_some() && !is_delta {
            let message = format!(
                "Only a Delta table has versions, and {} is not one.",
                object.name().quoted()
            );
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.TIME_TRAVEL", message));
        }
        match object {
            Object::Table(table) if !is_delta && *options == ReadOptions::default() => {
                self.files_of(table).await
            }
            Object::Table(table) => self.rows_of(table, travel, options).await,
            Object::View(view) if options.report.is_some() => Err(not_a_table("DESCRIBE", &view)),
            Object::View(view) => {
                OptionSet::new("view", &options.given).refuse_the_rest()?;
                view.found()
            }
        }
    }

    fn registered(&self, name: &str) -> Option<Arc<Udf>> {
        self.session.python.registered(name)
    }

    fn runner(&self, used: &UdfUse) -> Result<Arc<dyn Runner>> {
        self.session.python.runner(used, self.language.time_zone)
    }
}

fn not_a_table(operation: &str, view: &View) -> Error {
    let message = format!("{operation} needs a table, and {} is a view.", view.name.quoted());
    Error::invalid("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", message)
}

/// A source without a path qualifies its columns by its format alone.
pub(crate) fn qualifier(Name(parts): Name) -> Vec<String> {
    parts.into_iter().filter(|part| !part.is_empty()).collect()
}
