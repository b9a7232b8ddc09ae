//! Where rows come from and go to, by the name of a format.
//!
//! A [`Source`] infers a table's columns, scans it, writes it and streams it. A statement hands it
//! a [`SourceTable`], which says which table is meant however it was named. Scans are DataFusion's
//! `TableProvider`s, and so are told of projections, filters and limits.

pub mod delta;
pub mod files;
mod limits;
mod noop;
mod rate;
mod registry;
mod source;
pub mod stream;
mod table;
mod write_options;

use bayou_types::{Error, ErrorKind, Result};

pub use registry::Sources;
pub use source::{Provider, Scanned, Source};
pub use table::{Origin, SourceTable};
pub use write_options::WriteOptions;
