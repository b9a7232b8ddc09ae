//! `spark.sql`, and the DataFrames that a query or a statement refers to.

use std::sync::Arc;

use bayou_spark::plan::{Command, Node, Query, Statement};
use bayou_spark::{Arguments, Unparsed, split_script};

use crate::error::required;
use crate::expression::literal::{literal, literals};
use crate::proto::relation::RelType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

type Tables = Vec<(String, Arc<Query>)>;

impl Translator<'_> {
    /// The statement, if the relation is SQL text, with or without DataFrames in it.
    pub fn as_sql(&mut self, relation: &RelType) -> Result<Option<Statement>> {
        match relation {
            RelType::Sql(sql) => self.sql(sql, Vec::new()).map(Some),
            RelType::WithRelations(with)
                if let Some(RelType::Sql(sql)) = &required(&with.root, "root")?.rel_type =>
            {
                let tables = self.referenced(with)?;
                self.sql(sql, tables).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn with_relations(&mut self, with: &proto::WithRelations) -> Result<Node> {
        let tables = self.referenced(with)?;
        match required(&required(&with.root, "root")?.rel_type, "relation")? {
            RelType::Sql(sql) => self.sql_query(sql, tables),
            other => self.node(other),
        }
    }

    /// Keeps each DataFrame for the subqueries that name its id, and lists those with aliases.
    fn referenced(&mut self, with: &proto::WithRelations) -> Result<Tables> {
        let mut tables = Vec::new();
        for reference in &with.references {
            let query = self.shared_query(reference)?;
            if let Node::Alias { name, .. } = &query.node {
                tables.push((name.clone(), Arc::clone(&query)));
            }
            self.references.extend(query.id.map(|id| (id.0, query)));
        }
        Ok(tables)
    }

    pub(super) fn sql_query(&mut self, sql: &proto::Sql, tables: Tables) -> Result<Node> {
        match self.sql(sql, tables)? {
            Statement::Query(query) => Ok(query.node),
            Statement::Command(_) => Err(Error::lacking("A SQL command inside a query")),
        }
    }

    #[expect(deprecated, reason = "older clients send their parameters in these fields")]
    fn sql(&mut self, sql: &proto::Sql, tables: Tables) -> Result<Statement> {
        let positional = [literals(&sql.pos_args)?, self.exprs(&sql.pos_arguments)?].concat();
        let mut named = Vec::new();
        for (name, value) in &sql.args {
            named.push((name.clone(), literal(value)?));
        }
        for (name, value) in &sql.named_arguments {
            named.push((name.clone(), self.expr(value)?));
        }
        let has_arguments = named.len() + positional.len() + tables.len() > 0;
        let arguments = Arguments { named, positional, tables, fixes_draws: self.is_final };
        let statement = self.session().parse(&only_statement(&sql.query)?, &arguments)?;
        // A stored view is its text, in which the arguments would be missing.
        if let Statement::Command(command) = &statement
            && matches!(&**command, Command::CreateView(view) if has_arguments && !view.temporary)
        {
            return Err(Error::lacking(
                "A permanent view with parameters or DataFrames in its text",
            ));
        }
        Ok(statement)
    }
}

fn only_statement(text: &str) -> Result<Unparsed<'_>> {
    let mut statements = split_script(text);
    let Some(first) = statements.next() else {
        return Err(Error::invalid("PARSE_EMPTY_STATEMENT", "The SQL text holds no statement."));
    };
    if statements.next().is_some() {
        let message = "The SQL text holds several statements. Pass one to each spark.sql call.";
        return Err(Error::invalid("PARSE_SYNTAX_ERROR", message));
    }
    Ok(first)
}
