//! The first words of a statement, and the statements too short for a file of their own.

use bayou_types::Name;
use datafusion::common::ScalarValue;

use super::cursor::Parser;
use super::lexer::Kind;
use super::query::with;
use crate::Result;
use crate::plan::{
    Command, CreateMode, CreateView, ExplainMode, Expr, PartitionSpec, Properties, Statement,
};

/// Statements of Spark and Delta that we do not run.
const UNSUPPORTED: &[&str] = &[
    "FSCK",
    "ANALYZE TABLES",
    "MSCK",
    "REPAIR",
    "LOAD DATA",
    "ADD",
    "LIST",
    "GRANT",
    "REVOKE",
    "DECLARE",
    "EXECUTE IMMEDIATE",
    "CALL",
    "BEGIN",
    "START TRANSACTION",
    "COMMIT",
    "ROLLBACK",
    "EXPORT",
    "IMPORT",
    "LOCK",
    "UNLOCK",
    "SET VAR",
    "SET VARIABLE",
    "SET ROLE",
    "SET COLLATION",
    "REFRESH FUNCTION",
    "COMMENT ON DATABASE",
    "COMMENT ON SCHEMA",
    "COMMENT ON NAMESPACE",
];

pub(super) const DATABASE: &[&str] = &["DATABASE", "SCHEMA", "NAMESPACE"];

type Production<'a> = fn(&mut Parser<'a>) -> Result<Command>;

impl<'a> Parser<'a> {
    pub fn statement(&mut self) -> Result<Statement> {
        self.refuse("", UNSUPPORTED)?;
        let tables = self.common_tables()?;
        let changes: [(&str, Production<'a>); 4] = [
            ("INSERT", Self::insert),
            ("UPDATE", Self::update),
            ("DELETE", Self::delete),
            ("MERGE", Self::merge),
        ];
        let production = if let Some(production) = self.choose(&changes) {
            self.leading_tables = tables;
            production
        } else if self.at_query() || self.at("(") || !tables.is_empty() {
            let query = with(tables, self.query_body()?);
            self.refuse("FROM followed by", &["INSERT"])?;
            return Ok(Statement::Query(query));
        } else {
            self.other_command().ok_or_else(|| self.expected("a statement"))?
        };
        Ok(Statement::Command(Box::new(production(self)?)))
    }

    fn other_command(&mut self) -> Option<Production<'a>> {
        let commands: [(&str, Production<'a>); 27] = [
            ("CREATE", Self::create),
            ("REPLACE", Self::replace_table),
            ("DROP", Self::drop),
            ("ALTER", Self::alter),
            ("USE", Self::use_database),
            ("SHOW", Self::show),
            ("DESCRIBE", Self::describe),
            ("DESC", Self::describe),
            ("SET TIME ZONE", Self::set_time_zone),
            ("SET CATALOG", Self::set_catalog),
            ("SET", Self::set),
            ("RESET", Self::reset),
            ("EXPLAIN", Self::explain),
            ("REFRESH", Self::refresh),
            ("ANALYZE TABLE", Self::analyze),
            ("CACHE", Self::cache),
            ("UNCACHE TABLE", Self::uncache),
            ("CLEAR CACHE", |_| Ok(Command::ClearCache)),
            ("COMMENT", Self::comment_on_table),
            ("TRUNCATE", Self::truncate),
            ("OPTIMIZE", Self::optimize),
            ("VACUUM", Self::vacuum),
            ("CONVERT", Self::convert),
            ("RESTORE", Self::restore),
            ("REORG", Self::reorg),
            ("GENERATE", Self::generate),
            ("COPY INTO", Self::copy_into),
        ];
        self.choose(&commands)
    }

    fn use_database(&mut self) -> Result<Command> {
        if self.ahead(1).is_identifier() {
            self.eat_any(DATABASE);
        }
        Ok(Command::UseDatabase { name: self.name()? })
    }

    fn set_catalog(&mut self) -> Result<Command> {
        let name = if self.peek().kind == Kind::String { self.string() } else { self.identifier() };
        Ok(Command::SetCatalog { name: name? })
    }

    fn set(&mut self) -> Result<Command> {
        if self.at_end() || self.eat("- v") {
            return Ok(Command::ShowSettings { key: None });
        }
        let key = self.setting_key()?;
        if !self.eat("=") {
            return Ok(Command::ShowSettings { key: Some(key) });
        }
        let first = self.peek();
        if first.kind == Kind::Quoted && self.ahead(1).kind == Kind::End {
            return Ok(Command::Set { key, value: self.identifier()? });
        }
        while !self.at_end() && self.peek().kind != Kind::Unclosed {
            self.advance();
        }
        Ok(Command::Set { key, value: self.text_since(first).to_owned() })
    }

    /// Text in backticks, or everything up to the next space or `=`.
    fn setting_key(&mut self) -> Result<String> {
        let first = self.peek();
        if first.kind != Kind::Word {
            return self.identifier();
        }
        let mut last = self.advance();
        while !self.at_end() && !self.at("=") && self.peek().start == last.end() {
            last = self.advance();
        }
        Ok(self.text_since(first).to_owned())
    }

    fn reset(&mut self) -> Result<Command> {
        Ok(Command::Reset { key: (!self.at_end()).then(|| self.setting_key()).transpose()? })
    }

    fn set_time_zone(&mut self) -> Result<Command> {
        if self.eat("LOCAL") {
            return Ok(Command::SetTimeZone { zone: None });
        }
        let start = self.peek();
        if !self.at_interval() {
            return Ok(Command::SetTimeZone { zone: Some(self.string()?) });
        }
        match self.interval()? {
            Expr::Interval { value: ScalarValue::DurationMicrosecond(Some(micros)), .. }
                if micros % 1_000_000 == 0 && micros.unsigned_abs() <= 18 * 3_600_000_000 =>
            {
                let (sign, seconds) =
                    (if micros < 0 { '-' } else { '+' }, micros.abs() / 1_000_000);
                let zone = format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
                let rest =
                    if seconds % 60 == 0 { String::new() } else { format!(":{:02}", seconds % 60) };
                Ok(Command::SetTimeZone { zone: Some(zone + &rest) })
            }
            _ => {
                let message = "An offset is whole seconds, and at most 18 hours";
                Err(self.error_at(
                    start,
                    "INVALID_INTERVAL_FORMAT.TIMEZONE_INTERVAL_OUT_OF_RANGE",
                    message,
                ))
            }
        }
    }

    fn explain(&mut self) -> Result<Command> {
        self.refuse("EXPLAIN", &["CODEGEN", "COST", "LOGICAL"])?;
        let modes = [
            ("ANALYZE", ExplainMode::Analyze),
            ("EXTENDED", ExplainMode::Extended),
            ("FORMATTED", ExplainMode::Formatted),
        ];
        let mode = self.choose(&modes).unwrap_or(ExplainMode::Simple);
        Ok(Command::Explain { mode, statement: self.nested(Self::statement)? })
    }

    fn refresh(&mut self) -> Result<Command> {
        if !self.eat("TABLE") {
            return Ok(Command::RefreshPath { path: self.string()? });
        }
        Ok(Command::RefreshTable { table: self.name()? })
    }

    fn analyze(&mut self) -> Result<Command> {
        let table = self.name()?;
        self.partition_spec()?;
        self.expect("COMPUTE STATISTICS")?;
        self.eat_any(&["NOSCAN", "FOR ALL COLUMNS"]);
        let columns = self.after("FOR COLUMNS", |parser| parser.list(Self::name))?;
        Ok(Command::Analyze { table, columns: columns.unwrap_or_default() })
    }

    fn cache(&mut self) -> Result<Command> {
        let is_lazy = self.eat("LAZY");
        self.expect("TABLE")?;
        let table = self.name()?;
        // The one option is the storage level, which changes no row.
        self.after("OPTIONS", Self::properties)?;
        let has_query = self.eat("AS") || !self.at_end();
        let first = self.peek();
        let view = has_query.then(|| self.query()).transpose()?.map(|query| CreateView {
            name: table.clone(),
            mode: CreateMode::Create,
            temporary: true,
            columns: Vec::new(),
            comment: None,
            properties: Vec::new(),
            query,
            text: self.text_since(first).to_owned(),
        });
        Ok(Command::Cache { table, view, is_lazy })
    }

    fn uncache(&mut self) -> Result<Command> {
        Ok(Command::Uncache { if_exists: self.eat("IF EXISTS"), table: self.name()? })
    }

    /// Delta's statements take `'/path'` for a table too.
    pub fn delta_table(&mut self) -> Result<Name> {
        if self.peek().kind == Kind::String {
            return Ok(Name(vec!["delta".to_owned(), self.string()?]));
        }
        self.name()
    }

    /// A list whose brackets are optional.
    pub fn loose_list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.bracketed_list(item) } else { self.list(item) }
    }

    /// `(key = value, ..)`, where the `=` is optional.
    pub fn properties(&mut self) -> Result<Properties> {
        let mut properties = Properties::new();
        self.bracketed_list(|parser| {
            let start = parser.peek();
            let key = parser.property_key()?;
            if properties.iter().any(|(known, _)| *known == key) {
                let message = format!("The key `{key}` is given twice");
                return Err(parser.error_at(start, "DUPLICATE_KEY", &message));
            }
            parser.eat("=");
            properties.push((key, parser.property_value()?));
            Ok(())
        })?;
        Ok(properties)
    }

    pub fn property_key(&mut self) -> Result<String> {
        if self.peek().kind == Kind::String {
            return Ok(self.single_string());
        }
        Ok(self.name()?.0.join("."))
    }

    fn property_value(&mut self) -> Result<String> {
        let token = self.peek();
        if token.kind == Kind::Number || token.is_any(&["TRUE", "FALSE"]) {
            return Ok(self.advance().text.to_ascii_lowercase());
        }
        self.string()
    }

    /// `PARTITION (a = 1, b)`, if it comes next.
    pub fn partition_spec(&mut self) -> Result<PartitionSpec> {
        let mut spec = PartitionSpec::new();
        if !self.eat("PARTITION") {
            return Ok(spec);
        }
        self.bracketed_list(|parser| {
            let start = parser.peek();
            let column = parser.identifier()?;
            if spec.iter().any(|(known, _)| bayou_types::same_name(known, &column)) {
                let message = format!("The partition column `{column}` is given twice");
                return Err(parser.error_at(start, "DUPLICATE_KEY", &message));
            }
            let value = parser.after("=", |parser| {
                parser.literal()?.ok_or_else(|| parser.expected("a literal"))
            })?;
            spec.push((column, value));
            Ok(())
        })?;
        Ok(spec)
    }
}
