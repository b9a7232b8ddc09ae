//! The unresolved plan: what a statement or a DataFrame says, before any name is looked up.
//!
//! A [`Query`] is a tree of relational operators, not a copy of `SELECT` syntax, so SQL text and
//! DataFrame calls can both build it. Operators in an [`Expr`] are function calls.

mod command;
mod display;
mod expr;
mod frame;
mod lineage;
mod python;
mod query;
mod spelling;
mod walk;

use std::fmt;

pub use command::*;
pub(crate) use display::{Surroundings, output_name, value_text};
pub use expr::*;
pub use frame::*;
pub use python::*;
pub use query::*;
pub use walk::Uses;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Query),
    Command(Box<Command>),
}

/// Where the temporary views are that all sessions on a warehouse share.
pub const GLOBAL_DATABASE: &str = "global_temp";

/// Identifies a DataFrame, so that `df["a"]` can tell the two sides of a self-join apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlanId(pub i64);

/// A dotted name, in the case it was written in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    pub fn simple(part: impl Into<String>) -> Self {
        Self(vec![part.into()])
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// The name with every part in backticks, as error messages show it.
    pub fn quoted(&self) -> String {
        self.0.iter().map(|part| backticked(part)).collect::<Vec<_>>().join(".")
    }
}

/// SQL text: parts are in backticks only where they must be.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|part| quote_if_needed(part)).collect();
        f.write_str(&parts.join("."))
    }
}

pub fn backticked(part: &str) -> String {
    format!("`{}`", part.replace('`', "``"))
}

pub fn quote_if_needed(part: &str) -> String {
    let starts_well = part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        part.to_owned()
    } else {
        backticked(part)
    }
}

/// Whether two identifiers name the same thing. Names ignore case.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}
