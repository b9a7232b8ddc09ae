//! Spark's language: its syntax, names, types and functions, with no knowledge of Delta's files.
//!
//! ```text
//! SQL text --parser--> plan (unresolved) --resolver--> DataFusion LogicalPlan --engine--> rows
//!                                             |
//!                              Lookup, types, functions
//! ```
//!
//! Commands are parsed to syntax only; the caller runs them, and comes back to the [`Resolver`]
//! for the queries and expressions inside. Plans are trees and are walked by recursion, so the
//! threads that parse, resolve and run them need a stack of [`limits::STACK_BYTES`].

mod cache;
pub mod functions;
pub mod limits;
mod listing;
mod lookup;
pub mod options;
mod parser;
pub mod plan;
pub mod recipe;
mod resolver;
mod settings;
mod spool;
pub mod stream;
pub mod text;
pub mod types;
pub mod unbuilt;

use bayou_types::{Error, Result};

pub use cache::{Cache, Caches, Input};
pub use listing::{Listing, Listings};
pub use lookup::{Found, Latest, Lookup, Pinned, TimeTravel, ViewColumn};
pub use parser::{
    Arguments, Unparsed, Variables, is_complete, parse_cast_type, parse_column_name,
    parse_column_type, parse_expr, parse_name, parse_query, parse_schema, parse_script, parse_type,
    split_script,
};
pub use resolver::analyzed::Analyzed;
pub use resolver::{Binding, FrameColumn, Resolved, Resolver};
pub use settings::{RecursionLimits, Settings};
pub use spool::Spool;
