//! Bayou as a library: sessions that run Spark SQL on a warehouse of tables.
//!
//! ```text
//! Warehouse      shared by sessions: catalogs, sources, cached logs, the memory pool
//!   Session      one user's settings, current database and temporary views
//!     Scope      one statement: it sees one catalog, one clock, one version of each table
//! ```
//!
//! A scope finds what each name stands for, among temporary views, catalogs and paths, and hands
//! the statement on: a query to the resolver and the engine, a write to its table's source.
//!
//! ```no_run
//! # async fn example() -> Result<()> {
//! use bayou_session::{Session, Warehouse, render};
//! use futures::TryStreamExt;
//!
//! let session = Session::new(&Warehouse::open("spark-warehouse", None)?);
//! let mut rows = session.sql("CREATE TABLE t USING delta AS SELECT 1 AS id; TABLE t").await?;
//! while let Some(batch) = rows.try_next().await? {
//!     print!("{}", render::json_lines(&batch, rows.time_zone())?);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Sessions need a Tokio runtime whose threads have stacks of [`limits::STACK_BYTES`].

mod commands;
mod engine;
pub mod limits;
mod lookup;
mod monitor;
pub mod python;
pub mod render;
mod rerun;
mod rows;
mod scope;
mod session;
mod settings;
mod stream_io;
mod view;
mod warehouse;
mod watch;

pub use bayou_engine::turn::stopping_at;
pub use bayou_spark::functions::names as function_names;
pub use bayou_spark::types::Zone;
pub use bayou_spark::{
    Arguments, is_complete, parse_name, parse_script, parse_type, plan, split_script,
};
pub use bayou_table::{Inspection, PastOperation, RowChange, SchemaChange, SizeClass, settled};
use bayou_types::{Error, ErrorKind, Result};

pub use commands::create::split_location;
pub use settings::known::DEFAULT_FORMAT;

pub use datafusion::common::ScalarValue as Value;

pub use bayou_spark::options::parse_size;
pub use commands::{ColumnInfo, DatabaseInfo, TableInfo, matcher};
pub use monitor::{Advice, Soundness, TableDiff, TableState};
pub use rows::Rows;
pub use session::Session;
pub use stream_io::{Count, Input, Stream};
pub use warehouse::Warehouse;
