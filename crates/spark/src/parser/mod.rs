//! Spark SQL text to the unresolved plan, by recursive descent.
//!
//! Spark reserves almost no word, so a keyword is only a word in the right place: productions
//! look ahead to tell `FROM` the clause from `from` the column, and never backtrack. Each
//! production builds plan nodes directly, so no clause can be parsed and then dropped.

mod alter;
mod call;
mod changes;
mod column;
mod create;
mod cursor;
mod data_type;
mod dml;
mod expr;
mod grouping;
mod inspect;
mod interval;
mod lexer;
mod literal;
mod maintain;
mod query;
mod relation;
mod statement;

use arrow::datatypes::{DataType, Schema};

use crate::Result;
use crate::plan::{Expr, Query, Statement};
use cursor::Parser;
use lexer::{Kind, Lexer};

/// Parses statements one at a time, so that earlier ones can run before a later one fails.
pub fn parse_script(text: &str) -> impl Iterator<Item = Result<Statement>> + Send + '_ {
    let mut lexer = Lexer::new(text).peekable();
    std::iter::from_fn(move || {
        while lexer.next_if(|token| token.is(";")).is_some() {}
        lexer.peek()?;
        let tokens = lexer.by_ref().take_while(|token| !token.is(";")).collect();
        Some(Parser::whole(text, tokens, Parser::statement))
    })
}

pub fn parse_query(text: &str) -> Result<Query> {
    parse(text, Parser::query)
}

/// Parses an expression, which may have an alias.
pub fn parse_expr(text: &str) -> Result<Expr> {
    parse(text, Parser::named_expr)
}

/// Parses a dotted name, whose parts may be in backticks.
pub fn parse_name(text: &str) -> Result<crate::Name> {
    parse(text, Parser::name)
}

/// Parses a declared type.
pub fn parse_type(text: &str) -> Result<DataType> {
    parse(text, Parser::data_type)
}

/// Parses `a INT, b STRING` or `STRUCT<a: INT, b: STRING>` to a declared schema.
pub fn parse_schema(text: &str) -> Result<Schema> {
    parse(text, Parser::schema).map(Schema::new)
}

/// Whether a shell can run `text`: it is blank, or ends with `;` outside quotes and comments.
pub fn is_complete(text: &str) -> bool {
    Lexer::new(text).last().is_none_or(|token| token.kind == Kind::Symbol && token.is(";"))
}

fn parse<'a, T>(text: &'a str, production: fn(&mut Parser<'a>) -> Result<T>) -> Result<T> {
    Parser::whole(text, Lexer::new(text).collect(), production)
}
