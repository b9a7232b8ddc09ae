//! Spark's language: its syntax, names, types and functions, with no knowledge of Delta.
//!
//! ```text
//! SQL text --parser--> plan (unresolved) --resolver--> DataFusion LogicalPlan --engine--> rows
//!                                             |
//!                              Catalog, types, functions
//! ```
//!
//! Commands are parsed to syntax only; the caller runs them, and comes back to the [`Resolver`]
//! for the queries and expressions inside. Plans are trees and are walked by recursion, so the
//! threads that parse, resolve and run them need a stack of [`limits::STACK_BYTES`].

mod catalog;
mod engine;
pub mod functions;
pub mod limits;
mod listing;
mod parser;
pub mod plan;
pub mod recipe;
mod resolver;
mod settings;
pub mod types;

use bayou_types::{Error, Result};

pub use catalog::{Catalog, Found, Latest, Pinned, TimeTravel, ViewColumn};
pub use engine::python::{Batches, Runner};
pub use engine::sequence::state_for;
pub use engine::{Excluded, OpaqueExec, Rewrite, engine_state, stream};
pub use listing::{Listing, Listings};
pub use parser::{
    Arguments, Unparsed, Variables, is_complete, parse_cast_type, parse_column_name,
    parse_column_type, parse_expr, parse_name, parse_query, parse_schema, parse_script, parse_type,
    split_script,
};
pub use resolver::{Binding, FrameColumn, Resolved, Resolver};
pub use settings::{RecursionLimits, Settings};
