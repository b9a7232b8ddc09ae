//! Ties a checkpoint to its sink. The checkpoint says that rows are done with, and that is true only
//! of the sink that got them.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The option by which a user takes a sink that lacks earlier batches.
pub const ACCEPT_CHANGE: &str = "acceptSinkChange";

/// What a sink shows of a query's batches.
pub struct Held {
    pub kind: &'static str,
    /// The id of a Delta table that exists.
    pub table: Option<String>,
    /// Negative once a REPLACE or a RESTORE has undone them all.
    pub last_batch: Option<i64>,
    /// Whether the table forgets that number after a while.
    pub forgets: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    kind: String,
    table: Option<String>,
    /// The first batch that went to this sink.
    first_batch: i64,
}

impl Held {
    pub const DELTA: &str = "delta";

    /// The binding with which a query can go on from batch `next`, given the one that it has.
    pub fn bind(self, old: Option<&Binding>, next: i64, accepts_change: bool) -> Result<Binding> {
        let (kind, table) = (self.kind.to_owned(), self.table.clone());
        let first_batch = old.map_or(0, |old| old.first_batch);
        let is_same_table =
            table.is_some() && old.is_none_or(|old| old.table.is_none() || old.table == table);
        let has_batches = match self.last_batch {
            Some(last) => last + 1 >= next,
            None => self.kind != Self::DELTA || (self.forgets && is_same_table),
        };
        let cause = match old {
            _ if next <= first_batch => return Ok(Binding { kind, table, first_batch }),
            Some(old) if old.kind != kind => format!("they went to a {} sink", old.kind),
            _ if has_batches => return Ok(Binding { kind, table, first_batch }),
            _ => "it is another table, or has been recreated or restored".to_owned(),
        };
        if accepts_change {
            return Ok(Binding { kind, table, first_batch: next });
        }
        let message = format!(
            "The sink lacks batches that the checkpoint has finished: {cause}. Give it a new \
             checkpointLocation or, to go on without those rows, the option {ACCEPT_CHANGE}."
        );
        Err(Error::invalid("STREAMING_SINK_CHANGED", message))
    }
}
