//! What a session lends to a process that runs parts of other sessions' plans.

use std::sync::Arc;

use bayou_spark::functions::Formats;
use bayou_storage::Location;
use bayou_table::Format;
use datafusion::execution::TaskContext;

use crate::formats::{SingleRecords, described};
use crate::{Result, Session};

/// How `from_csv` and its kin read.
pub const RECORD_FORMATS: &dyn Formats = &SingleRecords;

/// The format that gave this description of itself.
pub fn text_format(description: &str) -> Result<Arc<dyn Format>> {
    described(description)
}

impl Session {
    /// Its memory pool and the sizes of its batches.
    pub fn task_context(&self) -> Arc<TaskContext> {
        self.engine.task_ctx()
    }

    /// A place from which others are located with its credentials.
    pub fn home(&self) -> Location {
        self.warehouse.location.with_settings(self.state().settings.given())
    }
}
