//! What a stream asks of a source: to name what is new as a span, and to give the same rows
//! whenever it is asked for that span.

mod budget;
mod state;

use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use bayou_spark::stream::span_micros;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Provider, Result};

pub(crate) use self::budget::Budget;
pub(crate) use self::state::FILES;
pub use self::state::{
    Bytes, Counts, RowCodec, Saved, StateLayout, StateStore, incompatible, is_late,
};

#[async_trait]
pub trait StreamReader: Send + Sync {
    /// As Spark describes the source in a query's progress.
    fn description(&self) -> String;

    /// Called once, before any batch. `last` is the last span that was planned, with whether its
    /// batch ended.
    async fn begin(&mut self, trigger: Trigger, last: Option<(&Span, bool)>) -> Result<()>;

    /// What follows the last span that was planned, and whether it may have rows. One that has
    /// none may be left unplanned.
    async fn next(&mut self) -> Result<(Span, bool)>;

    async fn rows(&mut self, span: &Span) -> Result<Provider>;

    /// Where the span of a batch starts and ends, for the user to see.
    fn offsets(&self, span: &Span, batch: i64) -> Result<[Value; 2]>;

    /// What it has read, if it must remember more than its last span.
    fn store(&mut self) -> Option<&mut StateStore> {
        None
    }
}

/// The rows of one source in one batch. A checkpoint keeps it, under the name of its kind.
#[derive(Clone, Serialize, Deserialize)]
pub struct Span(Value);

impl Span {
    pub fn new(kind: &str, span: &impl Serialize) -> Self {
        Self(json!({ kind: span }))
    }

    pub fn get<T: DeserializeOwned>(&self, kind: &str) -> Result<T> {
        let span = self.0.get(kind).ok_or_else(|| changed("a source of another kind"))?;
        T::deserialize(span).map_err(|cause| damaged(&"hand", "offsets", &cause))
    }
}

/// What a sink shows of a query's batches.
pub struct Written {
    pub kind: String,
    /// The id of a table that exists.
    pub table: Option<String>,
    /// Whether it records the number of the last batch with its rows.
    pub remembers: bool,
    /// Negative once a REPLACE or a RESTORE has undone them all.
    pub last_batch: Option<i64>,
    /// Whether the table forgets that number after a while.
    pub forgets: bool,
}

impl Written {
    /// Of a sink that remembers nothing.
    pub fn to(kind: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            table: None,
            remembers: false,
            last_batch: None,
            forgets: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Zero starts a batch as soon as there are rows for one.
    Every(Duration),
    /// One batch, with no limit to its size.
    Once,
    /// As many batches as the rows that are there at the start need.
    AvailableNow,
}

impl Trigger {
    /// From an interval such as `5 seconds`.
    pub fn every(text: &str) -> Result<Self> {
        Ok(Self::Every(Duration::from_micros(span_micros(text)?.unsigned_abs())))
    }
}

pub fn changed(what: &str) -> Error {
    let message = format!(
        "The checkpoint was written for {what}. Change the query back, or start again with a new \
         checkpointLocation."
    );
    Error::invalid("STREAMING_SOURCES_CHANGED", message)
}

pub fn damaged(checkpoint: &dyn Display, name: &str, cause: &dyn Display) -> Error {
    let message = format!(
        "In the checkpoint at {checkpoint}, {name} cannot be used: {cause}. Restore the folder, or \
         start again with a new checkpointLocation."
    );
    Error::corrupt("STREAMING_CHECKPOINT_DAMAGED", message)
}

pub fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
