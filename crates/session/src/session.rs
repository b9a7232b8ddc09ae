//! One user's state, and the ways to run a statement in it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use bayou_catalog::DEFAULT_DATABASE;
use bayou_engine::{Engine, Purpose};
use bayou_spark::plan::{Command, Expr, Query, Statement};
use bayou_spark::types::Zone;
use bayou_spark::{Arguments, Cache, Caches, Found, Unparsed, split_script};
use bayou_storage::{Location, redacted};
use bayou_table::TableDefinition;
use bayou_types::Name;
use parking_lot::{Mutex, MutexGuard};

use crate::lookup::Object;
use crate::scope::{Scope, result_schema};
use crate::settings::{SUBSTITUTE, Settings};
use crate::{Result, Rows, Warehouse, rerun, rows, watch};

/// Sessions on one [`Warehouse`] share its tables and nothing else. A session may run several
/// statements at once; each sees the settings and temporary views that there were at its start.
pub struct Session {
    pub python: crate::python::Python,
    pub(crate) warehouse: Warehouse,
    pub(crate) engine: Engine,
    state: Mutex<Arc<State>>,
    caches: Mutex<Caches>,
}

#[derive(Clone)]
pub struct State {
    pub settings: Settings,
    pub database: String,
    /// By name in lower case.
    pub temporary_views: BTreeMap<String, Object>,
    /// The tables and permanent views that count as cached, by full name.
    pub marked: HashMap<Name, Marked>,
}

#[derive(Clone)]
pub struct Marked {
    pub cache: Cache,
    /// A table of files keeps its listing, so that files which leave are missed.
    pub listed: Option<(TableDefinition, Found)>,
}

impl Session {
    pub fn new(warehouse: &Warehouse) -> Self {
        let state = State {
            settings: Settings::in_warehouse(warehouse.location.to_string()),
            database: DEFAULT_DATABASE.to_owned(),
            temporary_views: BTreeMap::new(),
            marked: HashMap::new(),
        };
        let engine = crate::engine::engine(warehouse, &state.settings);
        Self {
            python: Default::default(),
            warehouse: warehouse.clone(),
            engine,
            state: Mutex::new(Arc::new(state)),
            caches: Mutex::default(),
        }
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

    /// Takes on the settings, views and functions that another session has now.
    pub fn copy_from(&self, other: &Self) {
        let state = other.state();
        *self.lock() = state;
        self.python.copy_from(&other.python);
    }

    /// A new session that starts as this one is now.
    pub fn fork(&self) -> Self {
        let fork = Self::new(&self.warehouse);
        fork.copy_from(self);
        fork
    }

    /// The engine that it started with, which uses no cluster.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// A place from which others are located with its credentials.
    pub fn home(&self) -> Location {
        self.warehouse.location.with_settings(self.state().settings.given())
    }

    pub fn time_zone(&self) -> Result<Zone> {
        self.state().settings.time_zone()
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.update(|state| state.settings.set(key, value))
    }

    /// A setting's value, or else its default. Credentials that the session started with are
    /// redacted.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.state().settings.disclosed(key)
    }

    /// The settings that were given a value, with secrets redacted.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let shown = |(key, value): (&String, &String)| (key.clone(), redacted(key, value).into());
        self.state().settings.given().iter().map(shown).collect()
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
        self.sql_with(script, &Arguments::default()).await
    }

    /// As [`Session::sql`], with values for the parameter markers.
    pub async fn sql_with(&self, script: &str, arguments: &Arguments) -> Result<Rows> {
        let mut last = Rows::of(rows::nothing(), self.state().settings.time_zone()?);
        for text in split_script(script) {
            last.discard().await?;
            last = self.execute(&self.parse(&text, arguments)?).await?;
        }
        Ok(last)
    }

    /// Parses a statement, with the present value of each `${name}` in it.
    pub fn parse(&self, text: &Unparsed, arguments: &Arguments) -> Result<Statement> {
        text.statement(arguments, Some(&|name| self.variable(name)))
    }

    pub fn parse_expr(&self, text: &str, arguments: &Arguments) -> Result<Expr> {
        Unparsed::whole(text).expr(arguments, Some(&|name| self.variable(name)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let (state, is_own) = (self.state(), !self.warehouse.has_guests);
        let key = match name.split_once(':') {
            _ if state.settings.is(SUBSTITUTE, "false") => return Some(format!("${{{name}}}")),
            Some(("env", key)) => return std::env::var(key).ok().filter(|_| is_own),
            Some(("hivevar" | "hiveconf" | "spark" | "sparkconf", key)) => key,
            _ => name,
        };
        if is_own { state.settings.get(key) } else { state.settings.disclosed(key) }
    }

    pub async fn execute(&self, statement: &Statement) -> Result<Rows> {
        match statement {
            Statement::Query(query) => self.query(query).await,
            Statement::Command(command) => self.command(command).await,
        }
    }

    pub async fn query(&self, query: &Query) -> Result<Rows> {
        watch::query(async {
            let scope = Scope::new(self)?;
            let resolved = scope.resolve(query).await?;
            let batches = scope.engine.run(&resolved.plan, Purpose::Result).await?;
            Ok(Rows::renaming(batches, result_schema(&resolved), scope.language.time_zone))
        })
        .await
    }

    /// The columns that a query would return, with their NOT NULL and metadata. Nothing is run.
    pub async fn schema(&self, query: &Query) -> Result<SchemaRef> {
        let fields = match query.analyzed.as_ref().and_then(|analyzed| analyzed.fields()) {
            Some(fields) => fields,
            None => Scope::new(self)?.resolve(query).await?.fields,
        };
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The query with its views, database, functions, settings and lists of files fixed as they are
    /// now. Each run still reads the latest version of a table.
    pub async fn analyze(&self, query: Query) -> Result<Query> {
        Scope::new(self)?.cx().resolver().analyze(query, false).await
    }

    /// The same, on the versions that its tables have now.
    pub async fn fix_rows(&self, query: Query) -> Result<Query> {
        Scope::new(self)?.cx().resolver().analyze(query, true).await
    }

    /// A place for a query's rows, which is filled again whenever what it reads changes.
    pub fn new_cache(&self) -> Cache {
        self.caches.lock().add(bayou_table::input_state)
    }

    pub(crate) fn clear_caches(&self) {
        self.caches.lock().release();
    }

    /// The URLs of the data files that a query would read.
    pub async fn input_files(&self, query: &Query) -> Result<Vec<String>> {
        let resolved = Scope::new(self)?.cx().resolver().past_caches().query(query).await?;
        let plan = self.engine.plan(&resolved.plan, Purpose::Intermediate).await?;
        Ok(bayou_table::input_files(plan.as_ref()))
    }

    /// Runs a command to its end. One that loses to a concurrent writer has changed nothing, and
    /// where it is safe to, runs again on what that writer left.
    ///
    /// Dropping the future cancels the command. [`crate::settled`] waits for its files to be gone.
    pub async fn command(&self, command: &Command) -> Result<Rows> {
        watch::command(command, async {
            let mut scope = Scope::new(self)?;
            Ok(Rows::of(rerun::run(&mut scope, command).await?, scope.language.time_zone))
        })
        .await
    }

    pub(crate) fn state(&self) -> Arc<State> {
        Arc::clone(&self.lock())
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(Arc::make_mut(&mut self.lock()))
    }

    fn lock(&self) -> MutexGuard<'_, Arc<State>> {
        self.state.lock()
    }
}
