//! Where a rewrite puts whole rows: new files for the table, and change files for its feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use datafusion::execution::TaskContext;

use super::RewriteSink;
use crate::Result;
use crate::sink::Outcome;
use crate::write::{Change, Feed, Writer};

/// Rows with every column of the table.
pub enum Whole {
    Inserted(Vec<ArrayRef>),
    /// Updated rows that leave their file.
    Moved(Vec<ArrayRef>),
    Changed(Change, Vec<ArrayRef>),
}

pub struct Output {
    sink: Arc<RewriteSink>,
    rows: Writer,
    feed: Option<Feed>,
}

impl Output {
    pub(super) fn new(sink: Arc<RewriteSink>, context: &TaskContext) -> Result<Self> {
        let feed = sink.feed.clone().map(|feed| Feed::new(feed, context)).transpose()?;
        Ok(Self { rows: Writer::new(sink.destination.clone(), context)?, sink, feed })
    }

    pub async fn write(&mut self, rows: Whole) -> Result<()> {
        match (rows, &mut self.feed) {
            (Whole::Inserted(mut columns), feed) => {
                if let Some(feed) = feed {
                    feed.write(Change::Insert, &columns).await?;
                }
                // New rows take their ids from the file that they land in.
                let (hidden, rows) = (
                    &self.sink.destination.shape.plain.fields()[columns.len()..],
                    columns.first().map_or(0, |c| c.len()),
                );
                columns.extend(hidden.iter().map(|field| new_null_array(field.data_type(), rows)));
                self.rows.write(&columns).await
            }
            (Whole::Moved(columns), _) => self.rows.write(&columns).await,
            (Whole::Changed(change, columns), Some(feed)) => feed.write(change, &columns).await,
            (Whole::Changed(..), None) => Ok(()),
        }
    }

    pub async fn finish(&mut self) -> Result<Outcome> {
        let mut outcome = self.rows.finish().await?;
        if let Some(feed) = &mut self.feed {
            outcome.changes = feed.finish().await?;
        }
        Ok(outcome)
    }
}
