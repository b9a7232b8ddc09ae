//! One statement's view of the world, which holds still while the statement runs.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_engine::Engine;
use bayou_sources::files::FileSource;
use bayou_sources::{Scanned, SourceTable};
use bayou_spark::plan::{Query, ReadOptions};
use bayou_spark::types::Units;
use bayou_spark::{RecursionLimits, Resolved, TimeTravel};
use bayou_table::{Cleanups, CommandContext, KeptSource, TableDefinition, TableOptions, Versions};
use bayou_types::Name;
use parking_lot::Mutex;

use crate::session::State;
use crate::{ErrorKind, Result, Session, Warehouse, settings};

pub struct Scope<'a> {
    pub session: &'a Session,
    /// With the session's credentials.
    pub warehouse: Warehouse,
    pub state: Arc<State>,
    /// The session's, set up for the cluster as it now is, if there is one.
    pub engine: Engine,
    pub language: bayou_spark::Settings,
    pub options: TableOptions,
    pub versions: Versions,
    /// The rows of a MERGE's source, for when it runs again.
    pub merge_source: KeptSource,
    pub cleanups: Cleanups,
    opened: Mutex<Vec<(Reading, Scanned)>>,
}

/// A table, and what a query asks of it.
#[derive(PartialEq)]
struct Reading {
    place: Option<String>,
    listed_as: Option<Name>,
    definition: TableDefinition,
    travel: Option<TimeTravel>,
    options: ReadOptions,
}

impl<'a> Scope<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        let state = session.state();
        let language = bayou_spark::Settings {
            time_zone: state.settings.time_zone()?,
            database: state.database.clone(),
            ansi: state.settings.is(settings::ANSI, "true"),
            last_key_wins: state.settings.is(settings::REPEATED_KEYS, "LAST_WIN"),
            recursion: RecursionLimits {
                levels: state.settings.number(settings::RECURSION_LEVELS).unwrap_or_default(),
                rows: state.settings.number(settings::RECURSION_ROWS).unwrap_or_default(),
            },

            ..Default::default()
        };
        Ok(Self {
            session,
            warehouse: session.warehouse.with_settings(state.settings.given()),
            options: state.settings.table_options()?,
            engine: crate::engine::for_statement(session, &state.settings),
            state,
            language,
            versions: Versions::new(session.warehouse.logs.clone()),
            merge_source: KeptSource::default(),
            cleanups: Cleanups::default(),
            opened: Mutex::default(),
        })
    }

    pub fn cx(&self) -> CommandContext<'_> {
        let Self { engine, language, versions, options, cleanups, .. } = self;
        CommandContext { engine, lookup: self, language, frames: None, versions, options, cleanups }
    }

    pub async fn resolve(&self, query: &Query) -> Result<Resolved> {
        self.cx().resolver().query(query).await
    }

    /// A table's rows for a query. Asking again gives the same files.
    pub async fn open(
        &self,
        table: &SourceTable,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Scanned> {
        let reading = Reading {
            place: table.location.as_ref().map(|location| self.versions.place(location)),
            listed_as: table.is_listed().then(|| table.name.clone()),
            definition: table.definition.clone(),
            travel,
            options: options.clone(),
        };
        let known = self
            .opened
            .lock()
            .iter()
            .find(|(earlier, _)| *earlier == reading)
            .map(|it| it.1.clone());
        let scanned = match known {
            Some(scanned) => scanned,
            None => {
                let scanned = table.scan(travel, options, self.cx()).await?;
                self.opened.lock().push((reading, scanned.clone()));
                scanned
            }
        };
        if let Some(location) = table.location.as_ref().filter(|_| travel.is_none()) {
            self.versions.note_query(location).await;
        }
        Ok(scanned)
    }

    /// Lets the statement see the rows that have since been committed to one table, and forgets all
    /// that it resolved against that table. Fails if the table's definition has changed.
    pub async fn refresh(&self, table: &SourceTable) -> Result<()> {
        let place = Some(self.versions.place(table.location()?));
        self.opened.lock().retain(|(read, _)| read.place != place || read.travel.is_some());
        self.versions.refresh(&table.log(self.cx())?).await
    }

    /// Runs a write to a table. A folder of files may have changed even if that fails.
    pub async fn writing<T>(
        &self,
        table: &SourceTable,
        overwrites: bool,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(folder) =
            table.location.as_ref().filter(|_| FileSource::of(&*table.source).is_some())
        else {
            return write.await;
        };
        if overwrites {
            self.warehouse.catalog.check_no_table_in(folder).await?;
        }
        let result = write.await;
        self.warehouse.listings.written(&folder.place());
        result
    }

    /// The same, for a write that may make its table's folder. An empty one that a failure left
    /// behind would make the next attempt fail.
    pub async fn making<T>(
        &self,
        table: &SourceTable,
        overwrites: bool,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let absent =
            table.location.as_ref().filter(|it| it.local_path().is_some_and(|path| !path.exists()));
        let outcome = self.writing(table, overwrites, write).await;
        // After a conflict, the folders may be those that the rival is about to write in.
        if let Some(folder) = absent
            && outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Conflict)
        {
            self.cleanups.settled().await;
            let _ = folder.prune().await;
        }
        outcome
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if let Some(version) = self.versions.committed() {
            self.session.update(|state| state.settings.note_commit(version));
        }
    }
}

/// A query's columns under the names that the user sees.
pub(crate) fn result_schema(resolved: &Resolved) -> SchemaRef {
    let columns = resolved.fields.iter().zip(resolved.plan.schema().fields());
    let fields = columns.map(|(shown, held)| {
        let field = Field::new(shown.name(), held.data_type().clone(), true);
        Units::mark(Units::of_field(shown), field)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
