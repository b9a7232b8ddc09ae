//! `SHOW` and `DESCRIBE`.

use bayou_types::{Name, same_name};

use super::cursor::Parser;
use super::lexer::Kind;
use super::statement::DATABASE;
use crate::Result;
use crate::plan::Command;

/// Whether each form lists the user's functions, and whether the built-in ones.
const FUNCTION_KINDS: [(&str, (bool, bool)); 4] = [
    ("FUNCTIONS", (true, true)),
    ("ALL FUNCTIONS", (true, true)),
    ("USER FUNCTIONS", (true, false)),
    ("SYSTEM FUNCTIONS", (false, true)),
];

impl Parser<'_> {
    pub fn show(&mut self) -> Result<Command> {
        self.refuse("SHOW", &["PROCEDURES", "GRANT", "ROLES", "LOCKS", "INDEXES"])?;
        if self.eat("CATALOGS") {
            Ok(Command::ShowCatalogs { pattern: self.pattern()? })
        } else if self.eat("TABLE EXTENDED") {
            let database = self.container()?;
            self.expect("LIKE")?;
            let pattern = self.string()?;
            self.refuse("SHOW TABLE EXTENDED with", &["PARTITION"])?;
            Ok(Command::ShowTableExtended { database, pattern })
        } else if self.eat_any(&["DATABASES", "SCHEMAS", "NAMESPACES"]) {
            Ok(Command::ShowDatabases { catalog: self.container()?, pattern: self.pattern()? })
        } else if self.eat("TABLES") {
            Ok(Command::ShowTables { database: self.container()?, pattern: self.pattern()? })
        } else if self.eat("VIEWS") {
            Ok(Command::ShowViews { database: self.container()?, pattern: self.pattern()? })
        } else if let Some((user, system)) = self.choose(&FUNCTION_KINDS) {
            self.container()?;
            let is_bare = self.peek().is_identifier() && !self.at("LIKE");
            let pattern =
                if is_bare { Some(self.name()?.last().to_owned()) } else { self.pattern()? };
            Ok(Command::ShowFunctions { user, system, pattern })
        } else if self.eat("COLUMNS") {
            self.show_columns()
        } else if self.eat("TBLPROPERTIES") {
            let table = self.name()?;
            let key = self.at("(").then(|| self.bracketed(Self::property_key)).transpose()?;
            Ok(Command::ShowProperties { table, key })
        } else if self.eat("PARTITIONS") {
            Ok(Command::ShowPartitions { table: self.name()?, partition: self.partition_spec()? })
        } else if self.eat("CREATE TABLE") {
            let table = self.name()?;
            self.refuse("SHOW CREATE TABLE", &["AS SERDE"])?;
            Ok(Command::ShowCreateTable { table })
        } else if self.eat("CURRENT") && self.eat_any(DATABASE) {
            Ok(Command::ShowCurrentDatabase)
        } else {
            Err(self.expected(
                "DATABASES, TABLES, VIEWS, COLUMNS, FUNCTIONS, TBLPROPERTIES, PARTITIONS or CREATE \
                 TABLE",
            ))
        }
    }

    fn container(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["FROM", "IN"]).then(|| self.name()).transpose()
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || self.peek().kind == Kind::String).then(|| self.string()).transpose()
    }

    fn show_columns(&mut self) -> Result<Command> {
        let table = self.container()?.ok_or_else(|| self.expected("FROM or IN"))?;
        let start = self.peek();
        let table = match (self.container()?, table.0.as_slice()) {
            (None, _) => table,
            (Some(database), [_]) => Name([database.0, table.0].concat()),
            (Some(database), [.., own, _]) if same_name(own, database.last()) => table,
            (Some(database), _) => {
                let message = format!("{table} is not in the database {database}");
                return Err(self.error_at(start, "SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE", &message));
            }
        };
        Ok(Command::ShowColumns { table })
    }

    /// Consumes one of `words` unless it is itself the name of the table to describe.
    fn eat_before_name(&mut self, words: &[&str]) -> bool {
        !self.ahead(1).is_any(&["", "."]) && self.eat_any(words)
    }

    pub fn describe(&mut self) -> Result<Command> {
        if self.ahead(1).is_identifier() {
            self.refuse("DESCRIBE", &["PROCEDURE"])?;
        }
        if self.eat_before_name(DATABASE) {
            let extended = self.eat_before_name(&["EXTENDED"]);
            Ok(Command::DescribeDatabase { name: self.name()?, extended })
        } else if self.eat_before_name(&["FUNCTION"]) {
            self.eat_before_name(&["EXTENDED"]);
            Ok(Command::DescribeFunction { name: self.function_name()? })
        } else if self.eat_before_name(&["HISTORY"]) {
            let table = self.delta_table()?;
            Ok(Command::DescribeHistory { table, limit: self.after("LIMIT", Self::unsigned)? })
        } else if self.eat_before_name(&["DETAIL"]) {
            Ok(Command::DescribeDetail { table: self.delta_table()? })
        } else if self.eat_before_name(&["QUERY"]) || (self.at_query() && !self.at("TABLE")) {
            Ok(Command::DescribeQuery { query: self.query()? })
        } else {
            self.describe_table()
        }
    }

    /// A word, a string or an operator.
    fn function_name(&mut self) -> Result<String> {
        match self.peek().kind {
            Kind::String => self.string(),
            Kind::Symbol => Ok(self.advance().text.to_owned()),
            _ => self.identifier(),
        }
    }

    fn describe_table(&mut self) -> Result<Command> {
        self.eat_before_name(&["TABLE"]);
        let extended = self.eat_before_name(&["EXTENDED", "FORMATTED"]);
        let table = self.name()?;
        self.refuse("DESCRIBE with", &["PARTITION (", "AS JSON"])?;
        let column = self.peek().is_identifier().then(|| self.name()).transpose()?;
        Ok(Command::DescribeTable { table, extended, column })
    }
}
