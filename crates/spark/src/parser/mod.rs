//! Spark SQL text to the unresolved plan, by recursive descent.
//!
//! Spark reserves almost no word, so a keyword is only a word in the right place: productions
//! look ahead to tell `FROM` the clause from `from` the column, and never backtrack. Each
//! production builds plan nodes directly, so no clause can be parsed and then dropped.

mod alter;
mod arguments;
mod call;
mod changes;
mod column;
mod copy;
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
mod sample;
mod statement;
mod variables;

use std::ops::Range;

use arrow::datatypes::{DataType, Schema};
use bayou_types::Name;

use crate::plan::{Expr, Query, Statement};
use crate::{Error, Result};
pub use arguments::Arguments;
use arguments::NO_ARGUMENTS;
use cursor::Parser;
use lexer::{Kind, Lexer};
pub use variables::Variables;

/// A script's statements one at a time, so that earlier ones can run before a later one is parsed.
pub fn split_script(text: &str) -> impl Iterator<Item = Unparsed<'_>> + Send {
    let mut lexer = Lexer::new(text).peekable();
    std::iter::from_fn(move || {
        while lexer.next_if(|token| token.is(";")).is_some() {}
        let first = lexer.next()?;
        let last = lexer.by_ref().take_while(|token| !token.is(";")).last().unwrap_or(first);
        Some(Unparsed { script: text, span: first.start..last.end() })
    })
}

/// As [`split_script`], with no arguments and no variables.
pub fn parse_script(text: &str) -> impl Iterator<Item = Result<Statement>> + Send + '_ {
    split_script(text).map(|it| it.statement(&NO_ARGUMENTS, None))
}

/// A piece of text, in its place in a script so that errors can point at it.
pub struct Unparsed<'a> {
    script: &'a str,
    span: Range<usize>,
}

impl<'a> Unparsed<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { script: text, span: 0..text.len() }
    }

    pub fn statement(&self, arguments: &Arguments, values: Option<Variables>) -> Result<Statement> {
        let (text, span) = self.substituted(values)?;
        Parser::whole(&text, Lexer::within(&text, span), arguments, Parser::statement)
    }

    /// An expression, which may have an alias.
    pub fn expr(&self, arguments: &Arguments, values: Option<Variables>) -> Result<Expr> {
        let (text, span) = self.substituted(values)?;
        Parser::whole(&text, Lexer::within(&text, span), arguments, Parser::named_expr)
    }
}

pub fn parse_query(text: &str) -> Result<Query> {
    parse(text, Parser::query)
}

/// Parses an expression, which may have an alias.
pub fn parse_expr(text: &str) -> Result<Expr> {
    parse(text, Parser::named_expr)
}

/// Parses a dotted name, whose parts may be in backticks.
pub fn parse_name(text: &str) -> Result<bayou_types::Name> {
    parse(text, Parser::name)
}

/// Parses a column's name as a DataFrame takes it: dots part it, and only backticks quote.
pub fn parse_column_name(text: &str) -> Result<Name> {
    let (mut parts, mut part, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if is_quoted && characters.next_if_eq(&'`').is_some() => part.push('`'),
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(std::mem::take(&mut part)),
            other => part.push(other),
        }
    }
    parts.push(part);
    if is_quoted || (parts.len() > 1 && parts.iter().any(String::is_empty)) {
        let message = format!("{text} is no column's name. Put a name that has dots in backticks.");
        return Err(Error::new("INVALID_ATTRIBUTE_NAME_SYNTAX", message));
    }
    Ok(Name(parts))
}

/// Parses a type to a nameless field, which keeps the lengths of any CHAR or VARCHAR in it.
pub fn parse_column_type(text: &str) -> Result<arrow::datatypes::Field> {
    parse(text, Parser::column_type)
}

/// Parses a declared type.
pub fn parse_type(text: &str) -> Result<DataType> {
    parse(text, Parser::data_type)
}

/// Parses the type of a cast, with its fields if it is an interval that names them.
pub fn parse_cast_type(text: &str) -> Result<(DataType, Option<crate::types::Units>)> {
    parse(text, Parser::cast_type)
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
    Parser::whole(text, Lexer::new(text), &NO_ARGUMENTS, production)
}
