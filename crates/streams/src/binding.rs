//! Ties a checkpoint to its sink. The checkpoint says that rows are done with, and that is true only
//! of the sink that got them.

use bayou_sources::stream::Written;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The option by which a user takes a sink that lacks earlier batches.
pub const ACCEPT_CHANGE: &str = "acceptSinkChange";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Binding {
    kind: String,
    table: Option<String>,
    /// The first batch that went to this sink.
    first_batch: i64,
}

impl Binding {
    /// The binding with which a query can go on from batch `next`, given the one that it has.
    pub fn to(
        sink: Written,
        old: Option<&Binding>,
        next: i64,
        accepts_change: bool,
    ) -> Result<Binding> {
        let (kind, table) = (sink.kind, sink.table.clone());
        let first_batch = old.map_or(0, |old| old.first_batch);
        let is_same_table =
            table.is_some() && old.is_none_or(|old| old.table.is_none() || old.table == table);
        let has_batches = match sink.last_batch {
            Some(last) => last + 1 >= next,
            None => !sink.remembers || (sink.forgets && is_same_table),
        };
        let cause = match old {
            _ if next <= first_batch => return Ok(Self { kind, table, first_batch }),
            Some(old) if old.kind != kind => format!("they went to a {} sink", old.kind),
            _ if has_batches => return Ok(Self { kind, table, first_batch }),
            _ => "it is another table, or has been recreated or restored".to_owned(),
        };
        if accepts_change {
            return Ok(Self { kind, table, first_batch: next });
        }
        let message = format!(
            "The sink lacks batches that the checkpoint has finished: {cause}. Give it a new \
             checkpointLocation or, to go on without those rows, the option {ACCEPT_CHANGE}."
        );
        Err(Error::invalid("STREAMING_SINK_CHANGED", message))
    }
}
