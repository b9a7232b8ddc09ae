//! From Connect's messages to the plan that SQL parses to.
//!
//! [`Translator::query`] and [`Translator::expr`] build plans and change nothing, so analysis uses
//! them freely. Whatever has an effect comes only from [`Translator::action`], which is called
//! once for each operation.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use bayou_session::Session;
use bayou_session::render::{Style, TableLayout};
use bayou_spark::plan::{Command, PlanId, Query, Statement};
use bayou_types::Name;
use tokio::runtime::Handle;

use crate::client::Client;
use crate::error::{malformed, required};
use crate::observation::Observation;
use crate::proto::plan::OpType;
use crate::proto::relation::RelType;
use crate::{Result, proto};

/// The context of one request's translation.
pub struct Translator<'a> {
    pub client: &'a Client,
    /// By id, the DataFrames that expressions use as subqueries.
    pub references: HashMap<i64, Arc<Query>>,
    /// What the plan observes, for the action to report when it ends.
    pub observations: Vec<Arc<Observation>>,
    /// Whether the plan is to be analyzed and kept, and not translated anew for each action.
    pub is_final: bool,
    /// For `df[name]` where `df` is no part of the plan, the DataFrame that it has the column from.
    pub sources: HashMap<(PlanId, Name), PlanId>,
    /// Whether other sessions will read the plan, with their own credentials.
    pub is_shared: bool,
}

/// What a request asks to have done, and how it wants the answer.
pub enum Action {
    /// Run it and send its rows.
    Fetch(Statement),
    /// Run it and send nothing.
    Perform(Statement),
    /// `spark.sql`: run a command now and send its rows as a relation, but only check a query,
    /// and send `relation` back to stand for it.
    Sql { statement: Statement, relation: Option<Box<proto::Relation>> },
    /// Draw the first rows as text.
    Show { query: Query, rows: usize, layout: TableLayout },
    /// Run the command, if there is one, and send rows that are already known.
    Answer { command: Option<Box<Command>>, rows: RecordBatch },
    /// Run it, keep its rows, and send their id.
    Checkpoint(Query),
    /// Start, watch or stop a streaming query.
    Stream(Box<crate::stream::Request>),
    /// Send the events of the session's streaming queries, or stop that.
    Listen(proto::StreamingQueryListenerBusCommand),
    /// There is nothing left to run or to send.
    Done,
}

impl Action {
    pub fn fetch(command: Command) -> Self {
        Self::Fetch(Statement::Command(Box::new(command)))
    }

    pub fn perform(command: Command) -> Self {
        Self::Perform(Statement::Command(Box::new(command)))
    }

    /// Whether the DataFrames in it are run, and not only checked or given a name.
    pub fn reads_rows(&self) -> bool {
        match self {
            Self::Perform(Statement::Command(it)) => !matches!(**it, Command::CreateView(_)),
            Self::Sql { statement, .. } => matches!(statement, Statement::Command(_)),
            _ => true,
        }
    }

    pub fn value(command: Option<Command>, value: impl Array + 'static) -> Result<Self> {
        let rows = RecordBatch::try_from_iter([("value", Arc::new(value) as ArrayRef)])?;
        Ok(Self::Answer { command: command.map(Box::new), rows })
    }
}

impl<'a> Translator<'a> {
    pub fn new(client: &'a Client) -> Self {
        let (references, observations, sources) = Default::default();
        Self { client, references, observations, sources, is_final: false, is_shared: false }
    }

    pub fn session(&self) -> &'a Session {
        &self.client.session
    }

    /// Waits for something that a translation depends on, such as a schema. It must change nothing.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| Handle::current().block_on(work))
    }

    pub fn action(&mut self, plan: &proto::Plan) -> Result<Action> {
        match operation_of(plan)? {
            Operation::Command(command) => self.command(command),
            Operation::Relation(relation) => match &relation.rel_type {
                Some(RelType::ShowString(show)) => {
                    let style = if show.vertical { Style::Vertical } else { Style::Grid };
                    self.show(&show.input, show.num_rows, show.truncate, style)
                }
                Some(RelType::HtmlString(show)) => {
                    self.show(&show.input, show.num_rows, show.truncate, Style::Html)
                }
                _ => match self.call(relation)? {
                    Some(action) => Ok(action),
                    None => self.statement(relation).map(Action::Fetch),
                },
            },
        }
    }

    fn show(
        &mut self,
        input: &Option<Box<proto::Relation>>,
        rows: i32,
        truncate: i32,
        style: Style,
    ) -> Result<Action> {
        let [rows, truncate] = [rows, truncate].map(|count| usize::try_from(count).unwrap_or(0));
        let query = self.query(required(input, "input")?)?;
        Ok(Action::Show { query, rows, layout: TableLayout { truncate, style } })
    }

    /// A call of `spark.catalog` or of a `DeltaTable`, which is sent as if it were a relation.
    fn call(&mut self, relation: &proto::Relation) -> Result<Option<Action>> {
        let plan_id = relation.common.as_ref().and_then(|common| common.plan_id);
        match &relation.rel_type {
            Some(RelType::Catalog(call)) => self.catalog(call, plan_id),
            Some(RelType::Extension(extension)) => self.delta_action(extension),
            _ => Ok(None),
        }
    }

    /// A relation at the root of a plan, the only place where it may be a command.
    pub fn statement(&mut self, relation: &proto::Relation) -> Result<Statement> {
        match self.as_sql(required(&relation.rel_type, "relation")?)? {
            Some(Statement::Query(query)) => {
                Ok(Statement::Query(self.client.persisted.through_cache(relation, query)))
            }
            Some(command) => Ok(command),
            None => self.query(relation).map(Statement::Query),
        }
    }
}

pub enum Operation<'a> {
    Relation(&'a proto::Relation),
    Command(&'a proto::Command),
}

pub fn operation_of(plan: &proto::Plan) -> Result<Operation<'_>> {
    match required(&plan.op_type, "plan")? {
        OpType::Root(relation) => Ok(Operation::Relation(relation)),
        OpType::Command(command) => Ok(Operation::Command(command)),
        // Our settings ask clients not to compress, and this class makes one stop that does.
        OpType::CompressedOperation(_) => Err(malformed("compressed plans are not supported")),
    }
}
