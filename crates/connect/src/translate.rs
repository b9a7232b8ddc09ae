//! From Connect's messages to the plan that SQL parses to.
//!
//! [`Translator::query`] and [`Translator::expr`] build plans and change nothing, so analysis uses
//! them freely. Whatever has an effect comes only from [`Translator::action`], which is called
//! once for each operation.

use bayou_session::plan::{Query, Statement};
use bayou_session::{Session, parse_script};
use tokio::runtime::Handle;

use crate::client::Client;
use crate::error::{invalid, malformed, required};
use crate::proto::plan::OpType;
use crate::proto::relation::RelType;
use crate::{Result, proto};

/// The context of one request's translation.
pub struct Translator<'a> {
    pub client: &'a Client,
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
    Show { query: Query, rows: usize, truncate: usize, vertical: bool },
}

impl<'a> Translator<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client }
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
                Some(RelType::ShowString(show)) => Ok(Action::Show {
                    query: self.query(required(&show.input, "input")?)?,
                    rows: usize::try_from(show.num_rows).unwrap_or(0),
                    truncate: usize::try_from(show.truncate).unwrap_or(0),
                    vertical: show.vertical,
                }),
                _ => self.statement(relation).map(Action::Fetch),
            },
        }
    }

    /// A relation at the root of a plan, the only place where it may be a command.
    pub fn statement(&mut self, relation: &proto::Relation) -> Result<Statement> {
        match required(&relation.rel_type, "relation")? {
            RelType::Sql(sql) => self.sql(sql),
            _ => self.query(relation).map(Statement::Query),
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

/// The one statement that `text` holds.
pub fn parse_statement(text: &str) -> Result<Statement> {
    let mut statements = parse_script(text);
    let Some(first) = statements.next().transpose()? else {
        return Err(invalid("PARSE_EMPTY_STATEMENT", "The SQL text holds no statement."));
    };
    if statements.next().is_some() {
        let message = "The SQL text holds several statements. Pass one to each spark.sql call.";
        return Err(invalid("PARSE_SYNTAX_ERROR", message));
    }
    Ok(first)
}
