//! One statement's view of the world, which holds still while the statement runs.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_log::{Log, Snapshot};
use bayou_spark::plan::Query;
use bayou_spark::{FrameColumn, Name, Resolved, Resolver};
use bayou_table::{Engine, Options};
use tokio::sync::{Mutex, OnceCell};

use crate::catalog::Contents;
use crate::session::State;
use crate::{Result, Session, Warehouse};

pub(crate) struct Scope<'a> {
    pub session: &'a Session,
    pub warehouse: &'a Warehouse,
    pub state: Arc<State>,
    pub language: bayou_spark::Settings,
    pub options: Options,
    /// The full name of each view that the statement has used. A temporary one's has one part.
    pub views_used: Mutex<Vec<Name>>,
    /// Where the DataFrame columns in a command's clauses lead.
    pub frames: OnceLock<Vec<FrameColumn<String>>>,
    catalog: OnceCell<Contents>,
    /// By location, so that two names for one table read the same version.
    snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
}

impl<'a> Scope<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        let state = session.state();
        let language = bayou_spark::Settings {
            time_zone: state.settings.time_zone()?,
            database: state.database.clone(),
            ..Default::default()
        };
        Ok(Self {
            session,
            warehouse: &session.warehouse,
            options: state.settings.table_options()?,
            state,
            language,
            views_used: Mutex::default(),
            frames: OnceLock::new(),
            catalog: OnceCell::new(),
            snapshots: Mutex::default(),
        })
    }

    pub async fn catalog(&self) -> Result<&Contents> {
        self.catalog.get_or_try_init(|| self.warehouse.catalog.read()).await
    }

    pub async fn snapshot(&self, log: &Log) -> Result<Arc<Snapshot>> {
        let (mut snapshots, key) = (self.snapshots.lock().await, log.location().to_string());
        if let Some(snapshot) = snapshots.get(&key) {
            return Ok(Arc::clone(snapshot));
        }
        let snapshot = log.snapshot().await?;
        snapshots.insert(key, Arc::clone(&snapshot));
        Ok(snapshot)
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver::new(self, &self.language)
    }

    pub async fn resolve(&self, query: &Query) -> Result<Resolved> {
        Ok(self.resolver().query(query).await?)
    }

    pub fn engine(&self) -> Engine<'_> {
        Engine { state: &self.session.engine, dialect: self, options: &self.options }
    }
}

/// A query's columns under the names that the user sees.
pub(crate) fn result_schema(resolved: &Resolved) -> SchemaRef {
    let columns = resolved.names.iter().zip(resolved.plan.schema().fields());
    let fields = columns.map(|(name, field)| Field::new(name, field.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
