//! CREATE and REPLACE TABLE.
//!
//! The files are written first and the name is entered last, so no one sees half a table. A new
//! managed table claims its folder beforehand (`Reservation`), and so can empty it on failure without
//! harming a rival.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_catalog::{Entry, Key, OCCUPIED, TableEntry, already_exists, checked_name};
use bayou_sources::delta::{self, delta_only};
use bayou_sources::{Origin, SourceTable};
use bayou_spark::plan::{CreateMode, CreateTable, Properties, Template};
use bayou_storage::Location;
use bayou_table::{Cleanups, InputRows, TableDefinition};
use bayou_types::same_name;

use super::template;
use crate::lookup::{Object, format_and_path};
use crate::rows::nothing;
use crate::scope::Scope;
use crate::{Error, ErrorKind, Result};

/// The statement, with its format settled and `path` taken out of its options.
struct Request<'a> {
    scope: &'a Scope<'a>,
    create: &'a CreateTable,
    /// The table as the statement has it, with its location if it gives one.
    given: SourceTable,
}

pub async fn table(scope: &Scope<'_>, create: &CreateTable) -> Result<RecordBatch> {
    let create = template::filled_in(scope, create).await?;
    let source = scope.source(create.format.as_deref())?;
    let (location, options) = split_location(scope, create.location.as_ref(), &create.options)?;
    let given = SourceTable { name: create.name.clone(), ..SourceTable::at(source, location) };
    let by_path = format_and_path(&create.name)
        .filter(|(format, path)| same_name(format, "delta") && checked_name(path).is_err());
    let by_path = by_path.map(|(_, path)| scope.warehouse.locate(path)).transpose()?;
    let request = Request { scope, create: &CreateTable { options, ..create }, given };
    request.check()?;
    match by_path {
        Some(location) => request.at_path(location).await,
        None => request.in_catalog(scope.key(&request.create.name)?).await,
    }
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

pub fn check_location(given: Option<&Location>, table: &SourceTable) -> Result<()> {
    match given.zip(table.location.as_ref()) {
        Some((given, actual)) if given.root() != actual.root() => {
            let message = format!("The table is at {actual}, not {given}. Leave the location out.");
            Err(Error::invalid("DELTA_TABLE_LOCATION_MISMATCH", message))
        }
        _ => Ok(()),
    }
}

/// What a catalog keeps of a table that has been written.
pub fn entry(table: &SourceTable, definition: TableDefinition) -> Entry {
    let (location, committer) = (table.location.clone(), table.committer.clone());
    Entry::Table(TableEntry {
        location,
        is_managed: table.origin == Origin::Managed,
        definition,
        committer,
    })
}

impl Request<'_> {
    fn check(&self) -> Result<()> {
        if self.create.mode.replaces() && !self.given.is_delta() {
            let format = self.given.source.name();
            let message =
                format!("A {format} table cannot be replaced. Add USING delta, or drop it first.");
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let is_plain = self.create.clustered_by.is_empty() && self.create.constraints.is_empty();
        if !is_plain && !self.given.is_delta() {
            return Err(delta_only("CLUSTER BY or a constraint"));
        }

        if self.create.external && self.given.location.is_none() {
            let message = "An EXTERNAL table needs a LOCATION.";
            return Err(Error::invalid("INVALID_STATEMENT_OR_CLAUSE", message));
        }
        Ok(())
    }

    /// The outcome when the name turns out to be taken.
    fn taken(&self, name: impl std::fmt::Display) -> Result<RecordBatch> {
        if self.create.mode == CreateMode::IfNotExists {
            Ok(nothing())
        } else {
            Err(already_exists(name))
        }
    }

    async fn at_path(&self, location: Location) -> Result<RecordBatch> {
        if !self.given.is_delta() {
            let message = "Only a Delta table can be named by its path. Add USING delta.";
            return Err(Error::invalid("INVALID_SCHEMA_OR_RELATION_NAME", message));
        }
        let table = self.placed(Origin::Path, &location);
        check_location(self.given.location.as_ref(), &table)?;
        let exists = table.log(self.scope.cx())?.exists().await?;
        if exists && !self.create.mode.replaces() {
            return self.taken(&location);
        }
        if !exists && self.create.mode == CreateMode::Replace {
            let message = format!("There is no table at {location}. Use CREATE OR REPLACE.");
            return Err(Error::not_found("TABLE_OR_VIEW_NOT_FOUND", message));
        }
        Ok(self.store(&table, self.rows().await?).await?.1)
    }

    async fn in_catalog(&self, key: Key) -> Result<RecordBatch> {
        checked_name(&key.name)?;
        let catalog = self.scope.catalog(&key.catalog)?;
        catalog.database(&key.database).await?;
        match catalog.load(&key).await? {
            Some(_) if self.create.mode.replaces() => return self.replace(key).await,
            Some(_) => return self.taken(key),
            None if self.create.mode == CreateMode::Replace => return Err(key.not_found()),
            None => {}
        }
        let rows = self.rows().await?;
        let Some(location) = &self.given.location else { return self.managed(key, rows).await };
        super::secrets::warn_unkept(&self.create.options);
        let table = self.placed(Origin::External, location);
        let (definition, report) = self.store(&table, rows).await?;
        if self.enter(&key, entry(&table, definition)).await? {
            Ok(report)
        } else {
            self.taken(key)
        }
    }

    async fn replace(&self, key: Key) -> Result<RecordBatch> {
        match self.scope.listed(&key).await? {
            Some(Object::Table(table)) if table.is_delta() => {
                check_location(self.given.location.as_ref(), &table)?;
                Ok(self
                    .store(&table.with_options(&self.create.options), self.rows().await?)
                    .await?
                    .1)
            }
            _ => {
                let message =
                    format!("{key} is not a Delta table. Drop it to use its name for one.");
                Err(Error::invalid("DELTA_NOT_A_DELTA_TABLE", message))
            }
        }
    }

    async fn managed(&self, key: Key, rows: Option<InputRows>) -> Result<RecordBatch> {
        let Some(reserved) = self.scope.catalog(&key.catalog)?.reserve(&key).await? else {
            return self.taken(key);
        };
        let table = SourceTable {
            committer: reserved.committer(),
            ..self.placed(Origin::Managed, reserved.location())
        };
        let (unfinished, jobs) = (Arc::clone(&reserved), self.scope.cleanups.clone());
        let if_cancelled = Cleanups::default().on_drop(async move {
            jobs.settled().await;
            unfinished.erase().await;
        });
        let stored = self.store(&table, rows).await;
        // From here on the name may be entered, even if the statement is cancelled.
        if_cancelled.dismiss();
        let (entered, is_unclear) = match stored {
            Ok((definition, report)) => {
                let entered = self.enter(&key, entry(&table, definition)).await;
                let is_unclear = matches!(&entered, Err(e) if e.kind == ErrorKind::UnknownOutcome);
                (entered.map(|is_entered| is_entered.then_some(report)), is_unclear)
            }
            Err(error) => (Err(error), false),
        };
        match entered {
            Ok(Some(_)) => reserved.release().await,
            _ if is_unclear => {}
            _ => self.scope.cleanups.uninterrupted(async move { reserved.erase().await }).await?,
        }
        entered?.map_or_else(|| self.taken(key), Ok)
    }

    fn placed(&self, origin: Origin, location: &Location) -> SourceTable {
        let location = Some(location.with_options(&self.create.options));
        SourceTable { origin, location, ..self.given.clone() }
    }

    /// Enters the table in its catalog. Returns false if its name was taken meanwhile.
    async fn enter(&self, key: &Key, new: Entry) -> Result<bool> {
        let unless_taken = |old: Option<Entry>| Ok(old.is_none().then(|| new.clone()));
        self.scope.catalog(&key.catalog)?.update(key, &unless_taken).await
    }

    async fn rows(&self) -> Result<Option<InputRows>> {
        let Some(query) = &self.create.query else { return Ok(None) };
        self.scope.cx().rows(query).await.map(Some)
    }

    /// Writes the table's files. Returns what its catalog must keep, and what a CLONE says of itself.
    async fn store(
        &self,
        table: &SourceTable,
        rows: Option<InputRows>,
    ) -> Result<(TableDefinition, RecordBatch)> {
        let (scope, create) = (self.scope, self.create);
        let write = async {
            let Some(Template::Clone { source, as_of, deep }) = &create.template else {
                return Ok((
                    table.source.create(table, create, rows, scope.cx()).await?,
                    nothing(),
                ));
            };
            let original = template::snapshot(scope, source, as_of.as_ref()).await?;
            Ok((
                table.definition.clone(),
                delta::clone(table, create, &original, *deep, scope.cx()).await?,
            ))
        };
        scope.making(table, false, write).await
    }
}
