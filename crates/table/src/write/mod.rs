//! The one write path. Rows are conformed to the schema in the plan (`conform`, `assign`); the
//! sink then checks them (`constraints`), splits them by partition (`writer`), and encodes and
//! stores them (`upload`).

mod assign;
mod conform;
mod constraints;
pub(crate) mod defaults;
mod feed;
mod identity;
mod rules;
mod staged;
mod upload;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use bayou_storage::Location;
use bayou_types::ColumnPath;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

pub use self::assign::{Assigner, Missing, resolve_assignments, target_path};
pub use self::conform::{Conformed, Constant, conform, evolve_for_insert, static_values};
pub use self::constraints::{Check, check_not_null};
pub use self::feed::{Change, Feed};
pub use self::identity::HIGH_WATER_MARK;
pub use self::rules::{Rules, dependent, inputs};
pub use self::staged::Staged;
pub use self::upload::{Partition, Upload};
pub use self::writer::Writer;
use crate::portable::fields;
use crate::schema::Shape;
use crate::sink::{Outcome, Sink};
use crate::{Format, Result, TableOptions, limits};

/// Where and how new files are written. As a sink it takes the table's columns, followed by a
/// boolean column for each of `checks`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Destination {
    #[serde(with = "fields::location")]
    pub location: Location,
    pub shape: Arc<Shape>,
    #[serde(with = "fields::format")]
    pub format: Arc<dyn Format>,
    pub checks: Vec<Check>,
    /// The columns that get statistics in the log.
    pub indexed: Vec<ColumnPath>,
    /// A file is closed once it has this many bytes, or rows.
    pub file_bytes: u64,
    pub file_rows: usize,
    /// False when the rows are already in the table, and so need no checking.
    pub data_change: bool,
    /// Whether each partition has a folder.
    pub in_folders: bool,
    /// Whether the files are change files.
    pub is_feed: bool,
    /// Where the same rows also go, as inserts.
    pub feed: Option<Arc<Destination>>,
    /// Whether a file counts only once a log lists it.
    pub is_logged: bool,
    #[serde(with = "fields::staged")]
    pub staged: Arc<Staged>,
}

impl Destination {
    pub fn new(
        location: Location,
        shape: Arc<Shape>,
        format: Arc<dyn Format>,
        options: &TableOptions,
    ) -> Self {
        Self {
            staged: Arc::new(Staged::new(&location)),
            location,
            shape,
            format,
            checks: Vec::new(),
            indexed: Vec::new(),
            file_bytes: limits::FILE_BYTES,
            file_rows: options.max_file_rows.filter(|&rows| rows > 0).unwrap_or(usize::MAX),
            data_change: true,
            in_folders: true,
            is_feed: false,
            feed: None,
            is_logged: false,
        }
    }
}

#[async_trait]
impl Sink for Destination {
    async fn consume(
        self: Arc<Self>,
        mut rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome> {
        let mut feed = self.feed.clone().map(|feed| Feed::new(feed, &context)).transpose()?;
        let (mut writer, width) =
            (Writer::new(self.clone(), &context)?, self.shape.plain.fields().len());
        while let Some(batch) = rows.try_next().await? {
            for (check, passes) in self.checks.iter().zip(batch.columns().iter().skip(width)) {
                check.enforce(passes, |column| batch.columns().get(column))?;
            }
            writer.write(batch.columns()).await?;
            if let Some(feed) = &mut feed {
                feed.write(Change::Insert, batch.columns()).await?;
            }
        }
        let mut outcome = writer.finish().await?;
        if let Some(feed) = &mut feed {
            outcome.changes = feed.finish().await?;
        }
        Ok(outcome)
    }
}
