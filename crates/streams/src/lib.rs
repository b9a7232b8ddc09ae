//! Structured streaming: a query that runs again and again, each time over the rows that are new.
//!
//! ```text
//! readers    (`bayou_sources`) say what is new as a span, and give the same rows whenever they are asked for it
//! analysis   refuses what cannot be done a batch at a time, and finds the steps that have state
//! operators  run those steps against their `state`, and leave an ordinary plan
//! sink       runs that plan
//! checkpoint has each batch's spans before it runs, and its state once it is written
//! run        does all this in a loop, of which `query` is the handle
//! ```
//!
//! A crash leaves at most one batch planned and not marked as done. The next run has the same
//! spans, clock, watermark and starting state for it. If a Delta sink already has that batch it is
//! not run again, and the state that was saved for it just before is taken as it is. So the state
//! matches the rows that were written even if the query would not give them a second time.

mod aggregate;
mod analysis;
mod binding;
mod checkpoint;
mod claim;
mod limits;
mod lineage;
mod operators;
mod partial;
mod progress;
mod query;
mod run;
mod sink;
mod start;
mod table_sink;

use async_trait::async_trait;
use bayou_spark::plan::{Node, Properties, Query};
use bayou_types::{Error, Name, Result};

pub use self::query::{Event, Status, StreamingQuery, Streams};
pub use bayou_sources::stream::Trigger;

/// `DataStreamWriter.start` or `toTable`.
pub struct WriteStream {
    pub query: Query,
    pub name: Option<String>,
    pub mode: OutputMode,
    pub trigger: Trigger,
    pub format: Option<String>,
    /// Without one, a Delta sink is at the option `path`.
    pub table: Option<Name>,
    /// Takes the batches in place of any format.
    pub each_batch: Option<Box<dyn EachBatch>>,
    pub options: Properties,
    pub partitioned_by: Vec<String>,
    pub clustered_by: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMode {
    Append,
    Update,
    Complete,
}

/// `foreachBatch`. After a failure it is called again with the same batch and number.
#[async_trait]
pub trait EachBatch: Send + Sync {
    async fn call(&mut self, rows: Node, batch: i64) -> Result<()>;
}

fn refused(message: impl Into<String>) -> Error {
    Error::unsupported("UNSUPPORTED_STREAMING_OPERATION", message)
}

fn internal(what: &str) -> Error {
    Error::internal(format!("In a stream, {what}."))
}
