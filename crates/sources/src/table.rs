//! A table that has been found, by its name or its path.

use crate::{Error, Result, Scanned, Source, delta};
use bayou_log::{Committer, Log};
use bayou_spark::TimeTravel;
use bayou_spark::plan::ReadOptions;
use bayou_storage::Location;
use bayou_table::{CommandContext, Table, TableDefinition};
use bayou_types::Name;
use std::sync::Arc;

#[derive(Clone)]
pub struct SourceTable {
    /// In full, if a catalog lists it.
    pub name: Name,
    pub origin: Origin,
    pub location: Option<Location>,
    pub definition: TableDefinition,
    pub source: Arc<dyn Source>,
    /// For a Delta table whose catalog decides its commits.
    pub committer: Option<Arc<dyn Committer>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Managed,
    External,
    /// `CREATE TEMPORARY VIEW .. USING`
    Temporary,
    /// A format and its path, if it takes one.
    Path,
}

impl SourceTable {
    /// One that no catalog lists, with nothing yet known of its columns.
    pub fn at(source: Arc<dyn Source>, location: Option<Location>) -> Self {
        let definition = TableDefinition::of_format(source.name());
        let path = location.as_ref().map(Location::to_string).unwrap_or_default();
        let name = Name(vec![source.name().to_owned(), path]);
        Self { name, origin: Origin::Path, location, definition, source, committer: None }
    }

    pub fn is_delta(&self) -> bool {
        self.definition.is_delta()
    }

    pub fn is_listed(&self) -> bool {
        matches!(self.origin, Origin::Managed | Origin::External)
    }

    pub fn location(&self) -> Result<&Location> {
        self.location.as_ref().ok_or_else(|| {
            let message = format!("The format {} needs a path.", self.definition.format);
            Error::invalid("INVALID_EMPTY_LOCATION", message)
        })
    }

    /// A name that leads to it whatever the session's database and views. A path would lead past
    /// a committer, and so miss the latest commits.
    pub fn lasting_name(&self) -> Name {
        match self.is_delta() && self.committer.is_none() {
            true => Self::at(self.source.clone(), self.location.clone()).name,
            false => self.name.clone(),
        }
    }

    /// Reached with the endpoint and the credentials among `options`, if any.
    pub fn with_options(self, options: &[(String, String)]) -> Self {
        Self { location: self.location.map(|location| location.with_options(options)), ..self }
    }

    pub async fn scan(
        &self,
        travel: Option<TimeTravel>,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<Scanned> {
        match read.report {
            Some(report) => delta::report(report, self, cx).await.map(Scanned::from),
            None => self.source.scan(self, travel, read, cx).await,
        }
    }

    pub fn log(&self, cx: CommandContext<'_>) -> Result<Log> {
        let log = cx.versions.logs.get(self.location()?);
        Ok(self.committer.iter().cloned().fold(log, Log::with_committer))
    }

    /// The Delta table at this location, at the version that the statement sees.
    pub async fn delta(&self, cx: CommandContext<'_>) -> Result<Table> {
        let log = self.log(cx)?;
        Ok(Table {
            snapshot: cx.versions.snapshot(&log).await?,
            log,
            qualifier: self.name.0.clone(),
        })
    }

    /// The table for an `operation` that only Delta has. Any other is refused with `class`.
    pub async fn require_delta(
        &self,
        class: &'static str,
        operation: &str,
        cx: CommandContext<'_>,
    ) -> Result<Table> {
        if self.is_delta() {
            return self.delta(cx).await;
        }
        let (name, format) = (self.name.quoted(), self.source.name());
        let message = format!(
            "{operation} needs a Delta table, and {name} is a {format} table. Create it USING \
             delta, or run CONVERT TO DELTA on Parquet."
        );
        Err(Error::unsupported(class, message))
    }
}
