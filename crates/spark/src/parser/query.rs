//! Queries: `WITH`, set operations, `SELECT` and the clauses that order and limit its rows.

use std::sync::Arc;

use bayou_types::same_name;

use super::cursor::Parser;
use super::expr::{AFTER_COLUMN, CLAUSE_WORDS};
use super::lexer::Kind;
use crate::Result;
use crate::limits::MAX_NESTING;
use crate::plan::{
    Aggregate, CommonTable, Expr, Grouping, Node, Query, SetOperator, SortKey, Window, WindowSpec,
};

type Operators<'a> = &'a [(&'a str, SetOperator)];

const LOOSE_OPERATORS: Operators = &[
    ("UNION", SetOperator::Union),
    ("EXCEPT", SetOperator::Except),
    ("MINUS", SetOperator::Except),
];

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query> {
        self.under_leading_tables(|parser| {
            let tables = parser.common_tables()?;
            Ok(with(tables, parser.query_body()?))
        })
    }

    /// Runs `production`, and gives its query the leading `WITH` of the command around it.
    pub fn under_leading_tables(
        &mut self,
        production: impl FnOnce(&mut Self) -> Result<Query>,
    ) -> Result<Query> {
        let tables = std::mem::take(&mut self.leading_tables);
        let query = with(tables.clone(), self.nested(production)?);
        self.leading_tables = tables;
        Ok(query)
    }

    pub fn at_query(&self) -> bool {
        self.starts_query(0) || self.at_bracketed_query()
    }

    pub fn at_bracketed_query(&self) -> bool {
        self.is_bracketed_query(0)
    }

    /// Tells `((SELECT 1) UNION ..)`, which is a query, from `((SELECT 1) + 1)`, which is not.
    pub fn is_bracketed_query(&self, distance: usize) -> bool {
        let brackets = (0..MAX_NESTING).take_while(|n| self.ahead(distance + n).is("(")).count();
        brackets > 0
            && self.starts_query(distance + brackets)
            && (1..brackets).all(|inner| {
                let next = self.ahead(self.past_brackets(distance + inner));
                next.is(")") || next.is_any(CLAUSE_WORDS)
            })
    }

    fn starts_query(&self, distance: usize) -> bool {
        let (token, next) = (self.ahead(distance), self.ahead(distance + 1));
        let is_value =
            (next.kind != Kind::Symbol || next.is_any(&["(", "-"])) && !next.is_any(AFTER_COLUMN);
        token.is("SELECT") || (token.is_any(&["WITH", "VALUES", "FROM", "TABLE"]) && is_value)
    }

    pub fn common_tables(&mut self) -> Result<Vec<CommonTable>> {
        let start = self.peek();
        if !self.eat("WITH") {
            return Ok(Vec::new());
        }
        let may_recur = !self.ahead(1).is_any(&["AS", "("]) && self.eat("RECURSIVE");
        let tables = self.list(|parser| parser.common_table(may_recur))?;
        for (position, table) in tables.iter().enumerate() {
            if tables.iter().take(position).any(|other| same_name(&other.name, &table.name)) {
                let message = format!("This WITH defines `{}` twice", table.name);
                return Err(self.error_at(start, "DUPLICATED_CTE_NAMES", &message));
            }
        }
        Ok(tables)
    }

    fn common_table(&mut self, may_recur: bool) -> Result<CommonTable> {
        let name = self.identifier()?;
        let columns = self.optional_columns()?;
        self.eat("AS");
        Ok(CommonTable { name, columns, may_recur, query: Arc::new(self.bracketed(Self::query)?) })
    }

    /// A bracketed list of column names, if one comes next.
    pub fn optional_columns(&mut self) -> Result<Vec<String>> {
        if self.at("(") && !self.at_bracketed_query() {
            self.bracketed_list(Self::identifier)
        } else {
            Ok(Vec::new())
        }
    }

    pub fn query_body(&mut self) -> Result<Query> {
        let query = self.set_operations(LOOSE_OPERATORS, |parser| {
            parser.set_operations(&[("INTERSECT", SetOperator::Intersect)], Self::query_primary)
        })?;
        let query = self.ordering(query)?;
        let query = self.with_windows(query)?;
        let query = self.limit(query)?;
        self.refuse("The pipe operator", &["|>"])?;
        Ok(query)
    }

    /// A run of one operator becomes one node, so that a long `UNION ALL` does not nest.
    fn set_operations(
        &mut self,
        operators: Operators,
        operand: fn(&mut Self) -> Result<Query>,
    ) -> Result<Query> {
        let mut query = operand(self)?;
        while let Some(next) = self.choose(operators) {
            let next_all = self.choose(&[("ALL", true), ("DISTINCT", false)]).unwrap_or(false);
            let right = Arc::new(self.beside(operand)?);
            match &mut query.node {
                Node::SetOperation { operator, all, inputs }
                    if (*operator, *all) == (next, next_all) =>
                {
                    inputs.push(right);
                    if next == SetOperator::Union {
                        continue;
                    }
                }
                _ => {
                    let inputs = vec![Arc::new(query), right];
                    query = Node::SetOperation { operator: next, all: next_all, inputs }.into();
                }
            }
            self.grow()?;
        }
        Ok(query)
    }

    fn query_primary(&mut self) -> Result<Query> {
        if self.at("SELECT") {
            self.select(None)
        } else if self.at("VALUES") {
            self.inline_table()
        } else if self.eat("TABLE") {
            Ok(Node::Read(self.read()?).into())
        } else if self.eat("FROM") {
            let input = self.relations()?;
            if self.at("SELECT") { self.select(Some(input)) } else { Ok(input) }
        } else if self.at("(") {
            self.bracketed(Self::query)
        } else {
            Err(self.expected("a query"))
        }
    }

    fn select(&mut self, leading_from: Option<Query>) -> Result<Query> {
        self.expect("SELECT")?;
        let distinct = !self.ahead(1).is_any(&[",", "FROM"])
            && self.choose(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
        let items = self.list(Self::named_expr)?;
        let input = match leading_from {
            Some(input) => input,
            None => self.after("FROM", Self::relations)?.unwrap_or(Node::OneRow.into()),
        };
        let mut input = Arc::new(self.lateral_views(input)?);
        if let Some(condition) = self.after("WHERE", Self::expr)? {
            input = Arc::new(Node::Filter { input, condition }.into());
        }
        let grouping = self.after("GROUP BY", Self::grouping)?;
        let having = self.after("HAVING", Self::expr)?;
        let mut node = if grouping.is_none() && having.is_none() {
            Node::Project { input, items }
        } else {
            let grouping = grouping.unwrap_or(Grouping::Keys(Vec::new()));
            Node::Aggregate(Box::new(Aggregate { input, grouping, items, having }))
        };
        if distinct {
            node = Node::Distinct(Arc::new(node.into()));
        }
        self.refuse("", &["QUALIFY"])?;
        self.with_windows(node.into())
    }

    /// The sort goes under the `SELECT`'s windows, so that it can reach the `SELECT` itself.
    fn ordering(&mut self, query: Query) -> Result<Query> {
        let (windows, mut query) = match query.node {
            Node::WithWindows { windows, input } => (windows, Arc::unwrap_or_clone(input)),
            _ => (Vec::new(), query),
        };
        let sort = |input, keys| Query::from(Node::Sort { input: Arc::new(input), keys });
        if self.eat("ORDER BY") {
            query = sort(query, self.list(Self::sort_key)?);
        } else if self.eat("CLUSTER BY") {
            query = sort(query, self.list(|parser| parser.expr().map(SortKey::ascending))?);
        } else {
            if self.eat("DISTRIBUTE BY") {
                let keys = self.list(Self::expr)?;
                query = Node::Distribute { input: Arc::new(query), keys }.into();
            }
            // A total order is also an order within each partition.
            if self.eat("SORT BY") {
                query = sort(query, self.list(Self::sort_key)?);
            }
        }
        Ok(in_windows(windows, query))
    }

    fn with_windows(&mut self, query: Query) -> Result<Query> {
        Ok(in_windows(self.window_definitions()?, query))
    }

    fn window_definitions(&mut self) -> Result<Vec<(String, WindowSpec)>> {
        let start = self.peek();
        let definition = |parser: &mut Self| {
            let name = parser.identifier()?;
            parser.expect("AS")?;
            Ok((name, parser.window()?))
        };
        let written = self.after("WINDOW", |parser| parser.list(definition))?.unwrap_or_default();
        let named = |name: &str| -> Vec<&Window> {
            written.iter().filter(|(other, _)| same_name(other, name)).map(|(_, w)| w).collect()
        };
        let resolve = |(name, window): &(String, Window)| {
            let target = match window {
                Window::Named(other) => other,
                Window::Spec(_) => name,
            };
            if let [Window::Spec(spec)] = named(target).as_slice() {
                return Ok((name.clone(), WindowSpec::clone(spec)));
            }
            let message = format!("The window `{target}` must be defined exactly once");
            Err(self.error_at(start, "INVALID_SQL_SYNTAX.UNRESOLVED_WINDOW_REFERENCE", &message))
        };
        written.iter().map(resolve).collect()
    }

    fn limit(&mut self, query: Query) -> Result<Query> {
        let limit = if self.eat("LIMIT ALL") { None } else { self.after("LIMIT", Self::expr)? };
        let offset = self.after("OFFSET", Self::expr)?;
        if limit.is_none() && offset.is_none() {
            return Ok(query);
        }
        Ok(Node::Limit { input: Arc::new(query), limit, offset }.into())
    }

    pub fn inline_table(&mut self) -> Result<Query> {
        self.expect("VALUES")?;
        let rows = self.list(|parser| {
            Ok(match parser.expr()? {
                Expr::Call(row) if row.name == "struct" => row.args,
                single => vec![single],
            })
        })?;
        self.aliased(Node::Values(rows).into())
    }
}

pub(super) fn with(tables: Vec<CommonTable>, query: Query) -> Query {
    if tables.is_empty() { query } else { Node::With { tables, input: Arc::new(query) }.into() }
}

fn in_windows(windows: Vec<(String, WindowSpec)>, query: Query) -> Query {
    if windows.is_empty() {
        return query;
    }
    Node::WithWindows { windows, input: Arc::new(query) }.into()
}
