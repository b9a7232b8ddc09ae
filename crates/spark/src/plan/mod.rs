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

use bayou_types::Name;

pub use command::{Assignment, ColumnPosition, Command, Loader, SaveMode, WriteHints, *};
pub(crate) use display::{Surroundings, output_name, value_text};
pub use expr::{Expr, *};
pub use frame::*;
pub use python::*;
pub use query::{ReadOptions, Report, *};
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
