//! What a name stands for: a temporary view, else an entry of the catalog, else a path.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bayou_spark::plan::Read;
use bayou_spark::{Catalog, Found, Latest, TimeTravel};
use bayou_types::{Name, same_name};

use crate::catalog::{CATALOG_NAME, Entry, Key, Storage, checked_name};
use crate::commands::credential_in;
use crate::scope::Scope;
use crate::session::Marked;
use crate::source::{Origin, Source};
use crate::streams::Inputs;
use crate::view::{View, global_name};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) enum Object {
    Table(Source),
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

/// The parts of a name, without `spark_catalog.` before them.
fn within_catalog(name: &Name, parts: usize) -> &[String] {
    match name.0.split_first() {
        Some((first, rest)) if rest.len() == parts && same_name(first, CATALOG_NAME) => rest,
        _ => &name.0,
    }
}

fn too_many_parts(name: &Name) -> Error {
    let message = format!(
        "{} has too many parts. The only catalog is {CATALOG_NAME}, and databases do not nest.",
        name.quoted()
    );
    Error::invalid("REQUIRES_SINGLE_PART_NAMESPACE", message)
}

pub(crate) fn database_name(name: &Name) -> Result<String> {
    match within_catalog(name, 1) {
        [database] => Ok(database.to_lowercase()),
        _ => Err(too_many_parts(name)),
    }
}

/// The format and path of a name such as ``delta.`/data/t` ``.
pub(crate) fn format_and_path(name: &Name) -> Option<(&str, &str)> {
    match within_catalog(name, 2) {
        [format, path] => Some((format, path)),
        _ => None,
    }
}

impl Scope<'_> {
    pub fn key(&self, name: &Name) -> Result<Key> {
        let (database, name) = match within_catalog(name, 2) {
            [name] => (&self.state.database, name),
            [database, name] => (database, name),
            _ => return Err(too_many_parts(name)),
        };
        Ok(Key { database: database.to_lowercase(), name: name.to_lowercase() })
    }

    pub fn temporary(&self, name: &Name) -> Option<Object> {
        let mut object = match name.0.as_slice() {
            [name] => self.state.temporary_views.get(&name.to_lowercase()).cloned(),
            _ => self.warehouse.global_views().get(&global_name(name)?).cloned(),
        }?;
        // It is read with the credentials that this session has now, not with its maker's.
        if let Object::Table(Source { location, .. }) = &mut object {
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
        if checked_name(&key.name).is_ok()
            && let Some(entry) = self.catalog().await?.entry(&key)
        {
            return self.listed(key, entry).await;
        }
        let Some((format, path)) = format_and_path(name) else { return Err(key.not_found()) };
        let storage = match Storage::of_format(format) {
            Err(unknown) if path.contains('/') => return Err(unknown),
            Err(_) => return Err(key.not_found()),
            Ok(storage) => storage,
        };
        if checked_name(path).is_ok() && self.catalog().await?.database(&key.database).is_ok() {
            return Err(key.not_found());
        }
        let location = self.warehouse.locate(path)?;
        Ok(Object::Table(Source { name: name.clone(), origin: Origin::Path, location, storage }))
    }

    pub async fn listed(&self, key: Key, entry: &Entry) -> Result<Object> {
        let table = match entry {
            Entry::View(view) => return Ok(Object::View(View::stored(&key, view)?)),
            Entry::Table(table) => table,
        };
        let name = key.full_name();
        let (location, origin) = match &table.location {
            Some(location) => (self.warehouse.locate(location)?, Origin::External(key)),
            None => {
                let catalog = self.catalog().await?;
                (catalog.managed_location(&key, &self.warehouse.location)?, Origin::Managed(key))
            }
        };
        Ok(Object::Table(Source { name, origin, location, storage: table.storage.clone() }))
    }

    /// The table that `operation` is to work on.
    pub async fn table(&self, name: &Name, operation: &str) -> Result<Source> {
        match self.object(name).await? {
            Object::Table(source) => Ok(source),
            Object::View(view) => {
                let message =
                    format!("{operation} needs a table, and {} is a view.", view.name.quoted());
                Err(Error::invalid("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", message))
            }
        }
    }

    async fn found(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
    ) -> Result<Found> {
        if let Some(stream) = Inputs::find(self, name, travel, options).await? {
            return Ok(stream);
        }
        let object = self.object(name).await?;
        let (full_name, is_view) = match &object {
            Object::Table(source) => (&source.name, source.origin == Origin::Temporary),
            Object::View(view) => (&view.name, true),
        };
        if is_view {
            self.views_used.lock().await.push(full_name.clone());
        }
        let is_delta = matches!(&object, Object::Table(source) if source.storage == Storage::Delta);
        if travel.is_some() && !is_delta {
            let message =
                format!("Only a Delta table has versions, and {} is not one.", full_name.quoted());
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.TIME_TRAVEL", message));
        }
        match object {
            Object::Table(source) if !is_delta && options.is_empty() => self.files_of(source).await,
            Object::Table(source) => self.rows_of(source, travel, options).await,
            Object::View(view) => {
                crate::formats::Options::new("view", options).refuse_the_rest()?;
                view.found()
            }
        }
    }

    async fn rows_of(
        &self,
        source: Source,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
    ) -> Result<Found> {
        if let Some(key) = credential_in(options) {
            self.credential_used.get_or_init(|| key.clone());
        }
        let source = source.with_options(options);
        let listing = (source.storage != Storage::Delta).then(|| {
            self.warehouse.listings.add(source.location.place(), source.origin != Origin::Path)
        });
        let (provider, declared) = self.open(&source, travel, options).await?;
        let with_metadata = bayou_table::with_metadata(&*provider)?;
        let changes = travel.is_none() && options.iter().all(|(key, _)| key != Read::REPORT);
        let latest = changes.then(|| Latest { name: source.lasting_name(), listing });
        Ok(Found::Table { provider, with_metadata, qualifier: source.name.0, declared, latest })
    }

    /// A table of files, with the listing that it keeps if it is cached.
    pub async fn files_of(&self, source: Source) -> Result<Found> {
        let marked = self.state.marked.get(&source.name).filter(|it| it.cache.is_live());
        let Some(marked) = marked else { return self.rows_of(source, None, &[]).await };
        if let Some((storage, found)) = &marked.listed
            && *storage == source.storage
            && found
                .listing()
                .is_some_and(|it| !it.is_stale() && it.place == source.location.place())
        {
            return Ok(found.clone());
        }
        let (name, storage) = (source.name.clone(), source.storage.clone());
        let found = self.rows_of(source, None, &[]).await?;
        let marked = Marked { listed: Some((storage, found.clone())), ..marked.clone() };
        self.session.update(|state| state.marked.insert(name, marked));
        Ok(found)
    }
}

#[async_trait]
impl Catalog for Scope<'_> {
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
    ) -> Result<Found> {
        Ok(self.found(name, travel, options).await?)
    }

    fn registered(&self, name: &str) -> Option<Arc<bayou_spark::plan::Udf>> {
        self.session.python.registered(name)
    }

    fn runner(&self, used: &bayou_spark::plan::UdfUse) -> Result<Arc<dyn bayou_spark::Runner>> {
        Ok(self.session.python.runner(used, self.language.time_zone)?)
    }
}
