//! The source of a MERGE on a cluster: files beside the table's own, which no commit lists.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use bayou_log::schema::check_storable;
use bayou_types::schema::{children, is_variant};
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;

use super::plan::place;
use super::{SOURCE_ROW, source_column};
use crate::job::{Job, total_size};
use crate::scan::{DataFile, Scan};
use crate::schema::{Shape, column};
use crate::sink::{self, Outcome, SinkExec};
use crate::write::Destination;
use crate::{Cleanup, Cleanups, InputRows, Result};

pub struct Stored {
    /// The source's columns, and its [`SOURCE_ROW`].
    pub plan: LogicalPlan,
    pub rows: usize,
    pub bytes: u64,
    /// Deletes the files. They outlive a job that loses a conflict, for the next to read.
    _cleanup: Cleanup,
}

impl Stored {
    /// `None` if files would not give back these `columns` as they are.
    pub async fn write(rows: &InputRows, columns: Schema, job: &Job<'_>) -> Result<Option<Self>> {
        if check_storable(&columns).is_err()
            || !columns.fields().iter().all(|field| survives(field.data_type()))
        {
            return Ok(None);
        }
        let (cx, location) = (job.cx, job.log.location());
        let (options, shape) = (cx.options, Arc::new(Shape::new(columns.into(), &[])?));
        let format = Arc::new(options.parquet());
        let destination = Destination {
            is_logged: true,
            file_rows: usize::MAX,
            ..Destination::new(location.clone(), shape.clone(), format, options)
        };
        let (staged, files) = (destination.staged.clone(), destination.staged.clone());
        let cleanup = Cleanups::default().on_drop(async move { files.discard().await });
        let write =
            SinkExec::over(sink::input(&rows.plan, false, cx).await?, Arc::new(destination))?;
        let outcome = match sink::run(vec![write], 1, &staged, cx).await {
            Err(_) if options.explained.is_some() => Outcome::default(),
            outcome => outcome?,
        };

        let files = DataFile::of_adds(&outcome.added, location, &shape, options.time_zone)?;
        let named = (0..shape.plain.fields().len()).map(|at| column(at).alias(source_column(at)));
        let named = named.chain([place().alias(SOURCE_ROW)]).collect_vec();
        let scan = Scan::of_files(job, shape, files).with_positions(Vec::new());
        Ok(Some(Self {
            plan: scan.into_plan_named("source")?.project(named)?.build()?,
            rows: outcome.rows_written as usize,
            bytes: total_size(&outcome.added) as u64,
            _cleanup: cleanup,
        }))
    }
}

/// Parquet has no intervals or times, and a file's fields are found by name, in any case.
fn survives(data_type: &DataType) -> bool {
    let parts = children(data_type);
    match data_type {
        DataType::Interval(_) | DataType::Duration(_) | DataType::Time64(_) => false,
        _ if is_variant(data_type) => true,
        _ => {
            parts.iter().map(|part| part.name().to_lowercase()).all_unique()
                && parts.iter().all(|part| survives(part.data_type()))
        }
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} stored rows", self.rows)
    }
}
