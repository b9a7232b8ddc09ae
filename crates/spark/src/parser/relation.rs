//! The `FROM` clause: tables, joins, lateral views, `PIVOT` and `UNPIVOT`.

use std::sync::Arc;

use bayou_types::{Name, same_name};

use super::cursor::Parser;
use super::expr::CLAUSE_WORDS;
use super::lexer::Kind;
use crate::plan::{
    AsOf, Expr, Generate, Join, JoinCriteria, JoinKind, Node, Pivot, Query, Read, ReadOptions,
    Report, Unpivot,
};
use crate::{Result, types};

const JOINS: &[(&str, JoinKind)] = &[
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::Semi),
    ("LEFT SEMI JOIN", JoinKind::Semi),
    ("ANTI JOIN", JoinKind::Anti),
    ("LEFT ANTI JOIN", JoinKind::Anti),
];

/// Besides the clause words, these may follow a table and so are not taken for its alias.
const AFTER_TABLE: &[&str] = &[
    "JOIN",
    "INNER",
    "CROSS",
    "LEFT",
    "RIGHT",
    "FULL",
    "SEMI",
    "ANTI",
    "NATURAL",
    "ON",
    "USING",
    "SET",
    "PIVOT",
    "UNPIVOT",
    "TABLESAMPLE",
    "INSERT",
];

impl Parser<'_> {
    /// Everything after `FROM`. A comma binds no looser than `JOIN`: in `a, b JOIN c ON ..`, the
    /// condition sees all three.
    pub fn relations(&mut self) -> Result<Query> {
        let mut query = self.joined_tables()?;
        while self.eat(",") {
            query = self.join(query, JoinKind::Inner, |_| Ok(JoinCriteria::None))?;
            query = self.joins(query)?;
        }
        let query = self.lateral_views(query)?;
        self.joins(query)
    }

    fn joined_tables(&mut self) -> Result<Query> {
        self.eat("LATERAL");
        let first = self.table_primary()?;
        self.joins(first)
    }

    fn joins(&mut self, mut query: Query) -> Result<Query> {
        loop {
            let natural = self.eat("NATURAL");
            query = match self.choose(JOINS) {
                Some(kind) if natural => self.join(query, kind, |_| Ok(JoinCriteria::Natural))?,
                Some(kind) => self.join(query, kind, Self::join_criteria)?,
                None if natural => return Err(self.expected("JOIN")),
                None if self.eat("PIVOT") => self.pivot(query)?,
                None if self.eat("UNPIVOT") => self.unpivot(query)?,
                None => return Ok(query),
            };
        }
    }

    fn join(
        &mut self,
        left: Query,
        kind: JoinKind,
        criteria: fn(&mut Self) -> Result<JoinCriteria>,
    ) -> Result<Query> {
        let lateral = self.eat("LATERAL");
        let right = Arc::new(self.beside(Self::table_primary)?);
        let join = Join { left: Arc::new(left), right, kind, criteria: criteria(self)?, lateral };
        self.grow()?;
        Ok(Node::Join(Box::new(join)).into())
    }

    fn join_criteria(&mut self) -> Result<JoinCriteria> {
        Ok(if self.eat("ON") {
            JoinCriteria::On(self.expr()?)
        } else if self.eat("USING") {
            JoinCriteria::Using(self.bracketed_list(Self::identifier)?)
        } else {
            JoinCriteria::None
        })
    }

    pub fn table_primary(&mut self) -> Result<Query> {
        let query = if self.at("VALUES") && self.at_query() {
            return self.inline_table();
        } else if self.at_bracketed_query() {
            // The alias ends the reach of the subquery's own qualifiers and dropped columns.
            let input = Arc::new(self.bracketed(Self::query)?);
            let name = "__auto_generated_subquery_name".to_owned();
            Node::Alias { input, name, columns: Vec::new() }.into()
        } else if self.at("( DESCRIBE HISTORY") || self.at("( DESCRIBE DETAIL") {
            self.bracketed(Self::report)?
        } else if self.at("(") {
            self.bracketed(|parser| parser.nested(Self::joined_tables))?
        } else if let Some(read) = self.table_changes()? {
            Node::Read(read).into()
        } else if self.ahead(1).is("(") && !self.at("IDENTIFIER") {
            let name = self.identifier()?.to_lowercase();
            Node::TableFunction { name, args: self.arguments(Self::argument)? }.into()
        } else {
            self.read_or_argument()?
        };
        let query = if self.eat("TABLESAMPLE") { self.sample(query)? } else { query };
        self.aliased(query)
    }

    /// `DESCRIBE HISTORY` or `DESCRIBE DETAIL`, as a table.
    fn report(&mut self) -> Result<Query> {
        self.advance();
        let is_history = same_name(&self.identifier()?, "history");
        let report = Some(if is_history { Report::History } else { Report::Detail });
        let options = ReadOptions { report, ..ReadOptions::default() };
        let read = Node::Read(Read { name: self.delta_table()?, as_of: None, options }).into();
        Ok(match self.after("LIMIT", Self::expr)? {
            None => read,
            limit => Node::Limit { input: Arc::new(read), limit, offset: None }.into(),
        })
    }

    pub fn read(&mut self) -> Result<Read> {
        let name = self.name()?;
        let as_of = if self.eat("@") { Some(self.at_suffix()?) } else { self.as_of()? };
        Ok(Read { name, as_of: as_of.map(Box::new), options: self.table_options()?.into() })
    }

    pub fn table_options(&mut self) -> Result<Vec<(String, String)>> {
        if !self.at("WITH (") {
            return Ok(Vec::new());
        }
        self.advance();
        self.properties()
    }

    pub fn as_of(&mut self) -> Result<Option<AsOf>> {
        if self.ahead(2).is("AS") && self.ahead(3).is("OF") {
            self.eat("FOR");
        }
        if self.eat_any(&["TIMESTAMP AS OF", "SYSTEM_TIME AS OF"]) {
            return Ok(Some(AsOf::Timestamp(self.value()?)));
        }
        if !self.eat_any(&["VERSION AS OF", "SYSTEM_VERSION AS OF"]) {
            return Ok(None);
        }
        let token = self.peek();
        if token.kind != Kind::String {
            return Ok(Some(AsOf::Version(self.unsigned()?)));
        }
        let version = self.string()?.parse().map_err(|_| {
            self.error_at(token, "INVALID_TIME_TRAVEL_SPEC", "A version is a whole number")
        })?;
        Ok(Some(AsOf::Version(version)))
    }

    /// `table@v1`, or `table@yyyyMMddHHmmssSSS`.
    fn at_suffix(&mut self) -> Result<AsOf> {
        let text = self.peek().text;
        let version = text.strip_prefix(['v', 'V']).and_then(|digits| digits.parse().ok());
        let timestamp = chrono::NaiveDateTime::parse_from_str(text, "%Y%m%d%H%M%S%3f").ok();
        let timestamp = timestamp.map(|time| Expr::TypedLiteral {
            data_type: types::timestamp(),
            text: time.to_string(),
        });
        let as_of = version.map(AsOf::Version).or(timestamp.map(AsOf::Timestamp));
        let as_of = as_of.ok_or_else(|| self.expected("v and a version, or yyyyMMddHHmmssSSS"))?;
        self.advance();
        Ok(as_of)
    }

    pub fn table_alias(&mut self) -> Result<Option<String>> {
        let token = self.peek();
        let is_keyword = token.is_any(CLAUSE_WORDS) || token.is_any(AFTER_TABLE);
        (self.eat("AS") || (token.is_identifier() && !is_keyword))
            .then(|| self.identifier())
            .transpose()
    }

    pub fn aliased(&mut self, query: Query) -> Result<Query> {
        let Some(name) = self.table_alias()? else { return Ok(query) };
        Ok(Node::Alias { input: Arc::new(query), name, columns: self.optional_columns()? }.into())
    }

    pub fn lateral_views(&mut self, mut query: Query) -> Result<Query> {
        while self.eat("LATERAL VIEW") {
            let outer = self.eat("OUTER");
            let name = self.identifier()?.to_lowercase();
            let generator = self.ordinary_call(name)?;
            let qualifier = if self.at("AS") { None } else { Some(self.identifier()?) };
            let columns = match self.table_alias()? {
                Some(first) => {
                    let rest = self.after(",", |parser| parser.list(Self::identifier))?;
                    std::iter::once(first).chain(rest.into_iter().flatten()).collect()
                }
                None => Vec::new(),
            };
            let generate =
                Generate { input: Arc::new(query), generator, outer, qualifier, columns };
            query = Node::Generate(Box::new(generate)).into();
            self.grow()?;
        }
        Ok(query)
    }

    fn one_or_several<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.bracketed_list(item) } else { Ok(vec![item(self)?]) }
    }

    fn pivot(&mut self, input: Query) -> Result<Query> {
        self.expect("(")?;
        let aggregates = self.list(|parser| {
            let aggregate = parser.expr()?;
            if parser.at("FOR") {
                return Ok(aggregate);
            }
            parser.eat("AS");
            Ok(aggregate.alias(parser.identifier()?))
        })?;
        self.expect("FOR")?;
        let columns = self.one_or_several(|parser| parser.name().map(Expr::column))?;
        self.expect("IN")?;
        let values = self.bracketed_list(Self::named_expr)?;
        self.expect(")")?;
        self.grow()?;
        let pivot = Pivot { input: Arc::new(input), keys: None, aggregates, columns, values };
        self.aliased(Node::Pivot(Box::new(pivot)).into())
    }

    fn unpivot(&mut self, input: Query) -> Result<Query> {
        let nulls = self.choose(&[("INCLUDE NULLS", true), ("EXCLUDE NULLS", false)]);
        self.expect("(")?;
        let value_columns = self.one_or_several(Self::identifier)?;
        self.expect("FOR")?;
        let label_column = self.identifier()?;
        self.expect("IN")?;
        let groups = self.bracketed_list(|parser| {
            let columns: Vec<Name> = parser.one_or_several(Self::name)?;
            Ok((columns, parser.table_alias()?))
        })?;
        self.expect(")")?;
        self.grow()?;
        let include_nulls = nulls.unwrap_or(false);
        let unpivot =
            Unpivot { input: Arc::new(input), groups, label_column, value_columns, include_nulls };
        self.aliased(Node::Unpivot(Box::new(unpivot)).into())
    }
}
