//! A Spark Connect server: PySpark's stock client talks to it as it does to Spark.
//!
//! ```text
//! transport    sockets, the token, bounded decoding, errors as gRPC statuses
//!   calls      one file for each kind of request
//!   client     what is kept between requests: a session, its operations and its uploads
//!   translate  relations, expressions and commands become the plan that SQL parses to
//! ```
//!
//! Nothing here gives a plan its meaning. That is `bayou-session`'s work, for SQL and DataFrames
//! alike. The server needs a multi-threaded Tokio runtime whose threads have stacks of
//! [`bayou_session::limits::STACK_BYTES`].

mod artifacts;
mod batches;
mod calls;
mod catalog;
mod client;
mod command;
mod delta;
mod error;
mod expression;
mod frames;
pub mod limits;
mod listings;
mod observation;
mod operation;
mod persisted;
mod relation;
mod stream;
mod translate;
mod transport;
mod types;
mod udf;

use bayou_types::{Error, ErrorKind, Result};
use protocol::spark::connect as proto;

pub use transport::{Access, Security, Server, Token};

#[allow(clippy::all, dead_code, deprecated, reason = "it is generated")]
mod protocol {
    include!(concat!(env!("OUT_DIR"), "/protocol.rs"));
}
