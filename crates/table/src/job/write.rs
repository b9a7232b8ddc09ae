//! The files that a job writes. If it fails before its commit, they are deleted.

use std::sync::Arc;

use bayou_engine::Purpose;
use bayou_parquet::limits::ROW_GROUP_BYTES;
use bayou_parquet::{Codec, Parquet};
use bayou_spark::plan::InsertColumns;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

use super::Job;
use crate::sink::{self, Outcome, SinkExec};
use crate::write::{Conformed, Constant, Destination, conform};
use crate::{InputRows, Result, limits};

impl Job<'_> {
    /// `rows` with the table's columns, under its rules.
    pub async fn conform(
        &mut self,
        rows: &InputRows,
        matching: &InsertColumns,
        constants: &[Constant],
    ) -> Result<Conformed> {
        let rules = self.rules().await?;
        conform(rows, &self.shape.declared, matching, constants, &rules, self.cx)
    }

    /// To be called before the first file of a new table is written.
    pub async fn announce(&self) -> Result<()> {
        if self.transaction.snapshot().is_none() && self.cx.options.explained.is_none() {
            self.staged.put(self.staged.announcement(), Default::default()).await?;
        }
        Ok(())
    }

    /// Writes new files, and change files of the same rows if they are `to_feed`.
    pub async fn write(&self, rows: Conformed, to_feed: bool) -> Result<Outcome> {
        let feed = self.feed()?.filter(|_| to_feed);
        let destination =
            Arc::new(Destination { checks: rows.checks, feed, ..self.destination()? });
        // One task gives each partition as few files as their target size allows.
        let one_task =
            self.metadata.properties()?.optimize_write.or(self.cx.options.optimize_write)
                == Some(true);
        let rows = sink::input(&rows.plan.build()?, one_task, self.cx).await?;
        self.announce().await?;
        self.run(vec![SinkExec::over(rows, destination)?], 1).await
    }

    pub fn codec(&self) -> Result<Codec> {
        self.metadata
            .properties()?
            .codec
            .map_or(Ok(self.cx.options.codec), |name| Codec::parse(&name))
    }

    pub fn destination(&self) -> Result<Destination> {
        let (options, location) = (self.cx.options, self.log.location().clone());
        let file_bytes = self.metadata.properties()?.target_file_size.unwrap_or(limits::FILE_BYTES);
        let row_group_bytes =
            ROW_GROUP_BYTES.min(usize::try_from(file_bytes).unwrap_or(usize::MAX));
        let format =
            Arc::new(Parquet { row_group_bytes, codec: self.codec()?, ..options.parquet() });
        Ok(Destination {
            file_bytes,
            indexed: self.metadata.indexed_columns()?,
            // Physical names and values may be too long, or too odd, for the names of folders.
            in_folders: self.metadata.mapping() == bayou_log::Mapping::None,
            staged: self.staged.clone(),
            is_logged: true,
            ..Destination::new(location, self.shape.clone(), format, options)
        })
    }

    /// Where change files go, if the table keeps a feed.
    pub fn feed(&self) -> Result<Option<Arc<Destination>>> {
        let is_kept = self.metadata.properties()?.change_data_feed;
        is_kept.then(|| self.destination()?.for_changes().map(Arc::new)).transpose()
    }

    pub async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.cx.engine.plan(plan, Purpose::Write).await
    }

    pub async fn run(&self, sinks: Vec<Arc<dyn ExecutionPlan>>, at_once: usize) -> Result<Outcome> {
        sink::run(sinks, at_once, &self.staged, self.cx).await
    }
}
