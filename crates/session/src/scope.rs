//! One statement's view of the world, which holds still while the statement runs.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use bayou_log::{Log, Snapshot};
use bayou_spark::plan::Query;
use bayou_spark::types::Units;
use bayou_spark::{FrameColumn, RecursionLimits, Resolved, Resolver, TimeTravel};
use bayou_storage::Location;
use bayou_table::{Cleanups, Engine, KeptSource, Options};
use bayou_types::Name;
use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use parking_lot::MutexGuard;
use tokio::sync::{Mutex, OnceCell};

use crate::catalog::{Contents, Storage};
use crate::session::State;
use crate::source::Source;
use crate::{Result, Session, Warehouse, settings};

pub(crate) struct Scope<'a> {
    pub session: &'a Session,
    /// With the session's credentials.
    pub warehouse: Warehouse,
    pub state: Arc<State>,
    /// The session's engine, set up for the cluster as it now is, if there is one.
    pub planner: Cow<'a, SessionState>,
    pub language: bayou_spark::Settings,
    pub options: Options,
    /// The full name of each view that the statement has used. A temporary one's has one part.
    pub views_used: Mutex<Vec<Name>>,
    /// The name of a credential among the options of a read.
    pub credential_used: OnceLock<String>,
    /// Where the DataFrame columns in a command's clauses lead.
    pub frames: OnceLock<Vec<FrameColumn<String>>>,
    /// The rows of a MERGE's source that does not read the target.
    pub merge_source: KeptSource,
    pub cleanups: Cleanups,
    pub streams: crate::streams::Inputs,
    catalog: OnceCell<Contents>,
    /// By [`Self::place`], so that two names for one table read the same version.
    snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
    /// Those of them that a query reads.
    queried: parking_lot::Mutex<HashMap<String, Arc<Snapshot>>>,
    places: parking_lot::Mutex<HashMap<String, String>>,
    opened: Mutex<Vec<(Reading, Opened)>>,
}

/// A table, and what a query asks of it.
#[derive(PartialEq)]
struct Reading {
    place: String,
    key: Option<crate::catalog::Key>,
    storage: Storage,
    travel: Option<TimeTravel>,
    options: Vec<(String, String)>,
}

type Opened = (Arc<dyn TableProvider>, Fields);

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
            formats: Some(&crate::formats::SingleRecords),
            ..Default::default()
        };
        Ok(Self {
            session,
            warehouse: session.warehouse.with_settings(state.settings.given()),
            options: state.settings.table_options()?,
            planner: crate::engine::planner(session, &state.settings),
            state,
            language,
            views_used: Mutex::default(),
            credential_used: OnceLock::new(),
            frames: OnceLock::new(),
            merge_source: KeptSource::default(),
            cleanups: Cleanups::default(),
            streams: Default::default(),
            catalog: OnceCell::new(),
            snapshots: Mutex::default(),
            queried: Default::default(),
            places: Default::default(),
            opened: Mutex::default(),
        })
    }

    pub async fn catalog(&self) -> Result<&Contents> {
        self.catalog.get_or_try_init(|| self.warehouse.catalog.read()).await
    }

    pub async fn snapshot(&self, log: &Log) -> Result<Arc<Snapshot>> {
        let (mut snapshots, key) = (self.snapshots.lock().await, self.place(log.location()));
        if let Some(snapshot) = snapshots.get(&key) {
            return Ok(Arc::clone(snapshot));
        }
        let snapshot = log.snapshot().await?;
        snapshots.insert(key, Arc::clone(&snapshot));
        Ok(snapshot)
    }

    /// A table's rows for a query. Asking again gives the same files.
    pub async fn open(
        &self,
        source: &Source,
        travel: Option<TimeTravel>,
        options: &[(String, String)],
    ) -> Result<Opened> {
        let (place, storage) = (self.place(&source.location), source.storage.clone());
        let key = source.key().cloned();
        let reading = Reading { place, key, storage, travel, options: options.to_vec() };
        let is_same = |(earlier, _): &&(Reading, Opened)| *earlier == reading;
        let known = self.opened.lock().await.iter().find(is_same).map(|(_, rows)| rows.clone());
        let opened = match &known {
            Some(opened) => opened.clone(),
            None => source.provider(travel, options, self).await?,
        };
        if let Some(snapshot) = self.snapshots.lock().await.get(&reading.place)
            && travel.is_none()
        {
            self.queried_tables().insert(reading.place.clone(), Arc::clone(snapshot));
        }
        if known.is_none() {
            self.opened.lock().await.push((reading, opened.clone()));
        }
        Ok(opened)
    }

    /// The latest version of the table at `location`, if a query has been resolved against it.
    pub fn queried_version(&self, location: &Location) -> Option<Arc<Snapshot>> {
        self.queried_tables().get(&self.place(location)).cloned()
    }

    /// For after resolving a query that will not be run.
    pub fn forget_queries(&self) {
        self.queried_tables().clear();
    }

    /// Lets the statement see the rows that have since been committed to one table, and forgets all
    /// that it resolved against that table. Fails if the table's definition has changed.
    pub async fn refresh(&mut self, location: &Location) -> Result<()> {
        let place = self.place(location);
        let before = self.snapshots.get_mut().remove(&place);
        self.opened.get_mut().retain(|(read, _)| read.place != place || read.travel.is_some());
        self.forget_queries();
        self.frames = OnceLock::new();
        let now = self.snapshot(&self.warehouse.log(location)).await?;
        Ok(before.map_or(Ok(()), |before| now.check_defined_as(&before))?)
    }

    /// One text for all the paths to a folder, which stays the same if the folder comes or goes.
    fn place(&self, location: &Location) -> String {
        let mut places = self.places.lock();
        places.entry(location.place()).or_insert_with(|| location.real_place()).clone()
    }

    fn queried_tables(&self) -> MutexGuard<'_, HashMap<String, Arc<Snapshot>>> {
        self.queried.lock()
    }

    pub fn resolver(&self) -> Resolver<'_> {
        let resolver = Resolver::new(self, &self.language);
        if self.options.rehearsal.is_some() { resolver.past_caches() } else { resolver }
    }

    pub async fn resolve(&self, query: &Query) -> Result<Resolved> {
        Ok(self.resolver().query(query).await?)
    }

    /// Runs a write to a folder of files, which may have changed it even if it fails.
    pub async fn writing<T>(&self, folder: &Location, write: impl Future<Output = T>) -> T {
        let result = write.await;
        self.warehouse.listings.written(&folder.place());
        result
    }

    pub fn engine(&self) -> Engine<'_> {
        let (options, cleanups) = (&self.options, &self.cleanups);
        Engine { state: &self.planner, dialect: self, options, cleanups }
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
