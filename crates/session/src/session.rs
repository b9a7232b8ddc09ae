//! One user's state, and the ways to run a statement in it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::{Schema, SchemaRef};
use bayou_spark::plan::{Command, Query, Statement};
use bayou_spark::{engine_state, parse_script};
use datafusion::execution::SessionState;
use datafusion::physical_plan::execute_stream;

use crate::catalog::DEFAULT_DATABASE;
use crate::limits::{ATTEMPT_PAUSE, MAX_STATEMENT_ATTEMPTS};
use crate::lookup::Object;
use crate::scope::{Scope, result_schema};
use crate::settings::Settings;
use crate::{Result, Rows, Warehouse, commands, memory, rows};

/// Sessions on one [`Warehouse`] share its tables and nothing else. A session may run several
/// statements at once; each sees the settings and temporary views that there were at its start.
pub struct Session {
    pub(crate) warehouse: Warehouse,
    pub(crate) engine: SessionState,
    state: Mutex<Arc<State>>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub settings: Settings,
    pub database: String,
    /// By name in lower case.
    pub temporary_views: BTreeMap<String, Object>,
}

impl Session {
    pub fn new(warehouse: &Warehouse) -> Self {
        let state = State {
            settings: Settings::in_warehouse(warehouse.location.to_string()),
            database: DEFAULT_DATABASE.to_owned(),
            temporary_views: BTreeMap::new(),
        };
        let config = memory::config_within(warehouse.runtime.memory_pool.memory_limit());
        let engine = engine_state(config, Arc::clone(&warehouse.runtime)).build();
        Self { warehouse: warehouse.clone(), engine, state: Mutex::new(Arc::new(state)) }
    }

    /// Applies the settings that the session starts with, and that `RESET` returns to.
    pub fn configured<'a>(
        self,
        settings: impl IntoIterator<Item = &'a (String, String)>,
    ) -> Result<Self> {
        settings.into_iter().try_for_each(|(key, value)| self.set(key, value))?;
        self.update(|state| state.settings.keep_as_initial());
        Ok(self)
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.update(|state| state.settings.set(key, value))
    }

    /// A setting's value, or else its default.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.state().settings.get(key)
    }

    /// The settings that were given a value.
    pub fn settings(&self) -> BTreeMap<String, String> {
        self.state().settings.given().clone()
    }

    /// Returns a setting to the value that the session started with.
    pub fn reset(&self, key: &str) {
        self.update(|state| state.settings.reset(Some(key)));
    }

    /// Whether `key` is a setting that we know, and that a running session can set.
    pub fn is_modifiable(key: &str) -> bool {
        crate::settings::is_modifiable(key)
    }

    /// Runs a script up to its first failure, and returns the rows of its last statement.
    pub async fn sql(&self, script: &str) -> Result<Rows> {
        let mut last = Rows::of(rows::nothing(), self.state().settings.time_zone()?);
        for statement in parse_script(script) {
            last.discard().await?;
            last = self.execute(&statement?).await?;
        }
        Ok(last)
    }

    pub async fn execute(&self, statement: &Statement) -> Result<Rows> {
        match statement {
            Statement::Query(query) => self.query(query).await,
            Statement::Command(command) => self.command(command).await,
        }
    }

    pub async fn query(&self, query: &Query) -> Result<Rows> {
        let scope = Scope::new(self)?;
        let resolved = scope.resolve(query).await?;
        let engine = bayou_spark::state_for(&self.engine, &resolved.plan)?;
        let plan = bayou_table::physical_plan(&engine, &resolved.plan).await?;
        let batches = execute_stream(plan, self.engine.task_ctx())?;
        Ok(Rows::renaming(batches, result_schema(&resolved), scope.language.time_zone))
    }

    /// The columns that a query would return, with their NOT NULL and metadata. Nothing is run.
    pub async fn schema(&self, query: &Query) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(Scope::new(self)?.resolve(query).await?.fields)))
    }

    /// A place for a query's rows, which is filled again whenever the files that it reads change.
    pub fn new_cache() -> bayou_spark::plan::Cache {
        bayou_spark::plan::Cache::new(bayou_table::input_state)
    }

    /// The URLs of the data files that a query would read.
    pub async fn input_files(&self, query: &Query) -> Result<Vec<String>> {
        let resolved = Scope::new(self)?.resolve(query).await?;
        let plan = bayou_table::physical_plan(&self.engine, &resolved.plan).await?;
        Ok(bayou_table::input_files(plan.as_ref()))
    }

    /// Runs a command to its end. One that loses to a concurrent writer has changed nothing, and
    /// where it is safe to, runs again on what that writer left.
    pub async fn command(&self, command: &Command) -> Result<Rows> {
        let mut attempt = 1;
        loop {
            let scope = Scope::new(self)?;
            match Box::pin(commands::run(&scope, command)).await {
                Err(error)
                    if attempt < MAX_STATEMENT_ATTEMPTS && commands::may_rerun(command, &error) => {
                }
                outcome => return Ok(Rows::of(outcome?, scope.language.time_zone)),
            }
            tokio::time::sleep(ATTEMPT_PAUSE * attempt).await;
            attempt += 1;
        }
    }

    pub(crate) fn state(&self) -> Arc<State> {
        Arc::clone(&self.lock())
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(Arc::make_mut(&mut self.lock()))
    }

    fn lock(&self) -> MutexGuard<'_, Arc<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
