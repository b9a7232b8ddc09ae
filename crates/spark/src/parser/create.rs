//! `CREATE` and `REPLACE`, of databases, tables and views.

use bayou_types::Name;

use super::cursor::Parser;
use super::statement::DATABASE;
use crate::Result;
use crate::plan::{
    Command, CreateDatabase, CreateMode, CreateTable, CreateView, CreateViewUsing, GLOBAL_DATABASE,
    Template,
};

const UNSUPPORTED_OBJECTS: &[&str] = &[
    "TEMPORARY TABLE",
    "TEMP TABLE",
    "FUNCTION",
    "TEMPORARY FUNCTION",
    "TEMP FUNCTION",
    "MATERIALIZED VIEW",
    "STREAMING TABLE",
    "INDEX",
    "ROLE",
];

const UNSUPPORTED_TABLE_CLAUSES: &[&str] =
    &["CLUSTERED BY", "SKEWED BY", "ROW FORMAT", "STORED AS", "STORED BY", "DEFAULT COLLATION"];

impl Parser<'_> {
    pub fn create(&mut self) -> Result<Command> {
        if self.eat_any(DATABASE) {
            return self.create_database();
        }
        let mode = if self.eat("OR REPLACE") { CreateMode::OrReplace } else { CreateMode::Create };
        self.refuse("CREATE", UNSUPPORTED_OBJECTS)?;
        if let Some(external) = self.choose(&[("TABLE", false), ("EXTERNAL TABLE", true)]) {
            return self.create_table(mode, external);
        }
        let is_global = self.eat_any(&["GLOBAL TEMPORARY", "GLOBAL TEMP"]);
        let temporary = is_global || self.eat_any(&["TEMPORARY", "TEMP"]);
        if !self.eat("VIEW") {
            return Err(self.expected("TABLE, VIEW or DATABASE"));
        }
        let mode = self.if_not_exists(mode)?;
        let mut name = self.name()?;
        if is_global {
            name.0.insert(0, GLOBAL_DATABASE.to_owned());
        }
        self.create_view(name, mode, temporary)
    }

    pub fn replace_table(&mut self) -> Result<Command> {
        self.expect("TABLE")?;
        self.create_table(CreateMode::Replace, false)
    }

    fn if_not_exists(&mut self, mode: CreateMode) -> Result<CreateMode> {
        if mode != CreateMode::Create && self.at("IF NOT EXISTS") {
            return Err(self.expected("a name, since REPLACE and IF NOT EXISTS exclude each other"));
        }
        Ok(if self.eat("IF NOT EXISTS") { CreateMode::IfNotExists } else { mode })
    }

    /// Consumes the first words of the next of `clauses`, which come in any order, each once.
    pub fn next_clause(
        &mut self,
        clauses: &[&'static str],
        seen: &mut Vec<&'static str>,
    ) -> Result<Option<&'static str>> {
        let Some(&clause) = clauses.iter().find(|clause| self.at(clause)) else { return Ok(None) };
        if seen.contains(&clause) {
            let message = format!("{clause} is given twice");
            return Err(self.error_at(self.peek(), "DUPLICATE_CLAUSES", &message));
        }
        seen.push(clause);
        self.eat(clause);
        Ok(Some(clause))
    }

    fn create_database(&mut self) -> Result<Command> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut database =
            CreateDatabase { name: self.name()?, if_not_exists, ..Default::default() };
        let clauses = ["COMMENT", "LOCATION", "WITH DBPROPERTIES", "WITH PROPERTIES"];
        let mut seen = Vec::new();
        while let Some(clause) = self.next_clause(&clauses, &mut seen)? {
            match clause {
                "COMMENT" => database.comment = Some(self.string()?),
                "LOCATION" => database.location = Some(self.string()?),
                _ => database.properties.extend(self.properties()?),
            }
        }
        self.refuse("CREATE DATABASE with", &["DEFAULT COLLATION"])?;
        Ok(Command::CreateDatabase(database))
    }

    fn create_table(&mut self, mode: CreateMode, external: bool) -> Result<Command> {
        let mode = self.if_not_exists(mode)?;
        let mut table = CreateTable { name: self.name()?, mode, external, ..Default::default() };
        let start = self.peek();
        table.template = self.template()?;
        let clauses: &[_] = match table.template {
            Some(Template::Clone { .. }) => &["LOCATION", "TBLPROPERTIES"],
            Some(Template::Like(_)) => &["USING", "LOCATION", "TBLPROPERTIES"],
            None => {
                self.table_elements(&mut table)?;
                table.format = self.after("USING", Self::format)?;
                &["OPTIONS", "PARTITIONED BY", "CLUSTER BY", "LOCATION", "COMMENT", "TBLPROPERTIES"]
            }
        };
        let mut seen = Vec::new();
        while let Some(clause) = self.next_clause(clauses, &mut seen)? {
            match clause {
                "USING" => table.format = Some(self.format()?),
                "CLUSTER BY" => {
                    self.refuse("CLUSTER BY", &["AUTO"])?;
                    table.clustered_by = self.bracketed_list(Self::name)?;
                }
                "OPTIONS" => table.options = self.properties()?,
                "PARTITIONED BY" => self.partitioning(&mut table)?,
                "LOCATION" => table.location = Some(self.string()?),
                "COMMENT" => table.comment = Some(self.string()?),
                _ => table.properties = self.properties()?,
            }
        }
        self.refuse("CREATE TABLE with", UNSUPPORTED_TABLE_CLAUSES)?;
        if !table.clustered_by.is_empty() && !table.partitioned_by.is_empty() {
            let class = "SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED";
            return Err(self.error_at(start, class, "A table is either clustered or partitioned"));
        }
        if table.template.is_none() && (self.eat("AS") || self.at_query()) {
            if !table.columns.is_empty() {
                let message = "A table made from a query takes its columns and types from it";
                return Err(self.error_at(start, "OPERATION_NOT_ALLOWED", message));
            }
            table.query = Some(self.query()?);
        }
        Ok(Command::CreateTable(table))
    }

    fn format(&mut self) -> Result<String> {
        Ok(self.name()?.0.join(".").to_lowercase())
    }

    fn template(&mut self) -> Result<Option<Template>> {
        let kinds = [("SHALLOW CLONE", false), ("DEEP CLONE", true), ("CLONE", true)];
        let Some(deep) = self.choose(&kinds) else {
            return Ok(self.after("LIKE", Self::name)?.map(Template::Like));
        };
        Ok(Some(Template::Clone { source: self.name()?, as_of: self.as_of()?, deep }))
    }

    /// The columns and constraints in brackets, if there are any.
    fn table_elements(&mut self, table: &mut CreateTable) -> Result<()> {
        // A first column may be called `from` or `values`, so only these words start a query here.
        let is_query = self.ahead(1).is_any(&["SELECT", "WITH", "("]);
        if !self.at("(") || is_query {
            return Ok(());
        }
        self.bracketed_list(|parser| {
            if !parser.at_constraint() {
                table.columns.push(parser.column_definition()?);
            }
            while parser.at_constraint() {
                table.constraints.push(parser.constraint()?);
            }
            Ok(())
        })?;
        Ok(())
    }

    fn partitioning(&mut self, table: &mut CreateTable) -> Result<()> {
        table.partitioned_by = self.bracketed_list(|parser| {
            if parser.ahead(1).is_any(&["(", "."]) {
                return Err(parser.refusal("Partitioning by an expression or a nested field"));
            }
            let name = parser.identifier()?;
            if parser.peek().is_identifier() {
                table.columns.push(parser.column_named(name.clone())?);
            }
            Ok(name)
        })?;
        Ok(())
    }

    fn create_view(&mut self, name: Name, mode: CreateMode, temporary: bool) -> Result<Command> {
        let after_columns = if self.at("(") { self.past_brackets(0) } else { 0 };
        if temporary && mode != CreateMode::IfNotExists && self.ahead(after_columns).is("USING") {
            return self.create_view_using(name, mode == CreateMode::OrReplace);
        }
        let column = |p: &mut Self| Ok((p.identifier()?, p.after("COMMENT", Self::string)?));
        let columns = if self.at("(") { self.bracketed_list(column)? } else { Vec::new() };
        let (mut comment, mut properties, mut seen) = (None, Vec::new(), Vec::new());
        while let Some(clause) = self.next_clause(&["COMMENT", "TBLPROPERTIES"], &mut seen)? {
            match clause {
                "COMMENT" => comment = Some(self.string()?),
                _ => properties = self.properties()?,
            }
        }
        self.refuse("CREATE VIEW", &["WITH SCHEMA", "PARTITIONED ON", "DEFAULT COLLATION"])?;
        self.expect("AS")?;
        let first = self.peek();
        let query = self.query()?;
        let text = self.text_since(first).to_owned();
        let view = CreateView { name, mode, temporary, columns, comment, properties, query, text };
        Ok(Command::CreateView(view))
    }

    fn create_view_using(&mut self, name: Name, replace: bool) -> Result<Command> {
        let columns = self.at("(").then(|| self.bracketed_list(Self::column_definition));
        let columns = columns.transpose()?.unwrap_or_default();
        self.expect("USING")?;
        let format = self.format()?;
        let options = self.after("OPTIONS", Self::properties)?.unwrap_or_default();
        Ok(Command::CreateViewUsing(CreateViewUsing { name, replace, columns, format, options }))
    }
}
